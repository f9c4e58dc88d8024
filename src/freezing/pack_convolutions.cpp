#include "freezing/pack_convolutions.h"

#include <algorithm>
#include <unordered_set>

#include "ir/cloner.h"
#include "operators/table.h"
#include "passes/rewriter.h"

// oneDNN is fastest on channels-last tensors, while eager gives a contiguous result for a contiguous input.
// So the first convolution of a chain asks `rushlight::may_relayout` about its input. The answer is the
// chain's flag: when it is true, eager's results along the chain are all contiguous, and ours may have any
// layout. `rushlight::restore_layout` follows each one that has a reader which could tell.

namespace rushlight::freezing {
namespace {

using ir::Kind;
using ir::Literal;
using ir::Op;

constexpr std::string_view kConvolution = "rushlight::conv2d";

bool is_in_place(const ir::Node& node) {
  return operators::is_in_place(aten_name(node)) || node.flag("inplace");
}

/// Whether the numbers of the result do not depend on the layout, and its layout is that of its inputs.
bool follows_layout(const ir::Node& node) {
  if (node.op == Op::Add || node.op == Op::Sub || node.op == Op::Mul || node.op == Op::TrueDiv) return true;
  return operators::row_of(node).layout == operators::Layout::Follows && !may_pass_out(node) &&
         node.find("spread") == nullptr;
}

/// An int, or one or two of them, as two.
std::optional<Literal> as_pair(const std::optional<Literal>& option) {
  if (!option) return std::nullopt;
  std::vector<Literal> items = option->kind == Kind::Tuple ? option->items : std::vector{*option};
  if (items.size() == 1) items.push_back(items[0]);
  if (items.size() != 2 || items[0].kind != Kind::Int || items[1].kind != Kind::Int) return std::nullopt;
  return Literal::of_tuple(std::move(items));
}

class Packer {
 public:
  explicit Packer(Snapshot& snapshot) : snapshot_(snapshot), module_(*snapshot.module) {}

  void run() {
    rebuild(module_, [&](ir::Node& node, ir::Builder& builder) {
      if (aten_name(node) == "conv2d") {
        pack(node, builder);
      } else if (follows_layout(node)) {
        extend_chain(node);
      }
    });
    std::unordered_set<const ir::Value*> observed;
    for_each_node(module_, [&](const ir::Node& node) {
      if (links_.contains(&node) || reads_only_metadata(node)) return;
      for (const ir::Value* input : node.inputs) {
        if (const auto member = members_.find(input); member != members_.end())
          observed.insert(member->second.tensor);
      }
    });
    rebuild(module_, [&](ir::Node& node, ir::Builder&) {
      if (node.outputs.size() == 1 && observed.contains(node.output())) restore(node);
    });
  }

 private:
  struct Member {
    ir::Value* flag;
    /// The value that made the tensor. They differ after an operation in place.
    const ir::Value* tensor;
  };

  void pack(ir::Node& node, ir::Builder& builder) {
    const std::optional<Arguments> arguments = Arguments::of(node);
    if (!arguments || !arguments->value("input")->type.is(Kind::Tensor)) return;
    const at::Tensor weight = snapshot_.constant_tensor(arguments->value("weight"));
    const auto stride = as_pair(arguments->literal("stride"));
    const auto padding = as_pair(arguments->literal("padding"));
    const auto dilation = as_pair(arguments->literal("dilation"));
    const auto groups = arguments->literal("groups");
    if (!weight.defined() || weight.dim() != 4 || !stride || !padding || !dilation || !groups ||
        groups->kind != Kind::Int)
      return;

    ir::Value* input = arguments->value("input");
    ir::Value* bias = arguments->value("bias");
    // Weights that are channels-last make eager's result so, whatever the input.
    const bool chained = weight.suggest_memory_format() == at::MemoryFormat::Contiguous;
    ir::Value* flag = chained ? flag_for(input, node, builder) : builder.constant(Literal::of_bool(false));
    node.inputs = {input,
                   arguments->value("weight"),
                   bias != nullptr ? bias : builder.constant({}),
                   builder.constant(*stride),
                   builder.constant(*padding),
                   builder.constant(*dilation),
                   builder.constant(*groups),
                   flag};
    node.operator_name = kConvolution;
    node.attributes.clear();
    if (!chained) return;
    members_[node.output()] = {flag, node.output()};
    links_.insert(&node);
  }

  ir::Value* flag_for(ir::Value* input, const ir::Node& reader, ir::Builder& builder) {
    if (const auto member = members_.find(input); member != members_.end()) return member->second.flag;
    ir::Value*& flag = first_flags_[input];
    if (flag == nullptr || flag->node->parent != reader.parent)
      flag = builder.call_operator("rushlight::may_relayout", {input}, Kind::Bool, ir::kReads);
    return flag;
  }

  void extend_chain(const ir::Node& node) {
    const ir::Value* flag = nullptr;
    const Member* first = nullptr;
    for (const ir::Value* input : node.inputs) {
      if (input->type.is(ir::kReal | Kind::None | Kind::Str) || passes::constant_of(input) != nullptr)
        continue;
      const auto member = members_.find(input);
      if (member == members_.end() || (flag != nullptr && flag != member->second.flag)) return;
      flag = member->second.flag;
      if (first == nullptr) first = &member->second;
    }
    if (first == nullptr || (is_in_place(node) && !members_.contains(node.inputs[0]))) return;
    members_[node.output()] = {first->flag, is_in_place(node) ? first->tensor : node.output()};
    links_.insert(&node);
  }

  /// Moves the operation to a new node, and leaves `node` restoring that one's result.
  void restore(ir::Node& node) {
    ir::Node* original = ir::Cloner(module_.arena).copy(node);
    ir::append(node.parent, original);
    node.op = Op::Operator;
    node.operator_name = "rushlight::restore_layout";
    node.inputs = {original->output(), members_.at(node.output()).flag};
    node.attributes.clear();
    node.effects = ir::kComputes;
  }

  Snapshot& snapshot_;
  ir::Module& module_;
  std::unordered_map<const ir::Value*, Member> members_;
  std::unordered_map<const ir::Value*, ir::Value*> first_flags_;
  /// The nodes that make members.
  std::unordered_set<const ir::Node*> links_;
};

}  // namespace

void pack_convolutions(Snapshot& snapshot) { Packer(snapshot).run(); }

}  // namespace rushlight::freezing
