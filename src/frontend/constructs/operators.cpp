#include "frontend/constructs/operators.h"

#include <algorithm>
#include <functional>
#include <string_view>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/consumers.h"
#include "frontend/constructs/edits.h"
#include "frontend/constructs/equality.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/library_calls.h"
#include "frontend/constructs/numpy_calls.h"
#include "frontend/constructs/numpy_operators.h"
#include "frontend/constructs/operator_results.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/tensor_subclasses.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/constructs/weak_references.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/state/budget.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/locations.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/records.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/simple.h"
#include "frontend/state/types.h"
#include "frontend/values/choices.h"
#include "frontend/values/contents.h"
#include "frontend/values/kinds.h"
#include "operators/syntax.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

struct Operator {
  Op op;
  /// Its special method, without the underscores.
  std::string_view method;
  /// For a comparison, the method of the right operand.
  std::string_view mirrored;
  /// With a tensor on the left, and a tensor or a number on the right, it becomes its operator of ATen.
  bool becomes_operator = false;
};

constexpr Operator kOperators[] = {{Op::Add, "add", "", true}, {Op::Sub, "sub", "", true},
                                   {Op::Mul, "mul", "", true}, {Op::TrueDiv, "truediv", "", true},
                                   {Op::FloorDiv, "floordiv"}, {Op::Mod, "mod"},
                                   {Op::Pow, "pow", "", true}, {Op::MatMul, "matmul", "", true},
                                   {Op::LShift, "lshift"},     {Op::RShift, "rshift"},
                                   {Op::BitAnd, "and"},        {Op::BitOr, "or"},
                                   {Op::BitXor, "xor"},        {Op::Neg, "neg", "", true},
                                   {Op::Pos, "pos"},           {Op::Invert, "invert"},
                                   {Op::Eq, "eq", "eq", true}, {Op::Ne, "ne", "ne", true},
                                   {Op::Lt, "lt", "gt", true}, {Op::Le, "le", "ge", true},
                                   {Op::Gt, "gt", "lt", true}, {Op::Ge, "ge", "le", true}};

const Operator& entry_for(Op op) { return *std::ranges::find(kOperators, op, &Operator::op); }

std::string special(std::string_view prefix, std::string_view name) {
  return "__" + std::string(prefix) + std::string(name) + "__";
}

Val stage_binary(Context& cx, Op op, const Val& left, const Val& right, bool inplace) {
  const Operator& entry = entry_for(op);
  const bool comparison = ir::is_comparison(op);
  const ir::Type either = kinds_of(left) | kinds_of(right);
  const ir::Type operand = op == Op::MatMul ? Kind::Tensor : ir::kNumber | Kind::Tensor;
  if (kinds_of(left) == Kind::Tensor && kinds_of(right).is(operand) && entry.becomes_operator) {
    const operators::Syntax& syntax = operators::syntax_of(op);
    return call_operator(cx, {"aten::" + std::string(inplace ? syntax.in_place : syntax.name), "", true},
                         {{left, right}});
  }
  const ir::Type holders = Kind::Tuple | Kind::List | Kind::Dict;
  if ((op == Op::Eq || op == Op::Ne) && kinds_of(left).is(holders) && kinds_of(right).is(holders) &&
      has_own_equality(cx, left) && has_own_equality(cx, right)) {
    const Val equal = call_prelude(cx, "equal_compared", {left, right});
    return op == Op::Eq ? equal : negate(cx, equal);
  }
  const bool writes = inplace && kinds_of(left).may_be(ir::kMutable);
  const bool formats = op == Op::Mod && kinds_of(left) == Kind::Str;
  const Lowering how = comparison || formats || either.is(ir::kNumber | Kind::Tensor | Kind::Object)
                           ? Lowering::Copy
                           : Lowering::Shallow;
  // An IntEnum's member may say how often a sequence is repeated.
  const auto way_for = [&](const Val& side) {
    return op == Op::Mul && kinds_of(side) == Kind::Object ? Lowering::Copy : how;
  };
  const Val first = stage(cx, left, writes && is_container(left) ? Lowering::Escape : way_for(left));
  const Val second = stage(cx, right, way_for(right));
  const Abstract& a = as<Staged>(first)->type;
  const Abstract& b = as<Staged>(second)->type;
  const Inputs inputs = {as<Staged>(first)->value, as<Staged>(second)->value};

  const bool immutable = !(a.kinds | b.kinds).may_be(ir::kMutable | Kind::Tuple);
  if (comparison) {
    const bool tensors =
        (a.kinds == Kind::Tensor && b.kinds.is(operand)) || (b.kinds == Kind::Tensor && a.kinds.is(operand));
    const bool total = op == Op::Eq || op == Op::Ne || (a.kinds | b.kinds).is(ir::kReal);
    const ir::Type result = tensors ? Kind::Tensor : Kind::Bool | ((a.kinds | b.kinds) & Kind::Tensor);
    return emit(cx, op, inputs, {result}, !immutable ? ir::kComputes : total ? ir::kPure : ir::kRaises);
  }
  Attributes attributes;
  if (writes) attributes.emplace_back("inplace", ir::Literal::of_bool(true));
  return emit(cx, op, inputs, binary_result(cx, op, a, b, writes),
              writes      ? ir::kAll
              : immutable ? ir::kRaises
                          : ir::kComputes,
              std::move(attributes));
}

