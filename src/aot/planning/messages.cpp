#include "aot/planning/messages.h"

#include "ir/places.h"

namespace rushlight::aot {
namespace {

using ir::Op;
using kernel::Status;

/// Text that is formatted at run time has "..." for what it is given.
std::string text_of(const ir::Value& value) {
  const ir::Node* node = value.node;
  if (node == nullptr) return "...";
  if (node->op == Op::Add) return text_of(*node->inputs[0]) + text_of(*node->inputs[1]);
  if (node->op == Op::MakeTuple) return node->inputs.empty() ? "" : text_of(*node->inputs[0]);
  if (node->op == Op::Method && node->get("name").text == "format") return text_of(*node->inputs[0]);
  if (node->op != Op::Constant) return "...";
  const ir::Literal& literal = node->get("value");
  if (literal.kind == ir::Kind::Tuple && literal.items.empty()) return "";
  const ir::Literal& first = literal.kind == ir::Kind::Tuple ? literal.items[0] : literal;
  return first.kind == ir::Kind::Str ? first.text : first.str();
}

std::string exception_of(const ir::Node& raise) {
  const ir::Node* made = raise.inputs[0]->node;
  if (made == nullptr || made->op != Op::MakeObject) return "the program raises an exception";
  const std::vector<std::string> fields = ir::names_in(*made, "fields");
  const size_t place = std::ranges::find(fields, "args") - fields.begin();
  const std::string text = place < fields.size() ? text_of(*made->inputs[place]) : "";
  return made->get("class").text + (text.empty() ? "" : ": " + text);
}

/// With a colon, or empty for a node that is no operation.
std::string operation_of(const ir::Node* node) {
  if (node == nullptr || ir::is_terminator(node->op) || !node->regions.empty()) return "";
  const bool is_named = node->op == Op::Builtin || node->op == Op::Method || node->op == Op::GetAttr;
  return (is_named ? node->get("name").text : std::string(node->kind())) + ": ";
}

/// Some nodes that passes have made have none, so it is that of the node around them.
const ir::Location* location_of(const ir::Node* node) {
  while (node != nullptr && node->location == nullptr) node = node->parent->owner;
  return node != nullptr ? node->location.get() : nullptr;
}

}  // namespace

std::string cause_of(const lowering::Site& site) {
  if (site.means == lowering::Site::Means::OutOfRoom)
    return "what it makes has outgrown the library's capacity";
  if (site.means == lowering::Site::Means::NotFinite)
    return "a value is NaN or infinite, and the library leaves out its products with the zeros of a constant";
  switch (site.status) {
    case Status::BadIndex:
      return "an index or a key is out of range";
    case Status::BadSize:
      return "the sizes do not fit";
    case Status::BadValue:
      return "a value is outside what it takes";
    case Status::DivisionByZero:
      return "it divides by zero";
    case Status::Overflow:
      return "a number is out of range";
    case Status::Raised:
      if (site.node->op == Op::Refuse) return site.node->get("reason").text;
      return site.node->op == Op::Raise ? exception_of(*site.node) : "it raises an exception";
    default:
      return "the library has no code for these values";
  }
}

std::string message_at(const ir::Node* node, const std::string& cause) {
  const ir::Location* location = location_of(node);
  return (location != nullptr ? ir::describe_place(*location) + ": " : "") + operation_of(node) + cause;
}

std::string message_for(const lowering::Site& site) { return message_at(site.node, cause_of(site)); }

std::string refusal_at(const std::string& method, const ir::Node* node, const std::string& cause) {
  const ir::Location* location = location_of(node);
  return "cannot build " + method + ": " + operation_of(node) + cause +
         (location != nullptr ? "\n" + ir::format_traceback(*location) : "");
}

}  // namespace rushlight::aot
