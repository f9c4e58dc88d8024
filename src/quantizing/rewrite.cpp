// Each node that reads a weight gets its own `dequantize`, just before it. The two then fall in one region,
// and the interpreter holds one widened weight at a time.
//
// A layer whose activations are rounded computes in float32, whatever the model's dtype:
//     type_as(linear(round_rows(x), dequantize(codes, scales), float(bias)), x)
// The views between its weight and it are repeated on the float32 form, without the casts. Every other
// reader gets a tensor with the dtype and the strides that the weight had.

#include "quantizing/rewrite.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "freezing/freeze.h"
#include "operators/table.h"
#include "operators/words.h"
#include "passes/rewriter.h"
#include "quantizing/stored_activations.h"

namespace rushlight::quantizing {
namespace {

using ir::Kind;
using ir::Literal;
using ir::Op;
using ir::Value;
using Ints = std::vector<int64_t>;

bool is_identity(const Ints& order) { return std::ranges::is_sorted(order); }

Ints inverse_of(const Ints& order) {
  Ints inverse(order.size());
  for (size_t d = 0; d < order.size(); ++d) inverse[order[d]] = static_cast<int64_t>(d);
  return inverse;
}

/// Whether the node asks no more of this input than its dtype and its device.
bool reads_only_placement(const ir::Node& node, size_t input) {
  constexpr std::string_view kAttributes =
      "dtype device layout requires_grad is_cpu is_cuda is_meta is_mps is_xpu is_nested is_sparse "
      "is_quantized is_mkldnn";
  if (node.op == Op::GetAttr)
    return std::ranges::count(operators::words_of(kAttributes), node.get("name").text) > 0;
  const std::string_view name = freezing::aten_name(node);
  if (name == "to" || name == "type_as") return input > 0;
  return input == 0 && (name.starts_with("new_") || name == "is_floating_point" || name == "is_complex");
}

/// Adds operators that cannot fail, and so die with their last use.
struct Emitter : ir::Builder {
  explicit Emitter(const ir::Builder& builder) : ir::Builder(builder) {}

  Value* integer(int64_t value) { return constant(Literal::of_int(value)); }
  Value* integers(const Ints& values) {
    Literal tuple = Literal::of(Kind::Tuple);
    for (const int64_t value : values) tuple.items.push_back(Literal::of_int(value));
    return constant(std::move(tuple));
  }
  Value* method(const char* name, std::vector<Value*> inputs, ir::Type type = Kind::Tensor) {
    Value* result =
        call_operator(std::string("aten::") + name, std::move(inputs), type, ir::kReads | ir::kAllocates);
    result->node->set("method", Literal::of_bool(true));
    return result;
  }
  Value* attribute(Value* tensor, const char* name, Kind kind) {
    Value* result = value(Op::GetAttr, {tensor}, kind);
    result->node->set("name", Literal::of_str(name));
    result->node->effects = ir::kReads;
    return result;
  }
  Value* permute(Value* tensor, const Ints& order) {
    return is_identity(order) ? tensor : method("permute", {tensor, integers(order)});
  }
  Value* narrow(Value* tensor, int64_t axis, int64_t start, int64_t length) {
    return method("narrow", {tensor, integer(axis), integer(start), integer(length)});
  }
};

/// The slots of an encoded weight.
struct Stored {
  const Choice* choice = nullptr;
  size_t codes = 0;
  std::optional<size_t> scales;
  /// One element, which has the weight's dtype and is cast and moved as the weight would be.
  size_t sample = 0;
  /// The weight's dimension for each of the codes'.
  Ints order;
  bool is_padded = false;
};

struct Source {
  const Stored* stored = nullptr;
  const Part* part = nullptr;
};

/// Whether the slot has all of the weight, and each of its rows is one of the codes'.
bool has_rows(const Source& source) {
  const Part& part = *source.part;
  return part.is_box && part.axes.size() > 1 && part.axes[0] == source.stored->order[0] &&
         std::ranges::count(part.axes, -1) == 0 &&
         source.stored->choice->weight->tensor.sizes() == part.lengths;
}

class WeightRewriter {
 public:
  WeightRewriter(freezing::Snapshot& snapshot, const std::vector<Choice>& choices)
      : snapshot_(snapshot),
        arena_(snapshot.module->arena),
        users_(freezing::find_uses(*snapshot.module)),
        other_readers_(find_other_readers(*snapshot.module, choices)) {
    for (const Choice& choice : choices) {
      if (choice.encoding) store(choice, *choice.encoding);
    }
    for (const Stored& stored : stored_) {
      for (const Part& part : stored.choice->weight->parts) {
        for (const Use& use : part.uses) note(stored, part, use);
      }
    }
  }

