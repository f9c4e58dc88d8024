#include "frontend/state/tuple_attributes.h"

#include "frontend/state/fresh.h"
#include "frontend/state/refusals.h"
#include "frontend/values/contents.h"
#include "frontend/values/keys.h"

namespace rushlight::frontend {
namespace {

/// A site with this key exists once the code has set an attribute on a tuple of the class.
uint64_t written_key(const Val& type) { return key_of(Topic::WrittenTupleAttributes, type.ptr()); }

}  // namespace

Val adopt_attributes_of_tuple(Context& cx, const Val& tuple) {
  Val dict = instance_dict(tuple);
  if (!dict) return {};
  const uint64_t key = key_of(Topic::TupleAttributes, type_of(tuple).ptr());
  Cell* cell = cx.flow.make_cell(
      {.role = Cell::Role::Content, .value = content_of(dict), .container = dict, .site = key});
  cx.fresh[dict.ptr()] = {dict, &cx.knowledge.site(key, Kind::Dict, type_of(tuple)), cell};
  return dict;
}

Val attributes_of_tuple(Context& cx, const Val& tuple) {
  Val dict = instance_dict(tuple);
  if (!dict || find_fresh(cx, dict) != nullptr) return dict;
  require_no_tuple_attributes(cx, type_of(tuple));
  return adopt_attributes_of_tuple(cx, tuple);
}

void note_write_to_tuple(Context& cx, const Fresh& container) {
  const Val& type = container.site->type;
  // What has been evaluated so far took these tuples to have none.
  if (type && derives(type, borrow(&PyTuple_Type)) && cx.knowledge.learn(written_key(type))) throw Restart();
}

void require_no_tuple_attributes(Context& cx, const Val& type) {
  if (!type || !cx.knowledge.knows(written_key(type))) return;
  refuse(cx, "a " + name_of_type(type) + " has attributes beside its items, which it cannot keep at run time",
         "Make them fields of the tuple, or use a dataclass");
}

}  // namespace rushlight::frontend
