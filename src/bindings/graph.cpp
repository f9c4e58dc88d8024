// Read-only views of the IR for Python.

#include <pybind11/stl.h>

#include "api/explain.h"
#include "bindings/bindings.h"
#include "bindings/values.h"
#include "ir/python_code.h"
#include "ir/text.h"

namespace rushlight::bindings {
namespace {

using ProgramRef = std::shared_ptr<runtime::Program>;

/// A part of a module, with what keeps that module alive.
template <class Part>
struct View {
  std::shared_ptr<const ir::Module> module;
  const Part* part;

  template <class Other>
  View<Other> to(const Other* other) const {
    return {module, other};
  }

  template <class Other>
  std::vector<View<Other>> to_each(const std::vector<Other*>& others) const {
    std::vector<View<Other>> views;
    views.reserve(others.size());
    for (const Other* other : others) views.push_back(to(other));
    return views;
  }
};
using Graph = View<ir::Function>;
using Block = View<ir::Region>;
using Node = View<ir::Node>;
using Value = View<ir::Value>;

template <class Part>
py::class_<View<Part>> bind_view(py::module_& module, const char* name, const char* doc) {
  return py::class_<View<Part>>(module, name, doc)
      .def(
          "__eq__", [](const View<Part>& a, const View<Part>& b) { return a.part == b.part; },
          py::is_operator())
      .def("__hash__", [](const View<Part>& view) { return std::hash<const Part*>()(view.part); });
}

Graph graph_of(const ProgramRef& program, bool inlined) {
  const ir::Module& module = inlined ? program->optimized() : program->source();
  if (module.methods.empty()) throw py::value_error("the program has no methods");
  const ir::Method* forward = module.find_method("forward");
  return {{program, &module},
          module.find_function((forward != nullptr ? *forward : module.methods.front()).function)};
}

std::vector<Node> find_nodes(const Graph& graph, const std::optional<std::string>& kind) {
  std::vector<Node> found;
  ir::walk(*graph.part->body, [&](const ir::Node& node) {
    if (!kind || node.kind() == *kind) found.push_back(graph.to(&node));
  });
  return found;
}

py::dict node_attributes(const Node& node) {
  py::dict attributes;
  for (const auto& [name, value] : node.part->attributes) {
    attributes[py::str(name)] = value.kind == ir::Kind::Unbound
                                    ? py::object(py::str("Unbound"))
                                    : Converter().to_python(runtime::Value::of_literal(value));
  }
  if (node.part->op == ir::Op::Load || node.part->op == ir::Op::Store)
    attributes["name"] = node.module->slots[node.part->get("slot").integer].name;
  return attributes;
}

std::optional<Graph> callee_of(const Node& node) {
  if (node.part->op != ir::Op::Call && node.part->op != ir::Op::Closure) return std::nullopt;
  return node.to(node.module->find_function(node.part->get("callee").text));
}

std::string describe(const Node& node) {
  const ir::LocationRef& location = node.part->location;
  return "<Node " + std::string(node.part->kind()) +
         (location ? " at " + location->file + ":" + std::to_string(location->line) : "") + ">";
}

}  // namespace

void bind_graph(py::module_& module) {
  bind_view<ir::Value>(module, "Value", "An output of a node, or a parameter of a graph or block.")
      .def(
          "type", [](const Value& value) { return value.part->type.str(); },
          "The kinds that it may have, such as 'None|Tensor'.")
      .def(
          "name", [](const Value& value) { return value.part->name; },
          "The Python variable, or ''. Not unique.")
      .def(
          "node",
          [](const Value& value) {
            return value.part->node != nullptr ? std::optional(value.to(value.part->node)) : std::nullopt;
          },
          "None for a parameter.")
      .def("__repr__", [](const Value& value) {
        return "<Value %" + (value.part->name.empty() ? std::to_string(value.part->id) : value.part->name) +
               ": " + value.part->type.str() + ">";
      });

  bind_view<ir::Node>(module, "Node", "One operation.")
      .def(
          "kind", [](const Node& node) { return node.part->kind(); }, "Such as 'aten::tanh' or 'core::if'.")
      .def("inputs", [](const Node& node) { return node.to_each(node.part->inputs); })
      .def("outputs", [](const Node& node) { return node.to_each(node.part->outputs); })
      .def("attributes", node_attributes)
      .def("blocks", [](const Node& node) { return node.to_each(node.part->regions); })
      .def("callee", callee_of, "The graph that a call or closure names, or None.")
      .def(
          "source",
          [](const Node& node) {
            return node.part->location ? ir::format_traceback(*node.part->location) : "";
          },
          "The Python line that it came from, after the calls that led there.")
      .def(
          "module_path",
          [](const Node& node) { return node.part->location ? node.part->location->module_path : ""; },
          "The dotted path of the submodule that it came from.")
      .def("__repr__", describe);

  bind_view<ir::Region>(module, "Block", "An arm of a branch, or the body of a loop.")
      .def("inputs", [](const Block& block) { return block.to_each(block.part->parameters); })
      .def("nodes", [](const Block& block) { return block.to_each(block.part->nodes); });

  bind_view<ir::Function>(module, "Graph", "One function of a program.")
      .def("name", [](const Graph& graph) { return graph.part->name; })
      .def("inputs", [](const Graph& graph) { return graph.to_each(graph.part->body->parameters); })
      .def(
          "nodes", [](const Graph& graph) { return graph.to_each(graph.part->body->nodes); },
          "The outermost nodes, in order.")
      .def("find_nodes", find_nodes, py::arg("kind") = py::none(),
           "The nodes at any depth, of one kind or of all.")
      .def("__repr__", [](const Graph& graph) { return ir::print(*graph.module, *graph.part); });

  module.def("graph", graph_of, py::arg("program"), py::arg("inlined"));
  module.def("code", [](const ProgramRef& program, bool has_self) {
    return ir::python_code(program->source(), has_self ? "self." : "");
  });
  module.def(
      "explain",
      [](const ProgramRef& program, const std::vector<std::string>& assumptions) {
        return api::explain(*program, assumptions);
      },
      py::call_guard<py::gil_scoped_release>());
}

}  // namespace rushlight::bindings
