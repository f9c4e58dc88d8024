// Operators that write at positions that a tensor holds.

#include <cmath>

#include "lowering/rules/eager.h"
#include "lowering/rules/gathering.h"
#include "lowering/rules/working_type.h"
#include "lowering/tracing/numbers.h"

namespace rushlight::lowering {
namespace {

/// What goes where.
struct Writes {
  Node* values;
  Nodes indices;
};

Node* scattered(Builder& b, Prim combine, Node* base, const Writes& writes) {
  require(
      writes.values->element == base->element && (combine == Prim::Update || base->element != Element::Bool),
      kUnknownForm);
  return b.scatter(combine, base, writes.values, writes.indices);
}

Operand put(const Call& call, Prim combine, const Writes& writes) {
  return call.result(scattered(call.b, combine, call.read("input"), writes));
}

/// Those of `index_add` and its like: whole slices of `source`.
Writes slice_writes(const Call& call) {
  Node* base = call.read("input");
  Node* source = call.read("source");
  const int axis = call.axis("dim", base->rank());
  require(call.tensor("index")->rank() <= 1 && source->rank() == base->rank(), kUnknownForm);
  Node* positions = checked_positions(call, "index", base->shape[axis]);
  const Nodes indices =
      indices_along(call.b, base, axis, call.b.broadcast(positions, {call.b.product(positions->shape)}));
  for (int d = 0; d < base->rank(); ++d) call.tracer.unify(source->shape[d], indices[0]->shape[d]);
  return {source, indices};
}

/// Those of `scatter` and its like: elements of the argument `name`, or the number that it is.
Writes element_writes(const Call& call, std::string_view name) {
  Builder& b = call.b;
  const Nodes indices = element_indices(call);
  const Shape& shape = call.tensor("index")->shape;
  if (call[name].number != nullptr)
    return {b.broadcast(convert_number(call.tracer, call[name], call.tensor("input")->element), shape),
            indices};
  Node* source = call.read(name);
  require(source->shape.size() == shape.size(), kUnknownForm);
  for (size_t d = 0; d < shape.size(); ++d)
    call.tracer.check(b.le(shape[d], source->shape[d]), Status::BadSize);
  return {b.view(source, shape, b.identity_map(source->rank())), indices};
}

Operand index_add(const Call& call) {
  Writes writes = slice_writes(call);
  writes.values = call.b.mul(writes.values, call.number("alpha", writes.values, 1));
  return put(call, Prim::Add, writes);
}

Operand index_copy(const Call& call) {
  require(call.tensor("index")->element == Element::Int64, kUnknownForm);
  return put(call, Prim::Update, slice_writes(call));
}

Operand index_fill(const Call& call) {
  Builder& b = call.b;
  Node* base = call.read("input");
  const int axis = call.axis("dim", base->rank());
  require(call.tensor("index")->rank() <= 1 && call.tensor("index")->element == Element::Int64, kUnknownForm);
  Node* positions = wrap_index(call.tracer, call.read("index"), base->shape[axis]);
  positions = b.broadcast(positions, {b.product(positions->shape)});
  Node* is_filled = b.scatter(Prim::Update, b.broadcast(b.boolean(false), {base->shape[axis]}),
                              b.broadcast(b.boolean(true), positions->shape), {positions});
  return call.result_like(b.where(b.spread(is_filled, base->shape, {axis}),
                                  convert_number(call.tracer, call["value"], base->element), base));
}

Operand scatter(const Call& call) {
  require(call.has("src") != call.has("value"), kUnknownForm);
  const Writes writes = element_writes(call, call.has("src") ? "src" : "value");
  if (!call.has("reduce")) return put(call, Prim::Update, writes);
  const std::string& reduce = call["reduce"].text;
  require((reduce == "add" || reduce == "multiply") && !writes.values->is_tracked() &&
              !call.read("input")->is_tracked(),
          kUnknownForm);
  return put(call, reduce == "add" ? Prim::Add : Prim::Mul, writes);
}

/// Equal extremes share the derivative evenly. As in eager, an element of the input that is left out still
/// takes a share from the others.
Node* extreme_formula(Builder& b, Node* input, Node* base, const Writes& writes, Node* result) {
  Node* zero = b.like(result, 0);
  Node* wins = b.eq(writes.values, b.gather(result, writes.values->shape, writes.indices));
  Node* keeps = b.eq(input, result);
  Node* count =
      b.scatter(Prim::Add, b.cast(keeps, result->element), b.cast(wins, result->element), writes.indices);
  return b.div(
      b.scatter(Prim::Add, b.where(keeps, base, zero), b.where(wins, writes.values, zero), writes.indices),
      count);
}

/// How many values go to each element of `base`, in `element`. Where whole slices are written, it is counted
/// once for each slice.
Node* counts_of(Builder& b, const Node* base, const Writes& writes, Element element) {
  const Shape& shape = writes.values->shape;
  std::vector<int> picked;
  for (int d = 0; d < base->rank(); ++d) {
    const bool is_straight = shape.size() == base->shape.size() && writes.indices[d] == b.places(shape, d) &&
                             shape[d]->invariant && base->shape[d]->invariant &&
                             b.decide(b.eq(shape[d], base->shape[d]));
    if (!is_straight) picked.push_back(d);
  }
  const auto count = [&](const Shape& to, const Shape& from, const Nodes& indices) {
    return b.scatter(Prim::Add, b.broadcast(b.constant(element, 0), to),
                     b.broadcast(b.cast(b.integer(1), element), from), indices);
  };
  if (picked.size() == 1 && shape.size() == base->shape.size()) {
    const auto [rows, axes] = unstretched(b, writes.indices[picked[0]]);
    if (axes == picked)
      return b.spread(count({base->shape[picked[0]]}, rows->shape, {rows}), base->shape, picked);
  }
  return count(base->shape, shape, writes.indices);
}

/// The factors that are not 0 each vary as their logarithm does, and one that is 0 stands apart.
Node* product_formula(Tracer& tracer, Node* base, const Writes& writes) {
  Builder& b = tracer.builder;
  Node* zero = b.like(base, 0);
  Node* one = b.like(base, 1);
  const auto into = [&](Prim combine, const auto& part) {
    return b.scatter(combine, part(base), part(writes.values), writes.indices);
  };
  const auto unless_zero = [&](Node* x) { return b.where(b.eq(x, zero), one, x); };
  Node* zeros = into(Prim::Add, [&](Node* x) { return b.cast(b.eq(x, zero), x->element); });
  tracer.check(b.le(zeros, one), Status::RarePath);
  Node* others = into(Prim::Mul, [&](Node* x) { return unless_zero(plain_of(x)); });
  Node* growth = into(Prim::Add, [&](Node* x) {
    return b.apply(Prim::Log, {b.div(unless_zero(x), unless_zero(plain_of(x)))});
  });
  Node* lone = into(Prim::Add, [&](Node* x) { return b.where(b.eq(x, zero), x, zero); });
  return b.mul(b.mul(others, b.apply(Prim::Exp, {growth})), b.where(b.eq(zeros, zero), one, lone));
}

Prim combine_named(const std::string& name) {
  require(name == "sum" || name == "mean" || name == "prod" || name == "amax" || name == "amin",
          kUnknownForm);
  return name == "prod" ? Prim::Mul : name == "amax" ? Prim::Max : name == "amin" ? Prim::Min : Prim::Add;
}

/// `base` is `input`, with the identity in the places where that is left out.
Node* combined(Tracer& tracer, Prim combine, Node* input, Node* base, const Writes& writes) {
  Builder& b = tracer.builder;
  if (combine == Prim::Add) return scattered(b, combine, base, writes);
  Node* value = scattered(b, combine, plain_of(base), {plain_of(writes.values), writes.indices});
  if (!base->is_tracked() && !writes.values->is_tracked()) return value;
  return b.differentiate_as(value, combine == Prim::Mul ? product_formula(tracer, base, writes)
                                                        : extreme_formula(b, input, base, writes, value));
}

Operand reduce_into(const Call& call, const Writes& writes) {
  Builder& b = call.b;
  const Prim combine = combine_named(call["reduce"].text);
  Node* input = call.read("input");
  const bool includes_self = call.flag("include_self", true);
  Node* identity = b.constant(input->element, identity_of(combine, input->element));
  Node* base = input;
  if (!includes_self && input != b.broadcast(identity, input->shape))
    base = b.where(b.eq(counts_of(b, input, writes, Element::Int64), b.integer(0)), input, identity);
  Node* totals = combined(call.tracer, combine, input, base, writes);
  if (call["reduce"].text != "mean") return call.result(totals);
  Node* one = b.like(input, 1);
  Node* counts = counts_of(b, input, writes, input->element);
  counts = includes_self ? b.add(counts, one) : b.max(counts, one);
  return call.result(is_float(input->element) ? b.div(totals, counts) : floor_quotient(b, totals, counts));
}

/// Runs of rows along the first dimension, with their lengths or with where they begin and end.
Operand segment_reduce(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  Node* data = call.read("data");
  const std::string& name = call["reduce"].text;
  require(name != "amax" && name != "amin" && call.has("lengths") != call.has("offsets") &&
              !call.has("indices") && data->element >= Element::Float32 && data->rank() > 0 &&
              call.axis("axis", data->rank()) == 0,
          kUnknownForm);
  const Prim combine = combine_named(name == "max" || name == "min" ? "a" + name : name);
  // Eager's derivatives of those treat ties, zeros and `initial` in ways of their own.
  require(combine == Prim::Add || !data->is_tracked(), "its derivative is not decomposed");
  Node* given = call.read(call.has("lengths") ? "lengths" : "offsets");
  require(given->rank() == 1 && is_index_type(given->element), kUnknownForm);
  given = b.cast(given, Element::Int64);
  Node* zero = b.integer(0);
  Node* one = b.integer(1);
  Node* rows = data->shape[0];
  Node* lengths = given;
  if (call.has("offsets")) {
    Node* count = tracer.settle(b.sub(given->shape[0], one));
    lengths = b.sub(b.slice(given, 0, one, count), b.slice(given, 0, zero, count));
    tracer.check(b.eq(b.slice(given, 0, zero, one), zero), Status::RarePath);
  }
  tracer.check(b.both(b.le(zero, lengths), b.le(lengths, rows)), Status::BadValue);
  tracer.check(b.eq(b.reduce_all(Prim::Add, lengths), rows),
               call.has("offsets") ? Status::RarePath : Status::BadValue);

  // A row's segment is how many end before it.
  Node* ends = b.scatter(Prim::Add, b.broadcast(zero, {b.add(bound_of(rows), one)}),
                         b.broadcast(one, lengths->shape), {b.scan(Prim::Add, lengths, 0)});
  Node* segments = b.scan(Prim::Add, b.slice(ends, 0, zero, rows), 0);
  Shape shape = data->shape;
  shape[0] = lengths->shape[0];
  Node* initial = call.has("initial") ? convert_number(tracer, call["initial"], data->element)
                                      : b.constant(data->element, identity_of(combine, data->element));
  Node* base = b.broadcast(initial, shape);
  Node* totals = scattered(b, combine, base, {data, indices_along(b, base, 0, segments)});
  if (name != "mean") return call.result(totals);
  Node* counts = b.spread(b.cast(lengths, data->element), shape, {0});
  return call.result(b.div(totals, call.has("initial") ? b.max(counts, b.like(data, 1)) : counts));
}

Operand index_put(const Call& call) {
  require(call["indices"].is_sequence() &&
              std::ranges::count(call["indices"].items, Kind::Tensor, &Operand::kind) > 0,
          kUnknownForm);
  Eager copy = Eager(call, "input")("clone");
  const bool adds = call.flag("accumulate");
  std::vector<Operand> index = call["indices"].items;
  for (Operand& item : index) {
    if (item.kind == Kind::None) item = {.kind = Kind::Slice, .items = {{}, {}, {}}};
    require(!item.tensor || !adds || (item.tensor->rank() > 0 && is_index_type(item.tensor->element)),
            kUnknownForm);
  }
  require(call.tensor("values")->element == copy.tensor->element &&
              (!adds || category_of(copy.tensor->element) > 0),
          kUnknownForm);
  set_item(call.tracer, copy.tensor, Operand::tuple(std::move(index)), call["values"],
           adds ? Prim::Add : Prim::Update);
  return copy;
}

Operand put_flat(const Call& call) {
  Builder& b = call.b;
  const auto flat = [&](std::string_view name) {
    return b.reshape(call.read(name), {b.product(call.tensor(name)->shape)});
  };
  require(call.tensor("index")->element == Element::Int64, kUnknownForm);
  Node* base = flat("input");
  const Writes writes{flat("source"), {wrap_index(call.tracer, flat("index"), base->shape[0])}};
  call.tracer.unify(writes.values->shape[0], writes.indices[0]->shape[0]);
  return call.result_like(
      b.reshape(scattered(b, call.flag("accumulate") ? Prim::Add : Prim::Update, base, writes),
                call.tensor("input")->shape));
}

Operand masked_scatter(const Call& call) {
  Builder& b = call.b;
  Node* source = call.read("source");
  require(call.tensor("mask")->element == Element::Bool && source->element == call.tensor("input")->element,
          kUnknownForm);
  const Shape shape = call.tracer.broadcast_shapes(call.tensor("input")->shape, call.tensor("mask")->shape);
  Node* mask = b.broadcast(call.read("mask"), shape);
  Node* counts =
      b.reshape(b.scan(Prim::Add, b.cast(b.reshape(mask, {b.product(shape)}), Element::Int64), 0), shape);
  source = b.reshape(source, {b.product(source->shape)});
  call.tracer.check(b.le(counts, source->shape[0]), Status::BadSize);
  // An element before the first stands ready for the places that are not written.
  source = b.pad(source, 0, b.integer(1), b.integer(0), b.like(source, 0));
  return call.result(
      b.where(mask, b.gather(source, shape, {counts}), b.broadcast(call.read("input"), shape)));
}

Operand unpool(const Call& call, int rank) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  const Nodes sizes = call.integers("output_size");
  const int first = x->rank() - rank;
  require((first == 1 || first == 2) && std::ssize(sizes) == rank &&
              call.tensor("indices")->rank() == x->rank() &&
              call.tensor("indices")->element == Element::Int64 && is_contiguous(b, *call.tensor("input")),
          kUnknownForm);
  for (int d = 0; d < x->rank(); ++d) call.tracer.unify(x->shape[d], call.tensor("indices")->shape[d]);
  Shape shape(x->shape.begin(), x->shape.begin() + first);
  Shape flat = shape;
  for (Node* size : sizes) shape.push_back(call.tracer.settle(size));
  flat.push_back(b.product({shape.begin() + first, shape.end()}));
  Nodes indices;
  for (int d = 0; d < first; ++d) indices.push_back(b.places(x->shape, d));
  indices.push_back(checked_positions(call, "indices", flat.back()));
  return call.result(b.reshape(b.scatter(Prim::Update, b.broadcast(b.like(x, 0), flat), x, indices), shape));
}

/// Only the bags themselves are decomposed. The other results serve eager's backward pass.
Operand embedding_bag(const Call& call) {
  Builder& b = call.b;
  Node* table = call.read("weight");
  const int64_t mode = call.has("mode") ? b.fix(call.integer("mode")) : 0;
  require(table->rank() == 2 && table->element >= Element::Float32 && call.tensor("indices")->rank() == 1 &&
              call.tensor("offsets")->rank() == 1 && mode >= 0 && mode <= 2,
          kUnknownForm);
  require(!table->is_tracked() || (mode != 2 && !call.flag("sparse") && !call.flag("scale_grad_by_freq")),
          "its derivative is not decomposed");
  Node* words = checked_positions(call, "indices", table->shape[0]);
  Node* count = words->shape[0];
  call.leave_large_to_library(b.mul(bound_of(count), bound_of(table->shape[1])), 1 << 13);
  Node* one = b.integer(1);
  Node* starts = checked_positions(call, "offsets", b.add(count, one));
  Node* earlier =
      b.gather(starts, starts->shape, {b.max(b.sub(b.iota(starts->shape[0]), one), b.integer(0))});
  call.tracer.check(b.where(b.eq(b.iota(starts->shape[0]), b.integer(0)), b.eq(starts, b.integer(0)),
                            b.le(earlier, starts)),
                    Status::BadValue);
  Node* bag_count =
      call.tracer.settle(b.sub(starts->shape[0], b.integer(call.flag("include_last_offset") ? 1 : 0)));

  // What is in no bag goes to a spare one.
  Node* marks = b.scatter(Prim::Add, b.broadcast(b.integer(0), {call.tracer.settle(b.add(count, one))}),
                          b.broadcast(one, starts->shape), {starts});
  Node* bags = b.sub(b.slice(b.scan(Prim::Add, marks, 0), 0, b.integer(0), count), one);
  call.leave_to_eager_unless(b.lt(bags, bag_count));
  if (call.has("padding_idx"))
    bags = b.where(b.eq(words, wrap_index(call.tracer, call.integer("padding_idx"), table->shape[0])),
                   bag_count, bags);
  const Shape shape = {count, table->shape[1]};
  Node* rows = b.gather(table, shape, {b.spread(words, shape, {0}), b.places(shape, 1)});
  if (call.has("per_sample_weights")) {
    Node* weights = call.read("per_sample_weights");
    require(mode == 0 && weights->rank() == 1 && weights->element == table->element, kUnknownForm);
    call.tracer.unify(weights->shape[0], count);
    rows = b.mul(rows, b.spread(weights, shape, {0}));
  }
  const Shape all = {call.tracer.settle(b.add(bag_count, one)), table->shape[1]};
  Node* totals =
      b.scatter(mode == 2 ? Prim::Max : Prim::Add, b.broadcast(b.like(table, mode == 2 ? -INFINITY : 0), all),
                rows, {b.spread(bags, shape, {0}), b.places(shape, 1)});
  Node* sizes = b.spread(b.scatter(Prim::Add, b.broadcast(b.like(table, 0), {all[0]}),
                                   b.broadcast(b.like(table, 1), {count}), {bags}),
                         all, {0});
  if (mode == 1) totals = b.div(totals, b.max(sizes, b.like(table, 1)));
  if (mode == 2) totals = b.where(b.eq(sizes, b.like(table, 0)), sizes, totals);
  return Operand::tuple({call.result(b.slice(totals, 0, b.integer(0), bag_count)), unusable_result(),
                         unusable_result(), unusable_result()});
}

}  // namespace

