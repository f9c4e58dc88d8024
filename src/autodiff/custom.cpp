#include "autodiff/custom.h"

#include "autodiff/batching.h"

namespace rushlight::autodiff {
namespace {

using primitives::Custom;
using primitives::require;
using primitives::Unsupported;

Node* with_custom(Node* track, Custom custom) {
  track->as<payload::Track>().custom = std::make_shared<const Custom>(std::move(custom));
  return track;
}

class Refusal final : public Joint {
 public:
  explicit Refusal(const char* reason) : reason_(reason) {}

  size_t result_count() const override { return 1; }
  Nodes pull(Builder& /*b*/, Node* /*hub*/, const Nodes& /*cotangents*/, const std::vector<bool>& /*wanted*/,
             bool /*keeps_graph*/) const override {
    throw Unsupported(reason_);
  }
  Nodes push(Builder& b, Node* hub, const Nodes& changes, Carrying carrying) const override {
    require(carrying == Carrying::Dependence, reason_);
    return Joint::push(b, hub, changes, carrying);
  }

 private:
  const char* reason_;
};

/// A joint for one row, applied to all the rows of a batch.
class StackedJoint final : public Joint {
 public:
  StackedJoint(std::shared_ptr<const Joint> for_row, std::vector<bool> varying, int batch, Node* size)
      : for_row_(std::move(for_row)), varying_(std::move(varying)), batch_(batch), size_(size) {}

  size_t result_count() const override { return for_row_->result_count(); }

  Nodes pull(Builder& b, Node* hub, const Nodes& cotangents, const std::vector<bool>& wanted,
             bool keeps_graph) const override {
    Batch batch(b, batch_, size_);
    Nodes operands = operands_of_hub(hub);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (varying_[i]) operands[i] = batch.row(operands[i]);
    }
    Nodes rows = cotangents;
    for (Node*& row : rows) {
      require(row == nullptr || row->batches == 0, "a custom derivative is taken for two batches at once");
      if (row != nullptr) row = batch.row(row);
    }
    Nodes changes = for_row_->pull(b, make_hub(b, for_row_, operands), rows, wanted, keeps_graph);
    for (size_t i = 0; i < changes.size(); ++i) {
      if (changes[i] != nullptr) changes[i] = varying_[i] ? batch.stack(changes[i]) : batch.total(changes[i]);
    }
    return changes;
  }

 private:
  std::shared_ptr<const Joint> for_row_;
  std::vector<bool> varying_;
  int batch_;
  Node* size_;
};

}  // namespace

Nodes Joint::push(Builder& b, Node* /*hub*/, const Nodes& changes, Carrying carrying) const {
  require(carrying == Carrying::Dependence, "a custom autograd.Function is differentiated in forward mode");
  return Nodes(result_count(), any_dependence(b, changes));
}

Node* any_dependence(Builder& b, const Nodes& dependences) {
  Node* any = nullptr;
  for (Node* one : dependences)
    any = any == nullptr || any == one ? one : one == nullptr ? any : b.either(any, one);
  return any;
}

Node* make_hub(Builder& b, std::shared_ptr<const Joint> joint, const Nodes& operands) {
  Node* hub = with_custom(b.track(b.real(0), operands), {.joint = std::move(joint)});
  for (const Node* operand : operands) hub->batches |= operand->batches;
  return hub;
}

Node* make_result(Builder& b, Node* hub, int index, Node* value) {
  Node* result = with_custom(b.track(plain_of(value), {hub}), {.result = index});
  result->batches |= hub->batches;
  return result;
}

Node* refuse_derivative(Builder& b, Node* value, const Nodes& operands, const char* reason) {
  if (std::ranges::none_of(operands, &Node::is_tracked)) return value;
  return make_result(b, make_hub(b, std::make_shared<Refusal>(reason), operands), 0, value);
}

void add_hook(Node* track, std::function<Node*(Node*, bool)> hook) {
  Custom custom = custom_of(track) != nullptr ? *custom_of(track) : Custom();
  custom.hook = [earlier = custom.hook, hook = std::move(hook)](Node* cotangent, bool keeps_graph) {
    return hook(earlier ? earlier(cotangent, keeps_graph) : cotangent, keeps_graph);
  };
  with_custom(track, std::move(custom));
}

const Custom* custom_of(const Node* node) {
  const auto* track = node->find<payload::Track>();
  return track != nullptr ? track->custom.get() : nullptr;
}

std::shared_ptr<const Custom> stacked_custom(const Node* old, int batch, Node* size) {
  const std::shared_ptr<const Custom>& custom = old->as<payload::Track>().custom;
  require(custom == nullptr || !custom->hook, "a row of a batch has a hook");
  if (custom == nullptr || custom->joint == nullptr) return custom;
  std::vector<bool> varying;
  for (const Node* operand : operands_of_hub(old)) varying.push_back(((operand->batches >> batch) & 1U) != 0);
  return std::make_shared<const Custom>(
      Custom{.joint = std::make_shared<StackedJoint>(custom->joint, std::move(varying), batch, size)});
}

}  // namespace rushlight::autodiff
