#include "jit/appender.h"

#include <ATen/EmptyTensor.h>

#include <cstring>

namespace rushlight::runtime::jit {
namespace {

using lowering::Outputs;

constexpr int64_t kLeastSpare = 16;
/// No tensor is longer, but a call that the guards will refuse may say so.
constexpr int64_t kLongest = int64_t{1} << 48;
/// A room costs a copy if its tensor is filled before it grows. Each time, the next waits for twice as many
/// runs, up to this.
constexpr int64_t kLongestWait = 64;
/// So many bytes are worth a thread's while to copy.
constexpr Word kGrainBytes = 1 << 16;

Word evaluate(const primitives::Node& invariant, const Word* words) {
  if (invariant.is_constant()) return invariant.hint;
  if (const auto* in = invariant.find<primitives::payload::InWord>()) return words[in->word];
  std::array<Word, 3> operands{};
  for (size_t i = 0; const primitives::Node* operand : invariant.operands)
    operands[i++] = evaluate(*operand, words);
  return fold(invariant.prim, invariant.operands.back()->element, invariant.element, operands);
}

/// The bytes of some lines, one after another.
struct Copy {
  Word from;
  Word from_stride;
  Word to;
  Word to_stride;
  Word line_bytes;

  static void run(const Word* environment, Word begin, Word end, char* /*workspace*/) {
    const auto& copy = *reinterpret_cast<const Copy*>(environment);
    while (begin < end) {
      const Word line = begin / copy.line_bytes;
      const Word offset = begin % copy.line_bytes;
      const Word bytes = std::min(end - begin, copy.line_bytes - offset);
      std::memcpy(std::bit_cast<char*>(copy.to + line * copy.to_stride + offset),
                  std::bit_cast<const char*>(copy.from + line * copy.from_stride + offset), bytes);
      begin += bytes;
    }
  }
};

Word length_of(const Input& past, const Word* words) { return words[past.word + 1 + past.room_axis]; }

}  // namespace

Appender::Appender(Variant& variant, const Found& found, Word* words)
    : variant_(variant), found_(found), words_(words) {
  for (size_t number = 0; const Outputs::Append& append : variant.region.outputs.appends) {
    const Variant::Growth& growth = variant.growths[number++];
    const Word length = std::clamp<Word>(evaluate(*append.length, words), 0, kLongest);
    const Room* room = found.room_at(append.input);
    const bool has_grown = length_of(variant.inputs[append.input], words) == growth.last_length.get();
    const bool wants_room = room != nullptr || growth.has_paid.get() != 0 ||
                            (has_grown && growth.waited.get() >= growth.wait.get());
    words[append.room_word] = room != nullptr && length <= room->capacity ? room->capacity
                              : wants_room ? length + std::max(length / 2, kLeastSpare)
                                           : length;
  }
}

Appender::Result Appender::make(int number, c10::IntArrayRef sizes, c10::ScalarType dtype,
                                c10::function_ref<void(Work, Word)> share) const {
  const Outputs::Append& append = variant_.region.outputs.appends[number];
  const Input& past = variant_.inputs[append.input];
  Variant::Growth& growth = variant_.growths[number];
  const int axis = past.room_axis;
  const Word capacity = words_[append.room_word];
  const Word past_length = length_of(past, words_);
  growth.last_length.set(sizes[axis]);

  Room* room = found_.room_at(append.input);
  if (room != nullptr && room->capacity == capacity && room->claim(past_length, sizes[axis])) {
    growth.has_paid.set(1);
    growth.wait.set(0);
    variant_.appends_in_place.add();
    return {make_grown(RoomRef::reclaim_copy(room), sizes, dtype), room->data()};
  }

  Result result;
  if (capacity == sizes[axis]) {
    growth.waited.add();
    result.tensor = Value::of_tensor(at::detail::empty_cpu(sizes, dtype));
    result.data = static_cast<char*>(result.tensor.as_tensor().mutable_data_ptr());
  } else {
    if (room == nullptr) {
      growth.has_paid.set(0);
      growth.waited.set(0);
      growth.wait.set(std::min(2 * growth.wait.get() + 1, kLongestWait));
    }
    RoomRef fresh = c10::make_intrusive<Room>(sizes, dtype, axis, capacity);
    result.data = fresh->data();
    result.tensor = make_grown(std::move(fresh), sizes, dtype);
  }
  const Lines lines(sizes, dtype, axis);
  const Copy copy{words_[past.word], words_[past.room_word] * lines.slice_bytes,
                  reinterpret_cast<Word>(result.data), capacity * lines.slice_bytes,
                  past_length * lines.slice_bytes};
  const Work work{Copy::run, &copy.from, lines.count * copy.line_bytes};
  if (work.count <= kGrainBytes) {
    work.run(0, 0);
  } else {
    share(work, kGrainBytes);
  }
  variant_.copied_appends.add();
  return result;
}

}  // namespace rushlight::runtime::jit
