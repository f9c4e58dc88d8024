#include "lowering/rules/rule.h"

namespace rushlight::primitives {
namespace {

constexpr const char* kUnknownForm = "this form of the call is not decomposed";

/// Reads the parameters `dtype device`, from place `i` on.
std::optional<Element> options(const Call& call, size_t i) {
  const Operand& device = call.arguments[i + 1];
  require(!call.has(i + 1) || (device.is(Kind::Device | Kind::Str) && device.text == "cpu"),
          "it is not for the CPU");
  return call.element(i);
}

Shape shape_at(const Call& call, size_t i) {
  require(call.arguments[i].is_sequence(), kUnknownForm);
  Shape shape = call.integers(i);
  for (Node*& size : shape) size = call.tracer.settle(size);
  return shape;
}

Operand filled(const Call& call, const Shape& shape, const Operand& value, Element element) {
  return call.result(call.b.broadcast(convert_number(call.tracer, value, element), shape));
}

/// Like the first argument. The parameters `dtype device requires_grad memory_format` begin at place `i`.
Operand filled_like(const Call& call, const Operand& value, size_t i) {
  Node* number = convert_number(call.tracer, value, options(call, i).value_or(call.tensor(0)->element));
  return call.result_like(call.b.broadcast(number, call.tensor(0)->shape), call.arguments[i + 3]);
}

/// `empty` is `zeros`, which is one of the things that it may give.
void add_constant_rules(Rules& rules, std::string_view plain, std::string_view like, std::string_view method,
                        int64_t value) {
  rules.push_back({plain, "size... * dtype device requires_grad", Rule::kArithmetic, [=](const Call& c) {
                     return filled(c, shape_at(c, 0), Operand::of(c.b.integer(value)),
                                   options(c, 1).value_or(default_float(c.tracer)));
                   }});
  rules.push_back({like, "input * dtype device requires_grad memory_format", Rule::kArithmetic,
                   [=](const Call& c) { return filled_like(c, Operand::of(c.b.integer(value)), 1); }});
  rules.push_back(
      {method, "input size... * dtype device requires_grad", Rule::kArithmetic, [=](const Call& c) {
         return filled(c, shape_at(c, 1), Operand::of(c.b.integer(value)),
                       options(c, 2).value_or(c.tensor(0)->element));
       }});
}

Operand arange(const Call& call) {
  Builder& b = call.b;
  Node* start = call.has(1) ? call.integer(0) : b.integer(0);
  Node* step = call.has(2) ? call.integer(2) : b.integer(1);
  Node* end = call.integer(call.has(1) ? 1 : 0);
  require(b.decide(b.lt(b.integer(0), step)) && (call.has(1) || !call.has(2)), kUnknownForm);
  call.tracer.check(b.both(b.lt(start, end), b.invert(b.apply(Prim::SubOverflows, {end, start}))));
  Node* count = call.tracer.settle(b.add(b.div(b.sub(b.sub(end, start), b.integer(1)), step), b.integer(1)));
  const Element element = options(call, 3).value_or(Element::Int64);
  require(element != Element::Bool && element != Element::BFloat16, kUnknownForm);
  return call.result(b.cast(b.add(b.mul(b.iota(count), step), start), element));
}

Operand eye(const Call& call) {
  Builder& b = call.b;
  const Shape shape = {call.tracer.settle(call.integer(0)),
                       call.tracer.settle(call.integer(call.has(1) ? 1 : 0))};
  Node* on_diagonal = b.eq(b.spread(b.iota(shape[0]), shape, {0}), b.spread(b.iota(shape[1]), shape, {1}));
  return call.result(b.cast(on_diagonal, options(call, 2).value_or(default_float(call.tracer))));
}

void gather_numbers(const Operand& data, std::vector<Operand>& numbers) {
  require(data.number != nullptr || (data.is_sequence() && !data.items.empty()),
          "its data are not all numbers");
  if (data.number != nullptr) numbers.push_back(data);
  for (const Operand& item : data.items) gather_numbers(item, numbers);
}

Node* stack_numbers(const Call& call, const Operand& data, Element element) {
  if (data.number != nullptr) return convert_number(call.tracer, data, element);
  Nodes rows;
  for (const Operand& item : data.items) {
    Node* row = stack_numbers(call, item, element);
    Shape shape = row->shape;
    shape.insert(shape.begin(), call.b.integer(1));
    rows.push_back(call.b.broadcast(row, shape));
    require(shape == rows[0]->shape, "its rows differ in length");
  }
  return call.b.concat(rows, 0);
}

Operand from_numbers(const Call& call) {
  std::vector<Operand> numbers;
  gather_numbers(call.arguments[0], numbers);
  const std::optional<Element> element = options(call, 1);
  return call.result(
      stack_numbers(call, call.arguments[0], element ? *element : result_type(call.tracer, numbers)));
}

}  // namespace

Rules factory_rules() {
  using C = const Call&;
  Rules rules = {
      {"full", "size fill_value * dtype device requires_grad", Rule::kArithmetic,
       [](C c) {
         return filled(c, shape_at(c, 0), c.arguments[1],
                       options(c, 2).value_or(result_type(c.tracer, {&c.arguments[1], 1})));
       }},
      {"full_like", "input fill_value * dtype device requires_grad memory_format", Rule::kArithmetic,
       [](C c) { return filled_like(c, c.arguments[1], 2); }},
      {"new_full", "input size fill_value * dtype device requires_grad", Rule::kArithmetic,
       [](C c) {
         return filled(c, shape_at(c, 1), c.arguments[2], options(c, 3).value_or(c.tensor(0)->element));
       }},
      {"arange", "first end? step? * dtype device requires_grad", Rule::kArithmetic, arange},
      {"eye", "n m? * dtype device requires_grad", Rule::kArithmetic, eye},
      {"tensor", "data * dtype device requires_grad", Rule::kArithmetic, from_numbers},
  };
  add_constant_rules(rules, "zeros empty", "zeros_like empty_like", "new_zeros new_empty", 0);
  add_constant_rules(rules, "ones", "ones_like", "new_ones", 1);
  for (Rule& rule : rules) {
    const size_t from_end = rule.parameters.ends_with("requires_grad") ? 1 : 2;
    rule.apply = [from_end, make = rule.apply](C c) {
      Operand made = make(c);
      if (c.flag(c.arguments.size() - from_end)) c.tracer.require_grad(made.tensor);
      return made;
    };
  }
  return rules;
}

}  // namespace rushlight::primitives
