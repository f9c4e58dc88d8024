#include <algorithm>
#include <cmath>
#include <functional>

#include "ir/arithmetic.h"
#include "values/error.h"
#include "values/python.h"
#include "values/recursion.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

using ir::Op;

/// Holds every int and every float exactly, as Python's comparison of the two needs.
long double exactly(const Value& real) {
  return real.is(Kind::Float) ? static_cast<long double>(real.as_float())
                              : static_cast<long double>(real.as_int());
}

bool is_dataclass(const Value& object) {
  const ir::Class& type = *object.as_object().type;
  return type.form == ir::Class::Form::Instance && !type.fields.empty();
}

Value field_values(const Value& dataclass) {
  std::vector<Value> values;
  for (const std::string& name : dataclass.as_object().type->fields) {
    const Value* field = dataclass.as_object().find(name);
    if (field == nullptr) raise_no_attribute(dataclass, name);
    values.push_back(*field);
  }
  return Value::of_tuple(std::move(values));
}

bool equal_dicts(const Value& left, const Value& right) {
  if (left.as_dict().size() != right.as_dict().size()) return false;
  for (const auto& [key, value] : left.as_dict().items()) {
    const Value* other = right.as_dict().find(key);
    if (other == nullptr || !same_or_equal(value, *other)) return false;
  }
  const auto ordered = [](const Value& dict) {
    return derives_from(class_of(dict), "collections.OrderedDict");
  };
  return !ordered(left) || !ordered(right) ||
         std::ranges::equal(left.as_dict().keys(), right.as_dict().keys(), same_or_equal);
}

bool equal(const Value& left, const Value& right) {
  if (left.is(Kind::Complex) && right.is(ir::kReal)) {
    return left.as_complex().imag() == 0 && left.as_complex().real() == exactly(right);
  }
  if (left.is(ir::kReal) && right.is(Kind::Complex)) return equal(right, left);
  if (left.kind() != right.kind()) return false;
  if (!left.is(kSequence | Kind::Slice | Kind::Dict | Kind::Set | Kind::Object)) return left.same_as(right);
  const RecursionGuard guard;
  switch (left.kind()) {
    case Kind::Dict:
      return equal_dicts(left, right);
    case Kind::Set:
      return left.as_dict().size() == right.as_dict().size() && is_subset(left.as_dict(), right.as_dict());
    case Kind::Object:
      if (!is_dataclass(left) || class_of(left)->name != class_of(right)->name) return left.same_as(right);
      return equal(field_values(left), field_values(right));
    default:
      return is_deque(left) == is_deque(right) &&
             std::ranges::equal(left.as_sequence().items, right.as_sequence().items, same_or_equal);
  }
}

Value order_sequences(Op op, const std::vector<Value>& left, const std::vector<Value>& right) {
  const RecursionGuard guard;
  // Sorting by scores must get past NaNs, so here they are taken for separate objects, as computed ones are.
  const auto [a, b] = std::ranges::mismatch(left, right, [](const Value& one, const Value& other) {
    return !(one.is(Kind::Float) && std::isnan(one.as_float())) && same_or_equal(one, other);
  });
  if (a == left.end() || b == right.end()) return Value::of_bool(ir::holds(op, left.size() <=> right.size()));
  return compare(op, *a, *b);
}

// The hashes of Python/pyhash.c and Objects/tupleobject.c.
constexpr int kHashBits = 61;
constexpr uint64_t kModulus = (uint64_t{1} << kHashBits) - 1;

uint64_t signed_hash(uint64_t size, bool negative) {
  if (!negative) return size;
  return 0 - (size == 1 ? 2 : size);
}

uint64_t hash_float(double value) {
  if (std::isnan(value)) return 0;
  if (std::isinf(value)) return signed_hash(314159, value < 0);
  int exponent = 0;
  const auto mantissa = static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(value), &exponent), 53));
  const int turn = ((exponent - 53) % kHashBits + kHashBits) % kHashBits;
  return signed_hash(((mantissa << turn) & kModulus) | mantissa >> (kHashBits - turn), value < 0);
}

uint64_t hash_tuple(const std::vector<Value>& items) {
  constexpr uint64_t kPrime1 = 11400714785074694791ULL;
  constexpr uint64_t kPrime2 = 14029467366897019727ULL;
  constexpr uint64_t kPrime5 = 2870177450012600261ULL;
  const RecursionGuard guard;
  uint64_t sum = kPrime5;
  for (const Value& item : items) sum = std::rotl(sum + hash(item) * kPrime2, 31) * kPrime1;
  sum += items.size() ^ (kPrime5 ^ 3527539U);
  return sum == ~uint64_t{0} ? 1546275796 : sum;
}

uint64_t hash_frozenset(const Dict& members) {
  const auto shuffle = [](uint64_t bits) { return ((bits ^ 89869747U) ^ (bits << 16U)) * 3644798167U; };
  uint64_t sum = (members.size() + 1) * 1927868237U;
  for (const Value& member : members.keys()) sum ^= shuffle(hash(member));
  sum ^= (sum >> 11U) ^ (sum >> 25U);
  return sum * 69069U + 907133923U;
}

