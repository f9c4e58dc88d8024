// Each operation visits and inserts members in the order that CPython's does, since that decides the
// order of the result.

#include "values/sets.h"

#include <algorithm>

#include "values/cycles.h"
#include "values/error.h"
#include "values/python.h"
#include "values/routine.h"

namespace rushlight::runtime {
namespace {

using ir::Op;

Value empty_set(ClassRef type) {
  auto members = c10::make_intrusive<Dict>();
  members->type = std::move(type);
  return Value::of_set(std::move(members));
}

void add_all(Dict& set, const Value& iterable) {
  if (iterable.is(Kind::Set | Kind::Dict)) return set.merge_members(iterable.as_dict());
  for (Value& member : items_of(iterable)) set.set(std::move(member), {});
}

Value copy_set(const Value& set) { return make_set_of(set, set.as_dict().type); }

Value intersection(const Value& left, const Value& right) {
  if (left.same_as(right)) return copy_set(left);
  const bool walk_left = right.is(Kind::Set) && right.as_dict().size() > left.as_dict().size();
  Value result = empty_set(left.as_dict().type);
  for (Value& member : items_of(walk_left ? left : right)) {
    if ((walk_left ? right : left).as_dict().find(member) == nullptr) continue;
    result.as_dict().set(std::move(member), {});
    if (result.as_dict().size() == left.as_dict().size()) break;
  }
  return result;
}

void remove_all(Dict& set, const Value& iterable) {
  if (iterable.identity() == &set) return set.clear();
  for (const Value& member : items_of(iterable)) set.erase(member);
  set.tidy_members();
}

Value difference(const Value& left, const Value& right) {
  if (!right.is(Kind::Set | Kind::Dict) || left.as_dict().size() / 4 > right.as_dict().size()) {
    Value result = copy_set(left);
    remove_all(result.as_dict(), right);
    return result;
  }
  Value result = empty_set(left.as_dict().type);
  for (Value& member : left.as_dict().keys()) {
    if (!contains(right, member)) result.as_dict().set(std::move(member), {});
  }
  return result;
}

void toggle_all(Dict& set, const Value& iterable) {
  if (iterable.identity() == &set) return set.clear();
  for (Value& member : items_of(iterable.is(Kind::Set | Kind::Dict) ? iterable : make_set_of(iterable))) {
    if (!set.erase(member)) set.set(std::move(member), {});
  }
}

void keep_only(Dict& set, const Value& common) {
  set.swap_contents(common.as_dict());
  for (const Value& member : set.keys()) note_store(set, member);
}

/// The receiver of a method that changes it.
Dict& changing(const Value& set) {
  if (derives_from(class_of(set), "frozenset")) raise("AttributeError", "a frozenset cannot be changed");
  return set.as_dict();
}

template <Op kOp>
Value combined(const Args& in) {
  if (in.size() == 1) return copy_set(in[0]);
  Value result = set_operation(kOp, in[0], in[1], /*inplace=*/false);
  for (size_t index = 2; index < in.size(); ++index) result = set_operation(kOp, result, in[index], true);
  return result;
}

template <Op kOp>
Value updated(const Args& in) {
  changing(in[0]);
  if (kOp == Op::BitAnd) {
    // Nothing changes until every argument has been read.
    keep_only(in[0].as_dict(), combined<Op::BitAnd>(in));
    return {};
  }
  for (size_t index = 1; index < in.size(); ++index) set_operation(kOp, in[0], in[index], /*inplace=*/true);
  return {};
}

Value add(const Args& in) {
  changing(in[0]).set(in[1], {});
  return {};
}

Value discard(const Args& in) {
  changing(in[0]).erase(as_member(in[1]));
  return {};
}

Value remove(const Args& in) {
  if (!changing(in[0]).erase(as_member(in[1]))) raise_key_error(in[1]);
  return {};
}

Value pop(const Args& in) {
  Dict& set = changing(in[0]);
  if (set.size() == 0) raise("KeyError", "pop from an empty set");
  Value member = set.next_to_pop();
  set.erase(member);
  return member;
}

Value clear(const Args& in) {
  changing(in[0]).clear();
  return {};
}

template <bool kMember>
Value all_are_members(const Args& in) {
  const auto fits = [&](const Value& item) { return (in[0].as_dict().find(item) != nullptr) == kMember; };
  return Value::of_bool(std::ranges::all_of(items_of(in[1]), fits));
}

}  // namespace

Value as_member(const Value& item) {
  return item.is(Kind::Set) && class_of(item) == nullptr ? make_set_of(item, frozenset_class()) : item;
}

Value make_set_of(const Value& iterable, ClassRef type) {
  Value set = empty_set(std::move(type));
  add_all(set.as_dict(), iterable);
  return set;
}

bool is_subset(const Dict& part, const Dict& whole) {
  return std::ranges::all_of(part.keys(), [&](const Value& member) { return whole.find(member) != nullptr; });
}

Value set_operation(Op op, const Value& left, const Value& right, bool inplace) {
  if (inplace && !derives_from(class_of(left), "frozenset")) {
    Dict& set = left.as_dict();
    if (op == Op::BitOr) add_all(set, right);
    if (op == Op::BitAnd) keep_only(set, intersection(left, right));
    if (op == Op::Sub) remove_all(set, right);
    if (op == Op::BitXor) toggle_all(set, right);
    return left;
  }
  if (op == Op::BitAnd) return intersection(left, right);
  if (op == Op::Sub) return difference(left, right);
  Value result = make_set_of(op == Op::BitOr ? left : right, left.as_dict().type);
  if (op == Op::BitXor) toggle_all(result.as_dict(), left);
  if (op == Op::BitOr && !left.same_as(right)) add_all(result.as_dict(), right);
  return result;
}

std::vector<Routine> set_methods() {
  using ir::kWrites;
  return methods_of(Kind::Set,
                    {
                        {"add", 2, 2, Kind::None, add, kWrites},
                        {"discard", 2, 2, Kind::None, discard, kWrites},
                        {"remove", 2, 2, Kind::None, remove, kWrites},
                        {"pop", 1, 1, ir::Type::any(), pop, kWrites},
                        {"clear", 1, 1, Kind::None, clear, kWrites},
                        {"update", 1, -1, Kind::None, updated<Op::BitOr>, kWrites},
                        {"intersection_update", 1, -1, Kind::None, updated<Op::BitAnd>, kWrites},
                        {"difference_update", 1, -1, Kind::None, updated<Op::Sub>, kWrites},
                        {"symmetric_difference_update", 2, 2, Kind::None, updated<Op::BitXor>, kWrites},
                        {"copy", 1, 1, Kind::Set, [](const Args& in) { return copy_set(in[0]); }},
                        {"union", 1, -1, Kind::Set, combined<Op::BitOr>},
                        {"intersection", 1, -1, Kind::Set, combined<Op::BitAnd>},
                        {"difference", 1, -1, Kind::Set, combined<Op::Sub>},
                        {"symmetric_difference", 2, 2, Kind::Set, combined<Op::BitXor>},
                        {"issubset", 2, 2, Kind::Bool,
                         [](const Args& in) {
                           return Value::of_bool(is_subset(in[0].as_dict(), make_set_of(in[1]).as_dict()));
                         }},
                        {"issuperset", 2, 2, Kind::Bool, all_are_members<true>},
                        {"isdisjoint", 2, 2, Kind::Bool, all_are_members<false>},
                    });
}

}  // namespace rushlight::runtime
