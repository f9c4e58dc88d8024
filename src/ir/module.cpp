#include "ir/module.h"

#include <algorithm>

#include "ir/cloner.h"

namespace rushlight::ir {

const Function* Module::find_function(std::string_view name) const {
  const auto found = std::ranges::find(functions, name, &Function::name);
  return found == functions.end() ? nullptr : &*found;
}

const Method* Module::find_method(std::string_view name) const {
  const auto found = std::ranges::find(methods, name, &Method::name);
  return found == methods.end() ? nullptr : &*found;
}

std::shared_ptr<const Class> Module::find_class(std::string_view name) const {
  const auto found = std::ranges::find_if(classes, [&](const auto& type) { return type->name == name; });
  return found == classes.end() ? nullptr : *found;
}

std::unique_ptr<Module> Module::clone() const {
  auto result = std::make_unique<Module>();
  result->methods = methods;
  result->slots = slots;
  result->classes = classes;
  for (const Function& function : functions) {
    Region* body = result->arena.make_region();
    Cloner(result->arena).copy(*function.body, body);
    result->functions.push_back({function.name, body});
  }
  return result;
}

}  // namespace rushlight::ir
