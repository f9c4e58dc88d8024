#pragma once

#include <optional>

#include "autodiff/rules.h"

// Tells unit vectors by their formulas, however they were made: as a row of `eye`, by a write to zeros, or as
// the cotangent of `x[:, i].sum()`.

namespace rushlight::autodiff {

/// For a tensor that is 1 at one index of its last dimensions, whatever the others, and 0 elsewhere: that
/// index.
std::optional<std::vector<int64_t>> place_of_unit(Builder& b, const Node* x);
/// Whether each x[k] is 1 at place k in row-major order, and 0 elsewhere, and there is one for each place.
bool is_basis(Builder& b, const Node* x);

}  // namespace rushlight::autodiff
