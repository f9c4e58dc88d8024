#include "quantizing/sites.h"

#include <algorithm>

#include "freezing/snapshot.h"
#include "operators/words.h"
#include "passes/rewriter.h"

namespace rushlight::quantizing {
namespace {

using ir::Kind;
using ir::Op;

struct Parameter {
  int position = -1;
  std::string_view name;
};

/// How some operators take a weight.
struct Pattern {
  std::string_view operators;
  Role role;
  Parameter weight;
  int axis = -1;
  Parameter activations;
  Parameter bias;
};

constexpr Parameter kInput = {0, "input"};
constexpr Parameter kWeight = {1, "weight"};
constexpr Parameter kBias = {2, "bias"};
constexpr std::string_view kCells = "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell";
constexpr std::string_view kRecurrences = "lstm gru rnn_tanh rnn_relu";
constexpr std::string_view kAttention = "_native_multi_head_attention";
constexpr std::string_view kEncoder = "_transformer_encoder_layer_fwd";

constexpr Pattern kPatterns[] = {
    {"linear", Role::Matrix, kWeight, -1, kInput, kBias},
    {"matmul linalg_matmul", Role::Matrix, {1, "other"}, -2, kInput},
    {"mm bmm", Role::Matrix, {1, "mat2"}, -2, kInput},
    {"matmul linalg_matmul mm bmm inner", Role::Matrix, kInput},
    {"inner", Role::Matrix, {1, "other"}, -1, kInput},
    {"mv", Role::Matrix, kInput, -1, {1, "vec"}},
    {"addmv", Role::Matrix, {1, "mat"}, -1, {2, "vec"}, kInput},
    {"addmm", Role::Matrix, {2, "mat2"}, -2, {1, "mat1"}, kInput},
    {"addmm", Role::Matrix, {1, "mat1"}},
    {"baddbmm addbmm", Role::Matrix, {2, "batch2"}, -2, {1, "batch1"}, kInput},
    {"baddbmm addbmm", Role::Matrix, {1, "batch1"}},
    {"_grouped_mm", Role::Matrix, {1, "mat2"}, -2},
    {"bilinear", Role::Matrix, {2, "weight"}},
    {kCells, Role::Matrix, {2, "w_ih"}},
    {kCells, Role::Matrix, {3, "w_hh"}},
    // For packed sequences the list comes one later.
    {kRecurrences, Role::Matrix, {2, "params"}},
    {kRecurrences, Role::Matrix, {3, "params"}},
    {kAttention, Role::Matrix, {5, "qkv_weight"}},
    {kAttention, Role::Matrix, {7, "proj_weight"}},
    {kEncoder, Role::Matrix, {3, "qkv_weight"}},
    {kEncoder, Role::Matrix, {5, "proj_weight"}},
    {kEncoder, Role::Matrix, {14, "ffn_weight_1"}},
    {kEncoder, Role::Matrix, {16, "ffn_weight_2"}},
    {"conv1d conv2d conv3d convolution _convolution", Role::Filter, kWeight, 1, kInput, kBias},
    {"conv_transpose1d conv_transpose2d conv_transpose3d", Role::Filter, kWeight, 0, kInput, kBias},
    {"embedding embedding_bag", Role::Table, {0, "weight"}},
};

std::optional<Place> find(const ir::Node& node, Parameter parameter) {
  return parameter.position < 0 ? std::nullopt : find_argument(node, parameter.position, parameter.name);
}

/// The node that spells out the items of a tuple or list, or null.
const ir::Node* display_of(const ir::Value* value) {
  return passes::is_made_by(value, Op::MakeTuple) || passes::is_made_by(value, Op::MakeList) ? value->node
                                                                                             : nullptr;
}

/// Empty unless it is a tuple or list of constant ints.
std::vector<int64_t> ints_argument(const ir::Node& node, Parameter parameter) {
  std::vector<int64_t> ints;
  const std::optional<Place> place = find(node, parameter);
  if (const ir::Literal* tuple = literal_argument(node, parameter.position, parameter.name)) {
    for (const ir::Literal& item : tuple->items) ints.push_back(item.integer);
  } else if (const ir::Node* display = place ? display_of(value_at(node, *place)) : nullptr) {
    for (const ir::Value* item : display->inputs) {
      if (passes::constant_of(item) == nullptr) return {};
      ints.push_back(passes::constant_of(item)->integer);
    }
  }
  return ints;
}

class SiteFinder {
 public:
  void visit(ir::Node& node) {
    if (node.op == Op::GetItem && node.inputs[1]->type.is(Kind::Tensor))
      sites.push_back({&node, Role::Indexed});
    if (node.op != Op::MatMul && (node.op != Op::Operator || freezing::may_pass_out(node))) return;
    const std::string_view name = node.op == Op::MatMul ? "matmul" : freezing::aten_name(node);
    if (name == "einsum") return add_einsum(node);
    if (name == "tensordot") return add_tensordot(node);
    const ir::Literal* dim = name == "index_select" ? literal_argument(node, 1, "dim") : nullptr;
    if (dim != nullptr && *dim == ir::Literal::of_int(0)) sites.push_back({&node, Role::Indexed});
    for (const Pattern& pattern : kPatterns) {
      if (std::ranges::count(operators::words_of(pattern.operators), name) > 0) add(node, pattern, name);
    }
  }

