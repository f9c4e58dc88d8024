#include "bindings/errors.h"

#include <unistd.h>

#include <ctime>

#include "bindings/torch_objects.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "values/error.h"

namespace rushlight::bindings {
namespace {

using runtime::Value;

PyObject* compile_error = nullptr;
PyObject* archive_error = nullptr;

/// A callable that was passed in could not be compiled. That is a CompileError in a loaded file too.
struct CalleeRefusal : runtime::Refusal {
  using Refusal::Refusal;
};

py::object text_object(std::string_view text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

/// Takes the pending Python error, as an exception that `core::try` can catch and that is raised again as
/// itself.
Value take_python_error(const Classes& classes = Classes()) {
  const py::error_already_set error;
  if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
  auto exception = c10::make_intrusive<runtime::Object>();
  exception->type = classes.class_for(error.type());
  if (exception->type == nullptr)
    exception->type = describe_class(error.type(), ir::Class::Form::Exception, classes);
  exception->origin = std::shared_ptr<void>(error.value().inc_ref().ptr(), [](PyObject* object) {
    const py::gil_scoped_acquire gil;
    Py_DECREF(object);
  });
  exception->set("args", Value::of_tuple({Value::of_str(py::str(error.value()))}));
  for (const auto& [name, field] : attributes_of(error.value())) {
    try {
      exception->set(name.cast<std::string>(), Converter(classes).to_value(field));
    } catch (const runtime::Error&) {
      continue;  // The code can still catch the exception, and raise it again whole.
    }
  }
  return Value::of_object(std::move(exception));
}

[[noreturn]] void sleep_for_ever() {
  while (true) pause();
}

/// At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its stack, which the
/// frames of a running program cannot allow. The thread waits for the end of the process instead.
template <class Take>
void take_gil(const Take& take) {
  if (Py_IsInitialized() == 0 && gettid() != getpid()) sleep_for_ever();
  try {
    take();
  } catch (...) {
    sleep_for_ever();
  }
}

template <class Call>
void call_python(const Call& call) {
  std::optional<py::gil_scoped_acquire> gil;
  take_gil([&] { gil.emplace(); });
  try {
    call();
  } catch (py::error_already_set& error) {
    throw_into_program(error, Classes());
  }
}

void print(std::string_view text, bool flush) {
  call_python([&] {
    py::module_::import("builtins")
        .attr("print")(text_object(text), py::arg("end") = "", py::arg("flush") = flush);
  });
}

void warn(std::string_view message, std::string_view category) {
  call_python([&] {
    const py::object type = standard_class(std::string(category));
    py::module_::import("warnings")
        .attr("warn")(text_object(message), type ? py::handle(type) : PyExc_UserWarning);
  });
}

void check_interrupt() {
  // Taking the GIL can cost a whole time slice, so it is done at most every 50 ms.
  constexpr int64_t kPeriod = 50'000'000;
  thread_local int64_t last_check = 0;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  if (now - last_check < kPeriod) return;
  last_check = now;
  call_python([] {
    if (PyErr_CheckSignals() < 0) throw py::error_already_set();
  });
}

Value adopt_error() {
  try {
    throw;
  } catch (const c10::AcceleratorError& error) {
    const py::gil_scoped_acquire gil;
    const py::object type = py::module_::import("torch").attr("AcceleratorError");
    const py::object exception = type(text_object(error.what_without_backtrace()));
    exception.attr("error_code") = error.get_error_code();
    PyErr_SetObject(type.ptr(), exception.ptr());
    return take_python_error();
  } catch (const c10::Error&) {
    return {};
  } catch (py::error_already_set& error) {
    const py::gil_scoped_acquire gil;
    error.restore();
    return take_python_error();
  } catch (const std::exception&) {
    const py::gil_scoped_acquire gil;
    return restore_torch_error() ? take_python_error() : Value();
  }
}

constexpr runtime::Host kPythonHost = {print, warn, check_interrupt, adopt_error};

std::string source_lines(const runtime::Error& error) {
  std::string lines = error.location() != nullptr ? ir::format_traceback(*error.location()) : "";
  while (lines.ends_with('\n')) lines.pop_back();
  return lines;
}

/// The source lines join a message of ours or libtorch's. Any other exception keeps its arguments as
/// eager has them, and gets the lines as a note.
void raise_exception(const runtime::PythonError& error, Converter& converter) {
  const py::object exception = converter.to_python(error.exception());
  const std::string lines = source_lines(error);
  const bool own_message = !error.from_raise() && error.exception().as_object().origin == nullptr &&
                           !runtime::derives_from(&error.type(), "KeyError");
  if (!lines.empty() && own_message) {
    exception.attr("args") = py::make_tuple(text_object(error.message() + "\n" + lines));
  } else if (!lines.empty()) {
    exception.attr("add_note")(text_object(lines));
  }
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(exception.ptr())), exception.ptr());
}

void set_error(PyObject* type, const std::string& message) {
  PyErr_SetObject(type, text_object(message).ptr());
}

}  // namespace

