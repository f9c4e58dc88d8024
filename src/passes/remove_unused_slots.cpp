#include "passes/remove_unused_slots.h"

#include <unordered_map>

namespace rushlight::passes {

std::vector<size_t> remove_unused_slots(ir::Module& module) {
  const std::vector<ir::Slot> slots = std::exchange(module.slots, {});
  std::vector<size_t> kept;
  std::unordered_map<int64_t, int64_t> numbers;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](ir::Node& node) {
      if (node.op != ir::Op::Load && node.op != ir::Op::Store) return;
      const int64_t slot = node.get("slot").integer;
      const auto [number, fresh] = numbers.try_emplace(slot, std::ssize(kept));
      if (fresh) {
        kept.push_back(slot);
        module.slots.push_back(slots[slot]);
      }
      node.set("slot", ir::Literal::of_int(number->second));
    });
  }
  return kept;
}

}  // namespace rushlight::passes
