// Operators that make a tensor of no other's elements.

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

/// The dtype, if one is given. The device must be the kernel's.
std::optional<Element> options(const Call& call) {
  const Operand& device = call["device"];
  require(!call.has("device") || call.tracer.is_here(device), "it is for another device");
  return call.element("dtype");
}

Shape shape_given(const Call& call) {
  require(call["size"].is_sequence(), kUnknownForm);
  Shape shape = call.integers("size");
  for (Node*& size : shape) size = call.tracer.settle(size);
  return shape;
}

Operand filled(const Call& call, const Operand& value, Element otherwise) {
  const Shape shape = shape_given(call);
  return call.result(
      call.b.broadcast(convert_number(call.tracer, value, options(call).value_or(otherwise)), shape));
}

Operand filled_like(const Call& call, const Operand& value) {
  Node* number = convert_number(call.tracer, value, options(call).value_or(call.tensor("input")->element));
  return call.result_like(call.b.broadcast(number, call.tensor("input")->shape), call["memory_format"]);
}

/// The rules of `zeros`, `zeros_like` and `new_zeros`, or of such a three.
void add_constant_rules(Rules& rules, std::string_view plain, std::string_view like, std::string_view method,
                        int64_t value) {
  const auto number = [=](const Call& c) { return Operand::of(c.b.integer(value)); };
  rules.push_back({plain, "size... * dtype device requires_grad",
                   [=](const Call& c) { return filled(c, number(c), default_float(c.tracer)); }});
  rules.push_back({like, "input * dtype device requires_grad memory_format",
                   [=](const Call& c) { return filled_like(c, number(c)); }});
  rules.push_back({method, "input size... * dtype device requires_grad",
                   [=](const Call& c) { return filled(c, number(c), c.tensor("input")->element); }});
}

Operand arange(const Call& call) {
  Builder& b = call.b;
  Node* start = call.has("end") ? call.integer("first") : b.integer(0);
  Node* step = call.has("step") ? call.integer("step") : b.integer(1);
  Node* end = call.integer(call.has("end") ? "end" : "first");
  require(b.decide(b.lt(b.integer(0), step)) && (call.has("end") || !call.has("step")), kUnknownForm);
  call.tracer.check(b.both(b.lt(start, end), b.invert(b.apply(Prim::SubOverflows, {end, start}))),
                    Status::RarePath);
  Node* count = call.tracer.settle(b.add(b.div(b.sub(b.sub(end, start), b.integer(1)), step), b.integer(1)));
  const Element element = options(call).value_or(Element::Int64);
  require(element != Element::Bool && element != Element::BFloat16, kUnknownForm);
  return call.result(b.cast(b.add(b.mul(b.iota(count), step), start), element));
}

Operand eye(const Call& call) {
  Builder& b = call.b;
  const Shape shape = {call.tracer.settle(call.integer("n")),
                       call.tracer.settle(call.integer(call.has("m") ? "m" : "n"))};
  Node* on_diagonal = b.eq(b.spread(b.iota(shape[0]), shape, {0}), b.spread(b.iota(shape[1]), shape, {1}));
  return call.result(b.cast(on_diagonal, options(call).value_or(default_float(call.tracer))));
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
  gather_numbers(call["data"], numbers);
  const std::optional<Element> element = options(call);
  return call.result(
      stack_numbers(call, call["data"], element ? *element : result_type(call.tracer, numbers)));
}

}  // namespace

Rules factory_rules() {
  using C = const Call&;
  Rules rules = {
      {"full", "size fill_value * dtype device requires_grad",
       [](C c) { return filled(c, c["fill_value"], result_type(c.tracer, {&c["fill_value"], 1})); }},
      {"full_like", "input fill_value * dtype device requires_grad memory_format",
       [](C c) { return filled_like(c, c["fill_value"]); }},
      {"new_full", "input size fill_value * dtype device requires_grad",
       [](C c) { return filled(c, c["fill_value"], c.tensor("input")->element); }},
      {"arange", "first end? step? * dtype device requires_grad", arange},
      {"eye", "n m? * dtype device requires_grad", eye},
      {"tensor", "data * dtype device requires_grad", from_numbers},
  };
  add_constant_rules(rules, "zeros", "zeros_like", "new_zeros", 0);
  add_constant_rules(rules, "ones", "ones_like", "new_ones", 1);
  // Zeros are one of the things that `empty` may give.
  add_constant_rules(rules, "empty", "empty_like", "new_empty", 0);
  for (Rule& rule : rules) {
    rule.apply = [make = rule.apply](C c) {
      Operand made = make(c);
      if (c.flag("requires_grad")) c.tracer.require_grad(made.tensor);
      return made;
    };
  }
  return rules;
}

}  // namespace rushlight::lowering
