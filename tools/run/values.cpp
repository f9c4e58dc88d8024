#include "values.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>

#include "archive/files.h"
#include "aten/ivalue.h"
#include "ir/spelling.h"
#include "npy.h"

namespace rushlight::run {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kDeepestArgument = 100;

at::Tensor read_tensor(const std::string& path, c10::Device device) {
  try {
    return npy::parse(archive::map_file(path).view()).to(device);
  } catch (const std::filesystem::filesystem_error& error) {
    throw std::runtime_error("cannot read " + path + ": " + error.code().message());
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot read " + path + ": " + error.what());
  }
}

bool ends_with_npy(std::string_view text) {
  constexpr std::string_view kSuffix = ".npy";
  return text.size() >= kSuffix.size() &&
         std::ranges::equal(text.substr(text.size() - kSuffix.size()), kSuffix, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

bool starts_as_json(const std::string& word) { return word.find_first_of("[{\"") == 0; }

/// Whether a word that is no JSON names a file, or has a folder or a suffix as if it did.
bool is_meant_as_path(const std::string& word) {
  std::error_code ignored;
  if (std::filesystem::exists(word, ignored)) return true;
  const size_t dot = word.rfind('.');
  const bool has_suffix =
      dot != std::string::npos && std::isalpha(static_cast<unsigned char>(word[dot + 1])) != 0;
  return !starts_as_json(word) && (has_suffix || word.find('/') != std::string::npos);
}

/// A file is judged by its content, whatever its name.
at::Tensor read_word(const std::string& word, ir::Type accepted, c10::Device device) {
  const bool takes_text = accepted.may_be(ir::Kind::Str | ir::Kind::Dtype | ir::Kind::Device);
  if (is_meant_as_path(word) && (accepted.may_be(ir::Kind::Tensor) || !takes_text))
    return read_tensor(word, device);
  if (starts_as_json(word)) throw std::runtime_error(word + " is not valid JSON");
  throw std::runtime_error(word + " is neither an .npy file nor a JSON literal" +
                           (takes_text ? "; a string needs its quotes: '\"" + word + "\"'" : ""));
}

c10::IValue from_json(const Json& json, c10::Device device, int depth) {
  if (depth > kDeepestArgument) throw std::runtime_error("it nests too deep");
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && !std::in_range<int64_t>(json.get<uint64_t>()))
    throw std::runtime_error(json.dump() + " does not fit in 64 bits");
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) {
    const std::string text = json;
    return ends_with_npy(text) ? c10::IValue(read_tensor(text, device)) : c10::IValue(text);
  }
  if (json.is_array()) {
    c10::impl::GenericList list(c10::AnyType::get());
    for (const Json& item : json) list.push_back(from_json(item, device, depth + 1));
    return list;
  }
  if (json.is_object()) {
    c10::impl::GenericDict dict(c10::StringType::get(), c10::AnyType::get());
    for (const auto& [key, item] : json.items()) dict.insert(key, from_json(item, device, depth + 1));
    return dict;
  }
  return {};
}

std::string quote(const std::string& text) {
  // JSON lets some control characters through, and a terminal would obey them.
  const bool only_ascii = ir::printable(text) != text;
  return Json(text).dump(-1, ' ', only_ascii, Json::error_handler_t::replace);
}

/// JSON has no words for these, so they are spelled as Python's `json` does.
std::string spell(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  return Json(number).dump();
}

}  // namespace

c10::IValue parse_argument(const std::string& argument, const std::string& type, c10::Device device) {
  if (ends_with_npy(argument)) return read_tensor(argument, device);
  if (argument == "NaN" || argument == "Infinity" || argument == "-Infinity") return std::stod(argument);
  const Json json = Json::parse(argument, nullptr, false);
  const ir::Type accepted = ir::Type::parse(type).value_or(ir::Type::any());
  if (json.is_discarded()) return read_word(argument, accepted, device);
  if (json.is_number_float() && argument.find_first_of(".eE") == std::string::npos)
    throw std::runtime_error(argument + " does not fit in 64 bits");
  for (const ir::Kind kind : {ir::Kind::Dtype, ir::Kind::Device}) {
    if (json.is_string() && accepted.may_be(kind) && !accepted.may_be(ir::Kind::Str))
      return runtime::to_ivalue(runtime::Value::of_literal({.kind = kind, .text = json}));
  }
  return from_json(json, device, 0);
}

std::string describe_result(const c10::IValue& result, std::vector<at::Tensor>& tensors) {
  if (result.isTensor()) {
    tensors.push_back(result.toTensor());
    return quote(std::to_string(tensors.size() - 1) + ".npy");
  }
  if (result.isNone()) return "null";
  if (result.isBool()) return result.toBool() ? "true" : "false";
  if (result.isInt()) return std::to_string(result.toInt());
  if (result.isDouble()) return spell(result.toDouble());
  if (result.isString()) return quote(result.toStringRef());
  if (result.isDevice()) return quote(result.toDevice().str());
  if (result.isComplexDouble())
    return R"({"real": )" + spell(result.toComplexDouble().real()) + R"(, "imag": )" +
           spell(result.toComplexDouble().imag()) + "}";
  std::string items;
  if (result.isGenericDict()) {
    for (const auto& entry : result.toGenericDict()) {
      const std::string key = describe_result(entry.key(), tensors);
      items += (items.empty() ? "" : ", ") + (key.starts_with('"') ? key : quote(key)) + ": ";
      items += describe_result(entry.value(), tensors);
    }
    return "{" + items + "}";
  }
  if (!result.isTuple() && !result.isList())
    throw std::runtime_error("the result holds a " + result.tagKind() + ", which JSON cannot show");
  for (const c10::IValue& item :
       result.isTuple() ? result.toTupleRef().elements().asArrayRef() : result.toListRef()) {
    if (!items.empty()) items += ", ";
    items += describe_result(item, tensors);
  }
  return "[" + items + "]";
}

}  // namespace rushlight::run
