#pragma once

#include <c10/core/Device.h>
#include <c10/core/Layout.h>
#include <c10/core/MemoryFormat.h>
#include <c10/core/ScalarType.h>
#include <c10/util/intrusive_ptr.h>

#include <complex>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/classes.h"

namespace at {
class Tensor;
}

namespace rushlight::runtime {

using ir::ClassRef;
using ir::derives_from;
using ir::Kind;
using ir::make_tuple_class;
using ir::size_class;

struct Sequence;
struct Dict;
struct Object;
struct Function;

/// A Python value with no Python behind it: a kind, and a number or a counted reference.
class Value {
 public:
  Value() = default;
  Value(const Value& other) noexcept
      : payload_(other.payload_), kind_(other.kind_), was_grown_(other.was_grown_) {
    if (counted()) c10::raw::intrusive_ptr::incref(payload_.target);
  }
  Value(Value&& other) noexcept
      : payload_(other.payload_),
        kind_(std::exchange(other.kind_, Kind::None)),
        was_grown_(other.was_grown_) {}
  Value& operator=(Value other) noexcept {
    std::swap(payload_, other.payload_);
    std::swap(kind_, other.kind_);
    was_grown_ = other.was_grown_;
    return *this;
  }
  ~Value() {
    if (counted()) release(payload_.target);
  }

  /// Ellipsis or Unbound.
  static Value of(Kind kind) { return {kind, {.integer = 0}}; }
  static Value of_bool(bool value) { return {Kind::Bool, {.integer = value ? 1 : 0}}; }
  static Value of_int(int64_t value) { return {Kind::Int, {.integer = value}}; }
  static Value of_float(double value) { return {Kind::Float, {.real = value}}; }
  static Value of_complex(std::complex<double> value);
  static Value of_str(std::string value);
  static Value of_dtype(c10::ScalarType value);
  static Value of_device(c10::Device value);
  static Value of_layout(c10::Layout value);
  static Value of_memory_format(c10::MemoryFormat value);
  /// An undefined tensor becomes None.
  static Value of_tensor(at::Tensor value);
  /// See values/grown_tensor.h.
  static Value of_grown_tensor(at::Tensor value);
  static Value of_tuple(std::vector<Value> items, ClassRef type = nullptr);
  static Value of_list(std::vector<Value> items, ClassRef type = nullptr);
  static Value of_slice(Value start, Value stop, Value step);
  static Value of_dict(c10::intrusive_ptr<Dict> value);
  static Value of_set(c10::intrusive_ptr<Dict> members);
  static Value of_object(c10::intrusive_ptr<Object> value);
  static Value of_function(c10::intrusive_ptr<Function> value);
  static Value of_literal(const ir::Literal& literal);

  Kind kind() const { return kind_; }
  bool is(ir::Type type) const { return type.may_be(kind_); }

  // The caller has checked the kind.
  bool as_bool() const { return payload_.integer != 0; }
  /// Bool or Int.
  int64_t as_int() const { return payload_.integer; }
  double as_float() const { return payload_.real; }
  std::complex<double> as_complex() const;
  const std::string& as_str() const;
  c10::ScalarType as_dtype() const { return static_cast<c10::ScalarType>(payload_.integer); }
  c10::Device as_device() const;
  c10::Layout as_layout() const { return static_cast<c10::Layout>(payload_.integer); }
  c10::MemoryFormat as_memory_format() const { return static_cast<c10::MemoryFormat>(payload_.integer); }
  /// Valid while this value lives and is not assigned to.
  const at::Tensor& as_tensor() const {
    if (was_grown_) fill_grown_tensor();
    return as_unread_tensor();
  }
  /// The same, for its sizes, dtype and so on. One that `was_grown` may have no elements yet.
  const at::Tensor& as_unread_tensor() const { return *reinterpret_cast<const at::Tensor*>(&payload_); }
  bool was_grown() const { return was_grown_; }
  /// Tuple, List or Slice.
  Sequence& as_sequence() const;
  /// Dict or Set.
  Dict& as_dict() const;
  Object& as_object() const;
  Function& as_function() const;

  /// Python's `is`: the same object, or for a kind with no identity the same value.
  bool same_as(const Value& other) const {
    return kind_ == other.kind_ && (payload_.integer == other.payload_.integer || same_content(other));
  }

  /// The address that `is` compares, or null for a kind that has none.
  const void* identity() const { return counted() ? payload_.target : nullptr; }

