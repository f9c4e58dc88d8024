#include "schedule/nest.h"

#include <functional>
#include <utility>

#include "primitives/sweep.h"
#include "schedule/deposits.h"

namespace rushlight::schedule {
namespace {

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
  /// Elements that go to one place must get there in row-major order.
  bool keeps_order = false;
};

/// The dimensions that have loops, in the order that walks memory forwards.
std::vector<int> order_of(Values& values, const Draft& draft) {
  std::vector<int> order;
  Index index(draft.value->rank());
  for (int d = 0; d < draft.value->rank(); ++d) {
    if (draft.value->shape[d]->equals(1)) continue;
    order.push_back(d);
    index[d] = Polynomial::variable(variables::kKept - d);
  }
  if (order.size() < 2 || !draft.place || draft.keeps_order) return order;

  std::vector<Access> accesses = values.survey(*draft.value, index, draft.computing).accesses;
  if (draft.layout != nullptr)
    accesses.insert(accesses.begin(), {.offset = draft.layout->offset_of(draft.place(index))});
  for (const Access& access : accesses) {
    const auto stride = [&](int d) {
      return std::abs(values.hint(access.offset.coefficient(variables::kKept - d)));
    };
    if (!std::ranges::all_of(order, stride)) continue;
    std::ranges::sort(order, {}, [&](int d) { return std::pair(-stride(d), d); });
    break;
  }
  return order;
}

StageNest plan(Values& values, Draft draft) {
  const Node* stage = draft.stage;
  if (draft.layout == nullptr &&
      (!values.is_free(*stage) || !(draft.computing || stage->prim == Prim::Reduce))) {
    draft.layout = &values.layout_of(*stage);
  }
  StageNest nest{.stage = stage,
                 .value = draft.value,
                 .computing = draft.computing,
                 .index = Index(draft.value->rank())};
  nest.totals = stage != nullptr && stage->prim == Prim::Reduce && stage->is_single();
  const std::vector<int> order = order_of(values, draft);
  // A sweep has many short sums over channels, whose terms share their loads with all else in the row.
  nest.by_rows = stage != nullptr && stage->prim == Prim::Reduce && is_swept(*stage) && !nest.totals &&
                 draft.folded_axes == std::vector{order.back()} &&
                 bound_of(draft.value->shape[order.back()])->hint >= kShortestVectorFold;
  nest.totals |= nest.by_rows;
  nest.needs_last_lanes = draft.keeps_order;
  std::vector<int> stored_order;
  for (int d : order) {
    const bool folds = !nest.totals && std::ranges::binary_search(draft.folded_axes, d);
    Dimensions& dimensions = folds ? nest.folded : nest.kept;
    const int variable =
        (folds ? variables::kFolded : variables::kKept) - static_cast<int>(dimensions.size());
    Node* size = draft.value->shape[d];
    dimensions.push_back({variable, size->polynomial, bound_of(size)->hint});
    nest.index[d] = Polynomial::variable(variable);
    nest.folds_lanes = folds;
    if (nest.by_rows ? d != order.back() : !folds && !nest.totals)
      stored_order.push_back(
          d - static_cast<int>(std::ranges::lower_bound(draft.folded_axes, d) - draft.folded_axes.begin()));
  }
  if (count_of(nest.folded).hint < kShortestVectorFold && count_of(nest.kept).hint >= kShortestVectorFold)
    nest.folds_lanes = false;
  nest.layout = draft.layout != nullptr ? draft.layout : &values.layout_of(*stage, stored_order);

  nest.survey = values.survey(*nest.value, nest.index, nest.computing);
  if (stage != nullptr && stage->prim == Prim::Deposit) {
    for (const Node* index : std::span(stage->operands).subspan(2)) {
      if (counting_index(*index, nest.index)) continue;
      std::ranges::copy(values.survey(*index, index_for(*index, nest.index), false).accesses,
                        std::back_inserter(nest.survey.accesses));
    }
  }
  if (info(nest.value->element).bytes <= 4 && nest.value->element != Element::Bool)
    nest.survey.narrowest = nest.value->element;
  Access store{.buffer = nest.layout->buffer, .writes = true};
  if (draft.place) store.index = draft.place(nest.index);
  store.offset =
      draft.place ? nest.layout->offset_of(store.index) : row_major_offset(nest.value->shape, nest.index);
  nest.survey.accesses.insert(nest.survey.accesses.begin(), std::move(store));
  return nest;
}

/// For a Concat or a Reshape, which is laid out like its largest operand.
std::vector<Draft> drafts_of_host(Values& values, const Node& host) {
  const auto weight = [](const Node* piece) {
    return piece->prim == Prim::View && piece->operands[0]->is_single() ? 0 : count_hint(piece->shape);
  };
  const size_t largest = std::ranges::max_element(host.operands, {}, weight) - host.operands.begin();
  const Node* model = host.operands[largest];
  const std::optional<Index> place = place_in(host, largest, variable_index(model->shape, variables::kKept));
  if (!place) return {{.value = model, .place = nullptr}};
  if (values.is_free(host)) values.layout_of(host, order_in_host(*place, order_of(values, {.value = model})));
  std::vector<Draft> drafts;
  for (size_t i = 0; i < host.operands.size(); ++i) {
    const auto placed = [&host, i](const Index& index) { return place_in(host, i, index).value(); };
    const bool is_there = i == 0 && host.prim == Prim::Concat &&
                          (values.share_buffer(host, *host.operands[0]) || values.is_extended(host));
    if (!is_there && !values.is_lodged(host, i))
      drafts.push_back({.value = host.operands[i], .place = placed});
  }
  return drafts;
}

}  // namespace

