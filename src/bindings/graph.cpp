// Read-only views of the IR for Python. What needs the state or the example, they ask of their
// `_graphs.context.Context`.

#include <pybind11/stl.h>

#include "api/explain.h"
#include "bindings/bindings.h"
#include "bindings/values.h"
#include "ir/opaque.h"
#include "ir/python_code.h"
#include "ir/python_expressions.h"
#include "ir/spelling.h"
#include "ir/text.h"
#include "passes/pipeline.h"

namespace rushlight::bindings {
namespace {

using ProgramRef = std::shared_ptr<runtime::Program>;

/// A part of a module, with what keeps that module alive.
template <class Part>
struct View {
  std::shared_ptr<const ir::Module> module;
  py::object context;
  const Part* part;

  template <class Other>
  View<Other> to(const Other* other) const {
    return {module, context, other};
  }

  template <class Others>
  auto to_each(const Others& others) const {
    std::vector<decltype(to(others.front()))> views;
    views.reserve(others.size());
    for (const auto* other : others) views.push_back(to(other));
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

/// That of the method `name`, or else of the first.
Graph graph_of(const ProgramRef& program, const py::object& context, const std::string& name) {
  const ir::Module& module = program->source();
  if (module.methods.empty()) throw py::value_error("the program has no methods");
  const ir::Method* method = module.find_method(name);
  return {{program, &module},
          context,
          module.find_function((method != nullptr ? *method : module.methods.front()).function)};
}

/// For each method, each parameter's name, passing, type, and default as Python spells it.
py::dict signatures(const runtime::Program& program) {
  py::dict methods;
  for (const ir::Method& method : program.source().methods) {
    py::list parameters;
    for (const ir::Parameter& parameter : method.parameters) {
      const auto& fallback = parameter.default_value;
      parameters.append(
          py::make_tuple(parameter.name, static_cast<int>(parameter.passing), parameter.type.str(),
                         fallback ? std::optional(ir::python_literal(*fallback)) : std::nullopt));
    }
    methods[py::str(method.name)] = parameters;
  }
  return methods;
}

std::map<std::string, int> count_operators(const runtime::Program& program) {
  std::map<std::string, int> counts;
  for (const ir::Function& function : program.source().functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op == ir::Op::Operator || ir::is_opaque(node)) ++counts[ir::shown_kind(node)];
    });
  }
  return counts;
}

/// Without what the run time does to the program only for its own speed.
ProgramRef inlined_copy(const runtime::Program& program) {
  std::unique_ptr<ir::Module> module = program.source().clone();
  passes::optimize(*module);
  return std::make_shared<runtime::Program>(std::move(module));
}

std::vector<std::vector<Node>> fused_regions(const ProgramRef& program, const py::object& context) {
  const Node any{{program, &program->optimized()}, context, nullptr};
  std::vector<std::vector<Node>> regions;
  for (const auto& region : program->fused_regions()) regions.push_back(any.to_each(region));
  return regions;
}

std::vector<Node> find_nodes(const Graph& graph, const std::optional<std::string>& kind) {
  std::vector<Node> found;
  ir::walk(*graph.part->body, [&](const ir::Node& node) {
    if (node.parent->owner != nullptr && ir::is_assumption(*node.parent->owner)) return;
    if (!kind || ir::shown_kind(node) == *kind) found.push_back(graph.to(&node));
  });
  return found;
}

std::vector<Value> graph_outputs(const Graph& graph) {
  const ir::Node& last = *graph.part->body->terminator();
  return last.op == ir::Op::Return ? graph.to_each(last.inputs) : std::vector<Value>();
}

py::object to_python(const ir::Literal& literal) {
  return literal.kind == ir::Kind::Unbound ? py::object(py::str("Unbound"))
                                           : Converter().to_python(runtime::Value::of_literal(literal));
}

/// Those of the method that the graph is, by name.
py::dict defaults_of(const Graph& graph) {
  py::dict defaults;
  for (const ir::Method& method : graph.module->methods) {
    if (method.function != graph.part->name) continue;
    for (const ir::Parameter& parameter : method.parameters) {
      if (parameter.default_value) defaults[py::str(parameter.name)] = to_python(*parameter.default_value);
    }
  }
  return defaults;
}

/// The graph of a method of the same program, and the name and type of each of its parameters.
py::tuple method_named(const Graph& graph, const std::string& name) {
  const ir::Method* method = graph.module->find_method(name);
  if (method == nullptr) throw py::key_error(name);
  py::dict types;
  for (const ir::Parameter& parameter : method->parameters)
    types[py::str(parameter.name)] = parameter.type.str();
  return py::make_tuple(graph.to(graph.module->find_function(method->function)), types);
}

py::dict written_attributes(const Node& node) {
  py::dict attributes;
  for (const auto& [name, value] : node.part->attributes) attributes[py::str(name)] = to_python(value);
  if (node.part->op == ir::Op::Load || node.part->op == ir::Op::Store)
    attributes["name"] = node.module->slots[node.part->get("slot").integer].name;
  return attributes;
}

py::object shown_attributes(const Node& node) {
  if (ir::is_opaque(*node.part)) return node.context.attr("settings")(node);
  if (ir::is_assumption(*node.part)) return py::dict(py::arg("is") = ir::assumed_truth(*node.part));
  return written_attributes(node);
}

std::vector<Value> shown_inputs(const Node& node) {
  if (!ir::is_opaque(*node.part)) return node.to_each(node.part->inputs);
  const ir::OpaqueInputs inputs(*node.part);
  return node.to_each(std::span(inputs.arguments.data(), inputs.arguments.size() + inputs.state.size()));
}

std::optional<Graph> callee_of(const Node& node) {
  if (node.part->op != ir::Op::Call && node.part->op != ir::Op::Closure) return std::nullopt;
  return node.to(node.module->find_function(node.part->get("callee").text));
}

/// Also escapes the characters that reorder or hide text, which the IR's own spelling keeps.
py::object for_terminal(const std::string& text) {
  return py::module_::import("rushlight._common.text").attr("printable_lines")(text);
}

std::string describe_node(const Node& node) {
  const ir::LocationRef& location = node.part->location;
  return ir::printable("<Node " + ir::shown_kind(*node.part) +
                       (location ? " at " + location->file + ":" + std::to_string(location->line) : "") +
                       ">");
}

/// "float32[2, 3]", or else nothing.
std::string tensor_type(const Value& value) {
  if (!value.part->type.may_be(ir::Kind::Tensor)) return "";
  return value.context.attr("tensor_type")(value).cast<std::string>();
}

std::string describe_value(const Value& value) {
  const std::string tensor = tensor_type(value);
  return "<Value %" +
         (value.part->name.empty() ? std::to_string(value.part->id) : ir::printable(value.part->name)) +
         ": " + (tensor.empty() ? value.part->type.str() : tensor) + ">";
}

py::object class_named(const Node& node, const std::string& name) {
  const auto type = node.module->find_class(name);
  if (type == nullptr) throw py::key_error(name);
  return py::make_tuple(ir::kFormNames.at(static_cast<size_t>(type->form)), type->bases, type->fields,
                        to_python(type->value));
}

py::object isolate(const Node& node) {
  if (!ir::is_opaque(*node.part)) throw py::value_error("the node is not opaque");
  passes::Isolated isolated = passes::extract_opaque(*node.module, *node.part);
  return py::make_tuple(std::make_shared<runtime::Program>(std::move(isolated.module)), isolated.inputs,
                        isolated.slots);
}

void bind_value(py::module_& module) {
  bind_view<ir::Value>(module, "Value", "An output of a node, or a parameter of a graph or block.")
      .def(
          "type", [](const Value& value) { return value.part->type.str(); },
          "The kinds that it may have, such as 'None|Tensor'.")
      .def(
          "dtype", [](const Value& value) { return value.context.attr("dtype")(value); },
          "A tensor's dtype for the example, or None where that is not known.")
      .def(
          "shape", [](const Value& value) { return value.context.attr("shape")(value); },
          "A tensor's sizes for the example, or None where they are not known. A size that varies is None.")
      .def(
          "name", [](const Value& value) { return value.part->name; },
          "The Python variable, or ''. Not unique.")
      .def(
          "node",
          [](const Value& value) {
            return value.part->node != nullptr ? std::optional(value.to(value.part->node)) : std::nullopt;
          },
          "None for a parameter.")
      .def("__repr__", [](const Value& value) { return for_terminal(describe_value(value)); });
}

void bind_node(py::module_& module) {
  bind_view<ir::Node>(module, "Node", "One operation.")
      .def(
          "kind", [](const Node& node) { return ir::shown_kind(*node.part); },
          "Such as 'aten::tanh', 'core::if' or 'opaque::Quantizer'.")
      .def("inputs", shown_inputs)
      .def("outputs", [](const Node& node) { return node.to_each(node.part->outputs); })
      .def("attributes", shown_attributes)
      .def("blocks",
           [](const Node& node) {
             return ir::is_assumption(*node.part) ? std::vector<Block>() : node.to_each(node.part->regions);
           })
      .def("callee", callee_of,
           "The body of an opaque node, the graph that a call or closure names, or None.")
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
      .def("__repr__", [](const Node& node) { return for_terminal(describe_node(node)); })
      // As ops.def has them.
      .def("_inputs", [](const Node& node) { return node.to_each(node.part->inputs); })
      .def("_blocks", [](const Node& node) { return node.to_each(node.part->regions); })
      .def("_kind", [](const Node& node) { return std::string(node.part->kind()); })
      .def("_attributes", written_attributes)
      .def("_target",
           [](const Node& node) {
             return node.part->target != nullptr ? std::optional(node.to(node.part->target)) : std::nullopt;
           })
      .def("_writes", [](const Node& node) { return (node.part->effects & ir::kWrites) != 0; })
      .def("_in_library",
           [](const Node& node) { return node.part->location && node.part->location->library; })
      .def("_class", class_named)
      .def("_isolate", isolate);
}

}  // namespace

