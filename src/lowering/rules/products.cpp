#include <cctype>
#include <cmath>

#include "lowering/rules/rule.h"

namespace rushlight::primitives {
namespace {

constexpr const char* kUnknownForm = "this form of the call is not decomposed";
constexpr int64_t kLongestSum = 1 << 13;
/// In multiply-adds, and in windows. The library is slow to set a convolution up, but faster beyond these.
constexpr double kLargestConvolution = 0x1p22;
constexpr int64_t kMostWindows = 512;

/// In multiply-adds. Beyond this the library's blocking for the caches wins. The library is MKL, which on
/// AMD's processors takes far slower kernels.
double largest_product() {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd")) return 0x1p36;
#endif
  return 0x1p27;
}

Shape without_last(const Shape& shape, int count) { return {shape.begin(), shape.end() - count}; }

/// `torch.matmul`
Node* multiply(Tracer& tracer, Node* x, Node* y) {
  Builder& b = tracer.builder;
  require(x->rank() > 0 && y->rank() > 0 && x->element == y->element && is_float(x->element),
          "it is decomposed for floats of one dtype only");
  require(x->element != Element::BFloat16, "a product of bfloat16 is left to the library");
  Node* one = b.integer(1);
  Node* terms = tracer.unify(x->shape.back(), y->shape[std::max(y->rank() - 2, 0)]);
  if (x->rank() == 1 && y->rank() == 1) return b.reduce_all(Prim::Add, b.mul(x, y));

  Node* left = x->rank() == 1 ? b.broadcast(x, {one, terms}) : x;
  Node* right = y->rank() == 1 ? b.spread(y, {terms, one}, {0}) : y;
  const Shape batch = tracer.broadcast_shapes(without_last(left->shape, 2), without_last(right->shape, 2));
  const auto batched = [&](Node* rows, Node* columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  Node* rows = left->shape[left->rank() - 2];
  Node* columns = right->shape.back();
  Node* work = b.cast(bound_of(terms), Element::Float64);
  for (Node* size : batched(rows, columns)) work = b.mul(work, b.cast(bound_of(size), Element::Float64));
  require(
      b.decide(b.both(b.le(work, b.real(largest_product())), b.le(bound_of(terms), b.integer(kLongestSum)))),
      "a large product is left to the library");

  Node* product = nullptr;
  if (right->rank() == 2 && std::ranges::all_of(left->shape, &Node::invariant)) {
    // One tall matrix makes better tiles than many short ones.
    product = b.matmul(b.reshape(left, {b.product(without_last(left->shape, 1)), terms}), right);
  } else {
    product = b.matmul(b.broadcast(left, batched(rows, terms)), b.broadcast(right, batched(terms, columns)));
  }
  Shape shape = batch;
  if (x->rank() > 1) shape.push_back(rows);
  if (y->rank() > 1) shape.push_back(columns);
  return b.reshape(product, shape);
}

Rule product_of_ranks(std::string_view name, std::string_view parameters, int left, int right) {
  return {name, parameters, Rule::kArithmetic, [=](const Call& call) {
            require(call.tensor(0)->rank() == left && call.tensor(1)->rank() == right,
                    "its tensors have the wrong ranks");
            if (left == 3) call.tracer.unify(call.tensor(0)->shape[0], call.tensor(1)->shape[0]);
            return call.result(multiply(call.tracer, call.read(0), call.read(1)));
          }};
}

Node* plus(const Call& call, Node* product, size_t i) {
  require(call.tensor(i)->element == product->element, "its dtypes differ");
  return call.b.add(product, call.tracer.stretch(call.read(i), product->shape));
}

Operand linear(const Call& call) {
  require(call.tensor(1)->rank() == 2 && (!call.has(2) || call.tensor(2)->rank() == 1), kUnknownForm);
  Node* product = multiply(call.tracer, call.read(0), call.b.transpose(call.read(1)));
  return call.result(call.has(2) ? plus(call, product, 2) : product);
}

Operand addmm(const Call& call) {
  require(call.tensor(1)->rank() == 2 && call.tensor(2)->rank() == 2, kUnknownForm);
  return call.result(plus(call, multiply(call.tracer, call.read(1), call.read(2)), 0));
}

/// A small convolution, as the product of its windows and its filters.
Operand conv1d(const Call& call) {
  Builder& b = call.b;
  const auto setting = [&](size_t i, int64_t otherwise) {
    const Nodes given = call.has(i) ? call.integers(i) : Nodes{b.integer(otherwise)};
    require(given.size() == 1, kUnknownForm);
    return given[0];
  };
  Node* stride = setting(3, 1);
  Node* padding = setting(4, 0);
  Node* dilation = setting(5, 1);
  Node* zero = b.integer(0);
  Node* one = b.integer(1);
  const Tensor& filters = *call.tensor(1);
  require(call.tensor(0)->rank() == 3 && filters.rank() == 3 && !filters.loose && is_contiguous(b, filters) &&
              (!call.has(2) || call.tensor(2)->rank() == 1) && b.decide(b.eq(setting(6, 1), one)) &&
              b.decide(b.both(b.both(b.lt(zero, stride), b.lt(zero, dilation)), b.le(zero, padding))),
          kUnknownForm);
  Node* x = call.read(0);
  Node* weight = call.read(1);
  // The windows overlap, and the derivative of a view assumes that they do not.
  require(!x->is_tracked(), "its derivative is not decomposed");
  require(std::ranges::all_of(x->shape, &Node::invariant), kUnknownForm);
  Node* channels = call.tracer.unify(x->shape[1], weight->shape[1]);
  Node* width = weight->shape[2];
  if (call.has(2)) call.tracer.unify(call.tensor(2)->shape[0], weight->shape[0]);

  Node* padded = b.add(x->shape[2], b.add(padding, padding));
  Node* room = b.sub(padded, b.add(b.mul(dilation, b.sub(width, one)), one));
  require(b.decide(b.le(zero, room)), kUnknownForm);
  Node* length = call.tracer.settle(b.add(b.div(room, stride), one));
  // Eager's result is channels-last if an operand's strides look so, which a dimension of size 1 allows.
  for (const Tensor* operand : {call.tensor(0).get(), &filters}) {
    require(
        length->equals(1) ||
            (!operand->loose && (!is_contiguous(b, *operand) ||
                                 b.decide(b.lt(operand->strides[2], b.mul(operand->strides[1], channels))))),
        "its memory format is ambiguous");
  }
  Node* work = b.real(1);
  for (Node* size : {x->shape[0], length, channels, width, weight->shape[0]})
    work = b.mul(work, b.cast(size, Element::Float64));
  require(b.decide(b.both(b.le(work, b.real(kLargestConvolution)),
                          b.le(b.mul(x->shape[0], length), b.integer(kMostWindows)))),
          "a large convolution is left to the library");

  if (b.decide(b.lt(zero, padding))) {
    IndexMap inside = b.identity_map(3);
    inside[2].offset = padding;
    x = b.update(b.broadcast(b.like(x, 0), {x->shape[0], channels, padded}), x, inside);
  }
  const IndexMap to_input = {{zero, {one, zero, zero, zero}},
                             {zero, {zero, zero, one, zero}},
                             {zero, {zero, stride, zero, dilation}}};
  Node* windows = b.view(x, {x->shape[0], length, channels, width}, to_input);
  Node* terms = b.mul(channels, width);
  Node* product = multiply(call.tracer, b.reshape(windows, {x->shape[0], length, terms}),
                           b.transpose(b.reshape(weight, {weight->shape[0], terms})));
  return call.result(b.transpose(call.has(2) ? plus(call, product, 2) : product));
}

Operand outer(const Call& call) {
  require(call.tensor(0)->rank() == 1 && call.tensor(1)->rank() == 1, kUnknownForm);
  return decompose(call.tracer,
                   {"mul", {Operand::of(unsqueeze(call.tracer, call.tensor(0), 1)), call.arguments[1]}});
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
  Shape shape;
  std::vector<int> axes;
  for (char label : wanted) shape.push_back(sizes.at(label));
  for (char label : own) axes.push_back(static_cast<int>(wanted.find(label)));
  return b.reduce(Prim::Add, b.spread(x, shape, axes), summed);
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
    const std::vector<Operand>& tensors = call.arguments[1].items;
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
  const std::vector<Operand>& tensors = call.arguments[1].items;
  require(call.arguments[1].is_sequence() && (tensors.size() == 1 || tensors.size() == 2), kUnknownForm);
  std::string equation = call.arguments[0].text;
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

/// The gates of a recurrent cell, from the input and from the state.
std::pair<Operand, Operand> gates_of(const Call& call, const Operand& state) {
  require(call.tensor(0)->rank() == 2 && tensor_of(state)->rank() == 2, kUnknownForm);
  call.tracer.unify(call.tensor(0)->shape[0], state.tensor->shape[0]);
  const std::vector<Operand>& given = call.arguments;
  return {decompose(call.tracer, {"linear", {given[0], given[2], given[4]}}),
          decompose(call.tracer, {"linear", {state, given[3], given[5]}})};
}

/// Calls other rules by name, for operators that are written in terms of them.
struct Operators {
  Tracer& tracer;

  template <class... Arguments>
  Operand operator()(std::string_view name, const Arguments&... arguments) const {
    return decompose(tracer, {name, {arguments...}});
  }
  std::vector<Operand> split(const Operand& gates, int64_t count, const Operand& state) const {
    Builder& b = tracer.builder;
    Node* width = tensor_of(state)->shape[1];
    tracer.unify(gates.tensor->shape[1], b.mul(width, b.integer(count)));
    return (*this)("split", gates, Operand::of(width), Operand::of(b.integer(1))).items;
  }
};

Operand lstm_cell(const Call& call) {
  const Operators op{call.tracer};
  const std::vector<Operand>& state = call.arguments[1].items;
  require(state.size() == 2 && tensor_of(state[1])->rank() == 2, kUnknownForm);
  const auto [from_input, from_state] = gates_of(call, state[0]);
  for (int d = 0; d < 2; ++d) call.tracer.unify(state[0].tensor->shape[d], state[1].tensor->shape[d]);
  const std::vector<Operand> gate = op.split(op("add", from_state, from_input), 4, state[0]);
  const Operand cell = op("add", op("mul", op("sigmoid", gate[1]), state[1]),
                          op("mul", op("sigmoid", gate[0]), op("tanh", gate[2])));
  return Operand::tuple({op("mul", op("sigmoid", gate[3]), op("tanh", cell)), cell});
}

Operand gru_cell(const Call& call) {
  const Operators op{call.tracer};
  const Operand& state = call.arguments[1];
  const auto [from_input, from_state] = gates_of(call, state);
  const std::vector<Operand> x = op.split(from_input, 3, state);
  const std::vector<Operand> h = op.split(from_state, 3, state);
  const Operand fresh = op("tanh", op("add", x[2], op("mul", h[2], op("sigmoid", op("add", h[0], x[0])))));
  return op("add", op("mul", op("sub", state, fresh), op("sigmoid", op("add", h[1], x[1]))), fresh);
}

Operand plain_cell(const Call& call, std::string_view activation) {
  const Operators op{call.tracer};
  const auto [from_input, from_state] = gates_of(call, call.arguments[1]);
  return op(activation, op("add", from_state, from_input));
}

}  // namespace

Rules product_rules() {
  using C = const Call&;
  constexpr auto kArithmetic = Rule::kArithmetic;
  constexpr std::string_view kCell = "input hx w_ih w_hh b_ih? b_hh?";
  return {
      {"matmul", "input other", kArithmetic,
       [](C c) { return c.result(multiply(c.tracer, c.read(0), c.read(1))); }},
      product_of_ranks("dot", "input tensor", 1, 1),
      product_of_ranks("mv", "input vec", 2, 1),
      product_of_ranks("mm", "input mat2", 2, 2),
      product_of_ranks("bmm", "input mat2", 3, 3),
      {"linear", "input weight bias?", kArithmetic, linear},
      {"addmm", "input mat1 mat2", kArithmetic, addmm},
      {"conv1d", "input weight bias? stride? padding? dilation? groups?", Rule::kBeatsLibrary, conv1d},
      {"einsum", "equation tensors", kArithmetic, einsum},
      {"outer", "input vec2", kArithmetic, outer},
      {"lstm_cell", kCell, kArithmetic, lstm_cell},
      {"gru_cell", kCell, kArithmetic, gru_cell},
      {"rnn_tanh_cell", kCell, kArithmetic, [](C c) { return plain_cell(c, "tanh"); }},
      {"rnn_relu_cell", kCell, kArithmetic, [](C c) { return plain_cell(c, "relu"); }},
  };
}

}  // namespace rushlight::primitives
