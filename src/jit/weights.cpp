#include "jit/weights.h"

#include "jit/memory.h"

namespace rushlight::runtime::jit {
namespace {

size_t room_for(const kernel::Packing& packing) {
  constexpr int64_t kCacheLine = 64;
  return schedule::divide_up(packing.packed_bytes(), kCacheLine) * kCacheLine;
}

c10::Storage pin(const FrozenInput& input) { return input.weight ? input.weight->pin() : input.storage; }

}  // namespace

void KernelWeights::fill(kernel::Word* words) const {
  for (const auto& [word, address] : addresses) words[word] = address;
  // A storage's memory may move, as by `share_memory_`.
  for (const FrozenInput& input : pinned)
    words[input.word] = reinterpret_cast<kernel::Word>(input.storage.data()) + input.offset;
}

bool KernelWeights::has_releasable() const {
  return std::ranges::any_of(replaced, [](const auto& weight) { return weight->is_releasable(); });
}

void KernelWeights::release() const {
  for (const auto& weight : replaced) weight->release();
}

KernelWeights prepare_weights(const std::vector<FrozenInput>& inputs,
                              const std::vector<schedule::FrozenPack>& packs, const std::set<int>& read_words,
                              PackedCopies& copies, bool releases) {
  KernelWeights weights;
  std::map<int, const FrozenInput*> by_word;
  for (const FrozenInput& input : inputs) {
    by_word[input.word] = &input;
    if (!input.weight || !read_words.contains(input.word)) continue;
    weights.pinned.emplace_back(input).storage = pin(input);
  }
  const auto copy_for = [&](const schedule::FrozenPack& pack) -> std::shared_ptr<char>& {
    const FrozenInput& input = *by_word.at(pack.input_word);
    return copies[{input.identity, input.offset, pack.packing}];
  };

  // One block, in the order of use, so that fetching past the end of a weight fetches the next.
  size_t bytes = 0;
  for (const schedule::FrozenPack& pack : packs)
    bytes += copy_for(pack) == nullptr ? room_for(pack.packing) : 0;
  const std::shared_ptr<char> block = allocate(bytes);
  char* next = block.get();
  for (const schedule::FrozenPack& pack : packs) {
    const FrozenInput& input = *by_word.at(pack.input_word);
    std::shared_ptr<char>& copy = copy_for(pack);
    if (copy == nullptr) {
      const c10::Storage first = pin(input);
      kernel::pack(static_cast<const char*>(first.data()) + input.offset, next, pack.packing);
      copy = {block, std::exchange(next, next + room_for(pack.packing))};
      if (input.weight &&
          pack.packing.covers(static_cast<int64_t>(first.nbytes()) / pack.packing.element_bytes))
        input.weight->set_refill(
            [copy, packing = pack.packing](void* to) { unpack(to, copy.get(), packing); });
    }
    weights.addresses.emplace_back(pack.word, reinterpret_cast<kernel::Word>(copy.get()));
    if (!input.weight) continue;
    weights.replaced.push_back(input.weight);
    if (releases) input.weight->release();
  }
  return weights;
}

}  // namespace rushlight::runtime::jit
