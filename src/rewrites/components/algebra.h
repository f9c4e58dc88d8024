#pragma once

#include <unordered_set>

#include "primitives/builder.h"

namespace rushlight::primitives::components {

inline constexpr const char* kTooLong = "its components would make it too long";

struct Term {
  /// Sorted by id.
  Nodes factors;
  double scale = 1;
};
/// A polynomial in pieces. Its terms are sorted by their factors, and no two have the same.
using Sum = std::vector<Term>;

/// A piece. Each of its nodes has the piece's shape, or is a scalar.
struct Value {
  /// Null if it has a `sum`.
  Node* node = nullptr;
  /// What follows from a large constant is multiplied out, so that like terms meet. See factor.h.
  std::shared_ptr<const Sum> sum;

  bool is_zero() const {
    return node != nullptr && node->is_constant() && is_float(node->element) && to_real(node->hint) == 0;
  }
};

/// An order of monomials that is the same in every run.
struct ByIds {
  bool operator()(const Nodes& a, const Nodes& b) const {
    return std::ranges::lexicographical_compare(a, b, {}, &Node::id, &Node::id);
  }
};

/// Sorts the terms and adds up like ones.
Sum collected(Sum terms);

/// Arithmetic on pieces of one shape.
class Algebra {
 public:
  explicit Algebra(Builder& b) : b(b) {}

  /// Any pointwise primitive. It is done only once along the dimensions that every operand is stretched over.
  Node* apply(Prim prim, Nodes operands, Element element);
  Node* multiply(Node* x, Node* y);
  /// `total`, or nothing if that is null, plus `x * y`.
  Node* multiply_add(Node* x, Node* y, Node* total);
  Value view(const Value& x, const Shape& shape, const IndexMap& map);

  Value add(const Value& x, const Value& y, Element element);
  /// The sum of these products, none of which has a zero. At most one of each pair has several terms.
  Value dot(std::span<const std::pair<Value, Value>> pairs, Element element);
  /// A sum will take the two factors of this product in its place.
  void note_outer_product(const Node* product) { outer_products_.insert(product); }
  /// Factors from one tensor are treated alike when a sum is factored.
  void note_origin(const Value& value, const Node& tensor);
  int origin_of(const Node* factor) const;
  /// The program is right only if this is finite.
  void count_on(const Value& value);
  /// Throws Unsupported once there have been too many terms in all.
  void spend(int64_t terms);

  Builder& b;
  /// What has been counted on since it was last emptied.
  std::map<int, Node*> finite;

 private:
  Node* view(Node* x, const Shape& shape, const IndexMap& map);
  void take_factors(Node* x, Term& term);
  Sum terms_of(const Value& value);
  Value value_of(Sum terms, Element element);

  std::unordered_set<const Node*> outer_products_;
  std::unordered_map<const Node*, int> origins_;
  int64_t terms_ = 0;
};

}  // namespace rushlight::primitives::components
