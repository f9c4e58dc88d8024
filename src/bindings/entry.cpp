// `_core.Entry`: one compiled method, tied to the Python objects that hold its state. This is the path of
// every call from Python, so it is written against the C API.

#include "bindings/entry.h"

#include <c10/util/SmallVector.h>

#include <algorithm>

#include "api/records.h"
#include "bindings/errors.h"
#include "bindings/torch_objects.h"
#include "frontend/values/guards.h"
#include "jit/program.h"
#include "values/cycles.h"
#include "values/error.h"
#include "values/reused.h"

namespace rushlight::bindings {
namespace {

using runtime::Kind;
using runtime::Value;
constexpr size_t kValuesOnStack = 16;
using Values = c10::SmallVector<Value, kValuesOnStack>;

/// Where Python keeps one slot: `holder[key]`, or the cell `holder`.
struct Source {
  py::object holder;
  py::object key;

  /// Borrowed. Null when there is no value.
  PyObject* read() const {
    if (!key) return PyCell_GET(holder.ptr());
    PyObject* found = PyDict_GetItemWithError(holder.ptr(), key.ptr());
    if (found == nullptr && PyErr_Occurred() != nullptr) throw py::error_already_set();
    return found;
  }

  /// Null removes the value.
  void write(PyObject* value) const {
    const int status = !key               ? PyCell_Set(holder.ptr(), value)
                       : value != nullptr ? PyObject_SetItem(holder.ptr(), key.ptr(), value)
                                          : PyObject_DelItem(holder.ptr(), key.ptr());
    if (status < 0) throw py::error_already_set();
  }
};

/// What `_records.Opened.open` needs to know of a parameter. `form` is null for one that holds no record.
struct RecordParameter {
  py::object form;
  py::object shell;
};

class Entry {
 public:
  Entry(py::object program, const std::string& method, const py::sequence& sources, const py::dict& classes,
        py::object guards)
      : program_object_(std::move(program)),
        guards_object_(std::move(guards)),
        program_(program_object_.cast<runtime::Program&>()),
        guards_(guards_object_.cast<frontend::Guards*>()),
        method_(program_.source().find_method(method)),
        classes_(program_.source(), classes) {
    if (method_ == nullptr) throw py::attribute_error("the program has no method " + method);
    if (sources.size() != program_.source().slots.size())
      throw py::value_error("an entry needs one source for each slot");
    for (const py::handle source : sources) {
      auto [holder, key] = source.cast<std::pair<py::object, py::object>>();
      if (!PyDict_Check(holder.ptr()) && !PyCell_Check(holder.ptr()))
        throw py::type_error("a source is (dict, key) or (cell, None)");
      sources_.push_back({holder, PyCell_Check(holder.ptr()) ? py::object() : key});
    }
    std::vector<bool> stored(sources_.size());
    for (const ir::Function& function : program_.source().functions) {
      ir::walk(*function.body, [&](const ir::Node& node) {
        if (node.op == ir::Op::Store) stored[node.get("slot").integer] = true;
      });
    }
    for (size_t slot = 0; slot < stored.size(); ++slot) {
      if (stored[slot]) stored_slots_.push_back(slot);
    }
    for (const ir::Parameter& parameter : method_->parameters)
      all_positional_ &= parameter.passing != ir::Parameter::Passing::Keyword;
    find_records(classes);
  }

  PyObject* call(const Call& call, bool* missed) const {
    const runtime::CycleScope cycles;
    Run run(*this);
    try {
      if (!prepare(call, run, missed != nullptr)) {
        *missed = true;
        return nullptr;
      }
      for (const size_t slot : stored_slots_) run.published.push_back(run.state[slot]);
      const auto compute = [&] { return program_.run(*method_, run.arguments, run.state); };
      py::object result;
      try {
        result = run_for_python(run.converter, loaded(), compute, [&] { run.publish(); });
      } catch (const py::error_already_set&) {
        if (run.records) run.records.attr("close")(py::none());
        throw;
      }
      return (run.records ? run.records.attr("close")(result) : std::move(result)).release().ptr();
    } catch (const std::exception&) {
      set_python_error(run.converter, loaded());
      return nullptr;
    }
  }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(guards_object_.ptr());
    Py_VISIT(function_cache_.ptr());
    for (const Source& source : sources_) Py_VISIT(source.holder.ptr());
    for (const RecordParameter& record : records_) Py_VISIT(record.shell.ptr());
    return classes_.traverse(visit, arg);
  }

  bool fits_state() const {
    Run run(*this);
    try {
      return read_state(run.converter, run.state);
    } catch (const std::exception&) {
      return false;
    }
  }

  const py::object& program() const { return program_object_; }
  const py::object& guards() const { return guards_object_; }

 private:
  struct Run final : Caller {
    explicit Run(const Entry& entry)
        : entry(entry), converter(entry.classes_, *this, /*open=*/entry.loaded()) {}

