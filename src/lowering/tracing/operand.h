#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/module.h"
#include "primitives/builder.h"

// Python values as they are known while a region is lowered.

namespace rushlight::lowering {

// Lowering is written in the vocabulary of the primitives throughout.
using namespace primitives;
using ir::Kind;

/// The kinds whose whole value is an operand's `text`.
inline constexpr ir::Type kSpelledKinds =
    Kind::Str | Kind::Dtype | Kind::Device | Kind::Layout | Kind::MemoryFormat;

/// Why a str that has been formatted from numbers is opaque. See lowering/texts.h.
inline constexpr char kUnwritten[] = "it uses text that is formatted at run time";

/// Why a value that is None on some paths is opaque. Its items are whether it is there, and the value.
inline constexpr char kMaybeNone[] = "a variable may be None";

/// Why a complex tensor is opaque to all but lowering/rules/complex.h.
inline constexpr char kComplex[] = "it is not decomposed for complex tensors";

/// One step from a storage's content towards a view of it. Without a map it is a reshape.
struct Step {
  Shape shape;
  std::optional<IndexMap> map;
  bool operator==(const Step&) const = default;
};

/// A tensor object: a way to see a storage. Two tensors are the same object if their addresses are.
struct Tensor {
  int storage = 0;
  Element element = Element::Float32;
  Shape shape;
  std::vector<Step> steps;
  /// What eager's would be. The offset is from the tensor that the storage was made for.
  Nodes strides;
  Node* offset = nullptr;
  /// It is that tensor, not a view of it.
  bool is_base = false;
  bool detached = false;
  /// A view that was made while grad was off, of a tensor that requires it.
  bool unrecorded = false;
  /// Only the order of its strides is known.
  bool loose = false;
  /// That of its storage when it was made. In eager an older view keeps the old elements, so it cannot be
  /// used.
  int generation = 0;

  int rank() const { return static_cast<int>(shape.size()); }
  /// Only a slice can be, and no primitive is.
  bool is_empty() const {
    return std::ranges::any_of(shape, [](const Node* size) { return size->equals(0); });
  }
};
using TensorRef = std::shared_ptr<const Tensor>;

struct Operand {
  Kind kind = Kind::None;
  /// For a bool, an int or a float: a Bool, Int64 or Float64. In `map_`, one for each element.
  Node* number = nullptr;
  /// A Float that may really be an int, as after `max(0, x)`.
  bool maybe_int = false;
  TensorRef tensor;
  /// Of a tuple, a list or a slice; or a closure's captures.
  std::vector<Operand> items;
  std::shared_ptr<const ir::Class> type;
  /// As in ir::Literal; or the function of a closure.
  std::string text;
  /// For a container that the region made or owns, the cell that holds its items.
  int cell = -1;
  /// For a deque with a bound.
  int64_t max_length = -1;
  /// For a value that the region was given, its place among the region's inputs.
  int input = -1;
  /// Why nothing can be done with it but pass it on.
  const char* opaque = nullptr;

  static Operand of(Builder& b, const ir::Literal& literal);
  static Operand of(Kind kind, std::string text = {}) { return {.kind = kind, .text = std::move(text)}; }
  static Operand of(TensorRef tensor) { return {.kind = Kind::Tensor, .tensor = std::move(tensor)}; }
  static Operand of(Node* number) {
    const Kind kind = number->element == Element::Bool ? Kind::Bool
                      : is_float(number->element)      ? Kind::Float
                                                       : Kind::Int;
    return {.kind = kind, .number = number};
  }
  static Operand tuple(std::vector<Operand> items, std::shared_ptr<const ir::Class> type = nullptr) {
    return {.kind = Kind::Tuple, .items = std::move(items), .type = std::move(type)};
  }

  bool is(ir::Type kinds) const { return kinds.may_be(kind); }
  bool is_sequence() const { return is(Kind::Tuple | Kind::List) && opaque == nullptr; }
  bool operator==(const Operand&) const = default;
};

}  // namespace rushlight::lowering
