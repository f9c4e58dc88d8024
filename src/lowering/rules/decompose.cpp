#include "lowering/rules/decompose.h"

#include <cmath>
#include <limits>
#include <unordered_map>

#include "lowering/rules/rule.h"

namespace rushlight::primitives {
namespace {

constexpr const char* kUnknownForm = "this form of the call is not decomposed";

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size(); start += words.back().size() + 1) {
    words.push_back(text.substr(start, text.find(' ', start) - start));
  }
  return words;
}

struct Found {
  const Rule* rule = nullptr;
  bool in_place = false;
};

Found find_rule(std::string_view name) {
  static const auto& table = *[] {
    auto* rules = new std::unordered_map<std::string_view, Rule>;
    for (const Rules& part : {pointwise_rules(), view_rules(), copy_rules(), reduction_rules(),
                              product_rules(), attention_rules(), pooling_rules(), factory_rules()}) {
      for (const Rule& rule : part) {
        for (std::string_view each : words_of(rule.names)) rules->emplace(each, rule);
      }
    }
    return rules;
  }();
  if (const auto found = table.find(name); found != table.end()) return {&found->second};
  const auto found = name.ends_with('_') ? table.find(name.substr(0, name.size() - 1)) : table.end();
  return found != table.end() && found->second.traits == Rule::kHasInPlace ? Found{&found->second, true}
                                                                           : Found{};
}

std::vector<Operand> bind_parameters(const Rule& rule, const Spelling& spelling) {
  const size_t positional = spelling.arguments.size() - spelling.keywords.size();
  std::vector<Operand> bound;
  size_t next = 0;
  size_t named = 0;
  bool by_keyword = false;
  for (std::string_view parameter : words_of(rule.parameters)) {
    if (parameter == "*") {
      by_keyword = true;
      continue;
    }
    const std::string_view name = parameter.substr(0, parameter.find_first_of("?."));
    const auto keyword = std::ranges::find(spelling.keywords, name);
    if (!by_keyword && next < positional) {
      const bool itemised = parameter.ends_with("...") && (spelling.method || bound.empty()) &&
                            spelling.arguments[next].kind == Kind::Int;
      const auto rest = std::span(spelling.arguments).subspan(next, itemised ? positional - next : 1);
      bound.push_back(itemised ? Operand::tuple({rest.begin(), rest.end()}) : rest[0]);
      next += rest.size();
    } else if (keyword != spelling.keywords.end()) {
      bound.push_back(spelling.arguments[positional + (keyword - spelling.keywords.begin())]);
      ++named;
    } else {
      require(by_keyword || parameter.ends_with('?'), kUnknownForm);
      bound.emplace_back();
    }
  }
  require(next == positional && named == spelling.keywords.size(), kUnknownForm);
  return bound;
}

int category_of(Element element) { return is_float(element) ? 2 : element == Element::Bool ? 0 : 1; }

}  // namespace

bool has_decomposition(std::string_view name) { return find_rule(name).rule != nullptr; }

int work_of(std::string_view name) {
  const Rule* rule = find_rule(name).rule;
  return rule == nullptr || rule->traits == Rule::kFree ? 0 : rule->traits == Rule::kBeatsLibrary ? 2 : 1;
}

Operand decompose(Tracer& tracer, Spelling spelling) {
  const auto [rule, in_place] = find_rule(spelling.name);
  require(rule != nullptr, "it has no decomposition");
  const Call call{tracer, tracer.builder, bind_parameters(*rule, spelling), spelling.method,
                  spelling.is_syntax};
  Operand result = rule->apply(call);
  if (!in_place) return result;

  const TensorRef& self = call.tensor(0);
  require(category_of(result.tensor->element) <= category_of(self->element),
          "the result does not fit the tensor's dtype");
  for (const Operand& argument : call.arguments) {
    if (argument.tensor) tracer.forbid_partial_overlap(*self, *argument.tensor);
  }
  assign(tracer, self, result);
  return call.arguments[0];
}

const TensorRef& tensor_of(const Operand& operand) {
  require(operand.opaque == nullptr, operand.opaque);
  require(operand.kind == Kind::Tensor, kUnknownForm);
  return operand.tensor;
}

Node* integer_of(const Operand& operand) {
  require(operand.kind == Kind::Int && operand.number->rank() == 0, kUnknownForm);
  return operand.number;
}

