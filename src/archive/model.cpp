#include "archive/model.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "archive/tensors.h"
#include "values/weight.h"

namespace rushlight::archive {
namespace {

/// Tries `find` in the module, and then with the rest of the path in each child that the path starts with.
template <class Find>
auto search(const Model& model, size_t module, std::string_view path, const Find& find)
    -> decltype(find(model.modules[module], path)) {
  if (const auto found = find(model.modules[module], path)) return found;
  for (const auto& [name, child] : model.modules[module].children) {
    if (!path.starts_with(name) || !path.substr(name.size()).starts_with('.')) continue;
    if (const auto found = search(model, child, path.substr(name.size() + 1), find)) return found;
  }
  return {};
}

}  // namespace

const Attribute* Submodule::find(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

void adopt_weights(const Model& model) {
  const std::vector<ir::Slot>& slots = model.program->source().slots;
  const auto is_weight = [&](size_t index) {
    return index < slots.size() && slots[index].constant && model.state[index].is(ir::Kind::Tensor);
  };
  std::vector<runtime::Value> others;
  for (size_t index = 0; index < model.state.size(); ++index) {
    if (!is_weight(index)) others.push_back(model.state[index]);
  }
  for (const Submodule& module : model.modules) {
    for (const Attribute& attribute : module.attributes) others.push_back(model.state[attribute.value]);
  }
  std::unordered_set<const void*> held;
  map_tensors(others, [&](const at::Tensor& tensor) {
    held.insert(tensor.unsafeGetTensorImpl());
    return tensor;
  });
  for (size_t index = 0; index < model.state.size(); ++index) {
    if (is_weight(index) && !held.contains(model.state[index].identity()))
      runtime::Weight::adopt(model.state[index].as_tensor());
  }
}

std::vector<runtime::Value> readable_state(const Model& model) {
  std::vector<runtime::Value> state;
  for (const runtime::Value& value : model.state) state.push_back(readable(value));
  return state;
}

std::optional<size_t> find_module(const Model& model, size_t module, std::string_view path) {
  return search(model, module, path, [](const Submodule& parent, std::string_view name) {
    const auto found = std::ranges::find(parent.children, name, &std::pair<std::string, size_t>::first);
    return found != parent.children.end() ? std::optional(found->second) : std::nullopt;
  });
}

const Attribute* find_attribute(const Model& model, size_t module, std::string_view path) {
  return search(model, module, path,
                [](const Submodule& owner, std::string_view name) { return owner.find(name); });
}

std::vector<std::pair<std::string, size_t>> module_prefixes(const Model& model, size_t root) {
  std::vector<std::pair<std::string, size_t>> found;
  std::vector<std::pair<std::string, size_t>> pending = {{"", root}};
  std::vector<bool> seen(model.modules.size());
  while (!pending.empty()) {
    const auto [prefix, index] = std::move(pending.back());
    pending.pop_back();
    if (seen[index]) continue;
    seen[index] = true;
    found.emplace_back(prefix, index);
    for (const auto& [name, child] : std::views::reverse(model.modules[index].children))
      pending.emplace_back(prefix + name + ".", child);
  }
  return found;
}

std::vector<std::string> state_names(const Model& model) {
  std::vector<std::string> names(model.state.size());
  for (const auto& [prefix, index] : module_prefixes(model)) {
    for (const Attribute& attribute : model.modules[index].attributes) {
      if (names[attribute.value].empty()) names[attribute.value] = prefix + attribute.name;
    }
  }
  const std::vector<ir::Slot>& slots = model.program->source().slots;
  for (size_t index = 0; index < slots.size(); ++index) {
    if (names[index].empty()) names[index] = slots[index].name;
  }
  return names;
}

std::string folded_attribute_message(std::string_view name) {
  return "cannot set '" + std::string(name) +
         "': its value was fixed into the compiled code. To keep it settable, mark it with "
         "rushlight.Attribute "
         "before compiling, and name it in preserved_attrs when freezing";
}

std::string omitted_method_message(std::string_view name, std::string_view reason) {
  return "the method '" + std::string(name) +
         "' was left out when the model was converted: " + std::string(reason);
}

}  // namespace rushlight::archive