/// Whether `==` is false for every pair of values of these kinds.
bool never_equal(const Val& left, const Val& right) {
  const auto family = [](const Val& value) {
    const ir::Type kinds = kinds_of(value);
    if (as<Staged>(value) == nullptr &&
        (PyLong_Check(value.ptr()) || PyUnicode_Check(value.ptr()) || PyNumber_Check(value.ptr()) != 0)) {
      return kinds == Kind::Object ? ir::Type::any()
             : kinds == Kind::Str  ? kinds
                                   : ir::kNumber | Kind::Tensor;
    }
    return kinds.may_be(ir::kNumber | Kind::Tensor) ? kinds | ir::kNumber | Kind::Tensor : kinds;
  };
  return !family(left).may_be(family(right));
}

bool is_subclassed_container(const Val& value) {
  return kinds_of(value).is(Kind::Tuple | Kind::List | Kind::Dict | Kind::Set) && is_custom(class_of(value));
}

bool gives_too_much(Op op, const Val& left, const Val& right) {
  const auto is_large = [](const Val& count) {
    return PyLong_Check(count.ptr()) && count > py::int_(kLargestConstant);
  };
  if (op == Op::Mul) {
    const ir::Type sequences = Kind::Str | Kind::Tuple | Kind::List;
    return (kinds_of(left).is(sequences) && is_large(right)) ||
           (kinds_of(right).is(sequences) && is_large(left));
  }
  return (op == Op::Pow || op == Op::LShift) && PyLong_Check(left.ptr()) && is_large(right);
}

/// Runs the operator in CPython, which must not come upon the override that the evaluator has passed over.
Val compute_natively(Context& cx, Op op, const Val& left, const Val& right, bool inplace) {
  const Operator& entry = entry_for(op);
  const std::string name = special(inplace ? "i" : "", entry.method);
  const Val function = known().operators.attr(name.c_str());
  const auto slot_of = [](const Val& value, const std::string& method) {
    return find_in_type(builtin_class(value), intern(method));
  };
  if (inplace && is_container(left) && slot_of(left, name)) {
    const bool overridden = is_subclassed_container(left) && (op == Op::Mul || kinds_of(right) == Kind::Set);
    return edit_container(cx, overridden ? slot_of(left, name) : function, {{left, readable(cx, right)}}, {});
  }
  return try_natively(cx, [&]() -> Val {
    const Val a = readable(cx, left);
    const Val b = readable(cx, right);
    if (!is_subclassed_container(left) && !is_subclassed_container(right)) return function(a, b);
    const Val forward = slot_of(a, special("", entry.method));
    const Val mirrored =
        slot_of(b, entry.mirrored.empty() ? special("r", entry.method) : special("", entry.mirrored));
    Val result = forward ? forward(a, b) : borrow(Py_NotImplemented);
    if (result.ptr() == Py_NotImplemented && mirrored) result = mirrored(b, a);
    if (result.ptr() != Py_NotImplemented) return result;
    if (op == Op::Eq || op == Op::Ne) return py::bool_(op == Op::Ne);
    raise_error(cx, PyExc_TypeError, "unsupported operand types for " + special("", entry.method));
  });
}

