#include "frontend/constructs/staged_attributes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/containers.h"
#include "frontend/constructs/exception_links.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/state/cached_results.h"
#include "frontend/state/container_attributes.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/tuple_attributes.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"
#include "frontend/values/kinds.h"
#include "ir/container_attributes.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

Val emit_attributes(Context& cx, const Val& container) {
  const Staged& staged = *as<Staged>(container);
  const Val type = class_of(container);
  require_carried(cx, type);
  Site& site = site_of_attributes(cx, type);
  if (std::ranges::any_of(staged.type.sites, &Site::from_outside) && !std::exchange(site.from_outside, true))
    cx.knowledge.make_stale();
  return emit(cx, ir::Op::GetAttr, {staged.value}, {Kind::Object, {&site}}, ir::kReads,
              named("name", ir::kAttributesField));
}

/// The run-time object that holds a container's attributes. Null where `name` cannot be among them.
Val attributes_to_read(Context& cx, const Val& container, const std::string& name) {
  const auto may_have_it = [&](const Site* site) {
    return has_attributes_beside(cx, site) || (site->from_outside && site->fields.contains(name));
  };
  const bool may = carries_attributes(cx, class_of(container)) ||
                   std::ranges::any_of(as<Staged>(container)->type.sites, may_have_it);
  return may ? emit_attributes(cx, container) : Val();
}

Val attributes_to_write(Context& cx, const Val& container) {
  for (const Site* site : as<Staged>(container)->type.sites) require_own(cx, site);
  return emit_attributes(cx, container);
}

/// What the built-in classes of a kind have under this name. Null when none has it.
Val class_attribute_for(Kind kind, const Val& name) {
  if (kind == Kind::Function) return {};
  const Val type = kind == Kind::Tuple  ? known().size
                   : kind == Kind::Dict ? known().ordered_dict
                                        : type_for(kind);
  const Val found = type ? find_in_type(type, name) : Val();
  return !found && kind == Kind::List ? find_in_type(known().deque, name) : found;
}

struct Meanings {
  ir::Type methods, data;
};

Meanings meanings_of(const Val& name, ir::Type kinds) {
  Meanings meanings;
  for (int number = 0; number < ir::kKindCount; ++number) {
    const auto kind = static_cast<Kind>(number);
    const Val attribute = kinds.may_be(kind) ? class_attribute_for(kind, name) : Val();
    if (!attribute) continue;
    ir::Type& group = PyCallable_Check(attribute.ptr()) != 0 ? meanings.methods : meanings.data;
    group = group | kind;
  }
  return meanings;
}

/// What a field of this name may hold, among the objects and named tuples of a type.
Abstract field_type(Context& cx, const Abstract& type, const std::string& name) {
  // A function value that the caller passed has the attributes of its Python object.
  Abstract field = type.kinds.may_be(Kind::Function) ? cx.knowledge.anything() : Abstract();
  for (Site* site : type.sites) {
    cx.knowledge.read(*site);
    if (const auto found = site->fields.find(name); found != site->fields.end()) field.include(found->second);
    if (site->from_outside || site == &cx.knowledge.outside()) field.include(cx.knowledge.outside().element);
    if (site->kinds.is(Kind::Tuple) && !site->type && name[0] != '_') field.include(site->element);
  }
  return field.without(Kind::Unbound);
}

Val emit_get(Context& cx, const Staged& object, const std::string& name, const Abstract& type) {
  const bool metadata = object.type.kinds == Kind::Tensor && !type.kinds.may_be(ir::kMutable);
  return emit(cx, Op::GetAttr, {object.value}, type, metadata ? ir::kReads : ir::kComputes,
              named("name", name));
}

Val emit_has(Context& cx, const Staged& object, const std::string& name) {
  return emit(cx, Op::HasAttr, {object.value}, {Kind::Bool}, ir::kReads, named("name", name));
}

Val get_data(Context& cx, const Val& object, const Val& name) {
  const Staged& staged = *as<Staged>(object);
  const std::string text = text_of(name);
  const std::optional<Abstract> builtin = builtin_attribute_type(cx, text, staged.type.kinds);
  if (!builtin && text == "grad_fn" && staged.type.kinds.may_be(Kind::Tensor))
    return call_prelude(cx, "grad_fn_of", {object});
  if (!builtin && !meanings_of(name, staged.type.kinds).data.never()) {
    refuse(cx, "the attribute '" + text + "' of a run-time value exists only in Python",
           "Read it outside the compiled code");
  }
  Abstract type = field_type(cx, staged.type, text);
  if (builtin) type.include(*builtin);
  return emit_get(cx, staged, text, type);
}

