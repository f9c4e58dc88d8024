#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "values/characters.h"
#include "values/error.h"
#include "values/names.h"
#include "values/python.h"
#include "values/recursion.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

using Form = ir::Class::Form;

std::string hex_escape(char32_t point) {
  std::array<char, 12> text{};
  std::snprintf(text.data(), text.size(), point < 0x100 ? "\\x%02x" : "\\u%04x",
                static_cast<unsigned>(point));
  return text.data();
}

bool is_printable(char32_t point) {
  const bool invisible = point == 0xad || point == 0xfeff || (point >= 0x200b && point <= 0x200f);
  return point == ' ' || (point > ' ' && (point < 0x7f || point > 0xa0) && !is_space(point) && !invisible);
}

std::string quote(const std::string& text) {
  const char mark = text.find('\'') != std::string::npos && text.find('"') == std::string::npos ? '"' : '\'';
  std::string quoted(1, mark);
  for (const char32_t point : decode(text)) {
    if (point == static_cast<char32_t>(mark) || point == '\\') {
      quoted += "\\" + encode(point);
    } else if (point == '\n' || point == '\r' || point == '\t') {
      quoted += point == '\n' ? "\\n" : point == '\r' ? "\\r" : "\\t";
    } else {
      quoted += is_printable(point) ? encode(point) : hex_escape(point);
    }
  }
  return quoted + mark;
}

std::string complex_repr(std::complex<double> value) {
  const auto part = [](double number) {
    std::string text = float_repr(number);
    if (text.ends_with(".0")) text.resize(text.size() - 2);
    return text;
  };
  std::string imaginary = part(value.imag()) + "j";
  if (value.real() == 0 && !std::signbit(value.real())) return imaginary;
  return "(" + part(value.real()) + (imaginary[0] == '-' ? "" : "+") + imaginary + ")";
}

std::string device_repr(c10::Device device) {
  const std::string index = device.has_index() ? ", index=" + std::to_string(device.index()) : "";
  return "device(type='" + c10::Device(device.type()).str() + "'" + index + ")";
}

const std::vector<Value>& arguments_of(const Value& exception) {
  static const std::vector<Value> none;
  const Value* arguments = exception.as_object().find("args");
  return arguments != nullptr && arguments->is(kSequence) ? arguments->as_sequence().items : none;
}

class Printer {
 public:
  std::string print(const Value& value) {
    if (!value.is(kSequence | Kind::Slice | Kind::Dict | Kind::Set | Kind::Object)) return repr(value);
    if (std::ranges::find(open_, value.identity()) != open_.end()) {
      return value.is(Kind::List)    ? "[...]"
             : value.is(Kind::Dict)  ? "{...}"
             : value.is(Kind::Tuple) ? "(...)"
                                     : "...";
    }
    const RecursionGuard guard;
    open_.push_back(value.identity());
    std::string text = print_container(value);
    open_.pop_back();
    return text;
  }

 private:
  std::string join(const std::vector<Value>& items, std::span<const std::string> names = {},
                   std::string_view separator = ", ") {
    std::string text;
    for (size_t index = 0; index < items.size(); ++index) {
      if (index > 0) text += separator;
      if (index < names.size()) text += names[index] + "=";
      text += print(items[index]);
    }
    return text;
  }

  std::string print_container(const Value& value) {
    const ir::Class* type = class_of(value);
    switch (value.kind()) {
      case Kind::Tuple:
        return print_tuple(value.as_sequence().items, type, value);
      case Kind::List: {
        const Sequence& list = value.as_sequence();
        std::string items = "[" + join(list.items) + "]";
        if (!is_deque(value)) return items;
        return type_name(value) + "(" + items +
               (list.max_length < 0 ? "" : ", maxlen=" + std::to_string(list.max_length)) + ")";
      }
      case Kind::Slice:
        return "slice(" + join(value.as_sequence().items) + ")";
      case Kind::Set: {
        if (value.as_dict().size() == 0) return type_name(value) + "()";
        const std::string members = "{" + join(value.as_dict().keys()) + "}";
        return type == nullptr ? members : type_name(value) + "(" + members + ")";
      }
      case Kind::Dict: {
        if (type != nullptr) refuse(value);
        std::string text;
        for (const auto& [key, item] : value.as_dict().items()) {
          text += (text.empty() ? "" : ", ") + print(key) + ": " + print(item);
        }
        return "{" + text + "}";
      }
      default:
        return print_object(value, *type);
    }
  }

