#include "passes/row_loops.h"

#include <algorithm>
#include <set>
#include <span>

#include "operators/table.h"
#include "passes/rewriter.h"
#include "passes/row_operators.h"

namespace rushlight::passes {
namespace {

using ir::Kind;
using ir::Node;
using ir::Op;
using ir::Value;

/// The built-ins whose effects end with the turn.
constexpr std::string_view kContained[] = {"torch._C._set_grad_enabled",
                                           "torch._C._set_sdp_use_math",
                                           "torch._C._set_sdp_use_flash",
                                           "torch._C._set_sdp_use_mem_efficient",
                                           "torch._C._set_sdp_use_cudnn",
                                           "torch._C._set_sdp_use_overrideable",
                                           "autograd.fork",
                                           "autograd.grad",
                                           "autograd.jacobian",
                                           "autograd.hessian",
                                           "func.enter",
                                           "func.exit",
                                           "func.wrap",
                                           "func.unwrap",
                                           "func.tangent"};

std::string_view name_of(const Node& node) {
  const ir::Literal* name = node.find("name");
  return name != nullptr ? std::string_view(name->text) : node.kind();
}

bool is_inside(const ir::Region* region, const Node& outer) {
  while (region->owner != nullptr && region->owner != &outer) region = region->owner->parent;
  return region->owner != nullptr;
}

bool is_inside(const Value* value, const Node& outer) {
  return is_inside(value->node != nullptr ? value->node->parent : value->region, outer);
}

bool is_int(const Value* value, int64_t wanted) {
  return constant_of(value) != nullptr && *constant_of(value) == ir::Literal::of_int(wanted);
}

bool does_nothing(const ir::Region& arm) {
  return arm.nodes.size() == 1 && arm.terminator()->target == arm.owner && arm.owner->outputs.empty();
}

/// Whether control goes straight from here to a `raise`.
bool only_raises(const ir::Region& region, const Node* after = nullptr) {
  const auto first = after != nullptr ? std::ranges::find(region.nodes, after) + 1 : region.nodes.begin();
  if (std::any_of(first, region.nodes.end(), [](const Node* node) { return !node->regions.empty(); }))
    return false;
  const Node& last = *region.terminator();
  return last.op == Op::Raise || (last.op == Op::Exit && only_raises(*last.target->parent, last.target));
}

bool makes_memory(const Node& node) {
  return ir::is_binary_arithmetic(node.op) ||
         (node.op == Op::Operator && operators::row_of(node).result == operators::Result::New);
}

/// Others may give their argument itself for a row, and not for a batch.
bool makes_object(const Node& node) {
  return makes_memory(node) || (node.op == Op::GetItem && node.inputs[0]->type == Kind::Tensor) ||
         (node.op == Op::Operator && operators::row_of(node).result == operators::Result::View);
}

/// It is named, since its row must allow for the calls that draw random numbers.
bool is_attention_without_dropout(const Node& node) {
  constexpr size_t kPlaceOfDropout = 4;
  if (node.kind() != "aten::scaled_dot_product_attention" || node.find("spread") != nullptr) return false;
  const ir::Literal* keywords = node.find("keywords");
  const size_t positional = node.inputs.size() - (keywords != nullptr ? keywords->items.size() : 0);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (i < positional ? i != kPlaceOfDropout : keywords->items[i - positional].text != "dropout_p") continue;
    const ir::Literal* rate = constant_of(node.inputs[i]);
    return rate != nullptr && (*rate == ir::Literal::of_float(0) || is_int(node.inputs[i], 0));
  }
  return true;
}

class Matcher {
 public:
  Matcher(Node& loop, const Users& users) : loop_(loop), users_(users) {}

  std::optional<RowLoop> run() {
    const ir::Region& body = *loop_.regions[0];
    const Node& repeat = *body.terminator();
    if (body.parameters.size() != 1 || body.parameters[0]->type != Kind::Int || repeat.op != Op::Repeat ||
        repeat.target != &loop_)
      return std::nullopt;
    found_ = {.loop = &loop_, .index = body.parameters[0]};
    next_ = repeat.inputs[0];
    if (!is_made_by(next_, Op::Add) || next_->node->inputs[0] != found_.index ||
        !is_int(next_->node->inputs[1], 1))
      return std::nullopt;
    for (Node* node : body.nodes) {
      if (node == &repeat || node == next_->node || is_counting(*node)) continue;
      if (found_.exit == nullptr && !is_fixed(*node)) return std::nullopt;
      found_.work.push_back(node);
      if (!accepts(*node)) return std::nullopt;
    }
    if (found_.exit == nullptr || found_.reads.empty() || found_.writes.empty() || !computes_)
      return std::nullopt;
    return std::move(found_);
  }