    void publish() override {
      for (size_t index = 0; index < published.size(); ++index) {
        const size_t slot = entry.stored_slots_[index];
        if (state[slot].same_as(published[index])) continue;
        entry.sources_[slot].write(
            state[slot].is(Kind::Unbound) ? nullptr : converter.state_to_python(state[slot]).ptr());
        published[index] = state[slot];
      }
    }

    void refresh() override {
      Values now;
      bool follows = entry.read_state(converter, now) && (entry.loaded() || entry.guards_->hold());
      for (size_t slot = 0, stored = 0; follows && slot < now.size(); ++slot) {
        if (stored == published.size() || entry.stored_slots_[stored] != slot) {
          // The code may have read such a slot once and for all.
          follows = now[slot].same_as(state[slot]);
        } else if (Value& before = published[stored++]; !now[slot].same_as(before)) {
          state[slot] = before = now[slot];
        }
      }
      if (follows) return;
      throw runtime::Refusal(
          "a function that was passed in changed an attribute or global that its caller takes as fixed; "
          "return the new value instead");
    }

    py::object function_cache() override {
      if (!entry.function_cache_) {
        entry.function_cache_ =
            py::module_::import("rushlight._api.function_values").attr("Cache")(entry.program_object_);
      }
      return entry.function_cache_;
    }

    const Entry& entry;
    Converter converter;
    Values arguments;
    runtime::Reused<Values> state{entry.sources_.size() > kValuesOnStack};
    /// What Python has in each of `stored_slots_`.
    c10::SmallVector<Value, 4> published;
    /// A `_common.records.Opened`, once an argument has needed one.
    py::object records;
  };

  bool loaded() const { return guards_ == nullptr; }

  void find_records(const py::dict& classes) {
    for (size_t index = 0; index < method_->parameters.size(); ++index) {
      const ir::Parameter& parameter = method_->parameters[index];
      const ir::Literal* form = api::record_form(program_.source(), *method_, parameter);
      // Where the code can be compiled again, a dict is a dict, as in eager.
      if (form == nullptr || (!loaded() && form->kind != Kind::Str)) continue;
      records_.resize(method_->parameters.size());
      records_[index] = {Converter().to_python(Value::of_literal(*form)),
                         classes.attr("get")(api::record_entry_name(*method_, parameter))};
    }
  }

  /// What the program takes in place of an argument.
  static py::object open_record(Run& run, PyObject* argument, const RecordParameter& record) {
    if (!run.records) run.records = py::module_::import("rushlight._common.records").attr("Opened")();
    try {
      return run.records.attr("open")(py::handle(argument), record.form, record.shell);
    } catch (py::error_already_set& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      throw runtime::ContractError(py::str(error.value()));
    }
  }

  /// Throws why the entry does not apply, or where `quiet` gives false.
  bool prepare(const Call& call, Run& run, bool quiet) const {
    Converter& converter = run.converter;
    Values& state = run.state;
    if (guards_ != nullptr && !guards_->hold()) {
      if (quiet) return false;
      throw runtime::Refusal("an attribute, global or hook that the code was compiled for has changed");
    }
    if (guards_ != nullptr) require_no_unforeseen_attribute(call);
    const auto foreseen = [&](PyObject* argument) { return guards_->foresees_names(argument); };
    if (guards_ != nullptr && quiet && !std::ranges::all_of(all_arguments(call), foreseen)) return false;
    try {
      const bool fits = convert_arguments(call, run) && read_state(converter, state);
      if (fits || quiet) return fits;
      if (state.empty()) read_state(converter, state);
      state.resize(sources_.size());
      program_.check(*method_, {run.arguments.data(), run.arguments.size()}, {state.data(), state.size()});
      return true;
    } catch (const runtime::Error&) {
      if (quiet) return false;
      throw;
    }
  }

  static std::span<PyObject* const> all_arguments(const Call& call) {
    return {call.arguments,
            call.positional + (call.keywords != nullptr ? PyTuple_GET_SIZE(call.keywords) : 0)};
  }

  void require_no_unforeseen_attribute(const Call& call) const {
    for (PyObject* argument : all_arguments(call)) {
      if (PyObject* name = guards_->unforeseen_attribute(argument)) {
        throw runtime::Refusal("compiled code cannot see the attribute '" + std::string(py::str(name)) +
                               "' that was set on a tensor. Pass it as an argument of its own.");
      }
    }
  }

