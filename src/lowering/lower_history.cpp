// A region whose outputs require grad is one node of autograd's, and has a second program for going
// backwards.

#include <numeric>
#include <unordered_set>

#include "lowering/lowering.h"
#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

using Keeping = History::Keeping;

/// The backward pass computes the region again, but for the results of products of more multiply-adds than
/// this, which the forward pass hands it.
constexpr int64_t kLargestRepeatedProduct = 1 << 16;
/// Past this many multiply-adds, fusing saves nothing that counts. Past so many elements, a weight costs more
/// to copy and to pack than fusing saves.
constexpr int64_t kLargestProduct = 1 << 25;
constexpr int64_t kLargestFactor = 1 << 18;
/// A copy of an input costs about as much as this many operators.
constexpr int kCostOfCopy = 2;
/// In elements. A larger input is copied only if the region computes as many.
constexpr int64_t kLargestCheapCopy = 1 << 15;

constexpr const char* kGradIsOff = "it hands on a tensor that requires grad while grad is off";
constexpr const char* kDiffers = "it is lowered differently the second time";

Node* without_views(Node* node) {
  while ((node->prim == Prim::View || node->prim == Prim::Reshape) && summary_of(*node) == nullptr)
    node = node->operands[0];
  return node;
}

/// The nodes that these are computed from, as far back as `ends`.
std::unordered_set<const Node*> nodes_under(Nodes pending, const Nodes& ends = {}) {
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || !seen.insert(node).second || std::ranges::count(ends, node) > 0) continue;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  return seen;
}

/// The values of the recorded products on the way to these. Each lowering of a region finds them in the same
/// order.
Nodes products_under(const Nodes& outputs) {
  Nodes products;
  for (Node* node : autodiff::ancestors(outputs)) {
    // The slope of a tanh follows from its value, so that is saved in place of the product under it.
    if (node->prim == Prim::Contract || node->prim == Prim::Tanh) products.push_back(node->plain);
  }
  return products;
}

/// The product that a value is, but for a bias. Null for any other.
const Node* product_in(const Node* value) {
  for (const Node* term : value->prim == Prim::Add ? value->operands : Nodes()) {
    if (term->prim == Prim::Contract) return term;
  }
  return value->prim == Prim::Contract ? value : nullptr;
}

/// The places among those of the products that are worth saving for these gradients.
std::vector<int> products_to_save(const Nodes& products, const Nodes& gradients) {
  Nodes costly = products;
  std::erase_if(costly, [](const Node* node) {
    const Node* product = node->prim == Prim::Tanh ? product_in(node->operands[0]) : node;
    return product == nullptr || product->prim != Prim::Contract || node->parent->owner != nullptr ||
           node->batches != 0 || !std::ranges::all_of(node->shape, &Node::invariant) ||
           count_hint(product->as<payload::Contraction>().space) <= kLargestRepeatedProduct;
  });
  std::unordered_set<const Node*> needed = nodes_under(gradients, costly);
  std::vector<int> places;
  for (int place = 0; const Node* product : products) {
    if (std::ranges::count(costly, product) > 0 && needed.erase(product) > 0) places.push_back(place);
    ++place;
  }
  return places;
}

/// By the operators that autograd would record on the way to these, in the call being lowered.
int64_t elements_computed(const Nodes& outputs) {
  int64_t count = 0;
  for (const Node* node : autodiff::ancestors(outputs)) {
    if (node->prim == Prim::Track && node->operands[0]->prim != Prim::Input) count += count_hint(node->shape);
    if (node->prim == Prim::Reduce || node->prim == Prim::Contract)
      count += count_hint(node->operands[0]->shape);
    if (node->prim == Prim::Contract) count += count_hint(node->operands[1]->shape);
  }
  return count;
}

Nodes present(Nodes nodes) {
  std::erase(nodes, nullptr);
  return nodes;
}

