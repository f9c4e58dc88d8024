#include "schedule/contraction.h"

namespace rushlight::schedule {

Contraction::Side side_of(Values& values, const Node& operand, const Index& index) {
  return {values.locate(operand, index), &values.node(values.stages.reads_through(operand).begin()->first)};
}

Dimension dimension_of(const primitives::Shape& shape, int d, int first_variable) {
  Node* bound = bound_of(shape[d]);
  return {.variable = first_variable - d,
          .extent = shape[d]->polynomial,
          .hint = std::max<int64_t>(bound->hint, 1),
          .bound = bound->polynomial};
}

Contraction::Contraction(Values& values, const Chain& chain) : chain(chain), node(*chain.product) {
  const auto& [space, free_count, maps] = node.as<primitives::payload::Contraction>();
  const Index index = variable_index(space, variables::kSpace);
  for (int d = 0; d < std::ssize(space); ++d) {
    if (!space[d]->equals(1))
      (d < free_count ? free : terms).push_back(dimension_of(space, d, variables::kSpace));
  }
  if (const Factors* factors = values.stages.factors_of(node)) {
    read_factors(values, *factors);
    return;
  }
  for (size_t i = 0; i < sides.size(); ++i)
    sides[i] = side_of(values, *node.operands[i], map_index(maps[i], index));
}

void Contraction::read_factors(Values& values, const Factors& factors) {
  terms = factors.terms;
  sides = {side_of(values, *factors.other.node, factors.other.index),
           side_of(values, *factors.codes.node, factors.codes.index)};
  // An input, or a value that shares its buffer, may not lie as words need.
  if (factors.words && sides[0].at.offset.coefficient(factors.words->variable) == 1) words = &*factors.words;
  for (const auto& [part, index, operands] : words != nullptr ? words->scale : factors.weight) {
    Decoding::Step& step = sides[1].decoding.steps.emplace_back(part, operands);
    if (part->prim == Prim::Input) step.at = values.locate(*part, index);
    if (part->prim == Prim::Iota) step.at.offset = index[0];
  }
}

Epilogue Contraction::epilogue(Values& values, const Dimension& innermost) const {
  std::vector<int> order;
  const auto add = [&](const Dimension& dimension) {
    const auto has = [&](const Polynomial& place) { return place.mentions(dimension.variable); };
    const auto d = static_cast<int>(std::ranges::find_if(chain.index, has) - chain.index.begin());
    std::erase(order, d);
    order.push_back(d);
  };
  std::ranges::for_each(free, add);
  add(innermost);
  const Layout& layout = values.layout_of(*chain.stage, order);
  return {chain.stage,
          chain.index,
          {layout.buffer, layout.offset_of(chain.index)},
          values.survey(*chain.stage, chain.index, true).cost};
}

void sort_by_stride(const Values& values, Dimensions& dimensions, const Contraction::Side& side) {
  std::ranges::sort(dimensions, {}, [&](const Dimension& dimension) {
    return std::pair(-std::abs(values.hint(side.stride(dimension))), -dimension.variable);
  });
}

Operand in_panels(Operand operand, const Dimension& columns, int panel) {
  const Polynomial column =
      Polynomial::variable(variables::kPanel) * panel + Polynomial::variable(variables::kLane);
  return {operand.buffer, operand.offset.with(columns.variable, column)};
}

}  // namespace rushlight::schedule