  bool convert_arguments(const Call& call, Run& run) const {
    Values& arguments = run.arguments;
    const std::vector<ir::Parameter>& parameters = method_->parameters;
    runtime::PerArgument<int> positions;
    const bool in_order = call.keywords == nullptr && call.positional == parameters.size() && all_positional_;
    if (!in_order) {
      std::vector<std::string> keywords;
      if (call.keywords != nullptr) {
        for (const py::handle keyword : py::handle(call.keywords))
          keywords.push_back(keyword.cast<std::string>());
      }
      positions = runtime::bind_positions(*method_, call.positional + keywords.size(), keywords);
    }
    bool fits = true;
    for (const ir::Parameter& parameter : parameters) {
      const int position = in_order ? static_cast<int>(arguments.size()) : positions[arguments.size()];
      if (position < 0) {
        arguments.push_back(Value::of_literal(*parameter.default_value));
      } else if (records_.empty() || !records_[arguments.size()].form) {
        arguments.push_back(run.converter.to_value(call.arguments[position], parameter.type));
      } else {
        const py::object opened = open_record(run, call.arguments[position], records_[arguments.size()]);
        arguments.push_back(run.converter.to_value(opened, parameter.type));
      }
      fits &= arguments.back().is(parameter.type);
    }
    return fits;
  }

  bool read_state(Converter& converter, Values& state) const {
    state.reserve(sources_.size());
    bool fits = true;
    for (const ir::Slot& slot : program_.source().slots) {
      // No tensor is held between calls: `torch.utils.swap_tensors` refuses one that anything else holds.
      PyObject* object = sources_[state.size()].read();
      state.push_back(object != nullptr ? converter.to_value(object, slot.type) : Value::of(Kind::Unbound));
      fits &= state.back().is(slot.type);
    }
    return fits;
  }

  py::object program_object_;
  py::object guards_object_;
  runtime::Program& program_;
  frontend::Guards* guards_;
  const ir::Method* method_;
  Classes classes_;
  mutable py::object function_cache_;
  std::vector<Source> sources_;
  std::vector<size_t> stored_slots_;
  /// Empty, or one for each parameter.
  std::vector<RecordParameter> records_;
  bool all_positional_ = true;
};

struct EntryObject {
  PyObject_HEAD vectorcallfunc vectorcall;
  Entry* entry;
};

Entry*& entry_of(PyObject* self) { return reinterpret_cast<EntryObject*>(self)->entry; }

PyObject* vectorcall(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords) {
  return call_entry(self, {arguments, static_cast<size_t>(PyVectorcall_NARGS(count)), keywords});
}

PyObject* make_entry(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  const char* names[] = {"program", "method", "sources", "classes", "guards", nullptr};
  PyObject* program = nullptr;
  const char* method = nullptr;
  PyObject* sources = nullptr;
  PyObject* classes = nullptr;
  PyObject* guards = Py_None;
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "OsOO!|O:Entry", const_cast<char**>(names), &program,
                                  &method, &sources, &PyDict_Type, &classes, &guards) == 0) {
    return nullptr;
  }
  try {
    const auto borrow = py::reinterpret_borrow<py::object>;
    auto entry =
        std::make_unique<Entry>(borrow(program), method, borrow(sources), borrow(classes), borrow(guards));
    py::object self = owned(type->tp_alloc(type, 0));
    reinterpret_cast<EntryObject*>(self.ptr())->vectorcall = vectorcall;
    entry_of(self.ptr()) = entry.release();
    return self.release().ptr();
  } catch (const std::exception&) {
    Converter converter;
    set_python_error(converter, /*loaded=*/false);
    return nullptr;
  }
}

PyGetSetDef attributes[] = {
    {"program", [](PyObject* self, void*) { return entry_of(self)->program().inc_ref().ptr(); }},
    {"guards", [](PyObject* self, void*) { return entry_of(self)->guards().inc_ref().ptr(); }},
    {"fits_state",
     [](PyObject* self, void*) { return PyBool_FromLong(entry_of(self)->fits_state() ? 1 : 0); }},
    {},
};

// It has no `tp_clear`: any cycle through an entry also runs through a dict, a cell or a list.
PyTypeObject entry_type = {
    .ob_base = PyVarObject_HEAD_INIT(nullptr, 0).tp_name = "rushlight._core.Entry",
    .tp_basicsize = sizeof(EntryObject),
    .tp_dealloc =
        [](PyObject* self) {
          PyObject_GC_UnTrack(self);
          delete entry_of(self);
          Py_TYPE(self)->tp_free(self);
        },
    .tp_vectorcall_offset = offsetof(EntryObject, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_doc =
        "Entry(program, method, sources, classes, guards=None)\n--\n\n"
        "A compiled method. Slot i is kept in `sources[i]`: (dict, key), or (cell, None).",
    .tp_traverse =
        [](PyObject* self, visitproc visit, void* arg) {
          return entry_of(self) != nullptr ? entry_of(self)->traverse(visit, arg) : 0;
        },
    .tp_getset = attributes,
    .tp_new = make_entry,
};

}  // namespace

bool is_entry(PyObject* object) { return Py_IS_TYPE(object, &entry_type) != 0; }

PyObject* call_entry(PyObject* entry, const Call& call, bool* missed) {
  return entry_of(entry)->call(call, missed);
}

void bind_entry(py::module_& module) {
  if (PyModule_AddType(module.ptr(), &entry_type) < 0) throw py::error_already_set();
}

}  // namespace rushlight::bindings
