// Dropout, and the operators that keep a layer's weights within a norm.

#include "lowering/rules/drawing.h"
#include "lowering/rules/gathering.h"
#include "lowering/rules/leaves.h"
#include "lowering/rules/term.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

using formula::Term;

struct Dropout {
  /// It drops whole channels.
  bool of_features = false;
  /// It keeps the mean and the variance of what SELU gives.
  bool is_alpha = false;
  bool in_place = false;
};

/// The layout of the noise.
TensorRef noise_for(Builder& b, const TensorRef& input, bool of_features) {
  if (!of_features) return laid_out(input->shape, strides_like(b, input));
  require(input->rank() >= 2, kUnknownForm);
  Shape shape(input->rank(), b.integer(1));
  std::copy_n(input->shape.begin(), 2, shape.begin());
  return laid_out(shape, dense_strides(b, shape, row_major_order(input->rank())));
}

Term chance_to_drop(const Call& call) {
  const Term chance(call.b, call.number("p", call.b.real(0), 0));
  call.tracer.check(((0 <= chance) & (chance <= 1)).node, Status::BadValue);
  return chance;
}

Operand dropout(const Call& call, Dropout form) {
  constexpr double kSaturation = 1.7580993408473766;
  Builder& b = call.b;
  const Operators op{call.tracer};
  const TensorRef& input = call.tensor("input");
  const Term chance = chance_to_drop(call);
  if (!call.flag("train") || b.decide((chance == 0).node)) return Operand::of(input);
  require(is_float(input->element), "it is decomposed for floats only");
  const std::string_view multiply = form.in_place ? "mul_" : "mul";
  if (b.decide((chance == 1).node)) return op(multiply, call["input"], Operand::of(b.real(0)));

  const TensorRef layout = noise_for(b, input, form.of_features);
  const Term kept(b, b.cast(draw_bernoulli(call.tracer, {}, layout, (1 - chance).node), input->element));
  const auto noise = [&](Term value) {
    // It is no result of the operator's, so it has no history.
    call.tracer.reads.clear();
    return call.strided_result(value.node, layout->strides);
  };
  if (!form.is_alpha) {
    const Term wide(b, b.cast(kept.node, working_type(input->element)));
    return op(multiply, call["input"], noise(like(kept, wide * (1 / like(wide, 1 - chance)))));
  }
  const Term gain = 1 / sqrt((kSaturation * kSaturation * chance + 1) * (1 - chance));
  const Operand shift =
      noise((kept - 1) * like(kept, kSaturation * gain) + like(kept, kSaturation * gain * chance));
  return op("add_", op(multiply, call["input"], noise(kept * like(kept, gain))), shift);
}

Operand native_dropout(const Call& call) {
  Builder& b = call.b;
  const Term x(b, call.read_floats("input"));
  const TensorRef layout = noise_for(b, call.tensor("input"), /*of_features=*/false);
  if (!call.flag("train", true))
    return Operand::tuple(
        {call.result_like(x.node), call.result_like(b.broadcast(b.boolean(true), x.node->shape))});
  const Term chance = 1 - chance_to_drop(call);
  const Term kept(b, draw_bernoulli(call.tracer, {}, layout, chance.node));
  const Term scale = like(x, where(chance == 0, 0, 1 / chance));
  return Operand::tuple({call.result_like((x * like(x, kept) * scale).node), call.result_like(kept.node)});
}

/// Only the elements that are not positive draw a slope, each in its turn.
Node* random_slopes(const Call& call, Node* x, Term low, Term high) {
  Builder& b = call.b;
  require(std::ranges::all_of(x->shape, &Node::invariant) && x->batches == 0, kUnknownForm);
  const Shape flat = {b.product(x->shape)};
  const Term draws = Term(b, b.reshape(x, flat)) <= 0;
  Node* counts = b.scan(Prim::Add, b.cast(draws.node, Element::Int64), 0);
  return draw(call.tracer, call["generator"], x->shape, row_major_order(x->rank()),
              [&](Twister& twister, Amount all) {
                Node* drawn = twister.uniform(Element::Float64,
                                              {item_at(b, counts, b.sub(flat[0], b.integer(1))), all.room});
                const Term share(b, b.gather(drawn, flat, {max(Term(b, counts) - 1, 0).node}));
                return b.cast(where(draws, share * (high - low) + low, 1).node, x->element);
              });
}

Operand rrelu(const Call& call, bool in_place) {
  Builder& b = call.b;
  const Term low(b, call.number("lower", b.real(0), 1.0 / 8));
  const Term high(b, call.number("upper", b.real(0), 1.0 / 3));
  call.tracer.check(((low <= high) & ~is_infinite(low) & ~is_infinite(high)).node, Status::BadValue);
  require(is_contiguous(b, *call.tensor("input")), "its input is not contiguous");
  const Term x(b, call.read_floats("input"));
  const Term value = call.flag("training") ? x * Term(b, random_slopes(call, plain_of(x.node), low, high))
                                           : where(x > 0, x, x * like(x, (low + high) / 2));
  if (!in_place) return call.result(value.node);
  call.tracer.write(call.tensor("input"), value.node);
  return call["input"];
}

/// The norm of each slice of `x` along an axis, with the other dimensions kept as ones.
Operand norms_of_slices(const Call& call, const Operand& x, const Operand& order, int axis) {
  Builder& b = call.b;
  const Operators op{call.tracer};
  std::vector<Operand> others;
  for (int d = 0; d < tensor_of(x)->rank(); ++d) {
    if (d != axis) others.push_back(Operand::of(b.integer(d)));
  }
  if (others.empty()) {
    require(b.decide(b.ne(b.cast(order.number, Element::Float64), b.real(0))), kUnknownForm);
    return op("abs", x);
  }
  return op("linalg_vector_norm", x, order, Operand::tuple(others), Operand::of(b.boolean(true)));
}

