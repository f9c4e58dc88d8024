// `_core.Model`: what a file holds, on its way to or from Python objects.

#include "archive/archive.h"

#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <unordered_set>

#include "bindings/errors.h"
#include "bindings/torch_objects.h"
#include "freezing/freeze.h"
#include "values/error.h"
#include "values/weight.h"

namespace rushlight::bindings {
namespace {

using archive::Attribute;
using archive::Model;
using runtime::Kind;
using runtime::Value;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

/// Bounds the copy that each call of a file object's `write` makes.
constexpr size_t kLargestWrite = size_t{16} << 20;

/// `state` maps indices to objects. A slot that it lacks has no value.
Model make_model(std::shared_ptr<runtime::Program> program, const std::map<size_t, py::object>& state,
                 const py::dict& python_classes, std::vector<archive::Submodule> modules,
                 std::vector<std::string> assumptions) {
  Model model{std::move(program), {}, std::move(modules), std::move(assumptions)};
  const std::vector<ir::Slot>& slots = model.program->source().slots;
  model.state.assign(std::max(slots.size(), state.empty() ? 0 : state.rbegin()->first + 1),
                     Value::of(Kind::Unbound));
  const Classes classes(model.program->source(), python_classes);
  Converter converter(classes);
  for (const auto& [index, object] : state) {
    try {
      model.state[index] =
          converter.to_value(object, index < slots.size() ? slots[index].type : ir::Type::any());
    } catch (const runtime::Error& error) {
      throw ArchiveError("cannot keep '" + archive::state_names(model)[index] + "': " + error.message());
    }
  }
  for (size_t index = 0; index < slots.size(); ++index) {
    if (model.state[index].is(slots[index].type)) continue;
    throw ArchiveError("cannot keep '" + archive::state_names(model)[index] + "': it is now " +
                       std::string(ir::kind_name(model.state[index].kind())) +
                       ", and the code was compiled for " + slots[index].type.str());
  }
  return model;
}

py::dict state_of(const Model& model, const py::dict& python_classes) {
  const Classes classes(model.program->source(), python_classes);
  Converter converter(classes);
  py::dict state;
  for (size_t index = 0; index < model.state.size(); ++index) {
    if (!model.state[index].is(Kind::Unbound))
      state[py::int_(index)] = converter.state_to_python(model.state[index]);
  }
  return state;
}

/// The classes in the state that no plain Python value can stand for, each with whether it is a handle.
std::map<std::string, bool> opaque_classes(const Model& model) {
  std::map<std::string, bool> found;
  std::unordered_set<const void*> seen;
  std::vector<Value> pending = model.state;
  while (!pending.empty()) {
    const Value value = std::move(pending.back());
    pending.pop_back();
    if (!value.is(Kind::Tuple | Kind::List | Kind::Dict | Kind::Set | Kind::Object) ||
        !seen.insert(value.identity()).second)
      continue;
    for (const Value& item : value.is(Kind::Tuple) ? value.as_sequence().items : content_of(value))
      pending.push_back(item);
    if (!value.is(Kind::Object) || is_generator(value)) continue;
    const ir::Class& type = *value.as_object().type;
    const bool handle = type.form == ir::Class::Form::Handle;
    if (handle || (type.form == ir::Class::Form::Instance && type.fields.empty())) found[type.name] = handle;
  }
  return found;
}

std::vector<size_t> constant_slots(const Model& model) {
  std::vector<size_t> found;
  const std::vector<ir::Slot>& slots = model.program->source().slots;
  for (size_t index = 0; index < slots.size(); ++index) {
    if (slots[index].constant) found.push_back(index);
  }
  return found;
}

void write_to(const Model& model, const py::function& write) {
  archive::write(model, [&](std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, kLargestWrite);
      // A raw file may take only part.
      const py::object taken = write(py::bytes(part));
      const size_t count =
          py::isinstance<py::int_>(taken) ? std::min(taken.cast<size_t>(), part.size()) : part.size();
      if (count == 0) throw ArchiveError("cannot save: the file object takes no more bytes");
      bytes.remove_prefix(count);
    }
  });
}

std::optional<c10::Device> parse_device(const std::optional<std::string>& name) {
  return name ? std::optional(c10::Device(*name)) : std::nullopt;
}

void translate(std::exception_ptr failure) {
  try {
    std::rethrow_exception(std::move(failure));
  } catch (const ArchiveError& error) {
    py::set_error(
        archive_error_class(),
        owned(PyUnicode_DecodeUTF8(error.what(), std::ssize(std::string_view(error.what())), "replace")));
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  }
}

}  // namespace

void bind_archive(py::module_& module) {
  py::register_local_exception_translator(translate);

  py::enum_<Attribute::Role>(module, "Role")
      .value("PARAMETER", Attribute::Role::Parameter)
      .value("BUFFER", Attribute::Role::Buffer)
      .value("TRANSIENT_BUFFER", Attribute::Role::TransientBuffer)
      .value("PLAIN", Attribute::Role::Plain)
      .value("FOLDED", Attribute::Role::Folded);
  py::class_<Attribute>(module, "SavedAttribute")
      .def(py::init<std::string, Attribute::Role, size_t>())
      .def_readonly("name", &Attribute::name)
      .def_readonly("role", &Attribute::role)
      .def_readonly("value", &Attribute::value);
  py::class_<archive::Submodule>(module, "SavedModule")
      .def(py::init<std::string, std::vector<Attribute>, std::vector<std::pair<std::string, size_t>>>())
      .def_readonly("class_name", &archive::Submodule::class_name)
      .def_readonly("attributes", &archive::Submodule::attributes)
      .def_readonly("children", &archive::Submodule::children);

  py::class_<Model>(module, "Model")
      .def(py::init(&make_model))
      .def_static(
          "load",
          [](const std::filesystem::path& path, const std::optional<std::string>& device, bool mapped) {
            return (mapped ? archive::load_mapped : archive::load)(path, parse_device(device));
          },
          WithoutGil())
      .def_static(
          "read",
          [](std::string_view bytes, const std::optional<std::string>& device) {
            return archive::read(bytes, parse_device(device));
          },
          WithoutGil())
      .def("save", archive::save, WithoutGil())
      .def("write", write_to)
      .def(
          "freeze",
          [](const Model& model, const std::vector<std::string>& preserved) {
            return freezing::freeze(model, preserved);
          },
          WithoutGil())
      .def_readonly("program", &Model::program)
      .def_readonly("modules", &Model::modules)
      .def_readonly("assumptions", &Model::assumptions)
      .def_readwrite("example", &Model::example)
      .def_readwrite("omitted_methods", &Model::omitted_methods)
      .def("state", state_of)
      .def("opaque_classes", opaque_classes)
      .def("constant_slots", constant_slots)
      .def("add_extra_file", [](Model& model, const std::string& name,
                                std::string content) { model.extra_files[name] = std::move(content); })
      .def("extra_files", [](const Model& model) {
        py::dict files;
        for (const auto& [name, content] : model.extra_files) files[py::str(name)] = py::bytes(content);
        return files;
      });
  module.def("readable", [](const py::object& object) {
    if (!is_plain_tensor(object.ptr())) return object;
    Value tensor = tensor_value(object.ptr());
    {
      const py::gil_scoped_release released;
      tensor = readable(tensor);
    }
    return Converter().to_python(tensor);
  });
  module.def("folded_attribute_message", archive::folded_attribute_message);
  module.def("omitted_method_message", archive::omitted_method_message);
}

}  // namespace rushlight::bindings