/// For any other operand, the built-in method gives NotImplemented. An object may be of a subclass of int.
ir::Type kinds_taken_by(Op op, ir::Type self) {
  const bool orders = ir::is_comparison(op) && op != Op::Eq && op != Op::Ne;
  if (orders && self.is(Kind::Complex | Kind::Dict)) return {};
  if (self.is(Kind::Bool | Kind::Int)) return Kind::Bool | Kind::Int | Kind::Object;
  if (self.is(Kind::Float)) return ir::kReal | Kind::Object;
  if (self.is(Kind::Complex)) return ir::kNumber | Kind::Object;
  const bool is_sequence = self.is(Kind::Str | Kind::Tuple | Kind::List);
  const bool takes_its_like = self.is(Kind::Set | Kind::Dict) || (is_sequence && ir::is_comparison(op));
  return takes_its_like ? self | Kind::Object : ir::Type::any();
}

/// Whether it is or holds a method whose receiver is known only at run time, which CPython cannot compare.
bool holds_open_method(const Val& value, int depth = 0) {
  if (PyMethod_Check(value.ptr())) return as<Staged>(value.attr("__self__")) != nullptr;
  constexpr int kDeepest = 3;
  if (depth > kDeepest || !(PyTuple_Check(value.ptr()) || is_container(value))) return false;
  return std::ranges::any_of(items_of_tuple(PyTuple_Check(value.ptr()) ? value : content_of(value)),
                             [&](const Val& item) { return holds_open_method(item, depth + 1); });
}

/// The operator as the built-in classes define it.
Val builtin_binary(Context& cx, Op op, const Val& left, const Val& right, bool inplace) {
  const bool equality = op == Op::Eq || op == Op::Ne;
  if (equality) {
    const auto of_ranges = [](const Val& value) { return class_of(value).is(borrow(&PyRange_Type)); };
    if (of_ranges(left) && of_ranges(right) && (as<Range>(left) != nullptr || as<Range>(right) != nullptr)) {
      const Val same = call_restated(cx, "iteration", "equal_ranges", {{left, right}});
      return op == Op::Eq ? same : negate(cx, same);
    }
    if (PyMethod_Check(left.ptr()) && PyMethod_Check(right.ptr())) {
      const Val same =
          PyMethod_GET_FUNCTION(left.ptr()) != PyMethod_GET_FUNCTION(right.ptr())
              ? py::bool_(false)
              : identical(cx, settle(cx, left.attr("__self__")), settle(cx, right.attr("__self__")));
      return op == Op::Eq ? same : negate(cx, same);
    }
    const ir::Type holders = Kind::Tuple | Kind::List | Kind::Dict;
    if ((kinds_of(left) | kinds_of(right)).is(holders) && holds_open_method(tuple_from({left, right})))
      return stage_binary(cx, op, left, right, false);
    const auto opaque = [](const Val& value) {
      return token_of(value) != nullptr && as<Staged>(value) == nullptr;
    };
    const auto by_identity = [](const Val& object, const Val& other) {
      if (kinds_of(object) != Kind::Object) return false;
      if (const Staged* staged = as<Staged>(object))
        return bool(class_of(object)) && staged->type.handles.empty();
      return as<Staged>(other) != nullptr && known().objects.attr("plain_scalar")(object).is_none();
    };
    if (opaque(left) || opaque(right) || never_equal(left, right) || by_identity(left, right) ||
        by_identity(right, left)) {
      const Val same = kinds_of(left) != Kind::Object && kinds_of(right) != Kind::Object
                           ? py::bool_(false)
                           : identical(cx, left, right);
      return op == Op::Eq ? same : negate(cx, same);
    }
  }
  // `list += items` and `dict |= pairs` take any iterable.
  const ir::Type grows = op == Op::Add ? Kind::List : op == Op::BitOr ? Kind::Dict : ir::Type();
  if (inplace && kinds_of(left).may_be(grows) && (kinds_of(left) == grows || is_lazy(cx, right))) {
    branch(cx, has_kind(cx, left, grows), {}, [&] {
      raise_error(cx, PyExc_TypeError, "unsupported operand types for an augmented assignment");
    });
    const Val container = if_alive(cx, left);
    if (op == Op::Add) call_list_method(cx, container, "extend", right);
    if (op == Op::BitOr) call_prelude(cx, "update_dict", {container, right});
    return container;
  }
  const bool formats = op == Op::Mod && kinds_of(left).may_be(Kind::Str);
  if (!equality && !formats && (as<Range>(left) != nullptr || as<Range>(right) != nullptr))
    raise_error(cx, PyExc_TypeError,
                "unsupported operand type for " + special("", entry_for(op).method) + ": 'range'");
  const auto is_special_dict = [](const Val& value) {
    const Val type = class_of(value);
    return type && (derives(type, known().ordered_dict) || derives(type, known().default_dict));
  };
  const bool dicts = op == Op::BitOr && kinds_of(left) == Kind::Dict && kinds_of(right) == Kind::Dict;
  if (dicts && (is_special_dict(left) || is_special_dict(right) || is_subclassed_container(left) ||
                is_record(cx, left) || is_record(cx, right)))
    return call_restated(cx, "dicts", "merged",
                         {{left, right,
                           is_special_dict(left)    ? class_of(left)
                           : is_special_dict(right) ? class_of(right)
                                                    : type_for(Kind::Dict),
                           is_special_dict(left) ? left : right}});
  for (const Kind kind : {Kind::Tuple, Kind::List}) {
    if (!ir::is_comparison(op) || equality || !(kinds_of(left) & kinds_of(right)).may_be(kind) ||
        !(compares_in_python(cx, left) || compares_in_python(cx, right)))
      continue;
    const auto narrowed = [&] { return builtin_binary(cx, op, settle(cx, left), settle(cx, right), false); };
    for (const Val& side : {left, right}) {
      if (kinds_of(side) != kind) return choose(cx, has_kind(cx, side, kind), narrowed, narrowed);
    }
    const Val function = known().operators.attr(std::string(entry_for(op).method).c_str());
    return call_restated(cx, "containers", "order_compared",
                         {{function, builtin_sequence(cx, left), builtin_sequence(cx, right)}});
  }
  if (token_of(left) != nullptr || token_of(right) != nullptr || gives_too_much(op, left, right))
    return stage_binary(cx, op, left, right, inplace);
  // These look into nested containers, whose guards are made by asking.
  if (ir::is_comparison(op) || op == Op::Mod) prepare_to_compare(cx, tuple_from({left, right}));
  Val result = compute_natively(cx, op, left, right, inplace);
  return result ? adopt(cx, std::move(result)) : stage_binary(cx, op, left, right, inplace);
}

