#pragma once

#include <functional>

#include "frontend/state/context.h"

namespace rushlight::frontend {

// Keyword arguments whose names depend on the data. From a record, `**` gives keywords that may be absent.
// From a run-time dict it gives one keyword with no name, whose value is that dict.

/// Appends the keywords of `**mapping`.
void append_keywords(Context& cx, Keywords& keywords, const Val& mapping);
bool has_unsure_keywords(const Arguments& arguments);
/// For a callee that must know its keywords: gives `consume` each set of them in a branch of its own.
/// `ordered` is whether it may look at their order.
Val with_sure_keywords(Context& cx, const Arguments& arguments,
                       const std::function<Val(const Arguments&)>& consume, bool ordered = true);

/// Puts the keywords among `values`, which has a place for each parameter and may then hold Unbound. Gives
/// the dict of the rest if the function takes that. `fail` raises the TypeError.
Val bind_keywords(Context& cx, const Code& code, const Keywords& keywords, Vals& values,
                  const std::function<void(const std::string&)>& fail);

}  // namespace rushlight::frontend
