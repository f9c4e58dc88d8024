#include "aot/layout.h"

#include <cmath>
#include <stdexcept>

#include "aot/ranges.h"

namespace rushlight::aot {
namespace {

using primitives::Node;

constexpr int64_t kWordBytes = 8;
/// Memory past this is better had when it is needed, and a bound past it counts as none.
constexpr double kMostBytes = 0x1p32;
constexpr double kMostBytesIn32Bits = 0x1p30;
/// From this round on, a size that is still growing doubles, so that the search ends.
constexpr int kPatientRounds = 4;
constexpr int kNarrowingRounds = 3;

double round_up(double bytes) {
  constexpr double kUnit = table::kAlignment;
  return std::ceil(bytes / kUnit) * kUnit;
}
/// What the runtime takes for so many bytes.
double room_for(double bytes) { return round_up(std::max(bytes, 1.0)); }

/// The most that each axis of each variable may have.
using Extents = std::vector<std::vector<double>>;

/// Raises the extents to those that the variant may store.
void add_stores(const Variant& variant, const Ranges& ranges, Extents& extents) {
  std::map<int, Node*> yields;
  for (const Node* node : variant.program->main.nodes) {
    if (node->prim == primitives::Prim::Yield)
      yields[node->as<primitives::payload::InWord>().word] = node->operands[0];
  }
  const std::map<int, const Node*> outputs = outputs_of(variant);
  for (const auto& [variable, made] : variant.stores) {
    if (made.kind != Kind::Tensor) continue;
    if (made.rank != std::ssize(extents[variable])) throw std::logic_error("a variable changes its rank");
    for (int axis = 0; axis < made.rank; ++axis) {
      const Node* size = yields.contains(made.word + axis) ? bound_of(yields.at(made.word + axis)) : nullptr;
      double extent = size != nullptr ? ranges.highest(size->polynomial) : kNoBound;
      if (made.output >= 0)
        extent = std::min(extent, ranges.highest(outputs.at(made.output)->shape[axis]->polynomial));
      extents[variable][axis] = std::max(extents[variable][axis], extent);
    }
  }
}

class Bounder {
 public:
  Bounder(const Plan& plan, const Interface& interface, Limits limits)
      : plan_(plan), interface_(interface), limits_(std::move(limits)) {
    for (const Variable& variable : plan.variables)
      first_.emplace_back(variable.sizes.begin(), variable.sizes.end());
    extents_ = first_;
    for (int round = 0; widen(round >= kPatientRounds);) ++round;
    // What holds for all calls holds after one more, and may then be tighter.
    for (int round = 0; round < kNarrowingRounds && extents_ != first_; ++round) extents_ = after_a_call();
  }

  /// For each variant that may store a size with no bound, the limits that the plan's capacity would set.
  Limits limits_for_growth() const {
    std::vector<Limit> endless;
    for (size_t variable = 0; variable < extents_.size(); ++variable) {
      for (size_t axis = 0; axis < extents_[variable].size(); ++axis) {
        const int64_t size = std::max(plan_.capacity.value_or(0), plan_.variables[variable].sizes[axis]);
        if (extents_[variable][axis] == kNoBound) endless.push_back({variable, axis, size});
      }
    }
    Limits limits;
    for_each_variant([&](const Method&, const Variant& variant, const Ranges& ranges) {
      Extents stored = first_;
      add_stores(variant, ranges, stored);
      const auto grows = [&](const Limit& limit) { return stored[limit.variable][limit.axis] == kNoBound; };
      if (std::ranges::any_of(endless, grows)) limits[&variant] = endless;
    });
    return limits;
  }

  /// Calls `visit` with each variant that a call may get into, and its Ranges.
  template <class Visit>
  void for_each_variant(const Visit& visit) const {
    for (const Function& function : interface_.functions) {
      for (const Variant& variant : function.method->variants) {
        const Ranges ranges(*variant.program, words_of(function, variant));
        if (ranges.is_reachable()) visit(*function.method, variant, ranges);
      }
    }
  }

