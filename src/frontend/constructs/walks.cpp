#include "frontend/constructs/walks.h"

#include <algorithm>
#include <optional>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/control/branches.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/state/examples.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/promotion.h"
#include "frontend/state/records.h"
#include "frontend/state/settle.h"
#include "frontend/state/types.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

enum class Part : uint8_t { Keys, Values, Items };
constexpr const char* kMethodOf[] = {"keys", "values", "items"};

const char* method_of(Part part) { return kMethodOf[static_cast<int>(part)]; }

Part part_named(const std::string& method) {
  return method == "keys" ? Part::Keys : method == "values" ? Part::Values : Part::Items;
}

const Val& walk_class() {
  static const Val& type = *new Val(restated("views", "Walk"));
  // So that no guard is made for its instances.
  as_type(type)->tp_flags |= Py_TPFLAGS_IMMUTABLETYPE;
  return type;
}

bool is_view_class(const Val& type) {
  static const Val& base = *new Val(restated("views", "View"));
  return type && derives(type, base);
}

/// A container, and what a loop takes from it.
struct Source {
  Val container;
  Part part = Part::Keys;
};

Source source_behind(Context& cx, const Val& iterable) {
  const Val type = class_of(iterable);
  if (!is_view_class(type)) return {iterable};
  return {get_plain_attribute(cx, iterable, intern("_mapping")), part_named(text_of(type.attr("part")))};
}

/// `flat` is in the layout of Cell::Role::Content.
Val part_of(const Val& container, const Val& flat, Part part) {
  if (!PyDict_Check(container.ptr())) return flat;
  const Vals both = items_of_tuple(flat);
  Vals items;
  for (size_t i = 0; i < both.size(); i += 2)
    items.push_back(part == Part::Items ? tuple_from({both[i], both[i + 1]})
                                        : both[part == Part::Keys ? i : i + 1]);
  return tuple_from(items);
}

Abstract type_of_part(Context& cx, const Abstract& type, Part part) {
  if (part == Part::Keys) return elements_of(cx, type);
  const Abstract values = items_of(cx, type);
  return part == Part::Values ? values : cx.knowledge.tuple_of({elements_of(cx, type), values});
}

// --- At compile time. A walk is a tuple, so that it merges part by part. Its first item is a token, so that
// it never becomes a run-time tuple: where it would have to, its container becomes a run-time one.

struct PartToken final : Token {
  Part part = Part::Keys;
};

const Val& token_for(Part part) {
  static Val* const tokens = new Val[std::size(kMethodOf)];
  Val& token = tokens[static_cast<int>(part)];
  if (!token) {
    PartToken made;
    made.part = part;
    token = wrap(std::move(made));
  }
  return token;
}

struct KnownWalk {
  Part part;
  Val container;
  /// As they were at the start.
  Val content, reshapes;
};

std::optional<KnownWalk> as_known_walk(Context& cx, const Val& value) {
  if (!has_type(value, walk_class())) return std::nullopt;
  const auto [part, container, items, reshapes] = unpacked<4>(value);
  const bool merged =
      as<PartToken>(part) == nullptr || token_of(container) != nullptr || token_of(items) != nullptr;
  if (merged) need_at_run_time(cx, container);
  return KnownWalk{as<PartToken>(part)->part, container, items, reshapes};
}

/// Whether it was loaded from a slot that the code stores to.
bool is_loaded_now(const Val& value) {
  const Staged* staged = as<Staged>(value);
  return staged != nullptr && staged->value->node != nullptr && staged->value->node->parent != nullptr;
}

