// `einsum`, as a product of two tensors at a time.

#include <cctype>
#include <map>
#include <string>

#include "lowering/rules/products.h"

namespace rushlight::lowering {
namespace {

bool has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

Shape shape_of(const std::string& labels, const std::map<char, Node*>& sizes) {
  Shape shape;
  for (char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

/// The place in `all` of each of `some`.
std::vector<int> places_in(const std::string& all, const std::string& some) {
  std::vector<int> places;
  for (char label : some) places.push_back(static_cast<int>(all.find(label)));
  return places;
}

/// Each label that `test` takes, once.
template <class Test>
std::string labels_where(const std::string& labels, const Test& test) {
  std::string taken;
  for (char label : labels) {
    if (!has(taken, label) && test(label)) taken += label;
  }
  return taken;
}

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
  Node* arranged = b.spread(x, shape_of(wanted, sizes), places_in(wanted, own));
  return summed.empty() ? arranged : b.reduce(Prim::Add, arranged, summed);
}

/// Without its dimensions of size 1, whose labels go too.
Node* squeezed(Builder& b, Node* x, std::string& labels) {
  Shape shape = x->shape;
  for (int d = x->rank(); d-- > 0;) {
    if (!shape[d]->equals(1)) continue;
    shape.erase(shape.begin() + d);
    labels.erase(d, 1);
  }
  IndexMap map = b.identity_map(static_cast<int>(shape.size()));
  for (int d = 0; d < x->rank(); ++d) {
    if (x->shape[d]->equals(1))
      map.insert(map.begin() + d, {b.integer(0), Nodes(shape.size(), b.integer(0))});
  }
  return b.view(x, shape, map);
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

/// An equation, with letters in the place of each ellipsis.
struct Equation {
  Equation(std::string text, const std::vector<Operand>& tensors) {
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string given = text.substr(0, arrow);
    std::string spare;
    for (char letter = 'z'; letter >= 'A'; --letter) {
      if (std::isalpha(letter) != 0 && text.find(letter) == std::string::npos)
        spare.insert(spare.begin(), letter);
    }
    size_t widest = 0;
    const auto expanded = [&](std::string term, size_t count) {
      const size_t dots = term.find("...");
      require(count <= spare.size(), kUnknownForm);
      if (dots != std::string::npos) term.replace(dots, 3, spare.substr(spare.size() - count));
      require(std::ranges::all_of(term, [](unsigned char label) { return std::isalpha(label) != 0; }),
              kUnknownForm);
      return term;
    };
    require(std::ranges::count(given, ',') + 1 == std::ssize(tensors), kUnknownForm);
    for (size_t start = 0; const Operand& tensor : tensors) {
      const std::string term = given.substr(start, given.find(',', start) - start);
      start += term.size() + 1;
      const size_t rank = tensor_of(tensor)->shape.size();
      const size_t count = term.find("...") != std::string::npos ? rank + 3 - term.size() : 0;
      require(labels.emplace_back(expanded(term, count)).size() == rank, kUnknownForm);
      widest = std::max(widest, count);
    }
    std::string wanted = arrow != std::string::npos ? text.substr(arrow + 2) : "...";
    for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
      if (std::isalpha(letter) != 0 && std::ranges::count(given, letter) == 1) wanted += letter;
    }
    result = expanded(wanted, widest);
  }

  std::vector<std::string> labels;
  std::string result;
};

/// From left to right, as eager goes.
Operand einsum_of_many(const Call& call, const Equation& equation) {
  const std::vector<Operand>& tensors = call["tensors"].items;
  Operand product = tensors[0];
  std::string own = equation.labels[0];
  for (size_t next = 1; next < tensors.size(); ++next) {
    std::string needed = equation.result;
    for (const std::string& later : std::span(equation.labels).subspan(next + 1)) needed += later;
    const std::string both = own + "," + equation.labels[next];
    own.clear();
    for (char label : needed) {
      if (both.find(label) != std::string::npos && own.find(label) == std::string::npos) own += label;
    }
    const std::string step = both + "->" + (next + 1 == tensors.size() ? equation.result : own);
    product = decompose(call.tracer,
                        {"einsum", {Operand::of(Kind::Str, step), Operand::tuple({product, tensors[next]})}});
  }
  return product;
}

Operand einsum(Call call) {
  Tracer& tracer = call.tracer;
  std::vector<Operand>& tensors = call.arguments[1].items;
  require(call["tensors"].is_sequence() && !tensors.empty(), kUnknownForm);
  Equation equation(call["equation"].text, tensors);
  if (tensors.size() > 2) return einsum_of_many(call, equation);
  auto& [labels, result] = equation;

  // A dimension of size 1 stretches to the other operand's, as if it were not there.
  for (size_t i = 0; tensors.size() == 2 && i < 2; ++i) {
    for (int d = tensors[i].tensor->rank(); d-- > 0;) {
      const size_t other = labels[1 - i].find(labels[i][d]);
      if (!tensors[i].tensor->shape[d]->equals(1) || other == std::string::npos ||
          tensors[1 - i].tensor->shape[other]->equals(1) || std::ranges::count(labels[i], labels[i][d]) > 1)
        continue;
      tensors[i] = Operand::of(select(tracer, tensors[i].tensor, d, call.b.integer(0)));
      labels[i].erase(d, 1);
    }
  }
  std::map<char, Node*> sizes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    for (size_t d = 0; d < labels[i].size(); ++d) {
      Node*& size = sizes[labels[i][d]];
      size = size == nullptr ? tensors[i].tensor->shape[d] : tracer.unify(size, tensors[i].tensor->shape[d]);
    }
  }
  for (char label : result)
    require(sizes.contains(label) && std::ranges::count(result, label) == 1, kUnknownForm);
  if (tensors.size() == 1 && result.size() == sizes.size()) {
    const IndexMap map = call.b.picking_map(places_in(result, labels[0]), static_cast<int>(result.size()));
    return Operand::of(tracer.view(tensors[0].tensor, shape_of(result, sizes), map));
  }

  Nodes x;
  for (const Operand& tensor : tensors) {
    const Element element = x.emplace_back(tracer.read(*tensor.tensor))->element;
    require(element == x[0]->element && (is_float(element) || element == Element::Int64), kUnknownForm);
  }
  if (x.size() == 1) return call.result(arrange(call.b, x[0], labels[0], result, sizes));
  Node* product = contract_by_labels(tracer, x, labels, result);
  return call.strided_result(product, strides_of_einsum(call, labels, result, sizes));
}

}  // namespace

Node* contract_by_labels(Tracer& tracer, const Nodes& factors, const std::vector<std::string>& labels,
                         const std::string& result) {
  Builder& b = tracer.builder;
  if (const Element element = factors[0]->element; is_narrow_float(element)) {
    const Nodes wide = {b.cast(factors[0], Element::Float32), b.cast(factors[1], Element::Float32)};
    return b.cast(contract_by_labels(tracer, wide, labels, result), element);
  }
  std::map<char, Node*> sizes;
  for (const size_t i : {0, 1}) {
    for (int d = 0; d < factors[i]->rank(); ++d) {
      Node*& size = sizes[labels[i][d]];
      size = size == nullptr ? factors[i]->shape[d] : tracer.unify(size, factors[i]->shape[d]);
    }
  }
  // Diagonals, sums over one factor's own labels, and sizes of 1 are dealt with first.
  Nodes x;
  std::string own[2];
  for (const size_t i : {0, 1}) {
    own[i] =
        labels_where(labels[i], [&](char label) { return has(result, label) || has(labels[1 - i], label); });
    x.push_back(squeezed(b, arrange(b, factors[i], labels[i], own[i], sizes), own[i]));
  }
  const auto in_result = [&](bool left, bool right) {
    return labels_where(
        result, [&](char label) { return has(own[0], label) == left && has(own[1], label) == right; });
  };
  const std::string batch = in_result(true, true);
  const std::string rows = in_result(true, false);
  const std::string columns = in_result(false, true);
  const std::string terms = labels_where(own[0], [&](char label) { return !has(result, label); });
  const auto both_as = [&](const std::string& left, const std::string& right) {
    return Nodes{arrange(b, x[0], own[0], left, sizes), arrange(b, x[1], own[1], right, sizes)};
  };
  if (terms.empty() || (rows.empty() && columns.empty())) {
    const Nodes pair = both_as(result + terms, result + terms);
    return arrange(b, b.broadcast(b.mul(pair[0], pair[1]), shape_of(result + terms, sizes)), result + terms,
                   result, sizes);
  }
  const std::string free = batch + rows + columns;
  if (rows.size() == 1 && columns.size() == 1 && terms.size() == 1) {
    // A product of matrices may be a part of attention.
    const Nodes pair = both_as(batch + rows + terms, batch + terms + columns);
    return arrange(b, multiply(tracer, pair[0], pair[1]), free, result, sizes);
  }
  const std::string space = free + terms;
  const auto map_for = [&](const std::string& some) {
    return b.picking_map(places_in(space, some), static_cast<int>(space.size()));
  };
  Node* product =
      b.contract(x[0], x[1], shape_of(free, sizes),
                 {shape_of(space, sizes), static_cast<int>(free.size()), {map_for(own[0]), map_for(own[1])}});
  return arrange(b, product, free, result, sizes);
}

Rules einsum_rules() {
  return {
      {"einsum", "equation tensors", einsum},
  };
}

}  // namespace rushlight::lowering
