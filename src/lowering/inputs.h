#pragma once

#include "lowering/equal_sizes.h"
#include "lowering/signature.h"
#include "lowering/tracing/tracer.h"

// What a region takes from its caller.

namespace rushlight::lowering {

inline constexpr size_t kLongestSequence = 16;
inline constexpr size_t kLargestDict = 64;
/// A list may hold itself.
inline constexpr size_t kDeepestSequence = 8;

struct Input {
  /// What the kernel asks of a tensor's memory.
  enum class Access : uint8_t {
    /// It is as its strides say.
    Strided,
    /// Nothing.
    None,
    /// As Strided, but the region could be lowered again for a tensor with room.
    RowMajor,
    /// It is laid out as if dimension `room_axis` had the size in `room_word`.
    WithRoom,
  };

  /// For an item, that of the outermost sequence around it.
  Source source;
  /// For an item: the input that is its sequence, and its place in that. Else -1.
  int parent = -1;
  int place = 0;
  /// The slot that it is or was loaded from, or -1.
  int slot = -1;

  Kind kind = Kind::None;
  /// The word that takes a number. A tensor's address goes there, followed by its sizes and strides.
  /// -1 for a tensor that kernels cannot use.
  int word = -1;
  /// A tensor's rank, or a sequence's length, or -1 for a sequence too long to look into. For a dict, how
  /// many entries it has, or -1 if the region does not look into it.
  int length = 0;
  /// It must be this very tensor, with this memory.
  bool frozen = false;
  bool written = false;
  /// That leaves its version as it is.
  bool is_written_unseen = false;
  /// It must overlap no other input.
  bool stands_apart = false;
  /// It must be a leaf with no hooks, and no other input may be the same tensor.
  bool differentiated = false;
  /// If it is set, the tensor's memory must be equal to this. That of a frozen one always is.
  std::shared_ptr<const std::string> memory;
  /// The region leaves a tensor requiring grad that did not, or changes the entries of a dict.
  bool is_changed = false;
  Access access = Access::Strided;
  int room_axis = -1;
  int room_word = -1;
  /// It is float32, and is only appended to, in float16. The kernel itself does not read it.
  bool is_narrowed = false;

  bool is_usable_tensor() const { return kind == Kind::Tensor && word >= 0; }
};

// No guard can say these two, so a caller tests them on each call. The functions take the place of an input.

/// Whether a tensor that must stand apart shares memory with another.
template <class Inputs, class ExtentOf>
bool any_overlap(const Inputs& inputs, const ExtentOf& extent_of) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].stands_apart) continue;
    const auto [first, last] = extent_of(i);
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (j == i || !inputs[j].is_usable_tensor()) continue;
      const auto [other_first, other_last] = extent_of(j);
      if (first < other_last && other_first < last) return true;
    }
  }
  return false;
}

/// Whether the differentiated inputs are leaves with no hooks, each of which is no other input.
template <class Inputs, class IsPlainLeaf, class IdentityOf>
bool are_plain_leaves(const Inputs& inputs, const IsPlainLeaf& is_plain_leaf, const IdentityOf& identity_of) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].differentiated) continue;
    if (!is_plain_leaf(i)) return false;
    const void* identity = identity_of(i);
    for (size_t j = 0; identity != nullptr && j < inputs.size(); ++j) {
      if (j != i && inputs[j].kind == Kind::Tensor && identity_of(j) == identity) return false;
    }
  }
  return true;
}

/// The places of the dicts that a region is given, and whose entries it has changed.
std::vector<int> changed_dicts(const Tracer& tracer);

/// Turns the values that a region reads into operands, and lists them.
class InputReader {
 public:
  /// Unless `fixes_sizes`, the sizes of tensors that are not the module's are symbols.
  InputReader(Tracer& tracer, const Signature& signature, const ir::Module& module, bool fixes_sizes)
      : tracer_(tracer), signature_(signature), module_(module), fixes_sizes_(fixes_sizes) {}

  Operand read(const Source& source);
  Operand read_slot(int slot) { return read({.from = Source::From::Slot, .index = slot}); }
  /// That of the input at this place.
  ValueForm form_of(int place) const { return signature_.describe(inputs[place].source, path_to(place)); }
  /// Those of the dict at this place among the inputs of a region.
  Operand read_entries(int place);
  /// Throws Unsupported unless the inputs written so far can be written when the region ends, and
  /// those that were differentiated are as that assumed.
  void check_writes();
  /// The same, but it is skipped where it is unlikely to find anything new.
  void check_new_writes();
  /// Runs the passes over the finished program, and notes the memory that they count on.
  void optimize(int finite_site);

  std::vector<Input> inputs;
  /// For each input. It says nothing of one that is no tensor.
  std::vector<TensorForm> tensors;
  /// The words of sizes and strides that are symbols.
  std::vector<int> symbolic_words;
  /// Some tensor is of no use to kernels whatever its sizes.
  bool saw_unusable_tensor = false;
  /// What an earlier lowering has found. It is guarded anew.
  EqualSizes equal_sizes;
  /// The words of the last sizes of floats that look like points in a plane or in space.
  std::vector<int> coordinate_words;

 private:
  std::vector<int> path_to(int place) const;
  /// `slot` is the one that the value was loaded from, or null.
  Operand describe(Input input, std::vector<int> path, const ir::Slot* slot);
  Operand describe_tensor(int place, const ir::Slot* slot);
  /// For an exact signature.
  Operand describe_container(int place, const ValueForm& form, std::vector<int> path);
  Operand describe_exact_tensor(int place);
  Node* extent(int word, int64_t example, bool fixed);
  Node* size(int word, const TensorForm::Size& form, bool fixed);

  Tracer& tracer_;
  const Signature& signature_;
  const ir::Module& module_;
  const bool fixes_sizes_;
  std::map<Source, Operand> known_;
  std::map<int, Operand> entries_;
  std::map<const void*, Operand> by_identity_;
  std::map<std::string, Node*> named_sizes_;
  std::map<int, Node*> sizes_by_word_;
  /// How many inputs there were, and how many changes to them, at the last check.
  std::pair<size_t, int> checked_;
};

}  // namespace rushlight::lowering