  void run() {
    freezing::rebuild(*snapshot_.module, [&](ir::Node& node, const ir::Builder& builder) {
      Emitter b(builder);
      if (const auto layer = rounded_.find(&node); layer != rounded_.end())
        return round(node, layer->second, b);
      if (look_up(node, b)) return;
      if (on_the_way_.contains(&node)) repeat_in_float32(node, b);
      replace_inputs(node, b);
      round_inputs(node, b);
    });
  }

 private:
  /// Its values are those from before the program was changed.
  struct Layer {
    const Site* site = nullptr;
    Place place_of_activations;
    Value* activations = nullptr;
    Value* weight = nullptr;
    /// For a convolution.
    const Steps* steps = nullptr;
    /// Whether a cast on the way may also move the weight.
    bool is_moved = false;
    /// The slot of a float32 bias that takes the place of its own.
    std::optional<size_t> shifted_bias;
  };

  size_t add_slot(const std::string& name, const at::Tensor& tensor) {
    snapshot_.module->slots.push_back({name, Kind::Tensor, true});
    snapshot_.slots.push_back(runtime::Value::of_tensor(tensor));
    return snapshot_.slots.size() - 1;
  }

  void store(const Choice& choice, const Encoding& encoding) {
    const Weight& weight = *choice.weight;
    const at::Device device = weight.tensor.device();
    const std::string mark(freezing::kKeepsDtype);
    Stored& stored = stored_.emplace_back(Stored{.choice = &choice, .order = weight.order});
    if (encoding.scales.defined()) {
      stored.codes = add_slot(weight.name + "_codes", encoding.codes.to(device));
      stored.scales = add_slot(weight.name + "_scales" + mark, encoding.scales.to(device));
      stored.is_padded = encoding.block > 0 && weight.terms() % encoding.block != 0;
    } else {
      stored.codes = add_slot(weight.name + mark, encoding.codes.to(device));
      std::iota(stored.order.begin(), stored.order.end(), 0);
    }
    const auto [sample, is_new] =
        samples_.try_emplace({weight.tensor.scalar_type(), device.str(), weight.keeps_dtype});
    if (is_new)
      sample->second =
          add_slot("sample" + (weight.keeps_dtype ? mark : ""), at::zeros({1}, weight.tensor.options()));
    stored.sample = sample->second;
    for (const Part& part : weight.parts) sources_[part.slot] = {&stored, &part};
  }

  /// Null unless the value is a load of an encoded weight.
  const Source* source_of(const Value* value) const {
    if (!passes::is_made_by(value, Op::Load)) return nullptr;
    const auto found = sources_.find(value->node->get("slot").integer);
    return found != sources_.end() ? &found->second : nullptr;
  }

  std::optional<size_t> shift_bias(const Choice& choice, const Site& site) {
    const auto shifts = choice.shifts.find(&site);
    if (shifts == choice.shifts.end() || !site.bias) return std::nullopt;
    const at::Tensor bias = snapshot_.constant_tensor(value_at(*site.node, *site.bias));
    if (!bias.defined() || bias.sizes() != shifts->second.sizes()) return std::nullopt;
    return add_slot(choice.weight->name + "_bias" + std::string(freezing::kKeepsDtype),
                    bias.to(at::kFloat).add(shifts->second.to(bias.device())));
  }

  /// A layer's activations are rounded if its weight comes straight from codes that run along its terms.
  void note(const Stored& stored, const Part& part, const Use& use) {
    const Site& site = *use.site;
    const Weight& weight = *stored.choice->weight;
    if (site.role == Role::Matrix && !site.weight.item) products_.emplace(site.node, site.weight.input);
    const auto steps = stored.choice->steps.find(&site);
    const bool has_steps = steps != stored.choice->steps.end();
    const bool sums_codes = part.is_box && use.axis >= 0 && part.axes[use.axis] == weight.order.back();
    if (!stored.scales || !site.activations || (site.role == Role::Filter ? !has_steps : !sums_codes)) return;
    const auto way = way_from_slot(value_at(*site.node, site.weight));
    if (!way || source_of(way->back()->output()) == nullptr) return;
    const bool is_moved = std::ranges::any_of(*way, [](const ir::Node* node) { return is_cast(*node); });
    const Layer layer{&site,
                      *site.activations,
                      value_at(*site.node, *site.activations),
                      value_at(*site.node, site.weight),
                      has_steps ? &steps->second : nullptr,
                      is_moved,
                      shift_bias(*stored.choice, site)};
    if (rounded_.try_emplace(site.node, layer).second) on_the_way_.insert(way->begin(), way->end() - 1);
  }

