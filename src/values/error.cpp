#include "values/error.h"

#include <c10/util/Exception.h>

#include <map>
#include <new>
#include <stdexcept>

#include "values/host.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

/// Each class and its base, which comes earlier.
constexpr std::pair<const char*, const char*> kExceptions[] = {
    {"BaseException", nullptr},
    {"KeyboardInterrupt", "BaseException"},
    {"GeneratorExit", "BaseException"},
    {"SystemExit", "BaseException"},
    {"Exception", "BaseException"},
    {"ArithmeticError", "Exception"},
    {"FloatingPointError", "ArithmeticError"},
    {"OverflowError", "ArithmeticError"},
    {"ZeroDivisionError", "ArithmeticError"},
    {"AssertionError", "Exception"},
    {"AttributeError", "Exception"},
    {"BufferError", "Exception"},
    {"EOFError", "Exception"},
    {"ImportError", "Exception"},
    {"ModuleNotFoundError", "ImportError"},
    {"LookupError", "Exception"},
    {"IndexError", "LookupError"},
    {"KeyError", "LookupError"},
    {"MemoryError", "Exception"},
    {"NameError", "Exception"},
    {"UnboundLocalError", "NameError"},
    {"OSError", "Exception"},
    {"FileNotFoundError", "OSError"},
    {"TimeoutError", "OSError"},
    {"RuntimeError", "Exception"},
    {"NotImplementedError", "RuntimeError"},
    {"RecursionError", "RuntimeError"},
    {"torch.linalg.LinAlgError", "RuntimeError"},
    {"torch.OutOfMemoryError", "RuntimeError"},
    {"torch.AcceleratorError", "RuntimeError"},
    {"rushlight.PlacementError", "RuntimeError"},
    {"StopIteration", "Exception"},
    {"SyntaxError", "Exception"},
    {"SystemError", "Exception"},
    {"TypeError", "Exception"},
    {"ValueError", "Exception"},
    {"Warning", "Exception"},
    {"DeprecationWarning", "Warning"},
    {"FutureWarning", "Warning"},
    {"RuntimeWarning", "Warning"},
    {"UserWarning", "Warning"},
};

using Classes = std::map<std::string, ClassRef, std::less<>>;

Classes make_exception_classes() {
  Classes classes;
  for (const auto& [name, base] : kExceptions) {
    ir::Class type{.name = name, .form = ir::Class::Form::Exception};
    if (base != nullptr) {
      type.bases = classes.at(base)->bases;
      type.bases.insert(type.bases.begin(), base);
    }
    classes.emplace(name, std::make_shared<const ir::Class>(std::move(type)));
  }
  return classes;
}

template <class Derived>
bool is_a(const std::exception& error) {
  return dynamic_cast<const Derived*>(&error) != nullptr;
}

std::string_view python_class_of(const std::exception& error) {
  if (is_a<c10::IndexError>(error)) return "IndexError";
  if (is_a<c10::ValueError>(error)) return "ValueError";
  if (is_a<c10::TypeError>(error)) return "TypeError";
  if (is_a<c10::NotImplementedError>(error)) return "NotImplementedError";
  if (is_a<c10::BufferError>(error)) return "BufferError";
  if (is_a<c10::SyntaxError>(error)) return "SyntaxError";
  if (is_a<c10::LinAlgError>(error)) return "torch.linalg.LinAlgError";
  if (is_a<c10::OutOfMemoryError>(error)) return "torch.OutOfMemoryError";
  if (is_a<c10::AcceleratorError>(error)) return "torch.AcceleratorError";
  if (is_a<std::bad_alloc>(error)) return "MemoryError";
  return "RuntimeError";
}

}  // namespace

Error::Error(std::string message, const ir::LocationRef& location, std::string_view class_name)
    : message_(std::move(message)), what_(class_name) {
  if (!what_.empty() && !message_.empty()) what_ += ": ";
  what_ += message_;
  Error::locate(location);
}

void Error::locate(const ir::LocationRef& location) {
  if (location_ != nullptr || location == nullptr) return;
  location_ = location;
  what_ += "\n" + ir::format_traceback(*location);
}

PythonError::PythonError(Value exception, bool from_raise)
    : Error(exception_message(exception), exception.as_object().raised_at, exception.as_object().type->name),
      exception_(std::move(exception)),
      from_raise_(from_raise) {}

void PythonError::locate(const ir::LocationRef& location) {
  Error::locate(location);
  exception_.as_object().raised_at = this->location();
}

ClassRef builtin_exception(std::string_view name) {
  static const Classes classes = make_exception_classes();
  const auto found = classes.find(name);
  return found == classes.end() ? nullptr : found->second;
}

Value make_exception(std::string_view type, Value argument) {
  auto exception = c10::make_intrusive<Object>();
  exception->type = builtin_exception(type);
  if (exception->type == nullptr) throw std::invalid_argument("no exception class " + std::string(type));
  exception->set("args", Value::of_tuple({std::move(argument)}));
  return Value::of_object(std::move(exception));
}

Value make_exception(std::string_view type, std::string message) {
  return make_exception(type, Value::of_str(std::move(message)));
}

void raise(std::string_view type, std::string message) {
  throw PythonError(make_exception(type, std::move(message)));
}

void rethrow_at(const ir::LocationRef& location) {
  try {
    throw;
  } catch (Error& error) {
    error.locate(location);
    throw;
  } catch (const std::exception& error) {
    Value exception = host().adopt_error();
    if (exception.is(Kind::None)) {
      const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
      exception = make_exception(python_class_of(error),
                                 from_torch != nullptr ? from_torch->what_without_backtrace() : error.what());
    }
    exception.as_object().raised_at = location;
    throw PythonError(std::move(exception));
  }
}

}  // namespace rushlight::runtime
