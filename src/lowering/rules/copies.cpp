// Operators that join tensors, or rearrange the elements of one.

#include "lowering/rules/eager.h"

#include "lowering/tracing/saving.h"

namespace rushlight::lowering {
namespace {

Operand concatenate(const Call& call, bool stacks) {
  Tracer& tracer = call.tracer;
  std::vector<Operand> items = call["tensors"].items;
  require(call["tensors"].is_sequence(),
          call["tensors"].opaque != nullptr ? call["tensors"].opaque : kUnknownForm);
  if (items.empty()) throw Raises(Status::BadSize);
  Element element = Element::Bool;
  for (const Operand& item : items) element = promote(element, tensor_of(item)->element);
  // `cat` passes over an empty vector, whatever the rank of the others.
  const auto is_skipped = [&](const Operand& item) {
    return !stacks && item.tensor->rank() == 1 &&
           (tracer.is_zero(item.tensor->shape[0]) ||
            (item.tensor->is_empty() && !tracer.requires_grad(*item.tensor)));
  };
  // Eager sees no channels in it, so the result is then contiguous.
  bool channels_last = std::ranges::all_of(items, is_skipped) || std::erase_if(items, is_skipped) == 0;
  const int rank = items[0].tensor->rank() + (stacks ? 1 : 0);
  const int axis = call.axis("dim", rank);
  const bool has_some = std::ranges::any_of(items, [&](const Operand& item) {
    return axis < item.tensor->rank() && !tracer.is_zero(item.tensor->shape[axis]);
  });

  // Along any dimension but a new last one, eager stacks by joining the tensors and splitting the result.
  const bool splits = stacks && axis < rank - 1;
  Nodes pieces;
  Shape shape;
  for (const Operand& item : items) {
    require(item.tensor->rank() == items[0].tensor->rank(), "its tensors differ in rank");
    const TensorRef piece = stacks ? unsqueeze(tracer, item.tensor, axis) : item.tensor;
    const bool is_absent =
        !stacks && !tracer.requires_grad(*piece) &&
        (piece->shape[axis]->equals(0) || (tracer.is_zero(piece->shape[axis]) && has_some));
    if (!is_absent) pieces.push_back(call.b.cast(tracer.read(*piece), element));
    if (shape.empty()) shape = piece->shape;
    for (int d = 0; d < rank; ++d) {
      if (d != axis) tracer.unify(piece->shape[d], shape[d]);
    }
    channels_last = channels_last && is_channels_last(tracer, splits ? item.tensor : piece);
  }
  require(!pieces.empty(), "a tensor is empty");
  Node* joined = call.b.concat(pieces, axis);
  if (!channels_last) return call.result(joined);
  if (!splits) return call.result(joined, channels_last_order(rank));
  Shape merged = joined->shape;
  merged[axis + 1] = call.b.mul(merged[axis], merged[axis + 1]);
  merged.erase(merged.begin() + axis);
  const TensorRef whole = laid_out(merged, dense_strides(call.b, merged, channels_last_order(rank - 1)));
  const std::optional<Nodes> strides = view_strides(call.b, *whole, joined->shape);
  require(strides.has_value(), kUnknownForm);
  return call.strided_result(joined, strides.value_or(Nodes()));
}

Operand repeat(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  const Nodes counts = call.integers("repeats");
  require(call["repeats"].is_sequence() && std::ssize(counts) >= x->rank(), kUnknownForm);
  Shape split;
  Shape shape;
  std::vector<int> axes;
  for (Node* count : counts) {
    const int d = static_cast<int>(shape.size() - counts.size()) + x->rank();
    split.insert(split.end(), {call.tracer.settle(count), d < 0 ? b.integer(1) : x->shape[d]});
    shape.push_back(b.mul(split.end()[-2], split.back()));
    if (d >= 0) axes.push_back(static_cast<int>(split.size()) - 1);
  }
  return call.result(b.reshape(b.spread(x, split, axes), shape));
}

Operand flip(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  require(call["dims"].is_sequence(), kUnknownForm);
  IndexMap map = b.identity_map(x->rank());
  for (int axis : call.axes("dims", x->rank())) {
    map[axis].offset = b.sub(x->shape[axis], b.integer(1));
    map[axis].steps[axis] = b.integer(-1);
  }
  return call.result_like(b.view(x, x->shape, map));
}

Operand roll(const Call& call) {
  Builder& b = call.b;
  Operand rolled = Operand::of(call.tensor("input"));
  const int rank = rolled.tensor->rank();
  const Nodes shifts = call.integers("shifts");
  const Nodes axes = call.has("dims") ? call.integers("dims") : Nodes{b.integer(0)};
  require(!shifts.empty() && shifts.size() == axes.size(), kUnknownForm);
  if (!call.has("dims") && rank != 1)
    return Eager(call, "input")("ravel")("roll", shifts)("view", rolled.tensor->shape);
  for (size_t i = 0; i < shifts.size(); ++i) {
    const int axis = wrap_axis(b.fix(axes[i]), rank);
    Node* size = rolled.tensor->shape[axis];
    Node* shift = b.apply(Prim::Rem, {b.add(b.apply(Prim::Rem, {shifts[i], size}), size), size});
    Node* rest = b.sub(size, shift);
    if (call.tracer.is_whole && !shift->is_constant()) {
      // One gather serves every size and shift.
      Node* sources = b.sub(b.iota(size), shift);
      sources = b.where(b.lt(sources, b.integer(0)), b.add(sources, size), sources);
      Node* x = call.tracer.read(*rolled.tensor);
      rolled = call.result(b.take_along(x, b.spread(sources, x->shape, {axis}), axis));
      continue;
    }
    // Eager joins two pieces, and an empty one makes the result contiguous.
    require(shift->invariant || !is_channels_last(call.tracer, rolled.tensor),
            "its layout depends on its shift");
    if (shift->invariant && b.decide(b.eq(shift, b.integer(0)))) {
      rolled = call.result(call.tracer.read(*rolled.tensor));
      continue;
    }
    const Operand pieces = Operand::tuple(
        {Operand::of(narrow(call.tracer, rolled.tensor, axis, rest, call.tracer.settle(shift))),
         Operand::of(narrow(call.tracer, rolled.tensor, axis, b.integer(0), call.tracer.settle(rest)))});
    rolled = decompose(call.tracer, {"cat", {pieces, Operand::of(b.integer(axis))}});
  }
  return rolled;
}

/// Pads with the tensor's own elements: mirrored about each edge, or else the edge repeated.
Operand pad_from_edges(const Call& call, bool mirrors) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  note_also_saved(call.tracer, *call.tensor("input"));
  const Nodes amounts = call.integers("pad");
  const int padded = static_cast<int>(amounts.size() / 2);
  require(amounts.size() % 2 == 0 && padded >= 1 && padded <= 3 && !call.has("value") &&
              (x->rank() == padded + 1 || x->rank() == padded + 2),
          kUnknownForm);
  require(padded < 3 || x->rank() == 5 || !is_channels_last(call.tracer, call.tensor("input")), kUnknownForm);
  const Order order =
      padded > 1 && x->rank() == padded + 2 ? image_order(call.tracer, call.tensor("input")) : Order{};
  for (int pair = 0; pair < padded; ++pair) {
    const int axis = x->rank() - 1 - pair;
    Node* size = x->shape[axis];
    Nodes pieces = {x};
    for (const int side : {0, 1}) {
      Node* amount = amounts[2 * pair + side];
      require(b.decide(b.le(b.integer(0), amount)), "it crops");
      call.tracer.check(b.lt(mirrors ? amount : b.integer(0), size), Status::BadSize);
      if (!b.decide(b.lt(b.integer(0), amount))) continue;
      Shape shape = x->shape;
      shape[axis] = call.tracer.settle(amount);
      IndexMap map = b.identity_map(x->rank());
      map[axis].steps[axis] = b.integer(mirrors ? -1 : 0);
      map[axis].offset = side == 1 ? b.sub(size, b.integer(mirrors ? 2 : 1))
                         : mirrors ? amount
                                   : b.integer(0);
      pieces.insert(side == 0 ? pieces.begin() : pieces.end(), b.view(x, shape, map));
    }
    x = b.concat(pieces, axis);
  }
  return call.result(x, order);
}

/// Pads each end with the elements at the other.
Operand pad_around(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  const Nodes amounts = call.integers("pad");
  const int kept = x->rank() - static_cast<int>(amounts.size() / 2);
  require(amounts.size() % 2 == 0 && !amounts.empty() && (kept == 1 || kept == 2) && !call.has("value"),
          kUnknownForm);
  for (int axis = x->rank() - 1, pair = 0; axis >= kept; --axis, pair += 2) {
    Node* size = x->shape[axis];
    Nodes pieces = {x};
    for (const int side : {0, 1}) {
      Node* amount = amounts[pair + side];
      require(b.decide(b.le(b.integer(0), amount)), "it crops");
      call.tracer.check(b.le(amount, size), Status::BadSize);
      if (!b.decide(b.lt(b.integer(0), amount))) continue;
      Node* piece =
          b.slice(x, axis, side == 0 ? b.sub(size, amount) : b.integer(0), call.tracer.settle(amount));
      pieces.insert(side == 0 ? pieces.begin() : pieces.end(), piece);
    }
    x = b.concat(pieces, axis);
  }
  return call.result(
      x, is_channels_last(call.tracer, call.tensor("input")) ? channels_last_order(x->rank()) : Order{});
}

Operand pad(const Call& call) {
  const std::string& mode = call["mode"].text;
  if (mode == "circular") return pad_around(call);
  if (mode == "reflect" || mode == "replicate") return pad_from_edges(call, mode == "reflect");
  Builder& b = call.b;
  Node* x = call.read("input");
  const Nodes amounts = call.integers("pad");
  require((!call.has("mode") || call["mode"].text == "constant") && amounts.size() % 2 == 0 &&
              std::ssize(amounts) <= 2 * x->rank(),
          kUnknownForm);
  Node* zero = b.integer(0);
  Node* fill = call.has("value") ? convert_number(call.tracer, call["value"], x->element) : b.like(x, 0);
  bool grows = false;
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const int axis = x->rank() - 1 - static_cast<int>(i / 2);
    const auto part = [&](size_t side, bool adds) {
      return b.decide(adds ? b.lt(zero, amounts[i + side]) : b.lt(amounts[i + side], zero))
                 ? amounts[i + side]
                 : zero;
    };
    // A negative amount crops.
    Shape shape = x->shape;
    IndexMap inside = b.identity_map(x->rank());
    inside[axis].offset = b.sub(zero, part(0, false));
    shape[axis] = call.tracer.settle(b.add(shape[axis], b.add(part(0, false), part(1, false))));
    x = b.pad(b.view(x, shape, inside), axis, part(0, true), part(1, true), fill);
    grows = grows || part(0, true) != zero || part(1, true) != zero;
  }
  if (grows)
    return call.result(
        x, is_channels_last(call.tracer, call.tensor("input")) ? channels_last_order(x->rank()) : Order{});
  // Eager then clones what is left.
  return call.strided_result(x, strides_like(b, laid_out(x->shape, call.tensor("input")->strides)));
}