 private:
  bool is_fixed(const Node& node) const {
    const auto is_known = [&](const Value* input) {
      return !is_inside(input, loop_) || (input->node != nullptr && is_fixed(*input->node));
    };
    return node.op == Op::Constant || node.op == Op::Load ||
           ((node.op == Op::Len || node.op == Op::Iterate) && node.inputs[0]->type == Kind::Tensor &&
            is_known(node.inputs[0]));
  }

  /// Whether the batches can have the value before they begin.
  bool bring_ahead(const Value* value) {
    if (!is_inside(value, loop_)) return true;
    if (value->node == nullptr || !is_fixed(*value->node)) return false;
    for (const Value* input : value->node->inputs) bring_ahead(input);
    if (std::ranges::count(found_.ahead, value->node) == 0) found_.ahead.push_back(value->node);
    return true;
  }

  bool compares_index(const Value* test, Op op) const {
    return is_made_by(test, op) && test->node->inputs[0] == found_.index &&
           test->node->inputs[1]->type == Kind::Int;
  }

  /// The test for the end, and the second one that `zip` makes.
  bool is_counting(Node& node) {
    if (node.op == Op::Lt || node.op == Op::Ge) {
      return compares_index(node.output(), node.op) && users_.at(node.output()).size() == 1 &&
             users_.at(node.output())[0]->op == Op::If && counts_.emplace_back(node.output()) != nullptr;
    }
    if (node.op != Op::If) return false;
    const Value* test = node.inputs[0];
    if (found_.exit != nullptr)
      return compares_index(test, Op::Ge) && test->node->inputs[1] == found_.end &&
             does_nothing(*node.regions[1]);
    Node* jump = node.regions[1]->nodes.front();
    if (!compares_index(test, Op::Lt) || !does_nothing(*node.regions[0]) || jump->op != Op::Exit ||
        jump->target == &node || jump->target == &loop_ || !bring_ahead(test->node->inputs[1]) ||
        std::ranges::any_of(jump->inputs, [&](const Value* value) { return is_inside(value, loop_); }))
      return false;
    found_.end = test->node->inputs[1];
    found_.exit = jump;
    return true;
  }

  bool picks_row(const Value* index) const {
    if (is_made_by(index, Op::MakeTuple))
      return !index->node->inputs.empty() && index->node->inputs[0] == found_.index;
    if (!is_made_by(index, Op::MakeSlice)) return index == found_.index;
    const std::vector<Value*>& parts = index->node->inputs;
    return parts[0] == found_.index && parts[1] == next_ && parts[2]->type == Kind::None;
  }

  bool is_made_inside(const Value* value) const { return is_inside(value, loop_) && value->node != nullptr; }

  /// Whether it is a constant or comes from a node of the turn that passes the test, on every path.
  bool comes_from(const Value* value, bool (*test)(const Node&), std::set<const Value*>& seen) const {
    if (constant_of(value) != nullptr || !seen.insert(value).second) return true;
    if (!is_inside(value, loop_) || value == found_.index) return false;
    const Node& maker = value->node != nullptr ? *value->node : *value->region->owner;
    if (ir::is_binary_arithmetic(maker.op) && maker.find("inplace") != nullptr)
      return comes_from(maker.inputs[0], test, seen);
    if (maker.op != Op::If && maker.op != Op::Block && maker.op != Op::Loop) return test(maker);
    const std::vector<Value*>& received = value->node != nullptr ? maker.outputs : value->region->parameters;
    const auto place = std::ranges::find(received, value) - received.begin();
    bool passes = value->node != nullptr || comes_from(maker.inputs[place], test, seen);
    for (const ir::Region* region : maker.regions) {
      ir::walk(*region, [&](const Node& jump) {
        if (jump.target == &maker && (jump.op == Op::Exit) == (value->node != nullptr))
          passes &= comes_from(jump.inputs[place], test, seen);
      });
    }
    return passes;
  }

  bool is_in_branch(const Node& node) const {
    const Node* owner = node.parent->owner;
    return owner != &loop_ && (owner->op == Op::If || is_in_branch(*owner));
  }

