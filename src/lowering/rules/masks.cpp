#include "lowering/rules/masks.h"

#include "autodiff/junction.h"
#include "lowering/rules/eager.h"
#include "lowering/rules/gathering.h"

namespace rushlight::lowering {
namespace {

Node* flattened(Tracer& tracer, Node* x) {
  return tracer.builder.reshape(x, {tracer.settle(tracer.builder.product(x->shape))});
}

Node* front_of(Builder& b, Node* vector, Node* length) { return b.view(vector, {length}, b.identity_map(1)); }

/// Where a vector of bools is true.
Node* true_places(Tracer& tracer, Node* mask) {
  Builder& b = tracer.builder;
  if (tracer.is_zero(mask->shape[0])) return b.iota(tracer.zero_size);
  Node* ones = b.cast(mask, Element::Int64);
  Node* most = bound_of(mask->shape[0]);
  Node* total = b.reduce_all(Prim::Add, ones);
  Node* count = tracer.is_whole ? tracer.settle(total, most) : tracer.settle(tracer.expect_count(total));
  // The others all go to one place past the end.
  Node* targets = b.where(mask, b.sub(b.scan(Prim::Add, ones, 0), b.integer(1)), most);
  Node* places = b.scatter(Prim::Update, b.broadcast(b.integer(0), {b.add(most, b.integer(1))}),
                           b.iota(mask->shape[0]), {targets});
  return front_of(b, places, count);
}

/// For each dimension, the indices of the elements that are not zero, in row-major order.
Nodes true_indices(Tracer& tracer, const TensorRef& tensor) {
  Builder& b = tracer.builder;
  require(tensor->rank() > 0, kUnknownForm);
  Node* mask = b.cast(tracer.read(*detach(tracer, tensor)), Element::Bool);
  require(mask->batches == 0, "each row of a batch has a size of its own");
  Node* places = true_places(tracer, flattened(tracer, mask));
  Nodes indices(tensor->rank());
  for (int d = tensor->rank() - 1; d > 0; --d) {
    Node* outer = b.div(places, tensor->shape[d]);
    indices[d] = b.sub(places, b.mul(outer, tensor->shape[d]));
    places = outer;
  }
  indices[0] = places;
  return indices;
}

Operand as_vectors(Tracer& tracer, const Nodes& indices) {
  Operand tuple = Operand::tuple({});
  for (Node* index : indices) tuple.items.push_back(Operand::of(tracer.make(index)));
  return tuple;
}

Operand nonzero(const Call& call, bool as_tuple) {
  Nodes columns = true_indices(call.tracer, call.tensor("input"));
  if (as_tuple) return as_vectors(call.tracer, columns);
  for (Node*& column : columns) column = call.b.spread(column, {column->shape[0], call.b.integer(1)}, {0});
  return call.result(call.b.concat(columns, 1), {1, 0});
}

const TensorRef& mask_in(const Call& call) {
  require(call.tensor("mask")->element == Element::Bool, kUnknownForm);
  return call.tensor("mask");
}

Operand masked_select(const Call& call) {
  Tracer& tracer = call.tracer;
  const Shape shape = tracer.broadcast_shapes(call.tensor("input")->shape, mask_in(call)->shape);
  Node* places = true_places(tracer, flattened(tracer, tracer.stretch(call.read("mask"), shape)));
  return call.result(
      call.b.gather(flattened(tracer, tracer.stretch(call.read("input"), shape)), places->shape, {places}));
}

Operand zeros_of(const Call& call, Shape shape) {
  return call.result(call.b.broadcast(call.b.integer(0), std::move(shape)));
}

Node* rows_at(Tracer& tracer, Node* x, Node* places) {
  return Eager(tracer, Operand::of(tracer.make(x)))("index_select", 0, tracer.make(places)).read();
}

/// The runs of equal rows, which lie along `axis` of the input, or are its elements. `order` says where each
/// row came from, or is null.
Operand runs_of(const Call& call, Node* x, Node* order, std::optional<int> axis = std::nullopt) {
  Builder& b = call.b;
  Node* one = b.integer(1);
  Node* size = x->shape[0];
  Node* places = b.iota(size);
  const auto at = [&](Node* rows) {
    return x->rank() == 1 ? b.gather(x, rows->shape, {rows}) : rows_at(call.tracer, x, rows);
  };
  Node* differs = b.ne(x, at(b.max(b.sub(places, one), b.integer(0))));
  while (differs->rank() > 1) differs = b.reduce(Prim::Or, differs, {1});
  Node* begins = b.either(b.eq(places, b.integer(0)), differs);
  Node* starts = true_places(call.tracer, begins);
  Node* count = starts->shape[0];
  Operand result =
      Operand::tuple({axis ? Eager(call, at(starts))("movedim", 0, *axis) : call.result(at(starts)),
                      zeros_of(call, {call.tracer.zero_size}), zeros_of(call, {call.tracer.zero_size})});
  if (call.flag("return_inverse")) {
    Node* runs = b.sub(b.scan(Prim::Add, b.cast(begins, Element::Int64), 0), one);
    if (order != nullptr) runs = b.scatter(Prim::Update, b.zeros_like(runs), runs, {order});
    result.items[1] = call.result(axis ? runs : b.reshape(runs, call.tensor("input")->shape));
  }
  if (call.flag("return_counts")) {
    Node* next = b.add(b.iota(count), one);
    Node* ends =
        b.where(b.lt(next, count), b.gather(starts, {count}, {b.min(next, b.sub(count, one))}), size);
    result.items[2] = call.result(b.sub(ends, starts));
  }
  return result;
}

Node* elements_of(const Call& call) {
  Node* x = call.read("input");
  require(!x->is_tracked() && x->batches == 0, "its derivative is not decomposed");
  return flattened(call.tracer, x);
}

Operand unique(const Call& call) {
  const Operand sorted = Operators{call.tracer}("sort", call.result(elements_of(call)));
  return runs_of(call, call.tracer.read(*sorted.items[0].tensor), call.tracer.read(*sorted.items[1].tensor));
}

/// With the dimension `dim` first.
Eager rows_of(const Call& call, int axis) {
  const Node* x = call.read("input");
  require(!x->is_tracked() && x->batches == 0, "its derivative is not decomposed");
  for (int d = 0; d < x->rank(); ++d) {
    if (d != axis) call.tracer.check(call.b.lt(call.b.integer(0), x->shape[d]), Status::BadSize);
  }
  return Eager(call, "input")("movedim", axis, 0);
}

/// The rows are sorted by each column in turn, from the last.
Operand unique_rows(const Call& call) {
  Builder& b = call.b;
  const int axis = call.axis("dim", call.tensor("input")->rank());
  const Eager rows = rows_of(call, axis);
  // Eager's order of rows is not a strict one where they hold NaNs.
  call.tracer.check(b.eq(rows.read(), rows.read()), Status::RarePath);
  const Eager table = rows("unsqueeze", -1)("flatten", 1);
  const Nodes order = autodiff::repeat(
      b, table.size(1), {b.iota(table.size(0))}, false, [&](Node* turn, const Nodes& so_far) {
        Node* column = b.sub(b.sub(table.size(1), b.integer(1)), turn);
        const Shape& shape = so_far[0]->shape;
        Node* keys = b.gather(table.read(), shape, {so_far[0], b.broadcast(column, shape)});
        Node* moves = b.procedure(Prim::Sort, {keys}, shape, payload::Sort{.stable = true});
        return Nodes{b.gather(so_far[0], shape, {moves})};
      });
  return runs_of(call, rows_at(call.tracer, rows.read(), order[0]), order[0], axis);
}

Operand unique_consecutive(const Call& call) {
  if (!call.has("dim")) return runs_of(call, elements_of(call), nullptr);
  const int axis = call.axis("dim", call.tensor("input")->rank());
  return runs_of(call, rows_of(call, axis).read(), nullptr, axis);
}

/// Each run of rows times a matrix of its own, as in a mixture of experts. `offs` has where each run ends.
Operand grouped_product(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  require(call.has("offs") && !call.has("bias") && !call.has("out_dtype"), kUnknownForm);
  Node* rows = call.read_floats("input");
  Node* matrices = call.read("mat2");
  Node* ends = call.read("offs");
  require(rows->rank() == 2 && matrices->rank() == 3 && ends->rank() == 1 &&
              ends->element == Element::Int32 && rows->element == matrices->element,
          kUnknownForm);
  require(!rows->is_tracked() && !matrices->is_tracked() &&
              rows->batches + matrices->batches + ends->batches == 0,
          "its derivative is not decomposed");
  Node* groups = tracer.unify(matrices->shape[0], ends->shape[0]);
  Node* depth = tracer.unify(rows->shape[1], matrices->shape[1]);
  ends = b.cast(ends, Element::Int64);
  Node* zero = b.integer(0);
  Node* before = b.sub(b.iota(ends->shape[0]), b.integer(1));
  Node* starts = b.where(b.lt(before, zero), zero, b.gather(ends, ends->shape, {b.max(before, zero)}));
  tracer.check(b.both(b.le(starts, ends), b.le(ends, rows->shape[0])), Status::BadValue);
  Node* blank = b.broadcast(b.like(rows, 0), {rows->shape[0], matrices->shape[2]});
  return call.result(autodiff::repeat(b, groups, {blank}, false, [&](Node* group, const Nodes& so_far) {
    Node* start = b.view(starts, {}, {{group, {}}});
    Node* count = tracer.settle(b.sub(b.view(ends, {}, {{group, {}}}), start), bound_of(rows->shape[0]));
    IndexMap run = b.identity_map(2);
    run[0].offset = start;
    IndexMap own = b.picking_map({0, 0, 1}, 2);
    own[0] = {group, {zero, zero}};
    Node* product =
        b.matmul(b.view(rows, {count, depth}, run), b.view(matrices, {depth, matrices->shape[2]}, own));
    return Nodes{b.update(so_far[0], product, run)};
  })[0]);
}

Operand bincount(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  require(call.tensor("input")->rank() == 1 && category_of(call.tensor("input")->element) == 1, kUnknownForm);
  Node* bins = b.cast(elements_of(call), Element::Int64);
  Node* least = call.has("minlength") ? call.integer("minlength") : b.integer(0);
  tracer.check(b.le(b.integer(0), least), Status::BadValue);
  tracer.check(b.both(b.le(b.integer(0), bins), b.lt(bins, b.integer(INT64_MAX))), Status::BadValue);
  Node* count = b.max(b.add(b.reduce_all(Prim::Max, bins), b.integer(1)), least);
  const bool fits = !least->equals(0) && tracer.speculate(b.eq(count, least));
  Node* weights = b.broadcast(b.integer(1), bins->shape);
  if (call.has("weights")) {
    weights = call.read("weights");
    require(weights->rank() == 1 && !weights->is_tracked(), kUnknownForm);
    tracer.unify(weights->shape[0], bins->shape[0]);
    if (weights->element != Element::Float32) weights = b.cast(weights, Element::Float64);
  }
  Node* zeros = b.broadcast(b.like(weights, 0), {tracer.settle(fits ? least : count)});
  return call.result(b.scatter(Prim::Add, zeros, weights, {bins}));
}

Operand repeat_interleave(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  Node* counts = call.read(call.has("repeats") ? "repeats" : "input");
  require(counts->rank() <= 1 && is_index_type(counts->element) && counts->batches == 0, kUnknownForm);
  Node* x = call.has("repeats") ? call.read("input")
                                : b.cast(b.iota(flattened(tracer, counts)->shape[0]), counts->element);
  if (!call.has("dim")) x = flattened(tracer, x);
  const int axis = call.axis("dim", x->rank());
  counts = tracer.stretch(b.cast(counts, Element::Int64), {x->shape[axis]});
  tracer.check(b.both(b.le(b.integer(0), counts), b.le(counts, b.integer(INT32_MAX))), Status::BadValue);
  Node* total = b.reduce_all(Prim::Add, counts);
  total = tracer.settle(call.has("output_size") ? tracer.unify(total, call.integer("output_size")) : total);
  // An element's number is how many runs end before it.
  Node* ends = b.scatter(Prim::Add, b.broadcast(b.integer(0), {b.add(bound_of(total), b.integer(1))}),
                         b.broadcast(b.integer(1), counts->shape), {b.scan(Prim::Add, counts, 0)});
  Node* sources = b.scan(Prim::Add, front_of(b, ends, total), 0);
  Shape shape = x->shape;
  shape[axis] = total;
  Nodes indices;
  for (int d = 0; d < x->rank(); ++d)
    indices.push_back(b.spread(d == axis ? sources : b.iota(shape[d]), shape, {d}));
  return call.result(b.gather(x, shape, indices));
}

Operand pack_sequences(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  Node* lengths = call.read("lengths");
  require(call.tensor("input")->rank() >= 2 && lengths->rank() == 1 && lengths->element == Element::Int64,
          kUnknownForm);
  const TensorRef steps =
      call.flag("batch_first") ? transpose(tracer, call.tensor("input"), 0, 1) : call.tensor("input");
  Node* batch = tracer.unify(steps->shape[1], lengths->shape[0]);
  tracer.check(b.lt(b.integer(0), batch), Status::BadSize);
  Node* before = b.gather(lengths, {batch}, {b.max(b.sub(b.iota(batch), b.integer(1)), b.integer(0))});
  tracer.check(
      b.both(b.both(b.lt(b.integer(0), lengths), b.le(lengths, before)), b.le(lengths, steps->shape[0])),
      Status::BadValue);
  const Shape shape = {steps->shape[0], batch};
  Node* is_inside = b.lt(b.spread(b.iota(shape[0]), shape, {0}), b.spread(lengths, shape, {1}));
  Node* longest = tracer.settle(b.reduce_all(Prim::Max, lengths), bound_of(shape[0]));
  return Operand::tuple(
      {get_item(tracer, steps, without_masks(tracer, *steps, call.result(is_inside))),
       call.result(front_of(b, b.reduce(Prim::Add, b.cast(is_inside, Element::Int64), {1}), longest))});
}

Operand pad_sequences(const Call& call) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  Node* data = call.read("data");
  Node* batch_sizes = call.read("batch_sizes");
  require(batch_sizes->rank() == 1, kUnknownForm);
  Node* steps = call.integer("total_length");
  tracer.check(b.le(batch_sizes->shape[0], steps), Status::BadSize);
  Node* batch =
      tracer.settle(item_of(tracer, select(tracer, call.tensor("batch_sizes"), 0, b.integer(0))).number);
  const Unpacked unpacked = unpack_steps(tracer, data, batch_sizes, tracer.settle(steps), batch,
                                         convert_number(tracer, call["padding_value"], data->element));
  const TensorRef padded = call.result(unpacked.steps).tensor;
  return Operand::tuple({Operand::of(call.flag("batch_first") ? transpose(tracer, padded, 0, 1) : padded),
                         call.result(b.reduce(Prim::Add, b.cast(unpacked.is_inside, Element::Int64), {0}))});
}

const Rule* find_rule(std::string_view name) {
  using C = const Call&;
  static const Rules& rules = *new Rules{
      {"nonzero", "input * as_tuple", [](C c) { return nonzero(c, c.flag("as_tuple")); }},
      {"argwhere", "input", [](C c) { return nonzero(c, /*as_tuple=*/false); }},
      {"nonzero_numpy", "input", [](C c) { return nonzero(c, /*as_tuple=*/true); }},
      {"masked_select", "input mask", masked_select},
      {"_unique2", "input sorted? return_inverse? return_counts?", unique},
      {"unique_dim", "input dim sorted? return_inverse? return_counts?", unique_rows},
      {"_grouped_mm", "input mat2 offs? bias? out_dtype?", grouped_product},
      {"unique_consecutive", "input return_inverse? return_counts? dim?", unique_consecutive},
      {"_pack_padded_sequence", "input lengths batch_first", pack_sequences},
      {"_pad_packed_sequence", "data batch_sizes batch_first padding_value total_length", pad_sequences},
      {"bincount", "input weights? minlength?", bincount},
      {"repeat_interleave", "input repeats? dim? * output_size", repeat_interleave},
  };
  const auto found = std::ranges::find(rules, name, &Rule::name);
  return found != rules.end() ? &*found : nullptr;
}

}  // namespace

