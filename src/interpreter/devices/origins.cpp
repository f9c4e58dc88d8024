#include "interpreter/devices/origins.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "aten/signature.h"
#include "interpreter/devices/contents.h"
#include "ir/places.h"
#include "ir/spelling.h"
#include "operators/table.h"

namespace rushlight::runtime::placement {
namespace {

using ir::Op;
using operators::Placement;
using Sources = std::vector<const ir::Value*>;

constexpr size_t kMostOrigins = 3;

std::string place_of(const ir::Node& node) {
  if (node.location == nullptr) return "";
  return ir::in_submodule(*node.location) + " at " + ir::describe_line(ir::authors_line(*node.location));
}

std::string result_of(const ir::Node& node) {
  return "the result of " + describe_operation(node) + place_of(node);
}

size_t position_in(const std::vector<ir::Value*>& values, const ir::Value& value) {
  return std::ranges::find(values, &value) - values.begin();
}

Placement placement_of(const ir::Node& node) { return operators::row_of(node).placement; }

/// The input that names the device of an operator's result, or null.
const ir::Value* device_argument(const ir::Node& node) {
  const std::vector<std::string> keywords = names_in(node, "keywords");
  if (const auto named = std::ranges::find(keywords, "device"); named != keywords.end()) {
    const ir::Value* given = node.inputs.end()[named - keywords.end()];
    return given->type.is(Kind::None) ? nullptr : given;
  }
  const bool moves = placement_of(node) == Placement::SecondArgument && node.inputs.size() > 1 &&
                     node.inputs[1]->type.may_be(Kind::Device | Kind::Str | Kind::Int) &&
                     !node.inputs[1]->type.may_be(Kind::Tensor);
  return moves ? node.inputs[1] : nullptr;
}

bool makes_from_nothing(const ir::Node& node) {
  const std::vector<Signature>* signatures = find_operator(node.operator_name);
  const bool factory = placement_of(node) == Placement::Default ||
                       (signatures != nullptr && std::ranges::any_of(*signatures, &Signature::factory));
  return factory && (node.inputs.empty() || !node.inputs[0]->type.may_be(Kind::Tensor));
}

/// Follows a tensor back to what chose its device: an argument, an attribute, a factory or a move.
class Search {
 public:
  Search(const Invocation& invocation, c10::Device device) : invocation_(invocation), device_(device) {
    for (const ir::Function& function : invocation.module.functions) {
      ir::walk(*function.body, [&](const ir::Node& node) { survey(function, node); });
    }
  }

  /// Several where paths join, since the IR does not tell which was taken.
  std::vector<std::string> run(const ir::Value& start) {
    pending_.push_back({&start, false});
    while (!pending_.empty() && found_.size() < kMostOrigins) {
      const ir::Value& value = *pending_.back().value;
      pending_.pop_back();
      if (value.type.may_be(kMayHoldTensors) && seen_.insert(&value).second) visit(value);
    }
    return found_;
  }

 private:
  struct Step {
    const ir::Value* value;
    /// It is another path to a join, and not another operand of an operation.
    bool alternative;
  };

  void survey(const ir::Function& function, const ir::Node& node) {
    const auto flow = [&](const std::vector<ir::Value*>& from, const std::vector<ir::Value*>& to) {
      for (size_t index = 0; index < std::min(from.size(), to.size()); ++index)
        incoming_[to[index]].push_back(from[index]);
    };
    if (node.op == Op::Exit) flow(node.inputs, node.target->outputs);
    if (node.op == Op::Loop) flow(node.inputs, node.regions[0]->parameters);
    if (node.op == Op::Repeat) flow(node.inputs, node.target->regions[0]->parameters);
    if (node.op == Op::Return) returns_[function.name].push_back(&node);
    if (node.op == Op::Call || node.op == Op::Closure)
      flow(node.inputs, invocation_.module.find_function(node.get("callee").text)->body->parameters);
    const bool stores = node.op == Op::Method || node.op == Op::SetItem || node.op == Op::SetAttr;
    if (stores && node.inputs.size() > 1 && !node.inputs[0]->type.is(Kind::Tensor))
      incoming_[node.inputs[0]].push_back(node.inputs.back());
  }

