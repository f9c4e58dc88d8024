#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "kernel/packing.h"

namespace rushlight::aot {

/// A library's read-only data, in the order of first use, so that fetching past the end of a weight fetches
/// the next. It has one copy of each weight for each way that it is packed.
class Weights {
 public:
  /// Gives its offset. The bytes must outlive this.
  int64_t add(std::string_view bytes, const std::optional<kernel::Packing>& packing = std::nullopt);

  /// A multiple of 64.
  int64_t size() const;
  /// With so many zeros before them.
  std::string write(size_t lead) const;

 private:
  std::map<std::tuple<const char*, size_t, std::optional<kernel::Packing>>, int64_t> offsets_;
  int64_t end_ = 0;
};

}  // namespace rushlight::aot
