#include "lowering/rules/drawing.h"

#include <ranges>

#include "lowering/rules/term.h"

namespace rushlight::lowering {
namespace {

constexpr const char* kThroughMkl = "this build of torch has MKL draw these numbers";
constexpr const char* kSavedState = "it uses a generator's state, other than to restore it";
/// That of a new `torch.Generator`.
constexpr int64_t kDefaultSeed = 67280421310721;

/// In a whole method a `torch.Generator` is a tensor, like the default one.
int storage_of(Tracer& tracer, const Operand& generator) {
  if (generator.kind == Kind::None) return tracer.default_generator()->storage;
  require(tracer.is_whole, "it draws from a generator of its own");
  const Tensor& state = *tensor_of(generator);
  require(state.is_base && state.element == Element::Int64 && state.rank() == 1 &&
              state.shape[0]->equals(generator_layout::kLength),
          kUnknownForm);
  return state.storage;
}

Node* state_in(Tracer& tracer, int storage) {
  Node* state = tracer.content_of(storage, tracer.state).value;
  require(state != nullptr && !tracer.storages[storage].is_merged,
          "which generator it uses depends on the path");
  return state;
}

/// Not by `Tracer::write`, since neither autograd nor a transform sees a generator change.
void set_state(Tracer& tracer, int storage, Node* state) {
  tracer.state.contents[storage].value = state;
  ++tracer.input_changes;
}

/// The numbers of the open batches in which each row has its own draw, outermost first.
std::vector<int> batches_that_differ(const Tracer& tracer) {
  std::vector<int> batches;
  for (int number = 0; const Level& level : tracer.state.levels) {
    if (level.size != nullptr && level.randomness != "same") {
      require(level.randomness == "different", "it draws random numbers inside a batch that forbids them");
      batches.push_back(number);
    }
    ++number;
  }
  return batches;
}

}  // namespace

Node* draw(Tracer& tracer, const Operand& generator, const Shape& shape, const Order& order,
           const Sampler& sampler) {
  Builder& b = tracer.builder;
  // A backward pass computes its region again, which would draw other numbers.
  require(tracer.is_whole || !tracer.state.grad_enabled || !tracer.state.levels.empty() ||
              std::ranges::none_of(tracer.storages, &Storage::requires_grad),
          "it draws random numbers among tensors that require grad");
  const std::vector<int> batches = batches_that_differ(tracer);
  Shape whole;
  for (int batch : batches) whole.push_back(tracer.state.levels[batch].size);
  Order whole_order = row_major_order(static_cast<int>(batches.size()));
  for (int d : order) whole_order.push_back(d + static_cast<int>(batches.size()));
  whole.insert(whole.end(), shape.begin(), shape.end());

  Amount amount{b.integer(1), b.integer(1)};
  IndexRow place{b.integer(0), Nodes(whole.size())};
  for (int d : std::views::reverse(whole_order)) {
    place.steps[d] = amount.count;
    amount = {b.mul(amount.count, whole[d]), b.mul(amount.room, bound_of(whole[d]))};
  }
  if (tracer.is_whole) amount.room = b.max(amount.room, b.integer(1));

  const int storage = storage_of(tracer, generator);
  Twister twister = Twister::unpack(b, state_in(tracer, storage));
  Node* drawn = b.view(sampler(twister, amount), whole, {place});
  set_state(tracer, storage, twister.pack());
  for (int batch : batches) drawn = b.row(drawn, batch);
  return drawn;
}

Node* draw_for(Tracer& tracer, const Operand& generator, const TensorRef& tensor, const Sampler& sampler) {
  return draw(tracer, generator, tensor->shape, order_like(tracer, tensor), sampler);
}

Sampler uniform_sampler(Element element) {
  return [=](Twister& twister, Amount amount) { return twister.uniform(element, amount); };
}

Node* draw_bernoulli(Tracer& tracer, const Operand& generator, const TensorRef& tensor, Node* chance) {
  require(tracer.is_whole || !tracer.draws_through_mkl(), kThroughMkl);
  return tracer.builder.lt(draw_for(tracer, generator, tensor, uniform_sampler(Element::Float64)), chance);
}

Node* draw_exponential(Tracer& tracer, const Operand& generator, const TensorRef& tensor) {
  require(tracer.is_whole || !tracer.draws_through_mkl(), kThroughMkl);
  const formula::Term uniform(tracer.builder,
                              draw_for(tracer, generator, tensor, uniform_sampler(Element::Float64)));
  return (-log1p(-uniform)).node;
}

std::optional<Operand> lower_generator_builtin(Tracer& tracer, std::string_view name,
                                               std::span<const Operand> inputs) {
  const bool is_own = name.starts_with("generator.");
  const bool seeds = name == "torch.manual_seed" || name == "generator.manual_seed";
  const bool saves = name == "torch.get_rng_state" || name == "generator.get_state";
  const bool restores = name == "torch.set_rng_state" || name == "generator.set_state";
  if (!tracer.is_whole || !(is_own || seeds || saves || restores)) return std::nullopt;
  Builder& b = tracer.builder;
  if (name == "generator.new") {
    require(tracer.is_here(inputs[0]), "it is for another device");
    return Operand::of(tracer.make(Twister::seeded(b, b.integer(kDefaultSeed)).pack()));
  }
  const int storage = storage_of(tracer, is_own ? inputs[0] : Operand());
  if (seeds) {
    set_state(tracer, storage, Twister::seeded(b, integer_of(inputs.back())).pack());
    return Operand();
  }
  if (restores) {
    require(inputs.back().opaque == kSavedState, "it restores a generator's state that it has not saved");
    set_state(tracer, storage, tracer.read(*inputs.back().items[0].tensor));
    return Operand();
  }
  require(saves || name == "generator.clone_state", "a library does not keep its generator's seed");
  const Operand copy = Operand::of(tracer.make(state_in(tracer, storage)));
  // Its bytes are not those of eager's, so nothing may look into it.
  return saves ? Operand{.kind = Kind::Object, .items = {copy}, .opaque = kSavedState} : copy;
}

}  // namespace rushlight::lowering
