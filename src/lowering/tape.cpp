#include "lowering/tape.h"

#include <ranges>

#include "autodiff/junction.h"
#include "autodiff/matrices.h"
#include "lowering/rules/leaves.h"
#include "operators/table.h"
#include "passes/row_limits.h"

namespace rushlight::lowering {
namespace {

using autodiff::ancestors;
using autodiff::between;
using autodiff::forget;
using autodiff::pull_back;
using autodiff::push_forward;

constexpr const char* kRaises = "eager raises an error here";
constexpr const char* kSpoiled = "a tensor that autograd saved has been written since";
constexpr const char* kLostLeaf =
    "it differentiates by a tensor that came to require grad in a branch or a loop";
constexpr const char* kTorchDiffers = "torch has a formula of its own for this derivative of a norm";

const std::vector<Operand>& items_in(const Operand& sequence) {
  require(sequence.is_sequence(), "a sequence is too long to unroll");
  return sequence.items;
}

void tensors_under(const Operand& operand, std::vector<TensorRef>& found) {
  require(operand.opaque == nullptr, operand.opaque);
  require(operand.cell < 0, "a list that the region made is read by each row");
  if (operand.tensor) found.push_back(operand.tensor);
  for (const Operand& item : operand.items) tensors_under(item, found);
}

Nodes outputs_in(const Seeds& cotangents) {
  const auto outputs = std::views::keys(cotangents);
  return {outputs.begin(), outputs.end()};
}

void add_makers(const ir::Value& value, std::set<const ir::Node*>& makers) {
  const ir::Node* node = value.node;
  if (node == nullptr || !makers.insert(node).second) return;
  const bool holds = node->op == ir::Op::MakeTuple || node->op == ir::Op::MakeList;
  const bool takes_out = node->op == ir::Op::Unpack ||
                         (node->op == ir::Op::GetItem && !node->inputs[0]->type.may_be(Kind::Tensor));
  for (const ir::Value* input : std::span(node->inputs)
                                    .first(holds       ? node->inputs.size()
                                           : takes_out ? 1
                                                       : 0))
    add_makers(*input, makers);
}

std::set<const ir::Node*> find_makers_of_variables(const ir::Module& module) {
  std::set<const ir::Node*> makers;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      const std::string_view name =
          node.op == ir::Op::Builtin ? std::string_view(node.get("name").text) : node.kind();
      if (name == "autograd.grad" || name == "autograd.backward") add_makers(*node.inputs[1], makers);
      if (name == "autograd.register_hook" || name == "aten::retain_grad")
        add_makers(*node.inputs[0], makers);
    });
  }
  return makers;
}

/// Dimension `from` goes to `to`, and the others keep their order.
Node* move_dimension(Builder& b, Node* x, int from, int to) {
  std::vector<int> order = row_major_order(x->rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  Shape shape;
  std::vector<int> axes(x->rank());
  for (int d : order) {
    axes[d] = static_cast<int>(shape.size());
    shape.push_back(x->shape[d]);
  }
  return b.spread(x, shape, axes);
}

}  // namespace

Tape::Tape(Tracer& tracer) : tracer_(tracer), b_(tracer.builder), gradients_(b_) {
  b_.for_every_row = [this](Node* condition) {
    for (const Level& level : std::views::reverse(tracer_.state.levels)) {
      if (level.size != nullptr && batches_.at(level.id).varies(condition))
        condition = batches_.at(level.id).stack(condition);
    }
    require(condition->batches == 0, "a row of a batch is used after the batch");
    return condition;
  };
}

const Tape::Builtin* Tape::find(std::string_view name) {
  static constexpr Builtin kBuiltins[] = {
      {"torch._C._set_grad_enabled", &Tape::set_grad_enabled},
      {"autograd.records", &Tape::records},
      {"autograd.fork", &Tape::fork},
      {"autograd.grad", &Tape::grad},
      {"autograd.jacobian", &Tape::jacobian},
      {"autograd.hessian", &Tape::hessian},
      {"func.enter", &Tape::enter},
      {"func.exit", &Tape::exit},
      {"func.wrap", &Tape::wrap},
      {"func.unwrap", &Tape::unwrap},
      {"func.tangent", &Tape::tangent},
      {"rows.depth", &Tape::depth},
      {"rows.enter", &Tape::enter_rows},
      {"rows.get", &Tape::get_row},
      {"rows.collect", &Tape::collect_rows},
      {"rows.stack", &Tape::stack_rows},
      {"rows.exit", &Tape::exit},
      {"autograd.backward", &Tape::backward, true},
      {"autograd.attach", &Tape::attach, true},
      {"autograd.register_hook", &Tape::register_hook, true},
      {"torch.inference_mode.enter", &Tape::enter_inference, true},
      {"torch.inference_mode.exit", &Tape::exit_inference, true},
      {"torch.is_inference_mode_enabled", &Tape::is_in_inference, true},
      {"torch.dual_level.enter", &Tape::enter_duals, true},
      {"torch.dual_level.exit", &Tape::exit_duals, true},
      {"torch.dual_level.is_open", &Tape::has_duals, true},
      {"torch.dual_level.pack", &Tape::pack_dual, true},
      {"torch.dual_level.unpack", &Tape::unpack_dual, true},
  };
  const Builtin* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  return found != std::end(kBuiltins) ? found : nullptr;
}