/// Outputs belong together if they have a recorded operator in common.
std::vector<History::Part> parts_of(const Nodes& outputs, const Nodes& leaves) {
  std::vector<std::pair<History::Part, std::set<const Node*>>> found;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Nodes reached = autodiff::ancestors({outputs[i]});
    History::Part part{.outputs = {static_cast<int>(i)}};
    std::set<const Node*> nodes(reached.begin(), reached.end());
    const auto is_shared = [&](const Node* node) {
      return node->prim == Prim::Track && node->operands[0]->prim != Prim::Input && nodes.contains(node);
    };
    std::erase_if(found, [&](auto& other) {
      if (std::ranges::none_of(other.second, is_shared)) return false;
      part.outputs.insert(part.outputs.end(), other.first.outputs.begin(), other.first.outputs.end());
      nodes.insert(other.second.begin(), other.second.end());
      return true;
    });
    found.emplace_back(std::move(part), std::move(nodes));
  }
  std::vector<History::Part> parts;
  for (auto& [part, nodes] : found) {
    for (size_t place = 0; place < leaves.size(); ++place) {
      if (nodes.contains(leaves[place])) part.inputs.push_back(static_cast<int>(place));
    }
    parts.push_back(std::move(part));
  }
  return parts;
}

}  // namespace

Nodes Lowering::input_leaves() const {
  Nodes leaves(reader_.inputs.size());
  for (const Storage& storage : tracer_.storages) {
    if (storage.input >= 0) leaves[storage.input] = storage.leaf;
  }
  return leaves;
}

Nodes Lowering::recorded_values(const Operands& live) {
  Nodes values;
  const bool was_enabled = std::exchange(tracer_.state.grad_enabled, true);
  for (const TensorRef& tensor : recorded_tensors(tracer_, live)) {
    require(was_enabled || !tensor->unrecorded, kGradIsOff);
    values.push_back(tracer_.read(*tensor));
  }
  tracer_.state.grad_enabled = was_enabled;
  return values;
}

/// One node could not show that an output depends on another, as a hook or a later derivative may ask.
void Lowering::check_independence(const Nodes& outputs) const {
  for (Node* output : outputs) {
    Node* source = without_views(output);
    Nodes others = outputs;
    others.erase(std::ranges::find(others, output));
    const Nodes path = autodiff::between({source}, others);
    if (path.empty()) continue;
    const auto is_next = [&](const Node* node) { return node != source && node->prim == Prim::Track; };
    const auto next = std::ranges::find_if(path, is_next);
    throw EndsSooner("one of its results that require grad depends on another",
                     (next != path.end() ? *next : source)->id);
  }
}

/// Each output gets a node of its own, with an edge to each of the others that it may depend on.
History Lowering::plan_replay(const Nodes& outputs, std::span<const TensorRef> tensors) {
  History history{.freed = std::vector(outputs.size(), true), .is_replayed = true};
  std::vector<int> order(outputs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int output) { return std::pair(without_views(outputs[output])->id, output); });
  for (auto output = order.begin(); output != order.end(); ++output) {
    History::Part& part = history.parts.emplace_back(parts_of({outputs[*output]}, input_leaves())[0]);
    part.outputs = {*output};
    part.is_leaf = tracer_.storages[tensors[*output]->storage].is_variable;
    const Nodes under = autodiff::ancestors({outputs[*output]});
    std::copy_if(order.begin(), output, std::back_inserter(part.earlier),
                 [&](int other) { return std::ranges::count(under, without_views(outputs[other])) > 0; });
  }
  history.keepings.assign(reader_.inputs.size(), Keeping::AsItIs);
  for (const Storage& storage : tracer_.storages) {
    if (storage.input < 0 || reader_.inputs[storage.input].frozen) continue;
    const bool is_watched = reader_.inputs[storage.input].source.from == Source::From::Slot ||
                            count_hint(storage.initial->shape) > kLargestCheapCopy;
    history.keepings[storage.input] = reader_.tensors[storage.input].is_inference ? Keeping::Copied
                                      : is_watched                                ? Keeping::Watched
                                                                                  : Keeping::Compared;
  }
  return history;
}

