// Convolutions, as contractions. A plain one reads its padded input in windows. A transposed one makes a
// window from each input, and adds up those that overlap.

#include "lowering/rules/products.h"

namespace rushlight::lowering {
namespace {

using Ints = std::vector<int64_t>;

/// In multiply-adds. The library's own backward pass is faster for a larger one.
constexpr double kLargestDifferentiated = 0x1p22;
/// A sum goes tap by tap if under this share of its terms are off the padding. Each tap then costs a step,
/// and a pass over the result.
constexpr double kMostHitsByTaps = 0.65;
constexpr int64_t kFewestChannelsByTaps = 64;
constexpr int64_t kMostTaps = 27;

class Convolution {
 public:
  Convolution(const Call& call, int rank, bool is_transposed)
      : call_(call),
        b_(call.b),
        rank_(rank),
        is_transposed_(is_transposed),
        stride_(call.per_dimension("stride", rank, {1})),
        dilation_(call.per_dimension("dilation", rank, {1})),
        groups_(call.has("groups") ? b_.fix(call.integer("groups")) : 1) {
    require(groups_ > 0 && std::ranges::min(stride_) > 0 && std::ranges::min(dilation_) > 0, kUnknownForm);
  }

  Operand run() {
    Tracer& tracer = call_.tracer;
    const TensorRef& filters = call_.tensor("weight");
    const bool is_batch = call_.tensor("input")->rank() == rank_ + 2;
    const TensorRef images = is_batch ? call_.tensor("input") : unsqueeze(tracer, call_.tensor("input"), 0);
    require(images->rank() == rank_ + 2 && filters->rank() == rank_ + 2 &&
                has_steady_sizes(tracer, images->shape, is_transposed_ ? 1 : images->shape.size()),
            kUnknownForm);
    const Element element = images->element;
    require(is_float(element) && filters->element == element,
            "it is decomposed for floats of one dtype only");
    x_ = b_.cast(tracer.read(*images), working_type(element));
    weight_ = b_.cast(tracer.read(*filters), x_->element);
    for (int d = 0; d < rank_; ++d) taps_.push_back(b_.fix(weight_->shape[2 + d]));
    // The weight's first dimension has all the groups, and its second has one.
    Node* in_first = groups_ == 1 ? weight_->shape[0] : b_.integer(b_.fix(weight_->shape[0]) / groups_);
    Node* in_second = groups_ == 1 ? weight_->shape[1] : b_.integer(b_.fix(weight_->shape[1]));
    tracer.unify(b_.mul(in_first, b_.integer(groups_)), weight_->shape[0]);
    inputs_ = is_transposed_ ? in_first : in_second;
    outputs_ = is_transposed_ ? in_second : in_first;
    tracer.unify(b_.mul(inputs_, b_.integer(groups_)), x_->shape[1]);

    Node* result = is_transposed_ ? spread_windows() : sum_windows();
    if (call_.has("bias")) {
      Node* bias = call_.read("bias");
      require(bias->rank() == 1 && bias->element == element, kUnknownForm);
      tracer.unify(bias->shape[0], result->shape[1]);
      result = b_.add(result, b_.spread(b_.cast(bias, result->element), result->shape, {1}));
    }
    const Operand made = call_.result(b_.cast(result, element), order_of_result(images, filters));
    return is_batch ? made : Operand::of(select(tracer, made.tensor, 0, b_.integer(0)));
  }

 private:
  /// Channels last if either operand is. Eager takes a line for an image of one row.
  Order order_of_result(TensorRef images, TensorRef filters) const {
    Tracer& tracer = call_.tracer;
    if (rank_ == 1) {
      const bool is_copied = !images->loose && !is_contiguous(b_, *images);
      images = is_copied ? nullptr : unsqueeze(tracer, images, 2);
      filters = unsqueeze(tracer, filters, 2);
    }
    const auto is_last = [&](const TensorRef& tensor) {
      return tensor && image_order(tracer, tensor)[1] != 1;
    };
    const bool channels_last = is_last(images) || is_last(filters);
    // There, which of eager's kernels runs decides the layout.
    const bool all_agree = filters->element == Element::Float32 ||
                           (is_narrow_float(filters->element) && rank_ == 2 && groups_ == 1);
    require(!channels_last || all_agree || tracer.is_whole,
            "it is not decomposed for this dtype with channels last");
    return channels_last ? channels_last_order(rank_ + 2) : row_major_order(rank_ + 2);
  }

