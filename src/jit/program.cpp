#include "jit/program.h"

#include <algorithm>
#include <stdexcept>

#include "aten/levels.h"
#include "aten/thread_modes.h"
#include "interpreter/interpreter.h"
#include "jit/spare_core.h"
#include "jit/tier.h"
#include "passes/pipeline.h"
#include "values/cycles.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

using Passing = ir::Parameter::Passing;

[[noreturn]] void reject(const std::string& what, const Value& value, ir::Type type) {
  const std::string found = value.is(Kind::Unbound) ? "missing" : "of type " + type_name(value);
  throw ContractError(what + " is " + found + ", but the code was compiled for " + type.str());
}

}  // namespace

Program::Program(std::shared_ptr<const ir::Module> source)
    : source_(std::move(source)), changes_thread_modes_(changes_thread_modes(*source_)) {
  std::unique_ptr<ir::Module> module = source_->clone();
  passes::prepare_to_run(*module);
  auto tier = std::make_unique<jit::Tier>(*module);
  tier_ = tier.get();
  executable_ = std::make_shared<Executable>(std::move(module), std::move(tier));
  for (const ir::Method& method : source_->methods) {
    const ir::Function* function = optimized().find_function(optimized().find_method(method.name)->function);
    entries_.push_back(executable_->functions[function - optimized().functions.data()].get());
  }
}

Program::~Program() = default;

const ir::Module& Program::source() const { return *source_; }
const ir::Module& Program::optimized() const { return *executable_->module; }

void Program::check(const ir::Method& method, std::span<const Value> arguments,
                    std::span<const Value> state) const {
  const std::vector<ir::Slot>& slots = source_->slots;
  if (arguments.size() != method.parameters.size() || state.size() != slots.size()) {
    throw ContractError(method.name + "() takes " + std::to_string(method.parameters.size()) +
                        " arguments and " + std::to_string(slots.size()) + " slots, but got " +
                        std::to_string(arguments.size()) + " and " + std::to_string(state.size()));
  }
  for (size_t index = 0; index < arguments.size(); ++index) {
    const ir::Parameter& parameter = method.parameters[index];
    if (arguments[index].is(parameter.type)) continue;
    reject("argument '" + parameter.name + "' of " + method.name + "()", arguments[index], parameter.type);
  }
  for (size_t index = 0; index < state.size(); ++index) {
    if (state[index].is(slots[index].type)) continue;
    reject("attribute '" + slots[index].name + "'", state[index], slots[index].type);
  }
}

Value Program::run(const ir::Method& method, std::span<const Value> arguments, std::span<Value> state) {
  check(method, arguments, state);
  const CycleScope cycles;
  jit::SpareCore spare_core;
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (&source_->methods[index] != &method) continue;
    const auto call = [&] {
      const size_t levels = level_count();
      try {
        return interpret(*executable_, *entries_[index], arguments, state);
      } catch (...) {
        // A refusal or an interrupt passes by the handlers that would have left them.
        unwind_levels(levels);
        throw;
      }
    };
    return changes_thread_modes_ ? restoring_thread_modes(call) : call();
  }
  throw std::invalid_argument(method.name + " is not a method of this program's source");
}

jit::Report Program::report() const { return tier_->report(); }
std::string Program::explain_native() const { return explain(report()); }

std::vector<std::vector<const ir::Node*>> Program::fused_regions() const { return tier_->fused_regions(); }

Overrides& Program::overrides() const { return executable_->overrides; }

PerArgument<int> bind_positions(const ir::Method& method, size_t count,
                                std::span<const std::string> keywords) {
  const std::vector<ir::Parameter>& parameters = method.parameters;
  const auto fail = [&](const std::string& why) { raise("TypeError", method.name + "() " + why); };
  const size_t positional = count - keywords.size();
  const size_t most =
      std::ranges::count_if(parameters, [](const auto& p) { return p.passing != Passing::Keyword; });
  if (positional > most) {
    fail("takes " + std::to_string(most) + " positional arguments but " + std::to_string(positional) +
         " were given");
  }
  PerArgument<int> positions(parameters.size(), -1);
  for (size_t index = 0; index < positional; ++index) positions[index] = static_cast<int>(index);
  for (size_t index = 0; index < keywords.size(); ++index) {
    const auto found = std::ranges::find(parameters, keywords[index], &ir::Parameter::name);
    if (found == parameters.end() || found->passing == Passing::Positional) {
      fail("got an unexpected keyword argument '" + keywords[index] + "'");
    }
    int& position = positions[found - parameters.begin()];
    if (position >= 0) fail("got multiple values for argument '" + keywords[index] + "'");
    position = static_cast<int>(positional + index);
  }
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (positions[index] >= 0 || parameters[index].default_value) continue;
    fail("missing required argument '" + parameters[index].name + "'");
  }
  return positions;
}

PerArgument<Value> bind_arguments(const ir::Method& method, std::span<const Value> arguments,
                                  std::span<const std::string> keywords) {
  PerArgument<Value> bound;
  for (const int position : bind_positions(method, arguments.size(), keywords)) {
    const std::optional<ir::Literal>& fallback = method.parameters[bound.size()].default_value;
    bound.push_back(position >= 0 ? arguments[position] : Value::of_literal(fallback.value()));
  }
  return bound;
}

}  // namespace rushlight::runtime
