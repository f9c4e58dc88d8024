#include "frontend/constructs/tensor_subclasses.h"

#include <algorithm>
#include <span>

#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/control/dispatch.h"
#include "frontend/state/fresh.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/slots.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

bool may_be_instance(const Val& value) {
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr) return is_tensor_subclass(type_of(value));
  if (as_choice(value) != nullptr) return std::ranges::any_of(options_of(value), may_be_instance);
  return std::ranges::any_of(staged->type.sites,
                             [](const Site* site) { return is_tensor_subclass(site->type); }) ||
         std::ranges::any_of(staged->type.handles, may_be_instance);
}

bool is_sequence(const Val& value) { return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr()); }

std::span<PyObject*> items_in(const Val& sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()),
          static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

/// As torch does, this looks into a sequence, but no deeper.
bool holds_instance(const Val& value) {
  if (!is_sequence(value)) return may_be_instance(value);
  return std::ranges::any_of(items_in(value), [](PyObject* item) { return may_be_instance(borrow(item)); });
}

/// The method of a class whose instances only stand for tensors.
constexpr const char* kStoodFor = "_rushlight_tensor";

bool stands_in(const Val& type) { return is_tensor_subclass(type) && find_in_type(type, intern(kStoodFor)); }

bool is_run_time_sequence_of_stand_ins(const Val& value) {
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr || !staged->type.kinds.within(Kind::Tuple | Kind::List)) return false;
  return std::ranges::any_of(staged->type.sites, [](const Site* site) {
    return std::ranges::any_of(site->element.sites, stands_in, &Site::type);
  });
}

bool is_undecided(const Val& value) { return may_be_instance(value) && needs_dispatch(value); }

/// Gives `consume` the value, or a sequence like it, in a branch for each class that one instance may have.
/// Null where all the classes are known.
Val decide_one(Context& cx, const Val& value, const Consumer& consume) {
  if (!is_sequence(value)) return is_undecided(value) ? dispatch(cx, value, consume) : Val();
  Vals items;
  for (PyObject* item : items_in(value)) items.push_back(borrow(item));
  const auto place = std::ranges::find_if(items, is_undecided);
  if (place == items.end()) return {};
  return dispatch(cx, Val(*place), [&](const Val& one) {
    *place = one;
    return consume(tuple_from(items));
  });
}

/// Its site has a set of the spans of source in which this call turns `__torch_function__` off.
uint64_t key_of_disabled_spans(const Frame& frame) {
  return key_of(Topic::DisabledTorchFunction, frame.context, frame.code);
}

}  // namespace

Val call_with_subclasses(Context& cx, const Val& callee, const Val& treatment, const Arguments& arguments) {
  const auto keyword_holds = [](const auto& keyword) { return holds_instance(keyword.second); };
  const bool joins =
      !arguments.positional.empty() && is_run_time_sequence_of_stand_ins(arguments.positional[0]);
  if (!joins && std::ranges::none_of(arguments.positional, holds_instance) &&
      std::ranges::none_of(arguments.keywords, keyword_holds))
    return {};
  const Val handler = restated("torch_function", "handler_for")(callee, treatment.attr("how"));
  if (handler.is_none()) return {};
  Arguments known_classes = arguments;
  for (Val* place : known_classes.places()) {
    const Consumer again = [&](const Val& decided) {
      *place = decided;
      return call(cx, callee, known_classes);
    };
    if (Val result = decide_one(cx, Val(*place), again)) return result;
  }
  note_reached(cx, callee, describe(callee));
  return call(cx, joins ? restated("torch_function", "call_on_run_time_sequence") : handler,
              arguments.with_first(callee));
}

void require_no_instances_inside(Context& cx, const Val& value) {
  const Staged* staged = as<Staged>(value);
  if (staged == nullptr) return;
  for (Site* site : staged->type.only(Kind::Tuple | Kind::List).sites) {
    const auto is_instance = [](const Site* item) { return is_tensor_subclass(item->type); };
    // All that comes from outside shares one site, which therefore says nothing of this sequence.
    if (site == &cx.knowledge.outside() || std::ranges::none_of(site->element.sites, is_instance)) continue;
    refuse(cx, "an operator is given a sequence of subclassed tensors whose length is known only at run time",
           "Keep them as plain tensors, with as_subclass(torch.Tensor)");
  }
}

