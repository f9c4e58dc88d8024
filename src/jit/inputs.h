#pragma once

#include <c10/core/DispatchKeySet.h>
#include <c10/util/SmallVector.h>

#include "interpreter/code.h"
#include "jit/thread_state.h"
#include "lowering/tracer.h"

// What a region takes from the interpreter: described while it is lowered, and checked on each call.

namespace rushlight::runtime::jit {

using primitives::Word;

/// The thread's state that operators depend on.
struct Environment {
  c10::DispatchKeySet included;
  c10::DispatchKeySet excluded;
  c10::ScalarType default_dtype = c10::ScalarType::Float;
  bool grad_enabled = false;
  bool hooks_saved_tensors = false;
  ThreadState thread = ThreadState::current();

  static Environment current();
  /// Why operators do not have their plain meaning, or null.
  const char* obstacle() const;
  /// Whether autograd works as it does by default.
  bool may_record() const;
  bool operator==(const Environment&) const = default;
};

struct Input {
  enum class From : uint8_t { Register, Slot, Item };

  From from = From::Register;
  Kind kind = Kind::None;
  /// The register, the slot, or the place among the items of input `parent`.
  int index = 0;
  int parent = 0;
  /// The word that takes a number. A tensor's address goes there, followed by its sizes and strides.
  /// -1 for a tensor that kernels cannot use.
  int word = -1;
  /// A tensor's rank, or a sequence's length, or -1 for a sequence too long to look into.
  int length = 0;
  const ir::Class* type = nullptr;
  c10::DispatchKeySet keys;
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  bool requires_grad = false;
  bool written = false;
  /// It must overlap no other input.
  bool stands_apart = false;
  /// It must be a leaf with no hooks, and no other input may be the same tensor.
  bool differentiated = false;
  /// The value itself, where that is what the region was lowered for: a str, a dtype, a frozen tensor.
  Value exact;
  const void* frozen_data = nullptr;
};

/// The value of each input in one call.
using Found = c10::SmallVector<const Value*, 32>;

/// Whether the frame's values are as `inputs` describe. If so they are in `found` and `words`.
bool gather(std::span<const Input> inputs, const Frame& frame, Found& found, Word* words);
/// Whether a tensor that must stand apart shares memory with another.
bool has_overlap(std::span<const Input> inputs, const Found& found);

c10::ScalarType dtype_of(primitives::Element element);
std::optional<primitives::Element> element_of(c10::ScalarType dtype);

/// Turns the values that a region reads into operands, and describes them.
class InputReader {
 public:
  /// Unless `fixes_sizes`, the sizes of tensors that are not the module's are symbols.
  InputReader(primitives::Tracer& tracer, const Frame& frame, const ir::Module& module, bool fixes_sizes)
      : tracer_(tracer), frame_(frame), module_(module), fixes_sizes_(fixes_sizes) {}

  /// A value that the interpreter has computed.
  primitives::Operand read(const ir::Value& value);
  primitives::Operand read_register(int index, const ir::Slot* slot = nullptr);
  primitives::Operand read_slot(int slot);
  /// Throws Unsupported unless the inputs written so far can be written when the region ends, and
  /// those that were differentiated are as that assumed.
  void check_writes();
  int add_words(int count) { return std::exchange(word_count, word_count + count); }

  std::vector<Input> inputs;
  Found found;
  int word_count = 0;
  /// The words of sizes and strides that are symbols.
  std::vector<int> symbolic_words;
  /// Some tensor is of no use to kernels whatever its sizes.
  bool saw_unusable_tensor = false;

 private:
  /// `slot` is the one that the value was loaded from, or null.
  primitives::Operand describe(Input input, const Value& value, const ir::Slot* slot);
  primitives::Operand describe_tensor(int place, const ir::Slot* slot);

  primitives::Tracer& tracer_;
  const Frame& frame_;
  const ir::Module& module_;
  const bool fixes_sizes_;
  std::map<std::pair<Input::From, int>, primitives::Operand> known_;
};

}  // namespace rushlight::runtime::jit
