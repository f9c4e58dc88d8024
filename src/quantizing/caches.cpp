#include "quantizing/caches.h"

#include <set>

#include "operators/table.h"
#include "operators/words.h"
#include "passes/rewriter.h"
#include "quantizing/flow.h"

namespace rushlight::quantizing {
namespace {

using ir::Op;

/// Scores are scaled and masked in no more steps than this.
constexpr int kMostStepsToSoftmax = 8;

bool is_among(const ir::Node& node, std::string_view names) {
  return node.op == Op::Operator &&
         std::ranges::count(operators::words_of(names), freezing::aten_name(node)) > 0;
}

bool is_product(const ir::Node& node) {
  return node.op == Op::MatMul || is_among(node, "matmul bmm baddbmm einsum");
}

bool is_softmax(const ir::Node& node) { return is_among(node, "softmax"); }

/// Keys are joined along their length, which is not their last dimension.
bool joins_two(const ir::Node& node) {
  if (!is_among(node, "cat concat concatenate") || node.inputs.size() > 2 || freezing::may_pass_out(node))
    return false;
  const ir::Node* pieces = node.inputs[0]->node;
  const ir::Literal* axis = passes::constant_of(node.inputs.back());
  return pieces != nullptr && (pieces->op == Op::MakeTuple || pieces->op == Op::MakeList) &&
         pieces->inputs.size() == 2 && (axis == nullptr || axis->integer != -1);
}

class CacheFinder {
 public:
  explicit CacheFinder(const ir::Module& module) : module_(module), users_(freezing::find_uses(module)) {}

  bool is_cache(const ir::Node& node) {
    if (!joins_two(node)) return false;
    bool is_read = false;
    bool is_kept = false;
    std::set<const ir::Value*> seen;
    for (std::vector<const ir::Value*> pending = {node.output()}; !pending.empty();) {
      const ir::Value* value = pending.back();
      pending.pop_back();
      if (!seen.insert(value).second) continue;
      for (const ir::Node* user : users_[value]) {
        is_read |= attends_to(*user, value);
        is_kept |= keeps(*user);
        std::ranges::copy(passed_on(*user, value), std::back_inserter(pending));
      }
    }
    return is_read && is_kept;
  }

 private:
  static bool keeps(const ir::Node& user) {
    constexpr Op kKeepers[] = {Op::Loop,      Op::Repeat,   Op::Return,   Op::Store,
                               Op::MakeTuple, Op::MakeList, Op::MakeDict, Op::MakeObject,
                               Op::SetItem,   Op::SetAttr,  Op::Method};
    return std::ranges::count(kKeepers, user.op) > 0;
  }

  /// What holds the elements of `value` after this use of it.
  std::vector<ir::Value*> passed_on(const ir::Node& user, const ir::Value* value) const {
    if (user.inputs[0] == value && (rearranges(user) || is_cast(user) || is_among(user, "repeat_interleave")))
      return user.outputs;
    if (user.op != Op::Exit && user.op != Op::Call) return {};
    const std::vector<ir::Value*>& receivers =
        user.op == Op::Exit ? user.target->outputs
                            : module_.find_function(user.get("callee").text)->body->parameters;
    std::vector<ir::Value*> found;
    for (size_t i = 0; i < std::min(user.inputs.size(), receivers.size()); ++i) {
      if (user.inputs[i] == value) found.push_back(receivers[i]);
    }
    return found;
  }

  bool attends_to(const ir::Node& user, const ir::Value* value) {
    const auto is_argument = [&](size_t position, std::string_view name) {
      const std::optional<Place> place = find_argument(user, position, name);
      return place && user.inputs[place->input] == value;
    };
    // A mask or a bias may grow too, and holds numbers that float16 does not.
    if (is_among(user, "scaled_dot_product_attention"))
      return is_argument(1, "key") || is_argument(2, "value");
    if (is_among(user, "baddbmm") && is_argument(0, "input")) return false;
    return is_product(user) && (leads_to_softmax(*user.output(), kMostStepsToSoftmax) ||
                                follows_softmax(user, kMostStepsToSoftmax));
  }

  bool leads_to_softmax(const ir::Value& value, int steps) {
    return steps > 0 && std::ranges::any_of(users_[&value], [&](const ir::Node* user) {
             const std::vector<ir::Value*> next =
                 user->op == Op::Exit ? passed_on(*user, &value) : user->outputs;
             return is_softmax(*user) ||
                    (!is_product(*user) && std::ranges::any_of(next, [&](const ir::Value* one) {
                      return one->type.may_be(ir::Kind::Tensor) && leads_to_softmax(*one, steps - 1);
                    }));
           });
  }

  static bool follows_softmax(const ir::Node& node, int steps) {
    return steps > 0 && std::ranges::any_of(node.inputs, [&](const ir::Value* input) {
             const ir::Node* maker = input->node;
             return maker != nullptr && input->type.may_be(ir::Kind::Tensor) &&
                    (is_softmax(*maker) || (!is_product(*maker) && follows_softmax(*maker, steps - 1)));
           });
  }

  const ir::Module& module_;
  freezing::Uses users_;
};

}  // namespace

int round_caches(ir::Module& module, const std::function<bool(const ir::Node&)>& is_kept) {
  CacheFinder finder(module);
  std::set<const ir::Node*> caches;
  freezing::for_each_node(module, [&](const ir::Node& node) {
    if (finder.is_cache(node) && !is_kept(node)) caches.insert(&node);
  });
  // The node itself becomes the rounding, so that its users stay as they are.
  freezing::rebuild(module, [&](ir::Node& node, ir::Builder& builder) {
    if (!caches.contains(&node)) return;
    ir::Value* joined =
        builder.call_operator(node.operator_name, node.inputs, ir::Kind::Tensor, node.effects);
    joined->node->attributes = std::exchange(node.attributes, {});
    node.operator_name = "rushlight::round_to_half";
    node.inputs = {joined};
  });
  return static_cast<int>(caches.size());
}

}  // namespace rushlight::quantizing
