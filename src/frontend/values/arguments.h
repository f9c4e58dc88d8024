#pragma once

#include <algorithm>
#include <array>

#include "frontend/values/python.h"

namespace rushlight::frontend {

using Keywords = std::vector<std::pair<Val, Val>>;

/// The arguments of a call. A positional one may be a Spread, and a keyword as in keywords.h.
struct Arguments {
  Vals positional;
  Keywords keywords;

  Arguments with_first(const Val& first) const {
    Arguments longer = *this;
    longer.positional.insert(longer.positional.begin(), first);
    return longer;
  }
  Arguments without_first() const { return {{positional.begin() + 1, positional.end()}, keywords}; }
  /// The positional arguments, and then the values of the keywords.
  Vals values() const;
  /// Where those are.
  std::vector<Val*> places();
  bool has_spread() const;
  /// The first positional arguments, to be bound to names. Null for one that was not given.
  template <size_t kCount>
  std::array<Val, kCount> leading() const {
    std::array<Val, kCount> first;
    std::copy_n(positional.begin(), std::min(kCount, positional.size()), first.begin());
    return first;
  }
};

}  // namespace rushlight::frontend
