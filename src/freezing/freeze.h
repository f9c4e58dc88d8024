#pragma once

#include <span>
#include <string>
#include <string_view>

#include "archive/model.h"

namespace rushlight::freezing {

/// Ends the name of a constant slot that casting the module leaves alone, as eager leaves every tensor that
/// is neither a parameter nor a buffer.
inline constexpr std::string_view kKeepsDtype = "_keeps_dtype";

/// A snapshot of `model` in which state has become constants, and what depends only on those is worked
/// out. State stays state where the code may change it or hand it out, or `preserved` has its dotted name
/// or that of a module above it.
///
/// Throws std::runtime_error for a module in training mode, and std::invalid_argument for an unknown name.
archive::Model freeze(const archive::Model& model, std::span<const std::string> preserved);

/// The same for a standalone library, which runs in whichever mode the module is in. Its tensors are ordinary
/// ones.
archive::Model freeze_as_it_is(const archive::Model& model);

/// The same for `quantize`, whose tensors are ordinary ones too. What an earlier freezing preserved stays
/// state, the rows that a tensor picks from a parameter count as a copy, and no weight is there twice.
archive::Model freeze_to_quantize(const archive::Model& model);

}  // namespace rushlight::freezing