bool selects_by_data(std::string_view name) { return find_rule(name) != nullptr; }

bool selects_by_count(const Tracer& tracer, std::string_view name) {
  constexpr std::string_view kNames[] = {"nonzero", "argwhere",      "nonzero_numpy",
                                         "where",   "masked_select", "repeat_interleave"};
  return tracer.expect_count && std::ranges::count(kNames, name) > 0 && tracer.is_on_every_path();
}

const Rule* selecting_rule(const Tracer& tracer, const Spelling& call) {
  if (!tracer.is_whole && !selects_by_count(tracer, call.name)) return nullptr;
  if (call.name == "where" && call.arguments.size() == 1) return find_rule("nonzero_numpy");
  const auto tensors = std::ranges::count(call.arguments, Kind::Tensor, &Operand::kind);
  if (call.name == "repeat_interleave" && tensors == 1 && call.arguments.size() > 1) return nullptr;
  return find_rule(call.name);
}

Unpacked unpack_steps(Tracer& tracer, Node* data, Node* batch_sizes, Node* steps, Node* batch, Node* fill) {
  Builder& b = tracer.builder;
  require(data->rank() >= 1 && batch_sizes->rank() == 1 && batch_sizes->element == Element::Int64,
          kUnknownForm);
  Node* count = batch_sizes->shape[0];
  tracer.check(b.lt(b.integer(0), count), Status::BadSize);
  tracer.check(b.both(b.lt(b.integer(0), batch_sizes), b.le(batch_sizes, batch)), Status::BadSize);
  tracer.check(b.eq(b.reduce_all(Prim::Add, batch_sizes), data->shape[0]), Status::BadSize);
  const Shape grid = {steps, batch};
  Node* step = b.spread(b.iota(steps), grid, {0});
  Node* member = b.spread(b.iota(batch), grid, {1});
  const auto at_step = [&](Node* vector) {
    return b.gather(vector, grid, {b.min(step, b.sub(count, b.integer(1)))});
  };
  Node* is_inside = b.both(b.lt(step, count), b.lt(member, at_step(batch_sizes)));
  Node* rows = b.where(
      is_inside, b.add(at_step(b.sub(b.scan(Prim::Add, batch_sizes, 0), batch_sizes)), member), b.integer(0));
  Shape shape = grid;
  shape.insert(shape.end(), data->shape.begin() + 1, data->shape.end());
  Nodes indices = {b.spread(rows, shape, {0, 1})};
  for (int d = 2; d < std::ssize(shape); ++d) indices.push_back(b.spread(b.iota(shape[d]), shape, {d}));
  return {b.where(b.spread(is_inside, shape, {0, 1}), b.gather(data, shape, indices), fill), is_inside};
}