  int64_t tap_count() const { return count_hint({weight_->shape.begin() + 2, weight_->shape.end()}); }
  int64_t span(int d) const { return dilation_[d] * (taps_[d] - 1) + 1; }

  /// A row of a map: `step` times one dimension of the space, plus `other_step` times another.
  IndexRow row(int dimension, Node* step, int other, Node* other_step) const {
    IndexRow made = b_.picking_map({dimension}, space_rank())[0];
    made.steps[dimension] = step;
    made.steps[other] = other_step;
    return made;
  }
  IndexRow row(int dimension) const { return b_.picking_map({dimension}, space_rank())[0]; }
  /// A channel is one of a group's. The groups are dimension 1 of the space.
  IndexRow grouped(int channel, Node* count) const {
    return groups_ == 1 ? row(channel) : row(1, count, channel, b_.integer(1));
  }
  int space_rank() const { return 4 + 2 * rank_; }

  Node* contract(Node* images, Node* filters, Shape shape, payload::Contraction sum) {
    if ((x_->is_tracked() || weight_->is_tracked()) && !call_.tracer.is_whole) {
      Node* work = b_.real(1);
      for (Node* size : sum.space) work = b_.mul(work, b_.cast(size, Element::Float64));
      require(b_.decide(b_.le(work, b_.real(kLargestDifferentiated))),
              "a large convolution that requires grad is left to the library");
    }
    return b_.contract(images, filters, std::move(shape), std::move(sum));
  }

  std::pair<Ints, Ints> margins() const {
    const Operand& given = call_["padding"];
    if (given.kind != Kind::Str) {
      const Ints padding = call_.per_dimension("padding", rank_, {0});
      return {padding, padding};
    }
    require(given.text == "valid" || (given.text == "same" && std::ranges::max(stride_) == 1), kUnknownForm);
    std::pair<Ints, Ints> both;
    for (int d = 0; d < rank_; ++d) {
      const int64_t total = given.text == "same" ? span(d) - 1 : 0;
      both.first.push_back(total / 2);
      both.second.push_back(total - total / 2);
    }
    return both;
  }

  Node* sum_windows() {
    const auto [before, after] = margins();
    Shape places;
    for (int d = 0; d < rank_; ++d) {
      Node* room = b_.add(x_->shape[2 + d], b_.integer(before[d] + after[d] - span(d)));
      call_.tracer.check(b_.le(b_.integer(0), room), Status::BadSize);
      places.push_back(call_.tracer.settle(b_.add(b_.div(room, b_.integer(stride_[d])), b_.integer(1))));
    }
    if (!call_.tracer.is_on_gpu && is_mostly_padding(before, places)) return sum_by_taps(before, places);
    Node* padded = x_;
    for (int d = rank_; d-- > 0;)
      padded = b_.pad(padded, 2 + d, b_.integer(before[d]), b_.integer(after[d]), b_.like(x_, 0));
    return slide(padded, weight_, places);
  }

