#include "frontend/state/numpy_arrays.h"

#include "frontend/state/class_table.h"
#include "frontend/state/locations.h"
#include "frontend/state/world.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

/// Of the memory that an array shares with its views. If a call made it, `shared` is that call's key.
Site& memory_of(Context& cx, const Val& array) {
  const Val owner = array_helper("owner_of")(array);
  cx.knowledge.keep(owner);
  return cx.knowledge.site(key_of(Topic::ArrayMemory, owner.ptr()), {});
}

/// What says whether the array is needed at run time.
Site& site_of(Context& cx, const Val& array) {
  Site& memory = memory_of(cx, array);
  return memory.shared ? cx.knowledge.site(memory.shared.cast<uint64_t>(), {}) : memory;
}

}  // namespace

Val array_helper(const char* name) { return py::module_::import("rushlight._common.arrays").attr(name); }
Val array_class() { return array_helper("ARRAY"); }

Abstract array_type(Context& cx) {
  const Val type = array_class();
  class_name(cx, type);
  return {Kind::Object, {&cx.knowledge.site(key_of(Topic::Arrays), Kind::Object, type)}};
}

bool read_array(Context& cx, const Val& array) {
  if (site_of(cx, array).runtime) return false;
  if (cx.knowledge.read(memory_of(cx, array)).shared) return true;
  // A tensor that owns the memory may be written to during the call.
  if (array_helper("is_view_of_a_tensor")(array).cast<bool>()) return false;
  cx.knowledge.keep(array);
  if (cx.world.arrays.insert(array.ptr()).second) {
    const Val snapshot = array_helper("snapshot");
    cx.world.guards->result(snapshot, tuple_from({array}), snapshot(array));
  }
  return true;
}

bool promote_array(Context& cx, const Val& array) {
  const Site& memory = memory_of(cx, array);
  const bool lasting = is_lasting(cx, array);
  // No later pass would know it again.
  if (!lasting && !memory.shared && memory.read_in_pass != cx.knowledge.pass()) return false;
  const bool marked = site_of(cx, array).move_to_run_time();
  return (lasting && cx.knowledge.mark_state(array)) || marked;
}

std::optional<Abstract> type_of_array_example(Context& cx, const Val& example) {
  if (kinds_of(example) != Kind::Object || !array_helper("fits_a_tensor")(example).cast<bool>())
    return std::nullopt;
  return array_type(cx);
}

bool adopt_array(Context& cx, const Val& array) {
  // The memory of each argument has been read in this pass.
  Site& memory = memory_of(cx, array);
  if (memory.read_in_pass != cx.knowledge.pass())
    memory.shared = py::int_(key_of(Topic::ArrayCall, site_key(cx)));
  return site_of(cx, array).runtime;
}

}  // namespace rushlight::frontend
