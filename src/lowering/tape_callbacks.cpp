// The tape's built-ins that call the program back: custom Functions, and tensor hooks.

#include "lowering/rules/leaves.h"
#include "lowering/tape.h"

namespace rushlight::lowering {
namespace {

/// How the text of a function that removes a hook begins. No function of the program has such a name.
constexpr std::string_view kRemover = "remove hook ";

enum class Role : uint8_t { Constant, Ordinary, Changed };

/// Calls `visit` on each number and tensor that a value holds.
void for_each_part(Operand& operand, const std::function<void(Operand&)>& visit) {
  if (operand.number != nullptr || operand.tensor) visit(operand);
  for (Operand& item : operand.items) for_each_part(item, visit);
}

/// As autograd's engine does with what a backward function gives.
Node* fitted(Tracer& tracer, Node* gradient, const Node* input) {
  Builder& b = tracer.builder;
  const int extra = gradient->rank() - input->rank();
  require(extra >= 0, "a backward function gives a gradient of another shape");
  std::vector<int> summed = row_major_order(extra);
  std::vector<int> kept;
  for (int d = 0; d < input->rank(); ++d) {
    if (input->shape[d]->equals(1)) {
      summed.push_back(extra + d);
    } else {
      tracer.unify(gradient->shape[extra + d], input->shape[d]);
      kept.push_back(d);
    }
  }
  if (!summed.empty()) gradient = b.spread(b.reduce(Prim::Add, gradient, summed), input->shape, kept);
  return b.cast(gradient, input->element);
}

/// Whether all that there was before is as it was.
bool is_unchanged(const Tracer& tracer, const State& before, size_t storage_count) {
  const State& now = tracer.state;
  const auto is_same_content = [&](const auto& entry) {
    const bool is_new =
        std::cmp_greater_equal(entry.first, storage_count) && tracer.storages[entry.first].input < 0;
    return is_new || entry.second.value == tracer.content_of(entry.first, before).value;
  };
  const auto is_same_cell = [&](const auto& entry) { return now.cells.at(entry.first) == entry.second; };
  return now.stored_slots == before.stored_slots && now.gradients == before.gradients &&
         std::ranges::all_of(now.contents, is_same_content) &&
         std::ranges::all_of(before.cells, is_same_cell);
}

}  // namespace

/// One call of a custom Function. The operands of its hub are its inputs, its outputs' values, and then each
/// part of what its backward function holds.
class Tape::CustomFunction final : public autodiff::Joint {
 public:
  explicit CustomFunction(Tape& tape) : tape_(tape) {}

  size_t result_count() const override { return outputs.size(); }

  Nodes pull(Builder& b, Node* hub, const Nodes& cotangents, const std::vector<bool>& /*wanted*/,
             bool keeps_graph) const override {
    Tracer& tracer = tape_.tracer_;
    const Nodes operands = autodiff::operands_of_hub(hub);
    Nodes gradients = tape_.call_back(keeps_graph, [&] {
      Operand now = held;
      size_t next = input_count + outputs.size();
      for_each_part(now, [&](Operand& part) {
        Node* value = operands[next++];
        const auto output = std::ranges::find(outputs, part.tensor, &Output::tensor);
        if (part.tensor && output != outputs.end() && output->is_recorded)
          value = autodiff::make_result(b, hub, static_cast<int>(output - outputs.begin()), value);
        // A tensor that it has saved cannot have changed. Any other it sees as it is now.
        const bool is_same = part.tensor && tracer.try_read(*part.tensor) == value;
        if (part.tensor && !is_same) part = Operand::of(tracer.make_variable(*part.tensor, value));
        if (part.number != nullptr) part.number = value;
      });
      tracer.reads.clear();
      std::vector<Operand> given;
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Node* output = operands[input_count + i];
        Node* cotangent = cotangents[i] == nullptr && materializes && outputs[i].tensor ? b.zeros_like(output)
                                                                                        : cotangents[i];
        given.push_back(cotangent != nullptr ? Operand::of(tracer.make(b.broadcast(cotangent, output->shape)))
                                             : Operand());
      }
      return tracer.call(now.items[0], {now.items[1], Operand::tuple(std::move(given)), needed});
    });
    while (gradients.size() > input_count && gradients.back() == nullptr) gradients.pop_back();
    require(gradients.size() == input_count,
            "a backward function gives another number of gradients than it has inputs");
    for (size_t i = 0; i < input_count; ++i)
      gradients[i] = gradients[i] != nullptr && operands[i]->is_tracked()
                         ? fitted(tracer, gradients[i], operands[i])
                         : nullptr;
    return gradients;
  }

  struct Output {
    TensorRef tensor;
    bool is_recorded = false;
  };
  size_t input_count = 0;
  std::vector<Output> outputs;
  /// The function, and the saved tensors.
  Operand held;
  Operand needed;
  bool materializes = true;

 private:
  Tape& tape_;
};