/// A `dim` of -1 stands for none.
Operand norm_except(const Call& call, const Operand& order) {
  if (call.has("dim") && call.b.fix(call.integer("dim")) == -1)
    return Operators{call.tracer}("linalg_vector_norm", call["v"], order);
  require(is_contiguous(call.b, *call.tensor("v")) || call.tracer.is_whole, "its input is not contiguous");
  return norms_of_slices(call, call["v"], order, call.axis("dim", call.tensor("v")->rank()));
}

Operand weight_norm(const Call& call) {
  const Operators op{call.tracer};
  require(call.tensor("v")->element == call.tensor("g")->element, "its dtypes differ");
  return op("mul", call["v"], op("div", call["g"], norm_except(call, Operand::of(call.b.integer(2)))));
}

/// What brings each norm down to the limit.
Term shrinking(Term norms, Term limit) { return where(norms > limit, limit / (norms + 1e-7), 1); }

Operand renorm(const Call& call) {
  Builder& b = call.b;
  const Term x(b, call.read_floats("input"));
  const Term limit(b, call.number("maxnorm", x.node, 0));
  require(x.node->rank() > 1, kUnknownForm);
  call.tracer.check(((Term(b, call.number("p", b.real(0), 0)) > 0) & (limit >= 0)).node, Status::BadValue);
  const Operand norms = norms_of_slices(call, call["input"], call["p"], call.axis("dim", x.node->rank()));
  const Term factors = shrinking({b, call.tracer.read(*norms.tensor)}, limit);
  return call.result((x * Term(b, b.broadcast(factors.node, x.node->shape))).node);
}

/// A row that is named twice is given the same numbers twice.
Operand embedding_renorm(const Call& call) {
  // The whole table is copied, which only a library has no faster way around.
  constexpr int64_t kLargestCopiedTable = 1 << 12;
  Builder& b = call.b;
  Node* table = call.read_floats("input");
  require(table->rank() == 2 && is_index_type(call.tensor("indices")->element) && !table->is_tracked(),
          kUnknownForm);
  require(call.tracer.is_whole || b.decide(b.le(b.product(table->shape), b.integer(kLargestCopiedTable))),
          "it writes to a part of a large input");
  Node* named = wrap_index(call.tracer, b.cast(call.read("indices"), Element::Int64), table->shape[0]);
  const int last = named->rank();
  Shape shape = named->shape;
  shape.push_back(table->shape[1]);
  const Nodes indices = {b.spread(named, shape, row_major_order(last)),
                         b.spread(b.iota(shape[last]), shape, {last})};
  const Term rows(b, b.gather(table, shape, indices));
  const Operand norms =
      Operators{call.tracer}("linalg_vector_norm", call.result(rows.node), call["norm_type"],
                             Operand::of(b.integer(last)), Operand::of(b.boolean(true)));
  const Term factors = shrinking({b, b.cast(call.tracer.read(*norms.tensor), Element::Float64)},
                                 {b, call.number("max_norm", b.real(0), 0)});
  const Term scaled = rows * Term(b, b.broadcast(like(rows, factors).node, shape));
  call.tracer.write(call.tensor("input"), b.scatter(Prim::Update, table, scaled.node, indices));
  return call["input"];
}

Rule dropout_rule(std::string_view name) {
  const Dropout form{.of_features = name.starts_with("feature"),
                     .is_alpha = name.find("alpha") != std::string_view::npos,
                     .in_place = name.ends_with('_')};
  return {name, "input p train", [=](const Call& call) { return dropout(call, form); }};
}

}  // namespace

Node* dropped_out(Tracer& tracer, Node* x, const Operand& chance) {
  const auto reads = tracer.reads;
  const Operand result = Operators{tracer}("dropout", Operand::of(tracer.make(x)), chance,
                                           Operand::of(tracer.builder.boolean(true)));
  Node* value = tracer.read(*result.tensor);
  tracer.reads = reads;
  return value;
}

Rules training_rules() {
  using C = const Call&;
  constexpr std::string_view kOfRrelu = "input lower? upper? training? generator?";
  Rules rules = {
      {"native_dropout", "input p train", native_dropout},
      {"rrelu", kOfRrelu, [](C c) { return rrelu(c, /*in_place=*/false); }},
      {"rrelu_", kOfRrelu, [](C c) { return rrelu(c, /*in_place=*/true); }},
      {"norm_except_dim", "v pow? dim?",
       [](C c) { return norm_except(c, Operand::of(c.has("pow") ? c.integer("pow") : c.b.integer(2))); }},
      {"_weight_norm", "v g dim?", weight_norm},
      {"detach_", "input", forget_history},
      {"retain_grad", "input", retain_gradient},
      in_working_type({"renorm", "input p dim maxnorm", renorm}),
      {"embedding_renorm_", "input indices max_norm norm_type", embedding_renorm},
  };
  for (const std::string_view name :
       {"dropout", "dropout_", "feature_dropout", "feature_dropout_", "alpha_dropout", "alpha_dropout_",
        "feature_alpha_dropout", "feature_alpha_dropout_"})
    rules.push_back(dropout_rule(name));
  return rules;
}

}  // namespace rushlight::lowering