  /// The elements of the codes that `pick` leaves. They are float32, or the codes' own 16 bits.
  template <class Pick>
  static Value* decode(Emitter& b, const Stored& stored, const Pick& pick) {
    Value* codes = pick(b.load(stored.codes, Kind::Tensor));
    if (!stored.scales) return codes;
    Value* scales = pick(b.load(*stored.scales, Kind::Tensor));
    Value* floats = b.call_operator("rushlight::dequantize", {codes, scales}, Kind::Tensor, ir::kAllocates);
    return stored.is_padded ? b.narrow(floats, -1, 0, stored.choice->weight->terms()) : floats;
  }

  /// The slot's tensor. With `keeps_strides` any view that could be taken of that can be taken of this.
  static Value* decode_part(Emitter& b, const Source& source, bool keeps_strides) {
    const Stored& stored = *source.stored;
    const Part& part = *source.part;
    const at::Tensor& whole = stored.choice->weight->tensor;
    const Ints places = inverse_of(stored.order);
    Value* value = decode(b, stored, std::identity());
    if (!part.is_box) {
      value = b.method("contiguous", {b.permute(value, places)});
      return b.method("as_strided",
                      {value, b.integers(part.tensor.sizes().vec()), b.integers(part.tensor.strides().vec()),
                       b.integer(part.tensor.storage_offset() - whole.storage_offset())});
    }
    // It is put in the order of the part's memory, where it is dense, and then in that of its dimensions.
    Ints order;
    bool is_dense = !stored.is_padded;
    for (int64_t d = 0; d < whole.dim(); ++d) {
      if (part.lengths[d] == 1) order.push_back(places[d]);
      if (part.lengths[d] == whole.size(d)) continue;
      value = b.narrow(value, places[d], part.starts[d], part.lengths[d]);
      is_dense &= places[d] == 0;
    }
    const bool is_reshaped = !order.empty() || std::ranges::count(part.axes, -1) > 0;
    const Ints in_memory = memory_order(part.tensor);
    Ints shape;
    for (const int64_t d : in_memory) {
      shape.push_back(part.tensor.size(d));
      if (part.axes[d] >= 0) order.push_back(places[part.axes[d]]);
    }
    value = b.permute(value, order);
    if (keeps_strides && !(is_dense && is_identity(order))) value = b.method("contiguous", {value});
    if (is_reshaped) value = b.method("reshape", {value, b.integers(shape)});
    return b.permute(value, inverse_of(in_memory));
  }

  /// The value itself, unless it is an encoded weight.
  Value* readable(Emitter& b, Value* value, bool keeps_strides = true) const {
    const Source* source = source_of(value);
    if (source == nullptr) return value;
    return b.method("type_as", {decode_part(b, *source, keeps_strides), sample_of(b, *source)});
  }

  static Value* sample_of(Emitter& b, const Source& source) {
    return b.load(source.stored->sample, Kind::Tensor);
  }

  void replace_inputs(ir::Node& node, Emitter& b) const {
    std::map<const Value*, Value*> decoded;
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      Value*& input = node.inputs[index];
      const Source* source = source_of(input);
      if (source == nullptr) continue;
      if (reads_only_placement(node, index)) {
        input = sample_of(b, *source);
      } else if (freezing::reads_only_metadata(node)) {
        input = b.method("expand", {sample_of(b, *source), b.integers(source->part->tensor.sizes().vec())});
      } else {
        Value*& made = decoded[input];
        if (made == nullptr) made = readable(b, input, !products_.contains({&node, index}));
        input = made;
      }
    }
  }

  /// A value on the way to a rounded layer, as it would be had the weight been float32.
  Value* in_float32(Emitter& b, const Value* value, bool keeps_strides) {
    if (const auto found = float32_.find(value); found != float32_.end()) return found->second;
    if (const auto found = cast_of_.find(value); found != cast_of_.end())
      return in_float32(b, found->second, keeps_strides);
    return decode_part(b, *source_of(value), keeps_strides);
  }