  std::vector<Site> sites;

 private:
  void add(ir::Node& node, const Pattern& pattern, std::string_view name) {
    const std::optional<Place> weight = find(node, pattern.weight);
    // An old signature of `addmm` begins with a number.
    if (!weight || !node.inputs[0]->type.may_be(Kind::Tensor)) return;
    Site site{&node, pattern.role, *weight, pattern.axis, find(node, pattern.activations)};
    if (const ir::Literal* transposed =
            name.ends_with("convolution") ? literal_argument(node, 6, "transposed") : nullptr)
      site.axis = transposed->integer != 0 ? 0 : 1;
    if (const std::optional<Place> bias = find(node, pattern.bias)) {
      const ir::Type type = value_at(node, *bias)->type;
      if (type.is(Kind::Tensor)) site.bias = bias;
      if (!type.is(Kind::Tensor) && !type.is(Kind::None)) site.activations.reset();
    }
    sites.push_back(site);
  }

  void add_einsum(ir::Node& node) {
    const ir::Literal* equation = literal_argument(node, 0, "equation");
    if (equation == nullptr || node.inputs.size() < 2 || node.find("keywords") != nullptr) return;
    const ir::Node* display = display_of(node.inputs[1]);
    std::vector<std::string> terms(1);
    const size_t arrow = std::min(equation->text.find("->"), equation->text.size());
    for (const char letter : equation->text.substr(0, arrow)) {
      if (letter == ',') terms.emplace_back();
      if (letter != ',' && letter != ' ') terms.back() += letter;
    }
    if (display == nullptr || terms.size() < 2 || terms.size() != display->inputs.size()) return;
    const auto is_summed = [&](char letter) {
      return letter != '.' && equation->text.find(letter, arrow) == std::string::npos &&
             std::ranges::count_if(
                 terms, [&](const std::string& term) { return term.find(letter) != std::string::npos; }) > 1;
    };
    for (size_t item = 0; item < terms.size(); ++item) {
      const std::string& term = terms[item];
      const std::string& other = terms[item == 0 ? 1 : 0];
      const bool rounds = terms.size() == 2 && !other.empty() && is_summed(other.back());
      const auto summed =
          std::ranges::find_if(term, [&](char one) { return rounds ? one == other.back() : is_summed(one); });
      if (summed == term.end()) continue;
      const bool follows_ellipsis = std::find(term.begin(), summed, '.') != summed;
      Site& site = sites.emplace_back(Site{&node, Role::Matrix, {1, item}});
      site.axis = static_cast<int>(summed - (follows_ellipsis ? term.end() : term.begin()));
      if (rounds) site.activations = Place{1, 1 - item};
    }
  }

  void add_tensordot(ir::Node& node) {
    const std::optional<Place> operands[] = {find(node, kInput), find(node, {1, "other"})};
    const std::vector<int64_t> dims[] = {ints_argument(node, {2, "dims_self"}),
                                         ints_argument(node, {3, "dims_other"})};
    if (!operands[0] || !operands[1]) return;
    const bool is_known = !dims[0].empty() && dims[0].size() == dims[1].size();
    for (const int side : {0, 1}) {
      Site& site = sites.emplace_back(Site{&node, Role::Matrix, *operands[side], side == 0 ? -1 : 0});
      if (!is_known) continue;
      site.axis = static_cast<int>(dims[side].back());
      if (dims[1 - side].back() == -1) site.activations = operands[1 - side];
    }
  }
};

}  // namespace

ir::Value* value_at(const ir::Node& node, Place place) {
  ir::Value* input = node.inputs[place.input];
  return place.item ? input->node->inputs[*place.item] : input;
}

std::optional<Place> find_argument(const ir::Node& node, size_t position, std::string_view name) {
  if (node.find("spread") != nullptr) return std::nullopt;
  const std::vector<std::string> keywords = ir::names_in(node, "keywords");
  const size_t positional = node.inputs.size() - keywords.size();
  if (position < positional) return Place{position};
  const auto keyword = std::ranges::find(keywords, name);
  if (keyword == keywords.end()) return std::nullopt;
  return Place{positional + static_cast<size_t>(keyword - keywords.begin())};
}

const ir::Literal* literal_argument(const ir::Node& node, size_t position, std::string_view name) {
  const std::optional<Place> place = find_argument(node, position, name);
  return place ? passes::constant_of(value_at(node, *place)) : nullptr;
}

std::vector<Site> find_sites(const ir::Module& module) {
  SiteFinder finder;
  freezing::for_each_node(module, [&](ir::Node& node) { finder.visit(node); });
  return std::move(finder.sites);
}

}  // namespace rushlight::quantizing
