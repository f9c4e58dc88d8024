#include "archive/operator_table.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "aten/overloads.h"
#include "ir/spelling.h"
#include "rushlight/errors.h"
#include "values/call_summary.h"

namespace rushlight::archive {
namespace {

/// Whether it reaches files, other processes or the network. For a library's own, the name is all there is.
bool reaches_outside(std::string_view qualified) {
  constexpr std::string_view kLibraries[] = {"c10d", "symm_mem",    "_dtensor",
                                             "fsdp", "device_mesh", "debugprims"};
  constexpr std::string_view kNames[] = {"save", "load", "system", "popen", "exec", "spawn"};
  constexpr std::string_view kWords[] = {"file", "files", "url", "socket", "subprocess"};
  const std::string_view library = qualified.substr(0, qualified.find("::"));
  std::string name(qualified.substr(library.size() + 2));
  name.resize(std::min(name.find('.'), name.size()));
  const std::string words = "_" + name + "_";
  return std::ranges::any_of(kLibraries,
                             [&](auto part) { return library.find(part) != std::string::npos; }) ||
         std::ranges::count(kNames, name) > 0 || std::ranges::any_of(kWords, [&](std::string_view word) {
           return words.find("_" + std::string(word) + "_") != std::string::npos;
         });
}

template <class Visit>
void for_each_operator(const ir::Module& module, const Visit& visit) {
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op != ir::Op::Operator) return;
      if (reaches_outside(node.operator_name)) {
        throw ArchiveError(
            "the program uses " + ir::printable(node.operator_name) +
            ", and no operator in a file may touch the file system, the network or another process" +
            (node.location ? "\n" + ir::format_traceback(*node.location) : ""));
      }
      visit(node);
    });
  }
}

/// Finds the operators that every call of some method reaches, and that cannot give what the program says.
/// Elsewhere, such a node may stand on a path that only raises, as eager does there.
class TypeChecker {
 public:
  explicit TypeChecker(const ir::Module& module) {
    for (const ir::Function& function : module.functions) unchecked_[function.name] = function.body;
    for (const ir::Method& method : module.methods) pending_.push_back(method.function);
  }

  void run() {
    while (!pending_.empty()) {
      const auto entry = unchecked_.extract(pending_.back());
      pending_.pop_back();
      if (entry) check(*entry.mapped());
    }
  }

 private:
  void check(const ir::Region& body) {
    for (const ir::Node* node : body.nodes) {
      if (node->op == ir::Op::Call) pending_.push_back(node->get("callee").text);
      if (node->op == ir::Op::Operator) check(*node);
      bool may_return = false;
      for (const ir::Region* inner : node->regions)
        ir::walk(*inner, [&](const ir::Node& each) { may_return |= each.op == ir::Op::Return; });
      if (may_return) return;
    }
  }

  static void check(const ir::Node& node) {
    runtime::CallShape call{.keywords = ir::names_in(node, "keywords"),
                            .spread = node.find("spread") != nullptr,
                            .method = node.flag("method")};
    if (const ir::Literal* overload = node.find("overload")) call.overload = overload->text;
    std::string given;
    for (const ir::Value* input : node.inputs) {
      if (input->type.never()) return;
      call.arguments.push_back(input->type);
      given += (given.empty() ? "" : ", ") + input->type.str();
    }
    const ir::Type declared = node.output()->type;
    const std::optional<runtime::CallSummary> summary = runtime::summarize_operator(node.operator_name, call);
    const ir::Type result = summary ? summary->result : declared;
    if (declared.never() || declared == ir::Type::any() || declared.may_be(result)) return;
    throw ArchiveError("its program is ill-formed: " + ir::printable(node.operator_name) +
                       (result.never() ? " cannot take (" + given + ")"
                                       : " gives " + result.str() + " where " + declared.str() + " belongs"));
  }

  std::unordered_map<std::string_view, const ir::Region*> unchecked_;
  std::vector<std::string_view> pending_;
};

}  // namespace

std::vector<std::string> operator_schemas(const ir::Module& module) {
  std::set<std::string> schemas;
  for_each_operator(module, [&](const ir::Node& node) {
    for (std::string& schema : runtime::schemas_of(node)) schemas.insert(std::move(schema));
  });
  TypeChecker(module).run();
  return {schemas.begin(), schemas.end()};
}

int version_for(const ir::Module& module) {
  constexpr std::string_view kOfVersion2[] = {"rushlight::dequantize", "rushlight::round_rows",
                                              "rushlight::round_to_half", "rushlight::round_to_steps"};
  int version = 1;
  for_each_operator(module, [&](const ir::Node& node) {
    if (std::ranges::count(kOfVersion2, node.operator_name) > 0) version = 2;
  });
  return version;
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
  TypeChecker(module).run();
}

}  // namespace rushlight::archive
