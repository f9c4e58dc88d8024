#include "lowering/outputs.h"

#include "lowering/lowering.h"

namespace rushlight::lowering {
namespace {

using Make = Recipe::Make;

class OutputWriter {
 public:
  OutputWriter(Tracer& tracer, const std::vector<Input>& inputs)
      : tracer_(tracer), b_(tracer.builder), inputs_(inputs) {}

  Outputs run(std::span<const Operand> results) {
    for (const Operand& operand : results) outputs_.results.push_back(recipe_for(operand));
    for (const auto& [slot, operand] : tracer_.state.stored_slots) {
      const Input* input = operand.input >= 0 ? &inputs_[operand.input] : nullptr;
      const bool unchanged =
          input != nullptr && input->parent < 0 && input->source == Source{Source::From::Slot, nullptr, slot};
      if (!unchanged) outputs_.slots.emplace_back(slot, recipe_for(operand));
    }
    for (const int place : changed_dicts(tracer_)) {
      const int given = add({.make = Make::Input, .index = place});
      outputs_.dicts.emplace_back(
          given, recipe_for({.kind = Kind::Dict, .cell = tracer_.given_dicts.at(place).cell}));
    }
    for (const TensorRef& tensor : recorded_tensors(tracer_, results)) {
      require(seen_through_[tensor->storage].size() == 1,
              "it hands on several views of a tensor that requires grad");
      outputs_.recorded.push_back(tensors_.at(tensor.get()));
    }
    check_origins();
    for (const auto& [storage, recipe] : bases_) write_new_tensor(storage, recipe);
    commit_inputs(tracer_, inputs_);
    return std::move(outputs_);
  }

 private:
  int add(Recipe recipe) {
    outputs_.recipes.push_back(std::move(recipe));
    return static_cast<int>(outputs_.recipes.size()) - 1;
  }

  int yield(const Nodes& scalars) {
    const int first = b_.program().add_words(static_cast<int>(scalars.size()));
    for (int word = first; Node * scalar : scalars)
      b_.append(b_.make({.prim = Prim::Yield, .operands = {scalar}, .payload = payload::InWord{word++}}));
    return first;
  }

  /// A region can still end before its first transform.
  [[noreturn]] void refuse_complex() const {
    constexpr const char* kReason = "it hands on a complex tensor, and not its view_as_real";
    const auto first = std::ranges::find(b_.program().nodes, Prim::Fourier, &Node::prim);
    require(first != b_.program().nodes.end(), kReason);
    throw EndsSooner(kReason, first->id);
  }

  int recipe_for(const Operand& operand) {
    if (operand.input >= 0) return add({.make = Make::Input, .index = operand.input});
    if (operand.tensor) return recipe_for(*operand.tensor);
    if (operand.opaque == kComplex) refuse_complex();
    require(operand.kind != Kind::Tensor, operand.opaque);
    require(operand.opaque != kUnwritten, kUnwritten);
    if (operand.number != nullptr) {
      require(!operand.maybe_int, "a number may be an int or a float");
      return add({.make = Make::Number, .kind = operand.kind, .index = yield({operand.number})});
    }
    if (!operand.is(Kind::Tuple | Kind::List | Kind::Slice | Kind::Dict)) {
      require(operand.kind != Kind::Object, "it is in the middle of a walk over a dict");
      require(!operand.is(Kind::Function | Kind::Complex), "it hands on a function or a complex number");
      return add({.kind = operand.kind, .text = operand.text});
    }
    if (const auto known = lists_.find(operand.cell); known != lists_.end()) return known->second;
    Recipe recipe{.make = Make::Sequence, .kind = operand.kind, .type = operand.type};
    require(operand.cell < 0 || tracer_.state.cells.contains(operand.cell),
            "a list is made on one path only");
    for (const auto& item : operand.cell >= 0 ? tracer_.state.cells.at(operand.cell).items : operand.items) {
      for (const Operand& part : operand.kind == Kind::Dict ? std::span(item.items) : std::span(&item, 1))
        recipe.items.push_back(recipe_for(part));
    }
    const int made = add(std::move(recipe));
    if (operand.cell >= 0) lists_[operand.cell] = made;
    return made;
  }

