#include "interpreter/devices/mismatch.h"

#include <ATen/core/Tensor.h>

#include <algorithm>

#include "aten/signature.h"
#include "operators/table.h"
#include "values/python.h"

namespace rushlight::runtime::placement {
namespace {

using ir::Op;
using Names = std::initializer_list<std::string_view>;

/// What may differ from the device of the other tensors.
enum class Leeway : uint8_t {
  None,
  /// A CPU tensor with no dimensions.
  CpuScalar,
  /// Any CPU tensor.
  Cpu,
  /// A tensor with no dimensions, on any device.
  Scalar,
};

/// A run-time value, and the nearest that the IR comes to naming it.
struct Argument {
  const Value* value;
  const ir::Value* source;
};

bool is_among(std::string_view name, Names names) { return std::ranges::find(names, name) != names.end(); }

bool crosses_devices(const ir::Node& node) {
  const operators::Placement placement = operators::row_of(node).placement;
  return placement == operators::Placement::Apart || placement == operators::Placement::SecondArgument;
}

Leeway leeway_of(const Signature& signature, const Parameter& parameter) {
  const operators::Row row = operators::row_of_qualified(signature.name);
  const bool in_place = operators::is_in_place(signature.name);
  if (parameter.is_out || (in_place && &parameter == signature.parameters.data())) return Leeway::None;
  if (is_among(parameter.name, {"start", "value", "values"})) return Leeway::Scalar;
  // Only kernels that go element by element take a CPU scalar.
  if (parameter.takes == Takes::Tensors
          ? !row.has(operators::kListTakesCpuScalars)
          : parameter.takes == Takes::Tensor && is_among(parameter.name, {"index", "indices", "target"}))
    return Leeway::None;
  const bool read_by_host = is_among(parameter.name, {"batch_sizes", "lengths", "input_lengths",
                                                      "target_lengths", "tensor_indices_or_sections"}) ||
                            (parameter.name == "targets" && row.has(operators::kTargetsOnHost));
  return read_by_host || parameter.takes == Takes::OptionalTensors ? Leeway::Cpu : Leeway::CpuScalar;
}

std::vector<Argument> items_in(const Argument& sequence) {
  const std::vector<Value>& items = sequence.value->as_sequence().items;
  const ir::Node* maker = sequence.source->node;
  const bool spelled_out = maker != nullptr && (maker->op == Op::MakeTuple || maker->op == Op::MakeList) &&
                           maker->inputs.size() == items.size();
  std::vector<Argument> found;
  found.reserve(items.size());
  for (const Value& item : items)
    found.push_back({&item, spelled_out ? maker->inputs[found.size()] : sequence.source});
  return found;
}

/// The tensors of one operation, taken in turn.
class Operands {
 public:
  std::optional<Mismatch> mismatch;

  void add(const Argument& argument, Leeway leeway) {
    if (argument.value->is(kSequence)) {
      for (const Argument& item : items_in(argument)) {
        if (item.value->is(Kind::Tensor)) add(item, leeway);
      }
    }
    if (mismatch || !argument.value->is(Kind::Tensor)) return;
    const at::Tensor& tensor = argument.value->as_tensor();
    if (leeway == Leeway::Scalar && tensor.dim() == 0) return;
    const Placed placed{argument.source, tensor.device()};
    if (placed.device.is_cpu() &&
        (leeway == Leeway::Cpu || (leeway == Leeway::CpuScalar && tensor.dim() == 0)))
      return;
    if (!first_) first_ = placed;
    if (first_->device != placed.device) mismatch = {*first_, placed};
  }

  /// Gives whether any of them is a tensor that picks elements.
  bool add_indices(const Argument& index) {
    bool picks = false;
    for (const Argument& item : index.value->is(kSequence) ? items_in(index) : std::vector{index}) {
      if (!item.value->is(Kind::Tensor) || item.value->as_tensor().dim() == 0) continue;
      add(item, Leeway::Cpu);
      picks = true;
    }
    return picks;
  }

  void add_call(const ir::Node& node, const std::vector<Argument>& inputs) {
    const std::vector<Signature>* signatures = find_operator(node.operator_name);
    if (signatures == nullptr || crosses_devices(node)) return;
    const std::vector<Argument> arguments = spread_out(node, inputs);
    std::vector<Form> seen;
    seen.reserve(arguments.size());
    for (const Argument& argument : arguments) seen.push_back(form_of(*argument.value));
    Spelling spelling{.keywords = names_in(node, "keywords"), .method = node.flag("method")};
    if (const ir::Literal* overload = node.find("overload")) spelling.overload = overload->text;
    const std::optional<Binding> binding = choose(*signatures, spelling, seen);
    if (!binding) return;
    for (size_t index = 0; index < binding->sources.size(); ++index) {
      const Parameter& parameter = binding->signature->parameters[index];
      const Binding::Source& source = binding->sources[index];
      // A tensor that stands for a number is read on its own device.
      if (parameter.takes != Takes::Tensor && parameter.takes != Takes::Tensors &&
          parameter.takes != Takes::OptionalTensors)
        continue;
      for (const Argument& argument : std::span(arguments).subspan(source.first, source.count))
        add(argument, leeway_of(*binding->signature, parameter));
    }
  }

 private:
  static std::vector<Argument> spread_out(const ir::Node& node, const std::vector<Argument>& inputs) {
    const ir::Literal* spread = node.find("spread");
    std::vector<Argument> arguments;
    for (int64_t index = 0; const Argument& input : inputs) {
      const bool stands_for_items = spread != nullptr && input.value->is(kSequence) &&
                                    std::ranges::count(spread->items, index, &ir::Literal::integer) > 0;
      std::ranges::copy(stands_for_items ? items_in(input) : std::vector{input},
                        std::back_inserter(arguments));
      ++index;
    }
    return arguments;
  }

  std::optional<Placed> first_;
};

}  // namespace

std::optional<Mismatch> find_mismatch(const ir::Node& node, std::span<const Value> inputs) {
  std::vector<Argument> arguments;
  for (const Value& input : inputs) arguments.push_back({&input, node.inputs[arguments.size()]});
  Operands operands;
  if (node.op == Op::Operator) {
    operands.add_call(node, arguments);
  } else if (inputs.size() < 2 || !inputs[0].is(Kind::Tensor)) {
    return std::nullopt;
  } else if (node.op == Op::GetItem || node.op == Op::SetItem) {
    operands.add(arguments[0], Leeway::None);
    // Assigning to a slice is a copy, which may cross devices.
    if (operands.add_indices(arguments[1]) && node.op == Op::SetItem)
      operands.add(arguments[2], Leeway::Scalar);
  } else if (ir::is_binary_arithmetic(node.op) || ir::is_comparison(node.op) || node.op == Op::Contains) {
    operands.add(arguments[0], node.flag("inplace") ? Leeway::None : Leeway::CpuScalar);
    if (inputs[1].is(Kind::Tensor)) operands.add(arguments[1], Leeway::CpuScalar);
  }
  return operands.mismatch;
}

}  // namespace rushlight::runtime::placement
