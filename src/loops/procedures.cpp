#include "loops/procedures.h"

#include "loops/nests.h"
#include "loops/procedure_item.h"

namespace rushlight::loops {
namespace notation {

Index Item::index_of(const Index& own) const {
  Index index = plan_.index;
  for (size_t d = 1; d <= own.size(); ++d)
    index[index.size() - d] = index[index.size() - d] + own[own.size() - d];
  return index;
}

Value Item::operand(size_t i, const Index& own) const {
  const Id value = elements_.get(*node.operands[i], index_of(own));
  elements_.forget();
  return {writer, value};
}

void Item::store(const Index& own, Value value) const {
  const schedule::Layout& layout = elements_.layout_of(node);
  writer.store(layout.buffer, layout.offset_of(index_of(own)), converted(writer, value, node.element).id);
}

void Item::along(const Polynomial& begin, const Polynomial& end, const Turn& turn) const {
  if (plan_.lanes == 1) return each(begin, end, turn);
  constexpr int kColumn = schedule::variables::kFolded;
  writer.loop(kColumn, {begin, end}, plan_.lanes, plan_.lanes, [&] { turn(Polynomial::variable(kColumn)); });
}

Value Item::sum_along(const Polynomial& begin, const Polynomial& end,
                      const std::function<Value(const Polynomial&)>& term) const {
  const Variable sum(real(0), plan_.lanes);
  along(begin, end, [&](const Polynomial& i) { sum.add(term(i)); });
  return {writer, writer.across(Prim::Add, sum.get().id)};
}

namespace {

/// In doubles, as a scan is.
void recur(const Item& item) {
  const Variable running(converted(item.writer, 0, Element::Float64));
  item.each(0, item.columns(), [&](const Polynomial& i) {
    const Value term = like(running, item.operand(1, {i}));
    running.set(where(item.integer(i) == 0, term, fused(item.operand(0, {i}), running, term)));
    item.store({i}, running);
  });
}

}  // namespace
}  // namespace notation

void write_step(Elements& elements, const schedule::Procedure& procedure) {
  using namespace notation;
  // In the order of primitives.def.
  constexpr void (*kAlgorithms[])(const Item&) = {sort, recur,    fourier, substitute,
                                                  lu,   cholesky, reflect, rotate};
  const auto algorithm = kAlgorithms[static_cast<int>(procedure.node->prim) - static_cast<int>(Prim::Sort)];
  write_loops(elements.writer, procedure.batch, [&] { algorithm({elements, procedure}); });
}

}  // namespace rushlight::loops
