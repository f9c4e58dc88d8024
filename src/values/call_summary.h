#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op.h"
#include "ir/type.h"

// What the compiler may ask about operators. This header includes nothing of torch.

namespace rushlight::runtime {

/// A call as Python spelled it, with what is known of each argument.
struct CallShape {
  std::vector<ir::Type> arguments;
  /// The names of the last arguments.
  std::vector<std::string> keywords;
  /// Some argument is spread, so the count is not known.
  bool spread = false;
  /// Called as a method of its first argument.
  bool method = false;
  /// For a call that names its overload, as `torch.ops.aten.add.Tensor` does.
  std::optional<std::string> overload;
};

/// What holds for a call, whichever overload the run-time kinds pick.
struct CallSummary {
  /// Never when no overload can take these arguments.
  ir::Type result;
  /// For a result that is a tuple or list: the kinds of all its items.
  ir::Type element = ir::Type::any();
  /// For a result that is always a tuple of one length: the kinds of each item.
  std::vector<ir::Type> items;
  ir::Effects effects = ir::kAll;
};

/// Empty when there is no operator of this qualified name.
///
/// Beside the dispatcher's, the operators are the tensor methods and torch functions that have no
/// schema, under "aten::" and their Python names: tensor, as_tensor, size, dim, numel, stride, item,
/// tolist, to, type, float (and the other casts), cpu, new_tensor, contiguous, is_contiguous,
/// requires_grad_, map_, map2_, apply_ and so on.
std::optional<CallSummary> summarize_operator(std::string_view name, const CallShape& call);

}  // namespace rushlight::runtime
