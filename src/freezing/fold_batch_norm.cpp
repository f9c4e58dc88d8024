#include "freezing/fold_batch_norm.h"

#include <algorithm>

#include "freezing/freeze.h"
#include "ir/cloner.h"
#include "operators/table.h"
#include "passes/rewriter.h"

namespace rushlight::freezing {
namespace {

using ir::Kind;
using ir::Literal;
using ir::Op;

/// A layer and the batch norm after it, as one layer.
struct Fold {
  ir::Node* norm = nullptr;
  at::Tensor weight;
  at::Tensor bias;
  /// Batch norm works along dimension 1, which is the layer's channels only at this rank.
  int64_t rank = 0;
  /// Whether the program raises at any other rank, before it reaches the norm.
  bool rank_is_checked = false;
};

bool is_rank_of(const ir::Value* value, const ir::Value* tensor) {
  const ir::Node* node = value->node;
  if (node == nullptr || node->inputs.size() != 1 || node->inputs[0] != tensor) return false;
  return aten_name(*node) == "dim" || (node->op == Op::GetAttr && node->get("name").text == "ndim");
}

/// Whether `node` is `if tensor.dim() != rank: raise ...`, in any spelling.
bool checks_rank(const ir::Node& node, const ir::Value* tensor, int64_t rank) {
  if (node.op != Op::If) return false;
  const bool negated = passes::is_made_by(node.inputs[0], Op::Not);
  const ir::Node* test = negated ? node.inputs[0]->node->inputs[0]->node : node.inputs[0]->node;
  if (test == nullptr || (test->op != Op::Eq && test->op != Op::Ne) || !is_rank_of(test->inputs[0], tensor))
    return false;
  const Literal* expected = passes::constant_of(test->inputs[1]);
  if (expected == nullptr || *expected != Literal::of_int(rank)) return false;
  const ir::Region& mismatch = *node.regions[(test->op == Op::Ne) != negated ? 0 : 1];
  bool continues = false;
  ir::walk(mismatch, [&](const ir::Node& inner) { continues = continues || inner.target == &node; });
  return !continues;
}

class NormAbsorber {
 public:
  explicit NormAbsorber(Snapshot& snapshot)
      : snapshot_(snapshot), module_(*snapshot.module), uses_(find_uses(module_)), rewriter_(module_) {}

  void run(bool may_duplicate) {
    for_each_node(module_, [&](ir::Node& node) {
      std::optional<Fold> fold = plan(node);
      if (fold && (may_duplicate || fold->rank_is_checked)) folds_[&node] = std::move(*fold);
    });
    rebuild(module_, [&](ir::Node& node, ir::Builder& builder) {
      if (const auto fold = folds_.extract(&node)) apply(node, fold.mapped(), builder);
    });
    rewriter_.finish();
  }

 private:
  /// The batch norm that is the only reader of the layer's numbers, or null.
  ir::Node* sole_norm(const ir::Node& layer) {
    std::vector<ir::Node*> readers = uses_[layer.output()];
    std::erase_if(readers, [](const ir::Node* use) { return reads_only_metadata(*use); });
    const bool found =
        readers.size() == 1 && aten_name(*readers[0]) == "batch_norm" && readers[0]->parent == layer.parent;
    return found ? readers[0] : nullptr;
  }

  /// An argument that is constant and has one entry for each channel, in double precision.
  std::optional<at::Tensor> per_channel(const Arguments& arguments, std::string_view name,
                                        const at::Tensor& weight, std::optional<double> if_none) const {
    if (if_none && arguments.is_none(name))
      return weight.new_full({weight.size(0)}, *if_none, weight.options().dtype(at::kDouble));
    const at::Tensor tensor = snapshot_.constant_tensor(arguments.value(name));
    const bool fits = tensor.defined() && tensor.dim() == 1 && tensor.size(0) == weight.size(0) &&
                      tensor.options().type_equal(weight.options());
    return fits ? std::optional(tensor.to(at::kDouble)) : std::nullopt;
  }

