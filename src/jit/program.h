#pragma once

#include <c10/util/SmallVector.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/module.h"
#include "values/value.h"

namespace rushlight::runtime {

struct Code;
struct Executable;
class Overrides;
namespace jit {
struct Report;
class Tier;
}  // namespace jit

/// A module made ready to run. Many threads may run one at once.
class Program {
 public:
  /// Takes a verified module, keeps it as `source`, and runs an inlined and simplified copy.
  explicit Program(std::shared_ptr<const ir::Module> source);
  ~Program();

  const ir::Module& source() const;
  const ir::Module& optimized() const;

  /// Runs a method of `source` on one argument for each parameter, after checking their kinds.
  /// `state` has a value for each slot, and receives the stores. Throws what values/error.h lists.
  Value run(const ir::Method& method, std::span<const Value> arguments, std::span<Value> state);

  /// Throws the ContractError that `run` would, if any.
  void check(const ir::Method& method, std::span<const Value> arguments, std::span<const Value> state) const;

  jit::Report report() const;
  /// The same in words.
  std::string explain_native() const;
  /// The nodes of `optimized` in each region that has been fused so far.
  std::vector<std::vector<const ir::Node*>> fused_regions() const;

  /// They are no part of `source`, and so are not saved.
  Overrides& overrides() const;

 private:
  std::shared_ptr<const ir::Module> source_;
  std::shared_ptr<Executable> executable_;
  /// The executable owns it.
  const jit::Tier* tier_;
  /// The code of each method of `source_`.
  std::vector<const Code*> entries_;
  bool changes_thread_modes_;
};

/// With one for each argument of a usual call, it allocates nothing.
template <class Item>
using PerArgument = c10::SmallVector<Item, 16>;

/// For each parameter of `method`, the position of its argument among `count`, or -1 for its default.
/// The last arguments are named by `keywords`. Raises TypeError.
PerArgument<int> bind_positions(const ir::Method& method, size_t count,
                                std::span<const std::string> keywords);

/// One argument for each parameter of `method`, by Python's rules, with the defaults filled in.
/// The last of `arguments` are named by `keywords`. Raises TypeError.
PerArgument<Value> bind_arguments(const ir::Method& method, std::span<const Value> arguments,
                                  std::span<const std::string> keywords);

}  // namespace rushlight::runtime
