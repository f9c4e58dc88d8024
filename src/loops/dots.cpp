#include "loops/dots.h"

#include "loops/decoder.h"

namespace rushlight::loops {
namespace {

using primitives::DotForm;

/// Some bits of each part of a word on the right.
struct Field {
  int first_bit = 0;
  int bits = 0;
  /// Where the word that it meets is on the left: so many elements on, for this nibble.
  int offset = 0;
  int nibble = 0;
};

std::vector<Field> fields_of(const schedule::Dots& dots) {
  if (dots.form == DotForm::BFloat16Pairs) return {{.bits = 16}};
  std::vector<Field> fields;
  const int bits = dots.nibble_variable ? 4 : 8;
  for (int first = 0; first < 32 / parts_in(dots.form); first += bits)
    fields.push_back({first, bits, 2 * (first / 8), first % 8 / 4});
  return fields;
}

Polynomial offset_for(const schedule::Dots& dots, const Operand& left, const Field& field) {
  return (dots.nibble_variable ? left.offset.with(*dots.nibble_variable, field.nibble) : left.offset) +
         field.offset;
}

Id take_field(Writer& writer, const schedule::Dots& dots, Id word, const Field& field) {
  const int part_bytes = 4 / parts_in(dots.form);
  if (field.bits == 8 * part_bytes) return word;
  return writer.emit({.opcode = Opcode::Field,
                      .element = Element::Int32,
                      .lanes = writer.routine().instructions[word].lanes,
                      .word = part_bytes,
                      .operands = {word, writer.integer(field.first_bit), writer.integer(field.bits)}});
}

/// Floats times pairs of bfloat16. All the sums take one half before the other, so that few values are live.
void write_halves(Writer& writer, std::span<const std::pair<Operand, Operand>> factors,
                  std::span<const Id> sums) {
  Decoder loads(writer);
  for (const int64_t half : {1, 0}) {
    std::map<Id, Id> rights;
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto& [left, right] = factors[i];
      const Id word = loads.load(right);
      const auto [taken, is_new] = rights.try_emplace(word);
      if (is_new) {
        taken->second = writer.emit({.opcode = Opcode::Field,
                                     .element = Element::Float32,
                                     .lanes = writer.routine().instructions[word].lanes,
                                     .word = 4,
                                     .operands = {word, writer.integer(16 * half), writer.integer(16)}});
      }
      const Id factor = loads.load({left.buffer, left.offset + half});
      writer.assign(sums[i], writer.apply(Prim::MulAdd, {factor, taken->second, writer.read(sums[i])}));
    }
  }
}

Id load_word(Writer& writer, int buffer, const Polynomial& offset) {
  return writer.emit({.opcode = Opcode::LoadWord,
                      .element = Element::Int32,
                      .word = buffer,
                      .operands = {writer.first_lane(offset)}});
}

/// `words` follow the sum among the operands.
void add_to(Writer& writer, Id variable, Opcode opcode, Word setting, std::vector<Id> words) {
  const Id sum = *words.insert(words.begin(), writer.read(variable));
  const Instruction& type = writer.routine().instructions[sum];
  writer.assign(variable, writer.emit({.opcode = opcode,
                                       .element = type.element,
                                       .lanes = type.lanes,
                                       .word = setting,
                                       .operands = std::move(words)}));
}

}  // namespace

void write_digit_dots(Writer& writer, const schedule::Dots& dots,
                      std::span<const std::pair<Operand, Operand>> factors, std::span<const Id> sums) {
  // The right words are read as those of quads are.
  const schedule::Dots quads = {DotForm::Quads, dots.nibble_variable};
  Decoder words(writer);
  for (const Field& field : fields_of(quads)) {
    for (size_t i = 0; i < factors.size(); ++i) {
      const auto& [left, right] = factors[i];
      const Polynomial offset = offset_for(dots, left, field);
      const std::vector<Id> operands = {load_word(writer, left.buffer, offset),
                                        load_word(writer, left.buffer, offset + 2),
                                        take_field(writer, quads, words.load(right), field)};
      for (const size_t digit : {0, 1})
        add_to(writer, sums[i + digit * factors.size()], Opcode::DotDigits, static_cast<Word>(digit),
               operands);
    }
  }
}

void unpack_word(Writer& writer, const schedule::Dots& dots, const Operand& from, const Operand& to,
                 int64_t field_stride) {
  const Id word = writer.load(from.buffer, from.offset);
  for (int64_t number = 0; const Field& field : fields_of(dots))
    writer.store(to.buffer, to.offset + number++ * field_stride, take_field(writer, dots, word, field));
}

void write_dots(Writer& writer, const schedule::Dots& dots, int64_t field_stride,
                std::span<const std::pair<Operand, Operand>> factors, std::span<const Id> sums) {
  if (writer.routine().buffers[factors[0].first.buffer].element == Element::Float32)
    return write_halves(writer, factors, sums);
  Decoder words(writer);
  for (int64_t number = 0; const Field& field : fields_of(dots)) {
    const int64_t place = number++ * field_stride;
    std::map<Id, Id> rights;
    std::map<Polynomial, Id> lefts;
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto& [left, right] = factors[i];
      const Id word = words.load({right.buffer, right.offset + place});
      const auto [taken, is_new_right] = rights.try_emplace(word, word);
      if (is_new_right && field_stride == 0) taken->second = take_field(writer, dots, word, field);
      const auto [loaded, is_new_left] = lefts.try_emplace(offset_for(dots, left, field));
      if (is_new_left) loaded->second = load_word(writer, left.buffer, loaded->first);
      add_to(writer, sums[i], Opcode::Dot, static_cast<Word>(dots.form), {loaded->second, taken->second});
    }
  }
}

}  // namespace rushlight::loops
