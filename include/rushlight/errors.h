#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace rushlight {

/// A file is damaged, foreign or needs what this process lacks, or a model cannot be put in one.
class ArchiveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The program raised, or refused its arguments. `what()` has the message and the Python lines that led to
/// it.
class ProgramError : public std::runtime_error {
 public:
  ProgramError(std::string type, const std::string& what)
      : std::runtime_error(what), type_(std::move(type)) {}

  /// The nearest of Python's built-in classes, such as "ValueError".
  const std::string& type() const { return type_; }

 private:
  std::string type_;
};

/// A Cancellation stopped the call. What it had written to tensors and attributes by then stays written.
class Cancelled : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace rushlight
