#include "lowering/rules/decompose.h"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

#include "lowering/rules/complex.h"
#include "lowering/rules/cuda.h"
#include "lowering/rules/masks.h"
#include "lowering/rules/nested.h"
#include "operators/table.h"
#include "operators/words.h"

namespace rushlight::lowering {
namespace {

using operators::Fusion;

/// A rule, with its parameters taken apart.
struct Entry {
  explicit Entry(Rule given) : rule(std::move(given)), words(operators::words_of(rule.parameters)) {
    by_position = static_cast<size_t>(std::ranges::find(words, "*") - words.begin());
    std::erase(words, "*");
    for (const std::string_view word : words) names.push_back(word.substr(0, word.find_first_of("?.|")));
  }

  Rule rule;
  std::vector<std::string_view> words;
  std::vector<std::string_view> names;
  size_t by_position = 0;
};
using Entries = std::unordered_map<std::string_view, Entry>;

/// The table and the rules must agree on what is fused.
Entries gather_rules() {
  Entries entries;
  for (const auto part :
       {activation_rules,  arithmetic_rules, arrangement_rules,   attention_rules,   callback_rules,
        complex_rules,     composite_rules,  conversion_rules,    convolution_rules, copy_rules,
        distance_rules,    einsum_rules,     factorization_rules, factory_rules,     formula_rules,
        fourier_rules,     gathering_rules,  loss_rules,          multilinear_rules, norm_rules,
        orthogonal_rules,  pooling_rules,    product_rules,       query_rules,       random_rules,
        recurrent_rules,   reduction_rules,  resizing_rules,      sampling_rules,    scan_rules,
        scattering_rules,  searching_rules,  selection_rules,     sequence_rules,    sorting_rules,
        spectrogram_rules, statistic_rules,  taper_rules,         training_rules,    transformer_rules,
        triangle_rules,    view_rules,       warping_rules,       window_rules,      quantized_rules}) {
    for (const Rule& rule : part()) {
      const operators::Row row = operators::row_of(rule.name);
      if (row.fusion == Fusion::None || row.first_name() != rule.name ||
          !entries.emplace(rule.name, rule).second)
        throw std::logic_error("the rule for " + std::string(rule.name) + " has no fused row of its own");
    }
  }
  for (const operators::Row& row : operators::operator_rows()) {
    if (row.fusion != Fusion::None && !entries.contains(row.first_name()))
      throw std::logic_error(std::string(row.first_name()) + " is fused, but has no rule");
  }
  return entries;
}

/// Renames NumPy's keywords, and drops those that only say what is meant anyway.
void tidy_keywords(const Entry& entry, Spelling& spelling) {
  for (size_t i = spelling.keywords.size(); i-- > 0;) {
    std::string& keyword = spelling.keywords[i];
    if (std::ranges::count(entry.names, keyword) > 0) continue;
    if (keyword == "axis") keyword = "dim";
    if (keyword == "keepdims") keyword = "keepdim";
    const auto argument = spelling.arguments.end() - static_cast<ptrdiff_t>(spelling.keywords.size() - i);
    const bool is_none = argument->kind == Kind::None;
    const bool is_false = argument->kind == Kind::Bool && argument->number->equals(0);
    const bool is_factory = std::ranges::count(entry.names, "device") > 0;
    if ((keyword == "out" && is_none) ||
        (is_factory && keyword == "layout" && (is_none || argument->text == "strided")) ||
        (is_factory && keyword == "pin_memory" && (is_none || is_false))) {
      spelling.arguments.erase(argument);
      spelling.keywords.erase(spelling.keywords.begin() + static_cast<ptrdiff_t>(i));
    }
  }
}

std::vector<Operand> bind_parameters(const Entry& entry, const Spelling& spelling) {
  const size_t positional = spelling.arguments.size() - spelling.keywords.size();
  std::vector<Operand> bound;
  bound.reserve(entry.words.size());
  size_t next = 0;
  size_t named = 0;
  for (const std::string_view parameter : entry.words) {
    const bool by_keyword = bound.size() >= entry.by_position;
    const auto keyword = std::ranges::find(spelling.keywords, entry.names[bound.size()]);
    if (!by_keyword && next < positional) {
      const bool itemised = parameter.find("...") != std::string_view::npos &&
                            (spelling.method || bound.empty()) && spelling.arguments[next].kind == Kind::Int;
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

/// A call that passes `out`, where that has the result's dtype and sizes already.
Operand decompose_into(Tracer& tracer, Spelling spelling, size_t keyword) {
  const auto given = spelling.arguments.end() - static_cast<ptrdiff_t>(spelling.keywords.size() - keyword);
  Operand out = *given;
  spelling.arguments.erase(given);
  spelling.keywords.erase(spelling.keywords.begin() + static_cast<ptrdiff_t>(keyword));
  if (out.kind == Kind::None) return decompose(tracer, std::move(spelling));
  require(tracer.is_whole, kUnknownForm);
  const Operand result = decompose(tracer, std::move(spelling));
  const auto is_same = [&](Node* a, Node* b) { return tracer.builder.decide(tracer.builder.eq(a, b)); };
  require(tensor_of(result)->element == tensor_of(out)->element &&
              std::ranges::equal(result.tensor->shape, out.tensor->shape, is_same),
          "its `out` has another dtype or size than its result");
  assign(tracer, out.tensor, result);
  return out;
}

}  // namespace

bool has_decomposition(std::string_view name) { return operators::row_of(name).fusion != Fusion::None; }

int work_of(std::string_view name) {
  const Fusion fusion = operators::row_of(name).fusion;
  return fusion == Fusion::BeatsLibrary ? 2 : fusion == Fusion::Computes ? 1 : 0;
}

Operand decompose(Tracer& tracer, Spelling spelling) {
  static const Entries& entries = *new Entries(gather_rules());
  if (tracer.is_whole) {
    if (std::optional<Operand> result = call_on_nested(tracer, spelling)) return *std::move(result);
  }
  if (const Rule* rule = selecting_rule(tracer, spelling)) {
    const Entry entry(*rule);
    return rule->apply({tracer, tracer.builder, entry.names, bind_parameters(entry, spelling)});
  }
  const operators::Row row = operators::row_of(spelling.name);
  require(row.fusion != Fusion::None, "it has no decomposition");
  const size_t out = std::ranges::find(spelling.keywords, "out") - spelling.keywords.begin();
  if (out < spelling.keywords.size()) return decompose_into(tracer, std::move(spelling), out);
  const Entry& entry = entries.at(row.first_name());
  tidy_keywords(entry, spelling);
  const Call call{tracer,          tracer.builder,    entry.names, bind_parameters(entry, spelling),
                  spelling.method, spelling.is_syntax};
  // The rules take sizes to be positive.
  const std::function<bool(const Operand&)> is_empty = [&](const Operand& one) {
    return (one.tensor && one.tensor->is_empty()) || std::ranges::any_of(one.items, is_empty);
  };
  require(
      row.reads_only_metadata() || entry.rule.takes_empty || std::ranges::none_of(call.arguments, is_empty),
      "a tensor is empty");
  if (tracer.is_on_gpu) require_same_on_cuda(entry.rule.name, call);
  const bool is_complex = !entry.rule.takes_complex && std::ranges::any_of(call.arguments, involves_complex);
  Operand result = is_complex ? apply_to_complex(entry.rule, call) : entry.rule.apply(call);
  if (row.result != operators::Result::First || !row.has(operators::kFusedInPlace)) return result;

  if (call["input"].opaque == kComplex) {
    set_complex_item(tracer, call["input"], Operand::of(Kind::Ellipsis), result);
    return call["input"];
  }
  const TensorRef& self = call.tensor("input");
  require(category_of(tensor_of(result)->element) <= category_of(self->element),
          "the result does not fit the tensor's dtype");
  for (const Operand& argument : call.arguments) {
    if (argument.tensor) tracer.forbid_partial_overlap(*self, *argument.tensor);
  }
  assign(tracer, self, result);
  return call["input"];
}

}  // namespace rushlight::lowering
