#include "frontend/constructs/weak_references.h"

#include "frontend/control/lifetimes.h"
#include "frontend/state/fresh.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"

namespace rushlight::frontend {

Val weaken(const Val& object) {
  WeakTarget token;
  token.object = object;
  return wrap(std::move(token));
}

Val strengthen(Context& cx, const Val& target) {
  const WeakTarget* weak = as<WeakTarget>(target);
  if (weak == nullptr || !is_held(cx, weak->object)) {
    refuse(cx, "whether the object of this weak reference is still alive is not known when compiling",
           "Keep the object in a variable, or refer to it directly");
  }
  return settle(cx, weak->object);
}

bool is_new_weak_reference(Context& cx, const Val& value) {
  return find_fresh(cx, value) != nullptr && type_of(value).is(restated("weak_references", "Reference"));
}

}  // namespace rushlight::frontend
