// The normalising layers.

#include <limits>

#include "lowering/rules/folding.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

Node* inverse_root(Builder& b, Node* x) { return b.div(b.like(x, 1), b.apply(Prim::Sqrt, {x})); }

/// The argument `name`, which must have the sizes of `x` at `axes`, stretched over `x`.
Node* parameter(const Call& call, std::string_view name, Node* x, const std::vector<int>& axes) {
  Node* value = call.read(name);
  require(value->element == x->element && value->shape.size() == axes.size(),
          "a parameter does not fit the input");
  for (size_t d = 0; d < axes.size(); ++d) call.tracer.unify(value->shape[d], x->shape[axes[d]]);
  return call.b.spread(value, x->shape, axes);
}

/// Applies the weight and the bias, each if it is there.
Node* scale_and_shift(const Call& call, Node* x, const std::vector<int>& axes) {
  if (call.has("weight")) x = call.b.mul(x, parameter(call, "weight", x, axes));
  return call.has("bias") ? call.b.add(x, parameter(call, "bias", x, axes)) : x;
}

std::vector<int> normalized_axes(const Call& call, Node* x) {
  const Nodes sizes = call.integers("normalized_shape");
  require(call["normalized_shape"].is_sequence() && !sizes.empty() && sizes.size() <= x->shape.size(),
          kUnknownForm);
  std::vector<int> axes;
  for (Node* size : sizes) {
    axes.push_back(x->rank() - static_cast<int>(sizes.size() - axes.size()));
    call.tracer.unify(size, x->shape[axes.back()]);
  }
  return axes;
}

Node* standardize(Builder& b, const Folding& folding, Node* x, Node* epsilon) {
  Node* centred = folding.centred(x);
  return b.mul(centred, folding.back(inverse_root(b, b.add(folding.mean(square(b, centred)), epsilon))));
}

Operand layer_norm(const Call& call) {
  Node* x = call.read_floats("input");
  const std::vector<int> axes = normalized_axes(call, x);
  return call.result(scale_and_shift(
      call, standardize(call.b, Folding(call, x->shape, axes), x, call.number("eps", x, 1e-5)), axes));
}

Operand rms_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require(!is_channels_last(call.tracer, call.tensor("input")), "its input has its channels last");
  const std::vector<int> axes = normalized_axes(call, x);
  const Folding folding(call, x->shape, axes);
  const double epsilon = x->element == Element::Float32 ? std::numeric_limits<float>::epsilon()
                                                        : std::numeric_limits<double>::epsilon();
  Node* scaled = b.mul(
      x, folding.back(inverse_root(b, b.add(folding.mean(square(b, x)), call.number("eps", x, epsilon)))));
  if (call.has("weight")) scaled = b.mul(scaled, parameter(call, "weight", x, axes));
  // Eager makes the product contiguous, which leaves the strides of dimensions of size 1 if it already is.
  Shape slim = x->shape;
  for (const int axis : axes) slim[axis] = b.integer(1);
  const TensorRef factors[] = {call.tensor("input"),
                               laid_out(slim, dense_strides(b, slim, row_major_order(x->rank())))};
  const Operand product = call.strided_result(scaled, pointwise_strides(b, x->shape, factors, false));
  return is_contiguous(b, *product.tensor) ? product : call.result(scaled);
}

/// A number for each group, [batch, group], as one for each of its channels.
Node* for_channels(Builder& b, Node* of_groups, const Shape& grouped) {
  return b.reshape(b.spread(of_groups, {grouped.begin(), grouped.begin() + 3}, {0, 1}),
                   {grouped[0], b.mul(grouped[1], grouped[2])});
}

