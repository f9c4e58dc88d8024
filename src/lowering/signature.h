#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/classes.h"
#include "ir/literal.h"
#include "primitives/primitive.h"

// All that lowering knows of a call: kinds, dtypes, sizes, layouts, modes, and the elements of no tensor but
// the module's constants. The JIT reads a signature off live values, and `rushlight-opt` is given one as
// text.

namespace rushlight::lowering {

/// The settings of the thread and the process that decide what operators mean.
struct Modes {
  /// Why operators do not have their plain meaning, or null.
  const char* obstacle = nullptr;
  /// Where the tensors of a kernel are, such as "cpu" or "cuda:0".
  std::string device = "cpu";
  bool is_gpu = false;
  /// Whether the name of its type, with no index, means `device`.
  bool is_current_device = true;
  /// `torch.use_deterministic_algorithms` is on.
  bool is_deterministic = false;
  /// Empty for a default dtype that has no machine code.
  std::optional<primitives::Element> default_element = primitives::Element::Float32;
  bool grad_enabled = false;
  bool in_inference_mode = false;
  /// On any device.
  bool autocasts = false;
  /// Whether autograd works as it does by default.
  bool may_record = true;
  bool has_default_device = false;
  /// A factory that is given no device makes its tensor on `device`.
  bool defaults_to_device = true;
  /// Deterministic algorithms fill what `empty` gives with NaN.
  bool fills_empty = false;
  /// A bit for each kernel of attention that is switched on, by its number as an SDPBackend.
  uint8_t attention_kernels = 0b11111;
  bool has_replaced_kernels = false;
  /// The slope of `clamp` at a bound that is a tensor or a number. It differs between versions of torch.
  double (*clamp_slope_at_bound)(bool is_tensor) = nullptr;
  /// Whether the fused kernel takes attention with no batch, or with one head of keys for all. That differs
  /// too.
  bool (*fuses_attention_of)(bool has_batch, bool stretches_heads) = [](bool, bool) { return true; };
  /// Whether `bernoulli_` and `exponential_` take only a seed from the generator, as in some builds of torch.
  bool (*draws_through_mkl)() = [] { return false; };
};

struct TensorForm {
  struct Size {
    /// Lowering takes its decisions for this value, and guards them.
    int64_t example = 0;
    /// It stays a symbol, unless the request fixes sizes.
    bool varies = true;
    /// Those with one name are equal.
    std::string name;
    std::optional<int64_t> bound;
  };

  /// In a prototype: it has any rank, and its one size counts its elements.
  bool is_flattened = false;
  /// Why kernels cannot use it. If so, the rest says nothing.
  const char* obstacle = nullptr;
  primitives::Element element = primitives::Element::Float32;
  std::vector<Size> sizes;
  std::vector<int64_t> strides;
  bool requires_grad = false;
  bool is_inference = false;
  /// It has no history, and `has_hooks` says whether it has those.
  bool is_leaf = true;
  bool has_hooks = false;
  /// It is a weight, though its slot is not constant.
  bool is_frozen = false;
  /// Something besides the call may hold it.
  bool is_shared = false;
  /// The dimension along which its memory has room to grow, or -1. Its `strides` do not show that.
  int room_axis = -1;
  /// Equal for one tensor object, or null.
  const void* identity = nullptr;
  /// Two tensors may overlap if these ranges do.
  std::pair<uintptr_t, uintptr_t> extent;
};

struct ValueForm {
  ir::Kind kind = ir::Kind::None;
  /// The example of a bool, an int or a float.
  primitives::Word number = 0;
  /// As in ir::Literal.
  std::string text;
  /// Of a tuple, a list or a slice.
  size_t length = 0;
  ir::ClassRef type;
  TensorForm tensor;

  // Only an exact signature has these.
  /// The number is always its example.
  bool is_fixed = false;
  /// Of a dict or an object, whose items are its values.
  std::vector<ir::Literal> keys;
  /// Of a deque, or -1.
  int64_t max_length = -1;
  /// Equal for one tensor or container that is reached in several ways, or null.
  const void* identity = nullptr;
  /// Of a function of the host's, which `number` tells from the others: what it takes, and then what it
  /// gives.
  std::vector<ValueForm> prototype;

  bool is_callable() const { return !prototype.empty(); }
};

/// Where a value comes into a region.
struct Source {
  enum class From : uint8_t {
    /// `value`, which is a parameter or has been computed before the region.
    Value,
    /// The module's slot `index`.
    Slot,
    /// In a backward pass, the gradient of recorded output `index`, or None. After those come the saved
    /// products.
    Cotangent,
    /// The default random number generator, as a tensor.
    Generator,
  };

  From from = From::Value;
  const ir::Value* value = nullptr;
  int index = 0;

  auto operator<=>(const Source&) const = default;
};

/// It is asked only for what a region reads, since a module may have thousands of slots.
class Signature {
 public:
  virtual ~Signature() = default;

  /// The value at `source`, or the item that `path` leads to inside it.
  virtual ValueForm describe(const Source& source, std::span<const int> path) const = 0;
  /// Whether the tensor in this slot is likely to keep its sizes and strides.
  virtual bool keeps_sizes(int /*slot*/) const { return false; }
  /// The memory of the tensor that `source` has from this slot, from its first element to its last. Null
  /// unless that is likely to stay as it is.
  virtual std::shared_ptr<const std::string> memory_of(const Source& /*source*/, int /*slot*/) const {
    return nullptr;
  }

  Modes modes;
  /// False in a closure that has outlived the call that made it.
  bool has_slots = true;
  /// The caller sees to it that every call is as described, so what does not vary needs no guard. Tensors
  /// with sizes that vary are row-major. The caller owns the containers, so the program may change them.
  bool is_exact = false;
};

}  // namespace rushlight::lowering