Val call_binary_method(Context& cx, Op op, const Val& self, const Val& other, bool reflected) {
  if (kinds_of(self).may_be(Kind::Float) && kinds_of(self) != Kind::Float) {
    const Computation narrowed = [&] {
      return call_binary_method(cx, op, settle(cx, self), other, reflected);
    };
    return choose(cx, has_kind(cx, self, Kind::Float), narrowed, narrowed);
  }
  const Computation result = [&] {
    const Val operand = settle(cx, other);
    return builtin_binary(cx, op, reflected ? operand : self, reflected ? self : operand, false);
  };
  return choose(cx, has_kind(cx, other, kinds_taken_by(op, kinds_of(self))), result,
                [] { return borrow(Py_NotImplemented); });
}

Val apply_as_numpy(Context& cx, Op op, const Vals& operands) {
  if (std::ranges::none_of(operands, [&](const Val& one) { return may_be_numpy_number(cx, one); })) return {};
  return numpy_operator(cx, known().operators.attr(special("", entry_for(op).method).c_str()), operands);
}

/// Tries the methods that are written in Python, in Python's order.
Val apply(Context& cx, Op op, const Val& left, const Val& right, bool inplace) {
  if (needs_dispatch(left))
    return dispatch(cx, left, [&](const Val& one) { return apply(cx, op, one, right, inplace); });
  if (needs_dispatch(right))
    return dispatch(cx, right, [&](const Val& one) { return apply(cx, op, left, one, inplace); });
  if (Val result = apply_as_numpy(cx, op, {left, right})) return result;
  if (Val result = inplace ? update_with_array(cx, op, left, right) : Val()) return result;
  const Operator& entry = entry_for(op);
  if (Val result = apply_to_subclasses(cx, special(inplace && op != Op::MatMul ? "i" : "", entry.method),
                                       {left, right}))
    return result;
  struct Attempt {
    Val method, self, other;
  };
  std::vector<Attempt> attempts;
  const auto consider = [&](const std::string& name, const Val& self, const Val& other) {
    if (const Val method = python_method(cx, self, name)) attempts.push_back({method, self, other});
  };
  if (inplace) consider(special("i", entry.method), left, right);
  // A subclass inherits the in-place operators, which come before any other that it or `right` defines.
  const bool inherits =
      kinds_of(left) == Kind::Dict  ? op == Op::BitOr
      : kinds_of(left) == Kind::Set ? kinds_of(right) == Kind::Set
      : kinds_of(left) == Kind::List
          ? (op == Op::Add || op == Op::Mul) && !python_method(cx, right, special("r", entry.method))
          : false;
  if (inplace && inherits && attempts.empty()) return builtin_binary(cx, op, left, right, true);
  const size_t forward = attempts.size();
  consider(special("", entry.method), left, right);
  const bool has_forward = attempts.size() > forward;
  consider(entry.mirrored.empty() ? special("r", entry.method) : special("", entry.mirrored), right, left);
  // A built-in container has a `__ne__` of its own, where `object` turns `__eq__` round.
  const auto negates = [&](const Val& value) {
    return python_method(cx, value, "__eq__") && !is_subclassed_container(value);
  };
  if (op == Op::Ne && attempts.empty() && (negates(left) || negates(right))) {
    return negate(cx, truth(cx, apply(cx, Op::Eq, left, right, false)));
  }
  if (attempts.empty()) return builtin_binary(cx, op, left, right, inplace);
  // A subclass on the right that has its own method goes first.
  if (has_forward && attempts.size() == forward + 2 && !class_of(left).is(class_of(right)) &&
      derives(class_of(right), class_of(left))) {
    std::swap(attempts[forward], attempts[forward + 1]);
  }
  const std::function<Val(size_t)> from = [&](size_t i) -> Val {
    if (i < attempts.size()) {
      Val result = call(cx, attempts[i].method, {{attempts[i].self, attempts[i].other}});
      const Staged* staged = as<Staged>(result);
      if (staged != nullptr && staged->type.handles.empty() && staged->options.empty()) return result;
      return dispatch(cx, result,
                      [&](const Val& one) { return one.ptr() == Py_NotImplemented ? from(i + 1) : one; });
    }
    // One side may still have the method of its built-in class.
    const ir::Type containers = Kind::Tuple | Kind::List | Kind::Dict | Kind::Set;
    const bool mirrored = attempts.size() > forward + (has_forward ? 1 : 0);
    if (kinds_of(left).is(containers) && kinds_of(right).is(containers) && !(has_forward && mirrored) &&
        (!has_forward || ir::is_comparison(op) || kinds_of(right).is(Kind::Dict | Kind::Set))) {
      return builtin_binary(cx, op, left, right, false);
    }
    if (op == Op::Eq) return identical(cx, left, right);
    if (op == Op::Ne) return negate(cx, identical(cx, left, right));
    raise_error(cx, PyExc_TypeError, "unsupported operand types for " + special("", entry.method));
  };
  return from(0);
}

}  // namespace

