#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "primitives/program.h"

// The text form of a finished program:
//
//   primitives words=3 {
//     %0: int64 = argument() word=1 hint=100
//     %1: float32[%0] = input() word=0 strides=[1]
//     %2: bool = lt(1, %0)
//   } guards(%2) {
//     %3: float32[%0] = mul(%1, float32(0.5))
//     %4: float32[%0] = output(%3) number=0 strides=[1]
//   }
//
// The first body is the prologue. Constants stand where they are used. A map is one sum for each dimension,
// over the indices i0, i1 and so on, and `%5: int64 <= %0` is a size with its limit.

namespace rushlight::primitives {

/// Numbers the values of a program in the order of its text.
class Names {
 public:
  explicit Names(const Program& program);

  /// `%3`, or a constant.
  std::string of(const Node* node) const;

 private:
  std::vector<int> numbers_;
};

/// Whether other nodes may name it.
bool has_value(const Node& node);

std::string print(const Program& program);

/// Reads and verifies. Throws an ir::ParseError that names the line and column.
std::unique_ptr<Program> parse(std::string_view text);

}  // namespace rushlight::primitives
