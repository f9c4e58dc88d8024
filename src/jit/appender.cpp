#include "jit/appender.h"

#include <ATen/EmptyTensor.h>

#include <cmath>
#include <span>

namespace rushlight::runtime::jit {
namespace {

using lowering::Outputs;

constexpr int64_t kLeastSpare = 16;
/// No tensor is longer, but a call that the guards will refuse may say so.
constexpr int64_t kLongest = int64_t{1} << 48;
/// A room costs a copy if its tensor is filled before it grows. Each time, the next waits for twice as many
/// runs, up to this.
constexpr int64_t kLongestWait = 64;
/// So many elements are worth a thread's while to copy.
constexpr Word kGrain = 1 << 14;
/// From here on a number rounds to infinity in float16.
constexpr float kPastHalves = 65520;

Word evaluate(const primitives::Node& invariant, const Word* words) {
  if (invariant.is_constant()) return invariant.hint;
  if (const auto* in = invariant.find<primitives::payload::InWord>()) return words[in->word];
  std::array<Word, 3> operands{};
  for (size_t i = 0; const primitives::Node* operand : invariant.operands)
    operands[i++] = evaluate(*operand, words);
  return fold(invariant.prim, invariant.operands.back()->element, invariant.element, operands);
}

struct Copy {
  LinesAt from;
  LinesAt to;
  Word length;

  static void run(const Word* environment, Word begin, Word end, char* /*workspace*/) {
    const auto& copy = *reinterpret_cast<const Copy*>(environment);
    copy_lines(copy.from, copy.to, copy.length, begin, end);
  }
};

bool overflows_halves(const LinesAt& floats, Word count, Word length) {
  for (Word line = 0; line < count; ++line) {
    const std::span numbers(reinterpret_cast<const float*>(floats.data) + line * floats.stride, length);
    if (std::ranges::any_of(numbers, [](float x) { return std::abs(x) >= kPastHalves; })) return true;
  }
  return false;
}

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

  const c10::ScalarType stored = past.is_narrowed ? c10::kHalf : dtype;
  Room* room = found_.room_at(append.input);
  if (room != nullptr && room->dtype == stored && room->capacity == capacity &&
      room->claim(past_length, sizes[axis])) {
    growth.has_paid.set(1);
    growth.wait.set(0);
    variant_.appends_in_place.add();
    return {make_grown(RoomRef::reclaim_copy(room), sizes, dtype), room->data()};
  }

  if (capacity == sizes[axis]) {
    growth.waited.add();
  } else if (room == nullptr) {
    growth.has_paid.set(0);
    growth.waited.set(0);
    growth.wait.set(std::min(2 * growth.wait.get() + 1, kLongestWait));
  }
  Result result;
  if (capacity == sizes[axis] && stored == dtype) {
    result.tensor = Value::of_tensor(at::detail::empty_cpu(sizes, dtype));
    result.data = static_cast<char*>(result.tensor.as_tensor().mutable_data_ptr());
  } else {
    RoomRef fresh = c10::make_intrusive<Room>(sizes, stored, axis, capacity);
    result.data = fresh->data();
    result.tensor = make_grown(std::move(fresh), sizes, dtype);
  }
  const Lines lines(sizes, axis);
  const Copy copy{{std::bit_cast<char*>(words_[past.word]), room != nullptr ? room->dtype : dtype,
                   words_[past.room_word] * lines.slice},
                  {result.data, stored, capacity * lines.slice},
                  past_length * lines.slice};
  // The interpreter then takes the call, and reports it.
  TORCH_CHECK(copy.from.dtype == stored || !overflows_halves(copy.from, lines.count, copy.length));
  const Work work{Copy::run, reinterpret_cast<const Word*>(&copy), lines.count * copy.length};
  if (work.count <= kGrain) {
    work.run(0, 0);
  } else {
    share(work, kGrain);
  }
  variant_.copied_appends.add();
  return result;
}

}  // namespace rushlight::runtime::jit