Operand triangle(const Call& call, bool upper) {
  Builder& b = call.b;
  Node* x = call.read("input");
  require(x->rank() >= 2, kUnknownForm);
  const auto position = [&](int d) { return b.spread(b.iota(x->shape[d]), x->shape, {d}); };
  Node* distance = b.sub(position(x->rank() - 1), position(x->rank() - 2));
  Node* edge = call.has("diagonal") ? call.integer("diagonal") : b.integer(0);
  return call.result(b.where(upper ? b.le(edge, distance) : b.le(distance, edge), x, b.like(x, 0)));
}

}  // namespace

Rules copy_rules() {
  using C = const Call&;
  return {
      {"cat", "tensors dim?", [](C c) { return concatenate(c, /*stacks=*/false); }, /*takes_empty=*/true},
      {"stack", "tensors dim?", [](C c) { return concatenate(c, /*stacks=*/true); }},
      {"repeat", "input repeats...", repeat},

      {"flip", "input dims...", flip},
      {"roll", "input shifts dims?", roll},
      {"pad", "input pad mode? value?", pad},
      {"triu", "input diagonal?", [](C c) { return triangle(c, /*upper=*/true); }},
      {"tril", "input diagonal?", [](C c) { return triangle(c, /*upper=*/false); }},
  };
}

}  // namespace rushlight::lowering
