#include "aot/interface.h"

#include <map>
#include <stdexcept>

#include "aot/names.h"
#include "aot/spelling.h"

namespace rushlight::aot {
namespace {

using Type = codegen::Standalone::Entry::Type;

constexpr int64_t kWordBytes = 8;
constexpr size_t kLongestName = 200;

bool is_container(const Nesting& nesting) {
  return nesting.rows == Nesting::Rows::No &&
         (nesting.kind == Kind::Tuple || nesting.kind == Kind::List || nesting.kind == Kind::Dict);
}

bool is_result(const Nesting& nesting) { return !is_container(nesting) && nesting.kind != Kind::Str; }

void check_name(const std::string& name) {
  const auto is_plain = [](char letter) {
    return letter > ' ' && (std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.');
  };
  if (name.empty() || name.size() > kLongestName || name[0] == '-' || name[0] == '.' ||
      !std::ranges::all_of(name, is_plain)) {
    throw std::invalid_argument("a library cannot be called " + json_string(name) +
                                ": give it a name of ASCII letters, digits, '_', '-' and '.'");
  }
}

Parameter callable_parameter(const lowering::ValueForm& callable, const std::string& name, int argument) {
  std::vector<Parameter> takes;
  for (int i = 0; i + 1 < std::ssize(callable.prototype); ++i) {
    const lowering::ValueForm& form = callable.prototype[i];
    const bool is_tensor = form.kind == Kind::Tensor;
    takes.push_back({"",
                     is_tensor ? "const " + std::string(c_type(form.tensor.element)) + "*"
                               : std::string(c_type(form.kind)),
                     is_tensor ? Type::Pointer : passed_as(form.kind), i});
    for (int axis = 0; axis < std::ssize(form.tensor.sizes); ++axis) {
      if (form.tensor.sizes[axis].varies) takes.push_back({"", "int64_t", Type::Int64, i, axis});
    }
  }
  return {.name = name,
          .type = std::string(c_type(callable.prototype.back().kind)),
          .passed_as = Type::Pointer,
          .argument = argument,
          .takes = std::move(takes)};
}

void add_parameters(Function& function, Names names, int& callables) {
  const std::vector<Argument>& arguments = function.method->arguments;
  function.arguments.resize(arguments.size());
  for (const Variant& variant : function.method->variants) {
    for (const Binding& binding : variant.bindings) {
      if (binding.from == Binding::From::Argument)
        function.arguments[binding.index].written |= binding.written;
    }
  }
  // The arguments have the first pick.
  std::vector<std::string> own_names;
  for (const Argument& argument : arguments) own_names.push_back(names.add(argument.name, "argument"));

  std::vector<Parameter>& parameters = function.parameters;
  std::map<std::string, int> named_sizes;
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const lowering::ValueForm& form = arguments[i].form;
    Passing& passing = function.arguments[i];
    passing.parameter = static_cast<int>(parameters.size());
    if (form.is_callable()) {
      passing.callable = callables++;
      parameters.push_back(callable_parameter(form, own_names[i], i));
      parameters.push_back({names.add(arguments[i].name + "_user", "user"), "void*", Type::Pointer, i});
      parameters.back().is_user = true;
      continue;
    }
    if (form.kind != Kind::Tensor) {
      parameters.push_back({own_names[i], std::string(c_type(form.kind)), passed_as(form.kind), i});
      continue;
    }
    const std::string pointer =
        (passing.written ? "" : "const ") + std::string(c_type(form.tensor.element)) + "*";
    parameters.push_back({own_names[i], pointer, Type::Pointer, i});
    for (const lowering::TensorForm::Size& size : form.tensor.sizes) {
      const int axis = static_cast<int>(passing.sizes.size());
      int& place = passing.sizes.emplace_back(size.varies ? static_cast<int>(parameters.size()) : -1);
      if (!size.varies) continue;
      if (!size.name.empty()) place = named_sizes.try_emplace(size.name, place).first->second;
      if (place == std::ssize(parameters)) {
        const std::string unnamed = own_names[i] + "_size" + std::to_string(axis);
        parameters.push_back({names.add(size.name, unnamed), "int64_t", Type::Int64, i, axis});
      }
      std::optional<int64_t>& bound = parameters[place].bound;
      if (size.bound) bound = std::min(*size.bound, bound.value_or(*size.bound));
    }
  }
}

/// Adds a field for each result, named by the keys and the places that lead to it.
void find_fields(const Nesting& nesting, const std::string& path, std::vector<Field>& fields) {
  if (is_result(nesting)) return fields.push_back({.name = path, .rows = nesting.rows});
  for (size_t i = 0; i < nesting.items.size(); ++i) {
    const std::string& key = nesting.items[i].key;
    find_fields(nesting.items[i], path + "_" + (key.empty() ? std::to_string(i) : key), fields);
  }
}

bool is_same(const Nesting& a, const Nesting& b) {
  return (is_result(a) ? is_result(b) : a.kind == b.kind) && a.rows == b.rows && a.key == b.key &&
         a.text == b.text && std::ranges::equal(a.items, b.items, is_same);
}

bool is_same(const Field& field, const Made& made) {
  return field.kind == made.kind && (made.kind != Kind::Tensor ||
                                     (field.element == made.element && std::ssize(field.sizes) == made.rank));
}

Form form_of(const Variant& variant) {
  Form form{variant.nesting};
  find_fields(variant.nesting, "", form.fields);
  if (form.fields.size() != variant.results.size())
    throw std::logic_error("a variant's nesting is not its results'");
  Names names;
  for (size_t i = 0; i < form.fields.size(); ++i) {
    const Made& made = variant.results[i];
    Field& field = form.fields[i];
    field = {made.kind == Kind::None ? "" : names.add(field.name, "output"), made.kind, made.element,
             made.sizes, field.rows};
    field.sizes.resize(made.kind == Kind::Tensor ? made.rank : 0);
  }
  return form;
}

/// A variant for a size of 0 or 1 has a number where the general one has an expression.
void merge_size(std::string& known, const std::string& other) {
  const auto is_number = [](const std::string& size) {
    return !size.empty() && size.find_first_not_of("0123456789") == std::string::npos;
  };
  if (known == other || (is_number(other) && !is_number(known))) return;
  known = is_number(known) && !is_number(other) ? other : "";
}

int add_form(Function& function, const Variant& variant) {
  const auto found = std::ranges::find_if(function.forms, [&](const Form& form) {
    return is_same(form.nesting, variant.nesting) &&
           std::ranges::equal(form.fields, variant.results,
                              [](const auto& a, const auto& b) { return is_same(a, b); });
  });
  const int number = static_cast<int>(found - function.forms.begin());
  const Form own = form_of(variant);
  if (found == function.forms.end()) function.forms.push_back(own);
  for (size_t i = 0; i < own.fields.size(); ++i) {
    for (size_t axis = 0; axis < own.fields[i].sizes.size(); ++axis)
      merge_size(function.forms[number].fields[i].sizes[axis], own.fields[i].sizes[axis]);
  }
  return number;
}

/// As C does on every target. A pointer of four bytes is padded, since an int64_t follows it.
void lay_out(Function& function) {
  const int64_t start = function.forms.size() > 1 ? kWordBytes : 0;
  bool has_words = start > 0;
  function.results_bytes = start + 1;
  for (Form& form : function.forms) {
    int64_t end = start;
    for (Field& field : form.fields) {
      if (field.kind == Kind::None) continue;
      const bool is_byte = field.kind == Kind::Bool;
      has_words |= !is_byte;
      field.offset = is_byte ? end : (end + kWordBytes - 1) / kWordBytes * kWordBytes;
      end = field.offset +
            (is_byte ? 1 : kWordBytes * (field.kind == Kind::Tensor ? 2 + std::ssize(field.sizes) : 1));
    }
    function.results_bytes = std::max(function.results_bytes, end);
  }
  if (has_words) function.results_bytes = (function.results_bytes + kWordBytes - 1) / kWordBytes * kWordBytes;
}

std::string with_sizes(Element element, const std::vector<std::string>& sizes) {
  std::string text;
  for (const std::string& size : sizes) text += (text.empty() ? "" : ",") + (size.empty() ? "?" : size);
  return std::string(info(element).name) + "[" + text + "]";
}

}  // namespace

std::string Parameter::declared_as(const std::string& given) const {
  if (!takes) return given.empty() ? type : type + " " + given;
  std::string text = type + " (*" + given + ")(void*" + (given.empty() ? "" : " user");
  for (const Parameter& one : *takes) text += ", " + one.type;
  return text + ")";
}

bool Interface::has_callables() const {
  return std::ranges::any_of(functions, [](const Function& function) {
    return std::ranges::any_of(function.parameters, &Parameter::is_user);
  });
}

std::string Interface::fill(std::string_view text) const {
  const std::pair<std::string_view, std::string> replacements[] = {
      {"@NAME@", name}, {"model_", prefix + "_"}, {"MODEL_", capitals + "_"}};
  std::string filled;
  while (!text.empty()) {
    const auto* found =
        std::ranges::find_if(replacements, [&](const auto& one) { return text.starts_with(one.first); });
    const bool is_plain = found == std::end(replacements);
    filled += is_plain ? text.substr(0, 1) : found->second;
    text.remove_prefix(is_plain ? 1 : found->first.size());
  }
  return filled;
}

Interface interface_of(const Plan& plan, const std::string& name) {
  check_name(name);
  Interface interface{name, identifier(name, "model")};
  for (const char letter : interface.prefix) interface.capitals += static_cast<char>(std::toupper(letter));
  Names function_names({"context", "state", "state_reset", "state_seed", "release_memory", "use_weights",
                        "rushlight_weights"});
  int callables = 0;
  for (const Method& method : plan.methods) {
    Function& function = interface.functions.emplace_back(&method);
    // In capitals, it could be one of the header's macros.
    const std::string stem = identifier(method.name, "method");
    const bool may_be_macro =
        std::ranges::none_of(interface.prefix + stem, [](char one) { return std::islower(one); });
    function.name =
        function_names.add_with_suffix(may_be_macro ? stem + "_method" : stem, "method", "_results");
    const std::string results_type = interface.prefix + "_" + function.name + "_results";
    add_parameters(function, Names({"context", "results", results_type}), callables);
    for (const Variant& variant : method.variants)
      function.form_numbers.push_back(variant.only_fails ? -1 : add_form(function, variant));
    lay_out(function);
  }
  return interface;
}

std::string_view c_type(Element element) {
  constexpr std::string_view kTypes[] = {"bool",    "uint8_t",  "int8_t",   "int16_t", "int32_t",
                                         "int64_t", "uint16_t", "uint16_t", "float",   "double"};
  static_assert(std::size(kTypes) == std::size(primitives::kElements));
  return kTypes[static_cast<int>(element)];
}

Type passed_as(Kind kind) {
  return kind == Kind::Float ? Type::Double : kind == Kind::Int ? Type::Int64 : Type::Bool;
}

std::string_view c_type(Kind kind) {
  if (kind == Kind::None) return "void";
  return kind == Kind::Float ? "double" : kind == Kind::Int ? "int64_t" : "bool";
}

std::string_view type_name(Kind kind) {
  if (kind == Kind::Tensor) return "tensor";
  if (kind == Kind::Function) return "callable";
  return kind == Kind::Float ? "float" : kind == Kind::Int ? "int" : "bool";
}

std::string spell(const lowering::ValueForm& form) {
  if (form.is_callable()) {
    std::string takes;
    for (const lowering::ValueForm& one : std::span(form.prototype).first(form.prototype.size() - 1))
      takes += (takes.empty() ? "" : ", ") + spell(one);
    return "(" + takes + ") -> " + spell(form.prototype.back());
  }
  if (form.kind != Kind::Tensor) return form.kind == Kind::None ? "None" : std::string(type_name(form.kind));
  if (form.tensor.is_flattened) return with_sizes(form.tensor.element, {"..."});
  std::vector<std::string> sizes;
  for (const lowering::TensorForm::Size& size : form.tensor.sizes) {
    const std::string bound = size.bound ? "<=" + std::to_string(*size.bound) : "";
    sizes.push_back(size.varies ? (size.name.empty() ? "?" : size.name) + bound
                                : std::to_string(size.example));
  }
  return with_sizes(form.tensor.element, sizes);
}

std::string spell(const Field& field) {
  return field.kind == Kind::Tensor ? with_sizes(field.element, field.sizes)
                                    : std::string(type_name(field.kind));
}

std::string spell(const Method& method) {
  std::string arguments;
  for (const Argument& argument : method.arguments)
    arguments += (arguments.empty() ? "" : ", ") + argument.name + ": " + spell(argument.form);
  return method.name + "(" + arguments + ")";
}

void walk_as_json(const Form& form, const std::function<void(const std::string&)>& text,
                  const std::function<void(const Field&)>& field) {
  auto next = form.fields.begin();
  const std::function<void(const Nesting&)> walk = [&](const Nesting& nesting) {
    if (nesting.kind == Kind::Str) return text(json_string(nesting.text));
    if (is_result(nesting)) {
      const Field& own = *next++;
      return own.kind == Kind::None ? text("null") : field(own);
    }
    const bool has_keys = nesting.kind == Kind::Dict;
    text(has_keys ? "{" : "[");
    for (const Nesting& item : nesting.items) {
      if (&item != nesting.items.data()) text(", ");
      if (has_keys) text(json_string(item.key) + ": ");
      walk(item);
    }
    text(has_keys ? "}" : "]");
  };
  walk(form.nesting);
}

}  // namespace rushlight::aot