Val known_walk(Context& cx, const Source& source) {
  const Fresh* fresh = find_fresh(cx, source.container);
  // Compiled code that changes any other container makes a run-time one of it, unless it holds attributes.
  if (fresh == nullptr && source.part == Part::Keys) return builtin_sequence(cx, source.container);
  if (is_record(cx, source.container)) {
    require_order(cx, source.container);
    const Val keys = part_of(source.container, entries_of(cx, source.container), Part::Keys);
    const Val shape = check_shape_of_record(cx, source.container, py::none());
    return call_restated(cx, "views", "present",
                         {{source.container, keys, py::str(method_of(source.part)), shape}});
  }
  const Val flat = content(cx, source.container);
  if (fresh == nullptr && std::ranges::none_of(items_of_tuple(flat), is_loaded_now))
    return part_of(source.container, flat, source.part);
  return tuple_from({token_for(source.part), source.container, flat,
                     py::int_(fresh != nullptr ? fresh->content->reshapes : 0)},
                    walk_class());
}

size_t count_items(const KnownWalk& walk) {
  return py::len(walk.content) / (PyDict_Check(walk.container.ptr()) ? 2 : 1);
}

bool is_untouched(Context& cx, const KnownWalk& walk) {
  const Fresh* fresh = find_fresh(cx, walk.container);
  return fresh != nullptr && fresh->content->value.is(walk.content);
}

void require_same_shape(Context& cx, const KnownWalk& walk) {
  const Val& container = walk.container;
  const Fresh* fresh = find_fresh(cx, container);
  if (fresh == nullptr || is_untouched(cx, walk)) return;
  if (is_record(cx, container)) need_whole(cx, container);
  if (builtin_length(cx, container).cast<size_t>() != count_items(walk)) {
    raise_error(cx, PyExc_RuntimeError,
                has_type(container, known().ordered_dict) ? "OrderedDict mutated during iteration"
                : PyDict_Check(container.ptr())           ? "dictionary changed size during iteration"
                : PySet_Check(container.ptr())            ? "Set changed size during iteration"
                                                          : "deque mutated during iteration");
  }
  // The edit may lie on another path, or have changed nothing. The run time can tell.
  if (as<Staged>(walk.reshapes) != nullptr || walk.reshapes.cast<int>() != fresh->content->reshapes)
    need_at_run_time(cx, container);
}

// --- At run time. See values/walks.h.

Site& site_of_walks(Context& cx) { return cx.knowledge.site(key_of(Topic::Walks), Kind::Object); }

Val staged_walk(Context& cx, const Source& source) {
  const Staged& staged = *as<Staged>(source.container);
  const Abstract& held = staged.type;
  Abstract type = held.only(Kind::Tuple | Kind::List | Kind::Str | Kind::Tensor);
  // A list, since its length must be asked at every turn.
  type.include(
      container_of(cx, Kind::List, type_of_part(cx, held.only(Kind::Dict | Kind::Set), source.part)));
  type.include({Kind::Object, {&site_of_walks(cx)}});
  // Of no class, so that nothing is dispatched on it.
  if (std::erase_if(type.sites, [](const Site* site) { return is_custom(site->type); }) > 0) {
    type.include(container_of(cx, Kind::List, type_of_part(cx, held, source.part), {},
                              may_be_deque(cx, held) ? known().deque : Val()));
  }
  return emit(cx, Op::Builtin, {staged.value, constant(cx, ir::Literal::of_str(method_of(source.part)))},
              type, ir::kComputes, named("name", "walk"));
}

/// Whether the node may change a container of one of these kinds.
bool may_change(const ir::Node& node, ir::Type kinds) {
  if ((node.effects & ir::kWrites) == 0) return false;
  if (node.op == Op::Call || node.op == Op::Apply) return true;
  if (node.inputs.empty() || !node.inputs[0]->type.may_be(kinds)) return false;
  if (node.op == Op::SetItem) return (node.inputs[0]->type & kinds).may_be(Kind::Dict);
  if (node.op == Op::Add || node.op == Op::Mul) return kinds.may_be(Kind::List);
  if (ir::is_binary_arithmetic(node.op))
    return node.inputs[1]->type.may_be(Kind::Set) || node.op == Op::BitOr;
  if (node.op != Op::Method) return node.op == Op::DelItem;
  const std::string& name = node.get("name").text;
  return kinds.may_be(Kind::List) || (name != "append" && name != "extend" && name != "insert");
}

}  // namespace

