#include "frontend/constructs/numpy_operators.h"

#include <algorithm>

#include "frontend/constructs/calls.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/raising.h"
#include "frontend/state/heap.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

bool may_hold_numpy_float(Context& cx, const Abstract& type, int depth) {
  const auto in_site = [&](Site* site) {
    return site != &cx.knowledge.outside() &&
           may_hold_numpy_float(cx, cx.knowledge.read(*site).element, depth + 1);
  };
  return (type.may_be_numpy && type.kinds.may_be(Kind::Float)) ||
         (depth < kDeepestData && std::ranges::any_of(type.sites, in_site));
}

Val as_unsure(const Val& value) {
  const Staged* staged = as<Staged>(value);
  return staged != nullptr && staged->type.kinds.may_be(ir::kReal) ? with_numpy_flag(*staged, true) : value;
}

struct Leaves {
  /// Of NumPy's numbers, and of Python's where that is known.
  py::list classes;
  bool numpy = false;
  bool others = false;
  bool unsure = false;
};

void look_at(Context& cx, const Val& data, Leaves& leaves, int depth = 0) {
  if ((PyTuple_Check(data.ptr()) || PyList_Check(data.ptr())) && depth < kDeepestData &&
      !cx.knowledge.is_state(data)) {
    for (const Val& item : items_of_tuple(PyTuple_Check(data.ptr()) ? data : content(cx, data)))
      look_at(cx, item, leaves, depth + 1);
  } else if (const Val type = numpy_class(cx, data)) {
    leaves.classes.append(type);
    leaves.numpy = true;
  } else {
    leaves.others = leaves.others || !kinds_of(data).is(ir::kReal);
    leaves.classes.append(class_of(data) ? class_of(data) : py::none());
    if (const Staged* staged = as<Staged>(data))
      leaves.unsure |= may_hold_numpy_float(cx, staged->type, depth);
  }
}

}  // namespace

Val numpy_operator(Context& cx, const Val& function, const Vals& operands) {
  const auto is_marked = [&](const Val& one) {
    return PyFloat_CheckExact(one.ptr()) && numpy_class(cx, one);
  };
  if (std::ranges::none_of(operands,
                           [&](const Val& one) { return token_of(one) != nullptr || is_marked(one); }))
    return {};
  Vals numbers;
  Vals classes;
  bool sure = false;
  for (const Val& operand : operands) {
    const Val type = numpy_class(cx, operand);
    numbers.push_back(as_python_number(cx, operand));
    classes.push_back(type ? type : class_of(operand));
    sure = sure || type;
    if (!kinds_of(numbers.back()).is(ir::kReal)) return {};
  }
  const Arguments arguments = Arguments{numbers}.with_first(function);
  if (!sure) return as_unsure(call_restated(cx, "numpy_operators", "operate_unless_they_differ", arguments));
  for (size_t i = 0; i < operands.size(); ++i) {
    if (classes[i]) continue;
    const Computation narrowed = [&] {
      Vals known_operands = operands;
      known_operands[i] = settle(cx, operands[i]);
      return numpy_operator(cx, function, known_operands);
    };
    const Kind kind = kinds_of(operands[i]).may_be(Kind::Float) ? Kind::Float : Kind::Int;
    return choose(cx, has_kind(cx, operands[i], kind), narrowed, narrowed);
  }
  const auto [dtype, result_class] = unpacked<2>(try_natively(
      cx, [&] { return restated("numpy_operators", "classes_for")(function, tuple_from(classes)); }));
  return as_numpy_number(cx, call_restated(cx, "numpy_operators", "operate", arguments.with_first(dtype)),
                         result_class);
}

void require_same_answer(Context& cx, const Val& value,
                         const std::function<bool(const Val&, const Val&)>& differ) {
  if (!is_staged_numpy_number(value) || numpy_class(cx, value) || cx.frame->code == nullptr ||
      cx.frame->code->file->library)
    return;
  for (const Kind kind : {Kind::Bool, Kind::Int, Kind::Float}) {
    if (!differ(type_for(kind), restated("numpy_operators", "usual_class")(type_for(kind)))) continue;
    branch(cx, has_kind(cx, value, kind), [&] {
      assume_unreached(cx, "this depends on whether the number is NumPy's or Python's, and it may be either",
                       "Convert what NumPy gives with int(), float() or bool()");
    });
    if_alive(cx, {});
  }
}

Arguments with_numpy_dtype(Context& cx, const std::string& name, const Arguments& arguments) {
  const auto is_dtype = [](const auto& keyword) { return text_of(keyword.first) == "dtype"; };
  const bool infers = name == "aten::tensor" || name == "aten::as_tensor" || name == "aten::asarray";
  if (!infers || arguments.positional.size() != 1 || std::ranges::any_of(arguments.keywords, is_dtype))
    return arguments;
  Leaves leaves;
  look_at(cx, arguments.positional[0], leaves);
  const Val dtype =
      leaves.numpy && !leaves.others
          ? try_natively(cx, [&] { return restated("numpy_operators", "dtype_for")(leaves.classes); })
          : py::none();
  Arguments typed = arguments;
  if (!dtype.is_none()) {
    typed.keywords.emplace_back(intern("dtype"), dtype);
  } else if (leaves.unsure) {
    branch(cx, call_restated(cx, "numpy_operators", "holds_float", {{arguments.positional[0]}}), [&] {
      refuse(cx, "this tensor is of doubles if its numbers come from NumPy, which is known only at run time",
             "Pass `dtype`");
    });
    if_alive(cx, {});
  }
  return typed;
}

}  // namespace rushlight::frontend