void Lowering::plan_keeping(const Nodes& outputs, History& history) {
  // A trial sweep shows which inputs the gradients read, and that there are rules for them all.
  autodiff::Seeds cotangents;
  for (Node* output : outputs)
    cotangents.emplace_back(output, b_.broadcast(b_.like(output, 2), output->shape));
  Nodes roots = autodiff::pull_back(b_, cotangents, present(input_leaves()), false);
  walk(program_->main, [&](Node& node) {
    if (info(node.prim).family >= Family::Control) roots.push_back(&node);
  });
  // The interpreter may have to take the backward pass, and it starts from the inputs.
  const std::unordered_set<const Node*> needed = nodes_under(roots);
  history.saved_products = products_to_save(products_under(outputs), roots);
  std::vector<Keeping>& keepings = history.keepings;
  keepings.assign(reader_.inputs.size(), Keeping::AsItIs);
  const int64_t largest_copy = std::max(kLargestCheapCopy, elements_computed(outputs));
  for (size_t id = 0; id < tracer_.storages.size(); ++id) {
    const Storage& storage = tracer_.storages[id];
    if (storage.input < 0 || reader_.inputs[storage.input].frozen) continue;
    const bool is_saved = tracer_.saved.contains(static_cast<int>(id));
    require(!is_saved || !reader_.tensors[storage.input].is_inference,
            "autograd cannot save an inference tensor");
    if (!needed.contains(storage.initial)) {
      keepings[storage.input] = is_saved ? Keeping::Watched : Keeping::Loosely;
      continue;
    }
    // Such as a table of embeddings, or a sequence of which this is one step.
    if (count_hint(storage.initial->shape) > largest_copy)
      throw EndsSooner("its backward pass would need a copy of a large input", storage.initial->id);
    keepings[storage.input] = is_saved ? Keeping::Compared : Keeping::Copied;
  }
}

Lowering::Operands Lowering::saved_products(const Operands& live, const History& history) {
  Operands saved;
  const Nodes products = history.saved_products.empty() ? Nodes() : products_under(recorded_values(live));
  tracer_.reads.clear();
  for (const int place : history.saved_products) saved.push_back(Operand::of(tracer_.make(products[place])));
  return saved;
}

History Lowering::plan_history(const Operands& live) {
  const Nodes outputs = recorded_values(live);
  if (outputs.empty()) return {};
  for (const Storage& storage : tracer_.storages) {
    if (storage.input >= 0 && reader_.inputs[storage.input].source.from == Source::From::Generator)
      throw EndsSooner("it draws random numbers, and its results require grad", storage.initial->id);
    // The backward pass would find it requiring grad from the start.
    if (storage.gets_grad && storage.requires_grad && storage.was_seen_without_grad)
      throw EndsSooner("it uses a tensor both before and after making it require grad", storage.leaf->id);
  }
  require(std::ranges::none_of(reader_.inputs, &Input::written),
          "it writes to an input, and its results require grad");
  tape_.check_for_export(outputs);
  const std::vector<TensorRef> tensors = recorded_tensors(tracer_, live);
  const bool has_variable = std::ranges::any_of(
      tensors, [&](const TensorRef& one) { return tracer_.storages[one->storage].is_variable; });
  const auto is_freed = [&](Node* output) { return tape_.is_freed(output); };
  if (std::ranges::any_of(outputs, is_freed)) {
    History replay = plan_replay(outputs, tensors);
    const auto has_earlier = [](const History::Part& part) { return !part.earlier.empty(); };
    if (has_variable || !counts_.empty() || !tracer_.state.grad_enabled ||
        std::ranges::all_of(outputs, is_freed) || std::ranges::any_of(replay.parts, has_earlier))
      return replay;
  }
  require(tracer_.state.grad_enabled, kGradIsOff);
  require(!has_variable, kHandsOnVariable);
  if (!counts_.empty())
    throw EndsSooner("a size depends on the data, and its results require grad", counts_.first_node());
  check_independence(outputs);
  for (const Node* node : tape_.has_differentiated() ? Nodes() : autodiff::ancestors(outputs)) {
    if (node->prim != Prim::Contract) continue;
    Node* work = b_.product(node->as<payload::Contraction>().space);
    Node* factor = b_.product(node->operands[1]->shape);
    if (!b_.decide(
            b_.both(b_.le(work, b_.integer(kLargestProduct)), b_.le(factor, b_.integer(kLargestFactor)))))
      throw EndsSooner("a large product that requires grad is left to the library", node->id);
  }
  History history{.parts = parts_of(outputs, input_leaves()),
                  .last_step = endings_.back().step,
                  .fixes_sizes = request_.fixes_sizes,
                  .takes_control = request_.takes_control,
                  .foresees = request_.foresees,
                  .equal_sizes = request_.equal_sizes};
  plan_keeping(outputs, history);
  int cost = 1;
  for (size_t place = 0; place < history.keepings.size(); ++place) {
    if (history.keepings[place] != Keeping::Copied) continue;
    const TensorForm& tensor = reader_.tensors[place];
    // Weights are small beside the activations.
    if (tensor.is_shared && !(tensor.requires_grad && tensor.is_leaf)) cost += kCostOfCopy;
  }
  require(work_ > cost, "its results require grad, and there is too little to fuse");
  for (Node* output : outputs) history.freed.push_back(tape_.is_freed(output));
  return history;
}

