#include "aten/signature.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace rushlight::runtime {
namespace {

constexpr Forms kTensor = forms(Form::Tensor, Form::NumberTensor, Form::IndexTensor);
constexpr Forms kReal = forms(Form::Bool, Form::Int, Form::Float);
constexpr Forms kRealLike = kReal | forms(Form::NumberTensor, Form::IndexTensor);
constexpr Forms kInt = forms(Form::Int, Form::IndexTensor);
constexpr Forms kInts = forms(Form::Empty, Form::Ints, Form::IndexTensors);
constexpr Forms kNumbers = kInts | forms(Form::Bools, Form::Numbers);
constexpr Forms kTensors = forms(Form::Empty, Form::Tensors, Form::IndexTensors);

Forms int_forms(bool lenient) { return lenient ? kInt | kTensor : kInt; }

Forms accepted(const Parameter& parameter, bool lenient) {
  if (parameter.out_item >= 0) return kTensors;
  const Forms loose_lists = lenient ? forms(Form::Tensors, Form::Numbers, Form::OtherItems) : 0;
  switch (parameter.takes) {
    case Takes::Tensor:
      return parameter.allows_number ? kTensor | kReal | forms(Form::Complex) : kTensor;
    case Takes::Scalar:
    case Takes::Complex:
      return kRealLike | forms(Form::Complex);
    case Takes::Float:
      return kRealLike;
    case Takes::Int:
      return int_forms(lenient);
    case Takes::Bool:
      return forms(Form::Bool);
    case Takes::Str:
      return forms(Form::Str);
    case Takes::Dtype:
      return forms(Form::Dtype);
    case Takes::Device:
      return forms(Form::Device, Form::Str, Form::Int);
    case Takes::Layout:
      return forms(Form::Layout);
    case Takes::MemoryFormat:
      return forms(Form::MemoryFormat);
    case Takes::Ints:
      return kInts | loose_lists | (parameter.list_size > 0 ? int_forms(lenient) : 0);
    case Takes::Floats:
      return kNumbers | loose_lists;
    case Takes::Scalars:
      return kNumbers & ~forms(Form::IndexTensors);
    case Takes::Bools:
      return forms(Form::Empty, Form::Bools);
    case Takes::Strs:
      return forms(Form::Empty, Form::Strs);
    case Takes::Tensors:
      return kTensors;
    case Takes::OptionalTensors:
      return kTensors | forms(Form::OptionalTensors);
    case Takes::Function:
      return forms(Form::Function);
    case Takes::Generator:
      return forms(Form::Other);
    case Takes::Anything:
      return ~Forms{0};
    case Takes::Nothing:
      return 0;
  }
  return 0;
}

int index_of(const Signature& signature, std::string_view name) {
  const auto found = std::ranges::find(signature.parameters, name, &Parameter::name);
  return found == signature.parameters.end() ? -1 : static_cast<int>(found - signature.parameters.begin());
}

/// Python says `input` for `self`, and takes NumPy's names too.
int index_of_keyword(const Signature& signature, std::string_view keyword) {
  constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
      {"input", "self"}, {"x", "self"},   {"a", "self"},   {"x1", "self"},  {"x", "input"},
      {"a", "input"},    {"x1", "input"}, {"x2", "other"}, {"axis", "dim"}, {"keepdims", "keepdim"},
  };
  int index = index_of(signature, keyword);
  for (const auto& [alias, name] : kAliases) {
    if (index < 0 && alias == keyword) index = index_of(signature, name);
  }
  return index;
}

class Matcher {
 public:
  Matcher(const Signature& signature, std::span<const Forms> arguments, bool lenient)
      : signature_(signature), arguments_(arguments), lenient_(lenient) {
    binding_.signature = &signature;
    binding_.sources.resize(signature.parameters.size());
  }

  std::optional<Binding> run(const Spelling& spelling) {
    const auto count = static_cast<int>(arguments_.size() - spelling.keywords.size());
    if (!bind_positional(count, spelling.method)) return std::nullopt;
    for (int position = count; const std::string& keyword : spelling.keywords) {
      if (!bind_keyword(keyword, position++)) return std::nullopt;
    }
    for (size_t index = 0; index < binding_.sources.size(); ++index) {
      if (binding_.sources[index].count == 0 && !signature_.parameters[index].default_value)
        return std::nullopt;
    }
    return std::move(binding_);
  }

 private:
  /// Python spells as None a default of `[]`, and that of a factory's dtype or layout, whatever it is.
  bool none_means_default(const Parameter& parameter) const {
    if (!parameter.default_value) return false;
    if (parameter.takes == Takes::Dtype || parameter.takes == Takes::Layout) return signature_.factory;
    const Value& fallback = *parameter.default_value;
    return parameter.takes == Takes::Ints && fallback.is(Kind::Tuple) && fallback.as_sequence().items.empty();
  }