bool Tape::has_builtin(std::string_view name) { return find(name) != nullptr; }

Operand Tape::call(std::string_view name, std::span<const Operand> arguments) {
  const Builtin& builtin = *find(name);
  require(tracer_.is_whole || !builtin.needs_whole, "it has no decomposition");
  Nodes given;
  if (!norm_orders_.empty() && !arguments.empty()) collect_contents(arguments[0], given);
  const int added = order_added(name, arguments, order_of_norms(given));
  if (added > 0 && !given.empty()) check_order(given, name == "autograd.hessian" ? added : 1);
  const Body* outer = std::exchange(sweep_body_, &b_.current());
  Operand result = (this->*builtin.function)(arguments);
  sweep_body_ = outer;
  if (const int order = order_of_norms(given); order >= 0) {
    Nodes made;
    collect_contents(result, made);
    for (const Node* node : made) {
      norm_orders_[node] = order + added;
      // A view may go straight to a summary.
      if (node->prim == Prim::View && summary_of(*node) == nullptr) node = node->operands[0];
      while (const Summary* summary = summary_of(*node)) norm_orders_[node = summary->value] = order + added;
    }
  }
  return result;
}

// torch's formulas take a norm's statistics for constants: in its second derivative by the input, and in its
// first by the weight or in forward mode. To differentiate those gives no true derivative, as ours would. An
// answer must not change when machine code arrives, so that is left to torch.
void Tape::note(std::string_view name, std::span<const Operand> arguments, const Operand& result) {
  if (!operators::row_of(name).has(operators::kConstantStatistics)) return;
  for (const Operand& argument : arguments.subspan(1)) collect_contents(argument, norm_weights_);
  Nodes made;
  collect_contents(result, made);
  for (const Node* node : made) norm_orders_[node] = 0;
}

void Tape::set_views_apart(const ir::Module& module, const ir::Node& node, Operand& result) {
  if (!makers_of_variables_) makers_of_variables_ = find_makers_of_variables(module);
  if (!makers_of_variables_->contains(&node)) return;
  for (Operand& item : result.items) set_views_apart(module, node, item);
  // What holds it besides would go round the variable.
  if (!result.tensor || result.tensor->is_base || result.tensor.use_count() > 1 ||
      !tracer_.requires_grad(*result.tensor) || result.tensor->unrecorded)
    return;
  result.tensor = tracer_.make_variable(*result.tensor, b_.track(history_of(result)));
}

int Tape::order_added(std::string_view name, Arguments in, int taken) const {
  if (taken < 0) return 0;
  if (name == "func.tangent") return taken == 0 ? 2 : 1;
  if (name != "autograd.grad" && name != "autograd.jacobian" && name != "autograd.hessian") return 0;
  Nodes variables;
  collect_contents(in[1], variables);
  const bool is_by_weight = taken == 0 && !between(variables, norm_weights_).empty();
  return (name == "autograd.hessian" ? 2 : 1) + (is_by_weight ? 1 : 0);
}

void Tape::check_order(const Nodes& roots, int order) const {
  const int taken = order_of_norms(roots);
  require(taken < 0 || taken + order < 3, kTorchDiffers);
}

int Tape::order_of_norms(const Nodes& roots) const {
  int order = -1;
  for (const Node* node : norm_orders_.empty() ? Nodes() : ancestors(roots)) {
    if (const auto found = norm_orders_.find(node); found != norm_orders_.end())
      order = std::max(order, found->second);
  }
  return order;
}