/// They come after the cotangents.
void Lowering::use_saved_products(const Nodes& outputs, const History& history) {
  const Nodes products = products_under(outputs);
  std::map<const Node*, Node*> saved;
  for (int index = static_cast<int>(outputs.size()); const int place : history.saved_products) {
    Node* given = tracer_.read(*tensor_of(reader_.read({.from = Source::From::Cotangent, .index = index++})));
    require(place < std::ssize(products) && given->rank() == products[place]->rank(), kDiffers);
    for (int d = 0; d < given->rank(); ++d) tracer_.unify(given->shape[d], products[place]->shape[d]);
    saved[products[place]] = given;
  }
  walk(program_->main, [&](Node& node) {
    for (Node*& operand : node.operands) operand = saved.contains(operand) ? saved[operand] : operand;
  });
}

Region Lowering::finish_backward(const Region& forward) {
  const Nodes outputs = recorded_values(operands_of(live_values()));
  const auto same_place = [](const Input& a, const Input& b) {
    return a.source == b.source && a.parent == b.parent && a.place == b.place;
  };
  require(endings_.back().node == forward.stop && outputs.size() == forward.outputs.recorded.size() &&
              std::ranges::equal(reader_.inputs, forward.inputs, same_place),
          kDiffers);
  tape_.check_order(outputs, 1);
  const Nodes leaves = input_leaves();
  autodiff::Seeds cotangents;
  tracer_.state.grad_enabled = false;
  tracer_.state.stored_slots.clear();
  tracer_.given_dicts.clear();
  for (Input& input : reader_.inputs) input.is_changed = false;
  for (int index = 0; Node * output : outputs) {
    const Operand given = reader_.read({.from = Source::From::Cotangent, .index = index++});
    if (given.kind == Kind::None) continue;
    Node* cotangent = tracer_.read(*tensor_of(given));
    require(cotangent->element == output->element && cotangent->rank() == output->rank(),
            "a gradient does not fit");
    for (int d = 0; d < output->rank(); ++d) tracer_.unify(output->shape[d], cotangent->shape[d]);
    cotangents.emplace_back(output, cotangent);
  }
  const Nodes gradients = autodiff::pull_back(b_, cotangents, present(leaves), false);
  use_saved_products(outputs, forward.history);
  Operands results;
  std::vector<int> gradient_inputs;
  tracer_.reads.clear();
  for (size_t id = 0, count = tracer_.storages.size(); id < count; ++id) {
    const Storage storage = tracer_.storages[id];
    if (storage.leaf == nullptr || storage.input >= std::ssize(leaves)) continue;
    Node* gradient =
        gradients[std::count_if(leaves.begin(), leaves.begin() + storage.input, std::identity())];
    if (gradient == nullptr) continue;
    gradient_inputs.push_back(storage.input);
    results.push_back(Operand::of(tracer_.make(gradient, order_like(tracer_, storage.base))));
  }
  Region region = hand_on(results);
  region.gradient_inputs = std::move(gradient_inputs);
  return region;
}

}  // namespace rushlight::lowering
