// Operators that make a tensor of no other's elements.

#include <array>

#include "lowering/rules/rule.h"
#include "primitives/float_format.h"

namespace rushlight::lowering {
namespace {

/// Eager takes no tensor that requires grad for a number.
Node* fill_value(const Call& call, const Operand& value, Element otherwise) {
  require(!value.tensor || !call.tracer.requires_grad(*value.tensor), kUnknownForm);
  return convert_number(call.tracer, value, factory_element(call).value_or(otherwise));
}

Operand filled(const Call& call, const Operand& value, Element otherwise) {
  require(call["size"].is_sequence(), kUnknownForm);
  Shape shape = call.integers("size");
  // In a region only a slice can be empty.
  std::vector<int> empty;
  for (int d = 0; d < std::ssize(shape); ++d) {
    if (shape[d]->equals(0) && !call.tracer.is_whole) shape[empty.emplace_back(d)] = call.b.integer(1);
    shape[d] = call.tracer.settle(shape[d]);
  }
  Operand made = call.result(call.b.broadcast(fill_value(call, value, otherwise), shape));
  for (const int d : empty)
    made.tensor = narrow(call.tracer, made.tensor, d, call.b.integer(0), call.b.integer(0));
  return made;
}

Operand filled_like(const Call& call, const Operand& value) {
  Node* number = fill_value(call, value, call.tensor("input")->element);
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

/// How many ints there are from `start` up or down to `end`.
Node* count_ints(const Call& call, Node* start, Node* end, Node* step) {
  Builder& b = call.b;
  if (b.decide(b.lt(step, b.integer(0)))) return count_ints(call, end, start, b.sub(b.integer(0), step));
  call.tracer.check(b.both(b.lt(b.integer(0), step), b.le(start, end)), Status::BadValue);
  call.tracer.check(b.invert(b.apply(Prim::SubOverflows, {end, start})), Status::Overflow);
  Node* distance = b.sub(end, start);
  if (step->equals(1)) return distance;
  return b.add(b.div(distance, step),
               b.cast(b.ne(b.apply(Prim::Rem, {distance, step}), b.integer(0)), Element::Int64));
}

Operand arange(const Call& call) {
  constexpr double kLongest = 0x1p48;
  Builder& b = call.b;
  require(call.has("end") || (call.has("start") && !call.has("step")), kUnknownForm);
  const bool has_both = call.has("start") && call.has("end");
  std::array given = {has_both ? call["start"] : Operand::of(b.integer(0)),
                      call[call.has("end") ? "end" : "start"],
                      call.has("step") ? call["step"] : Operand::of(b.integer(1))};
  for (Operand& one : given) {
    if (one.tensor && one.tensor->rank() == 0 && !call.tracer.requires_grad(*one.tensor))
      one = item_of(call.tracer, one.tensor);
    require(one.is(Kind::Int | Kind::Float) && !one.maybe_int, kUnknownForm);
  }
  const bool has_float = std::ranges::count(given, Kind::Float, &Operand::kind) > 0;
  const Element element =
      factory_element(call).value_or(has_float ? default_float(call.tracer) : Element::Int64);
  require(element != Element::Bool && (is_float(element) || !has_float), kUnknownForm);
  const auto number = [&](int i) {
    return b.cast(given[i].number, has_float ? Element::Float64 : Element::Int64);
  };
  if (is_narrow_float(element)) {
    // What eager rounds to follows from the width of its vectors, unless nothing needs rounding.
    Node* reach = b.max(b.apply(Prim::Abs, {number(0)}), b.apply(Prim::Abs, {number(1)}));
    Node* is_exact = b.le(reach, b.cast(b.integer(format_of(element).highest_int()), reach->element));
    call.leave_to_eager_unless(b.both(is_exact, b.boolean(!has_float)));
  }
  Node* count = nullptr;
  if (has_float) {
    Node* steps = b.div(b.sub(number(1), number(0)), number(2));
    call.tracer.check(b.both(b.le(b.real(0), steps), b.lt(steps, b.real(kLongest))), Status::BadValue);
    count = b.cast(b.apply(Prim::Ceil, {steps}), Element::Int64);
  } else {
    count = count_ints(call, number(0), number(1), number(2));
  }
  Node* places = b.cast(b.iota(call.tracer.settle(count)), number(0)->element);
  return call.result(b.cast(b.add(b.mul(places, number(2)), number(0)), element));
}

/// Each half is counted from its own end, so that both ends are exact.
Node* evenly_spaced(const Call& call, Element element) {
  Builder& b = call.b;
  Node* count = call.tracer.settle(call.integer("steps"));
  const auto end_of = [&](std::string_view name) {
    return plain_of(convert_number(call.tracer, call[name], element));
  };
  Node* last = b.sub(count, b.integer(1));
  Node* step = b.div(b.sub(end_of("end"), end_of("start")), b.cast(b.max(last, b.integer(1)), element));
  Node* places = b.iota(count);
  Node* is_early = b.lt(places, b.max(b.div(count, b.integer(2)), b.integer(1)));
  return b.apply(Prim::MulAdd, {step, b.cast(b.where(is_early, places, b.sub(places, last)), element),
                                b.where(is_early, end_of("start"), end_of("end"))});
}

Element spaced_element(const Call& call) {
  const Element element = factory_element(call).value_or(default_float(call.tracer));
  require(element >= Element::Float32, "it is decomposed for float32 and float64 only");
  for (const Operand& end : {call["start"], call["end"]})
    require(!end.tensor || !call.tracer.requires_grad(*end.tensor), "its derivative is not decomposed");
  return element;
}

Operand logspace(const Call& call) {
  Node* powers = call.b.apply(
      Prim::Pow, {call.number("base", call.b.real(0), 10), evenly_spaced(call, Element::Float64)});
  return call.result(call.b.cast(powers, spaced_element(call)));
}

Operand eye(const Call& call) {
  Builder& b = call.b;
  const Shape shape = {call.tracer.settle(call.integer("n")),
                       call.tracer.settle(call.integer(call.has("m") ? "m" : "n"))};
  Node* on_diagonal = b.eq(b.spread(b.iota(shape[0]), shape, {0}), b.spread(b.iota(shape[1]), shape, {1}));
  return call.result(b.cast(on_diagonal, factory_element(call).value_or(default_float(call.tracer))));
}

/// The dtype that the data call for. A tensor among them counts as much as a number does.
Element element_of_data(const Call& call, const Operand& data) {
  if (data.tensor) return data.tensor->element;
  if (data.number != nullptr) return result_type(call.tracer, {&data, 1});
  require(data.is_sequence(), "its data are not all numbers");
  Element element = data.items.empty() ? default_float(call.tracer) : Element::Bool;
  for (const Operand& item : data.items) element = promote(element, element_of_data(call, item));
  return element;
}

Node* stack_numbers(const Call& call, const Operand& data, Element element) {
  if (data.tensor) {
    require(!call.tracer.requires_grad(*data.tensor) || call.tracer.is_whole, "eager warns of this form");
    return convert_number(call.tracer, item_of(call.tracer, data.tensor), element);
  }
  if (data.number != nullptr) return convert_number(call.tracer, data, element);
  require(data.is_sequence(), "its data are not all numbers");
  if (data.items.empty())
    return call.b.broadcast(call.b.constant(element, 0), {call.tracer.settle(call.b.integer(0))});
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

Operand from_data(const Call& call) {
  const std::optional<Element> given = factory_element(call);
  const Element element = given ? *given : element_of_data(call, call["data"]);
  if (call["data"].is_sequence() && call["data"].items.empty() && !call.tracer.is_whole) {
    Node* zero = call.b.integer(0);
    const Operand one = call.result(call.b.broadcast(call.b.constant(element, 0), {call.b.integer(1)}));
    return Operand::of(narrow(call.tracer, one.tensor, 0, zero, zero));
  }
  if (!call["data"].tensor) return call.result(stack_numbers(call, call["data"], element));
  require(call.tracer.is_whole, "eager warns of this form");
  return call.result_like(call.b.cast(call.tracer.read(*detach(call.tracer, call.tensor("data"))), element));
}

Operand as_tensor(const Call& call) {
  if (!call["data"].tensor) return from_data(call);
  factory_element(call);
  return decompose(call.tracer, {"to", {call["data"], {}, call["dtype"]}});
}

/// `x.new(2, 3)` and `x.new(y.shape)` take sizes, and `x.new([2, 3])` takes data.
Operand legacy_new(const Call& call) {
  Operand data = call["data"];
  const bool is_size = data.kind == Kind::Int || (data.type != nullptr && data.type->name == "torch.Size");
  require(data.kind == Kind::Int || (data.is_sequence() && !call.has("sizes")), kUnknownForm);
  if (data.kind == Kind::Int) {
    data = Operand::tuple({data});
    for (Node* size : call.has("sizes") ? call.integers("sizes") : Nodes())
      data.items.push_back(Operand::of(size));
  }
  return decompose(call.tracer,
                   {is_size ? "new_empty" : "new_tensor", {call["input"], data, call["device"]}, {"device"}});
}

}  // namespace

std::optional<Element> factory_element(const Call& call) {
  const Operand& device = call["device"];
  require(!call.has("device") || call.tracer.is_here(device), "it is for another device");
  return call.element("dtype");
}

Rules as_factories(Rules rules) {
  for (Rule& rule : rules) {
    rule.apply = [make = rule.apply](const Call& call) {
      Operand made = make(call);
      if (call.flag("requires_grad")) call.tracer.require_grad(made.tensor);
      return made;
    };
  }
  return rules;
}

Rules factory_rules() {
  using C = const Call&;
  Rules rules = {
      {"full", "size fill_value * dtype device requires_grad",
       [](C c) {
         const Operand number =
             c["fill_value"].tensor ? item_of(c.tracer, c.tensor("fill_value")) : c["fill_value"];
         return filled(c, c["fill_value"], result_type(c.tracer, {&number, 1}));
       }},
      {"full_like", "input fill_value * dtype device requires_grad memory_format",
       [](C c) { return filled_like(c, c["fill_value"]); }},
      {"new_full", "input size fill_value * dtype device requires_grad",
       [](C c) { return filled(c, c["fill_value"], c.tensor("input")->element); }},
      {"arange", "start? end? step? * dtype device requires_grad", arange},
      {"eye", "n m? * dtype device requires_grad", eye},
      {"tensor", "data * dtype device requires_grad", from_data},
      {"scalar_tensor", "s * dtype device requires_grad",
       [](C c) {
         return c.result(plain_of(
             convert_number(c.tracer, c["s"], factory_element(c).value_or(default_float(c.tracer)))));
       }},
      {"linspace", "start end steps * dtype device requires_grad",
       [](C c) { return c.result(evenly_spaced(c, spaced_element(c))); }},
      {"logspace", "start end steps base? * dtype device requires_grad", logspace},
  };
  add_constant_rules(rules, "zeros", "zeros_like", "new_zeros", 0);
  add_constant_rules(rules, "ones", "ones_like", "new_ones", 1);
  // Zeros are one of the things that `empty` may give.
  add_constant_rules(rules, "empty", "empty_like", "new_empty", 0);
  rules = as_factories(std::move(rules));
  rules.push_back({"new", "input data? sizes...? * device", legacy_new});
  rules.push_back({"new_tensor", "input data * dtype device requires_grad", [](C c) {
                     const Operand dtype =
                         c.has("dtype") ? c["dtype"] : get_attribute(c.tracer, c.tensor("input"), "dtype");
                     return decompose(c.tracer, {"tensor",
                                                 {c["data"], dtype, c["device"], c["requires_grad"]},
                                                 {"dtype", "device", "requires_grad"}});
                   }});
  rules.push_back({"as_tensor", "data dtype? device?", as_tensor});
  return rules;
}

}  // namespace rushlight::lowering
