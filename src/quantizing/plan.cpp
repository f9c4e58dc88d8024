#include "quantizing/plan.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "ir/spelling.h"
#include "quantizing/operators.h"

namespace rushlight::quantizing {
namespace {

/// A scale would add too much to fewer nibbles, or to a shorter row of a table.
constexpr int64_t kSmallestBlock = 16;
/// A tensor that is only indexed must be this much of all weights to be touched.
constexpr double kLeastShareOfIndexed = 0.01;
/// Filters with few input channels keep 16 bits if they are less than this much of all weights.
constexpr double kMostShareOfThinFilters = 0.005;
/// In 8 bits, a weight takes the largest blocks that bring its error under this. Normal numbers have about
/// 0.8% with a scale for each thousand, and 0.5% in blocks of 32.
constexpr double kMostErrorOfBytes = 0.012;
/// The squares of the layers' errors add up, so in a deep network each may have less: its share of this.
constexpr double kMostErrorOfAllBytes = 0.065;
/// Blocks would keep a convolution's sums from staying ints over all of its taps. Nor are they worth their
/// bytes where the other weights have 4 bits.
constexpr double kMostErrorWithoutBlocks = 0.03;
/// What bfloat16 may have. float16 has more only if the numbers leave its range.
constexpr double kMostErrorOfHalves = 0x1p-8;
/// In 4 bits, weights are given 8 only while all of them stay under this share of their size in float32.
constexpr double kMostShareOfNibbles = 0.2;
/// The smallest layers may make them this much larger.
constexpr double kMostGrowthForSmallLayers = 0.05;
constexpr const char* kAmongSmallest = "among the smallest layers";
/// A column whose activations were never seen to matter counts for this much of an average one.
constexpr double kLeastImportance = 0.02;

/// It may then hold anything, such as the cosines of a rotary embedding.
bool is_only_indexed(const Weight& weight) {
  return !weight.has(Role::Matrix) && !weight.has(Role::Filter) && !weight.has(Role::Table);
}

int64_t block_of_nibbles(int64_t terms) {
  for (const int64_t block : {32, 48, 16}) {
    if (terms % block == 0) return block;
  }
  for (int64_t block = 24; block <= 64; block += 2) {
    if (terms % block == 0) return block;
  }
  return terms < 64 ? terms + terms % 2 : 32;
}

Encoding encode_bytes(const Weight& weight, const at::Tensor& values, const at::Tensor& importance,
                      double most_error) {
  Encoding made = encode(values, weight.channel_rank, Precision::Int8, 0, importance);
  for (const int64_t block : {128, 64, 32}) {
    if (made.error > most_error && block < weight.terms() && weight.terms() % block == 0)
      made = encode(values, weight.channel_rank, Precision::Int8, block, importance);
  }
  return made;
}

/// The change to the mean of each channel of a plain convolution that encoding its filters has made, negated.
/// `values` has the weight's order. Padding is not allowed for.
at::Tensor shifts_of(const at::Tensor& values, const Encoding& encoding, const at::Tensor& means) {
  const int64_t terms = values.size(-1);
  const at::Tensor lost = values.sub(dequantize(encoding.codes, encoding.scales).narrow(-1, 0, terms));
  const at::Tensor by_group = means.view({-1, 1, terms});
  return lost.view({values.size(0), -1, terms})
      .sum(1)
      .view({by_group.size(0), -1, terms})
      .mul(by_group)
      .sum(2)
      .flatten();
}

void add_reason(Choice& choice, const std::string& why_input_is_floats) {
  if (choice.reason.find(why_input_is_floats) == std::string::npos)
    choice.reason +=
        (choice.reason.empty() ? "input in floats: " : "; input in floats: ") + why_input_is_floats;
}

class Planner {
 public:
  Planner(const std::vector<Weight>& weights, const Request& request) : request_(request) {
    for (const Weight& weight : weights) {
      choices_.push_back({&weight});
      elements_ += static_cast<double>(weight.tensor.numel());
    }
  }

  std::vector<Choice> run() {
    for (Choice& choice : choices_) choice.reason = reason_to_stay(*choice.weight);
    if (request_.precision == Precision::Int4) pick_bytes();
    const int64_t largest_in_halves =
        largest_of_small([&](const Weight& one) { return is_held_tight(one); }, 1, elements_);
    for (size_t done = 0; done < choices_.size(); ++done) {
      request_.progress(done);
      Choice& choice = choices_[done];
      if (!choice.reason.empty()) continue;
      if (request_.precision < Precision::Int8) {
        store_floats(choice, request_.precision);
      } else if (is_thin_filter(*choice.weight)) {
        choice.reason = "few input channels";
        store_floats(choice, Precision::Float16);
      } else if (is_held_tight(*choice.weight) && choice.weight->tensor.numel() <= largest_in_halves) {
        choice.reason = kAmongSmallest;
        store_floats(choice, Precision::Float16);
      } else {
        store_codes(choice);
      }
    }
    if (request_.observations != nullptr) round_activations();
    return std::move(choices_);
  }

