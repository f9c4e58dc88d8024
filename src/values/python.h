#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "values/value.h"

// Python's operations on values of every kind. They raise what Python raises.

namespace rushlight::runtime {

inline constexpr ir::Type kSequence = Kind::Tuple | Kind::List;

// --- arithmetic.cpp
Value binary(ir::Op op, const Value& left, const Value& right, bool inplace = false);
Value unary(ir::Op op, const Value& operand);
/// `operator.index`.
int64_t to_index(const Value& value);
/// A real number, or a tensor of one element, as `math` takes them.
double to_double(const Value& value);
/// `int(value)`.
int64_t truncate_to_int(double value);
[[noreturn]] void raise_int_overflow();

// --- compare.cpp
/// A bool, or a tensor if either operand is one.
Value compare(ir::Op op, const Value& left, const Value& right);
/// The test that containers use: `left is right or left == right`.
bool same_or_equal(const Value& left, const Value& right);
bool truth(const Value& value);
/// CPython's hash for numbers and tuples of them, since that decides the order of a set.
uint64_t hash(const Value& value);
/// Whether this is a member of an IntEnum or StrEnum, which acts as its value; and that value.
bool acts_as_value(const Value& value);
Value value_of_member(const Value& member);

// --- items.cpp
int64_t length(const Value& value);
bool contains(const Value& container, const Value& item);
Value get_item(const Value& container, const Value& index);
void set_item(const Value& container, const Value& index, const Value& item);
void delete_item(const Value& container, const Value& index);
Value iterate(const Value& iterable);
/// `list(iterable)`.
std::vector<Value> items_of(const Value& iterable);
/// A tuple of `count` targets, of which number `star`, unless it is -1, is the list of the rest.
Value unpack(const Value& iterable, size_t count, int64_t star);
bool is_deque(const Value& value);
[[noreturn]] void raise_key_error(const Value& key);

// --- text.cpp
/// `type(value).__name__`.
std::string type_name(const Value& value);
std::string repr(const Value& value);
std::string to_str(const Value& value);
std::string float_repr(double value);
/// `str(exception)`, which never raises.
std::string exception_message(const Value& exception);
[[noreturn]] void raise_no_attribute(const Value& value, std::string_view name);

// --- format.cpp
std::string format_value(const Value& value, std::string_view spec);
/// `pattern % arguments`.
std::string percent_format(std::string_view pattern, const Value& arguments);

// --- sets.cpp
/// `|`, `&`, `-` and `^`. `right` may be any iterable.
Value set_operation(ir::Op op, const Value& left, const Value& right, bool inplace);
Value make_set_of(const Value& iterable, ClassRef type = nullptr);
bool is_subset(const Dict& part, const Dict& whole);

// --- dict_methods.cpp
Value copy_dict(const Value& dict);
/// `source` is a dict or an iterable of pairs.
void update_dict(Dict& dict, const Value& source);

// --- lists.cpp
/// Appends to a list or deque, keeping the deque's bound.
void extend_list(Sequence& list, std::vector<Value> items);
void sort_values(std::vector<Value>& items, bool reverse);

}  // namespace rushlight::runtime
