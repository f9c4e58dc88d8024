#pragma once

#include <c10/util/Exception.h>

#include <exception>
#include <string>
#include <vector>

#include "bindings/thread_state.h"
#include "bindings/values.h"
#include "values/host.h"

namespace rushlight::bindings {

/// `_core.CompileError` and `_core.ArchiveError`.
py::handle compile_error_class();
py::handle archive_error_class();

/// Call while handling any exception: sets the Python error for it. A refusal is a CompileError, or in
/// a `loaded` file a RuntimeError that names the assumption.
void set_python_error(Converter& converter, bool loaded);

/// Throws a Python error as compiled code sees it: one that `core::try` can catch, unless it is a
/// CompileError.
[[noreturn]] void throw_into_program(py::error_already_set& error, const Classes& classes);

/// While it lives, the GIL is released, and printing, warnings and Ctrl-C go through Python.
class CompiledSection final : c10::WarningHandler {
 public:
  CompiledSection();
  CompiledSection(const CompiledSection&) = delete;
  CompiledSection& operator=(const CompiledSection&) = delete;
  ~CompiledSection() override;

  /// Takes the GIL again, and issues libtorch's warnings, which cannot raise from inside a kernel.
  void finish();

 private:
  void process(const c10::Warning& warning) override;
  void leave();

  runtime::HostScope host_;
  c10::WarningHandler* previous_handler_;
  std::vector<c10::Warning> warnings_;
  PyThreadState* thread_;
};

/// Runs `compute` without the GIL. Then, whether or not that threw, runs `store` and writes back what
/// `converter` gave it. Throws py::error_already_set.
template <class Compute, class Store>
py::object run_for_python(Converter& converter, bool loaded, const Compute& compute, const Store& store) {
  runtime::Value result;
  std::exception_ptr failure;
  try {
    const CallerState state(loaded);
    CompiledSection section;
    try {
      result = compute();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    section.finish();
  } catch (const py::error_already_set&) {
    if (!failure) failure = std::current_exception();
  }
  try {
    store();
    converter.write_back();
    if (failure) std::rethrow_exception(failure);
    return converter.to_python(result);
  } catch (const std::exception&) {
    set_python_error(converter, loaded);
    throw py::error_already_set();
  }
}

}  // namespace rushlight::bindings
