#pragma once

#include <c10/core/Device.h>
#include <c10/core/Layout.h>
#include <c10/core/MemoryFormat.h>
#include <c10/core/ScalarType.h>
#include <c10/util/intrusive_ptr.h>

#include <complex>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/module.h"

namespace at {
class Tensor;
}

namespace rushlight::runtime {

using ir::Kind;
using ClassRef = std::shared_ptr<const ir::Class>;

struct Sequence;
struct Dict;
struct Object;
struct Function;

/// A Python value with no Python behind it: a kind, and a number or a counted reference.
class Value {
 public:
  Value() = default;
  Value(const Value& other) noexcept : payload_(other.payload_), kind_(other.kind_) {
    if (counted()) c10::raw::intrusive_ptr::incref(payload_.target);
  }
  Value(Value&& other) noexcept : payload_(other.payload_), kind_(std::exchange(other.kind_, Kind::None)) {}
  Value& operator=(Value other) noexcept {
    std::swap(payload_, other.payload_);
    std::swap(kind_, other.kind_);
    return *this;
  }
  ~Value() {
    if (counted()) c10::raw::intrusive_ptr::decref(payload_.target);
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
  c10::ScalarType as_dtype() const;
  c10::Device as_device() const;
  c10::Layout as_layout() const;
  c10::MemoryFormat as_memory_format() const;
  /// Valid while this value lives and is not assigned to.
  const at::Tensor& as_tensor() const { return *reinterpret_cast<const at::Tensor*>(&payload_); }
  /// Tuple, List or Slice.
  Sequence& as_sequence() const;
  /// Dict or Set.
  Dict& as_dict() const;
  Object& as_object() const;
  Function& as_function() const;

  /// The address that `is` compares, or null for a kind that has none.
  const void* identity() const { return counted() ? payload_.target : nullptr; }

 private:
  union Payload {
    int64_t integer;
    double real;
    c10::intrusive_ptr_target* target;
  };

  Value(Kind kind, Payload payload) : payload_(payload), kind_(kind) {}
  bool counted() const { return kind_ >= Kind::Tensor || kind_ == Kind::Str || kind_ == Kind::Complex; }

  Payload payload_{.integer = 0};
  Kind kind_ = Kind::None;
};

struct Sequence : c10::intrusive_ptr_target {
  std::vector<Value> items;
  /// Null for a plain tuple or list.
  ClassRef type;
  /// The bound of a deque, or -1.
  int64_t max_length = -1;
};

/// Keeps insertion order, and hashes and compares keys as Python does. A set's values are None.
struct Dict : c10::intrusive_ptr_target {
  Dict();
  ~Dict() override;

  size_t size() const;
  /// Null when absent. Raises TypeError for a key that cannot be hashed.
  const Value* find(const Value& key) const;
  void set(Value key, Value value);
  bool erase(const Value& key);
  std::vector<std::pair<Value, Value>> items() const;

  /// Null for a plain dict or set.
  ClassRef type;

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

}  // namespace rushlight::runtime
