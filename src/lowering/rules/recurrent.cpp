// Recurrent cells, in terms of other operators.

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

/// The gates of a recurrent cell, from the input and from the state.
std::pair<Operand, Operand> gates_of(const Call& call, const Operand& state) {
  require(
      call.tensor("input")->rank() == 2 && tensor_of(state)->rank() == 2 && is_float(state.tensor->element),
      kUnknownForm);
  call.tracer.unify(call.tensor("input")->shape[0], state.tensor->shape[0]);

  return {decompose(call.tracer, {"linear", {call["input"], call["w_ih"], call["b_ih"]}}),
          decompose(call.tracer, {"linear", {state, call["w_hh"], call["b_hh"]}})};
}

std::vector<Operand> split(const Operators& op, const Operand& gates, int64_t count, const Operand& state) {
  Builder& b = op.tracer.builder;
  Node* width = tensor_of(state)->shape[1];
  op.tracer.unify(gates.tensor->shape[1], b.mul(width, b.integer(count)));
  return op("split", gates, Operand::of(width), Operand::of(b.integer(1))).items;
}

Operand lstm_cell(const Call& call) {
  const Operators op{call.tracer};
  const std::vector<Operand>& state = call["hx"].items;
  require(state.size() == 2 && tensor_of(state[1])->rank() == 2, kUnknownForm);
  const auto [from_input, from_state] = gates_of(call, state[0]);
  for (int d = 0; d < 2; ++d) call.tracer.unify(state[0].tensor->shape[d], state[1].tensor->shape[d]);
  const std::vector<Operand> gate = split(op, op("add", from_state, from_input), 4, state[0]);
  const Operand cell = op("add", op("mul", op("sigmoid", gate[1]), state[1]),
                          op("mul", op("sigmoid", gate[0]), op("tanh", gate[2])));
  return Operand::tuple({op("mul", op("sigmoid", gate[3]), op("tanh", cell)), cell});
}

Operand gru_cell(const Call& call) {
  const Operators op{call.tracer};
  const Operand& state = call["hx"];
  const auto [from_input, from_state] = gates_of(call, state);
  const std::vector<Operand> x = split(op, from_input, 3, state);
  const std::vector<Operand> h = split(op, from_state, 3, state);
  const Operand fresh = op("tanh", op("add", x[2], op("mul", h[2], op("sigmoid", op("add", h[0], x[0])))));
  return op("add", op("mul", op("sub", state, fresh), op("sigmoid", op("add", h[1], x[1]))), fresh);
}

Operand plain_cell(const Call& call, std::string_view activation) {
  const Operators op{call.tracer};
  const auto [from_input, from_state] = gates_of(call, call["hx"]);
  return op(activation, op("add", from_state, from_input));
}

}  // namespace

Rules recurrent_rules() {
  using C = const Call&;
  return {
      {"lstm_cell", "input hx w_ih w_hh b_ih? b_hh?", lstm_cell},
      {"gru_cell", "input hx w_ih w_hh b_ih? b_hh?", gru_cell},
      {"rnn_tanh_cell", "input hx w_ih w_hh b_ih? b_hh?", [](C c) { return plain_cell(c, "tanh"); }},
      {"rnn_relu_cell", "input hx w_ih w_hh b_ih? b_hh?", [](C c) { return plain_cell(c, "relu"); }},
  };
}

}  // namespace rushlight::lowering