void bind_graph(py::module_& module) {
  bind_value(module);
  bind_node(module);

  bind_view<ir::Region>(module, "Block", "An arm of a branch, or the body of a loop.")
      .def("inputs", [](const Block& block) { return block.to_each(block.part->parameters); })
      .def("nodes", [](const Block& block) { return block.to_each(block.part->nodes); });

  bind_view<ir::Function>(module, "Graph", "One function of a program.")
      .def("name", [](const Graph& graph) { return graph.part->name; })
      .def("inputs", [](const Graph& graph) { return graph.to_each(graph.part->body->parameters); })
      .def("outputs", graph_outputs, "What its last node returns.")
      .def(
          "nodes", [](const Graph& graph) { return graph.to_each(graph.part->body->nodes); },
          "The outermost nodes, in order.")
      .def("find_nodes", find_nodes, py::arg("kind") = py::none(),
           "The nodes at any depth, of one kind or of all.")
      .def(
          "draw", [](const Graph& graph, const py::object& path) { graph.context.attr("draw")(graph, path); },
          py::arg("path"),
          "Draws it with Graphviz, in the format that the suffix names: .svg, .png, .pdf, .dot.")
      .def("_repr_svg_", [](const Graph& graph) { return graph.context.attr("svg")(graph); })
      .def("_defaults", defaults_of)
      .def("_method", method_named)
      .def("_function",
           [](const Graph& graph, const std::string& name) {
             const ir::Function* function = graph.module->find_function(name);
             return function != nullptr ? std::optional(graph.to(function)) : std::nullopt;
           })
      .def("__repr__", [](const Graph& graph) {
        return for_terminal(ir::print(*graph.module, *graph.part,
                                      [&](const ir::Value& value) { return tensor_type(graph.to(&value)); }));
      });

  module.def("graph", graph_of, py::arg("program"), py::arg("context"), py::arg("method") = "forward");
  module.def("signatures", signatures, py::arg("program"));
  module.def("count_operators", count_operators, py::arg("program"));
  module.def("inline", inlined_copy, py::arg("program"));
  module.def("fused_regions", fused_regions, py::arg("program"), py::arg("context"));
  module.def("code", [](const ProgramRef& program, bool has_self) {
    return ir::python_code(program->source(), has_self ? "self." : "");
  });
  module.def("explain_assumptions",
             [](const ProgramRef& program, const std::vector<std::string>& assumptions) {
               return api::explain_assumptions(*program, assumptions);
             });
}

}  // namespace rushlight::bindings
