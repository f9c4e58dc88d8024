#include "placement/dry_run.h"

#include <ATen/core/Tensor.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>

#include <algorithm>
#include <ranges>

#include "interpreter/devices/contents.h"
#include "interpreter/evaluate.h"
#include "operators/table.h"
#include "values/host.h"
#include "values/python.h"
#include "values/recursion.h"
#include "values/tensor.h"

namespace rushlight::runtime::placement {
namespace {

using ir::Op;

/// How many frames tell situations apart. More would make each depth of a recursion a new one.
constexpr size_t kFramesThatMatter = 2;

struct Held {
  Value value;
  /// It depends on elements that do not exist. A tensor or container is listed in `guessed_` instead.
  bool guessed = false;
};
using Helds = std::vector<Held>;

/// The devices and flags in a value, without regard to order or number, so that loops settle.
uint64_t summarize(const Value& value) {
  std::set<size_t> present;
  for_each_part(value, [&](const Value& part) {
    size_t detail = part.is(Kind::Bool) ? part.as_int() : 0;
    if (part.is(Kind::Device)) detail = std::hash<c10::Device>()(part.as_device());
    if (part.is(Kind::Tensor)) detail = c10::get_hash(part.as_tensor().device(), part.as_tensor().dim() == 0);
    present.insert(c10::get_hash(part.kind(), detail));
  });
  return c10::get_hash(std::vector(present.begin(), present.end()));
}

/// Whether the result follows from kinds, ranks, dtypes, devices and containers' lengths, which are no
/// guesses.
bool ignores_elements(const ir::Node& node, std::span<const Value> inputs) {
  if (node.op == Op::Is || node.op == Op::IsKind || node.op == Op::IsClass || node.op == Op::HasAttr)
    return true;
  if (inputs.empty()) return false;
  if (node.op == Op::Len || node.op == Op::Truth) return inputs[0].is(kSequence | Kind::Dict);
  if (!inputs[0].is(Kind::Tensor) || node.outputs.empty() || node.output()->type.may_be(Kind::Tensor))
    return false;
  const operators::Result result = operators::row_of(node).result;
  return node.op == Op::GetAttr ? result != operators::Result::Sizes : result == operators::Result::Kind;
}

Value repeated(const Value& element, c10::IntArrayRef sizes) {
  if (sizes.empty()) return element;
  std::vector<Value> rows;
  rows.reserve(sizes[0]);
  for (int64_t row = 0; row < sizes[0]; ++row) rows.push_back(repeated(element, sizes.slice(1)));
  return Value::of_list(std::move(rows));
}

/// The result of what would reach past the dispatcher, to memory or to the random generator. Empty for the
/// rest.
std::optional<Value> stand_in(const ir::Node& node, std::span<const Value> inputs) {
  const std::string_view name =
      node.op == Op::Builtin ? std::string_view(node.get("name").text) : node.kind();
  if (name == "torch.manual_seed" || name == "torch.set_rng_state") return Value();
  if (inputs.empty() || !inputs[0].is(Kind::Tensor)) return std::nullopt;
  if (name.starts_with("copy.deepcopy")) return Value::of_tensor(inputs[0].as_tensor().detach().clone());
  const at::Tensor& tensor = inputs[0].as_tensor();
  if (name == "aten::tolist") return repeated(tensor_item(tensor.new_empty({})), tensor.sizes());
  if (name == "aten::data_ptr") return Value::of_int(reinterpret_cast<int64_t>(inputs[0].identity()));
  if (operators::row_of(node).has(operators::kCallsBack)) return inputs[0];
  return std::nullopt;
}

/// Walks the IR itself, since the interpreter's flat code has no room to record what is a guess.
class DryRun {
 public:
  DryRun(const Invocation& invocation, std::span<Value> state, Exploration& exploration)
      : invocation_(invocation), state_(state), guessed_slots_(state.size()), exploration_(exploration) {}

  Helds call(const ir::Function& function, Helds arguments) {
    const RecursionGuard guard;
    frames_.emplace_back();
    const auto pop = c10::make_scope_exit([&] { frames_.pop_back(); });
    assign(function.body->parameters, std::move(arguments));
    return run(*function.body).values;
  }