  int recipe_for(const Tensor& tensor) {
    if (const auto known = tensors_.find(&tensor); known != tensors_.end()) return known->second;
    const Storage& storage = tracer_.storages[tensor.storage];
    require(!tensor.is_empty() || (storage.input < 0 && !tracer_.requires_grad(tensor)), "a tensor is empty");
    require(!storage.is_variable || (storage.is_new_leaf && tensor.is_base), kHandsOnVariable);
    require(tensor.generation == storage.generation,
            "it hands on a view from before its tensor came to require grad");
    const bool records = tracer_.state.grad_enabled || storage.input < 0;
    require(!tracer_.requires_grad(tensor) || tensor.is_base || tensor.unrecorded != records,
            "it hands on a view that was made in another grad mode");
    if (!bases_.contains(tensor.storage)) {
      bases_[tensor.storage] =
          add({.make = storage.input >= 0 ? Make::Input : Make::NewTensor, .index = storage.input});
    }
    std::vector<int>& seen = seen_through_[tensor.storage];
    if (tensor.is_base) return tensors_[&tensor] = seen.emplace_back(bases_[tensor.storage]);
    // The derivative of `as_strided` shares a gradient out among the elements that have one address.
    require(storage.input < 0 || !tracer_.requires_grad(tensor) || !may_overlap_itself(b_, storage.base),
            "it hands on a view of an expanded tensor that requires grad");
    // Of a size that varied, the strides that are kept are not eager's.
    require(std::ranges::all_of(storage.base->shape, &Node::invariant),
            "it hands on a tensor whose size varies in the region");
    if (tensor.offset->equals(0) && tensor.shape == storage.base->shape &&
        tensor.strides == storage.base->strides)
      whole_views_.insert(static_cast<int>(outputs_.recipes.size()));
    Nodes layout = {tensor.offset};
    layout.insert(layout.end(), tensor.shape.begin(), tensor.shape.end());
    layout.insert(layout.end(), tensor.strides.begin(), tensor.strides.end());
    return tensors_[&tensor] = seen.emplace_back(add({.make = Make::View,
                                                      .index = bases_[tensor.storage],
                                                      .word = yield(layout),
                                                      .rank = tensor.rank(),
                                                      .detached = tensor.detached}));
  }

  /// A merged tensor is handed on as a new one, so it must turn out to be neither an input nor another
  /// output.
  void check_origins() {
    for (const auto& [storage, recipe] : bases_) {
      const auto shares = [&](const auto& other) {
        return other.first != storage && tracer_.may_alias(storage, other.first);
      };
      require(!tracer_.storages[storage].is_variable || std::ranges::none_of(bases_, shares),
              kHandsOnVariable);
      if (!tracer_.storages[storage].is_merged) continue;
      Node* origin = tracer_.content_of(storage, tracer_.state).origin;
      require(origin != nullptr, "a tensor is made on one path only");
      b_.check(b_.lt(b_.integer(0), origin), Status::RarePath);
      for (const auto& [other, unused] : bases_) {
        Node* its = tracer_.content_of(other, tracer_.state).origin;
        if (other != storage && its != nullptr && tracer_.may_alias(storage, other))
          b_.check(b_.ne(origin, its), Status::RarePath);
      }
    }
  }

  void write_new_tensor(int storage, int recipe) {
    if (tracer_.storages[storage].input >= 0) return;
    const Tensor& base = *tracer_.storages[storage].base;
    require(std::ranges::all_of(base.shape, &Node::invariant),
            "it hands on a tensor whose size varies in the region");
    const int index = outputs_.recipes[recipe].index = static_cast<int>(outputs_.tensors.size());
    outputs_.tensors.push_back({base.element, base.rank()});
    Tensor detached = base;
    detached.detached = true;
    Node* value = tracer_.read(detached);
    require(value->batches == 0, "it hands on a row of a batch");
    b_.append(b_.make({.prim = Prim::Output,
                       .element = base.element,
                       .shape = base.shape,
                       .operands = {value},
                       .payload = payload::Output{index, base.strides}}));
    const std::vector<int>& seen = seen_through_[storage];
    if (seen.size() != 1 || seen[0] == recipe) return;
    if (whole_views_.contains(seen[0])) {
      outputs_.recipes[seen[0]] = std::exchange(outputs_.recipes[recipe], {});
    } else {
      outputs_.recipes[seen[0]].make = Make::Restride;
    }
  }

