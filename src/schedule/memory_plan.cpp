#include "schedule/memory_plan.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace rushlight::schedule {
namespace {

constexpr int64_t kLargestOnStack = 2 << 10;
constexpr int64_t kLargestInSharedMemory = 8 << 10;
/// A sweep goes through the same row of dozens of buffers at once. This much between them keeps those rows
/// from all falling in the same sets of a cache.
constexpr int64_t kStaggerBytes = 9 * 64;

/// A stretch of the arena, as large as the largest buffer that it holds.
struct Slot {
  int64_t bytes_hint = 0;
  int last = 0;
  std::vector<int> buffers;
};

}  // namespace

int MemoryPlan::add(Buffer buffer) {
  schedule_.buffers.push_back(std::move(buffer));
  return static_cast<int>(schedule_.buffers.size()) - 1;
}

int MemoryPlan::add_temporary(Element element, Polynomial count, int64_t count_hint) {
  const int buffer = add({.element = element, .count = std::move(count)});
  temporaries_[buffer] = {.bytes_hint = count_hint * info(element).bytes, .is_private = in_sweep()};
  return buffer;
}

void MemoryPlan::make_per_task(int buffer, int64_t count) {
  temporaries_.erase(buffer);
  schedule_.buffers[buffer] =
      private_buffer(schedule_.buffers[buffer].element, count, schedule_.machine.row_stack_bytes);
}

int MemoryPlan::add_inside(int host, Polynomial offset) {
  if (const auto found = temporaries_.find(host); found != temporaries_.end()) found->second.is_host = true;
  return add({.element = schedule_.buffers[host].element,
              .place = Buffer::Place::Inside,
              .host = host,
              .offset = std::move(offset)});
}

int MemoryPlan::add_private(Element element, int64_t count) {
  return add(private_buffer(element, count, kLargestOnStack));
}

Buffer MemoryPlan::private_buffer(Element element, int64_t count, int64_t most_on_stack) {
  const int64_t bytes = count * info(element).bytes;
  if (bytes <= most_on_stack) return {.element = element, .place = Buffer::Place::PerTask, .count = count};
  const int64_t offset = workspace_used_;
  workspace_used_ += aligned(bytes);
  schedule_.workspace_bytes = std::max(schedule_.workspace_bytes, workspace_used_);
  return {.element = element, .place = Buffer::Place::Workspace, .count = count, .offset = offset};
}

void MemoryPlan::touch(int buffer) {
  while (buffer >= 0 && schedule_.buffers[buffer].host >= 0) buffer = schedule_.buffers[buffer].host;
  const auto found = temporaries_.find(buffer);
  if (found == temporaries_.end()) return;
  if (found->second.first < 0) found->second.first = now_;
  found->second.last = now_;
}

void MemoryPlan::touch_from_start(int buffer) {
  touch(buffer);
  temporaries_.at(buffer).is_private = false;
  temporaries_.at(buffer).first = 0;
}

void MemoryPlan::close_loop(int start) {
  for (auto& [buffer, temporary] : temporaries_) {
    if (temporary.first < start && temporary.last >= start) temporary.last = now_;
  }
}

void MemoryPlan::close_sweep() {
  close_loop(std::exchange(sweep_start_, -1));
  has_sweeps_ = true;
}

void MemoryPlan::share(int buffer) {
  touch(buffer);
  temporaries_.at(buffer).is_private = false;
  temporaries_.at(buffer).first = sweep_start_ - 1;
}

void MemoryPlan::place() {
  int64_t on_stack = 0;
  for (const auto& [buffer, temporary] : temporaries_) {
    if (temporary.first < 0) continue;
    Buffer& own = schedule_.buffers[buffer];
    const bool is_small = schedule_.machine.is_gpu()
                              ? temporary.bytes_hint <= kLargestInSharedMemory
                              : temporary.bytes_hint <= kLargestOnStack && !temporary.is_host;
    if (own.count.constant() && is_small && !temporary.is_private &&
        on_stack < schedule_.machine.stack_bytes) {
      own.place = Buffer::Place::Stack;
      on_stack += temporary.bytes_hint;
      continue;
    }
    own.place = temporary.is_private ? Buffer::Place::Private : Buffer::Place::Arena;
    if (has_sweeps_ && temporary.bytes_hint >= kLargestOnStack)
      own.count = own.count + kStaggerBytes / info(own.element).bytes;
  }
  schedule_.slots = fill_slots(Buffer::Place::Arena);
  schedule_.private_slots = fill_slots(Buffer::Place::Private);
}

std::vector<std::vector<int>> MemoryPlan::fill_slots(Buffer::Place place) const {
  std::vector<std::pair<int, int>> by_first_use;
  for (const auto& [buffer, temporary] : temporaries_) {
    if (schedule_.buffers[buffer].place == place) by_first_use.emplace_back(temporary.first, buffer);
  }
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
    best->bytes_hint = std::max(best->bytes_hint, temporary.bytes_hint);
    best->last = temporary.last;
    best->buffers.push_back(buffer);
  }
  std::vector<std::vector<int>> filled;
  for (Slot& slot : slots) filled.push_back(std::move(slot.buffers));
  return filled;
}

}  // namespace rushlight::schedule