Val get_from_tensor(Context& cx, const Val& tensor, const Val& name, const Computation& missing) {
  const Staged& staged = *as<Staged>(tensor);
  if (builtin_attribute_type(cx, text_of(name), Kind::Tensor)) return get_data(cx, tensor, name);
  if (const Val attribute = read_class_attribute(cx, known().tensor, name)) {
    return bind_descriptor(cx, attribute, tensor, staged.origin ? type_of(staged.origin) : known().tensor);
  }
  const Val own = staged.pin && py::hasattr(staged.origin, name)
                      ? read_item(cx, attributes_of_existing(cx, staged.pin()), name)
                      : Val();
  if (!staged.origin) cx.world.guards->absent_from_tensors(name);
  return own ? own : missing();
}

}  // namespace

Val get_builtin_attribute(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  const Abstract& type = as<Staged>(object)->type;
  if (text_of(name) == "__class__") return type_of_value(cx, object);
  if (type.kinds == Kind::Tensor) return get_from_tensor(cx, object, name, missing);
  const Meanings meanings = meanings_of(name, type.kinds);
  const Computation data = [&] {
    const Val narrowed = settle(cx, object);
    const Staged* staged = as<Staged>(narrowed);
    if (staged == nullptr) return get_attribute(cx, narrowed, name);
    const bool absent = !staged->type.kinds.may_be(meanings.data) &&
                        field_type(cx, staged->type, text_of(name)).kinds.never();
    return absent ? missing() : get_data(cx, narrowed, name);
  };
  // Outside a call, a name such as `values` is far more likely the field of a named tuple.
  if (!meanings.data.never() || !field_type(cx, type.without(meanings.methods), text_of(name)).kinds.never())
    return data();
  return choose(
      cx, has_kind(cx, object, meanings.methods),
      [&] {
        StagedMethod method;
        method.receiver = object;
        method.name = name;
        return wrap(std::move(method));
      },
      data);
}

Val has_builtin_attribute(Context& cx, const Val& object, const Val& name) {
  const Staged& staged = *as<Staged>(object);
  const Meanings meanings = meanings_of(name, staged.type.kinds);
  if (staged.origin) return py::bool_(py::hasattr(staged.origin, name));
  if (staged.type.kinds.without(meanings.methods | meanings.data).may_be(Kind::Tensor))
    cx.world.guards->absent_from_tensors(name);
  Val builtin = has_kind(cx, object, meanings.methods | meanings.data);
  // Some belong to one class of a kind alone.
  for (const auto& [kind, type] : {std::pair(Kind::Tuple, known().size), std::pair(Kind::List, known().deque),
                                   std::pair(Kind::Dict, known().ordered_dict)}) {
    if (!(meanings.methods | meanings.data).may_be(kind) || find_in_type(type_for(kind), name)) continue;
    builtin = choose(
        cx, has_kind(cx, object, kind),
        [&, &special = type] { return is_instance(cx, settle(cx, object), special); },
        [&] { return builtin; });
  }
  if (const Vals owners = owners_of_member(cx, object, name); !owners.empty()) {
    builtin = choose(
        cx, is_instance(cx, object, tuple_from(owners)), [] { return py::bool_(true); },
        [&] { return builtin; });
  }
  if (field_type(cx, staged.type, text_of(name)).kinds.never()) return builtin;
  return choose(
      cx, builtin, [] { return py::bool_(true); }, [&] { return emit_has(cx, staged, text_of(name)); });
}

Val call_builtin_attribute(Context& cx, const Val& object, const Val& name, const Arguments& arguments) {
  const ir::Type methods = meanings_of(name, kinds_of(object)).methods;
  const auto as_kinds = [&](ir::Type mask) {
    return make_staged(as<Staged>(object)->value, as<Staged>(object)->type.only(mask));
  };
  const Computation otherwise = [&] {
    return call(cx, get_attribute(cx, settle(cx, object), name), arguments);
  };
  if (text_of(name) == "__call__") return call(cx, object, arguments);
  if (methods.never() || kinds_of(object) == Kind::Tensor) return otherwise();
  return choose(
      cx, has_kind(cx, object, Kind::Tensor & methods),
      [&] { return call(cx, get_attribute(cx, as_kinds(Kind::Tensor), name), arguments); },
      [&] {
        const ir::Type others = methods.without(Kind::Tensor);
        if (others.never()) {
          // It is not a tensor, so this raises eager's AttributeError.
          return emit_get(cx, *as<Staged>(object), text_of(name), {});
        }
        return call_builtin_method(cx, {}, text_of(name), arguments.with_first(as_kinds(others)));
      });
}

