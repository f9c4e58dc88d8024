#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace at {
class Tensor;
}
namespace c10 {
class WarningHandler;
}

// The function transforms that the calling thread is inside, each a layer of libtorch's functorch.

namespace rushlight::runtime {

enum class Transform : uint8_t {
  Grad,
  Jvp,
  Vmap,
  /// A Vmap over the turns of a loop. Autograd goes on inside it as it would in each turn.
  Rows,
};

/// `size` and `randomness` are those of a batch.
void enter_level(Transform transform, int64_t size = 0, std::string_view randomness = "error");
void exit_level();
/// Until the innermost level is left.
void handle_warnings_in_level(c10::WarningHandler& handler);
size_t level_count();
/// Leaves levels until `count` remain.
void unwind_levels(size_t count);
/// Whether the innermost transform is Rows.
bool in_rows();

/// Whether the grad mode is what it was when the innermost level began.
bool keeps_grad_mode();

/// A level that lasts to the end of a scope.
class LevelScope {
 public:
  LevelScope(Transform transform, int64_t size) { enter_level(transform, size); }
  LevelScope(const LevelScope&) = delete;
  LevelScope& operator=(const LevelScope&) = delete;
  ~LevelScope() { exit_level(); }
};

// These are for the innermost layer, which is a batch.
at::Tensor add_batch(const at::Tensor& whole, int64_t dim = 0);
/// A tensor that is the same for the whole batch is expanded.
at::Tensor remove_batch(const at::Tensor& each, int64_t dim = 0);
/// The tensor that autograd knows, and its batch dimension if it has one.
std::pair<at::Tensor, std::optional<int64_t>> physical(const at::Tensor& each);

/// Gives libtorch the forward-mode rules that it otherwise gets from Python.
void install_forward_rules();

}  // namespace rushlight::runtime
