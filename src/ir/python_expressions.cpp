#include "ir/python_expressions.h"

#include <algorithm>
#include <ranges>

#include "ir/spelling.h"

namespace rushlight::ir {
namespace {

/// Past this many nodes, an expression is easier to read as several statements.
constexpr size_t kLargestExpression = 6;

std::string join(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (&item == items.data() ? "" : ", ") + item;
  return text;
}

std::string tuple_of(const std::vector<std::string>& items) {
  return "(" + join(items) + (items.size() == 1 ? ",)" : ")");
}

std::string slice_of(std::vector<std::string> parts) {
  std::ranges::replace(parts, std::string("None"), std::string());
  return parts[0] + ":" + parts[1] + (parts[2].empty() ? "" : ":" + parts[2]);
}

template <class Items, class Spell>
std::vector<std::string> spell_each(const Items& items, const Spell& spell) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const auto& item : items) texts.push_back(spell(item));
  return texts;
}

std::string literal_subscript(const Literal& index) {
  return index.kind == Kind::Slice ? slice_of(spell_each(index.items, python_literal))
                                   : python_literal(index);
}

std::string name_of(const Node& node, std::string_view attribute = "name") {
  return printable(node.get(attribute).text);
}

/// `i + 1` for an int parameter, which means the same wherever it is written.
bool steps_counter(const Node& node) {
  if (node.op != Op::Add || node.inputs[0]->node != nullptr || !node.inputs[0]->type.is(Kind::Int) ||
      node.flag("inplace"))
    return false;
  return node.inputs[1]->node != nullptr && node.inputs[1]->node->op == Op::Constant;
}

}  // namespace

std::string python_identifier(std::string_view name) {
  std::string result = name.empty() || is_digit(name[0]) ? "_" : "";
  for (const char character : name) {
    if (is_word_character(character) || (character & 0x80) != 0) {
      result += character;
    } else if (!result.ends_with('_')) {
      result += '_';
    }
  }
  return printable(result);
}

std::string python_literal(const Literal& literal) {
  switch (literal.kind) {
    case Kind::Ellipsis:
      return "...";
    case Kind::Device:
      return "torch.device(" + quote(literal.text) + ")";
    case Kind::Dtype:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return "torch." + printable(literal.text);
    case Kind::Tuple:
      return tuple_of(spell_each(literal.items, python_literal));
    default:
      return literal.str();
  }
}

struct PythonExpressions::Infix {
  Op op;
  std::string_view operator_name;
  std::string_view symbol;
  Precedence precedence;
};

const PythonExpressions::Infix* PythonExpressions::find_infix(const Node& node) {
  using enum Precedence;
  static constexpr Infix kTable[] = {{Op::Add, "aten::add", "+", Sum},
                                     {Op::Sub, "aten::sub", "-", Sum},
                                     {Op::Mul, "aten::mul", "*", Product},
                                     {Op::TrueDiv, "aten::div", "/", Product},
                                     {Op::FloorDiv, "", "//", Product},
                                     {Op::Mod, "", "%", Product},
                                     {Op::Pow, "aten::pow", "**", Power},
                                     {Op::MatMul, "aten::matmul", "@", Product},
                                     {Op::LShift, "", "<<", Shift},
                                     {Op::RShift, "", ">>", Shift},
                                     {Op::BitAnd, "", "&", And},
                                     {Op::BitOr, "", "|", Or},
                                     {Op::BitXor, "", "^", Xor},
                                     {Op::Eq, "aten::eq", "==", Comparison},
                                     {Op::Ne, "aten::ne", "!=", Comparison},
                                     {Op::Lt, "aten::lt", "<", Comparison},
                                     {Op::Le, "aten::le", "<=", Comparison},
                                     {Op::Gt, "aten::gt", ">", Comparison},
                                     {Op::Ge, "aten::ge", ">=", Comparison},
                                     {Op::Is, "", "is", Comparison}};
  const bool plain =
      node.inputs.size() == 2 && node.find("keywords") == nullptr && node.find("spread") == nullptr;
  const auto* found = std::ranges::find_if(kTable, [&](const Infix& infix) {
    return infix.op == node.op || (plain && infix.operator_name == node.kind());
  });
  return found == std::end(kTable) ? nullptr : found;
}

PythonExpressions::PythonExpressions(const Module& module, const Function& function, std::string_view owner,
                                     const std::unordered_set<int64_t>& stored_slots)
    : module_(module), owner_(owner), stored_slots_(stored_slots) {
  walk(*function.body, [&](const Node& node) {
    for (const Value* input : node.inputs) ++use_counts_[input];
    const bool unchanging = node.op == Op::Load && !stored_slots_.contains(node.get("slot").integer);
    const bool fixed = node.op == Op::Constant || node.op == Op::Undefined || node.op == Op::Handle;
    if (unchanging || fixed || steps_counter(node)) nested_.insert(&node);
  });
  nest(*function.body);
}

