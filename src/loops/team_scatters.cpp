#include "loops/notation.h"
#include "loops/team_steps.h"
#include "loops/teams.h"
#include "schedule/dimensions.h"

namespace rushlight::loops {

void write_launches(Elements& elements, const schedule::Scatter& scatter) {
  Writer& writer = elements.writer;
  const Node& node = *scatter.node;
  const schedule::Layout& layout = elements.layout_of(node);
  Index index;
  for (const schedule::Dimension& dimension : scatter.loops.dimensions)
    index.push_back(Polynomial::variable(dimension.variable));

  // `fill` is given the number of the element's claimant, and its place in the base.
  const auto for_each = [&](const schedule::Loops& loops, const std::function<void(Id, const Index&)>& fill) {
    const auto take = [&](const Team&, const std::vector<Polynomial>& turns) {
      bind_turn(writer, loops, turns[0]);
      Polynomial claimant;
      for (const schedule::Dimension& dimension : scatter.claimants.dimensions)
        claimant = claimant * dimension.extent + Polynomial::variable(dimension.variable);
      const Id number = writer.first_lane(claimant);
      fill(number, elements.pick(std::span(node.operands).subspan(2), index));
      elements.forget();
    };
    Team::launch(writer, elements.schedule.machine, scatter.reach, schedule::count_of(loops.dimensions).exact,
                 1, 1, take);
  };
  const auto put = [&](Prim combine, const schedule::Layout& into, const Index& place, Id value) {
    if (combine == Prim::Update) return writer.store(into.buffer, into.offset_of(place), value);
    Instruction atomic = writer.access(Opcode::Atomic, into.buffer, into.offset_of(place));
    atomic.prim = combine;
    atomic.operands.push_back(value);
    writer.emit(std::move(atomic));
  };
  const auto put_value = [&](Id /*number*/, const Index& place) {
    put(node.as<primitives::payload::Scatter>().combine, layout, place,
        elements.get(*node.operands[1], index));
  };
  if (!scatter.claims) return for_each(scatter.loops, put_value);

  // The highest number wins each place. Only those that are named are cleared.
  const schedule::Layout& claims = *scatter.claims;
  for_each(scatter.claimants,
           [&](Id, const Index& place) { put(Prim::Update, claims, place, writer.integer(0)); });
  for_each(scatter.claimants, [&](Id number, const Index& place) { put(Prim::Max, claims, place, number); });
  for_each(scatter.loops, [&](Id number, const Index& place) {
    const notation::Value winner(writer, writer.load(claims.buffer, claims.offset_of(place)));
    notation::when(winner == notation::Value(writer, number), [&] { put_value(number, place); });
  });
}

}  // namespace rushlight::loops
