#include "loops/nests.h"

#include "loops/folds.h"

namespace rushlight::loops {
namespace {

namespace payload = primitives::payload;
using schedule::Run;
using schedule::Statement;

/// Takes an element into the place that the indices of a Scatter or a Deposit name.
void combine_into(Elements& elements, const Node& node, const Index& index, Id element) {
  Writer& writer = elements.writer;
  const schedule::Layout& layout = elements.layout_of(node.prim == Prim::Deposit ? *node.operands[0] : node);
  const Polynomial offset = layout.offset_of(elements.pick(std::span(node.operands).subspan(2), index));
  if (const Prim combine = node.as<payload::Scatter>().combine; combine != Prim::Update)
    element = writer.apply(combine, {writer.load(layout.buffer, offset), element});
  writer.store(layout.buffer, offset, element);
}

/// `take` is given the element of each that is folded.
void write_statements(Elements& elements, const Run& run, const TakeElement& take = {}) {
  for (const Statement& statement : run.statements) {
    const Id value = elements.of(statement);
    if (statement.is_folded) {
      take(value);
      continue;
    }
    if (statement.stage != nullptr && statement.stage->prim == Prim::Deposit) {
      combine_into(elements, *statement.stage, statement.index, value);
      elements.forward(statement.buffer, value);
      continue;
    }
    if (statement.is_stored) elements.writer.store(statement.buffer, statement.offset, value);
    elements.forward(statement.buffer, value);
  }
  elements.forget();
}

void write_reductions(Elements& elements, const Run& run) {
  std::vector<const Node*> reductions;
  for (const Statement& statement : run.statements) {
    if (statement.is_folded) reductions.push_back(statement.stage);
  }
  const std::vector<Id> results =
      write_fold(elements.writer, *run.fold, reductions,
                 [&](const TakeElement& take) { write_statements(elements, run, take); });
  auto result = results.begin();
  for (const Statement& statement : run.statements) {
    if (statement.is_folded) elements.writer.store(statement.buffer, statement.offset, *result++);
  }
}

void write_scan(Elements& elements, const Statement& statement, const schedule::Loops& loops) {
  Writer& writer = elements.writer;
  const Node& scan = *statement.stage;
  const Prim combine = scan.as<payload::Fold>().combine;
  const Element total = scan.element == Element::Float32 ? Element::Float64 : scan.element;
  const Id running =
      writer.declare(writer.constant(total, primitives::identity_of(combine, total)), writer.lanes());
  write_loops(writer, loops, [&] {
    writer.accumulate(running, combine, writer.cast(elements.of(statement), total));
    writer.store(statement.buffer, statement.offset, writer.cast(writer.read(running), scan.element));
    elements.forget();
  });
}

void write_run(Elements& elements, const Run& run) {
  const auto hold = [&] { elements.hold(run.held); };
  const auto fill = [&] {
    if (!run.fold) return write_statements(elements, run);
    hold();
    const Statement& first = run.statements.front();
    if (first.is_folded && first.stage->prim == Prim::Scan)
      return write_scan(elements, first, run.fold->loops);
    write_reductions(elements, run);
  };
  write_loops(elements.writer, run.loops, fill, run.fold ? std::function<void()>() : hold);
  elements.hold({});
}

}  // namespace

void write_loops(Writer& writer, const schedule::Loops& loops, const std::function<void()>& fill,
                 const std::function<void()>& before_last) {
  for (int variable : loops.merged) writer.bind(variable, writer.integer(0));
  const schedule::Dimensions& dimensions = loops.dimensions;
  if (dimensions.empty()) return fill();
  const std::function<void(size_t, const Writer::Range&)> descend = [&](size_t level,
                                                                        const Writer::Range& range) {
    const schedule::Dimension& dimension = dimensions[level];
    if (before_last && level + 1 == dimensions.size()) before_last();
    writer.loop(dimension.variable, range, dimension.lanes, dimension.lanes, [&] {
      if (level + 1 == dimensions.size()) return fill();
      descend(level + 1, {0, dimensions[level + 1].extent});
    });
  };
  const Polynomial& extent = dimensions[0].extent;
  if (!loops.threads) return descend(0, {0, extent});
  const int64_t unit = loops.threads->unit;
  writer.parallel(writer.divide_up(extent, unit), loops.threads->cost, [&](const Writer::Range& range) {
    descend(0, {range.begin * unit, unit == 1 ? range.end : writer.minimum(range.end * unit, extent)});
  });
}

void write_step(Elements& elements, const schedule::Nest& nest) {
  write_loops(elements.writer, nest.rows, [&] {
    for (const Run& run : nest.runs) write_run(elements, run);
  });
}

void write_step(Elements& elements, const schedule::Scatter& scatter) {
  const Node& node = *scatter.node;
  Index index;
  for (const schedule::Dimension& dimension : scatter.loops.dimensions)
    index.push_back(Polynomial::variable(dimension.variable));
  write_loops(elements.writer, scatter.loops, [&] {
    combine_into(elements, node, index, elements.get(*node.operands[1], index));
    elements.forget();
  });
}

}  // namespace rushlight::loops
