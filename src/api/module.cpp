#include <algorithm>
#include <istream>
#include <mutex>
#include <ostream>
#include <sstream>
#include <unordered_set>

#include "api/arguments.h"
#include "api/explain.h"
#include "archive/archive.h"
#include "archive/tensors.h"
#include "freezing/freeze.h"
#include "runtime/error.h"
#include "runtime/ivalue.h"
#include "runtime/overrides.h"
#include "rushlight/rushlight.h"

namespace rushlight {
namespace {

using archive::Attribute;
using archive::Model;
using Role = Attribute::Role;
using ir::Kind;
using runtime::Value;

/// Whether a call might change the state other than by writing into a tensor.
bool may_rebind_state(const ir::Module& module) {
  bool found = std::ranges::any_of(module.slots, [](const ir::Slot& slot) {
    return slot.type.may_be(ir::kMutable.without(Kind::Tensor));
  });
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) { found = found || node.op == ir::Op::Store; });
  }
  return found;
}

const Attribute* find_attribute(const Model& model, size_t module, std::string_view name) {
  if (const Attribute* attribute = model.modules[module].find(name)) return attribute;
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return nullptr;
  for (const auto& [child_name, child] : model.modules[module].children) {
    if (child_name == name.substr(0, dot)) return find_attribute(model, child, name.substr(dot + 1));
  }
  return nullptr;
}

const Attribute& get_attribute(const Model& model, size_t module, const std::string& name) {
  if (const Attribute* attribute = find_attribute(model, module, name)) return *attribute;
  throw std::invalid_argument(model.modules[module].class_name + " has no attribute '" + name + "'");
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

std::vector<at::Tensor> without_names(const std::vector<Named<at::Tensor>>& named) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& entry : named) tensors.push_back(entry.value);
  return tensors;
}

/// The kinds that the attribute may be given.
ir::Type accepted_type(const Model& model, const Attribute& attribute) {
  const std::vector<ir::Slot>& slots = model.program->source().slots;
  const ir::Type type = attribute.value < slots.size() ? slots[attribute.value].type : ir::Type::any();
  return attribute.role < Role::Plain ? type & (Kind::Tensor | Kind::None) : type;
}

c10::IValue call(Model& model, const ir::Method& method, const std::vector<c10::IValue>& inputs,
                 const Kwargs& kwargs) {
  api::Arguments converter;
  std::vector<Value> arguments;
  arguments.reserve(inputs.size() + kwargs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    arguments.push_back(converter.convert(
        inputs[index], index < method.parameters.size() ? method.parameters[index].type : ir::Type::any()));
  }
  std::vector<std::string> keywords;
  for (const auto& [keyword, value] : kwargs) {
    const auto parameter = std::ranges::find(method.parameters, keyword, &ir::Parameter::name);
    arguments.push_back(
        converter.convert(value, parameter != method.parameters.end() ? parameter->type : ir::Type::any()));
    keywords.push_back(keyword);
  }
  const std::span slots = std::span(model.state).first(model.program->source().slots.size());
  Value result;
  try {
    result = model.program->run(method, runtime::bind_arguments(method, arguments, keywords), slots);
  } catch (const runtime::Error&) {
    converter.write_back();
    throw;
  }
  converter.write_back();
  return runtime::to_ivalue(result);
}

std::string builtin_base(const ir::Class& type) {
  const auto is_builtin = [](const std::string& name) {
    return name.find('.') == std::string::npos && runtime::builtin_exception(name) != nullptr;
  };
  if (is_builtin(type.name)) return type.name;
  const auto base = std::ranges::find_if(type.bases, is_builtin);
  return base != type.bases.end() ? *base : "Exception";
}

Model with_extra_files(Model model, const ExtraFilesMap& extra_files) {
  for (const auto& [name, content] : extra_files) model.extra_files[name] = content;
  return model;
}

}  // namespace

struct Module::Shared {
  explicit Shared(Model loaded)
      : model(std::move(loaded)), takes_turns(may_rebind_state(model.program->optimized())) {}

