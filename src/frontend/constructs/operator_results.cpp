#include "frontend/constructs/operator_results.h"

#include <algorithm>

#include "frontend/state/types.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

/// The numbers that Python's arithmetic gives on numbers of these kinds.
ir::Type number_result(Op op, ir::Type left, ir::Type right) {
  if (left.never() || right.never() || op == Op::MatMul) return {};
  const ir::Type either = left | right;
  const bool integers = left.may_be(ir::kIntegral) && right.may_be(ir::kIntegral);
  if (op >= Op::LShift) {
    const bool flags = op >= Op::BitAnd && left.may_be(Kind::Bool) && right.may_be(Kind::Bool);
    return flags && either == Kind::Bool ? either
                                         : (flags      ? ir::kIntegral
                                            : integers ? Kind::Int
                                                       : ir::Type());
  }
  ir::Type result = either & (Kind::Float | Kind::Complex);
  if (integers) result = result | (op == Op::TrueDiv ? Kind::Float : Kind::Int);
  if (op == Op::Pow)
    result = result | Kind::Float | (right.may_be(Kind::Float) ? Kind::Complex : Kind::Float);
  return result;
}

/// The class of deques, if the operands that are lists are deques. Else null.
Val deque_among(const Abstract& left, const Abstract& right) {
  const auto is_deque = [](const Site* site) { return site->type && derives(site->type, known().deque); };
  const bool deques = std::ranges::all_of(left.only(Kind::List).sites, is_deque) &&
                      std::ranges::all_of(right.only(Kind::List).sites, is_deque);
  return deques ? known().deque : Val();
}

}  // namespace

Abstract binary_result(Context& cx, Op op, const Abstract& left, const Abstract& right, bool inplace) {
  const ir::Type either = left.kinds | right.kinds;
  Abstract result{number_result(op, left.kinds & ir::kNumber, right.kinds & ir::kNumber) |
                  (either & Kind::Tensor)};
  ir::Type sequences;
  if (op == Op::Mul && either.may_be(ir::kIntegral | Kind::Tensor))
    sequences = either & (Kind::Str | Kind::Tuple | Kind::List);
  if (op == Op::Add)
    sequences = left.kinds & (inplace ? right.kinds | Kind::List : right.kinds) &
                (Kind::Str | Kind::Tuple | Kind::List);
  if (op == Op::Mod) sequences = left.kinds & Kind::Str;
  if (op == Op::Sub || op >= Op::BitAnd)
    sequences = left.kinds & right.kinds & (op == Op::BitOr ? Kind::Set | Kind::Dict : Kind::Set);
  result.kinds = result.kinds | (sequences & Kind::Str);

  if (sequences.may_be(Kind::Tuple)) {
    Abstract elements = elements_of(cx, left.only(Kind::Tuple));
    elements.include(elements_of(cx, right.only(Kind::Tuple)));
    result.include(cx.knowledge.tuple_of_many(elements));
  }
  for (const Kind kind : {Kind::List, Kind::Set, Kind::Dict}) {
    if (!sequences.may_be(kind)) continue;
    const Abstract container =
        inplace && left.kinds.may_be(kind)
            ? left.only(kind)
            : container_of(cx, kind, {}, {}, kind == Kind::List ? deque_among(left, right) : Val());
    for (const Abstract& side : {left.only(kind), inplace && op == Op::Add ? right : right.only(kind)}) {
      const Abstract elements = elements_of(cx, side);
      add_element(cx, container, kind == Kind::Dict ? items_of(cx, side) : elements, elements);
    }
    result.include(container);
  }
  return result;
}

}  // namespace rushlight::frontend
