#include "aot/tabulate.h"

#include <cstring>
#include <limits>
#include <stdexcept>

namespace rushlight::aot {
namespace {

using kernel::Service;
using kernel::Status;

template <class Enum>
constexpr bool is(Enum value, int number) {
  return static_cast<int>(value) == number;
}
static_assert(is(Status::Mismatch, table::kMismatch) && is(Status::BadIndex, table::kBadIndex) &&
              is(Status::Raised, table::kRaised) && is(Status::Imprecise, table::kImprecise) &&
              is(Status::OutOfMemory, table::kOutOfMemory) && is(Status::Interrupted, table::kInterrupted) &&
              kernel::Outcome::kStatusBits == table::kStatusBits);
static_assert(is(Service::Allocate, table::kAllocate) && is(Service::Scratch, table::kScratch) &&
              is(Service::Poll, table::kPoll) && is(Service::Call, table::kCall) &&
              std::size(kernel::kServiceNames) == table::kCall + 1);

constexpr size_t kWordBytes = sizeof(Word);

class Tabulator {
 public:
  Tabulator(const Plan& plan, const Kernels& kernels, const StateLayout& state)
      : plan_(plan), kernels_(kernels), state_(state), words_(sizeof(table::Library) / kWordBytes) {}

  /// Equal lists are kept once.
  template <class Record>
  table::List list(const std::vector<Record>& records) {
    return {place({reinterpret_cast<const char*>(records.data()), records.size() * sizeof(Record)}),
            std::ssize(records)};
  }

  table::Variable variable(size_t index, int64_t elements) {
    const Variable& variable = plan_.variables[index];
    const StateLayout::Place& place = state_.variables[index];
    if (variable.kind != Kind::Tensor) return {.word = place.word, .number = variable.number};
    return {place.word,
            1,
            0,
            list(variable.sizes),
            elements,
            first_bytes(variable),
            {place.sides[0], place.sides[1]},
            place.room};
  }

  table::Method method(const Function& function) {
    const Method& method = *function.method;
    std::vector<table::Size> sizes;
    for (const Parameter& parameter : function.parameters) {
      if (parameter.axis < 0) continue;
      const std::string subject =
          "size " + parameter.name + " of argument '" + method.arguments[parameter.argument].name + "'";
      const int64_t bound = parameter.bound.value_or(std::numeric_limits<int64_t>::max());
      sizes.push_back(
          {&parameter - function.parameters.data(), bound, message(subject + " is negative"),
           message(parameter.bound ? subject + " is past its bound of " + std::to_string(bound) : "")});
    }
    std::vector<table::Tensor> tensors;
    std::vector<table::Callable> callables;
    for (size_t i = 0; i < method.arguments.size(); ++i) {
      const Passing& passing = function.arguments[i];
      if (const auto& takes = function.parameters[passing.parameter].takes)
        callables.push_back({passing.parameter, passing.callable, std::ssize(*takes),
                             message("argument '" + method.arguments[i].name + "' is null")});
      if (method.arguments[i].form.kind == Kind::Tensor)
        tensors.push_back(tensor(method.arguments[i], function.arguments[i]));
    }
    std::vector<table::Variant> variants;
    for (const Variant& one : method.variants) variants.push_back(variant(function, one));
    return {list(sizes),
            list(tensors),
            list(callables),
            list(variants),
            word_count(method, kernels_),
            message("the library has no code for these arguments of " + method.name + "(), in this state")};
  }

  std::vector<Word> finish(table::Library head) {
    std::memcpy(words_.data(), &head, sizeof head);
    words_.resize((words_.size() + 7) / 8 * 8);
    const int64_t checksum =
        table::checksum_of(reinterpret_cast<const char*>(words_.data()), std::ssize(words_) * 8);
    head.stamp = state_.is_empty() ? 0 : checksum | 1;
    std::memcpy(words_.data(), &head, sizeof head);
    return std::move(words_);
  }

 private:
  int64_t place(std::string_view bytes) {
    const auto [found, is_new] = places_.try_emplace(std::string(bytes), std::ssize(words_));
    if (is_new) {
      words_.resize(words_.size() + (bytes.size() + kWordBytes - 1) / kWordBytes);
      std::ranges::copy(bytes, reinterpret_cast<char*>(words_.data() + found->second));
    }
    return found->second;
  }