Val make_view(Context& cx, const Val& dict, const std::string& method) {
  if (const Staged* staged = as<Staged>(dict); staged != nullptr && !staged->value->type.is(Kind::Dict)) {
    // The caller has only taken it for a dict, as nothing else has the method.
    const Val is_dict = emit_test(cx, Op::IsKind, {staged->value}, named("type", ir::Type(Kind::Dict).str()));
    branch(cx, is_dict, {},
           [&] { emit(cx, Op::GetAttr, {staged->value}, {}, ir::kRaises, named("name", method)); });
    if_alive(cx, {});
  }
  const Val type = class_of(dict);
  const bool ordered = type && derives(type, known().ordered_dict);
  const Val view = allocate(cx, restated("views", "CLASSES")[py::make_tuple(method, ordered)]());
  // The dict of an object's attributes cannot exist at run time, and its keys are fixed.
  const bool copied = as<Staged>(view) != nullptr && is_namespace(cx, dict);
  set_plain_attribute(cx, view, intern("_mapping"), copied ? allocate(cx, readable(cx, dict)) : dict);
  return view;
}

Val real_view_class(const Val& type) { return is_view_class(type) ? Val(type.attr("real")) : Val(); }

Val items_of_view(Context& cx, const Val& value) {
  if (!is_view_class(class_of(value))) return {};
  const auto [dict, part] = source_behind(cx, value);
  if (is_record(cx, dict)) return collect(cx, known_walk(cx, {dict, part}));
  if (part == Part::Keys) return builtin_sequence(cx, dict);
  const Staged* staged = as<Staged>(dict);
  if (staged == nullptr) return part_of(dict, content(cx, dict), part);
  return emit(cx, Op::Method, {staged->value},
              container_of(cx, Kind::List, type_of_part(cx, staged->type, part)), ir::kComputes,
              named("name", method_of(part)));
}

Val record_behind(Context& cx, const Val& value) {
  const Val container = source_behind(cx, value).container;
  return is_record(cx, container) ? container : Val();
}

Val check_shape_of_record(Context& cx, const Val& record, const Val& shape) {
  Val now = py::make_tuple(py::len(entries_of(cx, record)), find_fresh(cx, record)->content->reshapes);
  if (!shape.is_none() && !same_constant(shape.ptr(), now.ptr())) need_whole(cx, record);
  return now;
}

Val builtin_walk(Context& cx, const Val& container) {
  const Source source = source_behind(cx, container);
  if (as_choice(source.container) != nullptr) need_at_run_time(cx, source.container);
  if (const Staged* staged = as<Staged>(source.container)) {
    const bool checked = staged->type.kinds.may_be(Kind::Dict | Kind::Set) || may_be_deque(cx, staged->type);
    return checked && !is_staged_walk(cx, *staged) ? staged_walk(cx, source)
                                                   : builtin_sequence(cx, container);
  }
  return is_container(source.container) && !PyList_Check(source.container.ptr())
             ? known_walk(cx, source)
             : builtin_sequence(cx, container);
}

Val walk_of_container(Context& cx, const Val& iterable) {
  if (is_view_class(class_of(iterable))) return builtin_walk(cx, iterable);
  const Staged* staged = as<Staged>(iterable);
  if (staged == nullptr) {
    const bool plain = is_container(iterable) && !python_method(cx, iterable, "__iter__");
    return plain && !PyList_Check(iterable.ptr()) ? builtin_walk(cx, iterable) : iterable;
  }
  const auto walks_itself = [&](const Site* site) {
    if (!is_custom(site->type)) return false;
    const Val method = read_class_attribute(cx, site->type, intern("__iter__"));
    return site->kinds.is(Kind::Object) || !method || PyFunction_Check(method.ptr());
  };
  const bool checked = staged->type.kinds.may_be(Kind::Dict | Kind::Set) || may_be_deque(cx, staged->type);
  if (!checked || !staged->type.handles.empty() || std::ranges::any_of(staged->type.sites, walks_itself))
    return iterable;
  return builtin_walk(cx, iterable);
}