Val binary(Context& cx, Op op, const Val& left, const Val& right, bool inplace) {
  return apply(cx, op, left, right, inplace);
}

Val compare(Context& cx, Op op, const Val& left, const Val& right) {
  return apply(cx, op, left, right, false);
}

Val unary(Context& cx, Op op, const Val& operand) {
  if (needs_dispatch(operand))
    return dispatch(cx, operand, [&](const Val& one) { return unary(cx, op, one); });
  if (Val result = apply_as_numpy(cx, op, {operand})) return result;
  const std::string name = special("", entry_for(op).method);
  if (const Val method = python_method(cx, operand, name)) return call(cx, method, {{operand}});
  if (token_of(operand) == nullptr)
    return try_natively(cx, [&] { return known().operators.attr(name.c_str())(operand); });
  const ir::Type kinds = kinds_of(operand);
  if (kinds == Kind::Tensor && op == Op::Neg) return call_operator(cx, {"aten::neg", "", true}, {{operand}});
  const ir::Type result = (kinds & (ir::kNumber | Kind::Tensor)).without(Kind::Bool) |
                          (kinds.may_be(Kind::Bool) ? Kind::Int : ir::Type());
  return emit(cx, op, {lower(cx, operand, Lowering::Copy)}, {result},
              kinds.may_be(Kind::Tensor) ? ir::kComputes : ir::kRaises);
}

Val truth(Context& cx, const Val& value) {
  if (kinds_of(value) == Kind::Bool) return value;
  if (needs_dispatch(value)) return dispatch(cx, value, [&](const Val& one) { return truth(cx, one); });
  if (const Val method = python_method(cx, value, "__bool__")) return truth(cx, call(cx, method, {{value}}));
  const Staged* staged = as<Staged>(value);
  if (python_method(cx, value, "__len__") || is_container(value) || as<Range>(value) != nullptr ||
      (staged != nullptr && known_length(staged->type))) {
    return compare(cx, Op::Ne, length_of(cx, value), py::int_(0));
  }
  if (token_of(value) == nullptr)
    return try_natively(cx, [&] { return known().builtins.attr("bool")(value); });
  if (staged == nullptr || staged->type.kinds.is(Kind::Object | Kind::Function)) return py::bool_(true);
  const bool plain = !staged->type.kinds.may_be(ir::kMutable);
  Val result =
      emit(cx, Op::Truth, {staged->value}, {Kind::Bool}, plain ? ir::kPure : ir::kReads | ir::kRaises);
  if (staged->type.kinds.may_be(Kind::None)) {
    as<Staged>(result)->implied_by(true) = {
        {staged->value, make_staged(staged->value, staged->type.without(Kind::None))}};
  }
  return result;
}

