#include "passes/share_subexpressions.h"

#include <bit>
#include <unordered_set>

#include "passes/rewriter.h"

namespace rushlight::passes {
namespace {

using ir::Op;

size_t mix(size_t seed, size_t value) { return (std::rotl(seed, 5) ^ value) * 0x9e3779b97f4a7c15U; }

size_t hash_of(const ir::Literal& literal) {
  size_t hash = mix(mix(literal.integer, std::bit_cast<uint64_t>(literal.real)),
                    std::hash<std::string>()(literal.text));
  for (const ir::Literal& item : literal.items) hash = mix(hash, hash_of(item));
  return hash;
}

/// A node, and for one that reads, how many writes came before it.
struct Expression {
  const ir::Node* node;
  size_t epoch;
  size_t hash;

  Expression(const ir::Node& of, size_t writes)
      : node(&of), epoch(writes), hash(mix(writes, std::hash<std::string_view>()(of.kind()))) {
    for (const ir::Value* input : of.inputs) hash = mix(hash, input->id);
    for (const auto& [name, value] : of.attributes) hash = mix(hash, hash_of(value));
  }

  bool operator==(const Expression& other) const {
    return epoch == other.epoch && node->kind() == other.node->kind() && node->inputs == other.node->inputs &&
           node->attributes == other.node->attributes && node->outputs.size() == other.node->outputs.size();
  }
};

struct ExpressionHash {
  size_t operator()(const Expression& expression) const noexcept { return expression.hash; }
};

class Sharer {
 public:
  explicit Sharer(ir::Module& module) : module_(module), rewriter_(module), stored_(module.slots.size()) {}

  bool run() {
    for (const ir::Function& function : module_.functions) survey(*function.body);
    for (const ir::Function& function : module_.functions) share(*function.body);
    return rewriter_.finish();
  }

 private:
  /// Whether anything in the region writes.
  bool survey(const ir::Region& region) {
    bool writes = false;
    for (const ir::Node* node : region.nodes) {
      if (node->op == Op::Store) stored_[node->get("slot").integer] = true;
      for (const ir::Region* inner : node->regions) {
        if (!survey(*inner)) continue;
        writes = true;
        if (node->op == Op::Loop) writing_loops_.insert(node);
      }
      writes = writes || (node->effects & ir::kWrites) != 0;
    }
    return writes;
  }

  void share(ir::Region& region) {
    std::vector<Expression> added;
    for (ir::Node* node : std::exchange(region.nodes, {})) {
      rewriter_.update(*node);
      if (node->op == Op::Load && !stored_[node->get("slot").integer]) node->effects = ir::kPure;
      // A write late in a loop comes before the reads of its next turn.
      if ((node->effects & ir::kWrites) != 0 || writing_loops_.contains(node)) ++writes_;
      for (ir::Region* inner : node->regions) share(*inner);
      if (node->regions.empty() && !node->outputs.empty() &&
          (node->effects & (ir::kWrites | ir::kAllocates)) == 0) {
        const auto [earlier, fresh] =
            available_.emplace(*node, (node->effects & ir::kReads) != 0 ? writes_ : 0);
        if (!fresh) {
          for (size_t index = 0; index < node->outputs.size(); ++index)
            rewriter_.replace(node->outputs[index], earlier->node->outputs[index]);
          continue;
        }
        added.push_back(*earlier);
      }
      region.nodes.push_back(node);
    }
    for (const Expression& expression : added) available_.erase(expression);
  }

  ir::Module& module_;
  Rewriter rewriter_;
  std::vector<bool> stored_;
  std::unordered_set<const ir::Node*> writing_loops_;
  std::unordered_set<Expression, ExpressionHash> available_;
  size_t writes_ = 1;
};

}  // namespace

bool share_subexpressions(ir::Module& module) { return Sharer(module).run(); }

}  // namespace rushlight::passes
