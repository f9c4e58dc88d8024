#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/module.h"
#include "runtime/value.h"

namespace rushlight::runtime {

/// A module made ready to run. Many threads may run one at once.
class Program {
 public:
  /// Takes a verified module, keeps it as `source`, and runs an inlined and simplified copy.
  explicit Program(std::shared_ptr<const ir::Module> source);
  ~Program();

  const ir::Module& source() const;
  const ir::Module& optimized() const;

  /// Runs a method of `source` on one argument for each parameter, after checking their kinds.
  /// `state` has a value for each slot, and receives the stores. Throws what runtime/error.h lists.
  Value run(const ir::Method& method, std::span<const Value> arguments, std::span<Value> state);

  /// What has run as machine code so far, and what stayed interpreted and why.
  std::string explain_native() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// One argument for each parameter of `method`, by Python's rules, with the defaults filled in.
/// The last of `arguments` are named by `keywords`. Raises TypeError.
std::vector<Value> bind_arguments(const ir::Method& method, std::span<const Value> arguments,
                                  std::span<const std::string> keywords);

}  // namespace rushlight::runtime
