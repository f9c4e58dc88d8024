#include "frontend/constructs/opaque.h"

#include <pybind11/stl.h>

#include <memory>
#include <optional>

#include "frontend/constructs/attributes.h"
#include "frontend/constructs/functions.h"
#include "frontend/constructs/keywords.h"
#include "frontend/constructs/staging.h"
#include "frontend/control/emit.h"
#include "frontend/control/ir_functions.h"
#include "frontend/state/heap.h"
#include "frontend/state/locations.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/state/world_reads.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

// The body is evaluated with the caller's own values, so it knows all that the caller knows of them. What it
// captures that way, passes/close_opaque_bodies.h finds among the node's inputs.

using NamedValues = std::vector<std::pair<std::string, Val>>;

/// The module that a call is a method of, or None.
Val receiver_of(const Arguments& arguments) {
  const bool found = !arguments.positional.empty() && has_type(arguments.positional[0], known().module);
  return found ? arguments.positional[0] : py::none();
}

bool is_running(const Context& cx, const Val& function, const Val& module) {
  for (const Frame* frame = cx.frame; frame != nullptr; frame = frame->caller) {
    if (frame->function.is(function) && receiver_of(frame->arguments).is(module)) return true;
  }
  return false;
}

Val first_of(const Arguments& arguments) {
  return arguments.positional.empty() ? py::none() : arguments.positional[0];
}

/// Tells _api/opaque.py which calls the node with this body is in, as some may be of overridden parts.
void note_enclosing_calls(Context& cx, const std::string& name, const std::string& body, const Val& function,
                          const Arguments& arguments) {
  py::list calls;
  calls.append(py::make_tuple(function, first_of(arguments)));
  for (const Frame* frame = cx.frame; frame != nullptr; frame = frame->caller) {
    if (frame->function) calls.append(py::make_tuple(frame->function, first_of(frame->arguments)));
  }
  const Val nested = cx.opaque.attr("nested_node")(name, calls);
  if (!nested.is_none()) cx.classes[("@" + body).c_str()] = nested;
}

/// Lists a table of tensors as `named_parameters` and `named_buffers` do, and guards what it reads.
void list_state(Context& cx, const Val& module, const char* table, const std::string& prefix, NameSet& seen,
                NamedValues& found) {
  if (!seen.insert(module.ptr()).second) return;
  const Val tensors = get_attribute(cx, module, intern(table));
  const Vals flat = items_of_tuple(content(cx, tensors));
  for (size_t i = 0; i < flat.size(); i += 2) {
    const Val present = tensors[flat[i]];
    if (!flat[i + 1].is_none() && (present.is_none() || seen.insert(present.ptr()).second))
      found.emplace_back(prefix + text_of(flat[i]), flat[i + 1]);
  }
  const Vals children = items_of_tuple(content(cx, get_attribute(cx, module, intern("_modules"))));
  for (size_t i = 0; i < children.size(); i += 2) {
    if (has_type(children[i + 1], known().module))
      list_state(cx, children[i + 1], table, prefix + text_of(children[i]) + ".", seen, found);
  }
}

NamedValues list_settings(Context& cx, const Val& module) {
  if (is_lasting(cx, module)) read_members(cx, attributes_of(cx, module));
  NamedValues found;
  for (const py::handle name : cx.opaque.attr("setting_names")(module)) {
    const Val value = get_attribute(cx, module, intern(text_of(name)));
    if (kinds_of(value).may_be(ir::kNumber | Kind::Str | Kind::Object))
      found.emplace_back(text_of(name), value);
  }
  return found;
}

/// The line that calls the module, and not one of the lines of torch that pass the call on.
ir::LocationRef call_location(Context& cx, const Val& module) {
  ir::LocationRef location = current_location(cx);
  if (module.is_none() || !location) return location;
  const std::string path = path_of(cx, module);
  while (location->library && location->module_path == path && location->caller) location = location->caller;
  auto result = std::make_shared<ir::Location>(*location);
  result->module_path = path;
  return result;
}

