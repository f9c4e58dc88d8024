#include "aten/python_rules.h"

#include <algorithm>

#include "operators/table.h"

namespace rushlight::runtime {
namespace {

/// Whether the operator has this quirk of the binding. The aliases in a fused row do not share it.
bool has_quirk(std::string_view name, operators::Trait quirk) {
  name = operators::aten_name(name);
  if (name.ends_with('_')) name.remove_suffix(1);
  const operators::Row row = operators::row_of(name);
  return row.has(quirk) && (row.fusion == operators::Fusion::None || name == row.first_name());
}

/// The text that torchgen sorts by, near enough to give its order wherever two overloads take one call.
std::string sort_key(const Signature& signature) {
  constexpr std::string_view kNames[] = {
      "Tensor",           "Scalar",       "complex",    "double",     "int64_t",      "bool",
      "std::string_view", "ScalarType",   "Device",     "Layout",     "MemoryFormat", "IntArrayRef",
      "ArrayRef",         "::std::array", "ScalarList", "ArrayRef<s", "TensorList",   "c10::List",
      "PyObject*",        "PyObject*",    "Generator",  "Storage",
  };
  static_assert(std::size(kNames) == static_cast<size_t>(Takes::Nothing) + 1);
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
  const auto at = [&](int index) -> std::string_view { return signature.parameters[index].name; };
  if (signature.hidden) return;
  if (has_quirk(signature.name, operators::kOldAlpha)) {
    all.push_back(reordered(signature, {"self", "alpha", "other"}));
  } else if (has_quirk(signature.name, operators::kOldValue)) {
    all.push_back(reordered(signature, {"self", "value", at(1), at(2)}));
  } else if (has_quirk(signature.name, operators::kOldBeta) && signature.positional.size() == 3) {
    all.push_back(reordered(signature, {"beta", "self", "alpha", at(1), at(2)}));
    all.push_back(reordered(signature, {"beta", "self", at(1), at(2)}));
  }
}

}  // namespace

void arrange_as_python_does(std::vector<Signature>& signatures) {
  for (Signature& signature : signatures) {
    signature.hidden |=
        signature.overload == "Scalar" && has_quirk(signature.name, operators::kHidesScalarOverload);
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