int wrap_axis(int64_t axis, int rank) {
  require(-rank <= axis && axis < rank, "a dimension is out of range, or the tensor has none");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Node* convert_number(Tracer& tracer, const Operand& number, Element element) {
  require(number.number != nullptr, number.opaque != nullptr ? number.opaque : kUnknownForm);
  Builder& b = tracer.builder;
  Node* value = number.number;
  if (is_float(element) && element != Element::Float64 && number.kind == Kind::Float) {
    const double largest = element == Element::Float32 ? std::numeric_limits<float>::max() : 0x1.fep127;
    Node* size = b.apply(Prim::Abs, {value});
    tracer.check(b.invert(b.both(b.lt(b.real(largest), size), b.lt(size, b.real(INFINITY)))));
  } else if (category_of(element) == 1 && element != value->element && number.kind != Kind::Bool) {
    tracer.check(
        b.both(b.le(b.cast(b.constant(element, identity_of(Prim::Max, element)), value->element), value),
               b.lt(value, b.cast(b.constant(element, identity_of(Prim::Min, element)), value->element))));
  }
  return b.cast(value, element);
}

Element default_float(const Tracer& tracer) {
  require(tracer.default_element >= Element::Float32, "the default dtype is not float32 or float64");
  return *tracer.default_element;
}

Element result_type(Tracer& tracer, std::span<const Operand> operands) {
  // Tensors with dimensions, then those without, then numbers. A later sort counts only if its
  // category is higher.
  std::optional<Element> widest[3];
  for (const Operand& operand : operands) {
    const int sort = operand.number != nullptr ? 2 : tensor_of(operand)->rank() == 0 ? 1 : 0;
    Element element = sort == 2 ? operand.number->element : operand.tensor->element;
    if (operand.kind == Kind::Float) element = default_float(tracer);
    widest[sort] = std::max(widest[sort].value_or(element), element);
  }
  std::optional<Element> result;
  for (const std::optional<Element>& element : widest) {
    if (element && (!result || category_of(*element) > category_of(*result))) result = element;
  }
  const auto is_unsure = [](const Operand& operand) { return operand.maybe_int; };
  require(std::ranges::none_of(operands, is_unsure) || is_float(widest[0].value_or(Element::Bool)) ||
              is_float(widest[1].value_or(Element::Bool)),
          "a number may be an int or a float");
  return *result;
}

const TensorRef& Call::tensor(size_t i) const { return tensor_of(arguments[i]); }

Operand Call::result_like(Node* value, const Operand& format) const {
  if (format.kind != Kind::None && format.text != "preserve_format")
    return result(value, order_like(tracer, tensor(0), format));
  return strided_result(value, strides_like(b, tensor(0)));
}

Node* Call::read_floats(size_t i) const {
  require(is_float(tensor(i)->element), "it is decomposed for floats only");
  return read(i);
}

Node* Call::integer(size_t i) const { return integer_of(arguments[i]); }

Nodes Call::integers(size_t i) const {
  if (!arguments[i].is_sequence()) return {integer(i)};
  Nodes values;
  for (const Operand& item : arguments[i].items) values.push_back(integer_of(item));
  return values;
}

Node* Call::number(size_t i, const Node* like, double otherwise) const {
  if (!has(i)) return b.like(like, otherwise);
  require(arguments[i].kind == Kind::Int || (arguments[i].kind == Kind::Float && is_float(like->element)),
          kUnknownForm);
  return convert_number(tracer, arguments[i], like->element);
}

bool Call::flag(size_t i, bool otherwise) const {
  if (!has(i)) return otherwise;
  require(arguments[i].kind == Kind::Bool, kUnknownForm);
  return b.decide(arguments[i].number);
}

int Call::axis(size_t i, int rank, int otherwise) const {
  return wrap_axis(has(i) ? b.fix(integer(i)) : otherwise, rank);
}

std::vector<int> Call::axes(size_t i, int rank) const {
  std::vector<int> axes;
  for (Node* value : integers(i)) {
    const int axis = wrap_axis(b.fix(value), rank);
    require(std::ranges::find(axes, axis) == axes.end(), "a dimension is named twice");
    axes.push_back(axis);
  }
  return axes;
}

std::optional<Element> Call::element(size_t i) const {
  if (!has(i)) return std::nullopt;
  const auto* found = std::ranges::find(kElements, arguments[i].text, &ElementInfo::name);
  require(arguments[i].kind == Kind::Dtype && found != std::end(kElements), "its dtype has no machine code");
  return static_cast<Element>(found - kElements);
}

}  // namespace rushlight::primitives
