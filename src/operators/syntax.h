#pragma once

#include <string_view>

#include "ir/op.h"

// Which operator stands behind `+`, `<`, `~` and the like when an operand is a tensor, after
// torch/_tensor.py.

namespace rushlight::operators {

/// The names are without "aten::".
struct Syntax {
  ir::Op op;
  /// For `tensor op x`, or `op tensor`.
  std::string_view name;
  /// For `tensor op= x`.
  std::string_view in_place;
  /// For `number op tensor`. A division first takes the tensor's reciprocal.
  std::string_view reflected;
  /// `reflected` takes the tensor first.
  bool swaps = false;

  /// Whether `number op tensor` is `tensor op number`.
  constexpr bool commutes() const { return swaps && reflected == name; }
};

/// In the order of ir/ops.def.
inline constexpr Syntax kSyntax[] = {
    {ir::Op::Add, "add", "add_", "add", true},
    {ir::Op::Sub, "sub", "sub_", "rsub", true},
    {ir::Op::Mul, "mul", "mul_", "mul", true},
    {ir::Op::TrueDiv, "div", "div_", "mul", true},
    {ir::Op::FloorDiv, "floor_divide", "floor_divide_", "floor_divide"},
    {ir::Op::Mod, "remainder", "remainder_", "remainder"},
    {ir::Op::Pow, "pow", "pow_", "pow"},
    {ir::Op::MatMul, "matmul", "matmul", "matmul"},
    {ir::Op::LShift, "__lshift__", "__ilshift__", "bitwise_left_shift"},
    {ir::Op::RShift, "__rshift__", "__irshift__", "bitwise_right_shift"},
    {ir::Op::BitAnd, "__and__", "__iand__", "bitwise_and", true},
    {ir::Op::BitOr, "__or__", "__ior__", "bitwise_or", true},
    {ir::Op::BitXor, "__xor__", "__ixor__", "bitwise_xor", true},
    {ir::Op::Neg, "neg", "neg", "neg"},
    {ir::Op::Pos, "positive", "positive", "positive"},
    {ir::Op::Invert, "bitwise_not", "bitwise_not", "bitwise_not"},
    {ir::Op::Eq, "eq", "eq", "eq", true},
    {ir::Op::Ne, "ne", "ne", "ne", true},
    {ir::Op::Lt, "lt", "lt", "gt", true},
    {ir::Op::Le, "le", "le", "ge", true},
    {ir::Op::Gt, "gt", "gt", "lt", true},
    {ir::Op::Ge, "ge", "ge", "le", true},
};

constexpr bool has_syntax(ir::Op op) { return op >= ir::Op::Add && op <= ir::Op::Ge; }
/// Where in `kSyntax` an operation stands, if it `has_syntax`.
constexpr size_t place_of_syntax(ir::Op op) {
  return static_cast<size_t>(op) - static_cast<size_t>(ir::Op::Add);
}
constexpr const Syntax& syntax_of(ir::Op op) { return kSyntax[place_of_syntax(op)]; }

static_assert([] {
  for (const Syntax& syntax : kSyntax) {
    if (&syntax_of(syntax.op) != &syntax) return false;
  }
  return syntax_of(ir::Op::Ge).op == ir::Op::Ge;
}());

}  // namespace rushlight::operators