void Tape::collect_contents(const Operand& operand, Nodes& found) const {
  if (operand.tensor) {
    Node* leaf = tracer_.storages[operand.tensor->storage].leaf;
    Node* content = leaf != nullptr ? leaf : tracer_.content_of(operand.tensor->storage, tracer_.state).value;
    if (content != nullptr && content->is_tracked()) found.push_back(content);
  }
  for (const Operand& item : operand.items) collect_contents(item, found);
}

bool Tape::flag(const Operand& operand) {
  require(operand.kind == Kind::Bool, "an option is not a bool");
  return b_.decide(operand.number);
}

Node* Tape::history_of(const Operand& operand) {
  const bool was_enabled = std::exchange(tracer_.state.grad_enabled, true);
  Node* value = tracer_.try_read(*tensor_of(operand));
  tracer_.state.grad_enabled = was_enabled;
  tracer_.reads.clear();
  require(value != nullptr, "a tensor's history cannot be followed");
  return value;
}

Operand Tape::set_grad_enabled(Arguments in) {
  require(!tracer_.is_inside(Transform::Jvp), "it changes the grad mode inside a forward-mode derivative");
  require(!flag(in[0]) || !flag(is_in_inference(in)), "it turns grad on in inference mode");
  tracer_.state.grad_enabled = flag(in[0]);
  return {};
}

Operand Tape::records(Arguments in) {
  const auto is_recorded = [&](const Operand& one) {
    return one.kind == Kind::Tensor && tracer_.records(*tensor_of(one)) && tracer_.requires_grad(*one.tensor);
  };
  return Operand::of(b_.boolean(std::ranges::any_of(items_in(in[0]), is_recorded)));
}

Operand Tape::fork(Arguments in) {
  require(is_float(tensor_of(in[0])->element) && tracer_.may_record, kRaises);
  require(!tracer_.is_inside(Transform::Grad) && !tracer_.is_inside(Transform::Jvp) &&
              !tracer_.is_inside(Transform::Vmap),
          "it changes requires_grad inside a transform");
  Node* value = history_of(in[0]);
  return Operand::of(tracer_.make_variable(*in[0].tensor, b_.track(flag(in[1]) ? value : plain_of(value))));
}

Node* Tape::variable_of(const Operand& tensor) {
  Node* variable = history_of(tensor);
  require(tensor.tensor->is_base && variable->prim == Prim::Track,
          "it differentiates by a view, or by a tensor that does not require grad");
  // A leaf stays the same when its elements are changed.
  Node* leaf = tracer_.storages[tensor.tensor->storage].leaf;
  require(leaf == nullptr || b_.visible(leaf), kLostLeaf);
  return leaf != nullptr ? leaf : variable;
}

Nodes Tape::variables_in(const Operand& tensors, const Nodes& outputs) {
  require(tracer_.is_whole || tracer_.spoiled.empty(), kSpoiled);
  has_differentiated_ = true;
  ++tracer_.input_changes;
  Nodes variables;
  bool has_input = false;
  for (const Operand& operand : items_in(tensors)) {
    variables.push_back(variable_of(operand));
    autodiff::check_variable(variables.back(), outputs);
    has_input |= tracer_.storages[operand.tensor->storage].input >= 0;
  }
  // Any other input that is no leaf might depend on that one, by a path outside the region.
  const Nodes reached = has_input ? ancestors(outputs) : Nodes();
  for (Storage& storage : tracer_.storages)
    storage.differentiated |=
        std::ranges::count(reached, storage.leaf) + std::ranges::count(variables, storage.leaf) > 0;
  const Nodes path = between(variables, outputs);
  require(std::ranges::none_of(path, [&](const Node* node) { return freed_.contains(node); }),
          "it goes through a graph that has been freed");
  for (const auto& [first, end] : tracer_.spoiled) {
    for (auto node = std::ranges::lower_bound(path, first, {}, &Node::id);
         node != path.end() && (*node)->id < end; ++node)
      require((*node)->prim != Prim::Track || std::ranges::count(variables, *node) > 0, kSpoiled);
  }
  return variables;
}

Operand Tape::derivative(Node* value, bool keeps_graph, const TensorRef& like) {
  if (value == nullptr) return {};
  tracer_.reads.clear();
  value = keeps_graph ? forget(b_, closed_, value) : plain_of(value);
  return Operand::of(tracer_.make(value, like ? order_like(tracer_, like) : Order()));
}

Operand Tape::gradient_of(const autodiff::Objective& objective, Node* value, bool keeps_graph,
                          const TensorRef& like) {
  const Operand result = derivative(value, keeps_graph, like);
  Nodes tracked;
  collect_contents(result, tracked);
  if (!tracked.empty()) gradients_.note(tracked[0], objective);
  return result;
}

