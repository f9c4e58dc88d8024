#include "fusion/memory_plan.h"

#include <algorithm>
#include <cstdlib>

namespace rushlight::fusion {
namespace {

constexpr int64_t kLargestOnStack = 2 << 10;
constexpr int64_t kMostOnStack = 32 << 10;
constexpr int64_t kAlignment = 64;

/// A stretch of the arena, as large as the largest buffer that it holds.
struct Slot {
  Polynomial bytes;
  int64_t bytes_hint = 0;
  int last = 0;
  std::vector<int> buffers;
};

}  // namespace

int MemoryPlan::add_external(Element element, Id address) {
  std::vector<Buffer>& buffers = writer_.program().buffers;
  buffers.push_back({.element = element, .address = address});
  return static_cast<int>(buffers.size()) - 1;
}

int MemoryPlan::add_temporary(Element element, Polynomial count, int64_t count_hint) {
  const int buffer = add_external(element, -1);
  temporaries_[buffer] = {.count = std::move(count), .bytes_hint = count_hint * info(element).bytes};
  return buffer;
}

void MemoryPlan::make_per_task(int buffer, int64_t count) {
  temporaries_.erase(buffer);
  writer_.program().buffers[buffer].count = count;
  writer_.program().buffers[buffer].per_task = true;
}

void MemoryPlan::touch(int buffer) {
  const auto found = temporaries_.find(buffer);
  if (found == temporaries_.end()) return;
  if (found->second.first < 0) found->second.first = now_;
  found->second.last = now_;
}

void MemoryPlan::touch_from_start(int buffer) {
  touch(buffer);
  temporaries_.at(buffer).first = 0;
}

void MemoryPlan::close_loop(int start) {
  for (auto& [buffer, temporary] : temporaries_) {
    if (temporary.first < start && temporary.last >= start) temporary.last = now_;
  }
}

void MemoryPlan::place() {
  std::vector<Buffer>& buffers = writer_.program().buffers;
  std::vector<std::pair<int, int>> by_first_use;
  int64_t on_stack = 0;
  for (const auto& [buffer, temporary] : temporaries_) {
    if (temporary.first < 0) continue;
    const auto count = temporary.count.constant();
    if (count && temporary.bytes_hint <= kLargestOnStack && on_stack < kMostOnStack) {
      buffers[buffer].count = *count;
      on_stack += temporary.bytes_hint;
    } else {
      by_first_use.emplace_back(temporary.first, buffer);
    }
  }
  if (by_first_use.empty()) return;
  std::ranges::sort(by_first_use);

  std::vector<Slot> slots;
  for (const auto& [first, buffer] : by_first_use) {
    const Temporary& temporary = temporaries_.at(buffer);
    const auto misfit = [&](const Slot* slot) { return std::abs(slot->bytes_hint - temporary.bytes_hint); };
    Slot* best = nullptr;
    for (Slot& slot : slots) {
      if (slot.last < first && (best == nullptr || misfit(&slot) < misfit(best))) best = &slot;
    }
    if (best == nullptr) best = &slots.emplace_back();
    best->bytes =
        writer_.combine(Prim::Max, best->bytes, temporary.count * info(buffers[buffer].element).bytes);
    best->bytes_hint = std::max(best->bytes_hint, temporary.bytes_hint);
    best->last = temporary.last;
    best->buffers.push_back(buffer);
  }

  std::vector<Polynomial> offsets = {0};
  for (const Slot& slot : slots)
    offsets.push_back(offsets.back() + writer_.divide_up(slot.bytes, kAlignment) * kAlignment);
  const Polynomial arena = writer_.name(writer_.call(Service::Scratch, {writer_.first_lane(offsets.back())}));
  for (size_t i = 0; i < slots.size(); ++i) {
    const Id address = writer_.first_lane(arena + offsets[i]);
    for (int buffer : slots[i].buffers) buffers[buffer].address = address;
  }
}

}  // namespace rushlight::fusion
