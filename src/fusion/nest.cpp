#include "fusion/nest.h"

#include <bit>

namespace rushlight::fusion {
namespace {

constexpr int kFirstKept = -1;
constexpr int kFirstFolded = -101;
/// Folding fewer elements than this leaves most lanes idle.
constexpr int64_t kShortestVectorFold = 8;

/// What is known of a nest before its loops are ordered.
struct Draft {
  const Node* stage = nullptr;
  const Node* value = nullptr;
  bool computing = false;
  std::vector<int> folded_axes;
  /// From the index of `value` to that of the store. Null to store in row-major order.
  std::function<Index(const Index&)> place = std::identity{};
  /// Null for the stage's own.
  const Layout* layout = nullptr;
};

/// The dimensions that have loops, in the order that walks memory forwards.
std::vector<int> order_of(Elements& elements, const Draft& draft) {
  std::vector<int> order;
  Index index(draft.value->rank());
  for (int d = 0; d < draft.value->rank(); ++d) {
    if (draft.value->shape[d]->equals(1)) continue;
    order.push_back(d);
    index[d] = Polynomial::variable(kFirstKept - d);
  }
  if (order.size() < 2 || !draft.place) return order;

  std::vector<Access> accesses = elements.survey(*draft.value, index, draft.computing).accesses;
  if (draft.layout != nullptr)
    accesses.insert(accesses.begin(), {.offset = draft.layout->offset_of(draft.place(index))});
  for (const Access& access : accesses) {
    const auto stride = [&](int d) {
      return std::abs(elements.hint(access.offset.coefficient(kFirstKept - d)));
    };
    if (!std::ranges::all_of(order, stride)) continue;
    std::ranges::sort(order, {}, [&](int d) { return std::pair(-stride(d), d); });
    break;
  }
  return order;
}

Nest plan(Elements& elements, Draft draft) {
  const Node* stage = draft.stage;
  if (draft.layout == nullptr &&
      (!elements.owns_buffer(*stage) || !(draft.computing || stage->prim == Prim::Reduce))) {
    draft.layout = &elements.layout_of(*stage);
  }
  Nest nest{.stage = stage,
            .value = draft.value,
            .computing = draft.computing,
            .index = Index(draft.value->rank())};
  nest.totals = stage != nullptr && stage->prim == Prim::Reduce && stage->is_single();
  std::vector<int> stored_order;
  for (int d : order_of(elements, draft)) {
    const bool folds = !nest.totals && std::ranges::binary_search(draft.folded_axes, d);
    Dimensions& dimensions = folds ? nest.folded : nest.kept;
    const int variable = (folds ? kFirstFolded : kFirstKept) - static_cast<int>(dimensions.size());
    Node* size = draft.value->shape[d];
    dimensions.push_back({variable, size->polynomial, bound_of(size)->hint});
    nest.index[d] = Polynomial::variable(variable);
    nest.folds_lanes = folds;
    if (!folds && !nest.totals)
      stored_order.push_back(
          d - static_cast<int>(std::ranges::lower_bound(draft.folded_axes, d) - draft.folded_axes.begin()));
  }
  if (count_of(nest.folded).hint < kShortestVectorFold && count_of(nest.kept).hint >= kShortestVectorFold)
    nest.folds_lanes = false;
  nest.layout = draft.layout != nullptr ? draft.layout : &elements.layout_of(*stage, stored_order);

  nest.survey = elements.survey(*nest.value, nest.index, nest.computing);
  if (info(nest.value->element).bytes == 4) nest.survey.narrowest = nest.value->element;
  Access store{.buffer = nest.layout->buffer, .writes = true};
  if (draft.place) store.index = draft.place(nest.index);
  store.offset =
      draft.place ? nest.layout->offset_of(store.index) : row_major_offset(nest.value->shape, nest.index);
  nest.survey.accesses.insert(nest.survey.accesses.begin(), std::move(store));
  return nest;
}

}  // namespace

Count count_of(std::span<const Dimension> dimensions) {
  Count count;
  for (const Dimension& dimension : dimensions)
    count = {count.exact * dimension.extent, count.hint * dimension.hint};
  return count;
}

int fit_lanes(int lanes, const Dimension& dimension) {
  const auto extent = static_cast<uint64_t>(dimension.extent.constant().value_or(lanes));
  return static_cast<int>(std::min<uint64_t>(lanes, std::bit_ceil(extent)));
}

size_t vector_dimension(const Dimensions& dimensions) {
  const size_t last = dimensions.size() - 1;
  const bool is_tiny = dimensions[last].extent.constant().value_or(5) <= 4;
  return is_tiny && last > 0 && dimensions[last - 1].hint >= 16 ? last - 1 : last;
}

std::vector<Nest> plan_stage(Elements& elements, const Node& stage) {
  const Node* first = stage.operands.empty() ? nullptr : stage.operands[0];
  const auto mapped = [&](const Index& index) { return map_index(stage.map, index); };
  std::vector<Draft> drafts;
  switch (stage.prim) {
    case Prim::Output:
    case Prim::Scatter:
    case Prim::Update:
      if (!elements.share_buffer(stage, *first)) drafts.push_back({.value = first});
      if (stage.prim == Prim::Update) drafts.push_back({.value = stage.operands[1], .place = mapped});
      break;
    case Prim::Commit:
      drafts.push_back({.value = stage.operands[1], .place = mapped, .layout = &elements.layout_of(*first)});
      break;
    case Prim::Concat: {
      Polynomial start;
      for (const Node* piece : stage.operands) {
        const auto shifted = [start, axis = stage.axes[0]](Index index) {
          index[axis] = index[axis] + start;
          return index;
        };
        drafts.push_back({.value = piece, .place = shifted});
        start = start + piece->shape[stage.axes[0]]->polynomial;
      }
      break;
    }
    case Prim::Reduce: {
      const auto without_axes = [&](Index index) {
        for (auto axis = stage.axes.rbegin(); axis != stage.axes.rend(); ++axis)
          index.erase(index.begin() + *axis);
        return index;
      };
      drafts.push_back({.value = first, .folded_axes = stage.axes, .place = without_axes});
      break;
    }
    case Prim::Scan:
      drafts.push_back({.value = first, .folded_axes = stage.axes});
      break;
    case Prim::Reshape:
      drafts.push_back({.value = first, .place = nullptr});
      break;
    default:
      drafts.push_back({.value = &stage, .computing = true});
  }
  std::vector<Nest> nests;
  for (Draft& draft : drafts) {
    draft.stage = &stage;
    nests.push_back(plan(elements, draft));
    nests.back().last = nests.size() == drafts.size() && stage.prim != Prim::Scatter;
  }
  return nests;
}

Nest plan_copy(Elements& elements, const Node& value, const Layout& layout) {
  return plan(elements, {.value = &value, .layout = &layout});
}

}  // namespace rushlight::fusion