Seeds Tape::seeds_of(const Operand& outputs, const Operand& cotangents, bool lenient) {
  require(items_in(outputs).size() == items_in(cotangents).size(), kRaises);
  require(lenient || tracer_.state.levels.empty() || innermost().transform >= Transform::Vmap,
          "it calls autograd.grad inside a transform");
  Seeds seeds;
  for (size_t i = 0; i < outputs.items.size(); ++i) {
    Node* output = history_of(outputs.items[i]);
    if (!output->is_tracked() && lenient) continue;
    require(
        output->is_tracked() && (lenient || output->batches == 0 || innermost().transform == Transform::Rows),
        kRaises);
    const Operand& given = cotangents.items[i];
    Node* cotangent =
        given.kind == Kind::None ? b_.broadcast(b_.like(output, 1), output->shape) : history_of(given);
    require(cotangent->rank() == output->rank() && cotangent->element == output->element, kRaises);
    for (int d = 0; d < output->rank(); ++d)
      tracer_.unify(output->shape[d], given.kind == Kind::None ? b_.integer(1) : cotangent->shape[d]);
    seeds.emplace_back(output, cotangent);
  }
  return seeds;
}

void Tape::drop_unused(Nodes& gradients, const Nodes& variables, const Nodes& outputs) {
  // For more, the methods for each choice of them would be too many.
  constexpr size_t kMostForks = 2;
  if (!tracer_.is_whole || variables.empty()) return;
  if (std::ranges::none_of(between(variables, outputs), autodiff::is_control)) return;
  // One sweep carries a row with a bool for each variable.
  Node* places = b_.iota(b_.integer(std::ssize(variables)));
  Seeds marks;
  Node* is_used = b_.broadcast(b_.boolean(false), places->shape);
  for (Node* variable : variables) {
    Node* mark = b_.eq(places, b_.integer(std::ssize(marks)));
    // Neither an unused variable nor the repeat of one is asked about.
    if (gradients[marks.size()] == nullptr ||
        std::ranges::count(marks, variable, &Seeds::value_type::first) > 0)
      is_used = b_.either(is_used, mark);
    marks.emplace_back(variable, mark);
  }
  is_used = b_.either(
      is_used,
      autodiff::any_dependence(b_, autodiff::push_all(b_, marks, outputs, autodiff::Carrying::Dependence)));
  if (variables.size() > kMostForks || b_.in_loop()) return tracer_.check(is_used, Status::RarePath);
  for (size_t i = 0; i < variables.size(); ++i) {
    Node* holds = b_.view(is_used, {}, {{b_.integer(static_cast<int64_t>(i)), {}}});
    if (gradients[i] != nullptr && !tracer_.assume(holds)) gradients[i] = nullptr;
  }
}

void Tape::free_graph(const Nodes& variables, const Nodes& outputs) {
  for (const Node* node : between(variables, outputs)) {
    if (node->prim == Prim::Track && std::ranges::count(variables, node) == 0) freed_.insert(node);
  }
}

std::vector<int> Tape::retaining_storages() const {
  std::vector<int> found;
  for (const int id : std::views::keys(tracer_.state.gradients)) {
    const Node* content = tracer_.content_of(id, tracer_.state).value;
    if (tracer_.storages[id].leaf == nullptr && content != nullptr && content->is_tracked())
      found.push_back(id);
  }
  return found;
}

Nodes Tape::sweep_back(const Seeds& cotangents, Nodes variables, bool keeps_graph, bool tells_unused) {
  const Nodes outputs = outputs_in(cotangents);
  const size_t count = variables.size();
  std::vector<int> retaining = retaining_storages();
  const Nodes path = retaining.empty() ? Nodes() : between(variables, outputs);
  const auto track_of = [&](int id) { return tracer_.content_of(id, tracer_.state).value; };
  std::erase_if(retaining, [&](int id) { return std::ranges::count(path, track_of(id)) == 0; });
  for (const int id : retaining) autodiff::check_variable(variables.emplace_back(track_of(id)), outputs);
  Nodes gradients = variables.size() == 1
                        ? Nodes{gradients_.pull_back(cotangents, variables[0], keeps_graph, free_batch())}
                        : pull_back(b_, cotangents, variables, keeps_graph);
  if (tells_unused) drop_unused(gradients, variables, outputs);
  for (size_t i = 0; i < retaining.size(); ++i) add_to_grad(retaining[i], gradients[count + i], keeps_graph);
  gradients.resize(count);
  return gradients;
}

