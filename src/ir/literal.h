#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ir/type.h"

namespace rushlight::ir {

/// An immutable value that the text form can spell: a constant, an attribute or a default argument.
struct Literal {
  Kind kind = Kind::None;
  /// Bool and Int.
  int64_t integer = 0;
  /// Float and Complex.
  double real = 0;
  double imaginary = 0;
  /// Str (UTF-8), or torch's name without "torch." for a Dtype ("float32"), Device ("cuda:0"),
  /// Layout ("strided") or MemoryFormat ("channels_last").
  std::string text;
  /// Tuple, or the start, stop and step of a Slice.
  std::vector<Literal> items;

  static Literal of(Kind kind) { return {.kind = kind}; }
  static Literal of_bool(bool value) { return {.kind = Kind::Bool, .integer = value ? 1 : 0}; }
  static Literal of_int(int64_t value) { return {.kind = Kind::Int, .integer = value}; }
  static Literal of_float(double value) { return {.kind = Kind::Float, .real = value}; }
  static Literal of_str(std::string value) { return {.kind = Kind::Str, .text = std::move(value)}; }
  static Literal of_tuple(std::vector<Literal> items) {
    return {.kind = Kind::Tuple, .items = std::move(items)};
  }

  /// Same kind and same bits, so 0.0 is not -0.0, 1 is not True, and a NaN equals itself.
  bool operator==(const Literal& other) const;
  /// The spelling in the text form.
  std::string str() const;
};

}  // namespace rushlight::ir
