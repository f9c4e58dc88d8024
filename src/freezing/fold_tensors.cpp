#include "freezing/fold_tensors.h"

#include <algorithm>

#include "archive/tensors.h"
#include "freezing/exposure.h"
#include "freezing/freeze.h"
#include "interpreter/evaluate.h"
#include "operators/table.h"
#include "passes/rewriter.h"
#include "values/error.h"

namespace rushlight::freezing {
namespace {

using ir::Kind;
using ir::Op;
using runtime::Value;

/// A result may take this much more memory than its inputs.
constexpr size_t kGrowthAllowance = size_t{1} << 20;

/// A frozen module can still be moved, cast and run under autocast, so only operations whose meaning does
/// not depend on a device, a dtype or autocast are folded.
bool is_foldable(const ir::Node& node) {
  if (node.op == Op::GetAttr || node.op == Op::Operator)
    return operators::row_of(node).has(operators::kFolds) && !may_pass_out(node);
  if (ir::is_binary_arithmetic(node.op)) return node.op != Op::MatMul && !node.flag("inplace");
  return node.op == Op::Neg || node.op == Op::Len || node.op == Op::GetItem || node.op == Op::Unpack ||
         node.op == Op::MakeTuple || node.op == Op::MakeList;
}

/// Whether it is arithmetic or a view, though autocast or another dtype might round it otherwise.
bool is_arithmetic_or_view(const ir::Node& node) {
  using operators::Family;
  if (node.op == Op::MatMul) return !node.flag("inplace");
  const operators::Row row = operators::row_of(node);
  if (node.op != Op::Operator || (node.effects & ir::kWrites) != 0 || may_pass_out(node)) return false;
  if (row.family == Family::View) return row.result == operators::Result::View;
  return row.result == operators::Result::New &&
         (row.family == Family::Pointwise || row.family == Family::Reduction ||
          row.family == Family::Product);
}

/// A number is divided by a tensor through its reciprocal, which autocast widens.
bool may_be_widened(const ir::Node& node) {
  return node.op == Op::Pow || node.op == Op::TrueDiv ||
         operators::row_of(node).autocast == operators::Autocast::Widens;
}

bool has_dtype(std::span<const Value> values, bool (*test)(c10::ScalarType)) {
  return std::ranges::any_of(values, [&](const Value& value) {
    return value.is(Kind::Tensor)
               ? test(value.as_tensor().scalar_type())
               : value.is(Kind::Tuple | Kind::List) && has_dtype(value.as_sequence().items, test);
  });
}

size_t memory_of(std::span<const Value> values) {
  size_t total = 0;
  for (const Value& value : values) {
    if (value.is(Kind::Tensor)) total += value.as_tensor().storage().nbytes();
    if (value.is(Kind::Tuple | Kind::List)) total += memory_of(value.as_sequence().items);
  }
  return total;
}

class TensorPrecomputer {
 public:
  TensorPrecomputer(Snapshot& snapshot, bool ignores_autocast)
      : snapshot_(snapshot),
        ignores_autocast_(ignores_autocast),
        exposed_(find_exposed(*snapshot.module)),
        rewriter_(*snapshot.module) {}

  void run() {
    rebuild(*snapshot_.module, [&](ir::Node& node, ir::Builder& builder) { fold(node, builder); });
    rewriter_.finish();
  }

 private:
  struct Known {
    Value value;
    /// That of a weight that it came from.
    std::string name;
    /// Whether it has floats that casting the module would cast, and floats that it would leave.
    bool is_cast = false;
    bool keeps_dtype = false;
  };

  void fold(ir::Node& node, ir::Builder& builder) {
    if (node.op == Op::Load) {
      const at::Tensor tensor = snapshot_.constant_tensor(node.output());
      if (tensor.defined() && archive::is_plain(tensor) && !tensor.is_complex()) {
        const std::string name = snapshot_.slot_name(node.output());
        const bool keeps_dtype = name.ends_with(kKeepsDtype);
        known_[node.output()] = {Value::of_tensor(tensor),
                                 name.substr(0, name.size() - (keeps_dtype ? kKeepsDtype.size() : 0)),
                                 tensor.is_floating_point() && !keeps_dtype, keeps_dtype};
      }
    }
    if (!(is_foldable(node) || (ignores_autocast_ && is_arithmetic_or_view(node))) ||
        std::ranges::any_of(node.outputs, [&](const ir::Value* output) { return exposed_.contains(output); }))
      return;
    std::vector<Value> inputs;
    std::string name;
    bool is_cast = false;
    bool keeps_dtype = false;
    for (const ir::Value* input : node.inputs) {
      if (const auto found = known_.find(input); found != known_.end()) {
        inputs.push_back(found->second.value);
        if (name.empty()) name = found->second.name;
        is_cast |= found->second.is_cast;
        keeps_dtype |= found->second.keeps_dtype;
      } else if (const ir::Literal* literal = passes::constant_of(input);
                 // Casting a module leaves sums of ints as they are.
                 literal != nullptr &&
                 (literal->kind != Kind::Dtype || (node.kind() == "aten::sum" && !is_cast && !keeps_dtype))) {
        inputs.push_back(Value::of_literal(*literal));
      } else {
        return;
      }
    }
    if (name.empty() || (is_cast && keeps_dtype)) return;
    if (!ignores_autocast_ && may_be_widened(node) && has_dtype(inputs, c10::isReducedFloatingType)) return;
    std::vector<Value> outputs;
    try {
      outputs = runtime::evaluate(*snapshot_.module, node, inputs);
    } catch (const runtime::Error&) {
      return;  // It raises when it is reached, as eager does.
    }
    // Floats that come of integers alone have the default dtype of the moment, whatever the module's is.
    if (has_dtype(outputs, c10::isComplexType) ||
        (has_dtype(outputs, c10::isFloatingType) && !has_dtype(inputs, c10::isFloatingType)))
      return;
    if (memory_of(outputs) >
        (memory_of(inputs) * std::max<size_t>(node.outputs.size(), 4)) + kGrowthAllowance)
      return;
    // It is now known not to raise, so it dies with its last use.
    node.effects &= ir::kAllocates;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const bool has_floats = has_dtype({&outputs[index], 1}, c10::isFloatingType);
      record(node.outputs[index], {outputs[index], name, has_floats && is_cast, has_floats && keeps_dtype},
             builder);
    }
  }

  void record(const ir::Value* output, Known known, ir::Builder& builder) {
    if (known.value.is(Kind::Tensor)) {
      const std::string name = known.name + "_folded" + std::string(known.keeps_dtype ? kKeepsDtype : "");
      rewriter_.replace(output, snapshot_.add_constant(builder, name, known.value.as_tensor()));
    } else if (const auto literal = runtime::to_literal(known.value)) {
      rewriter_.replace(output, builder.constant(*literal));
    }
    known_[output] = std::move(known);
  }

  Snapshot& snapshot_;
  bool ignores_autocast_;
  std::unordered_set<const ir::Value*> exposed_;
  passes::Rewriter rewriter_;
  std::unordered_map<const ir::Value*, Known> known_;
};

}  // namespace

void fold_tensors(Snapshot& snapshot, bool ignores_autocast) {
  TensorPrecomputer(snapshot, ignores_autocast).run();
}

}  // namespace rushlight::freezing