  std::string print_tuple(const std::vector<Value>& items, const ir::Class* type, const Value& value) {
    if (derives_from(type, "torch.Size")) return "torch.Size([" + join(items) + "])";
    if (type == nullptr || type->fields.empty()) return "(" + join(items) + (items.size() == 1 ? ",)" : ")");
    if (type->name.starts_with("torch.return_types.")) {
      return type->name + "(\n" + join(items, type->fields, ",\n") + ")";
    }
    return type_name(value) + "(" + join(items, type->fields) + ")";
  }

  std::string print_object(const Value& value, const ir::Class& type) {
    if (type.form == Form::Exception) return type_name(value) + "(" + join(arguments_of(value)) + ")";
    if (type.form != Form::Instance || type.fields.empty()) refuse(value);
    std::vector<Value> fields;
    for (const std::string& name : type.fields) {
      const Value* field = value.as_object().find(name);
      if (field == nullptr) raise_no_attribute(value, name);
      fields.push_back(*field);
    }
    return type_name(value) + "(" + join(fields, type.fields) + ")";
  }

  [[noreturn]] static void refuse(const Value& value) {
    throw Refusal("compiled code cannot turn this " + type_name(value) +
                  " into text; format its parts instead");
  }

  std::vector<const void*> open_;
};

}  // namespace

std::string type_name(const Value& value) {
  if (const ir::Class* type = class_of(value)) {
    // A class's name is qualified, and may end in a suffix that makes it unique.
    const std::string name = type->name.substr(0, type->name.find('#'));
    return name.substr(name.rfind('.') + 1);
  }
  switch (value.kind()) {
    case Kind::None:
      return "NoneType";
    case Kind::Ellipsis:
      return "ellipsis";
    default:
      return std::string(ir::kind_name(value.kind()));
  }
}

std::string float_repr(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  const bool fixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  std::array<char, 40> buffer{};
  char* const end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value,
                                  fixed ? std::chars_format::fixed : std::chars_format::scientific)
                        .ptr;
  const std::string text(buffer.data(), end);
  return fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string repr(const Value& value) {
  switch (value.kind()) {
    case Kind::None:
      return "None";
    case Kind::Bool:
      return value.as_bool() ? "True" : "False";
    case Kind::Int:
      return std::to_string(value.as_int());
    case Kind::Float:
      return float_repr(value.as_float());
    case Kind::Complex:
      return complex_repr(value.as_complex());
    case Kind::Str:
      return quote(value.as_str());
    case Kind::Ellipsis:
      return "Ellipsis";
    case Kind::Device:
      return device_repr(value.as_device());
    case Kind::Dtype:
    case Kind::Layout:
    case Kind::MemoryFormat:
      return "torch." + torch_name(value);
    case Kind::Unbound:
      return "<unbound>";
    case Kind::Tensor:
      return tensor_repr(value.as_tensor());
    case Kind::Function:
      throw Refusal("compiled code cannot turn a function into text");
    default:
      return Printer().print(value);
  }
}

std::string to_str(const Value& value) {
  if (value.is(Kind::Str)) return value.as_str();
  if (value.is(Kind::Device)) return torch_name(value);
  if (!value.is(Kind::Object) || class_of(value)->form != Form::Exception) return repr(value);
  const RecursionGuard guard;
  const std::vector<Value>& arguments = arguments_of(value);
  if (arguments.empty()) return "";
  if (arguments.size() > 1) return repr(Value::of_tuple(arguments));
  return derives_from(class_of(value), "KeyError") ? repr(arguments[0]) : to_str(arguments[0]);
}

std::string exception_message(const Value& exception) {
  const std::vector<Value>& arguments = arguments_of(exception);
  // Without the recursion guard, which may be what is raising.
  if (arguments.size() == 1 && arguments[0].is(Kind::Str) && !derives_from(class_of(exception), "KeyError")) {
    return arguments[0].as_str();
  }
  try {
    return to_str(exception);
  } catch (const std::exception&) {
    return "<arguments that cannot be shown>";
  }
}

void raise_no_attribute(const Value& value, std::string_view name) {
  raise("AttributeError", "'" + type_name(value) + "' object has no attribute '" + std::string(name) + "'");
}

}  // namespace rushlight::runtime
