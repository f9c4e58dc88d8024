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

/// The same for pieces of one length, but for the last. They are views, and the list cannot be changed.
Operand list_of_windows(Tracer& tracer, const TensorRef& tensor, int axis, Node* length);

Node* length_of(const Operand& stacked);
Operand item_at(Tracer& tracer, const Operand& stacked, const Operand& index);
Operand slice_of(Tracer& tracer, const Operand& stacked, const Operand& slice);
/// With the items of `more`, which may be stacked or not. Throws ListGrows for `cell` if they do not fit.
Operand extended(Tracer& tracer, int cell, const Operand& stacked, const Operand& more);

/// With `item` in that place. It throws as `extended` does.
Operand with_item(Tracer& tracer, int cell, const Operand& stacked, const Operand& index,
                  const Operand& item);
/// The items at a vector of places, which are in range.
Operand items_at(Tracer& tracer, const Operand& stacked, Node* places);
/// With one more item, which is all zeros, so that the place past the end can be read.
Operand with_spare_item(Tracer& tracer, const Operand& stacked);
/// A vector of bools: which items equal this one. They are numbers, or tuples of them.
Node* matches_of(Tracer& tracer, const Operand& stacked, const Operand& item);
/// The place of the first that is true, or the greatest int.
Node* first_true(Builder& b, Node* matches);
Operand without_item(Tracer& tracer, const Operand& stacked, Node* place);
/// The entries of the set of its items, which are ints.
Operand distinct_pairs(Tracer& tracer, const Operand& stacked);
/// In Python's order, for the same kinds of item.
Operand sorted_items(Tracer& tracer, const Operand& stacked);

/// `torch.stack` and `torch.cat` of it. `dim` may be None.
Operand stack_of(Tracer& tracer, const Operand& stacked, const Operand& dim);
Operand cat_of(Tracer& tracer, const Operand& stacked, const Operand& dim);
/// `pad_sequence` of it, with the batch first.
Operand padded_of(Tracer& tracer, const Operand& stacked, const Operand& fill);
/// Its one column if its items are numbers, or sequences of them, and otherwise null.
TensorRef numbers_of(const Operand& stacked);
/// The same, but that tuples of numbers of one kind will do too. It throws Unsupported for other items.
TensorRef table_of(Tracer& tracer, const Operand& stacked);
/// Its one column if they are tensors of one shape.
TensorRef tensors_of(const Operand& stacked);

}  // namespace rushlight::lowering
