#include "interpreter/devices/contents.h"

#include <unordered_set>

namespace rushlight::runtime::placement {

void for_each_part(const Value& value, const std::function<void(const Value&)>& visit) {
  std::unordered_set<const void*> entered;
  std::vector<Value> pending = {value};
  while (!pending.empty()) {
    const Value part = std::move(pending.back());
    pending.pop_back();
    visit(part);
    if (!part.is(kMayHoldTensors.without(Kind::Tensor)) || !entered.insert(part.identity()).second) continue;
    if (const Value* attributes = attributes_in(part); attributes != nullptr && attributes->is(Kind::Object))
      pending.push_back(*attributes);
    if (part.is(Kind::Dict)) {
      for (const auto& [key, item] : part.as_dict().items()) pending.push_back(item);
    } else if (part.is(Kind::Object)) {
      for (const auto& [name, field] : part.as_object().fields) pending.push_back(field);
    } else {
      pending.insert(pending.end(), part.as_sequence().items.begin(), part.as_sequence().items.end());
    }
  }
}

}  // namespace rushlight::runtime::placement