Operand without_masks(Tracer& tracer, const Tensor& tensor, const Operand& index) {
  const auto is_mask = [](const Operand& item) {
    return item.tensor && item.tensor->element == Element::Bool && item.tensor->rank() > 0;
  };
  const std::vector<Operand> items = index.kind == Kind::Tuple ? index.items : std::vector{index};
  if (std::ranges::none_of(items, is_mask) || !(tracer.is_whole || selects_by_count(tracer, "nonzero")))
    return index;
  const auto width = [&](const Operand& item) {
    return item.is(Kind::None | Kind::Ellipsis) ? 0 : is_mask(item) ? item.tensor->rank() : 1;
  };
  int unnamed = tensor.rank();
  for (const Operand& item : items) unnamed -= width(item);
  if (unnamed < 0 || std::ranges::count(items, Kind::Ellipsis, &Operand::kind) > 1)
    throw Raises(Status::BadIndex);
  Operand plain = Operand::tuple({});
  int axis = 0;
  for (const Operand& item : items) {
    if (is_mask(item)) {
      for (int d = 0; d < item.tensor->rank(); ++d)
        tracer.check(tracer.builder.eq(item.tensor->shape[d], tensor.shape[axis + d]), Status::BadIndex);
      std::ranges::copy(as_vectors(tracer, true_indices(tracer, item.tensor)).items,
                        std::back_inserter(plain.items));
    } else {
      plain.items.push_back(item);
    }
    axis += item.kind == Kind::Ellipsis ? unnamed : width(item);
  }
  return plain;
}

}  // namespace rushlight::lowering