 private:
  struct Activation {
    std::unordered_map<const ir::Value*, Held> values;
    const ir::Node* current = nullptr;
  };

  /// How a region ended.
  struct Jump {
    const ir::Node* terminator;
    Helds values;
  };

  struct Closure final : Function {
    Closure(DryRun& owner, const ir::Function& function, Helds captures)
        : owner(owner), function(function), captures(std::move(captures)) {}

    Held apply(std::span<const Held> arguments) const {
      Helds all = captures;
      all.insert(all.end(), arguments.begin(), arguments.end());
      if (all.size() != function.body->parameters.size())
        raise("TypeError", function.name + "() is given the wrong number of arguments");
      return owner.call(function, std::move(all)).front();
    }

    Value call(std::span<const Value> arguments) override {
      Helds held;
      for (const Value& argument : arguments) held.push_back({argument});
      return apply(held).value;
    }

    DryRun& owner;
    const ir::Function& function;
    Helds captures;
  };

  void assign(const std::vector<ir::Value*>& targets, Helds values) {
    for (size_t index = 0; index < targets.size(); ++index)
      frames_.back().values[targets[index]] = std::move(values[index]);
  }

  Jump run(const ir::Region& region) {
    for (const ir::Node* node : region.nodes) {
      frames_.back().current = node;
      exploration_.visited.insert(node);
      Helds inputs;
      for (const ir::Value* input : node->inputs) inputs.push_back(frames_.back().values.at(input));
      if (node->target != nullptr || node->op == Op::Return) return {node, std::move(inputs)};
      if (node->regions.empty()) {
        try {
          assign(node->outputs, step(*node, std::move(inputs)));
        } catch (const std::exception&) {
          rethrow_from(*node);
        }
        continue;
      }
      Jump jump = enter(*node, std::move(inputs));
      if (jump.terminator->target != node) return jump;
      assign(node->outputs, std::move(jump.values));
    }
    throw std::logic_error("a region has no terminator");
  }

  [[noreturn]] void rethrow_from(const ir::Node& node) {
    try {
      rethrow_at(node.location);
    } catch (const Error& error) {
      // One that a call passes on, or that a handler raises again, has its first location.
      if (error.location() == node.location || exploration_.failed_at == nullptr)
        exploration_.failed_at = &node;
      throw;
    }
  }

  Jump enter(const ir::Node& node, Helds inputs) {
    if (node.op == Op::If) return run(*node.regions[inputs[0].value.as_bool() ? 0 : 1]);
    if (node.op == Op::Try) {
      try {
        return run(*node.regions[0]);
      } catch (const PythonError& error) {
        assign(node.regions[1]->parameters, {{error.exception()}});
      }
      return run(*node.regions[1]);
    }
    while (true) {
      host().check_interrupt();
      assign(node.regions[0]->parameters, std::move(inputs));
      Jump jump = run(*node.regions[0]);
      if (jump.terminator->op != Op::Repeat || jump.terminator->target != &node) return jump;
      inputs = std::move(jump.values);
    }
  }

  const ir::Function& callee_of(const ir::Node& node) const {
    return *invocation_.module.find_function(node.get("callee").text);
  }

  Helds step(const ir::Node& node, Helds inputs) {
    switch (node.op) {
      case Op::Undefined:
        return {{}};
      case Op::Raise:
        if (!derives_from(class_of(inputs[0].value), "BaseException"))
          raise("TypeError", "exceptions must derive from BaseException");
        throw PythonError(inputs[0].value, /*from_raise=*/true);
      case Op::Refuse:
        throw Refusal(node.get("reason").text);
      case Op::Load:
        return {{state_[node.get("slot").integer], guessed_slots_[node.get("slot").integer]}};
      case Op::Store:
        state_[node.get("slot").integer] = inputs[0].value;
        guessed_slots_[node.get("slot").integer] = inputs[0].guessed;
        return {};
      case Op::Call:
        return call(callee_of(node), std::move(inputs));
      case Op::Closure:
        return {
            {Value::of_function(c10::make_intrusive<Closure>(*this, callee_of(node), std::move(inputs)))}};
      case Op::Apply:
        if (const Value& function = inputs[0].value; function.is(Kind::Function)) {
          if (const auto* closure = dynamic_cast<Closure*>(&function.as_function()))
            return {closure->apply(std::span(inputs).subspan(1))};
        }
        throw Refusal("check_placement cannot follow a call of what is not compiled into this program");
      default:
        return compute(node, inputs);
    }
  }