Val identical(Context& cx, const Val& left, const Val& right) {
  if (left.is(right)) return py::bool_(true);
  if (as_choice(left) != nullptr && !right.is_none())
    return dispatch_choice(cx, left, [&](const Val& one) { return identical(cx, one, settle(cx, right)); });
  if (as_choice(right) != nullptr)
    return dispatch_choice(cx, right, [&](const Val& one) { return identical(cx, left, one); });
  if (PyBool_Check(right.ptr())) {
    if (numpy_class(cx, left)) return py::bool_(false);
    require_same_answer(cx, left, [&](const Val& python, const Val&) { return python.is(type_of(right)); });
  }
  if (const StagedType* type = as<StagedType>(left)) return has_exact_type(cx, type->value, right);
  if (as<StagedType>(right) != nullptr) return identical(cx, right, left);
  const Staged* first = as<Staged>(left);
  const Staged* second = as<Staged>(right);
  // The prelude asks only to save a comparison.
  if (PyTuple_Check(left.ptr()) && PyTuple_Check(right.ptr()) && !is_in_prelude(cx) &&
      py::len(left) == py::len(right) &&
      (std::ranges::any_of(items_of_tuple(left), as_choice) ||
       std::ranges::any_of(items_of_tuple(right), as_choice)))
    refuse(cx, "this tests the identity of a tuple that a branch has rebuilt", "Compare it with `==`");
  if (is_new_weak_reference(cx, left) && is_new_weak_reference(cx, right))
    refuse(cx, "this tests the identity of two weak references", "Compare their objects");
  if (first == nullptr) return second == nullptr ? py::bool_(false) : identical(cx, right, left);
  if (right.is_none()) return has_kind(cx, left, Kind::None);
  if (!first->type.kinds.may_be(kinds_of(right))) return py::bool_(false);
  if (second != nullptr && first->value == second->value) return py::bool_(true);
  if (second != nullptr && first->pin && second->pin) return py::bool_(first->pin().is(second->pin()));
  if (const Closure* closure = as<Closure>(right); closure != nullptr && closure->site->runtime) {
    refuse(cx, "this compares the identity of functions that are chosen at run time",
           "Keep a flag beside the function");
  }
  if (second == nullptr && kinds_of(right).may_be(ir::kMutable)) {
    // An object that is kept at compile time has never been given to the run time, unless it has parted.
    if (const Fresh* fresh = find_fresh(cx, right); fresh != nullptr && fresh->content != nullptr)
      settle(cx, fresh->content->value);
    const auto is_it = [&](const Val& handle) { return handle.is(right); };
    if (std::ranges::none_of(first->type.handles, is_it)) return py::bool_(false);
  }
  // A copy of an IntEnum's member would be its number.
  ir::Value* other = is_simple(cx, right) ? lower_simple(cx, right) : lower(cx, right, Lowering::Copy);
  return emit_test(cx, Op::Is, {first->value, other});
}

Val call_operator_method(Context& cx, const std::string& name, const Vals& operands) {
  for (const Operator& entry : kOperators) {
    if (operands.size() == 1 && entry.op >= Op::Neg && entry.op <= Op::Invert &&
        name == special("", entry.method)) {
      return unary(cx, entry.op, operands[0]);
    }
    if (operands.size() != 2) continue;
    const Val &self = operands.front(), &other = operands.back();
    const bool reflected = name == special("r", entry.method);
    if (reflected || name == special("", entry.method))
      return call_binary_method(cx, entry.op, self, other, reflected);
    if (name != special("i", entry.method)) continue;
    const Computation inplace = [&] { return builtin_binary(cx, entry.op, self, settle(cx, other), true); };
    if (kinds_of(self) != Kind::Set) return inplace();
    return choose(cx, has_kind(cx, other, Kind::Set), inplace, [] { return borrow(Py_NotImplemented); });
  }
  return {};
}

}  // namespace rushlight::frontend