  void push(const auto& values, bool alternative) {
    for (const ir::Value* value : std::views::reverse(values)) pending_.push_back({value, alternative});
  }

  void accept(std::string origin) {
    if (std::ranges::find(found_, origin) == found_.end()) found_.push_back(std::move(origin));
    while (!pending_.empty() && !pending_.back().alternative) pending_.pop_back();
  }

  bool is_on_device(const Value& holder) const {
    bool found = false;
    for_each_part(holder, [&](const Value& part) {
      found = found || (part.is(Kind::Tensor) && part.as_tensor().device() == device_);
    });
    return found;
  }

  void visit(const ir::Value& value) {
    push(incoming_[&value], true);
    const ir::Node* node = value.node;
    if (node == nullptr) {
      if (value.region == invocation_.entry.body) visit_parameter(value);
    } else if (node->op == Op::Load) {
      const auto slot = static_cast<size_t>(node->get("slot").integer);
      if (slot < invocation_.state.size() && is_on_device(invocation_.state[slot]))
        accept("attribute '" + ir::printable(invocation_.module.slots[slot].name) + "'");
    } else if (node->op == Op::Call) {
      for (const ir::Node* exit : returns_[node->get("callee").text])
        pending_.push_back({exit->inputs[position_in(node->outputs, value)], true});
    } else if (node->regions.empty() && operators::row_of(*node).result != operators::Result::Sizes) {
      if (node->op == Op::Operator) return visit_operator(*node);
      push(node->inputs, false);
    }
  }

  void visit_parameter(const ir::Value& value) {
    const std::vector<ir::Method>& methods = invocation_.module.methods;
    const auto method = std::ranges::find(methods, invocation_.entry.name, &ir::Method::function);
    if (method == methods.end() || method->parameters.size() != invocation_.arguments.size()) return;
    const size_t index = position_in(value.region->parameters, value);
    if (is_on_device(invocation_.arguments[index]))
      accept("argument '" + ir::printable(method->parameters[index].name) + "'");
  }

  void visit_operator(const ir::Node& node) {
    const std::string type = c10::Device(device_.type()).str();
    if (const ir::Value* given = device_argument(node)) {
      const bool fixed =
          given->node != nullptr && given->node->op == Op::Constant && !given->type.is(Kind::Int);
      if (!fixed || given->node->get("value").text.starts_with(type)) accept(result_of(node));
    } else if (placement_of(node) == Placement::OwnName) {
      if (operators::aten_name(node.kind()) == type) accept(result_of(node));
    } else if (makes_from_nothing(node)) {
      if (device_.is_cpu()) accept(result_of(node) + ", which was given no device");
    } else if (placement_of(node) == Placement::SecondArgument && node.inputs.size() > 1 &&
               node.inputs[1]->type.is(Kind::Tensor)) {
      pending_.push_back({node.inputs[1], false});
    } else {
      push(node.inputs, false);
    }
  }

  const Invocation& invocation_;
  c10::Device device_;
  /// What jumps and calls hand to a value, and what is stored into a container.
  std::unordered_map<const ir::Value*, Sources> incoming_;
  std::unordered_map<std::string, std::vector<const ir::Node*>> returns_;
  std::vector<Step> pending_;
  std::unordered_set<const ir::Value*> seen_;
  std::vector<std::string> found_;
};

}  // namespace

std::string describe_operation(const ir::Node& node) {
  const std::string_view kind = node.kind();
  return "`" + ir::printable(std::string(kind.substr(kind.rfind(':') + 1))) + "`";
}

std::string describe_origin(const Invocation& invocation, const Placed& tensor) {
  std::string origins;
  for (const std::string& origin : Search(invocation, tensor.device).run(*tensor.source))
    origins += (origins.empty() ? "" : ", or ") + origin;
  const ir::Node* maker = tensor.source->node;
  const bool computed =
      maker != nullptr && (maker->op == Op::Operator || ir::is_binary_arithmetic(maker->op));
  if (origins.empty()) return maker != nullptr ? result_of(*maker) : "a function's argument";
  if (!computed || origins.starts_with(result_of(*maker))) return origins;
  return result_of(*maker) + ", which comes from " + origins;
}

}  // namespace rushlight::runtime::placement
