#include "frontend/set_up.h"

#include <algorithm>
#include <span>

#include "frontend/control.h"
#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/operators.h"
#include "frontend/types.h"
#include "frontend/world.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

/// What some code does with the state.
struct Uses {
  std::map<int64_t, int> loads;
  std::set<int64_t> stores;
  /// It stores a value that is no constant, or has any other effect.
  bool does_more = false;

  void add(const ir::Node& node) {
    if (node.op == Op::Load) {
      ++loads[node.get("slot").integer];
    } else if (node.op == Op::Store) {
      stores.insert(node.get("slot").integer);
      does_more |= node.inputs[0]->node == nullptr || node.inputs[0]->node->op != Op::Constant;
    } else if (node.regions.empty()) {
      does_more |= node.op == Op::Operator || (node.effects & ir::kWrites) != 0;
    }
    for (const ir::Region* region : node.regions) add(region->nodes);
  }

  void add(std::span<ir::Node* const> nodes) {
    for (const ir::Node* node : nodes) add(*node);
  }
};

/// Whether it sets a flag that it tests, and of which the code before it knows nothing.
bool only_sets_its_flags(Context& cx, const Mark& start) {
  Uses inside;
  inside.add(std::span(start.region->nodes).subspan(start.nodes));
  Uses so_far;
  for (const ir::Function& function : cx.module.functions) so_far.add(function.body->nodes);
  const auto is_tested = [&](int64_t slot) { return inside.loads[slot] > 0; };
  const auto is_private = [&](int64_t slot) { return so_far.loads[slot] == inside.loads[slot]; };
  return !inside.does_more && std::ranges::any_of(inside.stores, is_tested) &&
         std::ranges::all_of(inside.stores, is_private);
}

}  // namespace

void refuse_if_set_up(Context& cx, const Frame& frame, const Mark& start) {
  if (cx.borrowed.empty() || token_of(frame.function) != nullptr || !frame.arguments.keywords.empty() ||
      frame.code->yield_count > 0)
    return;
  const auto is_fixed = [&](const Val& value) {
    return token_of(value) == nullptr && (literal_of(value) || is_lasting(cx, value));
  };
  if (!std::ranges::all_of(frame.arguments.positional, is_fixed)) return;
  const std::vector<std::pair<Cell*, Val>> writes = cx.flow.writes_since(start);
  std::vector<const Borrowed*> tables;
  for (const Borrowed& place : cx.borrowed) {
    if (!PyType_Check(place.owner.ptr()) &&
        std::ranges::count(writes, place.cell, &std::pair<Cell*, Val>::first) > 0)
      tables.push_back(&place);
  }
  if (tables.empty() || std::ranges::any_of(tables, &Borrowed::was_read) || !only_sets_its_flags(cx, start))
    return;

  const Val name = py::module_::import("rushlight._frontend.set_up")
                       .attr("note")(cx.classes, frame.function, tuple_from(frame.arguments.positional));
  for (const Borrowed* table : tables) {
    branch(cx, identical(cx, read_variable(cx, table->cell), table->original), {}, [&] {
      refuse(cx, text_of(name) + " registers hooks that stay",
             "Call the module once this way before compiling it");
    });
    if_alive(cx, {});
  }
}

}  // namespace rushlight::frontend