 private:
  std::map<int, Range> words_of(const Function& function, const Variant& variant) const {
    std::map<int, Range> words;
    const auto exactly = [](int64_t value) {
      return Range{static_cast<double>(value), static_cast<double>(value)};
    };
    for (const Binding& binding : variant.bindings) {
      int word = binding.word;
      if (binding.from == Binding::From::Capacity) {
        words[word] = plan_.capacity ? exactly(std::max<int64_t>(*plan_.capacity, 2)) : Range{2, kNoBound};
      } else if (binding.from == Binding::From::Variable) {
        for (const auto& [variable, value] : variant.conditions) {
          if (variable == binding.index) words[word] = exactly(value);
        }
        for (size_t axis = 0; axis < first_[binding.index].size(); ++axis)
          words[++word] = {0, extent_in(variant, binding.index, axis)};
      } else if (binding.from == Binding::From::Argument) {
        const std::vector<int>& sizes = function.arguments[binding.index].sizes;
        for (size_t axis = 0; axis < sizes.size(); ++axis) {
          if (sizes[axis] < 0) {
            words[++word] =
                exactly(function.method->arguments[binding.index].form.tensor.sizes[axis].example);
          } else {
            const std::optional<int64_t> bound = function.parameters[sizes[axis]].bound;
            words[++word] = {0, bound ? static_cast<double>(*bound) : kNoBound};
          }
        }
      }
    }
    return words;
  }

  double extent_in(const Variant& variant, size_t variable, size_t axis) const {
    const double extent = extents_[variable][axis];
    if (!limits_.contains(&variant)) return extent;
    for (const Limit& limit : limits_.at(&variant)) {
      if (limit.variable == variable && limit.axis == axis)
        return std::min(extent, static_cast<double>(limit.size));
    }
    return extent;
  }

  /// The first extents, and those that one call can leave.
  Extents after_a_call() const {
    Extents next = first_;
    if (std::ranges::all_of(next, &std::vector<double>::empty)) return next;
    for_each_variant([&](const Method&, const Variant& variant, const Ranges& ranges) {
      add_stores(variant, ranges, next);
    });
    return next;
  }

  /// Whether anything has grown.
  bool widen(bool doubles) {
    bool grew = false;
    const Extents next = after_a_call();
    for (size_t variable = 0; variable < next.size(); ++variable) {
      for (size_t axis = 0; axis < next[variable].size(); ++axis) {
        double& extent = extents_[variable][axis];
        if (next[variable][axis] <= extent) continue;
        extent = std::max(next[variable][axis], doubles ? 2 * extent : 0);
        if (extent > kMostBytes) extent = kNoBound;
        grew = true;
      }
    }
    return grew;
  }