/// A result is nested in its only user when that keeps the order of evaluation.
void PythonExpressions::nest(const Region& region) {
  std::vector<std::pair<const Node*, size_t>> statements;
  for (const Node* node : region.nodes) {
    if (is_nested(*node)) continue;
    for (const Region* inner : node->regions) nest(*inner);
    size_t size = 1;
    for (const Value* input : std::views::reverse(node->inputs)) {
      if (statements.empty() || input->node != statements.back().first) continue;
      const Node& source = *input->node;
      const bool simple = source.regions.empty() && source.outputs.size() == 1 && source.op != Op::Unpack &&
                          !source.flag("inplace");
      const bool nameless = input->name.empty() || node->target != nullptr;
      if (!simple || !nameless || use_count(input) != 1 ||
          (size + statements.back().second > kLargestExpression && node->inputs.size() > 1))
        break;
      if (statements.back().second > 2 * kLargestExpression) break;
      size += statements.back().second;
      nested_.insert(&source);
      statements.pop_back();
    }
    statements.emplace_back(node, size);
  }
}

const std::string& PythonExpressions::variable(const Value* value) {
  std::string& name = variables_[value];
  const std::string hint = value->name.empty() ? "" : python_identifier(value->name);
  while (name.empty()) {
    const int count = name_counts_[hint]++;
    const std::string candidate = count == 0 && !hint.empty() ? hint : hint + "_" + std::to_string(count);
    if (candidate == hint || name_counts_.try_emplace(candidate, 1).second) name = candidate;
  }
  return name;
}

std::string PythonExpressions::negation(const Value* value) {
  const Node* node = value->node;
  if (node != nullptr && is_nested(*node) && node->op == Op::Not) return operand(node->inputs[0]);
  if (node != nullptr && is_nested(*node) && node->op == Op::Is)
    return binary(node->inputs[0], "is not", node->inputs[1], Precedence::Comparison).text;
  return "not " + spell(value, Precedence::Not);
}

std::string PythonExpressions::operands(std::span<Value* const> values) {
  return join(spell_each(values, [&](const Value* value) { return operand(value); }));
}

std::string PythonExpressions::spell(const Value* value, Precedence least) {
  if (value->node == nullptr || !is_nested(*value->node)) return variable(value);
  const Spelling spelling = spell(*value->node);
  return spelling.precedence < least ? "(" + spelling.text + ")" : spelling.text;
}

PythonExpressions::Spelling PythonExpressions::binary(const Value* left, std::string_view symbol,
                                                      const Value* right, Precedence precedence) {
  const auto tighter = static_cast<Precedence>(static_cast<int>(precedence) + 1);
  const bool associates = precedence != Precedence::Comparison && precedence != Precedence::Power;
  std::string text = spell(left, associates ? precedence : tighter);
  text.append(" ").append(symbol).append(" ");
  return {text + spell(right, tighter), precedence};
}

PythonExpressions::Spelling PythonExpressions::spell(const Node& node) {
  const std::vector<Value*>& in = node.inputs;
  if (const Infix* infix = find_infix(node))
    return binary(in[0], std::string(infix->symbol) + (node.flag("inplace") ? "=" : ""), in[1],
                  infix->precedence);
  switch (node.op) {
    case Op::Constant: {
      std::string text = python_literal(node.get("value"));
      const Precedence precedence = text.starts_with('-') ? Precedence::Unary : Precedence::Atom;
      return {std::move(text), precedence};
    }
    case Op::Undefined:
      return {"undefined"};
    case Op::Handle:
      return {name_of(node, "class")};
    case Op::Load:
      return {slot(node)};
    case Op::Store:
      return {slot(node) + " = " + operand(in[0])};
    case Op::Call:
      return {python_identifier(node.get("callee").text) + arguments(node, 0)};
    case Op::Closure: {
      const std::string callee = python_identifier(node.get("callee").text);
      return {in.empty() ? callee : "partial(" + callee + ", " + operands(in) + ")"};
    }
    case Op::Apply:
      return {atom(in[0]) + arguments(node, 1)};
    case Op::Method:
      return {atom(in[0]) + "." + name_of(node) + arguments(node, 1)};
    case Op::Builtin:
      return {name_of(node) + arguments(node, 0)};
    case Op::Operator: {
      const size_t colons = node.operator_name.find("::");
      const std::string space = node.operator_name.substr(0, colons);
      const std::string name = node.operator_name.substr(colons + 2);
      if (node.flag("method")) return {atom(in[0]) + "." + name + arguments(node, 1)};
      return {(space == "aten" ? "torch." : "torch.ops." + space + ".") + name + arguments(node, 0)};
    }
    case Op::MakeTuple:
    case Op::MakeList:
    case Op::MakeDict:
    case Op::MakeSet:
    case Op::MakeObject:
      return {container(node)};
    case Op::Neg:
      return {"-" + spell(in[0], Precedence::Unary), Precedence::Unary};
    case Op::Pos:
      return {"+" + spell(in[0], Precedence::Unary), Precedence::Unary};
    case Op::Invert:
      return {"~" + spell(in[0], Precedence::Unary), Precedence::Unary};
    case Op::Not:
      return {negation(in[0]), Precedence::Not};
    case Op::Contains:
      return binary(in[1], "in", in[0], Precedence::Comparison);
    case Op::Truth:
      return {"bool" + arguments(node, 0)};
    case Op::IsKind:
      return {"isinstance(" + operand(in[0]) + ", " + name_of(node, "type") + ")"};
    case Op::IsClass:
      return {"isinstance(" + operand(in[0]) + ", " +
              tuple_of(spell_each(node.get("classes").items,
                                  [](const Literal& name) { return printable(name.text); })) +
              ")"};
    case Op::GetItem:
      return {atom(in[0]) + "[" + subscript(in[1]) + "]"};
    case Op::SetItem:
      return {atom(in[0]) + "[" + subscript(in[1]) + "] = " + operand(in[2])};
    case Op::DelItem:
      return {"del " + atom(in[0]) + "[" + subscript(in[1]) + "]"};
    case Op::Unpack:
      return {operand(in[0])};
    case Op::GetAttr:
      return {atom(in[0]) + "." + name_of(node)};
    case Op::SetAttr:
      return {atom(in[0]) + "." + name_of(node) + " = " + operand(in[1])};
    case Op::HasAttr:
      return {"hasattr(" + operand(in[0]) + ", " + node.get("name").str() + ")"};
    default:
      return {std::string(node.kind().substr(node.kind().find("::") + 2)) + arguments(node, 0)};
  }
}