  /// The node itself then lives only if something else reads it.
  void repeat_in_float32(ir::Node& node, Emitter& b) {
    if (is_cast(node)) {
      cast_of_[node.output()] = node.inputs[0];
    } else {
      const ir::Node* twin =
          copy(node, b, {{Place(), in_float32(b, node.inputs[0], /*keeps_strides=*/true)}});
      for (size_t index = 0; index < node.outputs.size(); ++index)
        float32_[node.outputs[index]] = twin->outputs[index];
    }
    node.effects &= ~ir::kRaises;
  }

  /// A copy with some inputs changed.
  ir::Node* copy(const ir::Node& node, Emitter& b, const std::vector<std::pair<Place, Value*>>& changes) {
    ir::Node draft = node;
    std::vector<Value*> items;
    for (const auto& [place, value] : changes) {
      if (place.item && items.empty()) items = node.inputs[place.input]->node->inputs;
      (place.item ? items[*place.item] : draft.inputs[place.input]) = value;
    }
    if (!items.empty()) draft.inputs[changes[0].first.input] = b.value(Op::MakeTuple, items, Kind::Tuple);
    replace_inputs(draft, b);
    ir::Node* made = b.node(node.op, draft.inputs);
    made->operator_name = node.operator_name;
    made->attributes = node.attributes;
    made->effects = node.effects;
    for (const Value* output : node.outputs) arena_.add_output(made, output->type);
    return made;
  }

  /// Makes the node give `value` in the dtype of `other`.
  static void turn_into_cast(ir::Node& node, Value* value, Value* other) {
    node.op = Op::Operator;
    node.operator_name = "aten::type_as";
    node.inputs = {value, other};
    node.attributes = {{"method", Literal::of_bool(true)}};
    node.effects = ir::kReads | ir::kAllocates;
    node.output()->type = Kind::Tensor;
  }

  static Value* round_to_steps(Emitter& b, Value* x, const Steps& steps) {
    return b.call_operator(
        "rushlight::round_to_steps",
        {x, b.constant(Literal::of_float(steps.step)), b.integer(steps.low), b.integer(steps.high)},
        Kind::Tensor, ir::kComputes);
  }

  /// Each reader rounds for itself, so no write between two of them can matter. Lowering makes them one.
  void round_inputs(ir::Node& node, Emitter& b) const {
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const auto found = other_readers_.find({&node, index});
      if (found == other_readers_.end()) continue;
      Value*& input = node.inputs[index];
      input = b.method("type_as", {round_to_steps(b, input, found->second), input});
    }
  }

  void round(ir::Node& node, const Layer& layer, Emitter& b) {
    const Site& site = *layer.site;
    Value* x = readable(b, layer.activations);
    Value* rounded = layer.steps != nullptr
                         ? round_to_steps(b, x, *layer.steps)
                         : b.call_operator("rushlight::round_rows", {x}, Kind::Tensor, ir::kComputes);
    Value* weight = in_float32(b, layer.weight, site.role == Role::Filter);
    if (layer.is_moved) weight = b.method("type_as", {weight, rounded});
    std::vector<std::pair<Place, Value*>> changes = {{layer.place_of_activations, rounded},
                                                     {site.weight, weight}};
    if (site.bias) {
      changes.emplace_back(*site.bias, layer.shifted_bias
                                           ? b.load(*layer.shifted_bias, Kind::Tensor)
                                           : b.method("float", {readable(b, value_at(node, *site.bias))}));
    }
    turn_into_cast(node, copy(node, b, changes)->output(), x);
  }

  /// The rows that `pick` takes from the codes and from the scales.
  template <class Pick>
  static Value* decode_rows(Emitter& b, const Source& source, const Pick& pick) {
    Value* rows = decode(b, *source.stored, pick);
    const Ints places = inverse_of(source.stored->order);
    Ints from;
    Ints to;
    for (int64_t d = 1; d < std::ssize(places); ++d) {
      from.push_back(places[source.part->axes[d]] - std::ssize(places));
      to.push_back(d - std::ssize(places));
    }
    if (from != to) rows = b.method("movedim", {rows, b.integers(from), b.integers(to)});
    return from != to || source.stored->is_padded ? b.method("contiguous", {rows}) : rows;
  }