  std::optional<Fold> plan(const ir::Node& layer) {
    if (!operators::row_of(layer).has(operators::kLinearLayer)) return std::nullopt;
    ir::Node* norm = sole_norm(layer);
    const std::optional<Arguments> first = Arguments::of(layer);
    const std::optional<Arguments> second = norm != nullptr ? Arguments::of(*norm) : std::nullopt;
    if (!first || !second || may_pass_out(layer) || second->literal("training") != Literal::of_bool(false))
      return std::nullopt;
    const at::Tensor weight = snapshot_.constant_tensor(first->value("weight"));
    const std::optional<Literal> epsilon = second->literal("eps");
    if (!weight.defined() || weight.layout() != at::kStrided || weight.is_meta() || weight.dim() < 2 ||
        !weight.is_floating_point())
      return std::nullopt;
    if (!epsilon || epsilon->kind != Kind::Float || first->value("input") != layer.inputs[0] ||
        snapshot_.slot_name(first->value("weight")).ends_with(kKeepsDtype))
      return std::nullopt;

    const auto bias = per_channel(*first, "bias", weight, 0.0);
    const auto gain = per_channel(*second, "weight", weight, 1.0);
    const auto shift = per_channel(*second, "bias", weight, 0.0);
    const auto mean = per_channel(*second, "running_mean", weight, std::nullopt);
    const auto variance = per_channel(*second, "running_var", weight, std::nullopt);
    if (!bias || !gain || !shift || !mean || !variance) return std::nullopt;
    const at::Tensor scale = gain->div(variance->add(epsilon->real).sqrt());
    std::vector<int64_t> along_channels(weight.dim(), 1);
    along_channels[0] = weight.size(0);
    // The copy keeps the weight's strides, which decide those of the result.
    Fold fold{norm, weight.clone().copy_(weight.to(at::kDouble).mul(scale.view(along_channels))),
              bias->sub(*mean).mul(scale).add(*shift).to(weight.scalar_type()), weight.dim()};
    if (!fold.weight.isfinite().all().item<bool>() || !fold.bias.isfinite().all().item<bool>())
      return std::nullopt;

    const std::vector<ir::Node*>& nodes = layer.parent->nodes;
    fold.rank_is_checked =
        std::any_of(std::ranges::find(nodes, &layer), std::ranges::find(nodes, norm),
                    [&](const ir::Node* node) { return checks_rank(*node, layer.output(), fold.rank); });
    return fold;
  }

  void apply(ir::Node& layer, const Fold& fold, ir::Builder& builder) {
    if (fold.rank_is_checked) {
      use_folded_weights(layer, fold, builder);
      fold.norm->effects = ir::kPure;
      rewriter_.replace(fold.norm->output(), layer.output());
      return;
    }
    ir::Value* rank =
        builder.call_operator("aten::dim", {layer.inputs[0]}, Kind::Int, ir::kReads | ir::kRaises);
    rank->node->set("method", Literal::of_bool(true));
    ir::Value* fits = builder.value(Op::Eq, {rank, builder.constant(Literal::of_int(fold.rank))}, Kind::Bool);
    fits->node->effects = ir::kPure;
    ir::Node* folded = ir::Cloner(module_.arena).copy(layer);
    use_folded_weights(*folded, fold, builder);
    ir::Region* arm = make_conditional(layer, fits, folded->output());
    folded->parent = arm;
    arm->nodes.insert(arm->nodes.begin(), folded);
    make_conditional(*fold.norm, fits, layer.output());
  }

  /// Turns `node` into `result if condition else node`, and returns the first arm.
  ir::Region* make_conditional(ir::Node& node, ir::Value* condition, ir::Value* result) {
    ir::Node* original = ir::Cloner(module_.arena).copy(node);
    node = {.op = Op::If,
            .inputs = {condition},
            .outputs = node.outputs,
            .regions = {module_.arena.make_region(&node), module_.arena.make_region(&node)},
            .parent = node.parent,
            .location = node.location};
    ir::Builder(module_.arena, node.regions[0]).exit(&node, {result});
    ir::append(node.regions[1], original);
    ir::Builder(module_.arena, node.regions[1]).exit(&node, {original->output()});
    return node.regions[0];
  }

  /// Each of these layers starts with (input, weight, bias), and the others become keywords.
  void use_folded_weights(ir::Node& layer, const Fold& fold, ir::Builder& builder) {
    const Arguments arguments = Arguments::of(layer).value();  // NOLINT(*-optional-access): `plan` bound it.
    const std::string name = snapshot_.slot_name(arguments.value("weight"));
    std::vector<ir::Value*> inputs = {arguments.value("input"),
                                      snapshot_.add_constant(builder, name, fold.weight),
                                      snapshot_.add_constant(builder, name + "_bias", fold.bias)};
    Literal keywords = Literal::of(Kind::Tuple);
    for (const char* option : {"stride", "padding", "dilation", "groups"}) {
      if (arguments.value(option) == nullptr) continue;
      inputs.push_back(arguments.value(option));
      keywords.items.push_back(Literal::of_str(option));
    }
    layer.inputs = std::move(inputs);
    layer.set("keywords", std::move(keywords));
  }

  Snapshot& snapshot_;
  ir::Module& module_;
  Uses uses_;
  passes::Rewriter rewriter_;
  std::unordered_map<const ir::Node*, Fold> folds_;
};

}  // namespace

void fold_batch_norm(Snapshot& snapshot, bool may_duplicate) { NormAbsorber(snapshot).run(may_duplicate); }

}  // namespace rushlight::freezing
