#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>

#include "values/value.h"

// A tensor that `cat` keeps making longer, such as a cache of keys, is *grown*: its elements lie in a Room,
// where the next can follow them. It has eager's sizes and strides but no memory of its own, until anything
// but a kernel asks for it with `as_tensor`. It is then filled from its room, and is like any other.
//
// No part of a room is written twice, so the longer tensors in it change nothing for the shorter ones.

namespace rushlight::runtime {

class Room final : public c10::intrusive_ptr_target {
 public:
  /// For a tensor with these sizes, which may grow along `axis` up to `capacity`. `dtype` may be narrower
  /// than the tensor's, if that holds all its elements exactly.
  Room(c10::IntArrayRef sizes, c10::ScalarType dtype, int axis, int64_t capacity);

  /// Takes the places from `first` to `end` for the caller to write, unless they are taken or do not fit.
  bool claim(int64_t first, int64_t end) {
    return end <= capacity && claimed_.compare_exchange_strong(first, end);
  }
  char* data() const { return static_cast<char*>(memory_.get()); }

  const c10::ScalarType dtype;
  const int axis;
  const int64_t capacity;

 private:
  c10::DataPtr memory_;
  std::atomic<int64_t> claimed_;
};
using RoomRef = c10::intrusive_ptr<Room>;

/// A row-major tensor, as a line of slices for each index before an axis.
struct Lines {
  Lines(c10::IntArrayRef sizes, int axis)
      : count(c10::multiply_integers(sizes.slice(0, axis))),
        slice(c10::multiply_integers(sizes.slice(axis + 1))) {}

  int64_t count;
  /// In elements.
  int64_t slice;
};

/// Such lines in memory, whose starts are `stride` elements apart.
struct LinesAt {
  char* data = nullptr;
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  int64_t stride = 0;
};
/// Copies or converts the elements from `begin` to `end`, counted through lines of `length`.
void copy_lines(const LinesAt& from, const LinesAt& to, int64_t length, int64_t begin, int64_t end);

Value make_grown(RoomRef room, c10::IntArrayRef sizes, c10::ScalarType dtype);
/// Null unless the tensor is grown, and has not been filled.
RoomRef room_of(c10::TensorImpl& tensor);

}  // namespace rushlight::runtime