  bool bind(int index, int position) {
    const Parameter& parameter = signature_.parameters[index];
    if ((arguments_[position] & forms(Form::None)) != 0 && none_means_default(parameter) &&
        binding_.sources[index].count == 0)
      return true;
    const Forms fits = accepted(parameter, lenient_) | (parameter.allows_none ? forms(Form::None) : 0);
    if (binding_.sources[index].count > 0 || (arguments_[position] & fits) == 0) return false;
    const bool one_item = parameter.takes == Takes::Ints && (arguments_[position] & ~int_forms(true)) == 0;
    binding_.sources[index] = {position, 1, one_item};
    return true;
  }

  bool bind_positional(int count, bool method) {
    std::vector<int> order = signature_.positional;
    int position = 0;
    if (method) {
      const int self = index_of(signature_, "self");
      if (count == 0 || !bind(self, position++)) return false;
      std::erase(order, self);
    }
    if (order.size() == 1 && position < count && signature_.parameters[order[0]].takes == Takes::Ints) {
      if (count - position == 1 && bind(order[0], position)) return true;
      binding_.sources[order[0]] = {position, count - position, true};
      return std::ranges::all_of(arguments_.subspan(position, count - position),
                                 [&](Forms item) { return (item & int_forms(lenient_)) != 0; });
    }
    if (count - position > std::ssize(order)) return false;
    for (auto index = order.begin(); position < count; ++index) {
      if (!bind(*index, position++)) return false;
    }
    return true;
  }

  bool bind_keyword(std::string_view keyword, int position) {
    if (keyword == "requires_grad" && signature_.factory) {
      binding_.requires_grad = position;
      return (arguments_[position] & forms(Form::Bool, Form::None)) != 0;
    }
    const int index = index_of_keyword(signature_, keyword);
    if (keyword != "out") return index >= 0 && bind(index, position);
    bool has_out = false;
    for (int out = 0; out < std::ssize(signature_.parameters); ++out) {
      if (!signature_.parameters[out].is_out && out != index) continue;
      if (!bind(out, position)) return false;
      has_out = true;
    }
    return has_out || (arguments_[position] & forms(Form::None)) != 0;
  }

  const Signature& signature_;
  std::span<const Forms> arguments_;
  bool lenient_;
  Binding binding_;
};

}  // namespace

bool reaches(const Spelling& spelling, const Signature& signature) {
  if (spelling.overload) {
    return signature.kernel != nullptr &&
           signature.overload == (*spelling.overload == "default" ? "" : *spelling.overload);
  }
  if (signature.hidden) return false;
  if (!spelling.method) return true;
  const int self = index_of(signature, "self");
  return self >= 0 && signature.parameters[self].takes == Takes::Tensor;
}

std::optional<Binding> match(const Signature& signature, const Spelling& spelling,
                             std::span<const Forms> arguments, bool lenient) {
  if (!reaches(spelling, signature) || arguments.size() < spelling.keywords.size()) return std::nullopt;
  if (spelling.method && index_of(signature, "self") < 0) return std::nullopt;
  return Matcher(signature, arguments, lenient).run(spelling);
}

std::optional<Binding> choose(std::span<const Signature> signatures, const Spelling& spelling,
                              std::span<const Form> arguments) {
  std::vector<Forms> exact;
  for (const Form form : arguments) exact.push_back(forms(form));
  for (const bool lenient : {false, true}) {
    for (const Signature& signature : signatures) {
      if (std::optional<Binding> binding = match(signature, spelling, exact, lenient)) return binding;
    }
  }
  return std::nullopt;
}

std::optional<std::string> stand_in_for(std::string_view name) {
  if (name.starts_with("aten::")) return std::nullopt;
  std::string own = "rushlight_" + std::string(name);
  const bool stands_in = dispatcher_schema(own, "") && !dispatcher_schema(std::string(name), "");
  return stands_in ? std::optional(std::move(own)) : std::nullopt;
}

const std::vector<Signature>* find_operator(std::string_view name) {
  if (const std::optional<std::string> own = stand_in_for(name)) return find_operator(*own);
  static std::mutex mutex;
  // Never destroyed, since kernels hold handles into a dispatcher that may go first.
  static auto* const known = new std::map<std::string, std::vector<Signature>, std::less<>>();
  const std::scoped_lock lock(mutex);
  if (const auto found = known->find(name); found != known->end()) {
    const auto stands = [](const Signature& one) {
      return dispatcher_schema(one.name, one.overload) == one.schema;
    };
    if (name.starts_with("aten::") || std::ranges::all_of(found->second, stands)) return &found->second;
    // Its library was destroyed. Programs that were made before still point into these.
    static auto* const outdated = new std::vector<std::vector<Signature>>();
    outdated->push_back(std::move(found->second));
    known->erase(found);
  }
  std::vector<Signature> signatures = handwritten_signatures(name);
  const bool replaced = !signatures.empty();
  for (Signature& signature : dispatcher_signatures(std::string(name))) {
    // Python has no handwritten form of an overload that takes `out`.
    signature.hidden |= replaced && std::ranges::none_of(signature.parameters, &Parameter::is_out);
    signatures.push_back(std::move(signature));
  }
  // An unknown name is not remembered: its library may be loaded later.
  return signatures.empty() ? nullptr : &known->emplace(name, std::move(signatures)).first->second;
}

}  // namespace rushlight::runtime
