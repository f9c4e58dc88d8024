// Operators that make each element of a fixed number of random words.

#include <numbers>

#include "lowering/rules/drawing.h"
#include "lowering/rules/term.h"
#include "primitives/control.h"
#include "primitives/float_format.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

/// Gives the elements for a tensor that has only a dtype and a layout so far.
using Filler = std::function<Node*(const Call&, const TensorRef&)>;

Term setting(const Call& call, std::string_view name, double otherwise) {
  return {call.b, call.number(name, call.b.real(0), otherwise)};
}

void check_value(const Call& call, Term holds) { call.tracer.check(holds.node, Status::BadValue); }

void require_floats(const Call& call, const TensorRef& tensor) {
  require(is_float(tensor->element), "it is decomposed for floats only");
  require(!is_narrow_float(tensor->element) || call.tracer.is_whole,
          "versions of torch draw floats of 16 bits differently");
}

Term uniform_doubles(const Call& call, const TensorRef& tensor) {
  return {call.b, draw_for(call.tracer, call["generator"], tensor, uniform_sampler(Element::Float64))};
}

Term unit_uniform(const Call& call, const TensorRef& tensor) {
  require_floats(call, tensor);
  return {call.b,
          draw_for(call.tracer, call["generator"], tensor, uniform_sampler(working_type(tensor->element)))};
}

/// What has been rounded up to the end of the range becomes its start.
Node* wrapped_round(Builder& b, Term value, Term low, Term high, Element element) {
  Node* rounded = b.cast(value.node, element);
  return b.where(b.eq(rounded, b.cast(high.node, element)), b.cast(low.node, element), rounded);
}

Node* unit(const Call& call, const TensorRef& tensor) {
  const Term value = unit_uniform(call, tensor);
  if (!is_narrow_float(tensor->element)) return value.node;
  return wrapped_round(call.b, value, like(value, 0), like(value, 1), tensor->element);
}

Node* uniform(const Call& call, const TensorRef& tensor) {
  const Term low = setting(call, "from", 0);
  const Term high = setting(call, "to", 1);
  require_floats(call, tensor);
  const double largest = format_of(tensor->element).largest();
  check_value(call, (-largest <= low) & (low <= high) & (high <= largest) & (high - low <= largest));
  const Term share = unit_uniform(call, tensor);
  return wrapped_round(call.b, share * (like(share, high) - like(share, low)) + like(share, low), low, high,
                       tensor->element);
}

Node* normal_for(const Call& call, const TensorRef& tensor, Term mean, Term deviation) {
  constexpr int64_t kFewestInBlocks = 16;
  Builder& b = call.b;
  require_floats(call, tensor);
  require(!tensor->loose, "how it draws depends on the path taken");
  check_value(call, deviation >= 0);
  const bool contiguous = is_contiguous(b, *tensor);
  return draw_for(call.tracer, call["generator"], tensor, [&](Twister& twister, Amount amount) {
    const Twister before = twister;
    const auto by_method = [&](bool in_blocks) {
      twister = before;
      const Term standard(b,
                          part_of(b,
                                  in_blocks ? twister.normal_in_blocks(working_type(tensor->element), amount)
                                            : twister.normal_in_pairs(amount),
                                  b.integer(0), amount.room));
      return twister.after(
          {b.cast((standard * like(standard, deviation) + like(standard, mean)).node, tensor->element)});
    };
    const bool may_be_long =
        contiguous && !(amount.room->is_constant() && amount.room->hint < kFewestInBlocks);
    Node* is_long = may_be_long ? b.le(b.integer(kFewestInBlocks), amount.count) : b.boolean(false);
    // A library has the code for both, where a guard would double all of its method.
    if (is_long->invariant && !call.tracer.is_whole) is_long = b.boolean(b.decide(is_long));
    const Nodes results =
        branch(b, is_long, [&] { return by_method(true); }, [&] { return by_method(false); });
    twister.resume(results);
    return results[0];
  });
}

