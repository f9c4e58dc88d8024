// Recurrent layers over whole sequences. The product with the input is taken for all steps at once, and a
// loop does the rest.

#include "autodiff/junction.h"
#include "lowering/rules/drawing.h"
#include "lowering/rules/masks.h"
#include "lowering/rules/products.h"
#include "lowering/rules/term.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

enum class Cell : uint8_t { Lstm, Gru, Tanh, Relu };

class Recurrence {
 public:
  /// With `batch_sizes`, only so many of the first sequences take each step.
  Recurrence(const Call& call, Cell cell, Node* batch_sizes = nullptr)
      : call_(call),
        batch_sizes_(batch_sizes),
        b_(call.b),
        cell_(cell),
        gates_(cell == Cell::Lstm  ? 4
               : cell == Cell::Gru ? 3
                                   : 1) {}

  Operand run() {
    Tracer& tracer = call_.tracer;
    const int64_t layers = b_.fix(call_.integer("num_layers"));
    const int64_t directions = call_.flag("bidirectional") ? 2 : 1;
    const bool drops =
        call_.flag("train") && !b_.decide(b_.eq(call_.number("dropout", b_.real(0), 0), b_.real(0)));
    const std::vector<Operand> states = cell_ == Cell::Lstm ? call_["hx"].items : std::vector{call_["hx"]};
    const std::vector<Operand>& weights = call_["params"].items;
    const int64_t plain = call_.flag("has_biases") ? 4 : 2;
    // An LSTM with `proj_size` has one more weight, which narrows its output.
    const int64_t each =
        plain + (cell_ == Cell::Lstm && std::ssize(weights) > layers * directions * plain ? 1 : 0);
    require(states.size() == (cell_ == Cell::Lstm ? 2 : 1) && layers > 0 && layers <= std::ssize(weights) &&
                std::ssize(weights) == layers * directions * each && call_.tensor("input")->rank() == 3,
            kUnknownForm);
    const bool batch_first = call_.flag("batch_first");
    Node* x = read(
        Operand::of(batch_first ? transpose(tracer, call_.tensor("input"), 0, 1) : call_.tensor("input")),
        {});
    require((tracer.is_whole || std::ranges::all_of(x->shape, &Node::invariant)) &&
                tensor_of(states[0])->rank() == 3 && tensor_of(states.back())->rank() == 3,
            kUnknownForm);
    tracer.check(b_.lt(b_.integer(0), x->shape[0]), Status::BadSize);
    output_ = tracer.settle(b_.integer(b_.fix(states[0].tensor->shape[2])));
    hidden_ = each == plain ? output_ : tracer.settle(b_.integer(b_.fix(states[1].tensor->shape[2])));
    batch_ = x->shape[1];

    Nodes initial;
    for (const Operand& state : states)
      initial.push_back(
          read(state, {b_.integer(layers * directions), batch_, initial.empty() ? output_ : hidden_}));
    std::vector<Nodes> finals(states.size());
    for (int64_t layer = 0; layer < layers; ++layer) {
      Node* outputs =
          b_.broadcast(b_.like(x, 0), {x->shape[0], batch_, b_.mul(output_, b_.integer(directions))});
      for (int64_t direction = 0; direction < directions; ++direction) {
        const int64_t number = layer * directions + direction;
        Nodes carried = {outputs};
        for (Node* all : initial) carried.push_back(slice(all, b_.integer(number)));
        carried = run_direction(x, std::span(weights).subspan(number * each, each), direction, carried);
        outputs = carried[0];
        for (size_t i = 0; i < finals.size(); ++i)
          finals[i].push_back(b_.broadcast(carried[i + 1], {b_.integer(1), batch_, initial[i]->shape[2]}));
      }
      x = drops && layer + 1 < layers ? dropped_out(tracer, outputs, call_["dropout"]) : outputs;
    }
    std::vector<Operand> results = {call_.result(x)};
    if (batch_first) results[0] = Operand::of(transpose(tracer, results[0].tensor, 0, 1));
    for (const Nodes& pieces : finals) results.push_back(call_.result(b_.concat(pieces, 0)));
    return Operand::tuple(std::move(results));
  }

 private:
  /// A tensor of the input's type, with these sizes if there are any.
  Node* read(const Operand& operand, const Shape& shape) {
    Node* value = call_.tracer.read(*tensor_of(operand));
    require((call_.tracer.is_whole || !value->is_tracked()) && value->batches == 0,
            "its derivative is not decomposed");
    is_tracked_ |= value->is_tracked();
    require(value->element >= Element::Float32 && value->element == call_.tensor("input")->element &&
                (shape.empty() || shape.size() == value->shape.size()),
            kUnknownForm);
    for (size_t d = 0; d < shape.size(); ++d) call_.tracer.unify(value->shape[d], shape[d]);
    return shape.empty() ? value : b_.view(value, shape, b_.identity_map(value->rank()));
  }

  /// From an index of one step's matrix to that of a stack of them.
  IndexMap at_step(Node* step, Node* first_column) {
    IndexMap map = b_.picking_map({0, 0, 1}, 2);
    map[0] = {step, {b_.integer(0), b_.integer(0)}};
    map[2].offset = first_column;
    return map;
  }
  Node* slice(Node* stack, Node* step) {
    return b_.view(stack, {batch_, stack->shape[2]}, at_step(step, b_.integer(0)));
  }
  Term gate(Node* all, int64_t number) {
    IndexMap map = b_.identity_map(2);
    map[1].offset = b_.mul(hidden_, b_.integer(number));
    return {b_, b_.view(all, {batch_, hidden_}, map)};
  }