  /// Has a node that picks rows of a weight decode only those, and says whether it is one.
  bool look_up(ir::Node& node, Emitter& b) {
    const Source* source = node.inputs.empty() ? nullptr : source_of(node.inputs[0]);
    if (source == nullptr || !has_rows(*source) || freezing::may_pass_out(node)) return false;
    const std::string_view name = freezing::aten_name(node);
    if (name == "embedding_bag") return look_up_bags(node, b, *source);
    const Literal* dim = literal_argument(node, 1, "dim");
    const bool is_subscript =
        node.op == Op::GetItem && node.inputs[1]->type.is(Kind::Tensor | Kind::Int | Kind::Slice);
    const bool is_along_rows =
        (name == "index_select" || name == "select") && dim != nullptr && *dim == Literal::of_int(0);
    if (!is_subscript && !is_along_rows && name != "embedding") return false;
    const auto rows = [&](Emitter& at) {
      return decode_rows(at, *source,
                         [&](Value* table) { return copy(node, at, {{Place(), table}})->output(); });
    };
    Value* result = nullptr;
    if (is_subscript && node.inputs[1]->type.may_be(Kind::Tensor)) {
      if (!node.inputs[1]->type.is(Kind::Tensor)) return false;
      // A mask may reach into the rows.
      Value* dtype = b.attribute(node.inputs[1], "dtype", Kind::Dtype);
      Value* is_mask =
          b.value(Op::Is, {dtype, b.constant({.kind = Kind::Dtype, .text = "bool"})}, Kind::Bool);
      ir::Node* branch = b.node(Op::If, {is_mask});
      result = arena_.add_output(branch, Kind::Tensor);
      Emitter masking({arena_, branch->regions[0], node.location});
      masking.exit(branch, {copy(node, masking, {{Place(), decode_part(masking, *source, true)}})->output()});
      Emitter picking({arena_, branch->regions[1], node.location});
      picking.exit(branch, {rows(picking)});
    } else {
      result = rows(b);
    }
    float32_[node.output()] = result;
    turn_into_cast(node, result, sample_of(b, *source));
    return true;
  }

  /// The bags are filled from a table that has a row for each index.
  bool look_up_bags(ir::Node& node, Emitter& b, const Source& source) {
    const std::optional<Place> place = find_argument(node, 1, "indices");
    const Literal* padding = literal_argument(node, 8, "padding_idx");
    // Its other results may hold the numbers of rows.
    const auto reads_only_sums = [&](const ir::Node* user) {
      if (user->op == Op::Unpack)
        return std::ranges::none_of(user->outputs | std::views::drop(1),
                                    [&](const Value* one) { return users_.contains(one); });
      const Literal* item = user->op == Op::GetItem ? passes::constant_of(user->inputs[1]) : nullptr;
      return item != nullptr && *item == Literal::of_int(0);
    };
    if (!place || (find_argument(node, 8, "padding_idx") && (padding == nullptr || *padding != Literal())) ||
        !std::ranges::all_of(users_[node.output()], reads_only_sums))
      return false;
    Value*& indices = node.inputs[place->input];
    Value* flat = b.method("flatten", {indices});
    Value* rows = decode_rows(b, source, [&](Value* table) {
      return b.call_operator("aten::embedding", {table, flat}, Kind::Tensor, ir::kComputes);
    });
    Value* numbers =
        b.call_operator("aten::arange",
                        {b.method("numel", {flat}, Kind::Int), b.attribute(flat, "dtype", Kind::Dtype),
                         b.attribute(flat, "device", Kind::Device)},
                        Kind::Tensor, ir::kComputes);
    numbers->node->set("keywords", Literal::of_tuple({Literal::of_str("dtype"), Literal::of_str("device")}));
    indices = b.method("view_as", {numbers, indices});
    node.inputs[0] = b.method("type_as", {rows, sample_of(b, source)});
    replace_inputs(node, b);
    return true;
  }

  freezing::Snapshot& snapshot_;
  ir::Arena& arena_;
  freezing::Uses users_;
  RoundedInputs other_readers_;
  std::deque<Stored> stored_;
  std::map<size_t, Source> sources_;
  std::map<std::tuple<at::ScalarType, std::string, bool>, size_t> samples_;
  std::map<const ir::Node*, Layer> rounded_;
  /// The inputs whose strides do not matter.
  std::set<std::pair<const ir::Node*, size_t>> products_;
  /// The views and casts between a weight and a rounded layer.
  std::set<const ir::Node*> on_the_way_;
  std::map<const Value*, Value*> float32_;
  std::map<const Value*, const Value*> cast_of_;
};

}  // namespace

void rewrite(freezing::Snapshot& snapshot, const std::vector<Choice>& choices) {
  WeightRewriter(snapshot, choices).run();
}

}  // namespace rushlight::quantizing