  int64_t message(std::string text) {
    std::ranges::replace(text, '\0', ' ');
    return place(text + '\0') * static_cast<int64_t>(kWordBytes);
  }

  table::Tensor tensor(const Argument& argument, const Passing& passing) {
    const int64_t element_bytes = info(argument.form.tensor.element).bytes;
    int64_t bytes = element_bytes;
    std::vector<Word> sizes;
    for (size_t axis = 0; axis < passing.sizes.size(); ++axis) {
      if (passing.sizes[axis] >= 0) {
        sizes.push_back(passing.sizes[axis]);
      } else if (__builtin_mul_overflow(bytes, argument.form.tensor.sizes[axis].example, &bytes)) {
        throw std::invalid_argument("argument '" + argument.name + "' is larger than any memory");
      }
    }
    const std::string subject = "argument '" + argument.name + "'";
    return {passing.parameter,
            element_bytes,
            bytes,
            list(sizes),
            passing.written ? 1 : 0,
            message(subject + " is null, or is not aligned for its dtype"),
            message(passing.written ? subject + " is written in place, so it may not overlap another" : "")};
  }

  void add_moves(const Function& function, const Binding& binding, std::vector<table::Move>& moves) const {
    int64_t target = binding.word;
    const auto next = [&](int64_t from, int64_t value) { moves.push_back({target++, from, value}); };
    if (binding.from == Binding::From::Argument) {
      const Passing& passing = function.arguments[binding.index];
      next(table::kFromParameter, passing.parameter);
      for (size_t axis = 0; axis < passing.sizes.size(); ++axis) {
        const int64_t fixed = function.method->arguments[binding.index].form.tensor.sizes[axis].example;
        passing.sizes[axis] >= 0 ? next(table::kFromParameter, passing.sizes[axis])
                                 : next(table::kFromConstant, fixed);
      }
    } else if (binding.from == Binding::From::Variable) {
      const Variable& variable = plan_.variables[binding.index];
      const int64_t word = state_.variables[binding.index].word;
      if (variable.kind != Kind::Tensor) return next(table::kFromState, word);
      next(table::kFromVariable, binding.index);
      for (size_t axis = 0; axis < variable.sizes.size(); ++axis)
        next(table::kFromState, word_of_size(binding.index, axis));
    } else if (binding.from == Binding::From::Generator) {
      next(table::kFromGenerator, 0);
      next(table::kFromConstant, table::kGeneratorWords);
    } else if (binding.from == Binding::From::Capacity) {
      plan_.capacity ? next(table::kFromConstant, std::max<int64_t>(*plan_.capacity, 2))
                     : next(table::kFromCapacity, binding.index);
    }
  }

  /// Those of the sizes that the moves read.
  std::vector<table::Limit> limits(const Variant& variant, const std::vector<table::Move>& moves) {
    std::vector<table::Limit> all;
    if (!state_.limits.contains(&variant)) return all;
    for (const auto& [variable, axis, size] : state_.limits.at(&variant)) {
      const int64_t word = word_of_size(variable, axis);
      const auto reads = [&](const table::Move& move) {
        return move.from == table::kFromState && move.value == word;
      };
      if (std::ranges::none_of(moves, reads)) continue;
      all.push_back({word, size,
                     message("the state's '" + plan_.variables[variable].name +
                             "' has outgrown the capacity of " + std::to_string(size))});
    }
    return all;
  }

  int64_t word_of_size(size_t variable, size_t axis) const {
    return state_.variables[variable].word + static_cast<int64_t>(sizeof(table::Held) / kWordBytes + axis);
  }

  table::Site site(const Site& site) {
    if (site.means != Site::Means::OutOfRoom)
      return {site.means == Site::Means::Error ? table::kMeansError : table::kMeansOtherPath, 0,
              message(site.message)};
    if (!plan_.capacity) return {table::kMeansOutOfRoom, site.capacity};
    return {table::kMeansPastBound, 0,
            message(site.message + " (the capacity is " + std::to_string(*plan_.capacity) + ")")};
  }

  static table::Made made(const Made& made, int64_t place) {
    if (made.kind == Kind::Tensor) return {table::kMadeTensor, made.word, made.rank, made.output, place};
    return {made.kind == Kind::Bool ? table::kMadeBool : table::kMadeWord, made.word, 0, -1, place};
  }