  Tracer& tracer_;
  Builder& b_;
  const std::vector<Input>& inputs_;
  Outputs outputs_;
  std::map<const Tensor*, int> tensors_;
  std::map<int, int> lists_;
  /// By storage: the recipe of its base, and those of the tensors that are handed on.
  std::map<int, int> bases_;
  std::map<int, std::vector<int>> seen_through_;
  /// The recipes of the views that are laid out just as their bases are.
  std::set<int> whole_views_;
};

/// Writes only the parts that changed, if the content is a chain of updates of the input.
void commit(Builder& b, const std::vector<Input>& inputs, Node* input, Node* content) {
  Nodes updates;
  Node* rest = content;
  for (; rest->prim == Prim::Update; rest = rest->operands[0]) updates.push_back(rest);
  const auto is_written = [&](const Node* value) {
    return value->prim == Prim::Input && std::ranges::any_of(inputs, [&](const Input& each) {
             return each.word == value->as<payload::Input>().word && each.written;
           });
  };
  const auto write = [&](Node* value, const IndexMap& map) {
    if (is_written(value)) {
      // A cast that changes nothing makes a copy, which goes before any input is written.
      Nodes& nodes = b.current().nodes;
      const auto place = std::ranges::find(nodes, Prim::Commit, &Node::prim) - nodes.begin();
      value = b.append(b.make(
          {.prim = Prim::Cast, .element = value->element, .shape = value->shape, .operands = {value}}));
      std::rotate(nodes.begin() + place, nodes.end() - 1, nodes.end());
    }
    b.append(b.make({.prim = Prim::Commit,
                     .element = input->element,
                     .operands = {input, value},
                     .payload = payload::Write{map}}));
  };
  if (rest != input) return write(content, b.identity_map(input->rank()));
  for (auto update = updates.rbegin(); update != updates.rend(); ++update)
    write((*update)->operands[1], map_of(**update));
}

}  // namespace

void commit_inputs(Tracer& tracer, const std::vector<Input>& inputs) {
  for (const auto& [storage, content] : tracer.state.contents) {
    Node* input = tracer.storages[storage].initial;
    if (input == nullptr || content.value == input) continue;
    require(content.value != nullptr, "a tensor may have been written through another name");
    commit(tracer.builder, inputs, input, plain_of(content.value));
  }
}

std::vector<TensorRef> recorded_tensors(const Tracer& tracer, std::span<const Operand> results) {
  std::vector<TensorRef> found;
  const std::function<void(const Operand&)> visit = [&](const Operand& operand) {
    const TensorRef& tensor = operand.tensor;
    if (tensor && tracer.storages[tensor->storage].input < 0 && tracer.requires_grad(*tensor) &&
        std::ranges::find(found, tensor) == found.end())
      found.push_back(tensor);
    const auto cell = tracer.state.cells.find(operand.cell);
    std::ranges::for_each(cell != tracer.state.cells.end() ? cell->second.items : operand.items, visit);
  };
  std::ranges::for_each(results, visit);
  for (const auto& [slot, operand] : tracer.state.stored_slots) visit(operand);
  for (const int place : changed_dicts(tracer))
    visit(tracer.state.cells.at(tracer.given_dicts.at(place).cell));
  return found;
}

Outputs write_outputs(Tracer& tracer, const std::vector<Input>& inputs, std::span<const Operand> results) {
  return OutputWriter(tracer, inputs).run(results);
}

}  // namespace rushlight::lowering
