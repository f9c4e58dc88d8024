#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rushlight::ir {

/// What running a node can do besides computing its outputs from its inputs.
using Effects = uint8_t;
inline constexpr Effects kPure = 0;
/// The result depends on something that can change: a tensor, a container, a slot, the grad mode.
inline constexpr Effects kReads = 1;
/// Changes such a thing, draws random numbers or prints. An operator that is not audited has this.
inline constexpr Effects kWrites = 2;
inline constexpr Effects kRaises = 4;
/// The result has an identity of its own, so two equal nodes are not interchangeable.
inline constexpr Effects kAllocates = 8;
inline constexpr Effects kComputes = kReads | kRaises | kAllocates;
inline constexpr Effects kAll = kComputes | kWrites;

enum class Op : uint8_t {
#define OP(enumerator, ...) enumerator,
#include "ir/ops.def"
#undef OP
};

struct OpInfo {
  std::string_view name;
  int fewest_inputs;
  int most_inputs;
  int regions;
  Effects effects;
};

inline constexpr OpInfo kOps[] = {
#define OP(enumerator, ...) {__VA_ARGS__},
#include "ir/ops.def"
#undef OP
};

constexpr const OpInfo& info(Op op) { return kOps[static_cast<int>(op)]; }
constexpr bool is_terminator(Op op) { return op >= Op::Exit && op <= Op::Refuse; }
constexpr bool is_binary_arithmetic(Op op) { return op >= Op::Add && op <= Op::BitXor; }
constexpr bool is_comparison(Op op) { return op >= Op::Eq && op <= Op::Ge; }

/// The `core::` or `py::` operation of this name.
std::optional<Op> op_named(std::string_view name);

}  // namespace rushlight::ir