Node* randn(const Call& call, const TensorRef& tensor) {
  return normal_for(call, tensor, {call.b, call.b.real(0)}, {call.b, call.b.real(1)});
}

Node* normal(const Call& call, const TensorRef& tensor) {
  return normal_for(call, tensor, setting(call, "mean", 0), setting(call, "std", 1));
}

/// Int64s of random bits: 64 where the scalar `is_wide` holds, and else 32.
Term random_bits(const Call& call, const TensorRef& tensor, Node* is_wide) {
  Builder& b = call.b;
  return {b, draw_for(call.tracer, call["generator"], tensor, [&](Twister& twister, Amount amount) {
            Node* step = b.where(is_wide, b.integer(2), b.integer(1));
            Node* words = twister.words(
                {b.mul(amount.count, step), b.mul(amount.room, step->is_constant() ? step : b.integer(2))});
            const auto word = [&](Node* first) {
              return Term(b, b.cast(part_of(b, words, first, amount.room, step), Element::Int64));
            };
            const Term low = word(b.sub(step, b.integer(1))) & UINT32_MAX;
            return where({b, is_wide}, apply(Prim::ShiftLeft, word(b.integer(0)), 32) | low, low).node;
          })};
}

/// Of `bits` taken as unsigned, by a positive int.
Term unsigned_remainder(Term bits, Term divisor) {
  Builder& b = *bits.builder;
  const Term half =
      apply(Prim::Rem, apply(Prim::ShiftRight, bits, 1) & Term(b, b.integer(INT64_MAX)), divisor);
  const Term excess = half - (divisor - half) + (bits & 1);
  return where(excess < 0, excess + divisor, excess);
}

/// The greatest int up to which the type holds them all.
int64_t highest_int(Element element) {
  if (!is_float(element)) return element == Element::Bool ? 1 : identity_of(Prim::Min, element);
  return format_of(element).highest_int();
}

Node* integers_between(const Call& call, const TensorRef& tensor, Node* from, Node* to) {
  constexpr double kWideRange = 1 << 28;
  Builder& b = call.b;
  const Element element = tensor->element;
  const Term low(b, from);
  const Term high(b, to);
  const Term highest(b, b.integer(highest_int(element)));
  const Term lowest = is_float(element) ? -highest : is_signed_int(element) ? ~highest : like(highest, 0);
  check_value(call, low < high);
  call.tracer.check(((lowest <= low) & (high - 1 <= highest) & ~apply(Prim::SubOverflows, high, low)).node,
                    is_float(element) || element == Element::Int64 ? Status::RarePath : Status::BadValue);
  const Term range = high - low;
  Node* is_wide = (range >= kWideRange).node;
  if (is_wide->invariant && !call.tracer.is_whole) is_wide = b.boolean(b.decide(is_wide));
  const Term bits = random_bits(call, tensor, is_wide);
  const Term offset = is_wide->equals(0) ? apply(Prim::Rem, bits, range) : unsigned_remainder(bits, range);
  return b.cast((offset + low).node, element);
}

/// `random_()`, `random_(to)` or `random_(from, to)`.
Node* any_integers(const Call& call, const TensorRef& tensor) {
  Builder& b = call.b;
  const Element element = tensor->element;
  Nodes ends = call.has("ends") ? call.integers("ends") : Nodes();
  if (call.has("to")) ends.push_back(call.integer("to"));
  require(ends.size() <= 2, kUnknownForm);
  if (!ends.empty())
    return integers_between(call, tensor, ends.size() == 2 ? ends[0] : b.integer(0), ends.back());
  const Term bits = random_bits(call, tensor, b.boolean(info(element).bytes == 8));
  const Term highest(b, b.integer(highest_int(element)));
  return b.cast((is_float(element) ? unsigned_remainder(bits, highest + 1) : bits & highest).node, element);
}

Node* exponential(const Call& call, const TensorRef& tensor) {
  require_floats(call, tensor);
  const Term rate = setting(call, "lambd", 1);
  check_value(call, rate > 0);
  return (1 / rate * Term(call.b, draw_exponential(call.tracer, call["generator"], tensor))).node;
}