  const Plan& plan_;
  const Interface& interface_;
  const Limits limits_;
  Extents first_;
  Extents extents_;
};

double bytes_of(const Node& output, const Ranges& ranges) {
  double bytes = info(output.element).bytes;
  for (const Node* size : output.shape) bytes = times(bytes, std::max(ranges.highest(size->polynomial), 0.0));
  return bytes;
}

/// As loops/prologue.cpp works it out in a call.
double bytes_in(const Kernel::Slots& slots, const Ranges& ranges) {
  double total = 0;
  for (const std::set<primitives::Polynomial>& slot : slots) {
    double bytes = 0;
    for (const primitives::Polynomial& size : slot) bytes = std::max(bytes, ranges.highest(size));
    total += round_up(bytes);
  }
  return total;
}

bool is_random(const Plan& plan) {
  for (const Method& method : plan.methods) {
    for (const Variant& variant : method.variants) {
      if (std::ranges::count(variant.bindings, Binding::From::Generator, &Binding::from) > 0) return true;
    }
  }
  return false;
}

/// `stored` has the most bytes that a call gives each variable, or -1 if none does.
StateLayout lay_out_state(const Plan& plan, const std::vector<double>& stored, double most_bytes) {
  StateLayout state;
  for (const Variable& variable : plan.variables) {
    state.variables.push_back({state.words});
    state.words +=
        variable.kind == Kind::Tensor ? sizeof(table::Held) / kWordBytes + variable.sizes.size() : 1;
  }
  if (is_random(plan)) state.generator = std::exchange(state.words, state.words + table::kGeneratorWords);
  for (size_t i = 0; i < stored.size(); ++i) {
    if (plan.variables[i].kind != Kind::Tensor) continue;
    const double start = round_up(static_cast<double>(state.words * kWordBytes));
    const double room = room_for(std::max(stored[i], static_cast<double>(first_bytes(plan.variables[i]))));
    const double second = stored[i] >= 0 ? start + room : start;
    if (second + room > most_bytes / 2) {
      state.allocates = true;
      continue;
    }
    StateLayout::Place& place = state.variables[i];
    place = {
        place.word, {static_cast<int64_t>(start), static_cast<int64_t>(second)}, static_cast<int64_t>(room)};
    state.words = (place.sides[1] + place.room) / kWordBytes;
  }
  return state;
}

/// The likeliest reason why a library's memory has no bound.
std::string find_cause(const Plan& plan, const Interface& interface, const Limits& endless) {
  for (const Function& function : interface.functions) {
    for (const Parameter& parameter : function.parameters) {
      if (parameter.axis >= 0 && !parameter.bound) return "The size " + parameter.name + " has no bound";
    }
  }
  if (!plan.capacity && !endless.empty())
    return "The state's '" + plan.variables[endless.begin()->second[0].variable].name +
           "' may grow, and no capacity was given";
  if (!plan.capacity && plan.capacity_count > 0)
    return "Something grows with the data, and no capacity was given";
  return "An int gives a size, or the bounds are too large";
}

Layout lay_out_within(const Bounder& bounder, const Plan& plan, const Kernels& kernels, double most_bytes) {
  double results = 0;
  double scratch = 0;
  double for_thread = 0;
  std::vector<double> stored(plan.variables.size(), -1);
  std::map<const Method*, double> words;
  for (const Method& method : plan.methods) {
    words[&method] = room_for(static_cast<double>(kWordBytes * word_count(method, kernels)));
    scratch = std::max(scratch, words[&method]);
    for (const Variant& variant : method.variants) {
      for (const auto& [variable, made] : variant.stores) stored[variable] = 0;
    }
  }
  bounder.for_each_variant([&](const Method& method, const Variant& variant, const Ranges& ranges) {
    double own_results = 0;
    for (const auto& [number, output] : outputs_of(variant)) {
      const double bytes = bytes_of(*output, ranges);
      if (variable_of(variant, number) < 0) own_results += room_for(bytes);
      for (const auto& [variable, made] : variant.stores) {
        if (made.output == number) stored[variable] = std::max(stored[variable], bytes);
      }
    }
    results = std::max(results, own_results);
    const std::vector<int>& places = kernels.of.at(&variant);
    for (const int place : std::set(places.begin(), places.end())) {
      scratch = std::max(scratch, words[&method] + room_for(bytes_in(kernels.all[place].slots, ranges)));
      for_thread = std::max(for_thread, round_up(static_cast<double>(kernels.all[place].thread_bytes)) +
                                            bytes_in(kernels.all[place].private_slots, ranges));
    }
  });

  Layout layout{lay_out_state(plan, stored, most_bytes)};
  if (!layout.state.allocates && (plan.capacity || plan.capacity_count == 0) &&
      2 * results + scratch + for_thread <= most_bytes) {
    layout.workspace = {static_cast<int64_t>(results), static_cast<int64_t>(scratch),
                        static_cast<int64_t>(for_thread)};
  }
  return layout;
}

}  // namespace

Layout lay_out(const Plan& plan, const Interface& interface, const Kernels& kernels,
               const codegen::Target& target) {
  const double most_bytes = target.triple.starts_with("wasm32") ? kMostBytesIn32Bits : kMostBytes;
  const Bounder bounder(plan, interface, {});
  Layout layout = lay_out_within(bounder, plan, kernels, most_bytes);
  if (layout.workspace) return layout;
  const Limits endless = bounder.limits_for_growth();
  if (plan.capacity && !endless.empty()) {
    Layout limited = lay_out_within(Bounder(plan, interface, endless), plan, kernels, most_bytes);
    limited.state.limits = endless;
    // A limit that bounds nothing would only turn calls away.
    if (limited.workspace) return limited;
  }
  layout.lack = find_cause(plan, interface, endless);
  return layout;
}

int variable_of(const Variant& variant, int output) {
  if (std::ranges::count(variant.results, output, &Made::output) > 0) return -1;
  const auto found =
      std::ranges::find(variant.stores, output, [](const auto& store) { return store.second.output; });
  return found != variant.stores.end() ? found->first : -1;
}

int own_word_count(const Variant& variant, const Kernels& kernels) {
  int count = 0;
  for (const int place : kernels.of.at(&variant))
    count = std::max(count, kernels.all[place].program.kernel.word_count);
  return count;
}

int word_count(const Method& method, const Kernels& kernels) {
  int most = 0;
  for (const Variant& variant : method.variants) {
    int count = own_word_count(variant, kernels);
    for (const auto& [number, output] : outputs_of(variant)) count += 1 + output->rank();
    most = std::max(most, count);
  }
  return most;
}

int64_t first_bytes(const Variable& variable) {
  int64_t bytes = info(variable.element).bytes;
  for (const int64_t size : variable.sizes) bytes *= size;
  return bytes;
}

}  // namespace rushlight::aot