Rules scattering_rules() {
  using C = const Call&;
  return {
      {"index_add", "input dim index source * alpha", index_add},
      {"index_copy", "input dim index source", index_copy},
      {"index_fill", "input dim index value", index_fill},
      {"index_reduce", "input dim index source reduce * include_self",
       [](C c) {
         require(c["reduce"].text != "sum", kUnknownForm);
         return reduce_into(c, slice_writes(c));
       }},
      {"scatter", "input dim index src? * value reduce", scatter},
      {"scatter_add", "input dim index src",
       [](C c) {
         c.tensor("src");
         return put(c, Prim::Add, element_writes(c, "src"));
       }},
      {"scatter_reduce", "input dim index src reduce * include_self",
       [](C c) {
         c.tensor("src");
         return reduce_into(c, element_writes(c, "src"));
       }},
      {"segment_reduce", "data reduce * lengths indices offsets axis unsafe initial", segment_reduce},
      {"index_put", "input indices values accumulate?", index_put},
      {"put", "input index source accumulate?", put_flat},
      {"masked_scatter", "input mask source", masked_scatter},
      {"max_unpool2d", "input indices output_size", [](C c) { return unpool(c, 2); }},
      {"max_unpool3d", "input indices output_size stride padding", [](C c) { return unpool(c, 3); }},
      in_working_type({"embedding_bag",
                       "weight indices offsets scale_grad_by_freq? mode? sparse? per_sample_weights? "
                       "include_last_offset? "
                       "padding_idx?",
                       embedding_bag}),
  };
}

}  // namespace rushlight::lowering