/// The image is never split into groups, so that it may keep its channels last. Each of its lines gets a mean
/// and a variance while it is in the cache, and those are then pooled by group.
Operand group_norm(const Call& call) {
  constexpr int64_t kLongLine = 16;
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  const TensorRef& images = call.tensor("input");
  require(
      x->rank() >= 2 && x->shape[1]->invariant && has_steady_sizes(call.tracer, x->shape, x->shape.size()),
      kUnknownForm);
  Node* groups = call.tracer.settle(call.integer("num_groups"));
  Node* members = call.tracer.settle(b.exact_quotient(x->shape[1], groups));
  call.tracer.unify(b.mul(groups, members), x->shape[1]);
  const auto grouped = [&](Shape shape) {
    shape[1] = members;
    shape.insert(shape.begin() + 1, groups);
    return shape;
  };
  const auto axes_from = [](int first, int rank) {
    const std::vector<int> axes = row_major_order(rank);
    return std::vector<int>(axes.begin() + first, axes.end());
  };
  const auto stretched = [&](Node* of_groups) {
    return b.spread(for_channels(b, of_groups, grouped(x->shape)), x->shape, {0, 1});
  };

  // As in Folding::centred, all is measured from the group's first element.
  IndexMap to_first(x->rank(), {b.integer(0), {b.integer(0), b.integer(0)}});
  to_first[0].steps[0] = b.integer(1);
  to_first[1].steps[1] = members;
  Node* shifted = b.sub(x, stretched(b.view(plain_of(x), {x->shape[0], groups}, to_first)));

  const bool has_lines = x->rank() > 3 && x->shape.back()->hint >= kLongLine;
  const Folding lines(call, x->shape, axes_from(has_lines ? x->rank() - 1 : 2, x->rank()));
  Node* means = lines.mean(shifted);
  Node* variances = lines.mean(square(b, b.sub(shifted, lines.back(means))));
  const Shape shape = grouped(means->shape);
  const Folding pooling(call, shape, axes_from(2, means->rank() + 1));
  Node* mean = pooling.mean(b.reshape(means, shape));
  Node* variance = pooling.mean(
      b.add(b.reshape(variances, shape), square(b, b.sub(b.reshape(means, shape), pooling.back(mean)))));
  Node* normal = b.mul(b.sub(shifted, stretched(mean)),
                       stretched(inverse_root(b, b.add(variance, call.number("eps", x, 1e-5)))));
  return call.result(scale_and_shift(call, normal, {1}), image_order(call.tracer, images));
}

/// Those that a channel's statistics are taken over.
std::vector<int> axes_of_channel(const Node* x, bool for_each_item) {
  std::vector<int> axes = row_major_order(x->rank());
  axes.erase(axes.begin() + (for_each_item ? 0 : 1), axes.begin() + 2);
  return axes;
}

Node* by_running_statistics(const Call& call, Node* x) {
  Builder& b = call.b;
  Node* channels = b.broadcast(b.like(x, 0), {x->shape[1]});
  Node* scale =
      inverse_root(b, b.add(parameter(call, "running_var", channels, {0}), call.number("eps", x, 1e-5)));
  if (call.has("weight")) scale = b.mul(scale, parameter(call, "weight", channels, {0}));
  require(!call.read("running_mean")->is_tracked() && !call.read("running_var")->is_tracked(),
          "its statistics require grad");
  // The mean is taken off first, so that a large one costs neither the result nor a gradient any digits.
  Node* scaled = b.mul(b.sub(x, parameter(call, "running_mean", x, {1})), b.spread(scale, x->shape, {1}));
  return call.has("bias") ? b.add(scaled, parameter(call, "bias", x, {1})) : scaled;
}

/// By the statistics of `x` itself.
Node* standardize_channels(const Call& call, Node* x, bool for_each_item) {
  Builder& b = call.b;
  const std::vector<int> axes = axes_of_channel(x, for_each_item);
  // With no epsilon, eager gives zeros for a channel that is constant.
  require(b.decide(b.lt(b.real(0), call.number("eps", b.real(0), 1e-5))), kUnknownForm);
  return scale_and_shift(call, standardize(b, Folding(call, x->shape, axes), x, call.number("eps", x, 1e-5)),
                         {1});
}

Operand instance_norm(const Call& call) {
  Node* x = call.read_floats("input");
  require(x->rank() > 2, kUnknownForm);
  if (!call.flag("use_input_stats")) return call.result(by_running_statistics(call, x));
  return call.result(standardize_channels(call, x, /*for_each_item=*/true));
}

