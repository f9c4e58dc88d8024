#include "aot/embedded.h"
#include "aot/spelling.h"
#include "aot/texts.h"

namespace rushlight::aot {
namespace {

constexpr std::string_view kMark = "/* @METHODS@ */\n";

/// As runtime/host.c names it.
std::string dtype(Element element) {
  const std::string_view name = info(element).name;
  return "k" + std::string(1, static_cast<char>(std::toupper(name[0]))) + std::string(name.substr(1));
}

std::string given(int argument) { return "job->arguments[" + std::to_string(argument) + "]"; }

using Type = codegen::Standalone::Entry::Type;

std::string value_of(const Parameter& parameter) {
  if (parameter.is_user) return "&" + given(parameter.argument);
  const std::string argument = given(parameter.argument);
  if (parameter.axis >= 0) return argument + ".sizes[" + std::to_string(parameter.axis) + "]";
  if (parameter.passed_as == Type::Pointer) return "(" + parameter.type + ")" + argument + ".data";
  return argument + (parameter.passed_as == Type::Double ? ".real" : ".integer");
}

std::string read_argument(const Function& function, int number) {
  const Argument& argument = function.method->arguments[number];
  const lowering::TensorForm& tensor = argument.form.tensor;
  if (argument.form.is_callable()) {
    const Kind gives = argument.form.prototype.back().kind;
    return "  read_answers(&" + given(number) + ", " + c_string(argument.name) + ", read_" +
           std::string(gives == Kind::None ? "null" : type_name(gives)) + ");\n";
  }
  std::string text = "  read_" + std::string(type_name(argument.form.kind)) + "(&" + given(number) + ", " +
                     c_string(argument.name);
  if (argument.form.kind != Kind::Tensor) return text + ");\n";
  text += ", " + dtype(tensor.element) + ", " + std::to_string(tensor.sizes.size()) + ");\n";
  for (int axis = 0; axis < std::ssize(tensor.sizes); ++axis) {
    const int place = function.arguments[number].sizes[axis];
    const Parameter* size = place >= 0 ? &function.parameters[place] : nullptr;
    if (size != nullptr && size->argument == number && size->axis == axis) continue;
    text += "  check_size(&" + given(number) + ", " + std::to_string(axis) + ", " +
            (size != nullptr ? value_of(*size) + ", " + c_string(size->name)
                             : std::to_string(tensor.sizes[axis].example) + ", NULL") +
            ");\n";
  }
  return text;
}

std::string print_number(Kind kind, const std::string& place) {
  if (kind == Kind::Float) return "print_float(" + place + ");\n";
  if (kind == Kind::Int) return "printf(\"%lld\", (long long)" + place + ");\n";
  return "fputs(" + place + " ? \"true\" : \"false\", stdout);\n";
}

/// The elements at `place`, as one list. Its sizes are the parameters from `next` on.
std::string print_elements(const lowering::TensorForm& tensor, const std::string& place, int& next) {
  std::string count;
  for (const lowering::TensorForm::Size& size : tensor.sizes)
    count += (count.empty() ? "" : " * ") +
             (size.varies ? "a" + std::to_string(next++) : std::to_string(size.example));
  const Kind kind = tensor.element == Element::Bool      ? Kind::Bool
                    : tensor.element >= Element::Float32 ? Kind::Float
                                                         : Kind::Int;
  return "putchar('[');\n  for (int64_t i = 0; i < " + (count.empty() ? "1" : count) +
         "; ++i) {\n    if (i > 0) fputs(\", \", stdout);\n    " + print_number(kind, place + "[i]") +
         "  }\n  putchar(']');\n";
}

/// It prints a line of JSON with what it is given, and gives the next of its answers.
std::string callable_function(const Parameter& parameter, const Argument& argument, const std::string& name) {
  std::string code = "static " + parameter.type + " " + name + "(void* user";
  for (int next = 0; const Parameter& one : parameter.takes.value_or(std::vector<Parameter>()))
    code += ", " + one.declared_as("a" + std::to_string(next++));
  code += ") {\n  fputs(" + c_string("{" + json_string(argument.name) + ": [") + ", stdout);\n";
  const std::span prototype = argument.form.prototype;
  for (int next = 0; const lowering::ValueForm& form : prototype.first(prototype.size() - 1)) {
    if (next > 0) code += "  fputs(\", \", stdout);\n";
    const std::string place = "a" + std::to_string(next++);
    code += "  " + (form.kind == Kind::Tensor ? print_elements(form.tensor, place, next)
                                              : print_number(form.kind, place));
  }
  const Kind gives = prototype.back().kind;
  return code +
         (gives == Kind::None    ? "  answer(user)"
          : gives == Kind::Float ? "  return answer(user)->real"
                                 : "  return answer(user)->integer") +
         ";\n}\n\n";
}

std::string write_field(const Field& field, const std::string& place) {
  if (field.kind != Kind::Tensor) return print_number(field.kind, place);
  constexpr std::string_view kWriters[] = {"write_tensor(job, ", "write_rows(job, ", "print_numbers("};
  return std::string(kWriters[static_cast<int>(field.rows)]) + dtype(field.element) + ", " + place +
         ".data, " + std::to_string(field.sizes.size()) + ", " +
         (field.sizes.empty() ? "NULL" : place + ".sizes") + ");\n";
}

std::string write_form(const Function& function, const Form& form, const std::string& indent) {
  std::string code;
  std::string pending;
  const auto flush = [&] {
    if (!pending.empty()) code += indent + "fputs(" + c_string(std::exchange(pending, "")) + ", stdout);\n";
  };
  walk_as_json(
      form, [&](const std::string& text) { pending += text; },
      [&](const Field& field) {
        flush();
        code += indent + write_field(field, "results." + path_to(function, form) + field.name);
      });
  flush();
  return code;
}

std::string run_function(const Function& function, const std::string& prefix, const std::string& own_name) {
  const std::string name = prefix + "_" + function.name;
  const auto name_of = [&](const Parameter& callable) {
    return own_name + "_argument" + std::to_string(callable.argument);
  };
  std::string code;
  for (const Parameter& parameter : function.parameters) {
    if (parameter.takes)
      code +=
          callable_function(parameter, function.method->arguments[parameter.argument], name_of(parameter));
  }
  code += "/* " + c_comment(spell(*function.method)) + " */\n";
  code += "static void " + own_name + "(" + prefix + "_context* context, struct Job* job) {\n";
  for (int number = 0; number < std::ssize(function.arguments); ++number)
    code += read_argument(function, number);
  code +=
      "\n  " + name + "_results results;\n  begin(job);\n  do {\n    check(context, " + name + "(context,\n";
  for (const Parameter& parameter : function.parameters)
    code += "        " + (parameter.takes ? name_of(parameter) : value_of(parameter)) + ", /* " +
            parameter.name + " */\n";
  code += "        &results));\n  } while (again(job));\n\n";
  for (const Form& form : function.forms) {
    if (function.forms.size() == 1) {
      code += write_form(function, form, "  ");
    } else {
      code += "  if (results.form == " + std::to_string(&form - function.forms.data()) + ") {\n" +
              write_form(function, form, "    ") + "  }\n";
    }
  }
  return code + "}\n\n";
}

}  // namespace

std::string write_host(const Description& library) {
  const Interface& interface = library.interface;
  std::string code;
  std::vector<std::string> rows;
  for (const Function& function : interface.functions) {
    const Method& method = *function.method;
    const std::string own_name = "run" + std::to_string(rows.size());
    code += run_function(function, interface.prefix, own_name);
    // The first is the default.
    rows.insert(method.name == "forward" ? rows.begin() : rows.end(),
                "    {" + c_string(method.name) + ", " + c_string(c_comment(spell(method))) + ", " +
                    std::to_string(method.arguments.size()) + ", " + own_name + "},\n");
  }
  code += "static const struct Method kMethods[] = {\n";
  for (const std::string& row : rows) code += row;
  const std::string_view host = embedded("host.c");
  const size_t place = host.find(kMark);
  return interface.fill(host.substr(0, place)) + code + "};\n" +
         interface.fill(host.substr(place + kMark.size()));
}

}  // namespace rushlight::aot