 private:
  std::string reason_to_stay(const Weight& weight) const {
    const at::Tensor& tensor = weight.tensor;
    if (request_.keeps(weight)) return "named in keep";
    if (!weight.is_read()) return "no product, convolution or embedding reads it";
    if (!weight.is_constant) return "the program may change it or hand it out";
    if (tensor.is_meta())
      throw std::invalid_argument("'" + ir::printable(weight.name) +
                                  "' is on the meta device, and has no numbers");
    if (tensor.element_size() <= (request_.precision < Precision::Int8 ? 2 : 1)) return "narrow already";
    if (tensor.dim() < 2) return "a vector";
    if (!weight.has(Role::Matrix) && !weight.has(Role::Filter)) {
      const bool is_small = static_cast<double>(tensor.numel()) < kLeastShareOfIndexed * elements_;
      if (weight.terms() < kSmallestBlock || (is_small && is_only_indexed(weight))) return "a small table";
    }
    // A NaN comes through both.
    const auto [least, most] = tensor.aminmax();
    const double largest = std::numeric_limits<c10::BFloat16>::max() / 2;
    if (!(least.item<double>() > -largest && most.item<double>() < largest))
      return "it has infinite numbers or NaN";
    return "";
  }

  /// As a network's first layer and depthwise ones are. Ints would make them no faster, and hardly any
  /// smaller, and they bear error worst.
  bool is_thin_filter(const Weight& weight) const {
    return weight.has(Role::Filter) && weight.terms() < kSmallestBlock && weight.tensor.element_size() > 2 &&
           static_cast<double>(weight.tensor.numel()) < kMostShareOfThinFilters * elements_;
  }

  /// Which weights have 8 bits where 4 were asked for.
  void pick_bytes() {
    constexpr double kBytesOfNibble = 4.5 / 8;
    const double most_bytes = kMostShareOfNibbles * sizeof(float) * elements_;
    double room = most_bytes - kBytesOfNibble * elements_;
    const auto cost_of = [](const Weight& one) {
      return (1 - kBytesOfNibble) * static_cast<double>(one.tensor.numel());
    };
    const auto offer = [&](const char* reason, bool is_needed, const auto& applies) {
      for (const Choice& choice : choices_) {
        const Weight& weight = *choice.weight;
        const double cost = cost_of(weight);
        if (!choice.reason.empty() || !applies(weight) || (cost > room && !is_needed)) continue;
        if (in_bytes_.try_emplace(&weight, reason).second) room -= cost;
      }
    };
    offer("too few terms for a block", true, [](const Weight& one) { return one.terms() < kSmallestBlock; });
    offer("only indexed", true, is_only_indexed);
    // Its error goes straight into the results, and into each lookup too.
    offer("a tied table", false,
          [](const Weight& one) { return one.has(Role::Matrix) && one.has(Role::Table); });
    const auto is_open = [&](const Weight& one) {
      return !in_bytes_.contains(&one) && (one.has(Role::Matrix) || one.has(Role::Filter));
    };
    const int64_t largest = largest_of_small(is_open, 1 - kBytesOfNibble, most_bytes - room);
    offer(kAmongSmallest, false,
          [&](const Weight& one) { return is_open(one) && one.tensor.numel() <= largest; });
  }

  /// A layer's error counts about the same whatever its size, so bytes do most good in the smallest. This
  /// gives the elements up to which the open weights may each have `more_bytes` for an element, where all
  /// have `bytes`. Layers of one size go together, and so still share their machine code.
  int64_t largest_of_small(const std::function<bool(const Weight&)>& is_open, double more_bytes,
                           double bytes) const {
    std::map<int64_t, double> costs;
    for (const Choice& choice : choices_) {
      const int64_t size = choice.weight->tensor.numel();
      if (choice.reason.empty() && is_open(*choice.weight))
        costs[size] += more_bytes * static_cast<double>(size);
    }
    double allowance = kMostGrowthForSmallLayers * bytes;
    int64_t largest = 0;
    for (const auto& [size, cost] : costs) {
      allowance -= cost;
      if (allowance >= 0) largest = size;
    }
    return largest;
  }

  /// Whether it is a product in a network so deep that each layer is allowed less error.
  bool is_held_tight(const Weight& weight) const {
    return weight.has(Role::Matrix) && most_error_of_bytes(weight) < kMostErrorOfBytes;
  }

  static void store_floats(Choice& choice, Precision precision) {
    const at::Tensor values = choice.weight->tensor.to(at::kCPU, at::kFloat).contiguous();
    choice.encoding = encode(values, 0, precision, 0, {});
    if (precision == Precision::BFloat16 || choice.encoding->error <= kMostErrorOfHalves) return;
    choice.encoding = encode(values, 0, Precision::BFloat16, 0, {});
    choice.reason = "out of float16's range";
  }