void Tape::add_to_grad(int storage, Node* gradient, bool keeps_graph) {
  if (gradient != nullptr)
    accumulate_gradient(tracer_, storage, keeps_graph ? forget(b_, closed_, gradient) : plain_of(gradient));
}

Operand Tape::grad(Arguments in) {
  const bool lenient = flag(in[5]);
  const Seeds cotangents = seeds_of(in[0], in[2], lenient);
  const Nodes outputs = outputs_in(cotangents);
  const Nodes variables = variables_in(in[1], outputs);
  const bool keeps_graph = flag(in[4]) || tracer_.is_inside(Transform::Jvp);
  for (Node* variable : variables) {
    // Eager then gives the gradient from before the hook.
    const Custom* custom = autodiff::custom_of(variable);
    require(custom == nullptr || !custom->hook || between(variables, {variable}).size() == 1,
            "it differentiates both by a tensor that has a hook, and by one that this depends on");
  }
  std::vector<Operand> gradients;
  // Who is lenient takes zeros for None.
  for (Node* gradient : sweep_back(cotangents, variables, keeps_graph, /*tells_unused=*/!lenient)) {
    const size_t i = gradients.size();
    gradients.push_back(
        gradient_of({cotangents, variables[i]}, gradient, keeps_graph, in[1].items[i].tensor));
  }
  if (!flag(in[3]) && !tracer_.is_inside(Transform::Grad)) free_graph(variables, outputs);
  return Operand::tuple(std::move(gradients));
}

Operand Tape::backward(Arguments in) {
  require(tracer_.state.levels.empty(), "it calls backward inside a transform");
  const Seeds cotangents = seeds_of(in[0], in[2], /*lenient=*/false);
  const Nodes outputs = outputs_in(cotangents);
  std::vector<Operand> owners = items_in(in[1]);
  for (int id = 0; in[1].items.empty() && id < std::ssize(tracer_.storages); ++id) {
    const Storage& storage = tracer_.storages[id];
    if (storage.leaf == nullptr) continue;
    if (tracer_.content_of(id, tracer_.state).value != nullptr && b_.visible(storage.leaf)) {
      owners.push_back(Operand::of(storage.base));
    } else if (tracer_.state.contents.contains(id)) {
      tracer_.state.gradients[id] = {.kind = Kind::Tensor, .opaque = kLostLeaf};
    }
  }
  // No gradient is kept for such a parameter, but what is on the way to it may have effects.
  const auto is_unkept = [&](const Operand& one) {
    return has_earlier_gradient(tracer_, tensor_of(one)->storage);
  };
  if (tracer_.state.switches.hooks.empty() && retaining_storages().empty() && !has_attached_)
    std::erase_if(owners, is_unkept);
  const Nodes variables = variables_in(Operand::tuple(owners), outputs);
  for (const Operand& owner : owners) {
    if (tracer_.storages[owner.tensor->storage].leaf == nullptr)
      tracer_.state.gradients.try_emplace(owner.tensor->storage);
  }
  const Nodes gradients = sweep_back(cotangents, variables, flag(in[4]), /*tells_unused=*/true);
  for (size_t i = 0; i < owners.size(); ++i) {
    const int storage = owners[i].tensor->storage;
    if (tracer_.storages[storage].leaf != nullptr && !is_unkept(owners[i]))
      add_to_grad(storage, gradients[i], flag(in[4]));
  }
  if (!flag(in[3])) free_graph(variables, outputs);
  return {};
}

Operand Tape::jacobian(Arguments in) {
  Node* output = history_of(in[0]);
  const Nodes variables = variables_in(in[1], {output});
  const bool keeps_graph = flag(in[2]);
  std::vector<Operand> blocks;
  for (Node* block : variables.size() == 1
                         ? Nodes{gradients_.jacobian(output, variables[0], keeps_graph, free_batch())}
                         : autodiff::jacobian(b_, output, variables, keeps_graph, free_batch())) {
    Node* variable = variables[blocks.size()];
    blocks.push_back(output->rank() == 0 ? gradient_of(autodiff::objective_of(b_, output, variable), block,
                                                       keeps_graph, nullptr)
                                         : derivative(block, keeps_graph));
  }
  return Operand::tuple(std::move(blocks));
}