  bool is_harmless(const Node& node) const {
    const std::string_view name = name_of(node);
    if (node.target != nullptr) return is_inside(node.target->parent, loop_);
    if (node.op == Op::Try) return only_raises(*node.regions[1]);
    if (node.op == Op::Return) return false;
    if (is_attention_without_dropout(node)) return true;
    std::set<const Value*> seen;
    if (node.op == Op::Is && comes_from(node.inputs[0], makes_object, seen) &&
        comes_from(node.inputs[1], makes_object, seen))
      return true;
    if (node.op == Op::Builtin && std::ranges::count(kContained, name) > 0) return true;
    // A batch that raises is run again turn by turn, so what only makes the message does not matter.
    if ((node.effects & ir::kWrites) == 0)
      return batching_of(node) != Batching::Unknown || only_raises(*node.parent, &node);
    if (ir::is_binary_arithmetic(node.op) || (node.op == Op::SetItem && node.inputs[0]->type == Kind::Tensor))
      return comes_from(node.inputs[0], makes_memory, seen);
    if (name == "aten::requires_grad_")
      return is_made_inside(node.inputs[0]) &&
             operators::row_of(*node.inputs[0]->node).has(operators::kNewVariable);
    return node.op == Op::Method && name == "append" && is_made_inside(node.inputs[0]) &&
           is_made_by(node.inputs[0], Op::MakeList);
  }

  bool accepts(Node& node) {
    std::span<Value* const> inputs = node.inputs;
    const bool at_top = node.parent->owner == &loop_;
    const bool indexes = inputs.size() > 1 && inputs[0]->type.may_be(Kind::Tensor) && picks_row(inputs[1]);
    if (node.op == Op::GetItem && indexes && bring_ahead(inputs[0])) {
      found_.reads.push_back(&node);
      return true;
    }
    if (node.op == Op::SetItem && indexes && at_top && inputs[1] == found_.index && bring_ahead(inputs[0])) {
      found_.writes.push_back(&node);
      inputs = inputs.subspan(2);
    } else if (at_top && joiner_of(node, users_) != nullptr && !is_inside(inputs[0], loop_)) {
      found_.writes.push_back(&node);
      inputs = inputs.subspan(1);
    } else if (node.outputs.size() == 1 && picks_row(node.output())) {
      if (std::ranges::any_of(users_.at(node.output()),
                              [](const Node* user) { return user->op != Op::GetItem; }))
        return false;
      if (node.op == Op::MakeSlice) return true;
      inputs = inputs.subspan(1);
    } else if (!is_harmless(node)) {
      const bool is_on_tensors = node.op == Op::Operator || node.op == Op::GetAttr || node.op == Op::Is;
      if (!is_on_tensors || !is_in_branch(node) || node.outputs.size() != 1) return false;
      found_.barred.push_back(&node);
      return true;
    }
    computes_ |= node.op == Op::Operator;
    if (node.op == Op::Load && !is_only_indexed(node.output())) note_other(node.output());
    for (Value* input : inputs) {
      if (picks_row(input) || input == next_ || std::ranges::count(counts_, input) > 0) return false;
      if (!is_inside(input, loop_)) note_other(input);
    }
    return std::ranges::all_of(node.regions, [&](const ir::Region* region) {
      return std::ranges::all_of(region->nodes, [&](Node* inner) { return accepts(*inner); });
    });
  }

  bool is_only_indexed(const Value* value) const {
    return std::ranges::all_of(users_.at(value), [&](const Node* user) {
      return (user->op == Op::GetItem || user->op == Op::SetItem) && user->inputs[0] == value &&
             picks_row(user->inputs[1]) && user->inputs.back() != value;
    });
  }

  void note_other(Value* value) {
    if (value->type.may_be(ir::kMutable | Kind::Tuple | Kind::Function) &&
        std::ranges::count(found_.others, value) == 0 && bring_ahead(value))
      found_.others.push_back(value);
  }

  Node& loop_;
  const Users& users_;
  RowLoop found_;
  const Value* next_ = nullptr;
  std::vector<const Value*> counts_;
  bool computes_ = false;
};

}  // namespace

Node* joiner_of(const Node& append, const Users& users) {
  if (append.op != Op::Method || name_of(append) != "append" || append.inputs.size() != 2 ||
      !append.inputs[1]->type.may_be(Kind::Tensor))
    return nullptr;
  const Value* list = append.inputs[0];
  if (!is_made_by(list, Op::MakeList) || !list->node->inputs.empty() || users.at(list).size() != 2)
    return nullptr;
  Node* joiner = users.at(list)[1];
  const bool is_plain =
      joiner->find("spread") == nullptr && joiner->inputs[0] == list &&
      (joiner->inputs.size() == 1 || (joiner->inputs.size() == 2 && is_int(joiner->inputs[1], 0)));
  // These two are named, since batch_rows.cpp rewrites each in a way of its own.
  return is_plain && (joiner->kind() == "aten::stack" || joiner->kind() == "aten::cat") ? joiner : nullptr;
}

std::optional<RowLoop> match_row_loop(Node& loop, const Users& users) { return Matcher(loop, users).run(); }

}  // namespace rushlight::passes