Val get_through_descriptor(Context& cx, const Val& descriptor, const Val& object, const Val& type) {
  if (name_of_type(type_of(descriptor)) == "_tuplegetter") {
    const auto [getter_class, made_from] = unpacked<2>(descriptor.attr("__reduce__")());
    const auto [index] = unpacked<1>(made_from);
    return get_builtin_item(cx, object, index);
  }
  const Val name = descriptor.attr("__name__");
  const Abstract& held = as<Staged>(object)->type;
  if (text_of(name) == "__dict__") return call_prelude(cx, "AttributeTable", {{object}});
  if (text_of(name) == "default_factory" && derives(type, known().default_dict)) {
    const Site& site = *held.sites[0];
    if (held.sites.size() == 1 && site.shared && site.made_in_pass == cx.knowledge.pass()) return site.shared;
    if (site.from_outside) return factory_of_outside(cx, object);
    refuse(cx, "the factory of this defaultdict is not known when compiling",
           "Use dict.setdefault, or dict.get with a default");
  }
  return get_data(cx, object, name);
}

Val get_field(Context& cx, const Val& object, const Val& name, const Computation& missing) {
  const Staged& staged = *as<Staged>(object);
  const std::string text = text_of(name);
  const Val owner = class_of(object);
  const Val shadowed = find_in_type(owner, name);
  // An attribute of the instance would come before a default that its class has.
  const bool replaceable = !shadowed || Py_TYPE(shadowed.ptr())->tp_descr_get == nullptr;
  if (staged.type.kinds == Kind::Tuple) {
    if (replaceable) require_no_tuple_attributes(cx, owner);
    const auto had_it = [&](const Site* site) { return site->from_outside && site->fields.contains(text); };
    if (std::ranges::none_of(staged.type.sites, had_it)) return missing();
    refuse(
        cx,
        "a " + name_of_type(owner) + " has only its items at run time, and not its attribute '" + text + "'",
        "Read the item, or keep the tuple in a plain object");
  }
  // An object from the caller is taken not to replace its class's methods.
  const bool method = !replaceable && PyCallable_Check(shadowed.ptr()) != 0;
  if (method && staged.type.sites[0]->from_outside) return missing();
  if (method && staged.type.kinds != Kind::Object &&
      !cx.knowledge.read(site_of_attributes(cx, owner)).fields.contains(text))
    return missing();
  const Val holder = staged.type.kinds == Kind::Object ? object : attributes_to_read(cx, object, text);
  const Abstract type = holder ? field_type(cx, as<Staged>(holder)->type, text) : Abstract();
  if (type.kinds.never()) return missing();
  const Staged& fields = *as<Staged>(holder);
  return choose(cx, emit_has(cx, fields, text), [&] { return emit_get(cx, fields, text, type); }, missing);
}

void set_field(Context& cx, const Val& object, const Val& name, const Val& value) {
  const Staged& staged = *as<Staged>(object);
  const std::string text = text_of(name);
  if (staged.type.kinds.is(Kind::List | Kind::Dict | Kind::Set) && is_custom(class_of(object)))
    return set_field(cx, attributes_to_write(cx, object), name, value);
  if (!staged.type.kinds.is(Kind::Object) && !(value && builtin_attribute_type(cx, text, Kind::Tensor))) {
    refuse(cx, "this sets the attribute '" + text + "' of a run-time tensor or container",
           "Keep it in a variable beside the value");
  }
  const Val stored = stage(cx, value ? value : unbound(), Lowering::Escape);
  for (Site* site : staged.type.only(Kind::Object).sites) {
    require_own(cx, site);
    cx.knowledge.grow(*site, site->fields[text], as<Staged>(stored)->type);
  }
  emit_node(cx, Op::SetAttr, {staged.value, as<Staged>(stored)->value}, ir::kAll, named("name", text));
}

}  // namespace rushlight::frontend
