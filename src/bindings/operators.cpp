// What the run time tells the compiler about calls, so that tests can hold it against what calls do.

#include "values/call_summary.h"

#include <pybind11/stl.h>

#include "aten/overloads.h"
#include "bindings/bindings.h"
#include "interpreter/library.h"
#include "jit/program.h"
#include "operators/describe.h"

namespace rushlight::bindings {
namespace {

using Names = std::vector<std::string>;

Names kinds_in(ir::Type type) {
  Names names;
  for (int kind = 0; kind < ir::kKindCount; ++kind) {
    if (type.may_be(static_cast<ir::Kind>(kind)))
      names.emplace_back(ir::kind_name(static_cast<ir::Kind>(kind)));
  }
  return names;
}

py::object summarize(const std::string& kind, const std::string& name, const Names& types, Names keywords,
                     bool method) {
  runtime::CallShape call{.keywords = std::move(keywords), .method = method};
  for (const std::string& type : types) call.arguments.push_back(ir::Type::parse(type).value());
  const std::optional<runtime::CallSummary> summary =
      kind == "py::builtin"   ? runtime::summarize_builtin(name, call)
      : kind == "py::method"  ? runtime::summarize_method(name, call)
      : kind == "py::getattr" ? runtime::summarize_attribute(name, call.arguments.at(0))
                              : runtime::summarize_operator(kind, call);
  if (!summary) return py::none();
  std::vector<Names> items;
  for (const ir::Type item : summary->items) items.push_back(kinds_in(item));
  return py::dict(py::arg("result") = kinds_in(summary->result),
                  py::arg("element") = kinds_in(summary->element), py::arg("items") = items,
                  py::arg("writes") = (summary->effects & ir::kWrites) != 0);
}

Names schemas(const runtime::Program& program) {
  Names all;
  for (const ir::Function& function : program.source().functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op != ir::Op::Operator) return;
      for (std::string& schema : runtime::schemas_of(node)) all.push_back(std::move(schema));
    });
  }
  return all;
}

}  // namespace

void bind_operators(py::module_& module) {
  module.def("summarize", summarize, py::arg("kind"), py::arg("name"), py::arg("types"), py::arg("keywords"),
             py::arg("method"));
  module.def("operator_rows", operators::describe_operators);
  module.def("attribute_rows", operators::describe_attributes);
  module.def("schemas", schemas, py::arg("program"));
  module.def("schema_drift", runtime::schema_drift, py::arg("schema"));
}

}  // namespace rushlight::bindings
