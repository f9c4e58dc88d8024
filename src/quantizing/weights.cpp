#include "quantizing/weights.h"

#include <algorithm>
#include <numeric>

#include "archive/tensors.h"
#include "freezing/freeze.h"

namespace rushlight::quantizing {
namespace {

/// A channel of fewer elements shares its scale with its neighbours.
constexpr int64_t kShortestChannel = 16;
/// A tensor that comes to no site is reported if it is one part in so many of those that do.
constexpr int64_t kMostPartsOfUnread = 50;
/// What freezing adds to the name of a weight, for a tensor that it has worked out from that.
constexpr std::string_view kFolded = "_folded";

/// One past its last element's place in the storage.
int64_t end_of(const at::Tensor& tensor) {
  int64_t end = tensor.storage_offset() + 1;
  for (int64_t d = 0; d < tensor.dim(); ++d) end += (tensor.size(d) - 1) * tensor.stride(d);
  return end;
}

/// Whether `whole` has every element of `tensor`.
bool covers(const at::Tensor& whole, const at::Tensor& tensor) {
  if (!tensor.is_alias_of(whole) || tensor.scalar_type() != whole.scalar_type()) return false;
  return whole.is_contiguous() && tensor.storage_offset() >= whole.storage_offset() &&
         end_of(tensor) <= end_of(whole);
}

/// Describes `part` as a box of `whole`, if `view` is one. That has the part's shape.
void fit_box(Part& part, const at::Tensor& view, const at::Tensor& whole) {
  std::vector<int64_t> starts;
  int64_t rest = view.storage_offset() - whole.storage_offset();
  for (const int64_t stride : whole.strides()) {
    starts.push_back(stride > 0 ? rest / stride : 0);
    rest -= starts.back() * stride;
  }
  std::vector<int64_t> lengths(whole.dim(), 1);
  std::vector<int> axes(view.dim(), -1);
  for (int64_t d = 0; d < view.dim(); ++d) {
    if (view.size(d) == 1) continue;
    int axis = 0;
    while (axis < whole.dim() && (whole.stride(axis) != view.stride(d) || lengths[axis] != 1)) ++axis;
    if (axis == whole.dim() || starts[axis] + view.size(d) > whole.size(axis)) return;
    axes[d] = axis;
    lengths[axis] = view.size(d);
  }
  part.is_box = true;
  part.axes = std::move(axes);
  part.starts = std::move(starts);
  part.lengths = std::move(lengths);
}

bool is_folded(const ir::Slot& slot) { return slot.name.find(kFolded) != std::string::npos; }

/// A slot's name without the marks of freezing.
std::string plain_name(std::string name) {
  for (const std::string_view mark : {freezing::kKeepsDtype, kFolded}) {
    while (name.ends_with(mark)) name.resize(name.size() - mark.size());
  }
  return name;
}

/// Adds the part if it is a view of the weight, or a copy that freezing made of one with two dimensions.
bool join(Weight& weight, Part& part, bool may_be_copy) {
  if (covers(weight.tensor, part.tensor)) {
    fit_box(part, part.tensor, weight.tensor);
  } else if (may_be_copy && weight.tensor.dim() == 2 &&
             part.tensor.options().type_equal(weight.tensor.options()) && !part.tensor.is_meta()) {
    for (const at::Tensor& view : {weight.tensor, weight.tensor.t()}) {
      if (!part.is_box && view.equal(part.tensor)) fit_box(part, view, weight.tensor);
    }
    if (!part.is_box) return false;
  } else {
    return false;
  }
  weight.parts.push_back(std::move(part));
  return true;
}

/// Rows of a table stay whole. Otherwise the first use decides.
void choose_order(Weight& weight) {
  const int rank = static_cast<int>(weight.tensor.dim());
  int summed = rank - 1;
  std::pair<bool, const Site*> best = {true, nullptr};
  for (const Part& part : weight.parts) {
    for (const Use& use : part.uses) {
      if (!part.is_box || use.axis < 0 || part.axes[use.axis] < 0) continue;
      // A stack of matrices is indexed for the sake of a product.
      if (use.site->role == Role::Indexed && rank > 2 && weight.has(Role::Matrix)) continue;
      const std::pair key = {use.site->role < Role::Table, use.site};
      if (best.second != nullptr && key >= best) continue;
      best = key;
      summed = part.axes[use.axis];
    }
  }
  for (int d = 0; d < rank; ++d) {
    if (d != summed) weight.order.push_back(d);
  }
  weight.order.push_back(summed);
  weight.channel_rank = weight.has(Role::Filter) ? std::min(rank - 1, 1) : rank - 1;
  for (int64_t length = weight.terms(); weight.channel_rank > 1 && length < kShortestChannel;)
    length *= weight.tensor.size(weight.order[--weight.channel_rank]);
}

/// Null if it has none.
const Site* first_site(const Weight& weight) {
  const Site* first = nullptr;
  for (const Part& part : weight.parts) {
    if (!part.uses.empty() && (first == nullptr || part.uses[0].site < first)) first = part.uses[0].site;
  }
  return first;
}

/// The compiler describes a tensor that it did not reach through an attribute, as "a Parameter".
void name_the_unnamed(std::vector<Weight>& weights) {
  std::map<std::string, int> counts;
  for (Weight& weight : weights) {
    if (weight.name != "constant" && weight.name.find(' ') == std::string::npos) continue;
    const ir::LocationRef location =
        weight.is_read() ? first_site(weight)->node->location : ir::LocationRef();
    const std::string owner = location && !location->module_path.empty() ? location->module_path + "." : "";
    weight.name = owner + "weight_" + std::to_string(counts[owner]++);
  }
}

}  // namespace

bool Weight::is_read() const { return first_site(*this) != nullptr; }

bool Weight::has(Role role) const {
  return std::ranges::any_of(parts, [&](const Part& part) {
    return std::ranges::any_of(part.uses, [&](const Use& use) { return use.site->role == role; });
  });
}

std::vector<int64_t> memory_order(const at::Tensor& tensor) {
  std::vector<int64_t> order(tensor.dim());
  std::iota(order.begin(), order.end(), 0);
  if (tensor.suggest_memory_format() != at::MemoryFormat::Contiguous) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  } else if (!tensor.is_contiguous()) {
    std::ranges::sort(order, {}, [&](int64_t d) { return std::pair(-tensor.stride(d), d); });
  }
  return order;
}