  /// The space is (batch, group, output channel, places..., input channel, taps...).
  Node* slide(Node* images, Node* filters, const Shape& places) {
    const int channel = 3 + rank_;
    Shape shape = {x_->shape[0], b_.mul(b_.integer(groups_), outputs_)};
    payload::Contraction sum{{x_->shape[0], b_.integer(groups_), outputs_}, channel};
    sum.maps[0] = {row(0), grouped(channel, inputs_)};
    sum.maps[1] = {grouped(2, outputs_), row(channel)};
    for (int d = 0; d < rank_; ++d) {
      shape.push_back(places[d]);
      sum.space.push_back(places[d]);
      sum.maps[0].push_back(row(3 + d, b_.integer(stride_[d]), channel + 1 + d, b_.integer(dilation_[d])));
      sum.maps[1].push_back(row(channel + 1 + d));
    }
    sum.space.push_back(inputs_);
    for (int d = 0; d < rank_; ++d) sum.space.push_back(b_.integer(filters->shape[2 + d]->hint));
    return contract(images, filters, std::move(shape), std::move(sum));
  }

  /// The places of the result at which a tap falls on the image, and where the first does.
  struct Reach {
    int64_t first = 0;
    int64_t count = 0;
    int64_t start = 0;
  };
  Reach reach_of(int d, int64_t tap, int64_t margin, int64_t places) const {
    const int64_t shift = tap * dilation_[d] - margin;
    const auto places_before = [&](int64_t position) {
      return std::clamp<int64_t>((position - shift + stride_[d] - 1) / stride_[d], 0, places);
    };
    const int64_t first = places_before(0);
    return {first, places_before(x_->shape[2 + d]->hint) - first, first * stride_[d] + shift};
  }

  /// As when a dilation is near the image's size.
  bool is_mostly_padding(const Ints& before, const Shape& places) const {
    if (x_->is_tracked() || weight_->is_tracked() || !std::ranges::all_of(x_->shape, &Node::is_constant) ||
        inputs_->hint < kFewestChannelsByTaps || tap_count() > kMostTaps)
      return false;
    double share = 1;
    bool has_idle_tap = false;
    for (int d = 0; d < rank_; ++d) {
      int64_t hits = 0;
      for (int64_t tap = 0; tap < taps_[d]; ++tap) {
        const int64_t count = reach_of(d, tap, before[d], places[d]->hint).count;
        hits += count;
        has_idle_tap |= count == 0;
      }
      share *= static_cast<double>(hits) / static_cast<double>(taps_[d] * places[d]->hint);
    }
    return share > 0 && share < kMostHitsByTaps && (has_idle_tap || std::ranges::max(dilation_) > 1);
  }

  /// One product for each tap, over only the part of the image that it reaches.
  Node* sum_by_taps(const Ints& before, const Shape& places) {
    Node* total = nullptr;
    for (int64_t number = 0; number < tap_count(); ++number) {
      Shape part = x_->shape;
      Shape filter = weight_->shape;
      Shape reached = places;
      IndexMap in_image = b_.identity_map(rank_ + 2);
      IndexMap in_filter = in_image;
      std::vector<Reach> reaches(rank_);
      int64_t rest = number;
      for (int d = rank_; d-- > 0; rest /= taps_[d]) {
        const Reach& reach = reaches[d] = reach_of(d, rest % taps_[d], before[d], places[d]->hint);
        reached[d] = b_.integer(reach.count);
        part[2 + d] = b_.integer((reach.count - 1) * stride_[d] + 1);
        filter[2 + d] = b_.integer(1);
        in_image[2 + d].offset = b_.integer(reach.start);
        in_filter[2 + d].offset = b_.integer(rest % taps_[d]);
      }
      if (std::ranges::count(reaches, 0, &Reach::count) > 0) continue;
      Node* sums = slide(b_.view(x_, part, in_image), b_.view(weight_, filter, in_filter), reached);
      for (int d = rank_; d-- > 0;) {
        const int64_t after = places[d]->hint - reaches[d].first - reaches[d].count;
        sums = b_.pad(sums, 2 + d, b_.integer(reaches[d].first), b_.integer(after), b_.like(x_, 0));
      }
      total = total == nullptr ? sums : b_.add(total, sums);
    }
    return total;
  }