Val apply_to_subclasses(Context& cx, const std::string& method, const Vals& operands) {
  if (kinds_of(operands[0]) != Kind::Tensor || std::ranges::none_of(operands, holds_instance)) return {};
  return call_restated(cx, "torch_function", "apply_special_method",
                       Arguments{operands}.with_first(intern(method)));
}

Val get_subclass_property(Context& cx, const Val& descriptor, const Val& object) {
  if (!is_inherited_from_tensor(class_of(object), descriptor)) return {};
  const Val name = descriptor.attr("__name__");
  // Any other instance has its body among its attributes.
  if (text_of(name) == "__dict__" && is_lasting(cx, object)) return {};
  return call_restated(cx, "torch_function", "get_property", {{object, name}});
}

Val body_of_existing(Context& cx, const Val& instance) {
  if (token_of(instance) != nullptr || find_fresh(cx, instance) != nullptr) return py::none();
  Val& body = cx.world.pinned[instance.ptr()];
  if (!body) {
    read_setting(cx, subclass_helpers().attr("signature_of"), tuple_from({instance}));
    body = subclass_helpers().attr("body_of")(instance);
    note_reached(cx, body, path_of(cx, instance));
  }
  return settle(cx, Val(body));
}

Val unpack_existing(Context& cx, const Val& object, const Val& unpack) {
  return dispatch(cx, object, [&](const Val& one) {
    if (!is_lasting(cx, one))
      refuse(cx, "these packed weights are known only at run time", "Keep them as attributes of a module");
    const auto [parts, constants] = call_natively(cx, unpack, {{one}}).cast<std::pair<Val, py::dict>>();
    for (const auto& [name, tensor] : constants) {
      note_reached(cx, borrow(tensor.ptr()), path_of(cx, one) + "." + name.cast<std::string>());
      const ir::Node* load = as<Staged>(pinned_slot(cx, borrow(tensor.ptr())))->value->node;
      cx.module.slots[load->get("slot").integer].constant = true;
    }
    note_reached(cx, parts, path_of(cx, one));
    return parts;
  });
}

Val tensor_stood_for(Context& cx, const Val& value) {
  const Staged* staged = as<Staged>(value);
  if (staged != nullptr ? std::ranges::none_of(staged->type.sites, stands_in, &Site::type)
                        : !stands_in(type_of(value)))
    return {};
  return dispatch(cx, value, [&](const Val& one) {
    return stands_in(class_of(one)) ? call_method(cx, one, kStoodFor, {}) : one;
  });
}

void disable_torch_function(Context& cx) {
  const Frame& frame = *cx.frame->caller;
  if (frame.node == nullptr || frame.node->tag != Tag::With || frame.node->yields()) {
    refuse(
        cx, "__torch_function__ is turned off for more than the body of one `with` statement",
        "Write `with torch._C.DisableTorchFunctionSubclass():` around the operators, with no `yield` in it");
  }
  Site& site = cx.knowledge.site(key_of_disabled_spans(frame), {});
  if (!site.shared) site.shared = py::set();
  const Syntax& first = *frame.node->children("body").front();
  site.shared.attr("add")(py::make_tuple(std::pair(first.line, first.column),
                                         std::pair(frame.node->end_line, frame.node->end_column)));
}

bool is_torch_function_enabled(Context& cx) {
  using Position = std::pair<int, int>;
  for (const Frame* frame = cx.frame; frame != nullptr; frame = frame->caller) {
    const Site* site =
        frame->node != nullptr ? cx.knowledge.find_site(key_of_disabled_spans(*frame)) : nullptr;
    if (site == nullptr) continue;
    const Position here(frame->node->line, frame->node->column);
    for (const py::handle span : site->shared) {
      const auto [start, end] = span.cast<std::pair<Position, Position>>();
      if (start <= here && here < end) return false;
    }
  }
  return true;
}

}  // namespace rushlight::frontend