Node* cauchy(const Call& call, const TensorRef& tensor) {
  require_floats(call, tensor);
  const Term scale = setting(call, "sigma", 1);
  check_value(call, scale > 0);
  return (setting(call, "median", 0) + scale * tan(std::numbers::pi * (uniform_doubles(call, tensor) - 0.5)))
      .node;
}

Node* geometric(const Call& call, const TensorRef& tensor) {
  require(tensor->element != Element::Bool, kUnknownForm);
  const Term chance = setting(call, "p", 0);
  check_value(call, (0 < chance) & (chance < 1));
  return ceil(log(uniform_doubles(call, tensor)) / log1p(-chance)).node;
}

Node* log_normal(const Call& call, const TensorRef& tensor) {
  require_floats(call, tensor);
  const Term deviation = setting(call, "std", 2);
  check_value(call, deviation > 0);
  const Term standard(call.b, draw_for(call.tracer, call["generator"], tensor, &Twister::normal_in_pairs));
  return exp(standard * deviation + setting(call, "mean", 1)).node;
}

Node* bernoulli_of(const Call& call, const TensorRef& tensor, std::string_view name) {
  Builder& b = call.b;
  if (call[name].kind != Kind::Tensor) {
    const Term chance = setting(call, name, 0.5);
    check_value(call, (0 <= chance) & (chance <= 1));
    return draw_bernoulli(call.tracer, call["generator"], tensor, chance.node);
  }
  Node* given = plain_of(call.read_floats(name));
  const Term chances(b, b.cast(given, working_type(given->element)));
  check_value(call, (0 <= chances) & (chances <= 1));
  return b.lt(draw_for(call.tracer, call["generator"], tensor, uniform_sampler(chances.node->element)),
              call.tracer.stretch(chances.node, tensor->shape));
}

/// A new tensor's dtype and layout.
TensorRef blank(Builder& b, Element element, const Shape& shape, const Order& order) {
  return std::make_shared<Tensor>(
      Tensor{.element = element, .shape = shape, .strides = dense_strides(b, shape, order)});
}

Operand filled(const Call& call, const TensorRef& tensor, const Filler& fill) {
  return call.strided_result(call.b.cast(fill(call, tensor), tensor->element), tensor->strides);
}

/// What the factory `empty` or `empty_like` gives for the call's options, filled.
Operand made_by(const Call& call, std::string_view factory, const Operand& first, const Filler& fill,
                const Operand& usual_dtype = {}) {
  require(!call.has("layout") || call["layout"].text == "strided", kUnknownForm);
  Spelling spelling{
      factory, {first, call.has("dtype") ? call["dtype"] : usual_dtype, call["device"]}, {"dtype", "device"}};
  if (factory == "empty_like") {
    spelling.arguments.push_back(call["memory_format"]);
    spelling.keywords.emplace_back("memory_format");
  }
  Operand made = filled(call, decompose(call.tracer, spelling).tensor, fill);
  if (call.flag("requires_grad")) call.tracer.require_grad(made.tensor);
  return made;
}

Filler integers_from(const Operand& low, const Operand& high) {
  return [&](const Call& call, const TensorRef& tensor) {
    return integers_between(call, tensor, low.kind == Kind::None ? call.b.integer(0) : integer_of(low),
                            integer_of(high));
  };
}

/// Where a call leaves `low` out, what it gives by position is bound one place too early.
Operand randint(const Call& call) {
  const Operand none;
  const bool has_low = call.has("high") && call.has("size");
  require(call.has("high") || call.has("size"), kUnknownForm);
  return made_by(call, "empty", call[call.has("size") ? "size" : "high"],
                 has_low ? integers_from(call["low"], call["high"]) : integers_from(none, call["low"]),
                 Operand::of(Kind::Dtype, "int64"));
}

