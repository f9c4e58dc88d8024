// Operators that draw by a search, a shuffle or rejection. Each takes the steps that eager takes, in its
// precision, since one different decision would put all later numbers out of step.

#include <bit>
#include <limits>
#include <numbers>

#include "autodiff/custom.h"
#include "lowering/rules/drawing.h"
#include "lowering/rules/gathering.h"
#include "lowering/rules/term.h"
#include "primitives/control.h"

namespace rushlight::lowering {
namespace {

using formula::Term;
using Terms = std::vector<Term>;

Operand randperm(const Call& call) {
  // Past this, eager takes two words for each swap.
  constexpr int64_t kLongest = UINT32_MAX / 20;
  Builder& b = call.b;
  require(!call.has("device") || call.tracer.is_here(call["device"]), "it is for another device");
  const Element element = call.element("dtype").value_or(Element::Int64);
  require(is_index_type(element), kUnknownForm);
  Node* size = call.tracer.settle(call.integer("n"));
  call.tracer.check(b.lt(size, b.integer(kLongest)), Status::RarePath);
  Node* swaps = b.max(b.sub(size, b.integer(1)), b.integer(0));
  return call.result(draw(call.tracer, call["generator"], {size}, {0}, [&](Twister& twister, Amount amount) {
    require(amount.count == size, "each row of a batch would be shuffled by itself");
    Node* row = b.cast(b.iota(amount.room), element);
    if (size->equals(1)) return row;
    Node* words = twister.words({swaps, amount.room});
    return b.repeat(swaps, {row}, [&](Node* here, const Nodes& values) -> Nodes {
      const Term word = Term(b, b.cast(item_at(b, words, here), Element::Int64)) & UINT32_MAX;
      Node* there = b.add(here, apply(Prim::Rem, word, {b, b.sub(size, here)}).node);
      Node* first = item_at(b, values[0], here);
      Node* second = item_at(b, values[0], there);
      return {with_part(b, with_part(b, values[0], here, second), there, first)};
    })[0];
  }));
}

/// The running sums of each row of a matrix, in order and with no more digits than the elements have.
Node* running_sums(Builder& b, Node* weights) {
  const Shape column = {weights->shape[0]};
  Node* zeros = b.broadcast(b.like(weights, 0), column);
  return b.repeat(weights->shape[1], {b.zeros_like(weights), zeros},
                  [&](Node* place, const Nodes& values) -> Nodes {
                    const IndexMap map = {{b.integer(0), {b.integer(1)}}, {place, {b.integer(0)}}};
                    Node* sums = b.add(values[1], b.view(weights, column, map));
                    return {b.update(values[0], sums, map), sums};
                  })[0];
}

/// Each sample is the first category whose share of the running sum reaches a uniform number.
Node* with_replacement(const Call& call, Node* weights, Node* count) {
  Builder& b = call.b;
  require(weights->batches == 0 && !call.tracer.is_inside(Level::Transform::Vmap), kUnknownForm);
  Node* categories = weights->shape.back();
  const Shape shape = {weights->rank() == 2 ? weights->shape[0] : b.integer(1), count};
  Node* sums =
      running_sums(b, b.broadcast(b.cast(weights, working_type(weights->element)), {shape[0], categories}));
  Node* rows = b.spread(b.iota(shape[0]), shape, {0});
  const auto sum_at = [&](Term place) { return Term(b, b.gather(sums, shape, {rows, place.node})); };
  const Term goal(b, draw(call.tracer, call["generator"], shape, {0, 1}, uniform_sampler(Element::Float64)));
  const Term last = Term(b, categories) - 1;
  const int halvings =
      std::bit_width(categories->is_constant() ? static_cast<uint64_t>(categories->hint) : 1U << 23);
  const Nodes ends = {b.broadcast(b.integer(0), shape), b.broadcast(last.node, shape)};
  Node* found = b.repeat(b.integer(halvings), ends, [&](Node*, const Nodes& values) -> Nodes {
    const Term low(b, values[0]);
    const Term high(b, values[1]);
    const Term middle = apply(Prim::ShiftRight, low + high, 1);
    const Term falls_short = like(goal, sum_at(middle) / sum_at(last)) < goal;
    return {where(falls_short, min(middle + 1, high), low).node, where(falls_short, high, middle).node};
  })[0];
  return weights->rank() == 2
             ? found
             : b.view(found, {count}, {{b.integer(0), {b.integer(0)}}, b.identity_map(1)[0]});
}

Operand multinomial(const Call& call) {
  constexpr double kMostCategories = 1 << 24;
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  const Term weights(b, plain_of(call.read_floats("input")));
  const int last = weights.node->rank() - 1;
  require(last == 0 || last == 1, kUnknownForm);
  const Term categories(b, weights.node->shape[last]);
  const Term wanted(b, call.integer("num_samples"));
  const bool replaces = call.flag("replacement");
  tracer.check(
      ((0 < wanted) & (categories <= kMostCategories) & (replaces ? 0 < categories : wanted <= categories))
          .node,
      Status::BadValue);
  tracer.check(((weights >= 0) & (weights < INFINITY)).node, Status::BadValue);
  tracer.check(b.reduce(Prim::Or, (weights > 0).node, {last}), Status::BadValue);
  Node* count = tracer.settle(wanted.node);
  require(!replaces || count->invariant, "how it draws depends on a size that is computed");
  if (replaces && !count->equals(1)) return call.result(with_replacement(call, weights.node, count));

  // A race, which each category finishes after an exponential time.
  const TensorRef layout = laid_out(weights.node->shape, strides_like(b, call.tensor("input")));
  const Term times(b, draw_exponential(tracer, call["generator"], layout));
  tracer.reads.clear();
  const Operand speeds = call.result((weights / like(weights, times)).node);
  const Operators op{tracer};
  if (!count->equals(1)) return op("topk", speeds, Operand::of(count)).items[1];
  return op("argmax", speeds, Operand::of(b.integer(last)), Operand::of(b.boolean(true)));
}

/// Draws one Float64, for one element of each operand.
using ElementSampler = std::function<Term(Twister&, const Terms&)>;

/// Goes through the operands, which have one shape, in row-major order.
Node* sample_each(const Call& call, const Nodes& operands, const ElementSampler& sampler) {
  constexpr int64_t kMostWorthFusing = 64;
  Builder& b = call.b;
  const Shape& shape = operands[0]->shape;
  require(!is_narrow_float(operands[0]->element) && !call.tracer.is_inside(Level::Transform::Vmap),
          kUnknownForm);
  require(call.tracer.is_whole || b.decide(b.le(b.product(shape), b.integer(kMostWorthFusing))),
          "the library draws so many of these faster");
  const Order order = row_major_order(operands[0]->rank());
  return draw(call.tracer, call["generator"], shape, order, [&](Twister& twister, Amount amount) {
    Nodes rows;
    if (bound_of(amount.count) == nullptr) amount.count->limit = amount.room;
    for (Node* operand : operands) rows.push_back(b.reshape(plain_of(operand), {amount.count}));
    Node* blank = b.broadcast(b.real(0), {amount.room});
    const Nodes results =
        b.repeat(amount.count, twister.after({blank}), [&](Node* place, const Nodes& values) {
          twister.resume(values);
          Terms elements;
          for (Node* row : rows) elements.emplace_back(b, item_at(b, row, place));
          const Term sample = sampler(twister, elements);
          return twister.after({with_part(b, values[0], place, sample.node)});
        });
    twister.resume(results);
    return results[0];
  });
}

struct Attempt {
  Term is_accepted;
  Term sample;
  /// For the next attempt.
  Nodes carried;
};

Term until_accepted(Builder& b, Twister& twister, const Nodes& initial,
                    const std::function<Attempt(const Nodes&)>& attempt) {
  const Nodes results = loop(b, twister.after(initial), [&](const Nodes& values, const LeaveIf& leave_if) {
    twister.resume(values);
    const Attempt made = attempt(values);
    leave_if(made.is_accepted.node, twister.after({made.sample.node}));
    return twister.after(made.carried);
  });
  twister.resume(results);
  return {b, results[0]};
}

/// 1 where it holds, and else 0.
Term count_of(Term condition) {
  return {*condition.builder, condition.builder->cast(condition.node, Element::Int64)};
}

/// Draws 0, 1 or 2 uniform Float64s. Those that are not drawn mean nothing.
std::pair<Term, Term> uniform_pair(Twister& twister, Term count) {
  Builder& b = *count.builder;
  Node* row = twister.uniform(Element::Float64, {count.node, b.integer(2)});
  return {{b, item_at(b, row, b.integer(0))}, {b, item_at(b, row, b.integer(1))}};
}

Term as_double(Term x) { return {*x.builder, x.builder->cast(x.node, Element::Float64)}; }

/// Marsaglia and Tsang's method.
Term sample_gamma(Twister& twister, const Terms& given) {
  const Term shape = given[0];
  Builder& b = *shape.builder;
  const Term is_zero = shape == 0;
  const Term is_boosted = (shape < 1) & ~is_zero;
  const Term boost =
      apply(Prim::Pow, 1 - uniform_pair(twister, count_of(is_boosted)).first, as_double(1 / shape));
  const Term mode = as_double(where(is_boosted, shape + 1, shape) - 1.0F / 3.0F);
  const Term spread = 1 / sqrt(9 * mode);
  return until_accepted(b, twister, {}, [&](const Nodes&) -> Attempt {
    const Term normal(
        b, item_at(b, twister.normal_in_pairs({count_of(~is_zero).node, b.integer(1)}), b.integer(0)));
    const Term root = 1 + spread * normal;
    const Term is_tried = ~(root <= 0) & ~is_zero;
    const Term cube = root * root * root;
    const Term level = 1 - uniform_pair(twister, count_of(is_tried)).first;
    const Term square = normal * normal;
    const Term passes =
        (level < 1 - 0.0331F * square * square) | (log(level) < 0.5 * square + mode * (1 - cube + log(cube)));
    return {is_zero | (is_tried & passes), where(is_zero, 0, where(is_boosted, boost, 1) * mode * cube)};
  });
}

/// The least normal number takes the place of a smaller one, and of a NaN.
Term kept_positive(Term x) {
  const double least = x.node->element == Element::Float32 ? std::numeric_limits<float>::min()
                                                           : std::numeric_limits<double>::min();
  return where(x > least, x, least);
}

/// Torch approximates these derivatives by long tables of its own.
Operand without_derivative(const Call& call, Node* value, const Nodes& operands) {
  constexpr const char* kNoRule = "its derivative is not decomposed";
  require(call.tracer.is_whole || std::ranges::none_of(operands, &Node::is_tracked), kNoRule);
  return call.result(autodiff::refuse_derivative(call.b, value, operands, kNoRule));
}

Operand standard_gamma(const Call& call) {
  Node* shapes = call.read_floats("input");
  Node* samples = call.b.cast(sample_each(call, {shapes}, sample_gamma), shapes->element);
  return without_derivative(call, kept_positive({call.b, samples}).node, {shapes});
}

Operand dirichlet(const Call& call) {
  Builder& b = call.b;
  Node* shapes = call.read_floats("input");
  require(shapes->rank() > 0 && !is_narrow_float(shapes->element), kUnknownForm);
  const int last = shapes->rank() - 1;
  const Term parts = kept_positive({b, sample_each(call, {b.cast(shapes, Element::Float64)}, sample_gamma)});
  const Term totals(b,
                    b.spread(b.reduce(Prim::Add, parts.node, {last}), shapes->shape, row_major_order(last)));
  const double below_one = shapes->element == Element::Float32 ? 1 - 0x1p-24 : 1 - 0x1p-53;
  return without_derivative(call, min(kept_positive(like({b, shapes}, parts / totals)), below_one).node,
                            {shapes});
}

/// Stirling's approximation to log(k!).
Term stirling(Term k) { return std::log(2 * std::numbers::pi) / 2 + (k + 0.5) * log(k + 1) - (k + 1); }

/// What that lacks, for a whole k.
Term stirling_error(Term k) {
  constexpr int kTabulated = 10;
  const Term square = (k + 1) * (k + 1);
  Term error = (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / square) / square) / (k + 1);
  double log_factorial = 0;
  for (int small = 0; small < kTabulated; log_factorial += std::log(++small))
    error = where(k == small, log_factorial - stirling(like(k, small)), error);
  return error;
}

/// Knuth's product of uniform numbers for a low rate, and Hörmann's transformed rejection for a high one.
Term sample_poisson(Twister& twister, const Terms& given) {
  const Term rate = as_double(given[0]);
  Builder& b = *rate.builder;
  const Term is_high = rate >= 10;
  const Term width = 0.931 + 2.53 * sqrt(rate);
  const Term tail = -0.059 + 0.02483 * width;
  return until_accepted(b, twister, {b.real(1), b.real(0)}, [&](const Nodes& values) -> Attempt {
    const auto [first, level] = uniform_pair(twister, count_of(rate > 0) + count_of(is_high));
    const Term product = Term(b, values[0]) * first;
    const Term events(b, values[1]);

    const Term offset = first - 0.5;
    const Term margin = 0.5 - abs(offset);
    const Term k = floor((2 * tail / margin + width) * offset + rate + 0.43);
    const Term is_sure = (margin >= 0.07) & (level <= 0.9277 - 3.6224 / (width - 2));
    const Term is_out = (k < 0) | ((margin < 0.013) & (level > margin));
    const Term height =
        log(level) + log(1.1239 + 1.1328 / (width - 3.4)) - log(tail / (margin * margin) + width);
    const Term is_under = height <= k * log(rate) - rate - (stirling(k) + stirling_error(k));
    return {where(is_high, is_sure | (~is_out & is_under), ~(product > exp(-rate))),
            where(is_high, k, events),
            {product.node, (events + 1).node}};
  });
}

Operand poisson(const Call& call) {
  Node* rates = call.read_floats("input");
  const Term plain(call.b, plain_of(rates));
  call.tracer.check((plain >= 0).node, Status::BadValue);
  call.tracer.check((plain < 0x1p62).node, Status::RarePath);
  return call.result(call.b.cast(sample_each(call, {rates}, sample_poisson), rates->element));
}

/// Sums of geometric gaps where few successes are expected, and else Hörmann's BTRS.
Term sample_binomial(Twister& twister, const Terms& given) {
  const Term count = given[0];
  Builder& b = *count.builder;
  const Term is_certain = (count <= 0) | ~((0 < given[1]) & (given[1] < 1));
  const Term counts_failures = given[1] > 0.5;
  const Term chance = where(counts_failures, 1 - given[1], given[1]);
  const Term is_many = count * chance >= 10;
  const Term trials = as_double(count);

  const Term deviation = as_double(sqrt(count * chance * (1 - chance)));
  const Term width = 1.15 + 2.53 * deviation;
  const Term tail = -0.0873 + 0.0248 * width + 0.01 * as_double(chance);
  const Term odds = as_double(chance / (1 - chance));
  const Term mode = as_double(floor((count + 1) * chance));
  const Term drawn = until_accepted(b, twister, {b.real(0), b.real(0)}, [&](const Nodes& values) -> Attempt {
    const auto [first, level] = uniform_pair(twister, count_of(~is_certain) * (1 + count_of(is_many)));
    const Term used = Term(b, values[0]) + ceil(log(first) / as_double(log1p(-chance)));
    const Term successes(b, values[1]);

    const Term offset = first - 0.5;
    const Term margin = 0.5 - abs(offset);
    const Term k = floor((2 * tail / margin + width) * offset + (as_double(count * chance) + 0.5));
    const Term is_sure = (margin >= 0.07) & (level <= 0.92 - 4.2 / width);
    const Term height = log(level * ((2.83 + 5.1 / width) * deviation) / (tail / (margin * margin) + width));
    const Term bound = (mode + 0.5) * log((mode + 1) / (odds * (trials - mode + 1))) +
                       (trials + 1) * log((trials - mode + 1) / (trials - k + 1)) +
                       (k + 0.5) * log(odds * (trials - k + 1) / (k + 1)) + stirling_error(mode) +
                       stirling_error(trials - mode) - stirling_error(k) - stirling_error(trials - k);
    const Term passes = (0 <= k) & (k <= trials) & (is_sure | (height <= bound));
    return {is_certain | where(is_many, passes, used > trials),
            where(is_many, k, successes),
            {used.node, (successes + 1).node}};
  });
  const Term certain = where((count <= 0) | (given[1] <= 0), 0, where(given[1] >= 1, trials, NAN));
  return where(is_certain, certain, where(counts_failures, trials - drawn, drawn));
}

Operand binomial(const Call& call) {
  Node* counts = call.read_floats("count");
  Node* chances = call.read_floats("prob");
  require(counts->element == chances->element, "its dtypes differ");
  // Eager would never finish.
  call.tracer.check((Term(call.b, plain_of(counts)) < INFINITY).node, Status::BadValue);
  Node* samples = sample_each(call, {counts, call.tracer.stretch(chances, counts->shape)}, sample_binomial);
  return without_derivative(call, call.b.cast(samples, counts->element), {counts, chances});
}

}  // namespace

Rules sampling_rules() {
  return {
      {"randperm", "n * generator dtype device", randperm},
      {"multinomial", "input num_samples replacement? * generator", multinomial},
      {"_standard_gamma", "input generator?", standard_gamma},
      {"_sample_dirichlet", "input generator?", dirichlet},
      {"poisson", "input generator?", poisson},
      {"binomial", "count prob generator?", binomial},
  };
}

}  // namespace rushlight::lowering