void end_walk(Context& cx, const Val& walk, const Mark& start) {
  const Staged* staged = as<Staged>(walk);
  ir::Node* node = staged != nullptr ? staged->value->node : nullptr;
  const std::vector<ir::Node*>& nodes = start.region->nodes;
  if (node == nullptr || node->op != Op::Builtin || node->get("name").text != "walk") return;
  const auto made = std::find(nodes.begin() + static_cast<ptrdiff_t>(start.nodes), nodes.end(), node);
  if (made == nodes.end()) return;

  const ir::Type walked = node->inputs[0]->type;
  const ir::Type fragile =
      (walked & (Kind::Dict | Kind::Set)) | (may_be_deque(cx, staged->type) ? Kind::List : ir::Type());
  bool changes = false;
  std::vector<ir::Node*> uses;
  const auto visit = [&](ir::Node& one) {
    changes = changes || may_change(one, fragile);
    if ((one.op == Op::Len || one.op == Op::GetItem) && one.inputs[0] == staged->value) uses.push_back(&one);
  };
  for (auto later = made + 1; later != nodes.end(); ++later) {
    visit(**later);
    for (const ir::Region* inner : (*later)->regions) ir::walk(*inner, visit);
  }
  if (changes) return;

  const std::string method = node->inputs[1]->node->get("value").text;
  node->inputs.pop_back();
  node->op = method == "keys" ? Op::Iterate : Op::Method;
  node->attributes = method == "keys" ? Attributes() : named("name", method);
  const bool tuple = method == "keys" && walked.is(Kind::Dict | Kind::Set);
  staged->value->type = method != "keys"
                            ? Kind::List
                            : (walked & (Kind::Tuple | Kind::List | Kind::Str | Kind::Tensor)) |
                                  (walked.may_be(Kind::Dict | Kind::Set) ? Kind::Tuple : ir::Type());
  for (ir::Node* use : uses) {
    if (tuple) use->effects = use->op == Op::Len ? ir::kPure : ir::kRaises;
  }
}

bool is_staged_walk(Context& cx, const Staged& value) {
  return std::ranges::count(value.type.sites, &site_of_walks(cx)) > 0;
}

Val walk_length(Context& cx, const Val& value) {
  const std::optional<KnownWalk> walk = as_known_walk(cx, value);
  if (!walk) return {};
  // An OrderedDict's iterator knows that it is at the end before it looks for a change.
  if (!has_type(walk->container, known().ordered_dict)) require_same_shape(cx, *walk);
  return py::int_(count_items(*walk));
}

Val walk_item(Context& cx, const Val& value, const Val& index) {
  const std::optional<KnownWalk> walk = as_known_walk(cx, value);
  if (!walk) return {};
  const Val& container = walk->container;
  if (has_type(container, known().ordered_dict)) require_same_shape(cx, *walk);
  if (as<Staged>(index) != nullptr)
    return get_builtin_item(cx, part_of(container, content(cx, container), walk->part), index);
  if (!PyDict_Check(container.ptr()))
    return get_builtin_item(cx, PySet_Check(container.ptr()) ? walk->content : container, index);
  Val key = get_builtin_item(cx, walk->content, py::int_(2 * index.cast<int64_t>()));
  if (walk->part == Part::Keys) return key;
  const Val item =
      settle(cx, is_untouched(cx, *walk)
                     ? borrow(PyTuple_GET_ITEM(walk->content.ptr(), 2 * index.cast<int64_t>() + 1))
                     : get_builtin_item(cx, container, key));
  return walk->part == Part::Values ? item : tuple_from({key, item});
}

}  // namespace rushlight::frontend
