#include "passes/fold_constants.h"

#include <algorithm>
#include <unordered_map>

#include "ir/builder.h"
#include "passes/literal_arithmetic.h"
#include "passes/rewriter.h"

namespace rushlight::passes {
namespace {

using ir::Kind;
using ir::Literal;
using ir::Op;

/// A literal holds its items by value, so tuples of tuples could double at each step.
constexpr size_t kLargestLiteral = 256;

size_t weight(const Literal& literal) {
  size_t total = 1;
  for (const Literal& item : literal.items) total += weight(item);
  return total;
}

class ConstantPropagator {
 public:
  explicit ConstantPropagator(ir::Module& module) : module_(module), rewriter_(module) {}

  bool run() {
    for (const ir::Function& function : module_.functions) fold(*function.body);
    return rewriter_.finish();
  }

 private:
  /// `condition`, unless null, is known to be `holds` throughout the region.
  void fold(ir::Region& region, const ir::Value* condition = nullptr, bool holds = false) {
    std::vector<const ir::Value*> learned;
    const auto learn = [&](const ir::Value* value, bool truth) {
      if (conditions_.emplace(value, truth).second) learned.push_back(value);
    };
    if (condition != nullptr) learn(condition, holds);
    for (ir::Node* node : std::exchange(region.nodes, {})) {
      rewriter_.update(*node);
      ir::Builder builder(module_.arena, &region, node->location);
      if (node->op == Op::Exit) exits_[node->target].push_back(node);
      if (!node->regions.empty()) {
        fold_regions(*node, builder);
        if (const auto arm = only_arm_that_continues(*node)) learn(node->inputs[0], *arm == 0);
      } else if (fold_away(*node, builder)) {
        continue;
      }
      region.nodes.push_back(node);
    }
    for (const ir::Value* value : learned) conditions_.erase(value);
  }

  void fold_regions(ir::Node& node, ir::Builder& builder) {
    if (node.op == Op::If) decide(node);
    for (ir::Region* inner : node.regions)
      fold(*inner, node.op == Op::If ? node.inputs[0] : nullptr, inner == node.regions[0]);
    for (size_t index = 0; index < node.outputs.size(); ++index) merge(node, index, builder);
  }

  void decide(ir::Node& branch) {
    const Literal* literal = constant_of(branch.inputs[0]);
    const auto known = conditions_.find(branch.inputs[0]);
    if (literal == nullptr && known == conditions_.end()) return;
    const bool holds = literal != nullptr ? literal->integer != 0 : known->second;
    branch.op = Op::Block;
    branch.inputs.clear();
    branch.regions = {branch.regions[holds ? 0 : 1]};
    rewriter_.note_change();
  }

  std::optional<size_t> only_arm_that_continues(const ir::Node& node) {
    if (node.op != Op::If || exits_[&node].size() != 1) return std::nullopt;
    const auto arm = std::ranges::find(node.regions, exits_[&node][0]->parent);
    return arm == node.regions.end() ? std::nullopt : std::optional<size_t>(arm - node.regions.begin());
  }

  /// Narrows an output to what its exits give.
  void merge(ir::Node& node, size_t index, ir::Builder& builder) {
    ir::Type type;
    const Literal* shared = nullptr;
    bool constant = true;
    for (const ir::Node* exit : exits_[&node]) {
      const ir::Value* value = exit->inputs[index];
      if (value->type.never()) continue;
      type = type | value->type;
      const Literal* literal = constant_of(value);
      constant = constant && literal != nullptr && (shared == nullptr || *shared == *literal);
      shared = literal;
    }
    ir::Value* output = node.outputs[index];
    if (output->type.may_be(type) && !output->type.within(type)) {
      output->type = output->type & type;
      rewriter_.note_change();
    }
    if (constant && shared != nullptr) rewriter_.replace(output, builder.constant(*shared));
  }

  /// Whether the node's outputs were all replaced.
  bool fold_away(const ir::Node& node, ir::Builder& builder) {
    if (node.op == Op::Unpack) return unpack(node, builder);
    if (node.outputs.size() != 1) return false;
    ir::Value* result = existing_result(node);
    if (result == nullptr) {
      std::optional<Literal> literal = from_literals(node);
      if (!literal) literal = from_types(node);
      if (!literal) return false;
      result = builder.constant(std::move(*literal));
    }
    rewriter_.replace(node.output(), result);
    return true;
  }

