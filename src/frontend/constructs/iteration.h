#pragma once

#include <optional>

#include "frontend/constructs/generators.h"

namespace rushlight::frontend {

/// How far a loop has come. It is kept in cells, so that a generator can leave the loop and return.
struct Cursor {
  Cell* source = nullptr;
  Cell* index = nullptr;
};

/// Evaluates `body` for the items of `iterable`: once for each where they are known, and else once,
/// inside a run-time loop. The path goes on where the items run out. `sink` is the running frame's, if all
/// that `body` does is to yield the item.
void for_each(Context& cx, const Val& iterable, const ItemStep& body, const Frame* sink = nullptr);
/// The two halves of `for_each`, for a loop that may be suspended.
void open_cursor(Context& cx, const Cursor& cursor, const Val& iterable);
void run_cursor(Context& cx, const Cursor& cursor, const ItemStep& body);

bool is_iterator(Context& cx, const Val& value);
/// Whether a loop over it may call a method that the user wrote.
bool iterates_in_users_code(const Val& iterable);
/// Python's `next`. Jumps to `exhausted` when there is no item.
Val next_item(Context& cx, const Val& iterator, Label& exhausted);
/// The items as a tuple where their number is known, and else as a staged sequence that must not be changed.
/// No more than `most` are taken from an iterator.
Val collect(Context& cx, const Val& iterable, std::optional<size_t> most = {});
inline constexpr int kNoStar = -1;
/// `a, b, *rest = iterable`. `star` is the index of the starred target.
Vals unpack(Context& cx, const Val& iterable, size_t count, int star = kNoStar);

}  // namespace rushlight::frontend
