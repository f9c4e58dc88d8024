#pragma once

#include <optional>
#include <string_view>

#include "values/call_summary.h"

// What the compiler may ask about Python's built-in functions, methods and attributes as the run time
// provides them. This header includes nothing of torch. Each answer is empty for an unknown name.

namespace rushlight::runtime {

/// For `py::builtin`. None of these takes a function. Each takes any iterable kind where Python does.
///
///   abs, divmod, round, pow, min, max, int, float, complex, str, repr, format, ord, chr, print,
///   list, tuple, set, dict, sorted (with `reverse`), operator.index, math.*,
///   collections.deque (iterable, maxlen), warnings.warn (message, name of the category),
///   range (start, stop, step; gives only the length), type_name (x; gives `type(x).__name__`),
///   torch.Size, torch.device, torch.finfo and torch.iinfo (named tuples), torch.get_default_dtype,
///   torch.is_grad_enabled, torch._C._set_grad_enabled, torch.is_inference_mode_enabled,
///   and the functions that read and set the autocast state, under their names in `torch`.
std::optional<CallSummary> summarize_builtin(std::string_view name, const CallShape& call);

/// For `py::method`, over the kinds that the first argument may have. `keys`, `values` and `items` of
/// a dict give lists.
std::optional<CallSummary> summarize_method(std::string_view name, const CallShape& call);

/// For `py::getattr`, over the kinds in `receiver`. Fields of objects and named tuples are not counted.
std::optional<CallSummary> summarize_attribute(std::string_view name, ir::Type receiver);

}  // namespace rushlight::runtime
