#include "ir/graph.h"

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "ir/spelling.h"
#include "ir/utf8.h"

namespace rushlight::ir {
namespace {

/// The source line as a traceback shows it, and the line of carets if they are wanted and known.
std::string format_source(const Location& location, bool with_caret) {
  std::string line = location.text;
  std::ranges::replace(line, '\t', ' ');
  const size_t first = line.find_first_not_of(" \r\n");
  if (first == std::string::npos) return "";
  line.erase(line.find_last_not_of(" \r\n") + 1);
  std::string result = "\n    " + printable(line.substr(first));

  const auto offset = [&](int column) { return std::clamp<size_t>(std::max(column, 0), first, line.size()); };
  const size_t begin = offset(location.column);
  const size_t end = offset(location.end_column);
  if (!with_caret || end <= begin) return result;
  const auto characters = [&](size_t from, size_t to) {
    return count_code_points(std::string_view(line).substr(from, to - from));
  };
  return result + "\n    " + std::string(characters(first, begin), ' ') +
         std::string(characters(begin, end), '^');
}

}  // namespace

std::string format_traceback(const Location& location) {
  std::vector<const Location*> chain;
  for (const Location* frame = &location; frame != nullptr; frame = frame->caller.get())
    chain.push_back(frame);
  std::string text;
  for (const Location* frame : std::views::reverse(chain)) {
    if (!text.empty()) text += '\n';
    text += "  File \"" + printable(frame->file) + "\", line " + std::to_string(frame->line) + ", in " +
            printable(frame->function);
    if (!frame->module_path.empty() && (!frame->caller || frame->caller->module_path != frame->module_path))
      text += " of '" + printable(frame->module_path) + "'";
    text += format_source(*frame, frame == &location);
  }
  return text;
}

const Literal& Node::get(std::string_view attribute) const {
  if (const Literal* value = find(attribute)) return *value;
  throw std::out_of_range(std::string(kind()) + " has no attribute '" + std::string(attribute) + "'");
}

std::vector<std::string> names_in(const Node& node, std::string_view attribute) {
  std::vector<std::string> names;
  if (const Literal* tuple = node.find(attribute)) {
    for (const Literal& name : tuple->items) names.push_back(name.text);
  }
  return names;
}

bool Node::flag(std::string_view attribute) const {
  const Literal* value = find(attribute);
  return value != nullptr && value->integer != 0;
}

void Node::set(std::string_view attribute, Literal value) {
  for (auto& [name, held] : attributes) {
    if (name != attribute) continue;
    held = std::move(value);
    return;
  }
  attributes.emplace_back(attribute, std::move(value));
}

Node* Arena::make_node(Op op, std::vector<Value*> inputs) {
  Node* node = &nodes_.emplace_back();
  node->op = op;
  node->inputs = std::move(inputs);
  node->effects = info(op).effects;
  for (int index = 0; index < info(op).regions; ++index) node->regions.push_back(make_region(node));
  return node;
}

Region* Arena::make_region(Node* owner) { return &regions_.emplace_back(Region{.owner = owner}); }

Value* Arena::add_output(Node* node, Type type) {
  return node->outputs.emplace_back(
      &values_.emplace_back(Value{.type = type, .node = node, .id = value_count()}));
}

Value* Arena::add_parameter(Region* region, Type type) {
  return region->parameters.emplace_back(
      &values_.emplace_back(Value{.type = type, .region = region, .id = value_count()}));
}

}  // namespace rushlight::ir
