#pragma once

#include "loops/writer.h"

// C++ expressions that write instructions, so that an algorithm reads as one.

namespace rushlight::loops::notation {

/// An instruction's value, or a literal that takes the element type of the value that it meets.
struct Value {
  Value(Writer& writer, Id id) : writer(&writer), id(id) {}
  Value(double literal) : literal(literal) {}  // NOLINT(*-explicit-*)

  Element element() const { return writer->routine().instructions[id].element; }
  /// As an index that is the same in every lane.
  Polynomial index() const { return writer == nullptr ? static_cast<int64_t>(literal) : writer->name(id); }

  Writer* writer = nullptr;
  Id id = 0;
  double literal = 0;
};

inline Value converted(Writer& writer, Value x, Element element) {
  if (x.writer != nullptr) return {writer, writer.cast(x.id, element)};
  const Word word = primitives::to_word(x.literal);
  return {writer,
          writer.constant(element, primitives::fold(Prim::Cast, Element::Float64, element, {&word, 1}))};
}
inline Value like(Value model, Value x) { return converted(*model.writer, x, model.element()); }

inline Value apply(Prim prim, Value x) { return {*x.writer, x.writer->apply(prim, {x.id})}; }
inline Value apply(Prim prim, Value x, Value y) {
  if (x.writer == nullptr) x = like(y, x);
  if (y.writer == nullptr) y = like(x, y);
  return {*x.writer, x.writer->apply(prim, {x.id, y.id})};
}

inline Value operator-(Value x) { return apply(Prim::Neg, x); }
inline Value operator+(Value x, Value y) { return apply(Prim::Add, x, y); }
inline Value operator-(Value x, Value y) { return apply(Prim::Sub, x, y); }
inline Value operator*(Value x, Value y) { return apply(Prim::Mul, x, y); }
inline Value operator/(Value x, Value y) { return apply(Prim::Div, x, y); }
inline Value operator>>(Value x, Value y) { return apply(Prim::ShiftRight, x, y); }
inline Value operator==(Value x, Value y) { return apply(Prim::Eq, x, y); }
inline Value operator!=(Value x, Value y) { return apply(Prim::Ne, x, y); }
inline Value operator<(Value x, Value y) { return apply(Prim::Lt, x, y); }
inline Value operator<=(Value x, Value y) { return apply(Prim::Le, x, y); }
inline Value operator>(Value x, Value y) { return y < x; }
inline Value operator>=(Value x, Value y) { return y <= x; }
inline Value operator~(Value x) { return apply(Prim::Not, x); }
inline Value operator&(Value x, Value y) { return apply(Prim::And, x, y); }
inline Value operator|(Value x, Value y) { return apply(Prim::Or, x, y); }
inline Value abs(Value x) { return apply(Prim::Abs, x); }
inline Value sqrt(Value x) { return apply(Prim::Sqrt, x); }
inline Value min(Value x, Value y) { return apply(Prim::Min, x, y); }
inline Value max(Value x, Value y) { return apply(Prim::Max, x, y); }
inline Value copysign(Value x, Value y) { return apply(Prim::CopySign, x, y); }
/// x * y + z
inline Value fused(Value x, Value y, Value z) {
  return {*z.writer, z.writer->apply(Prim::MulAdd, {like(z, x).id, like(z, y).id, z.id})};
}
inline Value where(Value condition, Value x, Value y) {
  if (x.writer == nullptr) x = like(y, x);
  if (y.writer == nullptr) y = like(x, y);
  return {*x.writer, x.writer->apply(Prim::Where, {condition.id, x.id, y.id})};
}

/// Each use reads it anew.
class Variable {
 public:
  explicit Variable(Value initial, int lanes = 1)
      : writer_(*initial.writer), id_(writer_.declare(initial.id, lanes)) {}
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  Value get() const { return {writer_, writer_.read(id_)}; }
  operator Value() const { return get(); }  // NOLINT(*-explicit-*)
  void set(Value value) const {
    writer_.assign(id_, converted(writer_, value, writer_.routine().instructions[id_].element).id);
  }
  void add(Value value) const { set(get() + like(get(), value)); }

 private:
  Writer& writer_;
  Id id_;
};

using Fill = std::function<void()>;

inline void when(Value condition, const Fill& fill) {
  const Instruction& known = condition.writer->routine().instructions[condition.id];
  if (known.opcode == Opcode::Constant) return known.word != 0 ? fill() : void();
  condition.writer->nest({.opcode = Opcode::When, .operands = {condition.id}}, [&](Id) { fill(); });
}

/// `turn` is given a function that leaves the loop unless a condition holds.
using GoOnIf = std::function<void(Value)>;
inline void repeat(Writer& writer, const std::function<void(const GoOnIf&)>& turn) {
  writer.nest({.opcode = Opcode::Block}, [&](Id block) {
    turn([&](Value holds) { when(~holds, [&] { writer.emit({.opcode = Opcode::Exit, .word = block}); }); });
    writer.emit({.opcode = Opcode::Repeat, .word = block});
  });
}

}  // namespace rushlight::loops::notation
