#include "schedule/library_products.h"

#include "schedule/contraction.h"

namespace rushlight::schedule {

LibraryProduct plan_library_product(Values& values, const Node& contraction) {
  const auto& [space, free, maps] = contraction.as<primitives::payload::Contraction>();
  const Index index = variable_index(space, variables::kSpace);
  LibraryProduct product{.node = &contraction};
  std::vector<int> long_dimensions;
  for (int d = 0; d < std::ssize(space); ++d) {
    if (space[d]->equals(1)) continue;
    long_dimensions.push_back(d);
    product.dimensions.push_back(dimension_of(space, d, variables::kSpace));
  }
  const std::optional<NarrowFactors> narrow = find_narrow_factors(contraction);
  for (int i = 0; i < 2; ++i) {
    const Node* factor = contraction.operands[i];
    Index place = map_index(maps[i], index);
    for (; narrow && factor != (*narrow)[i]; factor = factor->operands[0]) {
      if (factor->prim == Prim::View) place = map_index(map_of(*factor), place);
    }
    product.factors.at(i) = values.locate(*factor, place);
    for (const primitives::IndexRow& row : maps[i]) {
      std::vector<int> moving;
      for (int k = 0; k < std::ssize(long_dimensions); ++k) {
        if (!row.steps[long_dimensions[k]]->equals(0)) moving.push_back(k);
      }
      if (moving.size() != 2) continue;
      const int outer = long_dimensions[moving[0]];
      const int inner = long_dimensions[moving[1]];
      if (outer < free && inner >= free)
        product.windows.push_back(
            {i, moving[0], moving[1], row.steps[outer]->polynomial, row.steps[inner]->polynomial});
    }
  }
  const Layout& layout = values.layout_of(contraction);
  product.result = {layout.buffer, layout.offset_of(map_index(maps[2], index))};
  return product;
}

}  // namespace rushlight::schedule
