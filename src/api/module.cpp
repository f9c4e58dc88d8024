// A module's attributes, submodules and mode.

#include <algorithm>
#include <unordered_set>

#include "api/boundary.h"
#include "api/shared.h"
#include "aten/ivalue.h"
#include "ir/spelling.h"
#include "values/error.h"

namespace rushlight {
namespace {

using archive::Attribute;
using archive::find_attribute;
using archive::find_module;
using archive::Model;
using Role = Attribute::Role;
using ir::Kind;
using runtime::Value;

[[noreturn]] void lacks(const Model& model, size_t module, const char* what, const std::string& name) {
  throw std::invalid_argument(
      ir::printable(model.modules[module].class_name + " has no " + what + " '" + name + "'"));
}

const Attribute& get_attribute(const Model& model, size_t module, const std::string& name) {
  if (const Attribute* attribute = find_attribute(model, module, name)) return *attribute;
  if (find_module(model, module, name))
    throw std::invalid_argument("'" + name + "' is a submodule, which no IValue holds; use submodule()");
  lacks(model, module, "attribute", name);
}

c10::IValue value_for_host(const Value& value) {
  try {
    return runtime::to_ivalue(value);
  } catch (const runtime::Error&) {
    api::throw_to_host();
  }
}

std::vector<Named<const Attribute*>> list_attributes(const Model& model, size_t root, bool recurse) {
  std::vector<Named<const Attribute*>> found;
  for (const auto& [prefix, index] : archive::module_prefixes(model, root)) {
    for (const Attribute& attribute : model.modules[index].attributes)
      found.push_back({prefix + attribute.name, &attribute});
    if (!recurse) break;
  }
  return found;
}

std::vector<Named<at::Tensor>> list_tensors(const Model& model, size_t root, bool recurse,
                                            std::initializer_list<Role> roles) {
  std::vector<Named<at::Tensor>> found;
  std::unordered_set<const void*> seen;
  for (const auto& [name, attribute] : list_attributes(model, root, recurse)) {
    const Value& value = model.state[attribute->value];
    if (std::ranges::count(roles, attribute->role) > 0 && value.is(Kind::Tensor) &&
        seen.insert(value.identity()).second)
      found.push_back({name, value.as_tensor()});
  }
  return found;
}

template <class T>
std::vector<T> without_names(const std::vector<Named<T>>& named) {
  std::vector<T> values;
  values.reserve(named.size());
  for (const Named<T>& entry : named) values.push_back(entry.value);
  return values;
}

/// The kinds that the attribute may be given.
ir::Type accepted_type(const Model& model, const Attribute& attribute) {
  const std::vector<ir::Slot>& slots = model.program->source().slots;
  const ir::Type type = attribute.value < slots.size() ? slots[attribute.value].type : ir::Type::any();
  return attribute.role < Role::Plain ? type & (Kind::Tensor | Kind::None) : type;
}

}  // namespace

Module::Shared& Module::shared() const {
  if (shared_ == nullptr)
    throw std::logic_error("this Module is empty: assign it the result of rushlight::load");
  return *shared_;
}

bool Module::hasattr(const std::string& name) const {
  const std::scoped_lock lock(shared().turn);
  const Model& model = shared().model;
  const Attribute* attribute = find_attribute(model, index_, name);
  return attribute != nullptr ? !model.state[attribute->value].is(Kind::Unbound)
                              : find_module(model, index_, name).has_value();
}

c10::IValue Module::attr(const std::string& name) const {
  const std::scoped_lock lock(shared().turn);
  const Model& model = shared().model;
  const Value& value = model.state[get_attribute(model, index_, name).value];
  if (value.is(Kind::Unbound)) lacks(model, index_, "attribute", name);
  return value_for_host(value);
}

c10::IValue Module::attr(const std::string& name, c10::IValue or_else) const {
  return hasattr(name) ? attr(name) : std::move(or_else);
}

Module Module::submodule(const std::string& name) const {
  if (const std::optional<size_t> index = find_module(shared().model, index_, name)) return {shared_, *index};
  lacks(shared().model, index_, "submodule", name);
}

void Module::setattr(const std::string& name, const c10::IValue& value) {
  Model& model = shared().model;
  const Attribute& attribute = get_attribute(model, index_, name);
  if (attribute.role == Role::Folded) throw std::invalid_argument(archive::folded_attribute_message(name));
  const ir::Type accepted = accepted_type(model, attribute);
  Value converted;
  try {
    converted = runtime::from_ivalue(value, accepted);
  } catch (const runtime::Error& error) {
    throw std::invalid_argument("cannot set '" + name + "': " + error.message());
  }
  if (!converted.is(accepted)) {
    throw std::invalid_argument("cannot set '" + name + "' to a value of kind " +
                                std::string(ir::kind_name(converted.kind())) + ": the code takes " +
                                accepted.str());
  }
  model.state[attribute.value] = std::move(converted);
}

std::vector<Named<at::Tensor>> Module::named_parameters(bool recurse) const {
  const std::scoped_lock lock(shared().turn);
  return list_tensors(shared().model, index_, recurse, {Role::Parameter});
}

std::vector<Named<at::Tensor>> Module::named_buffers(bool recurse) const {
  const std::scoped_lock lock(shared().turn);
  return list_tensors(shared().model, index_, recurse, {Role::Buffer, Role::TransientBuffer});
}

std::vector<at::Tensor> Module::parameters(bool recurse) const {
  return without_names(named_parameters(recurse));
}

std::vector<at::Tensor> Module::buffers(bool recurse) const { return without_names(named_buffers(recurse)); }

std::vector<Named<c10::IValue>> Module::named_attributes(bool recurse) const {
  const std::scoped_lock lock(shared().turn);
  std::vector<Named<c10::IValue>> found;
  for (const auto& [name, attribute] : list_attributes(shared().model, index_, recurse)) {
    const Value& value = shared().model.state[attribute->value];
    try {
      found.push_back({name, runtime::to_ivalue(value)});
    } catch (const runtime::Error&) {
      continue;  // It is unset, or no IValue can hold it.
    }
  }
  return found;
}

std::vector<Named<Module>> Module::named_children() const {
  std::vector<Named<Module>> found;
  for (const auto& [name, child] : shared().model.modules[index_].children)
    found.push_back({name, Module(shared_, child)});
  return found;
}

std::vector<Named<Module>> Module::named_modules() const {
  std::vector<Named<Module>> found;
  for (const auto& [prefix, index] : archive::module_prefixes(shared().model, index_))
    found.push_back({prefix.substr(0, prefix.rfind('.')), Module(shared_, index)});
  return found;
}

std::vector<c10::IValue> Module::attributes(bool recurse) const {
  return without_names(named_attributes(recurse));
}

std::vector<Module> Module::children() const { return without_names(named_children()); }

std::vector<Module> Module::modules() const { return without_names(named_modules()); }

const std::string& Module::class_name() const { return shared().model.modules[index_].class_name; }

void Module::train(bool on) {
  Model& model = shared().model;
  std::vector<size_t> flags;
  for (const auto& [name, attribute] : list_attributes(model, index_, true)) {
    if (attribute->name != "training") continue;
    const Value& current = model.state[attribute->value];
    if (attribute->role == Role::Folded && !(current.is(Kind::Bool) && current.as_bool() == on))
      throw std::invalid_argument(archive::folded_attribute_message(name));
    flags.push_back(attribute->value);
  }
  for (const size_t flag : flags) model.state[flag] = Value::of_bool(on);
}

bool Module::is_training() const { return hasattr("training") && attr("training").toBool(); }

}  // namespace rushlight