py::handle compile_error_class() { return compile_error; }
py::handle archive_error_class() { return archive_error; }

void throw_into_program(py::error_already_set& error, const Classes& classes) {
  if (error.matches(compile_error)) throw CalleeRefusal(py::str(error.value()));
  error.restore();
  throw runtime::PythonError(take_python_error(classes));
}

void set_python_error(Converter& converter, bool loaded) {
  try {
    throw;
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const runtime::PythonError& error) {
    try {
      raise_exception(error, converter);
    } catch (const std::exception&) {
      // The exception's arguments could not be converted.
      const py::object type = standard_class(error.type().name);
      set_error(type ? type.ptr() : PyExc_RuntimeError, error.what());
    }
  } catch (const CalleeRefusal& error) {
    set_error(compile_error, error.what());
  } catch (const runtime::Refusal& error) {
    if (!loaded) return set_error(compile_error, error.what());
    set_error(PyExc_RuntimeError,
              std::string("this call breaks an assumption made when the code was compiled: ") + error.what());
  } catch (const runtime::ContractError& error) {
    set_error(PyExc_TypeError, error.what());
  } catch (const runtime::Interrupted&) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
  } catch (const std::exception&) {
    try {
      runtime::rethrow_at(nullptr);
    } catch (const runtime::Error&) {
      set_python_error(converter, loaded);
    }
  }
}

CompiledSection::CompiledSection()
    : host_(kPythonHost),
      previous_handler_(c10::WarningUtils::get_warning_handler()),
      thread_(PyEval_SaveThread()) {
  c10::WarningUtils::set_warning_handler(this);
}

CompiledSection::~CompiledSection() { leave(); }

void CompiledSection::leave() {
  if (thread_ == nullptr) return;
  c10::WarningUtils::set_warning_handler(previous_handler_);
  take_gil([&] { PyEval_RestoreThread(std::exchange(thread_, nullptr)); });
}

void CompiledSection::process(const c10::Warning& warning) { warnings_.push_back(warning); }

void CompiledSection::finish() {
  leave();
  for (const c10::Warning& warning : warnings_) {
    const bool deprecation = std::holds_alternative<c10::DeprecationWarning>(warning.type());
    if (PyErr_WarnEx(deprecation ? PyExc_DeprecationWarning : PyExc_UserWarning, warning.msg().c_str(), 1) <
        0) {
      throw py::error_already_set();
    }
  }
}

void bind_errors(py::module_& module) {
  compile_error = PyErr_NewExceptionWithDoc("rushlight.CompileError", "The code cannot be compiled.",
                                            PyExc_Exception, nullptr);
  archive_error =
      PyErr_NewExceptionWithDoc("rushlight.ArchiveError", "The file is damaged, or is not a rushlight file.",
                                PyExc_RuntimeError, nullptr);
  module.attr("PlacementError") = owned(PyErr_NewExceptionWithDoc(
      "rushlight.PlacementError", "Tensors that must share a device or dtype do not.", PyExc_RuntimeError,
      nullptr));
  module.attr("CompileError") = compile_error_class();
  module.attr("ArchiveError") = archive_error_class();
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      std::rethrow_exception(std::move(failure));
    } catch (const ir::ParseError& error) {
      set_error(PyExc_ValueError, error.what());
    } catch (const ir::VerifyError& error) {
      set_error(PyExc_ValueError, error.what());
    } catch (const runtime::Error&) {
      Converter converter;
      set_python_error(converter, /*loaded=*/false);
    }
  });
}

}  // namespace rushlight::bindings