std::vector<StageNest> nests_of(Values& values, const Node& stage) {
  const Node* first = stage.operands.empty() ? nullptr : stage.operands[0];
  const auto mapped = [&](const Index& index) { return map_index(map_of(stage), index); };
  const auto* fold = stage.find<primitives::payload::Fold>();
  std::vector<Draft> drafts;
  switch (stage.prim) {
    case Prim::Output:
    case Prim::Scatter:
    case Prim::Update:
      if (!values.share_buffer(stage, *first) && !values.is_lodged(stage, 0))
        drafts.push_back({.value = first});
      if (stage.prim == Prim::Update) drafts.push_back({.value = stage.operands[1], .place = mapped});
      break;
    case Prim::Commit:
      drafts.push_back({.value = stage.operands[1], .place = mapped, .layout = &values.layout_of(*first)});
      break;
    case Prim::Deposit: {
      const auto picked = [&](const Index& index) {
        Index place;
        for (const Node* operand : std::span(stage.operands).subspan(2))
          place.push_back(
              counting_index(*operand, index).value_or(Polynomial::variable(variables::kUnknown)));
        return place;
      };
      drafts.push_back({.value = stage.operands[1],
                        .place = picked,
                        .layout = &values.layout_of(*first),
                        .keeps_order = goes_by_data(stage)});
      break;
    }
    case Prim::Concat:
    case Prim::Reshape:
      drafts = drafts_of_host(values, stage);
      break;
    case Prim::Reduce: {
      const auto without_axes = [&](Index index) {
        for (auto axis = fold->axes.rbegin(); axis != fold->axes.rend(); ++axis)
          index.erase(index.begin() + *axis);
        return index;
      };
      drafts.push_back({.value = first, .folded_axes = fold->axes, .place = without_axes});
      break;
    }
    case Prim::Scan:
      drafts.push_back({.value = first, .folded_axes = fold->axes});
      break;
    default:
      drafts.push_back({.value = &stage, .computing = true});
  }
  std::vector<StageNest> nests;
  for (Draft& draft : drafts) {
    draft.stage = &stage;
    nests.push_back(plan(values, draft));
    nests.back().last = nests.size() == drafts.size() && stage.prim != Prim::Scatter;
  }
  return nests;
}

StageNest copying_nest(Values& values, const Node& value, const Layout& layout,
                       const std::optional<Layout>& source) {
  Layout& own = values.layout_of(value);
  const Layout before = std::exchange(own, source.value_or(own));
  StageNest nest = plan(values, {.value = &value, .layout = &layout});
  own = before;
  nest.source = source;
  return nest;
}

}  // namespace rushlight::schedule