  /// `carried` has the layer's outputs, and then the state.
  Nodes run_direction(Node* x, std::span<const Operand> weights, int64_t direction, const Nodes& carried) {
    Node* width = b_.mul(hidden_, b_.integer(gates_));
    require(tensor_of(weights[0])->rank() == 2, kUnknownForm);
    // A frozen weight's size is a constant, which a product needs to read it in blocks.
    Node* terms = call_.tracer.unify(x->shape[2], weights[0].tensor->shape[1]);
    Node* from_inputs = b_.matmul(b_.broadcast(x, {x->shape[0], x->shape[1], terms}),
                                  b_.transpose(read(weights[0], {width, terms})));
    Node* state_weight = b_.transpose(read(weights[1], {width, output_}));
    Node* projection =
        weights.size() % 2 == 1 ? b_.transpose(read(weights.back(), {output_, hidden_})) : nullptr;
    Node* state_bias = nullptr;
    if (weights.size() >= 4) {
      from_inputs = b_.add(from_inputs, b_.broadcast(read(weights[2], {width}), from_inputs->shape));
      state_bias = b_.broadcast(read(weights[3], {width}), {batch_, width});
    }
    return autodiff::repeat(b_, x->shape[0], carried, is_tracked_, [&](Node* turn, const Nodes& values) {
      Node* step = direction == 0 ? turn : b_.sub(b_.sub(x->shape[0], b_.integer(1)), turn);
      Node* from_state = b_.matmul(values[1], state_weight);
      if (state_bias != nullptr) from_state = b_.add(from_state, state_bias);
      Nodes next = next_state(slice(from_inputs, step), from_state, std::span(values).subspan(1));
      if (projection != nullptr) next[0] = b_.matmul(next[0], projection);
      if (batch_sizes_ != nullptr) {
        Node* going = b_.view(batch_sizes_, {}, {{step, {}}});
        Node* goes = b_.lt(b_.iota(batch_), going);
        for (size_t i = 0; i < next.size(); ++i)
          next[i] = b_.where(b_.spread(goes, next[i]->shape, {0}), next[i], values[i + 1]);
      }
      next.insert(next.begin(),
                  b_.update(values[0], next[0], at_step(step, b_.mul(output_, b_.integer(direction)))));
      return next;
    });
  }

  Nodes next_state(Node* from_input, Node* from_state, std::span<Node* const> state) {
    if (cell_ == Cell::Gru) {
      const auto both = [&](int64_t number) {
        return logistic(gate(from_state, number) + gate(from_input, number));
      };
      const Term fresh = tanh(gate(from_input, 2) + gate(from_state, 2) * both(0));
      return {((Term(b_, state[0]) - fresh) * both(1) + fresh).node};
    }
    Node* sum = b_.add(from_state, from_input);
    if (cell_ == Cell::Tanh) return {tanh(Term(b_, sum)).node};
    if (cell_ == Cell::Relu)
      return {sum->is_tracked() ? between(Term(b_, sum), 0, INFINITY).node : max(Term(b_, sum), 0).node};
    const Term memory =
        logistic(gate(sum, 1)) * Term(b_, state[1]) + logistic(gate(sum, 0)) * tanh(gate(sum, 2));
    return {(logistic(gate(sum, 3)) * tanh(memory)).node, memory.node};
  }

  const Call& call_;
  Node* const batch_sizes_;
  Builder& b_;
  const Cell cell_;
  const int64_t gates_;
  Node* batch_ = nullptr;
  Node* hidden_ = nullptr;
  Node* output_ = nullptr;
  bool is_tracked_ = false;
};

/// The overload for packed sequences has `batch_sizes` second, and no `batch_first`.
Operand run_packed(const Call& packed, Cell cell) {
  Tracer& tracer = packed.tracer;
  require(tracer.is_whole, "it takes packed sequences");
  Call call = packed;
  Node* batch_sizes = tracer.read(*tensor_of(call.arguments[1]));
  call.arguments.erase(call.arguments.begin() + 1);
  call.arguments.push_back(Operand::of(call.b.boolean(false)));
  require(!call.flag("train") ||
              call.b.decide(call.b.eq(call.number("dropout", call.b.real(0), 0), call.b.real(0))),
          "it drops out elements of packed sequences");
  const TensorRef& state = tensor_of(call["hx"].is_sequence() ? call["hx"].items.at(0) : call["hx"]);
  require(state->rank() == 3, kUnknownForm);
  Node* data = call.read("input");
  const Unpacked unpacked = unpack_steps(tracer, data, batch_sizes, batch_sizes->shape.at(0), state->shape[1],
                                         call.b.like(data, 0));
  call.arguments[0] = call.result(unpacked.steps);
  Operand results = Recurrence(call, cell, batch_sizes).run();
  const TensorRef outputs = results.items[0].tensor;
  results.items[0] =
      get_item(tracer, outputs, without_masks(tracer, *outputs, call.result(unpacked.is_inside)));
  return results;
}

Rule sequence_rule(std::string_view name, Cell cell) {
  return {name, "input hx params has_biases num_layers dropout train bidirectional batch_first",
          [=](const Call& call) {
            return call["has_biases"].is_sequence() ? run_packed(call, cell) : Recurrence(call, cell).run();
          }};
}

}  // namespace

Rules sequence_rules() {
  return in_working_type(Rules{sequence_rule("lstm", Cell::Lstm), sequence_rule("gru", Cell::Gru),
                               sequence_rule("rnn_tanh", Cell::Tanh), sequence_rule("rnn_relu", Cell::Relu)});
}

}  // namespace rushlight::lowering