Operand randint_like(const Call& call) {
  const Operand none;
  return made_by(
      call, "empty_like", call["input"],
      call.has("high") ? integers_from(call["low"], call["high"]) : integers_from(none, call["low"]));
}

/// `torch.normal`, whose mean and deviation may each be a tensor. Their derivatives are 0.
Operand normal_around(const Call& call) {
  Builder& b = call.b;
  if (call.has("size")) return made_by(call, "empty", call["size"], normal);
  require(!call.has("dtype") && !call.has("device") && !call.has("layout") && !call.has("requires_grad"),
          kUnknownForm);
  const bool has_means = call["mean"].kind == Kind::Tensor;
  const bool has_deviations = call["std"].kind == Kind::Tensor;
  const TensorRef& model = call.tensor(has_means ? "mean" : "std");
  const Shape shape =
      has_deviations ? call.tracer.broadcast_shapes(model->shape, call.tensor("std")->shape) : model->shape;
  const auto each = [&](std::string_view name) {
    require(call.tensor(name)->element == model->element, "its dtypes differ");
    return Term(b, call.tracer.stretch(plain_of(call.read_floats(name)), shape));
  };
  if (has_deviations) check_value(call, each("std") >= 0);
  Term value(
      b, normal_for(call, blank(b, model->element, shape, row_major_order(static_cast<int>(shape.size()))),
                    {b, b.real(0)}, has_deviations ? Term(b, b.real(1)) : setting(call, "std", 1)));
  if (has_deviations) value = value * each("std");
  return call.result((value + (has_means ? each("mean") : like(value, setting(call, "mean", 0)))).node);
}

Operand bernoulli(const Call& call) {
  const Tensor& input = *call.tensor("input");
  require(call["p"].kind != Kind::Tensor, kUnknownForm);
  // Autograd records it even so.
  if (call.has("p")) call.read("input");
  return filled(call, blank(call.b, input.element, input.shape, row_major_order(input.rank())),
                [](const Call& c, const TensorRef& tensor) {
                  return bernoulli_of(c, tensor, c.has("p") ? "p" : "input");
                });
}

Rule in_place(std::string_view name, std::string_view parameters, const Filler& fill) {
  return {name, parameters, [=](const Call& call) {
            const TensorRef& tensor = call.tensor("input");
            call.tracer.write(tensor, call.b.cast(fill(call, tensor), tensor->element));
            return call["input"];
          }};
}

}  // namespace

Rules random_rules() {
  using C = const Call&;
  constexpr std::string_view kOfSize = "size... * generator dtype layout device requires_grad";
  constexpr std::string_view kLike = "input * generator dtype layout device requires_grad memory_format";
  return {
      {"rand", kOfSize, [](C c) { return made_by(c, "empty", c["size"], unit); }},
      {"randn", kOfSize, [](C c) { return made_by(c, "empty", c["size"], randn); }},
      {"rand_like", kLike, [](C c) { return made_by(c, "empty_like", c["input"], unit); }},
      {"randn_like", kLike, [](C c) { return made_by(c, "empty_like", c["input"], randn); }},
      {"randint", "low? high? size? * generator dtype layout device requires_grad", randint},
      {"randint_like", "input low? high? * generator dtype layout device requires_grad memory_format",
       randint_like},
      {"normal", "mean std? size? * generator dtype layout device requires_grad", normal_around},
      {"bernoulli", "input p? * generator", bernoulli},
      in_place("bernoulli_", "input p? * generator",
               [](C c, const TensorRef& tensor) { return bernoulli_of(c, tensor, "p"); }),
      in_place("cauchy_", "input median? sigma? * generator", cauchy),
      in_place("exponential_", "input lambd? * generator", exponential),
      in_place("geometric_", "input p * generator", geometric),
      in_place("log_normal_", "input mean? std? * generator", log_normal),
      in_place("normal_", "input mean? std? * generator", normal),
      in_place("random_", "input ends...? * to generator", any_integers),
      in_place("uniform_", "input from? to? * generator", uniform),
  };
}

}  // namespace rushlight::lowering
