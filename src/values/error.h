#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "values/value.h"

// What running a program throws. This header includes nothing of ATen.

namespace rushlight::runtime {

/// The base of the errors below. `what()` is the message, then the source lines that led to it.
class Error : public std::exception {
 public:
  /// `class_name`, if any, stands before the message in `what()`.
  explicit Error(std::string message, const ir::LocationRef& location = nullptr,
                 std::string_view class_name = {});

  const char* what() const noexcept override { return what_.c_str(); }
  /// Without the source lines.
  const std::string& message() const { return message_; }
  /// May be null.
  const ir::LocationRef& location() const { return location_; }
  /// Keeps the first location that it is given.
  virtual void locate(const ir::LocationRef& location);

 private:
  std::string message_;
  ir::LocationRef location_;
  std::string what_;
};

/// A Python exception, and the only error that `core::try` catches. `message()` is `str(exception)`.
class PythonError : public Error {
 public:
  /// Takes an Object whose class has the form Exception. Its arguments are the field "args".
  explicit PythonError(Value exception, bool from_raise = false);

  const Value& exception() const { return exception_; }
  /// Its name and bases.
  const ir::Class& type() const { return *exception_.as_object().type; }
  /// Whether a `raise` in the program threw it, so that its arguments are the program's own.
  bool from_raise() const { return from_raise_; }
  void locate(const ir::LocationRef& location) override;

 private:
  Value exception_;
  bool from_raise_;
};

/// A `core::refuse` was reached, or the run time cannot give eager's answer. `message()` is the reason.
/// It is a CompileError in the process that compiled the code, and a broken assumption in a loaded file.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// An argument or a slot has a kind that the code was not compiled for.
class ContractError : public Error {
 public:
  using Error::Error;
};

/// The thread's interrupt check (see values/host.h) asked the call to stop.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// One of Python's built-in exception classes, "torch.linalg.LinAlgError" or "torch.OutOfMemoryError".
/// Null for any other name.
ClassRef builtin_exception(std::string_view name);

/// `type(message)`, for a name that `builtin_exception` knows.
Value make_exception(std::string_view type, std::string message);
Value make_exception(std::string_view type, Value argument);

/// Throws `type(message)` as a PythonError.
[[noreturn]] void raise(std::string_view type, std::string message);

/// Call while handling any exception. Throws it again as one of the errors above, at `location` unless
/// it has one. An error from libtorch gets the class that torch's Python binding gives it.
[[noreturn]] void rethrow_at(const ir::LocationRef& location);

}  // namespace rushlight::runtime