uint64_t hash_object(const Value& value) {
  const ir::Class& type = *value.as_object().type;
  if (acts_as_value(value)) return hash(value_of_member(value));
  if (is_dataclass(value)) return hash(field_values(value));
  if (type.form == ir::Class::Form::Handle || type.form == ir::Class::Form::Enum) {
    return std::hash<std::string>()(type.name);
  }
  return std::rotr(reinterpret_cast<uintptr_t>(value.identity()), 4);
}

}  // namespace

bool acts_as_value(const Value& value) {
  if (!value.is(Kind::Object)) return false;
  const ir::Class* type = class_of(value);
  return type->form == ir::Class::Form::Enum &&
         (derives_from(type, "int") || derives_from(type, "str") || derives_from(type, "float"));
}

Value value_of_member(const Value& member) { return Value::of_literal(member.as_object().type->value); }

Value compare(Op op, const Value& left, const Value& right) {
  constexpr ir::Type kNumeric = ir::kNumber | Kind::Tensor;
  if (left.is(ir::kReal) && right.is(ir::kReal))
    return Value::of_bool(ir::holds(op, exactly(left) <=> exactly(right)));
  if (left.is(Kind::Str) && right.is(Kind::Str))
    return Value::of_bool(ir::holds(op, left.as_str() <=> right.as_str()));
  if ((left.is(Kind::Tensor) && right.is(kNumeric)) || (right.is(Kind::Tensor) && left.is(kNumeric))) {
    return tensor_binary(op, left, right, /*inplace=*/false);
  }
  if (acts_as_value(left)) return compare(op, value_of_member(left), right);
  if (acts_as_value(right)) return compare(op, left, value_of_member(right));
  if (op == Op::Eq || op == Op::Ne) return Value::of_bool(equal(left, right) == (op == Op::Eq));
  if (left.kind() == right.kind() && left.is(kSequence | Kind::Slice) && is_deque(left) == is_deque(right)) {
    return order_sequences(op, left.as_sequence().items, right.as_sequence().items);
  }
  if (left.is(Kind::Set) && right.is(Kind::Set)) {
    const Dict& a = left.as_dict();
    const Dict& b = right.as_dict();
    return Value::of_bool(ir::holds(op, a.size() <=> b.size()) &&
                          (op <= Op::Le ? is_subset(a, b) : is_subset(b, a)));
  }
  const std::string symbol = op == Op::Lt ? "<" : op == Op::Le ? "<=" : op == Op::Gt ? ">" : ">=";
  raise("TypeError", "'" + symbol + "' not supported between instances of '" + type_name(left) + "' and '" +
                         type_name(right) + "'");
}

bool same_or_equal(const Value& left, const Value& right) {
  if (left.is(Kind::Float) && std::isnan(left.as_float()) && left.same_as(right)) {
    throw Refusal(
        "a container compares two NaNs, which Python takes as equal only if they are one object, and "
        "compiled floats have no identity. Test with math.isnan, or compare tensors.");
  }
  return left.same_as(right) || truth(compare(Op::Eq, left, right));
}

bool truth(const Value& value) {
  switch (value.kind()) {
    case Kind::None:
      return false;
    case Kind::Bool:
    case Kind::Int:
      return value.as_int() != 0;
    case Kind::Float:
      return value.as_float() != 0;
    case Kind::Complex:
      return value.as_complex() != 0.0;
    case Kind::Str:
      return !value.as_str().empty();
    case Kind::Tensor:
      return tensor_truth(value.as_tensor());
    case Kind::Tuple:
    case Kind::List:
    case Kind::Dict:
    case Kind::Set:
      return length(value) != 0;
    default:
      return !acts_as_value(value) || truth(value_of_member(value));
  }
}

uint64_t hash(const Value& value) {
  switch (value.kind()) {
    case Kind::Bool:
    case Kind::Int: {
      const auto bits = static_cast<uint64_t>(value.as_int());
      return signed_hash((value.as_int() < 0 ? 0 - bits : bits) % kModulus, value.as_int() < 0);
    }
    case Kind::Float:
      return hash_float(value.as_float());
    case Kind::Complex:
      return hash_float(value.as_complex().real()) + 1000003 * hash_float(value.as_complex().imag());
    case Kind::Str:
      return std::hash<std::string>()(value.as_str());
    case Kind::Tuple:
      return hash_tuple(value.as_sequence().items);
    case Kind::Object:
      return hash_object(value);
    case Kind::Tensor:
    case Kind::Function:
      return std::rotr(reinterpret_cast<uintptr_t>(value.identity()), 4);
    case Kind::Set:
      if (derives_from(class_of(value), "frozenset")) return hash_frozenset(value.as_dict());
      [[fallthrough]];
    case Kind::List:
    case Kind::Dict:
    case Kind::Slice:
      raise("TypeError", "unhashable type: '" + type_name(value) + "'");
    case Kind::None:
      return 0xfca86420;
    default:
      return static_cast<uint64_t>(value.as_int()) * ir::kKindCount + static_cast<uint64_t>(value.kind());
  }
}

}  // namespace rushlight::runtime
