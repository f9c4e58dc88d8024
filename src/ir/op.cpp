#include "ir/op.h"

#include <iterator>
#include <unordered_map>

namespace rushlight::ir {

std::optional<Op> op_named(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, Op> table;
    for (size_t index = 0; index < std::size(kOps); ++index) {
      if (!kOps[index].name.empty()) table.emplace(kOps[index].name, static_cast<Op>(index));
    }
    return table;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace rushlight::ir