std::string PythonExpressions::arguments(const Node& node, size_t first) {
  std::vector<std::string> texts =
      spell_each(std::span(node.inputs).subspan(first), [&](const Value* value) { return operand(value); });
  const auto prefix = [&](size_t input, const std::string& text) {
    if (input >= first && input < node.inputs.size()) texts[input - first].insert(0, text);
  };
  if (const Literal* spread = node.find("spread")) {
    for (const Literal& position : spread->items) prefix(position.integer, "*");
  }
  if (const Literal* keywords = node.find(node.op == Op::MakeObject ? "fields" : "keywords")) {
    size_t input = node.inputs.size() - keywords->items.size();
    for (const Literal& keyword : keywords->items) prefix(input++, printable(keyword.text) + "=");
  }
  return "(" + join(texts) + ")";
}

std::string PythonExpressions::container(const Node& node) {
  const std::string type = node.find("class") != nullptr ? name_of(node, "class") : "";
  if (node.op == Op::MakeObject && node.get("fields") == Literal::of_tuple({Literal::of_str("args")})) {
    const std::string items = operand(node.inputs[0]);
    if (items.ends_with(",)")) return type + items.substr(0, items.size() - 2) + ")";
    return items.starts_with('(') ? type + items : type + "(*" + items + ")";
  }
  if (node.op == Op::MakeObject || (node.op == Op::MakeTuple && !type.empty()))
    return type + arguments(node, 0);
  const std::vector<std::string> items =
      spell_each(node.inputs, [&](const Value* value) { return operand(value); });
  std::string text;
  if (node.op == Op::MakeTuple) {
    text = tuple_of(items);
  } else if (node.op == Op::MakeList) {
    text = "[" + join(items) + "]";
  } else if (node.op == Op::MakeSet) {
    text = items.empty() ? "set()" : "{" + join(items) + "}";
  } else {
    std::vector<std::string> pairs;
    for (size_t index = 0; index < items.size(); index += 2)
      pairs.push_back(items[index] + ": " + items[index + 1]);
    text = "{" + join(pairs) + "}";
  }
  return type.empty() ? text : type + "(" + text + ")";
}

std::string PythonExpressions::subscript(const Value* index, bool outermost) {
  const Node* node = index->node;
  if (node == nullptr || !is_nested(*node)) return operand(index);
  if (node->op == Op::MakeSlice)
    return slice_of(spell_each(node->inputs, [&](const Value* part) { return operand(part); }));
  if (node->op == Op::MakeTuple && outermost && node->inputs.size() > 1) {
    return join(spell_each(node->inputs, [&](const Value* item) { return subscript(item, false); }));
  }
  if (node->op != Op::Constant) return operand(index);
  const Literal& literal = node->get("value");
  return literal.kind == Kind::Tuple && outermost && literal.items.size() > 1
             ? join(spell_each(literal.items, literal_subscript))
             : literal_subscript(literal);
}

/// "layers.0.weight" is `self.layers[0].weight`.
std::string PythonExpressions::slot(const Node& node) const {
  const std::string path = owner_ + printable(module_.slots[node.get("slot").integer].name);
  std::string text;
  for (size_t begin = 0; begin <= path.size();) {
    const std::string part = path.substr(begin, path.find('.', begin) - begin);
    const bool numbered = !part.empty() && std::ranges::all_of(part, is_digit);
    text += numbered ? "[" + part + "]" : (begin == 0 ? "" : ".") + part;
    begin += part.size() + 1;
  }
  return text;
}

}  // namespace rushlight::ir
