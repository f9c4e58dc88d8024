#include "bindings/functions.h"

#include "bindings/errors.h"
#include "values/cycles.h"
#include "values/error.h"
#include "values/host_function.h"

namespace rushlight::bindings {
namespace {

using runtime::Args;
using runtime::Value;

/// Calls the methods of `_api.function_values.Cache`, which compiles the object.
class PythonFunction final : public runtime::HostFunction {
 public:
  PythonFunction(py::handle object, std::shared_ptr<Converter*> link)
      : object_(py::reinterpret_borrow<py::object>(object)), link_(std::move(link)) {}
  ~PythonFunction() override {
    const py::gil_scoped_acquire gil;
    object_ = py::object();
  }

  const py::object& object() const { return object_; }

  Value call(std::span<const Value> arguments) override {
    std::vector<const Value*> borrowed;
    for (const Value& argument : arguments) borrowed.push_back(&argument);
    return call_with_keywords(Args{borrowed});
  }

  Value call_with_keywords(const Args& arguments) override {
    return cross("call", arguments, ir::Type::any());
  }

  std::optional<Value> attribute(std::string_view name) override {
    const Value spelled = Value::of_str(std::string(name));
    const Value* arguments[] = {&spelled};
    const Value found = cross("attribute", Args{arguments}, ir::Kind::Function, /*optional=*/true);
    return found.is(ir::Kind::Unbound) ? std::nullopt : std::optional(found);
  }

  bool map_elements(const Args& tensors) override {
    return cross("map_elements", tensors, ir::Kind::Bool).as_bool();
  }

 private:
  /// Where `optional`, an AttributeError gives Unbound.
  Value cross(const char* method, const Args& arguments, ir::Type expected, bool optional = false) {
    const py::gil_scoped_acquire gil;
    Converter own;
    Converter& converter = *link_ != nullptr ? **link_ : own;
    Converter::Crossing crossing(converter);
    Value result;
    std::optional<py::error_already_set> failure;
    try {
      const py::object bound =
          owned(PyMethod_New(converter.function_cache().attr(method).ptr(), object_.ptr()));
      result = converter.to_value(call_with(bound, arguments, converter), expected);
    } catch (const py::error_already_set& error) {
      failure = error;
    }
    crossing.finish();
    if (!failure) return result;
    if (optional && failure->matches(PyExc_AttributeError)) return Value::of(ir::Kind::Unbound);
    throw_into_program(*failure, converter.classes());
  }

  py::object object_;
  std::shared_ptr<Converter*> link_;
};

struct Closure {
  Value function;
};

py::object call_closure(const Closure& closure, const py::args& arguments) {
  const runtime::CycleScope cycles;
  Converter converter;
  std::vector<Value> values;
  for (const py::handle argument : arguments) values.push_back(converter.to_value(argument));
  return run_for_python(
      converter, /*loaded=*/false, [&] { return closure.function.as_function().call(values); }, [] {});
}

}  // namespace

Value function_value(py::handle object, std::shared_ptr<Converter*> link) {
  return Value::of_function(c10::make_intrusive<PythonFunction>(object, std::move(link)));
}

py::object call_with(py::handle function, const Args& arguments, Converter& converter) {
  py::list positional;
  const py::dict keywords;
  for (size_t index = 0; index < arguments.positional(); ++index)
    positional.append(converter.to_python(arguments[index]));
  for (const std::string& name : arguments.keywords)
    keywords[name.c_str()] = converter.to_python(*arguments.keyword(name));
  return call_in_state(function, positional, keywords);
}

py::object function_object(const Value& function) {
  const auto* python = dynamic_cast<const PythonFunction*>(&function.as_function());
  return python != nullptr ? python->object() : py::cast(Closure{function});
}

std::optional<Value> closure_in(py::handle object) {
  return py::isinstance<Closure>(object) ? std::optional(object.cast<const Closure&>().function)
                                         : std::nullopt;
}

void bind_functions(py::module_& module) {
  py::class_<Closure>(module, "Closure", "A function that compiled code made.").def("__call__", call_closure);
}

}  // namespace rushlight::bindings
