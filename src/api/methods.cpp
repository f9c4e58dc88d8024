// Finding a module's methods, and calling them.

#include <algorithm>

#include "api/arguments.h"
#include "api/boundary.h"
#include "api/explain.h"
#include "api/schema.h"
#include "api/shared.h"
#include "interpreter/overrides.h"
#include "ir/spelling.h"
#include "values/error.h"
#include "values/host.h"

namespace rushlight {
namespace {

using archive::Model;
using runtime::Value;

/// Whether a call might change the state other than by writing into a tensor.
bool may_rebind_state(const ir::Module& module) {
  bool found = std::ranges::any_of(module.slots, [](const ir::Slot& slot) {
    return slot.type.may_be(ir::kMutable.without(ir::Kind::Tensor));
  });
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) { found = found || node.op == ir::Op::Store; });
  }
  return found;
}

/// The module and the last part of a name such as "encoder.forward".
std::pair<size_t, std::string_view> split_name(const Model& model, size_t module, std::string_view name) {
  const size_t dot = name.rfind('.');
  const auto owner =
      dot != std::string_view::npos ? archive::find_module(model, module, name.substr(0, dot)) : std::nullopt;
  return owner ? std::pair(*owner, name.substr(dot + 1)) : std::pair(module, name);
}

/// Says why, if a conversion left that method out.
void check_not_omitted(const Model& model, size_t module, const std::string& name) {
  if (model.omitted_methods.empty()) return;
  const auto wanted = split_name(model, module, name);
  for (const auto& [omitted, reason] : model.omitted_methods) {
    if (omitted.ends_with(wanted.second) && split_name(model, 0, omitted) == wanted)
      throw std::invalid_argument(ir::printable(archive::omitted_method_message(omitted, reason)));
  }
}

c10::IValue run(Model& model, const ir::Method& method, const std::vector<c10::IValue>& inputs,
                const Kwargs& kwargs) {
  api::Arguments converter;
  runtime::PerArgument<Value> arguments;
  const auto add = [&](const c10::IValue& argument, size_t place) {
    arguments.push_back(
        place < method.parameters.size()
            ? converter.convert(argument, model.program->source(), method, method.parameters[place])
            : converter.convert(argument, ir::Type::any()));
  };
  for (size_t index = 0; index < inputs.size(); ++index) add(inputs[index], index);
  std::vector<std::string> keywords;
  for (const auto& [keyword, value] : kwargs) {
    const auto parameter = std::ranges::find(method.parameters, keyword, &ir::Parameter::name);
    add(value, parameter - method.parameters.begin());
    keywords.push_back(keyword);
  }
  const std::span slots = std::span(model.state).first(model.program->source().slots.size());
  return converter.finish([&] {
    return model.program->run(method, runtime::bind_arguments(method, arguments, keywords), slots);
  });
}

}  // namespace

Module::Shared::Shared(Model loaded)
    : model(std::move(loaded)), takes_turns(may_rebind_state(model.program->optimized())) {
  const ir::Module& optimized = model.program->optimized();
  for (const ir::Method& method : model.program->source().methods) {
    const auto [owner, name] = split_name(model, 0, method.name);
    methods.emplace_back(api::schema_of(optimized, *optimized.find_method(method.name), std::string(name)),
                         owner);
  }
}

Module Method::owner() const { return {owner_.shared_, owner_.shared().methods[index_].second}; }

const std::string& Method::name() const { return schema().name(); }

const c10::FunctionSchema& Method::schema() const { return owner_.shared().methods[index_].first; }

std::vector<Method::Parameter> Method::parameters() const {
  std::vector<Parameter> found;
  for (const ir::Parameter& parameter : owner_.shared().model.program->source().methods[index_].parameters) {
    found.push_back({parameter.name, parameter.type.str(), parameter.default_value.has_value()});
  }
  return found;
}

c10::IValue Method::operator()(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs) const {
  Module::Shared& shared = owner_.shared();
  std::unique_lock lock(shared.turn, std::defer_lock);
  if (shared.takes_turns) lock.lock();
  try {
    runtime::host().check_interrupt();
    return run(shared.model, shared.model.program->source().methods[index_], inputs, kwargs);
  } catch (const runtime::Error&) {
    api::throw_to_host();
  }
}

c10::IValue Module::forward(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs) const {
  return get_method("forward")(inputs, kwargs);
}

c10::IValue Module::operator()(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs) const {
  if (const std::optional<Method> with_hooks = find_method("__call__")) return (*with_hooks)(inputs, kwargs);
  check_not_omitted(shared().model, index_, "__call__");
  return forward(inputs, kwargs);
}

std::optional<Method> Module::find_method(const std::string& name) const {
  const auto [module, last_part] = split_name(shared().model, index_, name);
  for (size_t index = 0; const auto& [schema, owner] : shared().methods) {
    if (owner == module && schema.name() == last_part) return Method(*this, index);
    ++index;
  }
  return std::nullopt;
}

Method Module::get_method(const std::string& name) const {
  if (std::optional<Method> method = find_method(name)) return *std::move(method);
  check_not_omitted(shared().model, index_, name);
  std::string known;
  for (const Method& method : get_methods()) known += (known.empty() ? "" : ", ") + method.name();
  throw std::invalid_argument(
      ir::printable(class_name() + " has no method '" + name + "'; " +
                    (known.empty() ? "the file has none of its methods" : "it has " + known)));
}

std::vector<Method> Module::get_methods() const {
  std::vector<Method> methods;
  for (size_t index = 0; index < shared().methods.size(); ++index) {
    if (shared().methods[index].second == index_) methods.push_back({*this, index});
  }
  return methods;
}

void override(Module& module, const std::string& name, Callable implementation) {
  const runtime::Program& program = *ModuleAccess::model(module).program;
  runtime::require_opaque_name(program.source(), name);
  if (!implementation) return program.overrides().set(name, {});
  program.overrides().set(name, [function = std::move(implementation)](const runtime::Args& arguments) {
    return api::call_host(function, arguments);
  });
}

std::string explain(const Module& module) {
  const Model& model = ModuleAccess::model(module);
  return api::explain_assumptions(*model.program, model.assumptions) + model.program->explain_native();
}

}  // namespace rushlight
