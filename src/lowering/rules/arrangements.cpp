// Operators that are other spellings of views, joins and pads.

#include "lowering/rules/eager.h"

namespace rushlight::lowering {
namespace {

Operand move_dimensions(const Call& call) {
  const Eager x(call, "input");
  const std::vector<int> sources = call.axes("source", x.rank());
  const std::vector<int> places = call.axes("destination", x.rank());
  require(
      sources.size() == places.size() && call["source"].is_sequence() == call["destination"].is_sequence(),
      kUnknownForm);
  std::vector<int> order(x.rank(), -1);
  for (size_t i = 0; i < sources.size(); ++i) order[places[i]] = sources[i];
  for (int d = 0; d < x.rank(); ++d) {
    if (std::ranges::count(sources, d) == 0) *std::ranges::find(order, -1) = d;
  }
  return x("permute", order);
}

Eager at_least(Eager x, int rank) {
  if (x.rank() == 0) return x("reshape", std::vector<int>(rank, 1));
  if (x.rank() == 1 && rank > 1) x = x("unsqueeze", 0);
  return x.rank() == 2 && rank > 2 ? x("unsqueeze", -1) : x;
}

std::vector<Eager> each_at_least(const Call& call, int rank) {
  require(call["tensors"].is_sequence() && !call["tensors"].items.empty(), kUnknownForm);
  std::vector<Eager> tensors;
  for (const Operand& item : call["tensors"].items) tensors.push_back(at_least({call.tracer, item}, rank));
  return tensors;
}

Rule at_least_rule(std::string_view name, int rank) {
  return {name, "tensors", [=](const Call& call) -> Operand {
            if (!call["tensors"].is_sequence()) return at_least({call, "tensors"}, rank);
            return operand_of(call.b, each_at_least(call, rank));
          }};
}

Operand join_across(const Call& call, const std::vector<Eager>& pieces) {
  return Eager::call(call.tracer, "cat", pieces, pieces[0].rank() == 1 ? 0 : 1);
}

Operand join_columns(const Call& call) {
  std::vector<Eager> columns = each_at_least(call, 1);
  for (Eager& column : columns) {
    if (column.rank() == 1) column = column("unsqueeze", 1);
  }
  return join_across(call, columns);
}

Operand split_evenly(const Call& call, int axis, int least_rank) {
  Builder& b = call.b;
  const Eager x(call, "input");
  require(x.rank() >= least_rank, kUnknownForm);
  if (!call["indices"].is_sequence())
    call.tracer.unify(b.apply(Prim::Rem, {x.size(axis), call.integer("indices")}), b.integer(0));
  return x("tensor_split", call["indices"], axis);
}

Operand quarter_turns(const Call& call) {
  const Eager x(call, "input");
  const std::vector<int> axes = call.has("dims") ? call.axes("dims", x.rank()) : std::vector{0, 1};
  require(x.rank() >= 2 && axes.size() == 2, kUnknownForm);
  const int64_t turns = (call.has("k") ? call.b.fix(call.integer("k")) : 1) & 3;
  if (turns == 0) return call.result(x.read());
  if (turns == 2) return x("flip", axes);
  return x("flip", std::vector{axes[turns == 1 ? 1 : 0]})("transpose", axes[0], axes[1]);
}

Operand shift_spectrum(const Call& call, bool undoes) {
  Builder& b = call.b;
  const Eager x(call, "input");
  const std::vector<int> axes = call.has("dim") ? call.axes("dim", x.rank()) : row_major_order(x.rank());
  Nodes shifts;
  for (const int axis : axes)
    shifts.push_back(b.div(b.add(x.size(axis), b.integer(undoes ? 1 : 0)), b.integer(2)));
  return x("roll", shifts, axes);
}

Operand cartesian_product(const Call& call) {
  const Eager grids =
      Eager::call(call.tracer, "meshgrid", call["tensors"], Named{"indexing", operand_of(call.b, "ij")});
  if (grids.items.size() == 1) return call["tensors"].items[0];
  const Eager stacked = Eager::call(call.tracer, "stack", grids, -1);
  return call.result(stacked("flatten", 0, -2).read());
}

Operand sum_to_size(const Call& call) {
  const Eager x(call, "input");
  const Nodes sizes = call.integers("size");
  const int extra = x.rank() - static_cast<int>(sizes.size());
  require(extra >= 0, kUnknownForm);
  std::vector<int> axes = row_major_order(extra);
  for (int d = extra; d < x.rank(); ++d) {
    if (call.b.decide(call.b.eq(sizes[d - extra], x.size(d)))) continue;
    call.tracer.unify(sizes[d - extra], call.b.integer(1));
    axes.push_back(d);
  }
  return axes.empty() ? x : x("sum", axes, true)("view", sizes);
}

/// Only within a contiguous tensor, though eager allows all of its storage.
Operand as_strided(const Call& call) {
  Builder& b = call.b;
  const TensorRef& x = call.tensor("input");
  const Storage& storage = call.tracer.storages[x->storage];
  require(!x->loose && is_contiguous(b, *x) && call.tracer.state.levels.empty(),
          "its input is not contiguous");
  require(!call.has("storage_offset") || (x->is_base && storage.input < 0 && !storage.is_merged),
          kUnknownForm);
  Shape shape = call.integers("size");
  const IndexRow row{call.has("storage_offset") ? call.integer("storage_offset") : b.integer(0),
                     call.integers("stride")};
  require(shape.size() == row.steps.size(), kUnknownForm);
  Node* last = row.offset;
  Node* fits = b.le(b.integer(0), row.offset);
  for (size_t d = 0; d < shape.size(); ++d) {
    shape[d] = call.tracer.settle(shape[d]);
    const Nodes reach = {row.steps[d], b.sub(shape[d], b.integer(1))};
    fits = b.both(fits, b.both(b.le(b.integer(0), reach[0]), b.invert(b.apply(Prim::MulOverflows, reach))));
    last = b.add(last, b.product(reach));
    fits = b.both(fits, b.le(b.integer(0), last));
  }
  call.tracer.check(b.both(fits, b.lt(last, b.product(x->shape))), Status::RarePath);
  Tensor made = *call.tracer.view(Eager(call, "input")("view", std::vector{-1}).tensor, shape, {row});
  made.strides = row.steps;
  return Operand::of(std::make_shared<Tensor>(std::move(made)));
}

/// A copy of the input, with `src` in the place of a view of it.
Operand with_part(const Call& call, const std::function<Eager(const Eager&)>& part_of) {
  const TensorRef& input = call.tensor("input");
  // Eager's copy keeps even the gaps between the input's elements.
  require(input->is_base && strides_like(call.b, input) == input->strides, "its input is not dense");
  Eager copy = Eager(call, "input")("clone");
  const Eager part = part_of(copy);
  require(part.rank() == call.tensor("src")->rank(), kUnknownForm);
  for (int d = 0; d < part.rank(); ++d) call.tracer.unify(part.size(d), call.tensor("src")->shape[d]);
  assign(call.tracer, part.tensor, call["src"]);
  return copy;
}

Rule edge_pad_rule(std::string_view name, const char* mode, size_t rank) {
  return {name, "input padding", [=](const Call& call) {
            require(call.integers("padding").size() == 2 * rank, kUnknownForm);
            return Eager(call, "input")("pad", call["padding"], mode);
          }};
}

}  // namespace

Rules arrangement_rules() {
  using C = const Call&;
  return {
      {"movedim", "input source destination", move_dimensions},
      {"adjoint", "input", [](C c) { return Eager(c, "input")("transpose", -2, -1); }},
      {"ravel", "input", [](C c) { return Eager(c, "input")("contiguous")("view", std::vector{-1}); }},
      {"as_strided", "input size stride storage_offset?", as_strided},
      {"linalg_diagonal", "A * offset dim1 dim2",
       [](C c) {
         return Eager(c, "A")("diagonal", c["offset"], given_or(c, "dim1", -2), given_or(c, "dim2", -1));
       }},
      at_least_rule("atleast_1d", 1),
      at_least_rule("atleast_2d", 2),
      at_least_rule("atleast_3d", 3),
      {"hstack", "tensors", [](C c) { return join_across(c, each_at_least(c, 1)); }},
      {"vstack", "tensors", [](C c) { return Eager::call(c.tracer, "cat", each_at_least(c, 2), 0); }},
      {"dstack", "tensors", [](C c) { return Eager::call(c.tracer, "cat", each_at_least(c, 3), 2); }},
      {"column_stack", "tensors", join_columns},
      {"hsplit", "input indices",
       [](C c) { return split_evenly(c, c.tensor("input")->rank() == 1 ? 0 : 1, 1); }},
      {"vsplit", "input indices", [](C c) { return split_evenly(c, 0, 2); }},
      {"dsplit", "input indices", [](C c) { return split_evenly(c, 2, 3); }},
      {"flipud", "input", [](C c) { return Eager(c, "input")("flip", std::vector{0}); }},
      {"fliplr", "input", [](C c) { return Eager(c, "input")("flip", std::vector{1}); }},
      {"rot90", "input k? dims?", quarter_turns},
      {"fft_fftshift", "input dim?", [](C c) { return shift_spectrum(c, /*undoes=*/false); }},
      {"fft_ifftshift", "input dim?", [](C c) { return shift_spectrum(c, /*undoes=*/true); }},
      {"cartesian_prod", "tensors", cartesian_product},
      {"sum_to_size", "input size...", sum_to_size},
      {"narrow_copy", "input dim start length",
       [](C c) { return c.result(Eager(c, "input")("narrow", c["dim"], c["start"], c["length"]).read()); }},
      {"select_scatter", "input src dim index",
       [](C c) { return with_part(c, [&](const Eager& x) { return x("select", c["dim"], c["index"]); }); }},
      {"slice_scatter", "input src dim? start? end? step?",
       [](C c) {
         return with_part(
             c, [&](const Eager& x) { return x("slice", c["dim"], c["start"], c["end"], c["step"]); });
       }},
      {"diagonal_scatter", "input src offset? dim1? dim2?",
       [](C c) {
         return with_part(c,
                          [&](const Eager& x) { return x("diagonal", c["offset"], c["dim1"], c["dim2"]); });
       }},
      {"constant_pad_nd", "input pad value?",
       [](C c) { return Eager(c, "input")("pad", c["pad"], "constant", c["value"]); }},
      edge_pad_rule("reflection_pad1d", "reflect", 1),
      edge_pad_rule("reflection_pad2d", "reflect", 2),
      edge_pad_rule("reflection_pad3d", "reflect", 3),
      edge_pad_rule("replication_pad1d", "replicate", 1),
      edge_pad_rule("replication_pad2d", "replicate", 2),
      edge_pad_rule("replication_pad3d", "replicate", 3),
  };
}

}  // namespace rushlight::lowering
