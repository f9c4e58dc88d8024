#include "aten/python_rules.h"

#include <algorithm>

namespace rushlight::runtime {
namespace {

using Names = std::initializer_list<std::string_view>;

/// "add" for "aten::add" and "aten::add_". Empty outside ATen.
std::string_view base_name(std::string_view name) {
  if (!name.starts_with("aten::")) return {};
  name.remove_prefix(6);
  if (name.ends_with('_') && !name.ends_with("__")) name.remove_suffix(1);
  return name;
}

bool is_among(std::string_view name, Names names) { return std::ranges::find(names, name) != names.end(); }

bool mentions(std::string_view name, Names parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

/// The text that torchgen sorts by, near enough to give its order wherever two overloads take one call.
std::string sort_key(const Signature& signature) {
  constexpr std::string_view kNames[] = {
      "Tensor",           "Scalar",       "complex",    "double",     "int64_t",      "bool",
      "std::string_view", "ScalarType",   "Device",     "Layout",     "MemoryFormat", "IntArrayRef",
      "ArrayRef",         "::std::array", "ScalarList", "ArrayRef<s", "TensorList",   "c10::List",
      "PyObject*",        "PyObject*",    "Generator",
  };
  std::string key;
  for (size_t index = 0; index < signature.parameters.size(); ++index) {
    const Parameter& parameter = signature.parameters[index];
    if (parameter.is_out) break;
    if (index == signature.positional.size()) key += "*, ";
    key += std::string(kNames[static_cast<int>(parameter.takes)]) + (parameter.allows_none ? "? " : " ") +
           parameter.name + ", ";
  }
  return key + "*" + signature.overload;
}

/// Whether `wide` also takes what `narrow` is meant for, and so must be tried after it.
bool yields_to(const Parameter& wide, const Parameter& narrow) {
  switch (wide.takes) {
    case Takes::Scalar:
    case Takes::Int:
      return narrow.takes == Takes::Tensor;
    case Takes::Ints:
      return narrow.takes == Takes::Int;
    case Takes::Tensors:
      return narrow.takes >= Takes::Ints && narrow.takes < Takes::Tensors;
    default:
      return false;
  }
}

bool yields_to(const Signature& wide, const Signature& narrow) {
  if (wide.parameters.size() != narrow.parameters.size()) return false;
  bool differs = false;
  for (size_t index = 0; index < wide.parameters.size(); ++index) {
    const Parameter& a = wide.parameters[index];
    const Parameter& b = narrow.parameters[index];
    if (a.takes == b.takes) continue;
    if (!yields_to(a, b)) return false;
    differs = true;
  }
  return differs;
}

/// `signature` with these parameters, all required, as its positional ones.
Signature reordered(Signature signature, const std::vector<std::string_view>& order) {
  signature.positional.clear();
  for (const std::string_view name : order) {
    const auto parameter = std::ranges::find(signature.parameters, name, &Parameter::name);
    parameter->default_value.reset();
    signature.positional.push_back(static_cast<int>(parameter - signature.parameters.begin()));
  }
  return signature;
}

void add_deprecated(const Signature& signature, std::vector<Signature>& all) {
  const std::string_view name = base_name(signature.name);
  const auto at = [&](int index) -> std::string_view { return signature.parameters[index].name; };
  if (signature.hidden) return;
  if (is_among(name, {"add", "sub"})) {
    all.push_back(reordered(signature, {"self", "alpha", "other"}));
  } else if (is_among(name, {"addcdiv", "addcmul"})) {
    all.push_back(reordered(signature, {"self", "value", at(1), at(2)}));
  } else if (is_among(name, {"addbmm", "addmm", "addmv", "addr", "baddbmm", "sspaddmm"}) &&
             signature.positional.size() == 3) {
    all.push_back(reordered(signature, {"beta", "self", "alpha", at(1), at(2)}));
    all.push_back(reordered(signature, {"beta", "self", at(1), at(2)}));
  }
}

}  // namespace

bool takes_numbers_as_tensors(std::string_view name) {
  return is_among(base_name(name), {"add", "sub", "subtract", "mul", "multiply", "div", "divide",
                                    "true_divide", "floor_divide", "copy", "_to_copy", "_conj"});
}

bool has_hidden_effects(std::string_view name) {
  const std::string_view base = base_name(name);
  if (is_among(base, {"_softmax", "_log_softmax", "_safe_softmax", "_weight_norm", "_to_copy", "_unsafe_view",
                      "_shape_as_tensor"})) {
    return false;
  }
  // Private operators are not audited. The norms update running statistics in place.
  return (base.starts_with('_') && !base.starts_with("__")) ||
         mentions(base, {"batch_norm", "instance_norm", "fake_quant", "cudnn", "miopen", "from_file", "rrelu",
                         "dropout"});
}

bool may_return_undefined(std::string_view name, size_t index) {
  const std::string_view base = base_name(name);
  return mentions(base, {"backward"}) ||
         (index > 0 && (base.empty() || base.starts_with('_') || mentions(base, {"cudnn", "mkldnn"})));
}

void arrange_as_python_does(std::vector<Signature>& signatures) {
  for (Signature& signature : signatures) {
    signature.hidden |=
        signature.overload == "Scalar" && is_among(base_name(signature.name), {"add", "sub", "mul", "div"});
  }
  std::ranges::sort(signatures, {}, sort_key);
  for (auto next = signatures.begin(); next != signatures.end(); ++next) {
    const auto ready = std::find_if(next, signatures.end(), [&](const Signature& candidate) {
      return std::none_of(next, signatures.end(),
                          [&](const Signature& other) { return yields_to(candidate, other); });
    });
    if (ready != signatures.end()) std::rotate(next, ready, ready + 1);
  }
  std::vector<Signature> deprecated;
  for (const Signature& signature : signatures) add_deprecated(signature, deprecated);
  signatures.insert(signatures.end(), deprecated.begin(), deprecated.end());
}

}  // namespace rushlight::runtime