  double most_error_of_bytes(const Weight& weight) const {
    if (weight.has(Role::Filter) || request_.precision == Precision::Int4) return kMostErrorWithoutBlocks;
    return std::min(kMostErrorOfBytes, kMostErrorOfAllBytes / std::sqrt(choices_.size()));
  }

  void store_codes(Choice& choice) {
    const Weight& weight = *choice.weight;
    const at::Tensor values = weight.tensor.permute(weight.order).to(at::kCPU, at::kFloat).contiguous();
    const at::Tensor importance = importance_of(weight);
    if (const auto found = in_bytes_.find(&weight); found != in_bytes_.end()) choice.reason = found->second;
    choice.encoding = request_.precision == Precision::Int8 || !choice.reason.empty()
                          ? encode_bytes(weight, values, importance, most_error_of_bytes(weight))
                          : encode(values, weight.channel_rank, Precision::Int4,
                                   block_of_nibbles(weight.terms()), importance);
    if (request_.observations == nullptr) return;
    for (const Part& part : weight.parts) {
      for (const Use& use : part.uses) {
        if (use.site->role != Role::Filter) continue;
        if (const char* obstacle = obstacle_to_rounding(weight, part, use)) {
          add_reason(choice, obstacle);
          continue;
        }
        convolutions_.emplace_back(&choice, use.site);
        const bool is_plain = use.site->axis == 1 && weight.sums_terms(part, use) &&
                              part.axes[0] == weight.order[0] && weight.tensor.sizes() == part.lengths &&
                              value_at(*use.site->node, use.site->weight)->node->op == ir::Op::Load;
        if (is_plain)
          choice.shifts[use.site] = shifts_of(values, *choice.encoding, statistics_of(use)->means());
      }
    }
  }

  /// Null unless the use was watched.
  const Statistics* statistics_of(const Use& use) const {
    if (request_.observations == nullptr) return nullptr;
    const auto found = request_.observations->find(use.site);
    return found != request_.observations->end() ? found->second.get() : nullptr;
  }

  /// What each of the weight's terms was multiplied by, or else undefined. Groups of channels count as one.
  at::Tensor mean_squares_of(const Weight& weight, const Part& part, const Use& use) const {
    const Statistics* statistics = statistics_of(use);
    if (statistics == nullptr || !statistics->is_finite() || !weight.sums_terms(part, use)) return {};
    const at::Tensor squares = statistics->mean_squares();
    if (!squares.defined() || squares.numel() % weight.terms() != 0) return {};
    return squares.view({-1, weight.terms()}).mean(0);
  }

  /// Undefined unless each use was seen. Its mean is about 1.
  at::Tensor importance_of(const Weight& weight) const {
    at::Tensor total;
    for (const Part& part : weight.parts) {
      for (const Use& use : part.uses) {
        const at::Tensor squares = mean_squares_of(weight, part, use);
        if (!squares.defined()) return {};
        total = total.defined() ? total.add(squares) : squares;
      }
    }
    const auto mean = total.mean().item<float>();
    return std::isnormal(mean) ? total.div(mean).add(kLeastImportance) : at::Tensor();
  }

  /// Why a convolution's input has no steps, or null.
  const char* obstacle_to_rounding(const Weight& weight, const Part& part, const Use& use) const {
    const Statistics* statistics = statistics_of(use);
    if (statistics == nullptr || !way_from_slot(value_at(*use.site->node, use.site->weight)))
      return "the filters are picked at run time";
    if (!statistics->mean_squares().defined()) return "the calibration did not reach it";
    if (!statistics->is_finite()) return "it was not finite";
    if (statistics->is_all_zeros()) return "it was all zeros";
    const bool is_depthwise =
        !mean_squares_of(weight, part, use).defined() && statistics->mean_squares().numel() > 1;
    return is_depthwise ? "no channels are summed" : nullptr;
  }

  void round_activations() {
    for (const auto& [site, statistics] : *request_.observations) statistics->try_steps(std::nullopt);
    std::vector<Statistics*> inputs;
    inputs.reserve(convolutions_.size());
    for (const auto& [choice, site] : convolutions_) inputs.push_back(request_.observations->at(site).get());
    const std::map<const Statistics*, Steps> steps = choose_steps(inputs, request_.trial);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const auto [choice, site] = convolutions_[index];
      if (const auto found = steps.find(inputs[index]); found != steps.end()) {
        choice->steps[site] = found->second;
      } else {
        add_reason(*choice, "rounding it changes too much");
      }
    }
  }

  const Request& request_;
  std::vector<Choice> choices_;
  /// Of all weights.
  double elements_ = 0;
  std::map<const Weight*, const char*> in_bytes_;
  /// Those whose inputs may be rounded.
  std::vector<std::pair<Choice*, const Site*>> convolutions_;
};

}  // namespace

std::vector<Choice> plan(const std::vector<Weight>& weights, const Request& request) {
  return Planner(weights, request).run();
}

}  // namespace rushlight::quantizing
