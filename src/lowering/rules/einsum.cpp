// `einsum` of one or two tensors.

#include <cctype>
#include <map>
#include <string>

#include "lowering/rules/products.h"

namespace rushlight::lowering {
namespace {

/// The operand of an einsum, with one dimension for each of `wanted`. The labels that it has besides are
/// summed over, and those that it repeats are diagonals.
Node* arrange(Builder& b, Node* x, const std::string& own, std::string wanted,
              const std::map<char, Node*>& sizes) {
  std::vector<int> summed;
  for (char label : own) {
    if (wanted.find(label) != std::string::npos) continue;
    summed.push_back(static_cast<int>(wanted.size()));
    wanted += label;
  }
  Shape shape;
  std::vector<int> axes;
  for (char label : wanted) shape.push_back(sizes.at(label));
  for (char label : own) axes.push_back(static_cast<int>(wanted.find(label)));
  Node* arranged = b.spread(x, shape, axes);
  return summed.empty() ? arranged : b.reduce(Prim::Add, arranged, summed);
}

Node* contract(Tracer& tracer, const Nodes& x, const std::vector<std::string>& labels,
               const std::string& result, const std::map<char, Node*>& sizes) {
  Builder& b = tracer.builder;
  std::string batch, rows, columns, terms;
  const auto has = [](const std::string& text, char label) { return text.find(label) != std::string::npos; };
  for (char label : result)
    (!has(labels[1], label) ? rows : has(labels[0], label) ? batch : columns) += label;
  for (const auto& [label, size] : sizes) {
    if (!has(result, label) && has(labels[0], label) && has(labels[1], label)) terms += label;
  }
  const auto shape_of = [&](const std::string& some) {
    Shape shape;
    for (char label : some) shape.push_back(sizes.at(label));
    return shape;
  };
  const auto matrices = [&](size_t i, const std::string& down, const std::string& across) {
    Shape shape = shape_of(batch);
    shape.insert(shape.end(), {b.product(shape_of(down)), b.product(shape_of(across))});
    return b.reshape(arrange(b, x[i], labels[i], batch + down + across, sizes), shape);
  };
  const std::string made = batch + rows + columns;
  if (terms.empty() || (rows.empty() && columns.empty())) {
    Node* products = b.mul(arrange(b, x[0], labels[0], made + terms, sizes),
                           arrange(b, x[1], labels[1], made + terms, sizes));
    return arrange(b, products, made + terms, result, sizes);
  }
  Node* product = multiply(tracer, matrices(0, rows, terms), matrices(1, terms, columns));
  return arrange(b, b.reshape(product, shape_of(made)), made, result, sizes);
}

/// An operand of an einsum as eager lays it out, with one dimension for each of `all`. What `summed` names
/// has been summed over.
TensorRef aligned(Builder& b, const Tensor& tensor, const std::string& own, const std::string& all,
                  const std::string& summed) {
  Shape shape(all.size(), b.integer(1));
  Nodes strides(all.size(), b.integer(0));
  bool is_reduced = false;
  for (size_t d = 0; d < own.size(); ++d) {
    const size_t place = all.find(own[d]);
    const bool goes = summed.find(own[d]) != std::string::npos;
    is_reduced |= goes && !tensor.shape[d]->equals(1);
    if (!goes) shape[place] = tensor.shape[d];
    strides[place] = b.add(strides[place], tensor.strides[d]);
  }
  if (is_reduced)
    return laid_out(shape, dense_strides(b, shape, row_major_order(static_cast<int>(all.size()))));
  for (size_t place = 0; place < all.size(); ++place) {
    if (own.find(all[place]) == std::string::npos) strides[place] = b.integer(1);
  }
  return laid_out(shape, strides);
}

/// Eager's result is a view of a batch of matrix products, or of a pointwise product if nothing is
/// contracted.
Nodes strides_of_einsum(const Call& call, const std::vector<std::string>& labels, const std::string& result,
                        const std::map<char, Node*>& sizes) {
  Builder& b = call.b;
  const auto has = [](const std::string& text, char label) { return text.find(label) != std::string::npos; };
  std::string all = result;
  std::string lone;
  bool contracts = false;
  for (const auto& [label, size] : sizes) {
    if (has(result, label)) continue;
    all += label;
    const bool is_shared = has(labels[0], label) && has(labels[1], label);
    if (!is_shared) lone += label;
    contracts |= is_shared && !size->equals(1);
  }
  Shape shape;
  for (char label : all) shape.push_back(has(result, label) ? sizes.at(label) : b.integer(1));
  Nodes strides;
  if (contracts) {
    Order order, rows, columns;
    for (int d = 0; d < std::ssize(result); ++d) {
      const bool is_left = has(labels[0], result[d]) && !shape[d]->equals(1);
      (!is_left ? columns : has(labels[1], result[d]) ? order : rows).push_back(d);
    }
    if (!rows.empty() && !columns.empty() && columns.back() < rows.front()) std::swap(rows, columns);
    for (int d = static_cast<int>(result.size()); d < std::ssize(all); ++d) rows.push_back(d);
    order.insert(order.end(), rows.begin(), rows.end());
    order.insert(order.end(), columns.begin(), columns.end());
    strides = dense_strides(b, shape, order);
  } else {
    const std::vector<Operand>& tensors = call["tensors"].items;
    const TensorRef operands[] = {aligned(b, *tensors[0].tensor, labels[0], all, lone),
                                  aligned(b, *tensors[1].tensor, labels[1], all, lone)};
    strides = pointwise_strides(b, shape, operands, false);
  }
  if (all == result) return strides;
  const Shape kept = without_last(shape, static_cast<int>(all.size() - result.size()));
  const Nodes plain(strides.begin(), strides.begin() + std::ssize(kept));
  return std::ranges::all_of(kept, &Node::invariant)
             ? view_strides(b, *laid_out(shape, strides), kept).value_or(plain)
             : plain;
}

Operand einsum(const Call& call) {
  const std::vector<Operand>& tensors = call["tensors"].items;
  require(call["tensors"].is_sequence() && (tensors.size() == 1 || tensors.size() == 2), kUnknownForm);
  std::string equation = call["equation"].text;
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string given = equation.substr(0, arrow);
  const size_t comma = given.find(',');
  require((comma != std::string::npos) == (tensors.size() == 2), kUnknownForm);
  const std::vector<std::string> labels = {given.substr(0, comma), given.substr(comma + 1)};
  Nodes x;
  std::map<char, Node*> sizes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    x.push_back(call.tracer.read(*tensor_of(tensors[i])));
    require(x[i]->element >= Element::Float32 && x[i]->element == x[0]->element &&
                std::ssize(labels[i]) == x[i]->rank(),
            kUnknownForm);
    for (int d = 0; d < x[i]->rank(); ++d) {
      require(std::isalpha(labels[i][d]) != 0, kUnknownForm);
      Node*& size = sizes[labels[i][d]];
      size = size == nullptr ? x[i]->shape[d] : call.tracer.unify(size, x[i]->shape[d]);
    }
  }
  std::string result = arrow == std::string::npos ? "" : equation.substr(arrow + 2);
  for (const auto& [label, size] : sizes) {
    if (arrow == std::string::npos && std::ranges::count(given, label) == 1) result += label;
  }
  for (char label : result)
    require(sizes.contains(label) && std::ranges::count(result, label) == 1, kUnknownForm);
  if (x.size() == 2) {
    Node* product = contract(call.tracer, x, labels, result, sizes);
    return call.strided_result(product, strides_of_einsum(call, labels, result, sizes));
  }
  require(result.size() < sizes.size(), "it gives a view");
  return call.result(arrange(call.b, x[0], labels[0], result, sizes));
}

}  // namespace

Rules einsum_rules() {
  return {
      {"einsum", "equation tensors", einsum},
  };
}

}  // namespace rushlight::lowering
