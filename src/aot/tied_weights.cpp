#include "aot/tied_weights.h"

#include <ranges>

#include "rewrites/insert.h"
#include "schedule/plan.h"

namespace rushlight::aot {
namespace {

using kernel::Packing;
using primitives::Builder;
using primitives::Node;
using primitives::Nodes;
using primitives::Prim;
using primitives::Program;

/// The gathers from each frozen input that has other users too, by its word.
std::map<int, Nodes> find_look_ups(const Program& program) {
  std::map<int, Nodes> gathers;
  std::set<int> others;
  walk(program.main, [&](Node& node) {
    for (const Node* const& operand : node.operands) {
      const auto* input = operand->find<primitives::payload::Input>();
      if (input == nullptr || !input->frozen) continue;
      if (node.prim == Prim::Gather && &operand == node.operands.data()) {
        gathers[input->word].push_back(&node);
      } else {
        others.insert(input->word);
      }
    }
  });
  std::erase_if(gathers, [&](const auto& entry) { return !others.contains(entry.first); });
  return gathers;
}

/// Where the packed copy has the element at this offset in the weight.
Node* packed_place(Builder& b, Node* offset, const Packing& packing) {
  Node* place = b.integer(0);
  Word step = 1;
  const auto add_digit = [&](Node* digit, Word count) {
    place = b.add(place, b.mul(digit, b.integer(std::exchange(step, step * count))));
  };
  const auto remainder = [&](Node* x, Word divisor) {
    return b.sub(x, b.mul(b.div(x, b.integer(divisor)), b.integer(divisor)));
  };
  const auto index_along = [&](const Packing::Axis& axis) {
    return axis.count > 1 ? remainder(b.div(offset, b.integer(axis.stride)), axis.count) : b.integer(0);
  };
  const auto add_axes = [&](const std::vector<Packing::Axis>& axes) {
    for (const Packing::Axis& axis : std::views::reverse(axes)) add_digit(index_along(axis), axis.count);
  };
  Node* column = index_along(packing.columns);
  add_axes(packing.inner);
  add_digit(remainder(column, packing.panel), packing.panel);
  add_axes(packing.terms);
  add_digit(b.div(column, b.integer(packing.panel)),
            schedule::divide_up(packing.columns.count, packing.panel));
  add_axes(packing.outer);
  return place;
}

void redirect(Program& program, Node& gather, const Packing& packing, int word) {
  primitives::insert_before(program, gather, [&](Builder& b) {
    Node* offset = b.integer(0);
    for (size_t d = 1; d < gather.operands.size(); ++d)
      offset = b.add(offset, b.mul(gather.operands[d], strides_of(*gather.operands[0])[d - 1]));
    Node* count = b.integer(packing.packed_bytes() / packing.element_bytes);
    gather.operands = {b.input(word, gather.element, {count}, {b.integer(1)}, /*frozen=*/true),
                       packed_place(b, offset, packing)};
  });
}

void look_up_in_packs(Variant& variant, const Plan& plan, const schedule::Machine& machine) {
  Program& program = *variant.program;
  std::map<int, Nodes> look_ups = find_look_ups(program);
  if (look_ups.empty()) return;
  for (const schedule::FrozenPack& pack : schedule::plan(program, machine).frozen_packs) {
    const auto found = look_ups.find(pack.input_word);
    if (found == look_ups.end()) continue;
    const int weight = std::ranges::find(variant.bindings, pack.input_word, &Binding::word)->index;
    if (!pack.packing.covers(std::ssize(plan.weights[weight].bytes) / pack.packing.element_bytes)) continue;
    for (Node* gather : found->second) {
      const int word = program.add_words(1);
      redirect(program, *gather, pack.packing, word);
      variant.bindings.push_back(
          {.from = Binding::From::Weight, .index = weight, .word = word, .packing = pack.packing});
    }
    look_ups.erase(found);
  }
}

}  // namespace

void look_up_in_packs(Plan& plan, const schedule::Machine& machine) {
  for (Method& method : plan.methods) {
    for (Variant& variant : method.variants) look_up_in_packs(variant, plan, machine);
  }
}

}  // namespace rushlight::aot
