// The dicts of a region, whose keys are text. They have cells as those of a whole method do. One that the
// region is given gets its cell when it is first looked into, and is changed only when the kernel has run.

#include "lowering/containers.h"
#include "lowering/lowering.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

constexpr const char* kOtherKinds = "it is not decomposed for these kinds of value";

bool holds_cell(const Operand& operand) {
  return operand.cell >= 0 || std::ranges::any_of(operand.items, holds_cell);
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

}  // namespace

Operand Lowering::opened(const Operand& dict) {
  if (dict.kind != Kind::Dict || dict.input < 0) return dict;
  auto& [entries, cell] = tracer_.given_dicts[dict.input];
  entries = reader_.read_entries(dict.input);
  if (!tracer_.state.cells.contains(cell)) cell = tracer_.make_cell(entries);
  return {.kind = Kind::Dict, .cell = cell};
}

std::optional<Operand> Lowering::evaluate_on_dict(const ir::Node& node, Operands inputs) {
  if (node.op == Op::MakeDict) {
    for (size_t i = 0; i < inputs.size(); i += 2) require(inputs[i].kind == Kind::Str, kOtherKinds);
    return evaluate_on_containers(node, inputs);
  }
  if (inputs.empty()) return std::nullopt;
  if (inputs[0].kind == Kind::Object && inputs[0].text == kWalk) return evaluate_on_walk(node, inputs);
  const std::string name = node.op == Op::Method || node.op == Op::Builtin ? node.get("name").text : "";
  const bool takes_key = node.op == Op::GetItem || node.op == Op::SetItem || node.op == Op::DelItem ||
                         node.op == Op::Contains ||
                         (node.op == Op::Method && is_one_of(name, {"get", "pop", "setdefault"}));
  const bool takes_all =
      node.op == Op::Len || node.op == Op::Truth || node.op == Op::Not ||
      (node.op == Op::Builtin && is_one_of(name, {"walk", "dict", "list"})) ||
      (node.op == Op::Method && is_one_of(name, {"keys", "values", "items", "copy", "update"}));
  if (inputs[0].kind != Kind::Dict || !(takes_key || takes_all)) return std::nullopt;
  require(node.find("keywords") == nullptr && node.find("spread") == nullptr, kOtherKinds);
  require(!takes_key || (inputs.size() > 1 && inputs[1].kind == Kind::Str && inputs[1].opaque == nullptr),
          kOtherKinds);
  require(name != "update" || (inputs.size() == 2 && inputs[1].kind == Kind::Dict), kOtherKinds);
  require(node.op != Op::Method || inputs.size() <= (takes_key          ? 3U
                                                     : name == "update" ? 2U
                                                                        : 1U),
          kOtherKinds);

  const bool is_given = inputs[0].input >= 0;
  inputs[0] = opened(inputs[0]);
  if (name == "update") inputs[1] = opened(inputs[1]);
  const bool stores = node.op == Op::SetItem || name == "setdefault" || name == "update";
  // Ruling out containers rules out a dict that holds itself.
  require(!stores || !holds_cell(name == "update" ? content_of(inputs[1]) : inputs.back()), kOtherKinds);
  // Its cell is then on every later path.
  require(!is_given || !(stores || node.op == Op::DelItem || name == "pop") || is_on_every_path(),
          "it changes a dict that it is given in a branch or a loop");
  if (node.op == Op::Truth || node.op == Op::Not)
    return Operand::of(b_.boolean(content_of(inputs[0]).items.empty() == (node.op == Op::Not)));
  std::optional<Operand> result =
      name == "walk" ? evaluate_on_walk(node, inputs) : evaluate_on_mapping(node, inputs);
  require(result.has_value(), kOtherKinds);
  return result;
}

}  // namespace rushlight::lowering