std::vector<Weight> find_weights(const freezing::Snapshot& snapshot, const std::vector<Site>& sites) {
  std::map<size_t, std::vector<Use>> uses = find_uses(snapshot, sites);
  const std::vector<ir::Slot>& slots = snapshot.module->slots;
  std::vector<Part> parts;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (!snapshot.slots[slot].is(ir::Kind::Tensor)) continue;
    const at::Tensor& tensor = snapshot.slots[slot].as_tensor();
    if (tensor.is_floating_point() && archive::is_plain(tensor) && tensor.numel() > 0)
      parts.push_back({.slot = slot, .tensor = tensor, .uses = std::move(uses[slot])});
  }
  // A whole comes before its parts, and before a view that stretches it.
  std::ranges::sort(parts, {}, [&](const Part& part) {
    return std::tuple(!part.tensor.is_non_overlapping_and_dense(), -part.tensor.numel(),
                      is_folded(slots[part.slot]), part.uses.empty(), part.slot);
  });

  std::vector<Weight> weights;
  for (Part& part : parts) {
    const ir::Slot& slot = slots[part.slot];
    const std::string name = plain_name(slot.name);
    const auto takes_it = [&](Weight& one) {
      return one.is_constant == slot.constant && join(one, part, is_folded(slot) || name == one.name);
    };
    if (std::ranges::any_of(weights, takes_it) || part.tensor.numel() == 1 || part.tensor.dim() < 2) continue;
    Weight& weight = weights.emplace_back(Weight{.name = name,
                                                 .tensor = part.tensor.permute(memory_order(part.tensor)),
                                                 .keeps_dtype = slot.name.ends_with(freezing::kKeepsDtype),
                                                 .is_constant = slot.constant});
    weight.tensor = weight.tensor.squeeze();
    fit_box(part, part.tensor, weight.tensor);
    weight.parts.push_back(std::move(part));
  }
  int64_t read = 0;
  for (const Weight& weight : weights) read += weight.is_read() ? weight.tensor.numel() : 0;
  std::erase_if(weights, [&](const Weight& weight) {
    return !weight.is_read() && (read == 0 || weight.tensor.numel() * kMostPartsOfUnread < read);
  });
  std::ranges::sort(weights, {}, [](const Weight& one) {
    return std::tuple(!one.is_read(), first_site(one), one.parts[0].slot);
  });
  for (Weight& weight : weights) choose_order(weight);
  name_the_unnamed(weights);
  return weights;
}

}  // namespace rushlight::quantizing