Operand Tape::hessian(Arguments in) {
  Node* output = history_of(in[0]);
  for (Node* size : output->shape) tracer_.unify(size, b_.integer(1));
  Node* variable = variables_in(Operand::tuple({in[1]}), {output})[0];
  return derivative(autodiff::hessian(b_, output, variable, flag(in[2]), free_batch()), flag(in[2]));
}

void Tape::open(Transform transform, Node* size) {
  constexpr int kMostLevels = 32;
  require(free_batch() < kMostLevels && tracer_.may_record, "transforms cannot be followed here");
  if (size != nullptr) batches_.try_emplace(level_count_, b_, free_batch(), size);
  tracer_.state.levels.push_back({transform, level_count_++, static_cast<int>(tracer_.storages.size()),
                                  tracer_.state.grad_enabled, size});
  tracer_.state.grad_enabled |= transform == Transform::Grad;
}

const Level& Tape::innermost() const {
  require(!tracer_.state.levels.empty(), "its transform begins outside the region");
  return tracer_.state.levels.back();
}

Operand Tape::enter(Arguments in) {
  if (in[0].text == "vmap") {
    require(integer_of(in[1])->invariant && (in[2].text == "error" || tracer_.is_whole),
            "its batch is not a plain one");
    open(Transform::Vmap, tracer_.settle(in[1].number));
    tracer_.state.levels.back().randomness = in[2].text;
  } else {
    open(in[0].text == "grad" ? Transform::Grad : Transform::Jvp, nullptr);
  }
  return {};
}

Operand Tape::exit(Arguments /*in*/) {
  for (const auto& [variable, tangent] : variables_[innermost().id]) closed_.push_back(variable);
  tracer_.state.grad_enabled = innermost().grad_was_enabled;
  tracer_.state.levels.pop_back();
  return {};
}

Operand Tape::wrap(Arguments in) {
  const Level& level = innermost();
  const TensorRef& tensor = tensor_of(in[0]);
  Node* value = history_of(in[0]);
  if (level.transform == Transform::Vmap) {
    const int axis = wrap_axis(b_.fix(integer_of(in[1])), value->rank());
    tracer_.unify(value->shape[axis], level.size);
    Order order = order_like(tracer_, tensor);
    std::erase_if(order, [&](int d) { return d != axis && tensor->shape[d]->equals(1); });
    if (order[0] != axis && !level.size->equals(1)) interleaved_.insert(level.id);
    const TensorRef first = select(tracer_, tensor, axis, b_.integer(0));
    return Operand::of(
        tracer_.make_variable(*first, batches_.at(level.id).row(move_dimension(b_, value, axis, 0))));
  }
  if (level.transform == Transform::Grad && !flag(in[1])) return in[0];
  Node* tangent = level.transform == Transform::Jvp ? history_of(in[1]) : value;
  require(is_float(value->element) && tangent->element == value->element && tangent->rank() == value->rank(),
          kRaises);
  for (int d = 0; d < value->rank(); ++d) tracer_.unify(value->shape[d], tangent->shape[d]);
  return Operand::of(
      tracer_.make_variable(*tensor, variables_[level.id].emplace_back(b_.track(value), tangent).first));
}

/// With grad off around a level, nothing outside it records, but for a forward-mode derivative.
Node* Tape::leave_level(Node* value) {
  const std::span outer(tracer_.state.levels.data(), tracer_.state.levels.size() - 1);
  if (!innermost().grad_was_enabled && std::ranges::count(outer, Transform::Jvp, &Level::transform) == 0)
    return plain_of(value);
  const auto variables = std::views::keys(variables_[innermost().id]);
  Node* outside = forget(b_, {variables.begin(), variables.end()}, value);
  if (const autodiff::Objective* objective = gradients_.objective_of(value))
    gradients_.note(outside, *objective);
  return outside;
}

/// The gradients of the rows of a batch are that of the sum of their objectives.
Node* Tape::stack_level(Node* value) {
  Batch& batch = batches_.at(innermost().id);
  Node* stacked = batch.stack(value);
  const autodiff::Objective* objective = gradients_.objective_of(value);
  if (objective == nullptr || tracer_.is_whole || !batch.varies(objective->variable)) return stacked;
  autodiff::Objective of_all{.variable = batch.stack(objective->variable)};
  for (const auto& [output, cotangent] : objective->cotangents)
    of_all.cotangents.emplace_back(batch.stack(output), batch.stack(cotangent));
  gradients_.note(stacked, std::move(of_all));
  return stacked;
}