  /// The space is (batch, group, output channel, a place and a tap for each dimension..., input channel).
  Node* spread_windows() {
    const Ints padding = call_.per_dimension("padding", rank_, {0});
    const Ints extra = call_.per_dimension("output_padding", rank_, {0});
    const int channel = space_rank() - 1;
    const bool are_tiles =
        taps_ == stride_ && std::ranges::max(dilation_) == 1 && std::ranges::max(extra) == 0;
    Shape shape = {x_->shape[0], b_.mul(b_.integer(groups_), outputs_)};
    payload::Contraction sum{{x_->shape[0], b_.integer(groups_), outputs_}, channel};
    sum.maps[0] = {row(0), grouped(channel, inputs_)};
    sum.maps[1] = {grouped(channel, inputs_), row(2)};
    for (int d = 0; d < rank_; ++d) {
      require(extra[d] < std::max(stride_[d], dilation_[d]), kUnknownForm);
      const Shape pair = {x_->shape[2 + d], b_.integer(taps_[d])};
      std::ranges::copy(pair, std::back_inserter(sum.space));
      std::ranges::copy(are_tiles ? Shape{b_.product(pair)} : pair, std::back_inserter(shape));
      sum.maps[0].push_back(row(3 + 2 * d));
      sum.maps[1].push_back(row(4 + 2 * d));
    }
    sum.space.push_back(inputs_);
    Node* result = contract(x_, weight_, std::move(shape), std::move(sum));
    IndexMap inside = b_.identity_map(rank_ + 2);
    Shape cropped(result->shape.begin(), result->shape.begin() + 2);
    for (int d = 0; d < rank_; ++d) {
      Node* stride = b_.integer(stride_[d]);
      Node* whole = b_.add(b_.mul(x_->shape[2 + d], stride), b_.integer(span(d) + extra[d] - stride_[d]));
      if (!are_tiles) result = b_.overlap_add(result, 2 + d, stride, b_.integer(dilation_[d]), whole);
      inside[2 + d].offset = b_.integer(padding[d]);
      cropped.push_back(call_.tracer.settle(b_.sub(whole, b_.integer(2 * padding[d]))));
    }
    return b_.view(result, std::move(cropped), std::move(inside));
  }

  const Call& call_;
  Builder& b_;
  /// Of an image, without its batch and its channels.
  const int rank_;
  const bool is_transposed_;
  const Ints stride_;
  const Ints dilation_;
  const int64_t groups_;
  Ints taps_;
  Node* x_ = nullptr;
  Node* weight_ = nullptr;
  /// The channels of one group.
  Node* inputs_ = nullptr;
  Node* outputs_ = nullptr;
};

Rule plain_rule(std::string_view name, int rank) {
  return {name, "input weight bias? stride? padding? dilation? groups?",
          [=](const Call& call) { return Convolution(call, rank, /*is_transposed=*/false).run(); }};
}

Rule transposed_rule(std::string_view name, int rank) {
  return {name, "input weight bias? stride? padding? output_padding? groups? dilation?",
          [=](const Call& call) { return Convolution(call, rank, /*is_transposed=*/true).run(); }};
}

Operand convolution(const Call& call) {
  const int rank = call.tensor("weight")->rank() - 2;
  require(
      rank >= 1 && rank <= 3 && call.tensor("input")->rank() == rank + 2 &&
          call["padding"].kind != Kind::Str &&
          (call.flag("transposed") || std::ranges::max(call.per_dimension("output_padding", rank, {0})) == 0),
      kUnknownForm);
  return Convolution(call, rank, call.flag("transposed")).run();
}

}  // namespace

Rules convolution_rules() {
  return {
      plain_rule("conv1d", 1),
      plain_rule("conv2d", 2),
      plain_rule("conv3d", 3),
      transposed_rule("conv_transpose1d", 1),
      transposed_rule("conv_transpose2d", 2),
      transposed_rule("conv_transpose3d", 3),
      {"convolution", "input weight bias stride padding dilation transposed output_padding groups",
       convolution},
  };
}

}  // namespace rushlight::lowering