  std::vector<table::Made> results(const Function& function, const Variant& variant) {
    const int number = function.form_numbers[&variant - function.method->variants.data()];
    std::vector<table::Made> all;
    if (number < 0) return all;
    if (function.forms.size() > 1) all.push_back({table::kMadeForm, number, 0, -1, 0});
    for (size_t i = 0; i < variant.results.size(); ++i) {
      if (variant.results[i].kind != Kind::None)
        all.push_back(made(variant.results[i], function.forms[number].fields[i].offset));
    }
    return all;
  }

  std::vector<table::Output> outputs(const Variant& variant) const {
    std::vector<table::Output> all;
    int word = own_word_count(variant, kernels_);
    for (const auto& [number, node] : outputs_of(variant)) {
      all.resize(number);
      all.push_back({info(node->element).bytes, node->rank(), word, variable_of(variant, number)});
      word += 1 + node->rank();
    }
    return all;
  }

  table::Variant variant(const Function& function, const Variant& variant) {
    std::vector<table::Pair> conditions;
    for (const auto& [variable, value] : variant.conditions)
      conditions.push_back({state_.variables[variable].word, value});
    std::vector<table::Move> moves;
    for (const Binding& binding : variant.bindings) add_moves(function, binding, moves);
    std::set<int64_t> read;
    for (const primitives::Node* node : variant.program->prologue.nodes) {
      if (const auto* input = node->find<primitives::payload::Input>()) read.insert(input->word);
      if (const auto* argument = node->find<primitives::payload::InWord>()) read.insert(argument->word);
    }
    std::erase_if(moves, [&](const table::Move& move) { return !read.contains(move.word); });

    std::vector<table::Kernel> kernels;
    for (const int number : kernels_.of.at(&variant)) {
      std::vector<table::Pair> weights;
      for (const auto& [word, offset] : kernels_.all[number].weights) weights.push_back({word, offset});
      kernels.push_back({number, list(weights)});
    }
    std::vector<table::Site> sites;
    for (const Site& one : variant.sites) sites.push_back(site(one));
    std::vector<table::Made> stores;
    for (const auto& [variable, value] : variant.stores) stores.push_back(made(value, variable));
    return {list(conditions),       list(limits(variant, moves)),     list(moves), list(kernels), list(sites),
            list(outputs(variant)), list(results(function, variant)), list(stores)};
  }

  const Plan& plan_;
  const Kernels& kernels_;
  const StateLayout& state_;
  std::vector<Word> words_;
  std::map<std::string, int64_t> places_;
};

}  // namespace

std::vector<int64_t> add_first_values(const Plan& plan, Weights& weights) {
  std::vector<int64_t> offsets;
  for (const Variable& variable : plan.variables) {
    const bool is_zeros = variable.bytes.find_first_not_of('\0') == std::string_view::npos;
    if (!is_zeros && std::ssize(variable.bytes) != first_bytes(variable))
      throw std::logic_error("a variable's bytes are not its elements");
    offsets.push_back(is_zeros ? -1 : weights.add(variable.bytes));
  }
  return offsets;
}

std::vector<Word> tabulate(const Plan& plan, const Interface& interface, const Kernels& kernels,
                           const Layout& layout, const std::vector<int64_t>& first_values,
                           table::Library head) {
  Tabulator tabulator(plan, kernels, layout.state);
  if (layout.workspace) {
    head.is_bounded = 1;
    head.result_bytes = layout.workspace->result_bytes;
    head.scratch_bytes = layout.workspace->scratch_bytes;
    head.thread_bytes = layout.workspace->thread_bytes;
  }
  head.has_dots = kernels.has_dots;
  head.generator = layout.state.generator;
  head.capacity_count = plan.capacity_count;
  head.has_callables = interface.has_callables() ? 1 : 0;
  std::vector<table::Variable> variables;
  for (size_t i = 0; i < plan.variables.size(); ++i)
    variables.push_back(tabulator.variable(i, first_values[i]));
  head.variables = tabulator.list(variables);
  std::vector<table::Method> methods;
  for (const Function& function : interface.functions) methods.push_back(tabulator.method(function));
  head.methods = tabulator.list(methods);
  return tabulator.finish(head);
}

}  // namespace rushlight::aot
