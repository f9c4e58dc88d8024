#include "archive/limits.h"

#include <algorithm>

#include "ir/spelling.h"
#include "ir/text.h"
#include "rushlight/errors.h"

namespace rushlight::archive {
namespace {

/// How many values, or modules, there may be if each that is shared is counted wherever it appears. A few
/// lines could otherwise describe a tree that nothing can walk.
constexpr uint64_t kMostExpandedValues = 100'000'000;
constexpr uint64_t kMostExpandedModules = 1'000'000;
/// Of a program's functions, and of its methods and its classes.
constexpr size_t kMostDefinitions = 50'000;

class TreeChecker {
 public:
  explicit TreeChecker(std::span<const Submodule> modules) : modules_(modules), subtrees_(modules.size()) {}

  void visit(size_t index, int depth) {
    Subtree& subtree = subtrees_[index];
    if (subtree.open)
      throw ArchiveError("a module of class " + ir::quote(modules_[index].class_name) + " contains itself");
    if (depth + subtree.height > ir::kNestingLimit)
      throw ArchiveError("its modules nest deeper than " + std::to_string(ir::kNestingLimit));
    if (subtree.size > 0) return;
    subtree = {.size = 1, .open = true};
    for (const auto& [name, child] : modules_[index].children) {
      visit(child, depth + 1);
      subtree.height = std::max(subtree.height, subtrees_[child].height + 1);
      subtree.size += subtrees_[child].size;
      if (subtree.size > kMostExpandedModules)
        throw ArchiveError("it has more than " + std::to_string(kMostExpandedModules) + " modules");
    }
    subtree.open = false;
  }

 private:
  struct Subtree {
    /// Zero until it is visited.
    uint64_t size = 0;
    int height = 0;
    bool open = false;
  };

  std::span<const Submodule> modules_;
  std::vector<Subtree> subtrees_;
};

}  // namespace

void check_definitions(const ir::Module& module) {
  for (const auto& [count, what] : {std::pair(module.functions.size(), "functions"),
                                    {module.methods.size(), "methods"},
                                    {module.classes.size(), "classes"}}) {
    if (count > kMostDefinitions)
      throw ArchiveError("its program has more than " + std::to_string(kMostDefinitions) + " " + what);
  }
}

void ValueCounter::add(std::span<const size_t> items) {
  Extent extent;
  for (const size_t index : items) {
    const Extent& inner = extents_[index];
    extent.depth = std::max(extent.depth, inner.depth + 1);
    extent.size += inner.size;
    expanded_ += inner.size;
    if (expanded_ > kMostExpandedValues)
      throw ArchiveError("the state has more than " + std::to_string(kMostExpandedValues) + " values");
  }
  if (extent.depth > ir::kNestingLimit) throw ArchiveError("the state's values nest too deep");
  extents_.push_back(extent);
}

void check_module_tree(std::span<const Submodule> modules) {
  TreeChecker checker(modules);
  for (size_t index = 0; index < modules.size(); ++index) checker.visit(index, 0);
}

}  // namespace rushlight::archive
