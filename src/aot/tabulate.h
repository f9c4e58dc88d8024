#pragma once

#include "aot/layout.h"

namespace rushlight::aot {

/// Adds what the variables begin as. Gives each one's offset, or -1 if it is all zeros.
std::vector<int64_t> add_first_values(const Plan& plan, Weights& weights);

/// The words of runtime/table.h. `head` has what the table says of the weights.
std::vector<Word> tabulate(const Plan& plan, const Interface& interface, const Kernels& kernels,
                           const Layout& layout, const std::vector<int64_t>& first_values,
                           table::Library head);

}  // namespace rushlight::aot