  Helds compute(const ir::Node& node, const Helds& held) {
    std::vector<Value> inputs;
    bool guessed = false;
    for (const Held& input : held) {
      inputs.push_back(input.value);
      guessed = guessed || input.guessed || guessed_.contains(input.value.identity());
    }
    if (const std::optional<Mismatch> mismatch = find_mismatch(node, inputs))
      throw Clash{report(invocation_, node, *mismatch).exception(), exploration_.lifetimes.position(node)};
    const int64_t guesses = exploration_.simulation.count_guesses();
    const bool picks = node.op == Op::GetItem && inputs[0].is(kSequence | Kind::Dict) &&
                       !inputs[1].is(Kind::Slice) && (held[1].guessed || inputs[1].is(Kind::Tensor));
    const std::optional<Value> substitute = picks ? pick(node, inputs[0]) : stand_in(node, inputs);
    std::vector<Value> results =
        substitute ? std::vector{*substitute} : evaluate(invocation_.module, node, inputs);
    guessed =
        (guessed && !ignores_elements(node, inputs)) || exploration_.simulation.count_guesses() != guesses;

    const bool stores = node.op == Op::Method || node.op == Op::SetItem || node.op == Op::SetAttr;
    if (guessed && stores && !inputs[0].is(Kind::Tensor)) mark(inputs[0]);
    Helds outputs;
    for (Value& result : results) {
      if (guessed && result.is(Kind::Bool)) {
        // Settled here and not at the branch, so that all the branches on one flag agree.
        outputs.push_back({Value::of_bool(exploration_.paths.decide(node, situation()))});
      } else {
        if (guessed) mark(result);
        outputs.push_back({std::move(result), guessed});
      }
    }
    return outputs;
  }

  /// Any item may be the one that a guess picks. Each submodule is tried, and one of each sort of data.
  std::optional<Value> pick(const ir::Node& node, const Value& container) {
    std::vector<Value> items = container.is(kSequence) ? container.as_sequence().items : std::vector<Value>();
    if (container.is(Kind::Dict)) {
      for (const auto& [key, item] : container.as_dict().items()) items.push_back(item);
    }
    std::set<std::pair<const ir::Class*, uint64_t>> sorts;
    std::erase_if(items,
                  [&](const Value& item) { return !sorts.emplace(class_of(item), summarize(item)).second; });
    for (size_t index = 0; index < items.size(); ++index) {
      if (index + 1 == items.size() || exploration_.paths.decide(node, c10::get_hash(situation(), index)))
        return items[index];
    }
    return std::nullopt;
  }

  void mark(const Value& value) {
    if (value.is(ir::kMutable)) guessed_.emplace(value.identity(), value);
  }

  uint64_t situation() const {
    size_t hash = 0;
    for (const Activation& frame : frames_ | std::views::reverse | std::views::take(kFramesThatMatter)) {
      hash = c10::get_hash(hash, frame.current);
      for (const ir::Value* value : exploration_.lifetimes.live_after(*frame.current))
        hash = c10::get_hash(hash, summarize(frame.values.at(value).value));
    }
    for (const Value& slot : state_) hash = c10::get_hash(hash, summarize(slot));
    return hash;
  }

  const Invocation& invocation_;
  std::span<Value> state_;
  std::vector<bool> guessed_slots_;
  Exploration& exploration_;
  std::deque<Activation> frames_;
  /// By identity: the containers whose items, and the tensors whose sizes, may be guesses.
  std::unordered_map<const void*, Value> guessed_;
};

}  // namespace

void dry_run(const Invocation& invocation, std::span<Value> state, Exploration& exploration) {
  Helds arguments;
  for (const Value& argument : invocation.arguments) arguments.push_back({argument});
  DryRun(invocation, state, exploration).call(invocation.entry, std::move(arguments));
}

}  // namespace rushlight::runtime::placement