  Model model;
  bool takes_turns;
  std::mutex turn;
};

struct ModuleAccess {
  static Module wrap(Model model) { return {std::make_shared<Module::Shared>(std::move(model)), 0}; }
  static const Model& model(const Module& module) { return module.shared_->model; }

  static Module wrap(Model model, ExtraFilesMap& extra_files) {
    const bool wants_all = extra_files.empty();
    for (const auto& [name, content] : model.extra_files) {
      if (wants_all || extra_files.contains(name)) extra_files[name] = content;
    }
    return wrap(std::move(model));
  }
};

const std::string& Method::name() const {
  return owner_.shared_->model.program->source().methods[index_].name;
}

std::vector<Method::Parameter> Method::parameters() const {
  std::vector<Parameter> found;
  for (const ir::Parameter& parameter : owner_.shared_->model.program->source().methods[index_].parameters) {
    found.push_back({parameter.name, parameter.type.str(), parameter.default_value.has_value()});
  }
  return found;
}

c10::IValue Method::operator()(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs) const {
  auto& [model, takes_turns, turn] = *owner_.shared_;
  std::unique_lock lock(turn, std::defer_lock);
  if (takes_turns) lock.lock();
  try {
    return call(model, model.program->source().methods[index_], inputs, kwargs);
  } catch (const runtime::PythonError& error) {
    throw ProgramError(builtin_base(error.type()), error.what());
  }
}

c10::IValue Module::forward(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs) const {
  return get_method("forward")(inputs, kwargs);
}

std::optional<Method> Module::find_method(const std::string& name) const {
  const ir::Module& source = shared_->model.program->source();
  const ir::Method* method = index_ == 0 ? source.find_method(name) : nullptr;
  return method != nullptr ? std::optional(Method(*this, method - source.methods.data())) : std::nullopt;
}

Method Module::get_method(const std::string& name) const {
  if (std::optional<Method> method = find_method(name)) return *std::move(method);
  std::string known;
  for (const Method& method : get_methods()) known += (known.empty() ? "" : ", ") + method.name();
  throw std::invalid_argument(class_name() + " has no method '" + name + "'; " +
                              (known.empty() ? "only the root module has methods" : "it has " + known));
}

std::vector<Method> Module::get_methods() const {
  std::vector<Method> methods;
  const size_t count = index_ == 0 ? shared_->model.program->source().methods.size() : 0;
  methods.reserve(count);
  for (size_t index = 0; index < count; ++index) methods.push_back({*this, index});
  return methods;
}

bool Module::hasattr(const std::string& name) const {
  return find_attribute(shared_->model, index_, name) != nullptr;
}

c10::IValue Module::attr(const std::string& name) const {
  const std::scoped_lock lock(shared_->turn);
  return runtime::to_ivalue(shared_->model.state[get_attribute(shared_->model, index_, name).value]);
}

void Module::setattr(const std::string& name, const c10::IValue& value) {
  Model& model = shared_->model;
  const Attribute& attribute = get_attribute(model, index_, name);
  if (attribute.role == Role::Folded) throw std::invalid_argument(archive::folded_attribute_message(name));
  const ir::Type accepted = accepted_type(model, attribute);
  Value converted = runtime::from_ivalue(value, accepted);
  if (!converted.is(accepted)) {
    throw std::invalid_argument("cannot set '" + name + "' to a value of kind " +
                                std::string(ir::kind_name(converted.kind())) + ": the code takes " +
                                accepted.str());
  }
  model.state[attribute.value] = std::move(converted);
}

std::vector<Named<at::Tensor>> Module::named_parameters(bool recurse) const {
  return list_tensors(shared_->model, index_, recurse, {Role::Parameter});
}

std::vector<Named<at::Tensor>> Module::named_buffers(bool recurse) const {
  return list_tensors(shared_->model, index_, recurse, {Role::Buffer, Role::TransientBuffer});
}

std::vector<at::Tensor> Module::parameters(bool recurse) const {
  return without_names(named_parameters(recurse));
}

