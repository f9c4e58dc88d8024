#include "frontend/constructs/stores.h"

#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/staging.h"
#include "frontend/control/emit.h"
#include "frontend/state/container_attributes.h"
#include "frontend/state/refusals.h"
#include "frontend/state/slots.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"

namespace rushlight::frontend {

void write_existing(Context& cx, const Val& owner, const Val& key, const Val& value) {
  if (replacement_of(cx, owner, key)) {
    refuse(cx, "this assigns to '" + key_text(key) + "' while functional_call replaces it",
           "Change it in place, or return the new value");
  }
  const uint64_t stores = store_key(owner, key);
  if (cx.knowledge.learn(stores)) {
    cx.knowledge.keep(owner);
    // It may have been read as fixed. The pass goes on, to learn of the other stores too.
    cx.knowledge.make_stale();
  }
  Site* site = cx.knowledge.find_site(stores);
  const Val stored = stage(cx, value, Lowering::Parting);
  carry_attributes_out(cx, as<Staged>(stored)->type);
  cx.knowledge.grow(*site, site->element, as<Staged>(stored)->type);
  const Val present =
      borrow(PyCell_Check(owner.ptr()) ? PyCell_GET(owner.ptr()) : PyDict_GetItem(owner.ptr(), key.ptr()));
  if (present && python_method(cx, present, "__del__")) {
    refuse(cx, "this replaces a " + name_of_type(type_of(present)) + ", whose __del__ Python may then call",
           "Replace it outside the compiled code");
  }
  const int number = stored_slot(cx, *site, owner, key, present);
  emit_node(cx, ir::Op::Store, {as<Staged>(stored)->value}, ir::kWrites, slot_attribute(number));
}

}  // namespace rushlight::frontend
