#include "memory.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

namespace emulation {
namespace {

constexpr size_t kGranule = 512, kMostCachedBytes = size_t{64} << 20, kLargestBlock = size_t{16} << 30;

auto& blocks = *new std::map<uintptr_t, Block*>;
/// By stream, whether it is of the pool, and capacity.
auto& free_blocks = *new std::map<std::tuple<Stream*, bool, size_t>, std::vector<std::shared_ptr<Block>>>;
size_t cached_bytes = 0;

}  // namespace

struct Block {
  Block(Stream& stream, size_t capacity) : stream(stream), capacity(capacity), is_of_pool(stream.uses_pool) {
    // The gap after it is no tensor's, so a kernel that goes too far is caught.
    host = capacity <= kLargestBlock ? std::aligned_alloc(kGranule, capacity + kGranule) : nullptr;
    if (host == nullptr) throw std::bad_alloc();
    blocks[reinterpret_cast<uintptr_t>(host)] = this;
  }
  Block(const Block&) = delete;
  ~Block() {
    blocks.erase(reinterpret_cast<uintptr_t>(host));
    std::free(host);
  }

  Stream& stream;
  const size_t capacity;
  /// A graph may use it for ever.
  const bool is_of_pool;
  void* host;
  /// What its stream's work may touch, at the point that the stream has reached.
  size_t live_bytes = 0;
};

Allocation::Allocation(int device, size_t bytes) {
  const auto held = lock();
  record("allocation");
  Stream& stream = *current_stream(device);
  const size_t capacity = (bytes + kGranule - 1) / kGranule * kGranule;
  auto& fitting = free_blocks[{&stream, stream.uses_pool, capacity}];
  const bool is_new = fitting.empty();
  // Of those that fit as well, torch's takes the one with the lowest address.
  if (!is_new) std::swap(*std::ranges::min_element(fitting, {}, &Block::host), fitting.back());
  block_ = is_new ? std::make_shared<Block>(stream, capacity) : std::move(fitting.back());
  const auto begin_use = [block = block_, bytes] {
    block->live_bytes = block->is_of_pool ? block->capacity : bytes;
    fill_with_garbage(block->host, block->capacity);
  };
  if (is_new) {
    begin_use();
    return;
  }
  fitting.pop_back();
  if (block_->is_of_pool) return;
  cached_bytes -= capacity;
  stream.after_queued_work(begin_use);
}

Allocation::~Allocation() {
  const auto held = lock();
  const std::shared_ptr<Block> block = std::move(block_);
  if (!block->is_of_pool) {
    if (!users_.empty()) {
      users_.push_back(&block->stream);
      for (Stream* user : users_) user->after_queued_work([block] {});
      return;
    }
    block->stream.after_queued_work([block] { block->live_bytes = 0; });
    if (cached_bytes > kMostCachedBytes) {
      std::erase_if(free_blocks, [](const auto& entry) { return !std::get<bool>(entry.first); });
      cached_bytes = 0;
    }
    cached_bytes += block->capacity;
  }
  free_blocks[{&block->stream, block->is_of_pool, block->capacity}].push_back(block);
}

void* Allocation::address() const { return flip(block_->host); }

Range allocation_at(uintptr_t address, int device) {
  auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return {};
  const auto& [begin, block] = *--after;
  return block->stream.device == device ? Range{begin, begin + block->live_bytes} : Range{};
}

// What the product's plugin has libtorch's CUDA allocator do.

EXPORTED int64_t rushlight_stream_id(int /*device*/, Stream* stream) { return stream->id; }

EXPORTED bool rushlight_begin_pool(int device, Stream* stream) {
  const auto held = lock();
  if (stream->uses_pool || stream->device != device)
    mistake(kIllegalState, "a pool cannot begin on that stream");
  return stream->uses_pool = true;
}

EXPORTED void rushlight_end_pool(int /*device*/, Stream* stream) {
  const auto held = lock();
  if (!std::exchange(stream->uses_pool, false)) mistake(kIllegalState, "no pool has begun on that stream");
}

}  // namespace emulation
