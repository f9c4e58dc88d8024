#include "ir/opaque.h"

#include <set>

namespace rushlight::ir {

std::string shown_kind(const Node& node) {
  if (is_opaque(node)) return "opaque::" + node.get("opaque").text;
  return std::string(is_assumption(node) ? "core::assume" : node.kind());
}

OpaqueInputs::OpaqueInputs(const Node& node) {
  const std::span inputs(node.inputs);
  const size_t named = node.get("names").items.size();
  settings = inputs.last(node.get("keywords").items.size());
  captures = inputs.first(inputs.size() - named - settings.size());
  arguments = inputs.subspan(captures.size(), node.get("arguments").integer);
  state = inputs.subspan(captures.size() + arguments.size(), named - arguments.size());
}

std::vector<std::string> opaque_names(const Module& module) {
  std::set<std::string> names;
  for (const Function& function : module.functions) {
    walk(*function.body, [&](const Node& node) {
      if (is_opaque(node)) names.insert(node.get("opaque").text);
    });
  }
  return {names.begin(), names.end()};
}

}  // namespace rushlight::ir
