#pragma once

#include <functional>

#include "aot/plan.h"
#include "codegen/cpu/standalone.h"

// A plan's methods as C sees them: the names, the parameters, and the layout of the results.

namespace rushlight::aot {

struct Parameter {
  std::string name;
  /// As C spells it.
  std::string type;
  codegen::Standalone::Entry::Type passed_as = codegen::Standalone::Entry::Type::Int64;
  int argument = 0;
  /// For a size, the first axis that has it. Else -1.
  int axis = -1;
  std::optional<int64_t> bound;
  /// For a callable, whose `type` is that of its result: those after its user pointer. Their `argument`s are
  /// places in its prototype.
  std::optional<std::vector<Parameter>> takes;
  /// It is the user pointer of the callable before it.
  bool is_user = false;

  /// As C declares it under this name, or with none as C spells its type.
  std::string declared_as(const std::string& given) const;
};

/// Where an argument is among the parameters.
struct Passing {
  int parameter = 0;
  /// For a callable, its place among those of the whole library.
  int callable = -1;
  /// For each axis, or -1 where its size is fixed.
  std::vector<int> sizes;
  bool written = false;
};

/// A result. One that is None has no name, and takes no room.
struct Field {
  std::string name;
  Kind kind = Kind::None;
  Element element = Element::Int64;
  /// For each axis an expression, or nothing.
  std::vector<std::string> sizes;
  Nesting::Rows rows = Nesting::Rows::No;
  /// In the method's struct of results.
  int64_t offset = 0;
};

/// The variants whose results have the same nesting, dtypes and ranks share one. A method that has several
/// gives its number, and then a union of them.
struct Form {
  Nesting nesting;
  std::vector<Field> fields;
};

struct Function {
  const Method* method = nullptr;
  /// Without the prefix.
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Passing> arguments;
  std::vector<Form> forms;
  /// For each variant, or -1 if it only fails.
  std::vector<int> form_numbers;
  int64_t results_bytes = 0;
};

struct Interface {
  /// The stem of the files.
  std::string name;
  /// Of functions and types, and of macros. An underscore follows it.
  std::string prefix;
  std::string capitals;
  std::vector<Function> functions;

  bool has_callables() const;
  /// Text from the folder `runtime`, with these names in place of `@NAME@`, `model_` and `MODEL_`.
  std::string fill(std::string_view text) const;
};

/// Throws std::invalid_argument for a name that files cannot have.
Interface interface_of(const Plan& plan, const std::string& name);

/// How a number is passed.
codegen::Standalone::Entry::Type passed_as(Kind kind);
/// Of a tensor's elements, and of a number or None.
std::string_view c_type(Element element);
std::string_view c_type(Kind kind);
/// `bool`, `int`, `float`, `tensor` or `callable`.
std::string_view type_name(Kind kind);

/// As `--input` spells it.
std::string spell(const lowering::ValueForm& form);
std::string spell(const Field& field);
/// Such as `forward(x: float32[n<=8,4], gain: float)`.
std::string spell(const Method& method);

/// Goes through a form as JSON, giving `text` what stands between the fields.
void walk_as_json(const Form& form, const std::function<void(const std::string&)>& text,
                  const std::function<void(const Field&)>& field);

}  // namespace rushlight::aot