Nodes Tape::call_back(bool keeps_graph, const std::function<Operand()>& function) {
  // In the replay of a branch or a loop, nothing that it does would be seen afterwards.
  const bool is_replayed = &b_.current() != sweep_body_;
  const State before = tracer_.state;
  const size_t storage_count = tracer_.storages.size();
  tracer_.state.grad_enabled = keeps_graph;
  const Operand result = function();
  Nodes values;
  for (const Operand& one : result.kind == Kind::Tuple ? result.items : std::vector{result})
    values.push_back(one.kind == Kind::None ? nullptr
                     : keeps_graph          ? history_of(one)
                                            : plain_of(history_of(one)));
  tracer_.state.grad_enabled = before.grad_enabled;
  if (is_replayed) {
    require(is_unchanged(tracer_, before, storage_count),
            "a backward function in a branch or a loop has effects");
    tracer_.state = before;
  }
  return values;
}

Operand Tape::attach(Arguments in) {
  if (!flag(records(in))) return in[1];
  has_attached_ = true;
  const auto call = std::make_shared<CustomFunction>(*this);
  const auto value_of = [&](const Operand& one) {
    return one.kind == Kind::None ? b_.real(0) : history_of(one);
  };
  Nodes operands;
  std::vector<Operand> needed;
  for (const Operand& input : in[0].items) {
    operands.push_back(value_of(input));
    needed.push_back(Operand::of(b_.boolean(operands.back()->is_tracked())));
  }
  call->input_count = operands.size();
  call->needed = Operand::tuple(std::move(needed));
  call->materializes = flag(in[4]);
  call->held = Operand::tuple({in[5], in[2]});
  const auto role_of = [&](size_t i) { return static_cast<Role>(b_.fix(integer_of(in[3].items[i]))); };
  for (const Operand& output : in[1].items) {
    operands.push_back(output.tensor ? tracer_.read(*detach(tracer_, output.tensor)) : value_of(output));
    call->outputs.push_back({output.tensor, output.tensor && is_float(output.tensor->element) &&
                                                role_of(call->outputs.size()) != Role::Constant});
  }
  for_each_part(call->held, [&](Operand& part) {
    const bool is_output = std::ranges::count(in[1].items, part.tensor, &Operand::tensor) > 0;
    operands.push_back(!part.tensor                           ? part.number
                       : is_output && part.tensor->unrecorded ? tracer_.read(*detach(tracer_, part.tensor))
                                                              : history_of(part));
    if (part.tensor)
      tracer_.saved.insert(tracer_.storages[part.tensor->storage].roots.begin(),
                           tracer_.storages[part.tensor->storage].roots.end());
  });

  Node* hub = autodiff::make_hub(b_, call, operands);
  std::vector<Operand> results = in[1].items;
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorRef output = results[i].tensor;
    if (!call->outputs[i].is_recorded) {
      if (output && tracer_.requires_grad(*output)) results[i] = Operand::of(detach(tracer_, output));
      continue;
    }
    Node* value = autodiff::make_result(b_, hub, static_cast<int>(i), operands[call->input_count + i]);
    if (role_of(i) == Role::Changed) {
      const Storage& storage = tracer_.storages[output->storage];
      require(output->is_base && storage.leaf == nullptr && storage.input < 0,
              "a custom Function changes a leaf or a view in place");
      tracer_.state.contents[output->storage].value = value;
    } else {
      results[i] = Operand::of(tracer_.make_variable(*output, value));
    }
  }
  return Operand::tuple(std::move(results));
}

Operand Tape::register_hook(Arguments in) {
  const TensorRef& tensor = tensor_of(in[0]);
  require(!has_earlier_gradient(tracer_, tensor->storage),
          "it puts a hook on a parameter, which later calls would run");
  const int number = hook_count_++;
  autodiff::add_hook(variable_of(in[0]), [this, number, function = in[1], shape = tensor->shape](
                                             Node* cotangent, bool keeps_graph) {
    if (!tracer_.state.switches.hooks.contains(number)) return cotangent;
    Node* changed = call_back(keeps_graph, [&] {
      tracer_.reads.clear();
      const Operand given = Operand::of(tracer_.make(b_.broadcast(cotangent, shape)));
      const Operand result = tracer_.call(function, {given});
      return result.kind == Kind::None ? given : Operand::of(tensor_of(result));
    })[0];
    require(changed->element == cotangent->element && changed->shape.size() == shape.size(),
            "a hook changes the size or the type of its value");
    for (size_t d = 0; d < shape.size(); ++d) tracer_.unify(changed->shape[d], shape[d]);
    return changed;
  });
  tracer_.state.switches.hooks.insert(number);
  return {.kind = Kind::Function, .text = std::string(kRemover) + std::to_string(number)};
}

bool Tape::remove_hook(const Operand& function) {
  if (function.kind != Kind::Function || !function.text.starts_with(kRemover)) return false;
  tracer_.state.switches.hooks.erase(std::stoi(function.text.substr(kRemover.size())));
  return true;
}

}  // namespace rushlight::lowering
