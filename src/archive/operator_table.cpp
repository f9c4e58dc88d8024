#include "archive/operator_table.h"

#include <algorithm>
#include <set>

#include "ir/spelling.h"
#include "runtime/operators.h"
#include "runtime/overloads.h"
#include "rushlight/errors.h"

namespace rushlight::archive {
namespace {

/// Parts of the names of the operators that reach files, other processes or the network.
constexpr std::string_view kOutsideWorld[] = {"_file",      "::file",     "::save", "::load",      "c10d",
                                              "symm_mem::", "_dtensor::", "fsdp::", "debugprims::"};

template <class Visit>
void for_each_operator(const ir::Module& module, const Visit& visit) {
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op != ir::Op::Operator) return;
      if (std::ranges::any_of(kOutsideWorld, [&](std::string_view part) {
            return node.operator_name.find(part) != std::string::npos;
          })) {
        throw ArchiveError(
            "the program uses " + ir::printable(node.operator_name) +
            ", and no operator in a file may touch the file system, the network or another process" +
            (node.location ? "\n" + ir::format_traceback(*node.location) : ""));
      }
      visit(node);
    });
  }
}

}  // namespace

std::vector<std::string> operator_schemas(const ir::Module& module) {
  std::set<std::string> schemas;
  for_each_operator(module, [&](const ir::Node& node) {
    for (std::string& schema : runtime::schemas_of(node)) schemas.insert(std::move(schema));
  });
  return {schemas.begin(), schemas.end()};
}

void check_operators(const ir::Module& module, const std::vector<std::string>& schemas) {
  std::set<std::string> names;
  for_each_operator(module, [&](const ir::Node& node) { names.insert(node.operator_name); });
  std::string problems;
  for (const std::string& name : names) {
    if (!runtime::summarize_operator(name, {.spread = true}))
      problems += (problems.empty() ? "" : ", ") + name;
  }
  if (!problems.empty()) {
    throw ArchiveError("the program needs operators that are not registered: " + problems +
                       ". Import or load the library that defines them first");
  }
  for (const std::string& schema : schemas) {
    if (const auto drift = runtime::schema_drift(schema)) problems += "\n  " + ir::printable(*drift);
  }
  if (!problems.empty())
    throw ArchiveError("the program was saved for operators that differ from this torch's:" + problems);
}

}  // namespace rushlight::archive
