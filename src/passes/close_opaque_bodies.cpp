#include "passes/close_opaque_bodies.h"

#include <unordered_map>

#include "ir/builder.h"
#include "ir/opaque.h"
#include "passes/rewriter.h"

namespace rushlight::passes {
namespace {

using ir::Op;
using UseCounts = std::unordered_map<const ir::Value*, int>;

/// The frontend marks a load pure when nothing stores to its slot.
bool loads_fixed_slot(const ir::Node* node) {
  return node != nullptr && node->op == Op::Load && node->effects == ir::kPure;
}

class Closer {
 public:
  Closer(ir::Module& module, ir::Node& call, const UseCounts& uses)
      : call_(call),
        uses_(uses),
        body_(*module.find_function(call.get("callee").text)->body),
        head_(module.arena, &body_, call.location) {}

  void run(Rewriter& rewriter) {
    const ir::OpaqueInputs inputs(call_);
    const std::vector<ir::Node*> nodes = std::exchange(body_.nodes, {});
    for (size_t index = 0; index < inputs.arguments.size(); ++index)
      open(inputs.arguments[index], body_.parameters[inputs.captures.size() + index]);
    body_.nodes.insert(body_.nodes.end(), nodes.begin(), nodes.end());

    ir::walk(body_, [&](const ir::Node& node) {
      if (!loads_fixed_slot(&node)) return;
      if (const auto given = slots_.find(node.get("slot").integer); given != slots_.end())
        rewriter.replace(node.output(), given->second);
    });
    for (auto index = std::ssize(inputs.captures); index-- > 0;) {
      const auto given = inside_.find(call_.inputs[index]);
      if (given == inside_.end()) continue;
      if (given->second->name.empty()) given->second->name = body_.parameters[index]->name;
      rewriter.replace(body_.parameters[index], given->second);
      body_.parameters.erase(body_.parameters.begin() + index);
      call_.inputs.erase(call_.inputs.begin() + index);
    }
  }

 private:
  /// Records that the body has `outer` as `inner`, and takes it apart. What is not needed dies later.
  void open(const ir::Value* outer, ir::Value* inner) {
    if (!inside_.emplace(outer, inner).second || outer->node == nullptr) return;
    const ir::Node& maker = *outer->node;
    if (loads_fixed_slot(&maker)) slots_.emplace(maker.get("slot").integer, inner);
    // Nothing can have changed a container that nothing else uses.
    const bool unchanged = uses_.at(outer) == 1 && (maker.op == Op::MakeList || maker.op == Op::MakeDict ||
                                                    maker.op == Op::MakeObject);
    if (maker.op != Op::MakeTuple && !unchanged) return;
    for (size_t index = 0; index < maker.inputs.size(); ++index) {
      if (ir::Value* part = read_part(maker, index, inner)) open(maker.inputs[index], part);
    }
  }

  /// Null for a key, and for the value of a key that is no constant.
  ir::Value* read_part(const ir::Node& maker, size_t index, ir::Value* container) {
    const ir::Type type = maker.inputs[index]->type;
    ir::Value* part = nullptr;
    if (maker.op == Op::MakeObject) {
      part = head_.value(Op::GetAttr, {container}, type);
      part->node->set("name", maker.get("fields").items[index]);
    } else {
      const ir::Literal position = ir::Literal::of_int(static_cast<int64_t>(index));
      const ir::Literal* key = &position;
      if (maker.op == Op::MakeDict) key = index % 2 == 1 ? constant_of(maker.inputs[index - 1]) : nullptr;
      if (key == nullptr) return nullptr;
      part = head_.value(Op::GetItem, {container, head_.constant(*key)}, type);
    }
    part->node->effects = ir::kReads;
    return part;
  }

  ir::Node& call_;
  const UseCounts& uses_;
  ir::Region& body_;
  ir::Builder head_;
  std::unordered_map<const ir::Value*, ir::Value*> inside_;
  std::unordered_map<int64_t, ir::Value*> slots_;
};

}  // namespace

void close_opaque_bodies(ir::Module& module) {
  UseCounts uses;
  std::vector<ir::Node*> calls;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](ir::Node& node) {
      for (const ir::Value* input : node.inputs) ++uses[input];
      if (ir::is_opaque(node)) calls.push_back(&node);
    });
  }
  Rewriter rewriter(module);
  for (ir::Node* call : calls) Closer(module, *call, uses).run(rewriter);
  rewriter.finish();
}

}  // namespace rushlight::passes
