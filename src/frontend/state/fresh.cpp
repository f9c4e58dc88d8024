#include "frontend/state/fresh.h"

namespace rushlight::frontend {

Fresh* find_fresh(Context& cx, const Val& object) {
  const auto found = cx.fresh.find(object.ptr());
  return found == cx.fresh.end() ? nullptr : &found->second;
}

std::optional<uint64_t> birth_of(Context& cx, const Val& object) {
  if (const Closure* closure = as<Closure>(object)) return closure->birth;
  if (const Generator* generator = as<Generator>(object)) return generator->frame->birth;
  const Fresh* fresh = find_fresh(cx, object);
  if (fresh == nullptr) return std::nullopt;
  return fresh->content != nullptr ? fresh->content->birth : birth_of(cx, fresh->attributes);
}

Val dict_of_attributes(const Val& object) {
  const Val dict = instance_dict(object);
  return dict ? dict : py::dict();
}

}  // namespace rushlight::frontend
