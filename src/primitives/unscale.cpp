// The part of the builder that takes scales and padding out from between narrow ints and their contraction,
// which the schedule can then leave to integer instructions.

#include "primitives/builder.h"

namespace rushlight::primitives {
namespace {

/// A tensor of floats, as narrow ints times a scale. That is null, a scalar, or of the same shape.
struct Scaled {
  Node* codes = nullptr;
  Node* scale = nullptr;

  bool has_one_scale() const { return scale == nullptr || scale->rank() == 0; }
};

constexpr int kDeepest = 8;

bool is_zeros(const Node* piece) { return piece->prim == Prim::View && piece->operands[0]->equals(0); }

/// It adds nodes only once it has found the ints.
std::optional<Scaled> as_scaled(Builder& b, Node* x, int depth = 0) {
  if (depth > kDeepest || x->is_single()) return std::nullopt;
  const auto inside = [&](Node* operand) { return as_scaled(b, operand, depth + 1); };
  switch (x->prim) {
    case Prim::Cast: {
      const Element from = x->operands[0]->element;
      return from >= Element::UInt8 && from <= Element::Int16 ? std::optional(Scaled{x->operands[0]})
                                                              : std::nullopt;
    }
    case Prim::Mul:
      for (const size_t i : {0, 1}) {
        Node* scale = x->operands[1 - i];
        if (scale->rank() > 0 && scale->prim != Prim::View) continue;
        const std::optional<Scaled> found = inside(x->operands[i]);
        if (!found || found->scale != nullptr) continue;
        const bool is_stretched = scale->rank() > 0 && scale->operands[0]->is_single();
        return Scaled{found->codes, is_stretched ? b.reshape(scale->operands[0], {}) : scale};
      }
      return std::nullopt;
    case Prim::View: {
      std::optional<Scaled> found = summary_of(*x) == nullptr ? inside(x->operands[0]) : std::nullopt;
      if (!found) return found;
      found->codes = b.view(found->codes, x->shape, map_of(*x));
      if (!found->has_one_scale()) found->scale = b.view(found->scale, x->shape, map_of(*x));
      return found;
    }
    case Prim::Reshape: {
      const std::optional<Scaled> found = inside(x->operands[0]);
      if (!found || !found->has_one_scale()) return std::nullopt;
      return Scaled{b.reshape(found->codes, x->shape), found->scale};
    }
    case Prim::Concat: {
      if (std::ranges::count_if(x->operands, is_zeros) + 1 != std::ssize(x->operands)) return std::nullopt;
      const std::optional<Scaled> found = inside(*std::ranges::find_if_not(x->operands, is_zeros));
      if (!found || !found->has_one_scale()) return std::nullopt;
      Nodes pieces = x->operands;
      for (Node*& piece : pieces)
        piece =
            is_zeros(piece) ? b.broadcast(b.constant(found->codes->element, 0), piece->shape) : found->codes;
      return Scaled{b.concat(pieces, x->as<payload::Concat>().axis), found->scale};
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

Node* Builder::contract_unscaled(const Nodes& operands, const Shape& shape,
                                 const payload::Contraction& contraction) {
  if (std::ranges::any_of(operands, &Node::is_tracked)) return nullptr;
  const Shape free(contraction.space.begin(), contraction.space.begin() + contraction.free);
  const int rank = static_cast<int>(contraction.space.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    // A view may stretch, so it stays outside the cast.
    const bool is_view = operands[i]->prim == Prim::View && summary_of(*operands[i]) == nullptr;
    const auto viewed = [&](Node* x) {
      return is_view ? view(x, operands[i]->shape, map_of(*operands[i])) : x;
    };
    const std::optional<Scaled> found = as_scaled(*this, is_view ? operands[i]->operands[0] : operands[i]);
    if (!found) continue;
    Node* scale = found->scale;
    if (!found->has_one_scale()) {
      scale = viewed(scale);
      if (scale->prim != Prim::View || !splitting_map(free, shape)) continue;
      IndexMap map = compose(map_of(*scale), contraction.maps[i], rank);
      bool varies = false;
      for (int term = contraction.free; term < rank; ++term)
        varies |= !contraction.space[term]->equals(1) && uses_dimension(map, term);
      if (varies) continue;
      for (IndexRow& row : map) row.steps.resize(free.size());
      scale = reshape(view(scale->operands[0], free, std::move(map)), shape);
    }
    Nodes plain = operands;
    plain[i] = viewed(cast(found->codes, operands[i]->element));
    if (plain[i] == operands[i]) continue;
    Node* sums = contract(plain[0], plain[1], shape, contraction);
    return scale != nullptr ? mul(sums, scale) : sums;
  }
  return nullptr;
}

}  // namespace rushlight::primitives
