#include "frontend/constructs/library_calls.h"

#include <algorithm>
#include <functional>

#include "frontend/constructs/function_values.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/numpy_calls.h"
#include "frontend/constructs/numpy_operators.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/tensor_subclasses.h"
#include "frontend/control/emit.h"
#include "frontend/state/examples.h"
#include "frontend/state/heap.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/types.h"
#include "frontend/values/kinds.h"
#include "interpreter/library.h"

namespace rushlight::frontend {
namespace {

/// A call with its arguments lowered.
struct LoweredCall {
  Inputs inputs;
  Attributes attributes;
  runtime::CallShape shape;
};

LoweredCall lower_call(const Arguments& arguments, const std::function<Val(const Val&)>& stage_one) {
  LoweredCall call;
  std::vector<ir::Literal> spread;
  std::vector<ir::Literal> keywords;
  const auto add = [&](const Val& value) {
    const Val staged = stage_one(value);
    call.inputs.push_back(as<Staged>(staged)->value);
    call.shape.arguments.push_back(as<Staged>(staged)->type.kinds);
  };
  for (const Val& value : arguments.positional) {
    const Spread* items = as<Spread>(value);
    if (items != nullptr) spread.push_back(ir::Literal::of_int(std::ssize(call.inputs)));
    add(items != nullptr ? items->value : value);
  }
  for (const auto& [name, value] : arguments.keywords) {
    add(value);
    call.shape.keywords.push_back(text_of(name));
    keywords.push_back(ir::Literal::of_str(text_of(name)));
  }
  call.shape.spread = !spread.empty();
  if (!keywords.empty()) call.attributes.emplace_back("keywords", ir::Literal::of_tuple(std::move(keywords)));
  if (!spread.empty()) call.attributes.emplace_back("spread", ir::Literal::of_tuple(std::move(spread)));
  return call;
}

Abstract type_of_summary(Context& cx, const runtime::CallSummary& summary) {
  Knowledge& knowledge = cx.knowledge;
  Abstract type = knowledge.from_outside(summary.result.without(Kind::Tuple | Kind::List));
  const Abstract element = knowledge.from_outside(summary.element);
  if (summary.result.may_be(Kind::List)) type.include(container_of(cx, Kind::List, element));
  if (!summary.result.may_be(Kind::Tuple)) return type;
  std::vector<Abstract> items;
  for (const ir::Type item : summary.items) items.push_back(knowledge.from_outside(item));
  type.include(items.empty() ? knowledge.tuple_of_many(element) : knowledge.tuple_of(items));
  return type;
}

const Val& default_generator() {
  // Never freed, and guarded by the GIL, as `known` is.
  static const Val* generator = nullptr;
  if (generator == nullptr) generator = new Val(py::module_::import("torch").attr("default_generator"));
  return *generator;
}

/// A `torch.Generator` of the Python heap is state from the moment that something draws from it.
void keep_generators_as_state(Context& cx, const Val& value) {
  const Staged* staged = as<Staged>(value);
  bool marked = false;
  for (const Val& one : staged != nullptr ? staged->type.handles : Vals{value})
    marked |= has_type(one, type_of(default_generator())) && cx.knowledge.mark_state(one);
  if (marked) throw Restart{.can_wait = true};
}

Val stage_for_operator(Context& cx, const OperatorName& callee, const Val& given) {
  const Val value = settle(cx, given);
  keep_generators_as_state(cx, value);
  require_no_instances_inside(cx, value);
  if (PyType_Check(value.ptr())) {
    const Val dtype = known().objects.attr("dtype_for")(value);
    if (!dtype.is_none()) return stage(cx, dtype, Lowering::Argument);
  }
  const bool foreign = token_of(value) == nullptr && kinds_of(value) == Kind::Object &&
                       !PyRange_Check(value.ptr()) && known().objects.attr("plain_scalar")(value).is_none();
  if (foreign) {
    refuse(cx, callee.name + " is given " + describe(value) + ", which exists only in Python",
           "Pass tensors, numbers, strings, dtypes, devices or lists of them");
  }
  return stage(cx, value, Lowering::Argument);
}

Val emit_library_call(Context& cx, ir::Op op, const std::string& name, const Arguments& arguments,
                      const std::optional<Abstract>& result) {
  // A container keeps what it is given, so an IntEnum's member must not turn into its number.
  const bool keeps = op == ir::Op::Method && kinds_of(arguments.positional[0]).may_be(ir::kMutable);
  const bool of_generator = name.starts_with("generator.");
  LoweredCall call = lower_call(arguments, [&](const Val& value) {
    if (of_generator) keep_generators_as_state(cx, settle(cx, value));
    return keeps && as<Staged>(value) != nullptr ? value : stage(cx, value, Lowering::Copy);
  });
  const std::optional<runtime::CallSummary> summary = op == ir::Op::Method
                                                          ? runtime::summarize_method(name, call.shape)
                                                          : runtime::summarize_builtin(name, call.shape);
  if (!summary) {
    refuse(cx, "`" + name + "` cannot be compiled for values that are known only at run time",
           "Use tensor operations, or call it on constants only");
  }
  call.attributes.emplace_back("name", ir::Literal::of_str(name));
  const Abstract type = result ? *result
                        : of_generator && summary->result == Kind::Object
                            ? type_of_example(cx, default_generator())
                            : type_of_summary(cx, *summary);
  return emit(cx, op, std::move(call.inputs), type, summary->effects, std::move(call.attributes));
}

/// How many numbers the operator hands to the function that is its last argument.
size_t callback_arity(const std::string& name) {
  return name == "aten::apply_" ? 1 : name == "aten::map_" ? 2 : name == "aten::map2_" ? 3 : 0;
}

/// `torch.nn.functional` hands these `torch.backends.cudnn.enabled`. They ignore it, and read the flag
/// themselves, so a read at run time would only stand in the way of fusion.
bool ends_with_unused_flag(const std::string& name, const Arguments& arguments) {
  constexpr size_t kWithoutStatistics = 6, kWithStatistics = 9;
  const size_t count = name == "aten::layer_norm" || name == "aten::group_norm"      ? kWithoutStatistics
                       : name == "aten::batch_norm" || name == "aten::instance_norm" ? kWithStatistics
                                                                                     : 0;
  return count > 0 && arguments.positional.size() == count &&
         kinds_of(arguments.positional.back()) == Kind::Bool;
}

std::string describe_unknown(const Val& value) {
  if (const Closure* closure = as<Closure>(value))
    return "the function `" + closure->code->name + "`, which the compiled code defines";
  if (as<Generator>(value) != nullptr) return "an iterator that the compiled code makes";
  if (kinds_of(value) == Kind::Tensor) return "a tensor";
  const Val type = class_of(value);
  if (token_of(value) == nullptr) return "a " + name_of_type(type) + " that holds run-time values";
  return (type ? "a " + name_of_type(type) : "a value") + " that is known only at run time";
}

}  // namespace

Val call_operator(Context& cx, const OperatorName& callee, const Arguments& arguments) {
  if (Val tensor = tensor_from_arrays(cx, callee, arguments)) return tensor;
  Arguments given = with_numpy_dtype(cx, callee.name, arguments);
  if (ends_with_unused_flag(callee.name, given)) given.positional.back() = py::bool_(true);
  if (const size_t arity = callback_arity(callee.name);
      arity > 0 && given.positional.size() + given.keywords.size() == arity + 1) {
    Val& function = given.keywords.empty() ? given.positional.back() : given.keywords.back().second;
    function = make_elementwise_function(cx, function, arity);
  }
  LoweredCall call =
      lower_call(given, [&](const Val& value) { return stage_for_operator(cx, callee, value); });
  call.shape.method = callee.method;
  const std::optional<runtime::CallSummary> summary = runtime::summarize_operator(callee.name, call.shape);
  if (!summary) {
    refuse(cx,
           "`" + callee.name.substr(callee.name.find("::") + 2) +
               "` is implemented in torch's Python binding, and is no operator",
           "Call it outside the compiled code, or use an operator that does the same");
  }
  if (callee.method) call.attributes.emplace_back("method", ir::Literal::of_bool(true));
  if (!callee.overload.empty())
    call.attributes.emplace_back("overload", ir::Literal::of_str(callee.overload));
  ir::Node* node =
      emit_node(cx, ir::Op::Operator, std::move(call.inputs), summary->effects, std::move(call.attributes));
  node->operator_name = callee.name;
  return result_of(cx, node, type_of_summary(cx, *summary));
}

Val call_builtin(Context& cx, const std::string& name, const Arguments& arguments,
                 const std::optional<Abstract>& result) {
  return emit_library_call(cx, ir::Op::Builtin, name, arguments, result);
}

Val call_library_method(Context& cx, const std::string& name, const Arguments& arguments,
                        const std::optional<Abstract>& result) {
  return emit_library_call(cx, ir::Op::Method, name, arguments, result);
}

Arguments split_at_spread(Context& cx, const Arguments& arguments) {
  const Vals& all = arguments.positional;
  const auto spread = std::ranges::find_if(all, is_spread);
  return {{tuple_from({all.begin(), spread}), join_items(cx, {spread, all.end()})}, arguments.keywords};
}

std::optional<Abstract> builtin_attribute_type(Context& cx, const std::string& name, ir::Type receiver) {
  const std::optional<runtime::CallSummary> summary = runtime::summarize_attribute(name, receiver);
  if (!summary || summary->result.never()) return std::nullopt;
  return type_of_summary(cx, *summary);
}

void require_builtin(Context& cx, const Val& callee, const std::string& name, const Arguments& arguments) {
  if (runtime::summarize_builtin(name, {.spread = true})) return;
  for (const Val& value : arguments.values()) {
    if (is_concrete(cx, value)) continue;
    refuse(cx,
           describe(callee) + " can run only when compiling, and here it is given " + describe_unknown(value),
           "Use tensor operations, or call it on constants only");
  }
  refuse(cx, describe(callee) + " looks at what exists only while Python runs the code",
         "Call it outside the compiled code and pass its result in");
}

}  // namespace rushlight::frontend