Operand Tape::unwrap(Arguments in) {
  const Level& level = innermost();
  Node* value = history_of(in[0]);
  const bool is_batch = level.transform == Transform::Vmap;
  if (is_batch && in[1].kind == Kind::None) {
    require(!batches_.at(level.id).varies(value), kRaises);
    return in[0];
  }
  const bool is_local = tracer_.is_local(*in[0].tensor);
  require(is_local || tracer_.is_whole, "a transformed function returns a tensor from outside it");
  if (!is_local) {
    Node* outside = is_batch ? batches_.at(level.id).stack(value) : leave_level(value);
    if (is_batch)
      outside = move_dimension(b_, outside, 0, wrap_axis(b_.fix(integer_of(in[1])), outside->rank()));
    return Operand::of(tracer_.make_stand_in(outside, {&in[0].tensor, 1}));
  }
  if (!is_batch) return Operand::of(tracer_.make(leave_level(value), order_like(tracer_, in[0].tensor)));
  const int axis = wrap_axis(b_.fix(integer_of(in[1])), value->rank() + 1);
  // Eager's batch stays outermost in memory, wherever its dimension goes. Any other each operator moves or
  // not.
  require(tracer_.is_whole || value->is_single() || !interleaved_.contains(level.id),
          "its batch is not outermost in memory");
  Order order = {axis};
  for (const int d : order_like(tracer_, in[0].tensor)) order.push_back(d < axis ? d : d + 1);
  return Operand::of(tracer_.make(move_dimension(b_, stack_level(value), 0, axis), order));
}

Operand Tape::tangent(Arguments in) {
  has_differentiated_ = true;
  Node* value = history_of(in[0]);
  const Seeds& seeds = variables_[innermost().id];
  const bool is_second = seeds.size() == 1 && gradients_.objective_of(value) != nullptr;
  Node* tangent = is_second ? gradients_.push_forward(seeds[0].first, seeds[0].second, value, free_batch())
                            : push_forward(b_, seeds, value);
  require(tangent != nullptr || !flag(in[1]), kRaises);
  tangent = leave_level(tangent != nullptr ? tangent : b_.zeros_like(value));
  // Its summaries are made of the variables of inner levels.
  if (is_second) tangent = forget(b_, closed_, tangent);
  return Operand::of(tracer_.make(tangent, order_like(tracer_, in[0].tensor)));
}

Operand Tape::enter_inference(Arguments in) {
  require(!tracer_.is_inside(Transform::Jvp), "it changes the grad mode inside a forward-mode derivative");
  const bool is_on = flag(in[0]);
  tracer_.state.switches.inference.emplace_back(is_on, std::exchange(tracer_.state.grad_enabled, !is_on));
  return {};
}

Operand Tape::exit_inference(Arguments /*in*/) {
  auto& entered = tracer_.state.switches.inference;
  require(!entered.empty(), kRaises);
  tracer_.state.grad_enabled = entered.back().second;
  entered.pop_back();
  return {};
}

Operand Tape::is_in_inference(Arguments /*in*/) {
  const auto& entered = tracer_.state.switches.inference;
  return Operand::of(b_.boolean(!entered.empty() && entered.back().first));
}

Operand Tape::enter_duals(Arguments /*in*/) {
  require(!tracer_.is_inside(Transform::Jvp), kRaises);
  open(Transform::Jvp, nullptr);
  tracer_.state.switches.dual_level = innermost().id;
  return {};
}

Operand Tape::exit_duals(Arguments in) {
  tracer_.state.switches.dual_level.reset();
  return exit(in);
}

Operand Tape::has_duals(Arguments /*in*/) {
  return Operand::of(b_.boolean(tracer_.state.switches.dual_level.has_value()));
}

Operand Tape::pack_dual(Arguments in) {
  require(tracer_.state.switches.dual_level == innermost().id, "it makes a dual tensor inside a transform");
  return wrap(in);
}

Operand Tape::unpack_dual(Arguments in) {
  require(tracer_.state.switches.dual_level == innermost().id, "it unpacks a dual tensor inside a transform");
  Node* value = history_of(in[0]);
  Node* tangent = push_forward(b_, variables_[innermost().id], value);
  const Operand primal = Operand::of(tracer_.make_variable(*in[0].tensor, leave_level(value)));
  if (tangent == nullptr) return Operand::tuple({primal, {}});
  return Operand::tuple(
      {primal, Operand::of(tracer_.make(leave_level(tangent), order_like(tracer_, in[0].tensor)))});
}

Operand Tape::depth(Arguments /*in*/) { return Operand::of(b_.integer(free_batch())); }

