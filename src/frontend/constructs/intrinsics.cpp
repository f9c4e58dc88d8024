#include "frontend/constructs/intrinsics.h"

#include <algorithm>
#include <span>
#include <stdexcept>

#include "frontend/constructs/builtin_intrinsics.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/generator_intrinsics.h"
#include "frontend/constructs/numpy_calls.h"
#include "frontend/constructs/prelude_intrinsics.h"
#include "frontend/state/refusals.h"

namespace rushlight::frontend {
namespace {

const Intrinsic& intrinsic_named(const std::string& name) {
  for (const std::span<const Intrinsic> table :
       {builtin_intrinsics(), prelude_intrinsics(), generator_intrinsics(), array_intrinsics()}) {
    if (const auto found = std::ranges::find(table, name, &Intrinsic::name); found != table.end())
      return *found;
  }
  throw std::logic_error("there is no intrinsic " + name);
}

}  // namespace

Val call_intrinsic(Context& cx, const std::string& name, const Arguments& arguments) {
  if (name == "instantiate") return instantiate(cx, arguments.positional.at(0), arguments.without_first());
  const Intrinsic& intrinsic = intrinsic_named(name);
  const Vals& values = arguments.positional;
  // Only the prelude calls these, and it may hand a Spread on to the run time.
  if (name.starts_with("numpy.")) return intrinsic.run(cx, values);
  if (arguments.has_spread()) {
    refuse(cx, "the number of arguments to " + name + "() is known only at run time", "Pass them one by one");
  }
  if (!arguments.keywords.empty() || values.size() < intrinsic.fewest || values.size() > intrinsic.most) {
    refuse(cx, "this form of " + name + "() cannot be compiled",
           "Check its arguments, and pass them by position");
  }
  return intrinsic.run(cx, values);
}

}  // namespace rushlight::frontend