ir::Literal names_of(const NamedValues& values) {
  ir::Literal names = ir::Literal::of(Kind::Tuple);
  for (const auto& [name, value] : values) names.items.push_back(ir::Literal::of_str(name));
  return names;
}

/// The arguments in the order of the signature. Empty for a call that does not fit it, and so will raise.
std::optional<NamedValues> bind_arguments(Context& cx, const Val& boundary, const Arguments& arguments) {
  if (arguments.has_spread()) {
    refuse(cx, "the number of arguments to an opaque node is known only at run time",
           "Pass them as one tuple");
  }
  const py::dict keywords;
  for (const auto& [name, value] : arguments.keywords) keywords[name] = value;
  const Val bound = boundary.attr("bind")(tuple_from(arguments.positional), keywords);
  if (bound.is_none()) return std::nullopt;
  NamedValues values;
  for (const auto& [name, value, is_default] :
       bound.cast<std::vector<std::tuple<std::string, Val, bool>>>()) {
    if (is_default) note_reached(cx, value, text_of(boundary.attr("name")) + "." + name);
    values.emplace_back(name, value);
  }
  return values;
}

}  // namespace

bool is_opaque_module(Context& cx, const Val& module) {
  return cx.opaque.attr("covers")(module).cast<bool>();
}

Val call_opaque(Context& cx, const Val& function, const Arguments& arguments) {
  if (token_of(function) != nullptr) return {};
  const Val module = receiver_of(arguments);
  const Val boundary = cx.opaque.attr("boundary_of")(function, module, first_of(arguments));
  // A recursive call is part of the body.
  if (boundary.is_none() || is_running(cx, function, module)) return {};
  if (has_unsure_keywords(arguments))
    return with_sure_keywords(cx, arguments,
                              [&](const Arguments& sure) { return call_function(cx, function, sure); });
  std::optional<NamedValues> named = bind_arguments(cx, boundary, arguments);
  if (!named) return {};
  const auto argument_count = std::ssize(*named);
  const Val owner = boundary.attr("owner");
  NamedValues settings;
  if (!owner.is_none()) {
    for (const char* table : {"_parameters", "_buffers"}) {
      NameSet seen;
      list_state(cx, owner, table, "", seen, *named);
    }
    settings = list_settings(cx, owner);
  }

  const std::string name = text_of(boundary.attr("name"));
  const ir::Function callee = add_function(cx.module, name);
  note_enclosing_calls(cx, name, callee.name, function, arguments);
  Inputs inputs;
  for (const NamedValues* values : {&*named, &settings}) {
    for (const auto& [label, value] : *values) {
      inputs.push_back(lower(cx, value, Lowering::Copy));
      cx.module.arena.add_parameter(callee.body, inputs.back()->type)->name = label;
    }
  }
  Abstract result;
  {
    const Scoped inside(cx.frame->module_path_of_callee,
                        owner.is_none() ? cx.frame->module_path_of_callee : path_of(cx, owner));
    build_function(cx, callee, [&] {
      Val staged = stage(cx, call_transparently(cx, function, arguments), Lowering::Escape);
      result = as<Staged>(staged)->type;
      return staged;
    });
  }
  ir::Node* node = emit_node(cx, ir::Op::Call, std::move(inputs), ir::kAll,
                             {{"callee", ir::Literal::of_str(callee.name)},
                              {"opaque", ir::Literal::of_str(name)},
                              {"module", ir::Literal::of_bool(boundary.attr("is_forward").cast<bool>())},
                              {"arguments", ir::Literal::of_int(argument_count)},
                              {"names", names_of(*named)},
                              {"keywords", names_of(settings)}});
  node->location = call_location(cx, owner);
  return result_of(cx, node, result);
}

}  // namespace rushlight::frontend