Operand batch_norm(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require(x->rank() >= 2, kUnknownForm);
  const bool contiguous = is_contiguous(b, *call.tensor("input"));
  const bool is_image =
      !contiguous && x->rank() == 4 && has_dense_strides(b, *call.tensor("input"), channels_last_order(4));
  require(contiguous || is_image || call.tracer.is_whole, "its input is not contiguous");
  const Order order = is_image ? channels_last_order(4) : Order{};
  if (call.flag("training")) {
    require(call.tracer.is_whole || std::ranges::none_of(call.arguments,
                                                         [&](const Operand& one) {
                                                           return one.tensor &&
                                                                  call.tracer.read(*one.tensor)->is_tracked();
                                                         }),
            "its derivative is not decomposed");
    return call.result(standardize_channels(call, x, /*for_each_item=*/false), order);
  }
  return call.result(by_running_statistics(call, x), order);
}

/// Moves the running statistics towards those of the input. No derivative follows that.
void update_statistics(const Call& call, bool for_each_item) {
  Builder& b = call.b;
  Tracer& tracer = call.tracer;
  Node* x = plain_of(call.read("input"));
  x = b.cast(x, working_type(x->element));
  const Folding folding(call, x->shape, axes_of_channel(x, for_each_item));
  Node* count = folding.count(x->element);
  Node* share = call.number("momentum", x, 0);
  const auto move = [&](std::string_view name, Node* goal) {
    const TensorRef running = detach(tracer, call.tensor(name));
    require(running->rank() == 1 && working_type(running->element) == x->element &&
                !tracer.requires_grad(*call.tensor(name)),
            "a parameter does not fit the input");
    tracer.unify(running->shape[0], x->shape[1]);
    if (for_each_item) goal = Folding(call, goal->shape, {0}).mean(goal);
    Node* kept = b.mul(b.sub(b.like(x, 1), share), b.cast(tracer.read(*running), x->element));
    // Eager does not count this as a change, so a graph that has saved them stays usable.
    const size_t spoiled = tracer.spoiled.size();
    const bool was_counted = tracer.storages[running->storage].has_counted_write;
    tracer.write(running, b.cast(b.add(b.mul(share, goal), kept), running->element));
    tracer.spoiled.resize(spoiled);
    tracer.storages[running->storage].has_counted_write = was_counted;
    tracer.storages[running->storage].has_hidden_write = true;
  };
  move("running_mean", folding.mean(x));
  move("running_var", b.div(folding.sum(square(b, folding.centred(x))), b.sub(count, b.like(x, 1))));
}

/// The rule, which also updates the running statistics where the parameter `flag` says to use the input's.
void keep_statistics(Rule& rule, std::string_view flag, bool for_each_item) {
  rule.apply = [=, normalize = rule.apply](const Call& call) {
    Operand result = normalize(call);
    if (call.flag(flag) && (call.has("running_mean") || call.has("running_var")))
      update_statistics(call, for_each_item);
    return result;
  };
}

/// An input of 16 bits may come with parameters of float32, as it does under autocast.
void take_mixed_dtypes(Rule& rule) {
  rule.apply = [normalize = rule.apply](Call call) {
    const auto is_wide = [](const Operand& one) {
      return one.tensor && one.tensor->element == Element::Float32;
    };
    const Element narrow = call.tensor("input")->element;
    if (!is_narrow_float(narrow) || std::ranges::none_of(call.arguments, is_wide)) return normalize(call);
    const Operators op{call.tracer};
    call.arguments[0] = op("float", call["input"]);
    return op("to", normalize(call), Operand::of(Kind::Dtype, std::string(info(narrow).name)));
  };
}

}  // namespace

Rules norm_rules() {
  Rules rules = in_working_type({
      {"layer_norm", "input normalized_shape weight? bias? eps? cudnn_enable?", layer_norm},
      {"rms_norm", "input normalized_shape weight? eps?", rms_norm},
      {"group_norm", "input num_groups weight? bias? eps? cudnn_enabled?", group_norm},
      {"batch_norm", "input weight bias running_mean running_var training momentum eps cudnn_enabled",
       batch_norm},
      {"instance_norm",
       "input weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled",
       instance_norm},
  });
  for (Rule& rule : rules) {
    if (rule.name != "rms_norm") take_mixed_dtypes(rule);
    if (rule.name == "batch_norm") keep_statistics(rule, "training", /*for_each_item=*/false);
    if (rule.name == "instance_norm") keep_statistics(rule, "use_input_stats", /*for_each_item=*/true);
  }
  return rules;
}

}  // namespace rushlight::lowering
