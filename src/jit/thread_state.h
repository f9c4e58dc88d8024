#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace rushlight::primitives {
struct Operand;
struct Spelling;
class Tracer;
}  // namespace rushlight::primitives

// The settings of the thread and the process under which an operator means something else than its rule says.

namespace rushlight::runtime::jit {

struct ThreadState {
  bool has_default_device = false;
  bool defaults_to_cpu = true;
  /// Deterministic algorithms fill what `empty` gives with NaN.
  bool fills_empty = false;
  /// Otherwise attention lays its result out in another way, or raises.
  bool fuses_attention = true;
  bool detects_anomalies = false;
  bool has_replaced_kernels = false;

  static ThreadState current();
  bool operator==(const ThreadState&) const = default;

  /// Throws Unsupported unless the call has its usual meaning.
  void require_usual(const primitives::Spelling& call) const;
  /// For a built-in that stands around a custom operator's kernel. Empty for any other.
  std::optional<primitives::Operand> lower_builtin(primitives::Tracer& tracer, std::string_view name,
                                                   std::span<const primitives::Operand> inputs) const;
};

/// The host says whether a CPU kernel of ATen's has been replaced, which the dispatcher cannot be asked.
void set_kernels_replaced(bool replaced);

}  // namespace rushlight::runtime::jit
