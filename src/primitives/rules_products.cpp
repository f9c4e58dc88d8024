#include <cmath>

#include "primitives/rule.h"

namespace rushlight::primitives {
namespace {

constexpr const char* kUnknownForm = "this form of the call is not decomposed";
/// In multiply-adds. Beyond this the library's blocking for the caches wins.
constexpr double kLargestProduct = 1 << 27;
constexpr int64_t kLongestSum = 1 << 13;

Shape without_last(const Shape& shape, int count) { return {shape.begin(), shape.end() - count}; }

Node* transposed(Builder& b, Node* x) {
  Shape shape = x->shape;
  std::vector<int> axes = row_major_order(x->rank());
  std::swap(shape[x->rank() - 2], shape.back());
  std::swap(axes[x->rank() - 2], axes.back());
  return b.spread(x, shape, axes);
}

/// `torch.matmul`
Node* multiply(Tracer& tracer, Node* x, Node* y) {
  Builder& b = tracer.builder;
  require(x->rank() > 0 && y->rank() > 0 && x->element == y->element && is_float(x->element),
          "it is decomposed for floats of one dtype only");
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
      b.decide(b.both(b.le(work, b.real(kLargestProduct)), b.le(bound_of(terms), b.integer(kLongestSum)))),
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
  Node* product = multiply(call.tracer, call.read(0), transposed(call.b, call.read(1)));
  return call.result(call.has(2) ? plus(call, product, 2) : product);
}

Operand addmm(const Call& call) {
  require(call.tensor(1)->rank() == 2 && call.tensor(2)->rank() == 2, kUnknownForm);
  return call.result(plus(call, multiply(call.tracer, call.read(1), call.read(2)), 0));
}

Operand outer(const Call& call) {
  require(call.tensor(0)->rank() == 1 && call.tensor(1)->rank() == 1, kUnknownForm);
  return decompose(call.tracer,
                   {"mul", {Operand::of(unsqueeze(call.tracer, call.tensor(0), 1)), call.arguments[1]}});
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
      {"outer", "input vec2", kArithmetic, outer},
      {"lstm_cell", kCell, kArithmetic, lstm_cell},
      {"gru_cell", kCell, kArithmetic, gru_cell},
      {"rnn_tanh_cell", kCell, kArithmetic, [](C c) { return plain_cell(c, "tanh"); }},
      {"rnn_relu_cell", kCell, kArithmetic, [](C c) { return plain_cell(c, "relu"); }},
  };
}

}  // namespace rushlight::primitives