std::vector<at::Tensor> Module::buffers(bool recurse) const { return without_names(named_buffers(recurse)); }

std::vector<Named<c10::IValue>> Module::named_attributes(bool recurse) const {
  const std::scoped_lock lock(shared_->turn);
  std::vector<Named<c10::IValue>> found;
  for (const auto& [name, attribute] : list_attributes(shared_->model, index_, recurse)) {
    const Value& value = shared_->model.state[attribute->value];
    if (!value.is(Kind::Unbound)) found.push_back({name, runtime::to_ivalue(value)});
  }
  return found;
}

std::vector<Named<Module>> Module::named_children() const {
  std::vector<Named<Module>> found;
  for (const auto& [name, child] : shared_->model.modules[index_].children)
    found.push_back({name, Module(shared_, child)});
  return found;
}

const std::string& Module::class_name() const { return shared_->model.modules[index_].class_name; }

void Module::train(bool on) {
  Model& model = shared_->model;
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

Module Module::clone() const {
  const std::scoped_lock lock(shared_->turn);
  Model copy = shared_->model;
  copy.state = archive::deep_copy(copy.state);
  copy.program = std::make_shared<runtime::Program>(copy.program->source().clone());
  copy.program->overrides().copy_from(shared_->model.program->overrides());
  return {std::make_shared<Shared>(std::move(copy)), index_};
}

void Module::save(const std::string& path, const ExtraFilesMap& extra_files) const {
  const std::scoped_lock lock(shared_->turn);
  archive::save(with_extra_files(shared_->model, extra_files), path);
}

void Module::save(std::ostream& stream, const ExtraFilesMap& extra_files) const {
  const std::scoped_lock lock(shared_->turn);
  archive::write(with_extra_files(shared_->model, extra_files), [&](std::string_view bytes) {
    if (!stream.write(bytes.data(), std::ssize(bytes)))
      throw std::ios_base::failure("cannot write the model to the stream");
  });
}

Module load(const std::string& path, std::optional<c10::Device> device) {
  return ModuleAccess::wrap(archive::load(path, device));
}

Module load(std::istream& stream, std::optional<c10::Device> device) {
  ExtraFilesMap ignored;
  return load(stream, device, ignored);
}

Module load(const std::string& path, std::optional<c10::Device> device, ExtraFilesMap& extra_files) {
  return ModuleAccess::wrap(archive::load(path, device), extra_files);
}

Module load(std::istream& stream, std::optional<c10::Device> device, ExtraFilesMap& extra_files) {
  if (!stream) throw std::ios_base::failure("cannot read the model from the stream");
  std::ostringstream bytes;
  bytes << stream.rdbuf();
  return ModuleAccess::wrap(archive::read(bytes.view(), device), extra_files);
}

Module freeze(const Module& module, const std::vector<std::string>& preserved_attrs) {
  return ModuleAccess::wrap(freezing::freeze(ModuleAccess::model(module), preserved_attrs));
}

void override(Module& module, const std::string& name, Override implementation) {
  const runtime::Program& program = *ModuleAccess::model(module).program;
  runtime::require_opaque_name(program.source(), name);
  if (!implementation) return program.overrides().set(name, {});
  program.overrides().set(name, [run = std::move(implementation)](const runtime::Args& arguments) {
    std::vector<c10::IValue> inputs;
    inputs.reserve(arguments.positional());
    for (size_t index = 0; index < arguments.positional(); ++index)
      inputs.push_back(runtime::to_ivalue(arguments[index]));
    Kwargs attributes;
    for (const std::string& keyword : arguments.keywords)
      attributes[keyword] = runtime::to_ivalue(*arguments.keyword(keyword));
    return runtime::from_ivalue(run(inputs, attributes));
  });
}

std::string explain(const Module& module) {
  const Model& model = ModuleAccess::model(module);
  return api::explain_assumptions(*model.program, model.assumptions) + model.program->explain_native();
}

}  // namespace rushlight
