#pragma once

#include <set>

#include "primitives/program.h"
#include "rewrites/components/circumstances.h"

namespace rushlight::primitives {

/// Cuts the tensors of graph networks, and those that meet a constant that is mostly zero, into their
/// components: [edges, channels, 3] becomes three tensors of [edges, channels]. Slices, reshapes and
/// concatenations then cancel, small products become multiply-adds, and zeros cost nothing. It gives the
/// words of the inputs whose elements it has written into the program.
///
///   sizes.h      Finds the sizes that are constants.
///   cuts.h       Chooses where to cut.
///   rules.h      Makes each node's pieces, which pieces.h holds.
///   factor.h     Computes the polynomials that large constants give.
///   signs.h      Finds where the sign of a zero matters.
///   finite.h     Checks that no product that is left out would have been NaN.
std::set<int> split_into_components(Program& program, const Circumstances& circumstances);

}  // namespace rushlight::primitives
