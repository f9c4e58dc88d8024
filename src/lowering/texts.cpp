#include "lowering/texts.h"

#include "ir/classes.h"
#include "lowering/merge.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

/// Whether the node makes text of these in a way that cannot fail.
bool only_formats(const ir::Node& node, std::span<const Operand> inputs) {
  const auto is_text = [](const Operand& one) { return one.kind == Kind::Str && one.opaque != kUndefined; };
  if (node.op == Op::Add) return std::ranges::all_of(inputs, is_text);
  if (node.op != Op::Builtin || node.find("keywords") != nullptr || node.find("spread") != nullptr)
    return false;
  const std::string& name = node.get("name").text;
  const bool is_plain_format = name == "format" && inputs.size() == 2 && inputs[1] == Operand::of(Kind::Str);
  if (!is_plain_format && !(name == "str" && inputs.size() == 1)) return false;
  const Operand& value = inputs[0];
  const bool is_size = value.kind == Kind::Tuple && value.is_sequence() &&
                       (value.type == nullptr || value.type == ir::size_class());
  return value.number != nullptr || value.is(Kind::Dtype | Kind::Device) ||
         (is_size && std::ranges::all_of(value.items, &Operand::number));
}

bool makes_text(const ir::Node& node, std::span<const Operand> inputs) {
  if (node.op == Op::Mod) return inputs[0].kind == Kind::Str;
  if (node.op != Op::Builtin && node.op != Op::Method) return false;
  const std::string& name = node.get("name").text;
  if (node.op == Op::Method) return inputs[0].kind == Kind::Str && (name == "format" || name == "join");
  return name == "format" || name == "str" || name == "repr" || name == "type_name";
}

/// For a node that `only_formats`.
Operand text_of(const ir::Node& node, std::span<const Operand> inputs) {
  const Operand& first = inputs[0];
  if (node.op == Op::Add) {
    const char* opaque = first.opaque != nullptr ? first.opaque : inputs[1].opaque;
    if (opaque == nullptr) return Operand::of(Kind::Str, first.text + inputs[1].text);
    if (first.text.empty() && inputs[1].text.empty()) return {.kind = Kind::Str, .opaque = kUnwritten};
  } else if (first.kind == Kind::Int && first.number->is_constant()) {
    return Operand::of(Kind::Str, std::to_string(first.number->hint));
  } else if (first.is(Kind::Dtype | Kind::Device)) {
    return Operand::of(Kind::Str, first.kind == Kind::Dtype ? "torch." + first.text : first.text);
  }
  return {.kind = Kind::Str, .text = "?", .opaque = kUnwritten};
}

}  // namespace

std::optional<Operand> formatted_text(const ir::Node& node, std::span<const Operand> inputs, bool is_whole) {
  const bool is_plain = only_formats(node, inputs);
  if (is_plain && is_whole) return text_of(node, inputs);
  if (is_plain || (is_whole && makes_text(node, inputs)))
    return Operand{.kind = Kind::Str, .opaque = kUnwritten};
  return std::nullopt;
}

}  // namespace rushlight::lowering