  bool unpack(const ir::Node& node, ir::Builder& builder) {
    if (node.find("star") != nullptr) return false;
    const ir::Value* tuple = node.inputs[0];
    const Literal* literal = constant_of(tuple);
    const size_t count = node.outputs.size();
    const bool spelled = literal != nullptr && literal->kind == Kind::Tuple && literal->items.size() == count;
    if (!spelled && !(is_made_by(tuple, Op::MakeTuple) && tuple->node->inputs.size() == count)) return false;
    for (size_t index = 0; index < count; ++index) {
      rewriter_.replace(node.outputs[index],
                        spelled ? builder.constant(literal->items[index]) : tuple->node->inputs[index]);
    }
    return true;
  }

  /// A value above that the node would only hand on, or null.
  ir::Value* existing_result(const ir::Node& node) const {
    if (node.inputs.empty()) return nullptr;
    ir::Value* first = node.inputs[0];
    if (node.op == Op::Truth && first->type.is(Kind::Bool)) return first;
    if (node.op == Op::Iterate && first->type.is(Kind::Tuple | Kind::List | Kind::Str)) return first;
    if (node.op == Op::Not && is_made_by(first, Op::Not)) return first->node->inputs[0];
    if (!is_made_by(first, Op::MakeTuple)) return nullptr;
    const std::vector<ir::Value*>& items = first->node->inputs;
    if (const Literal* index = node.op == Op::GetItem ? constant_of(node.inputs[1]) : nullptr) {
      const std::optional<size_t> position = item_position(*index, items.size());
      return position ? items[*position] : nullptr;
    }
    if (const Literal* name = node.op == Op::GetAttr ? first->node->find("class") : nullptr) {
      const std::vector<std::string>& fields = module_.find_class(name->text)->fields;
      const auto field = std::ranges::find(fields, node.get("name").text);
      if (field != fields.end() && fields.size() == items.size()) return items[field - fields.begin()];
    }
    return nullptr;
  }

  static std::optional<Literal> from_literals(const ir::Node& node) {
    if (!std::ranges::all_of(node.inputs, constant_of)) return std::nullopt;
    std::vector<const Literal*> operands;
    operands.reserve(node.inputs.size());
    for (const ir::Value* input : node.inputs) operands.push_back(constant_of(input));
    if (node.op != Op::MakeTuple && node.op != Op::MakeSlice) return compute(node.op, operands);
    if (node.find("class") != nullptr) return std::nullopt;
    Literal result = Literal::of(node.op == Op::MakeTuple ? Kind::Tuple : Kind::Slice);
    for (const Literal* item : operands) result.items.push_back(*item);
    return weight(result) <= kLargestLiteral ? std::optional(std::move(result)) : std::nullopt;
  }

  std::optional<Literal> from_types(const ir::Node& node) const {
    if (node.inputs.empty()) return std::nullopt;
    const ir::Value* first = node.inputs.front();
    const ir::Type type = first->type;
    const ir::Type other = node.inputs.back()->type;
    if (type.never() || other.never()) return std::nullopt;
    if (node.op == Op::IsKind) {
      const ir::Type wanted = ir::Type::parse(node.get("type").text).value_or(ir::Type());
      if (type.within(wanted) || !type.may_be(wanted)) return Literal::of_bool(type.within(wanted));
    }
    if (node.op == Op::Is && !type.may_be(other)) return Literal::of_bool(false);
    if (node.op == Op::Is && type == Kind::None && other == Kind::None) return Literal::of_bool(true);
    if (node.op == Op::Truth && type == Kind::None) return Literal::of_bool(false);
    if (node.op == Op::Len && is_made_by(first, Op::MakeTuple))
      return Literal::of_int(std::ssize(first->node->inputs));
    if (node.op == Op::IsClass && (is_made_by(first, Op::Handle) || is_made_by(first, Op::MakeObject))) {
      const auto made = module_.find_class(first->node->get("class").text);
      return Literal::of_bool(std::ranges::any_of(node.get("classes").items, [&](const Literal& name) {
        return name.text == made->name || std::ranges::count(made->bases, name.text) > 0;
      }));
    }
    return std::nullopt;
  }

  ir::Module& module_;
  Rewriter rewriter_;
  std::unordered_map<const ir::Node*, std::vector<const ir::Node*>> exits_;
  /// What the branches that lead to the current node have shown.
  std::unordered_map<const ir::Value*, bool> conditions_;
};

}  // namespace

bool fold_constants(ir::Module& module) { return ConstantPropagator(module).run(); }

}  // namespace rushlight::passes