 private:
  union Payload {
    int64_t integer;
    double real;
    c10::intrusive_ptr_target* target;
  };

  static void release(c10::intrusive_ptr_target* target) noexcept;
  Value(Kind kind, Payload payload) : payload_(payload), kind_(kind) {}
  bool counted() const {
    constexpr uint32_t kCounted = ~(ir::Type(Kind::Tensor).bits() - 1) | (Kind::Str | Kind::Complex).bits();
    return ((kCounted >> static_cast<int>(kind_)) & 1U) != 0;
  }
  bool same_content(const Value& other) const;
  [[gnu::cold]] void fill_grown_tensor() const;

  Payload payload_{.integer = 0};
  Kind kind_ = Kind::None;
  bool was_grown_ = false;
};

struct Sequence : c10::intrusive_ptr_target {
  std::vector<Value> items;
  /// Null for a plain tuple or list.
  ClassRef type;
  /// The bound of a deque, or -1.
  int64_t max_length = -1;
  /// For a deque: how often items have been added, removed or moved. A loop over it raises when this moves.
  int64_t changes = 0;
  /// See `attributes_in`.
  Value attributes;
};

/// Hashes and compares keys as Python does. A dict keeps insertion order. A set's values are None, and
/// its order is CPython's wherever that does not depend on addresses or on the process's hash seed.
struct Dict : c10::intrusive_ptr_target {
  Dict();
  ~Dict() override;

  size_t size() const;
  /// How often a key has been added or removed.
  int64_t changes() const;
  /// Null when absent. Raises TypeError for a key that cannot be hashed.
  const Value* find(const Value& key) const;
  void set(Value key, Value value);
  bool erase(const Value& key);
  void clear();
  std::vector<std::pair<Value, Value>> items() const;
  std::vector<Value> keys() const;

  /// Adds the members of another set, or the keys of a dict, as CPython's `set.update` does.
  void merge_members(const Dict& other);
  /// Rebuilds a set that many removals have left sparse, as `set.difference_update` does.
  void tidy_members();
  /// The member that `set.pop` takes next. The set is not empty.
  Value next_to_pop();
  /// Makes an empty set a copy of a CPython set's table, whose size is a power of two. An unused place is
  /// empty, and one whose member was removed is Unbound.
  void restore_members(std::span<const std::optional<Value>> places);
  void swap_contents(Dict& other) { table_.swap(other.table_); }

  /// Null for a plain dict or set.
  ClassRef type;
  /// Set by Value::of_set.
  bool is_set = false;
  /// See `attributes_in`.
  Value attributes;

 private:
  struct Table;
  std::unique_ptr<Table> table_;
};

struct Object : c10::intrusive_ptr_target {
  ClassRef type;
  std::vector<std::pair<std::string, Value>> fields;
  /// For an exception: where it was first raised.
  ir::LocationRef raised_at;
  /// The host's own object that this one stands for, if any.
  std::shared_ptr<void> origin;

  /// Null when absent.
  const Value* find(std::string_view field) const;
  /// Unbound deletes the field.
  void set(std::string_view field, Value value);
};

/// A closure of compiled code, or a function that the host supplies.
struct Function : c10::intrusive_ptr_target {
  virtual Value call(std::span<const Value> arguments) = 0;
};

inline Sequence& Value::as_sequence() const { return *static_cast<Sequence*>(payload_.target); }
inline Dict& Value::as_dict() const { return *static_cast<Dict*>(payload_.target); }
inline Object& Value::as_object() const { return *static_cast<Object*>(payload_.target); }
inline Function& Value::as_function() const { return *static_cast<Function*>(payload_.target); }

/// Where an instance of a subclass of list, dict or set keeps its attributes: an Object, or None if it has
/// come without them. Null for other kinds.
inline Value* attributes_in(const Value& value) {
  if (value.is(Kind::List)) return &value.as_sequence().attributes;
  return value.is(Kind::Dict | Kind::Set) ? &value.as_dict().attributes : nullptr;
}

/// Empty for a value that no literal spells: a mutable one, a function, a tuple of some class.
std::optional<ir::Literal> to_literal(const Value& value);

/// The class of a tuple, list, dict, set or object. Null for the plain ones and for other kinds.
const ir::Class* class_of(const Value& value);

/// "collections.deque" and "frozenset".
const ClassRef& deque_class();
const ClassRef& frozenset_class();
/// The instance of a class of form Handle or Enum.
Value make_handle(ClassRef type);

}  // namespace rushlight::runtime
