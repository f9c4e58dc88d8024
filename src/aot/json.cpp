#include "aot/spelling.h"
#include "aot/texts.h"

namespace rushlight::aot {
namespace {

using Items = std::vector<std::string>;
using Entries = std::vector<std::pair<std::string_view, std::string>>;

/// On one line, or else with a line for each item, inside so many levels.
std::string join(const Items& items, std::string_view brackets, int depth = -1) {
  const std::string outer =
      depth < 0 || items.empty() ? "" : "\n" + std::string(2 * static_cast<size_t>(depth), ' ');
  const std::string inner = outer.empty() ? "" : outer + "  ";
  std::string text(1, brackets[0]);
  for (const std::string& item : items)
    text += (text.size() == 1 ? inner : inner.empty() ? ", " : "," + inner) + item;
  return text + outer + brackets[1];
}

std::string array(const Items& items, int depth = -1) { return join(items, "[]", depth); }

std::string object(const Entries& entries, int depth = -1) {
  Items items;
  for (const auto& [key, value] : entries) items.push_back(json_string(key) + ": " + value);
  return join(items, "{}", depth);
}

std::string number(std::optional<int64_t> value) { return value ? std::to_string(*value) : "null"; }
std::string truth(bool value) { return value ? "true" : "false"; }

/// What a callable takes.
std::string taken(const lowering::ValueForm& form) {
  Entries entries = {{"type", json_string(type_name(form.kind))}};
  if (form.kind != Kind::Tensor) return object(entries);
  Items sizes;
  for (const lowering::TensorForm::Size& size : form.tensor.sizes)
    sizes.push_back(size.varies ? json_string(form.tensor.is_flattened ? "..." : size.name)
                                : number(size.example));
  entries.insert(entries.end(),
                 {{"dtype", json_string(info(form.tensor.element).name)}, {"sizes", array(sizes)}});
  return object(entries);
}

std::string argument(const Function& function, size_t index) {
  const Argument& argument = function.method->arguments[index];
  const Passing& passing = function.arguments[index];
  Entries entries = {{"name", json_string(argument.name)},
                     {"type", json_string(type_name(argument.form.kind))}};
  if (const std::span prototype = argument.form.prototype; !prototype.empty()) {
    Items takes;
    for (const lowering::ValueForm& form : prototype.first(prototype.size() - 1))
      takes.push_back(taken(form));
    const Kind gives = prototype.back().kind;
    entries.insert(entries.end(), {{"takes", array(takes)},
                                   {"gives", gives == Kind::None ? "null" : json_string(type_name(gives))}});
  }
  if (argument.form.kind != Kind::Tensor) return object(entries);
  Items sizes;
  for (size_t axis = 0; axis < passing.sizes.size(); ++axis) {
    const int place = passing.sizes[axis];
    sizes.push_back(place < 0 ? number(argument.form.tensor.sizes[axis].example)
                              : json_string(function.parameters[place].name));
  }
  entries.insert(entries.end(), {{"dtype", json_string(info(argument.form.tensor.element).name)},
                                 {"sizes", array(sizes)},
                                 {"written", truth(passing.written)}});
  return object(entries);
}

std::string parameter(const Parameter& parameter) {
  Entries entries = {{"name", json_string(parameter.name)},
                     {"type", json_string(parameter.declared_as(""))},
                     {"argument", number(parameter.argument)}};
  if (parameter.is_user) entries.emplace_back("user", truth(true));
  if (parameter.axis >= 0)
    entries.insert(entries.end(), {{"axis", number(parameter.axis)}, {"bound", number(parameter.bound)}});
  return object(entries);
}

std::string field(const Field& field, const std::string& path) {
  Entries entries = {{"name", json_string(path + field.name)},
                     {"offset", number(field.offset)},
                     {"type", json_string(type_name(field.kind))}};
  if (field.kind != Kind::Tensor) return object(entries);
  Items sizes;
  for (const std::string& size : field.sizes) {
    const bool is_number = size.find_first_not_of("0123456789") == std::string::npos;
    sizes.push_back(size.empty() ? "null" : is_number ? size : json_string(size));
  }
  entries.insert(entries.end(), {{"dtype", json_string(info(field.element).name)}, {"sizes", array(sizes)}});
  if (field.rows != Nesting::Rows::No)
    entries.emplace_back("list_of",
                         json_string(field.rows == Nesting::Rows::Tensors ? "tensors" : "numbers"));
  return object(entries);
}

std::string form(const Function& function, const Form& form) {
  std::string nesting;
  Items fields;
  walk_as_json(
      form, [&](const std::string& text) { nesting += text; },
      [&](const Field& one) {
        nesting += std::to_string(fields.size());
        fields.push_back(field(one, path_to(function, form)));
      });
  return object({{"nesting", nesting}, {"fields", array(fields, 5)}}, 4);
}

std::string method(const Function& function, const std::string& prefix) {
  Items arguments;
  for (size_t i = 0; i < function.arguments.size(); ++i) arguments.push_back(argument(function, i));
  Items parameters;
  for (const Parameter& one : function.parameters) parameters.push_back(parameter(one));
  Items forms;
  for (const Form& one : function.forms) forms.push_back(form(function, one));
  return object({{"name", json_string(function.method->name)},
                 {"function", json_string(prefix + "_" + function.name)},
                 {"arguments", array(arguments, 3)},
                 {"parameters", array(parameters, 3)},
                 {"results_bytes", number(function.results_bytes)},
                 {"forms", array(forms, 3)}},
                2);
}

}  // namespace

std::string write_json(const Description& library) {
  const Interface& interface = library.interface;
  const std::optional<Workspace>& workspace = library.layout.workspace;
  Items methods;
  for (const Function& function : interface.functions) methods.push_back(method(function, interface.prefix));
  Items warnings;
  for (const std::string& warning : library.plan.warnings) warnings.push_back(json_string(warning));
  // A context has ten pointers and two ints before its own words.
  const int64_t pointer_bytes = library.target.triple.starts_with("wasm32") ? 4 : 8;
  return object(
             {{"name", json_string(interface.name)},
              {"prefix", json_string(interface.prefix)},
              {"target", json_string(library.target.name)},
              {"weights_bytes", number(library.weight_bytes)},
              {"weights_file",
               library.weight_file_bytes > 0 ? json_string(interface.name + ".weights") : "null"},
              {"context_bytes", number(10 * pointer_bytes + 8 + 8 * library.own_words())},
              {"state_bytes", number(library.layout.state.is_empty() ? 0 : 8 * library.layout.state.words)},
              {"random", truth(library.layout.state.generator != 0)},
              {"workspace_bytes",
               workspace ? number(workspace->shared_bytes() + workspace->thread_bytes) : "null"},
              {"workspace_bytes_for_each_further_thread",
               workspace ? number(workspace->thread_bytes) : "null"},
              {"methods", array(methods, 1)},
              {"warnings", array(warnings, 1)}},
             0) +
         "\n";
}

}  // namespace rushlight::aot
