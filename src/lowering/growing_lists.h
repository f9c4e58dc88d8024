#pragma once

#include "lowering/tracing/tracer.h"

// A list whose length depends on the data is *stacked*: its cell holds columns, which are tensors with a row
// for each item. Numbers and tensors of one shape take one column, and a tuple takes those of its items.
// Tensors that differ along one dimension are joined along it, with two more columns to say where each is.
// Merges and schedules thus see only tensors whose sizes vary.

namespace rushlight::lowering {

/// The paths disagree on this cell. A loop that is around them may stack it, with a form that fits all of
/// these contents, and try again.
struct ListGrows : Unsupported {
  ListGrows(int cell, std::vector<Operand> contents)
      : Unsupported("a container differs in length or in its kinds of item between paths"),
        cell(cell),
        contents(std::move(contents)) {}
  int cell;
  std::vector<Operand> contents;
};

// Each of these takes or gives the content of a cell.

bool is_stacked(const Operand& content);
/// Whether they can be merged item by item, or column by column.
bool have_one_form(const Operand& a, const Operand& b);

/// The same items, in columns that also fit the items of `others`.
Operand stack_list(Tracer& tracer, const Operand& content, std::span<const Operand> others);
/// The rows of a tensor, as `unbind` gives them, or with `as_numbers` as `tolist` does.
Operand list_of_rows(Tracer& tracer, const TensorRef& tensor, bool as_numbers);
/// The pieces of a tensor along an axis. `lengths` is a vector.
Operand list_of_pieces(Tracer& tracer, const TensorRef& tensor, int axis, const TensorRef& lengths);

Node* length_of(const Operand& stacked);
Operand item_at(Tracer& tracer, const Operand& stacked, const Operand& index);
Operand slice_of(Tracer& tracer, const Operand& stacked, const Operand& slice);
/// With the items of `more`, which may be stacked or not. Throws ListGrows for `cell` if they do not fit.
Operand extended(Tracer& tracer, int cell, const Operand& stacked, const Operand& more);

/// `torch.stack` and `torch.cat` of it. `dim` may be None.
Operand stack_of(Tracer& tracer, const Operand& stacked, const Operand& dim);
Operand cat_of(Tracer& tracer, const Operand& stacked, const Operand& dim);
/// Its one column if its items are numbers, or sequences of them, and otherwise null.
TensorRef numbers_of(const Operand& stacked);
/// The same if they are tensors of one shape.
TensorRef tensors_of(const Operand& stacked);

}  // namespace rushlight::lowering
