#include "aot/weights.h"

#include <algorithm>
#include <bit>

namespace rushlight::aot {
namespace {

constexpr int64_t kCacheLine = 64;

int64_t round_up(int64_t bytes, int64_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

int64_t Weights::add(std::string_view bytes, const std::optional<kernel::Packing>& packing) {
  const auto [place, is_new] = offsets_.try_emplace({bytes.data(), bytes.size(), packing});
  if (!is_new) return place->second;
  const int64_t room = packing ? packing->packed_bytes() : std::ssize(bytes);
  place->second = round_up(end_, std::min(kCacheLine, static_cast<int64_t>(std::bit_ceil<uint64_t>(room))));
  end_ = place->second + room;
  return place->second;
}

int64_t Weights::size() const { return round_up(end_, kCacheLine); }

std::string Weights::write(size_t lead) const {
  std::string all(lead + size(), '\0');
  for (const auto& [source, offset] : offsets_) {
    const auto& [bytes, count, packing] = source;
    char* place = all.data() + lead + offset;
    if (packing) {
      kernel::pack(bytes, place, *packing);
    } else {
      std::copy_n(bytes, count, place);
    }
  }
  return all;
}

}  // namespace rushlight::aot
