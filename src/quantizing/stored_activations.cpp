#include "quantizing/stored_activations.h"

#include <algorithm>
#include <set>

#include "operators/table.h"

namespace rushlight::quantizing {
namespace {

using ir::Op;

bool is_max_pool(const ir::Node& node) {
  const std::string_view name = freezing::aten_name(node);
  return name == "max_pool1d" || name == "max_pool2d" || name == "max_pool3d";
}

/// Whether the node is a sum or a pool that leaves this input as it is.
bool may_read_rounded(const ir::Node& node, size_t input) {
  const std::string_view name = freezing::aten_name(node);
  if (node.op == Op::Add) return input == 1 || !node.flag("inplace");
  if (name.empty() || freezing::may_pass_out(node)) return false;
  if (name == "add" || name == "add_") return input == 1 || name == "add";
  return input == 0 &&
         (is_max_pool(node) || name.starts_with("avg_pool") || name.starts_with("adaptive_avg_pool"));
}

class ReaderFinder {
 public:
  ReaderFinder(const ir::Module& module, const std::vector<Choice>& choices)
      : users_(freezing::find_uses(module)) {
    for (auto& [value, users] : users_)
      std::erase_if(users, [](const ir::Node* user) { return freezing::reads_only_metadata(*user); });
    for (const Choice& choice : choices) {
      for (const auto& [site, steps] : choice.steps) {
        // NOLINTNEXTLINE(*-optional-access): only a site that has them has steps.
        steps_[value_at(*site->node, *site->activations)] = steps;
        convolutions_.insert(site->node);
      }
    }
  }

  RoundedInputs run() {
    for (const auto& [value, steps] : steps_) {
      if (!is_private(value) || !add_readers(value, steps)) continue;
      // Rounding keeps the order of numbers, so to round before this pool too changes nothing.
      if (!is_max_pool(*value->node)) continue;
      const ir::Value* pooled = value->node->inputs[0];
      if (is_private(pooled) && users_[pooled].size() == 1) found_[{value->node, 0}] = steps;
    }
    return std::move(found_);
  }

 private:
  /// Whether the program makes the tensor, and can reach it only by this value.
  bool is_private(const ir::Value* value) {
    for (const ir::Node* node = value->node; node != nullptr; node = node->inputs[0]->node) {
      const bool is_arithmetic = ir::is_binary_arithmetic(node->op);
      const operators::Result result = operators::row_of(*node).result;
      if (freezing::may_pass_out(*node)) return false;
      if (is_arithmetic ? !node->flag("inplace") : result == operators::Result::New) return true;
      if ((!is_arithmetic && result != operators::Result::First) || users_[node->inputs[0]].size() > 1) break;
    }
    return false;
  }

  /// It adds all of them or none.
  bool add_readers(const ir::Value* value, const Steps& steps) {
    RoundedInputs readers;
    for (const ir::Node* user : users_[value]) {
      for (size_t input = 0; input < user->inputs.size() && !convolutions_.contains(user); ++input) {
        if (user->inputs[input] != value) continue;
        if (!may_read_rounded(*user, input)) return false;
        readers[{user, input}] = steps;
      }
    }
    found_.merge(readers);
    return true;
  }

  freezing::Uses users_;
  std::map<const ir::Value*, Steps> steps_;
  std::set<const ir::Node*> convolutions_;
  RoundedInputs found_;
};

}  // namespace

RoundedInputs find_other_readers(const ir::Module& module, const std::vector<Choice>& choices) {
  return ReaderFinder(module, choices).run();
}

}  // namespace rushlight::quantizing
