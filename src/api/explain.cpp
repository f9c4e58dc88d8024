#include "api/explain.h"

#include <set>

#include "ir/places.h"
#include "ir/spelling.h"

namespace rushlight::api {
namespace {

std::string describe_with_path(const ir::Location& innermost) {
  const ir::Location& line = ir::authors_line(innermost);
  return ir::printable(line.file) + ":" + std::to_string(line.line) + ir::in_submodule(innermost);
}

}  // namespace

std::string explain_assumptions(const runtime::Program& program,
                                std::span<const std::string> further_assumptions) {
  std::vector<std::string> lines;
  for (const ir::Method& method : program.source().methods) {
    // A converted file has every method of every submodule, and they would bury the rest.
    if (method.name.find('.') != std::string::npos) continue;
    for (const ir::Parameter& parameter : method.parameters) {
      if (ir::Type::any().within(parameter.type)) continue;
      lines.push_back("argument '" + ir::printable(parameter.name) + "' of " + ir::printable(method.name) +
                      " is " + parameter.type.str());
    }
  }
  for (const ir::Function& function : program.optimized().functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op != ir::Op::Refuse) return;
      lines.push_back((node.location ? describe_with_path(*node.location) : "a branch") +
                      (node.flag("traced") ? ": " : " is not reached: ") +
                      ir::printable(node.get("reason").text));
    });
  }
  for (const std::string& assumption : further_assumptions) lines.push_back(ir::printable(assumption));

  std::string text = lines.empty() ? "Assumptions: none\n" : "Assumptions:\n";
  std::set<std::string_view> seen;
  for (const std::string& line : lines) {
    if (seen.insert(line).second) text += "  " + line + "\n";
  }
  return text + "\n";
}

}  // namespace rushlight::api