Operand Tape::enter_rows(Arguments in) {
  Node* start = integer_of(in[0]);
  Node* end = integer_of(in[1]);
  require(start->invariant && end->invariant && tracer_.state.levels.empty(),
          "its rows take several batches");
  std::vector<TensorRef> indexed, written, read;
  tensors_under(in[2], indexed);
  tensors_under(in[3], written);
  tensors_under(in[4], read);
  b_.check(b_.le(b_.integer(0), start), Status::RarePath);
  Node* most = b_.integer(passes::kBatchElements);
  for (const TensorRef& tensor : read)
    most = b_.min(most, b_.div(b_.integer(passes::kBroadcastElements), b_.product(tensor->shape)));
  for (const auto* tensors : {&indexed, &written}) {
    for (const TensorRef& tensor : *tensors) {
      require(tensor->rank() > 0, kRaises);
      b_.check(b_.le(end, tensor->shape[0]), Status::BadIndex);
      Node* elements = b_.product({tensor->shape.begin() + 1, tensor->shape.end()});
      most = b_.min(most, b_.div(b_.integer(passes::kBatchElements), elements));
    }
  }
  read.insert(read.end(), indexed.begin(), indexed.end());
  for (const TensorRef& target : written) {
    const auto overlaps = [&](const TensorRef& other) {
      return tracer_.may_alias(other->storage, target->storage);
    };
    require(std::ranges::none_of(read, overlaps) && std::ranges::count_if(written, overlaps) == 1,
            "its rows depend on each other");
    for (int root : tracer_.storages[target->storage].roots) tracer_.storages[root].stands_apart = true;
    ++tracer_.input_changes;
  }
  require(b_.decide(b_.lt(b_.integer(1), most)), "its rows are too large to batch");
  Node* rest = b_.sub(end, start);
  require(b_.decide(b_.lt(b_.integer(0), rest)), "it has no rows");
  // A whole method has no loop to go on to the next batch.
  Node* count = tracer_.settle(tracer_.is_whole || b_.decide(b_.le(rest, most)) ? rest : most);
  open(Transform::Rows, count);
  return Operand::of(b_.add(start, count));
}

Operand Tape::get_row(Arguments in) {
  const Level& level = innermost();
  const TensorRef rows = narrow(tracer_, tensor_of(in[0]), 0, integer_of(in[1]), level.size);
  Node* row = batches_.at(level.id).row(tracer_.read(*rows));
  return Operand::of(tracer_.make_variable(*select(tracer_, rows, 0, b_.integer(0)), row));
}

Operand Tape::collect_rows(Arguments in) {
  require(tracer_.state.grad_enabled == innermost().grad_was_enabled, "a turn changes the grad mode");
  if (in[0].number != nullptr && in[1].kind != Kind::None) return in[0];
  Node* value = history_of(in[0]);
  if (in[1].kind != Kind::None) {
    const Shape shape(tensor_of(in[1])->shape.begin() + 1, in[1].tensor->shape.end());
    while (value->shape.size() > shape.size() && value->shape[0]->equals(1))
      value = b_.reshape(value, {value->shape.begin() + 1, value->shape.end()});
    value = tracer_.stretch(value, shape);
  } else {
    require(!is_channels_last(tracer_, in[0].tensor), "its rows are channels-last");
    require(tracer_.is_local(*in[0].tensor), "it collects views of a tensor from outside the loop");
  }
  return Operand::of(tracer_.make(batches_.at(innermost().id).stack(value)));
}

Operand Tape::stack_rows(Arguments in) {
  std::vector<Operand> rows;
  for (const Operand& run : items_in(in[0])) {
    if (tensor_of(run)->shape[0]->equals(1))
      rows.push_back(Operand::of(select(tracer_, run.tensor, 0, b_.integer(0))));
  }
  if (rows.size() == in[0].items.size()) return decompose(tracer_, {"stack", {Operand::tuple(rows)}});
  return Operand::of(tracer_.make(tracer_.read(*decompose(tracer_, {"cat", {in[0]}}).tensor)));
}

void Tape::check_for_export(const Nodes& roots) const {
  require(tracer_.spoiled.empty(), kSpoiled);
  require(between(closed_, roots).empty(), "it hands on a tensor from inside a transform");
}

bool Tape::is_freed(Node* root) const {
  return std::ranges::any_of(ancestors({root}), [&](const Node* node) { return freed_.contains(node); });
}

}  // namespace rushlight::lowering
