#include "frontend/weak_references.h"

#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/lifetimes.h"
#include "frontend/lower.h"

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
  return find_fresh(cx, value) != nullptr &&
         type_of(value).is(known().prelude.attr("weak_references").attr("Reference"));
}

}  // namespace rushlight::frontend
