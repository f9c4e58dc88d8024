#include "quantizing/plan.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "ir/spelling.h"

namespace rushlight::quantizing {
namespace {

/// A scale would add too much to fewer nibbles, or to a shorter row of a table.
constexpr int64_t kSmallestBlock = 16;
/// A tensor that is only indexed may hold anything, so it must be this much of all weights to be touched.
constexpr double kLeastShareOfIndexed = 0.01;
/// In 8 bits, a weight takes the largest blocks that bring its error under this.
constexpr double kMostErrorOfBytes = 0.012;
constexpr double kMostErrorOfFilters = 0.03;
/// What bfloat16 may have. float16 has more only if the numbers leave its range.
constexpr double kMostErrorOfHalves = 0x1p-8;
/// A convolution's input takes the first of these bits whose error is no more than stands beside them. With
/// 7, no sum of two products leaves 16 bits, which AVX2 needs to be fast. With 13 a sum of 2048 fits in 32.
constexpr std::pair<int, double> kWidths[] = {{7, 0.03}, {8, 0.04}, {13, 0.04}};
/// In 4 bits, weights are given 8 only while all of them stay under this share of their size in float32.
constexpr double kMostShareOfNibbles = 0.2;
/// A column whose activations were never seen to matter counts for this much of an average one.
constexpr double kLeastImportance = 0.02;

int64_t block_of_nibbles(int64_t terms) {
  for (const int64_t block : {32, 48, 16}) {
    if (terms % block == 0) return block;
  }
  for (int64_t block = 24; block <= 64; block += 2) {
    if (terms % block == 0) return block;
  }
  return terms < 64 ? terms + terms % 2 : 32;
}

/// The largest first. 0 stands for a whole channel.
Encoding encode_bytes(const Weight& weight, const at::Tensor& values, const at::Tensor& importance) {
  const double most_error = weight.has(Role::Filter) ? kMostErrorOfFilters : kMostErrorOfBytes;
  Encoding made = encode(values, weight.channel_rank, Precision::Int8, 0, importance);
  for (const int64_t block : {128, 64, 32}) {
    if (made.error > most_error && block < weight.terms() && weight.terms() % block == 0)
      made = encode(values, weight.channel_rank, Precision::Int8, block, importance);
  }
  return made;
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
    for (size_t done = 0; done < choices_.size(); ++done) {
      request_.progress(done);
      Choice& choice = choices_[done];
      if (!choice.reason.empty()) continue;
      if (request_.precision < Precision::Int8) {
        store_floats(choice);
      } else {
        store_codes(choice);
      }
    }
    return std::move(choices_);
  }

 private:
  std::string reason_to_stay(const Weight& weight) const {
    const at::Tensor& tensor = weight.tensor;
    if (request_.keeps(weight)) return "named in keep";
    if (!weight.is_constant) return "the program may change it or hand it out";
    if (tensor.is_meta())
      throw std::invalid_argument("'" + ir::printable(weight.name) +
                                  "' is on the meta device, and has no numbers");
    if (tensor.element_size() <= (request_.precision < Precision::Int8 ? 2 : 1)) return "narrow already";
    if (tensor.dim() < 2) return "a vector";
    if (!weight.has(Role::Matrix) && !weight.has(Role::Filter)) {
      const bool is_small = static_cast<double>(tensor.numel()) < kLeastShareOfIndexed * elements_;
      if (weight.terms() < kSmallestBlock || (is_small && !weight.has(Role::Table))) return "a small table";
    }
    // A NaN comes through both.
    const auto [least, most] = tensor.aminmax();
    const double largest = std::numeric_limits<c10::BFloat16>::max() / 2;
    if (!(least.item<double>() > -largest && most.item<double>() < largest))
      return "it has infinite numbers or NaN";
    return "";
  }

  /// Which weights have 8 bits where 4 were asked for.
  void pick_bytes() {
    constexpr double kBytesOfNibble = 4.5 / 8;
    double room = (kMostShareOfNibbles * sizeof(float) - kBytesOfNibble) * elements_;
    const auto offer = [&](const char* reason, bool is_needed, const auto& applies) {
      for (const Choice& choice : choices_) {
        const Weight& weight = *choice.weight;
        const double cost = (1 - kBytesOfNibble) * static_cast<double>(weight.tensor.numel());
        if (!choice.reason.empty() || !applies(weight) || (cost > room && !is_needed)) continue;
        if (in_bytes_.try_emplace(&weight, reason).second) room -= cost;
      }
    };
    offer("too few terms for a block", true, [](const Weight& one) { return one.terms() < kSmallestBlock; });
    // Its error goes straight into the results, and into each lookup too.
    offer("a tied table", false,
          [](const Weight& one) { return one.has(Role::Matrix) && one.has(Role::Table); });
  }

  void store_floats(Choice& choice) const {
    const at::Tensor values = choice.weight->tensor.to(at::kCPU, at::kFloat).contiguous();
    choice.encoding = encode(values, 0, request_.precision, 0, {});
    if (request_.precision == Precision::BFloat16 || choice.encoding->error <= kMostErrorOfHalves) return;
    choice.encoding = encode(values, 0, Precision::BFloat16, 0, {});
    choice.reason = "out of float16's range";
  }

  void store_codes(Choice& choice) const {
    const Weight& weight = *choice.weight;
    const at::Tensor values = weight.tensor.permute(weight.order).to(at::kCPU, at::kFloat).contiguous();
    const at::Tensor importance = importance_of(weight);
    if (const auto found = in_bytes_.find(&weight); found != in_bytes_.end()) choice.reason = found->second;
    choice.encoding = request_.precision == Precision::Int8 || !choice.reason.empty()
                          ? encode_bytes(weight, values, importance)
                          : encode(values, weight.channel_rank, Precision::Int4,
                                   block_of_nibbles(weight.terms()), importance);
    if (request_.observations == nullptr) return;
    for (const Part& part : weight.parts) {
      for (const Use& use : part.uses) {
        if (use.site->role != Role::Filter) continue;
        const std::string why_not = round_activations(choice, part, use, values);
        if (!why_not.empty() && choice.reason.find(why_not) == std::string::npos)
          choice.reason += (choice.reason.empty() ? "input in floats: " : "; input in floats: ") + why_not;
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

  /// Gives a convolution its steps, or says why it has none.
  std::string round_activations(Choice& choice, const Part& part, const Use& use,
                                const at::Tensor& values) const {
    const Statistics* statistics = statistics_of(use);
    if (statistics == nullptr || !way_from_slot(value_at(*use.site->node, use.site->weight)))
      return "the filters are picked at run time";
    if (!statistics->mean_squares().defined()) return "the calibration did not reach it";
    if (!statistics->is_finite()) return "it was not finite";
    if (statistics->is_all_zeros()) return "it was all zeros";
    const at::Tensor squares = mean_squares_of(*choice.weight, part, use);
    if (!squares.defined() && statistics->mean_squares().numel() > 1) return "no channels are summed";
    const at::Tensor gains = values.view({-1, values.size(-1)}).square().sum(0).to(at::kDouble);
    Steps steps;
    for (const auto& [bits, most_error] : kWidths) {
      if (bits < 8 && statistics->has_negatives()) continue;
      steps = statistics->best_steps(bits);
      if (squares.defined()) {
        // A few large channels can hide that the others are lost, which large weights then show.
        const auto noise = gains.mul(squares.clamp_max(steps.step * steps.step / 12)).sum().item<double>();
        const auto signal = gains.mul(squares).sum().item<double>();
        if (signal > 0) steps.error = std::max(steps.error, std::sqrt(noise / signal));
      }
      if (steps.error > most_error) continue;
      choice.steps[use.site] = steps;
      return "";
    }
    return "rounding would change it by " + std::to_string(std::lround(100 * steps.error)) + "%";
  }

  const Request& request_;
  std::vector<Choice> choices_;
  /// Of all weights.
  double elements_ = 0;
  std::map<const Weight*, const char*> in_bytes_;
};

}  // namespace

std::vector<Choice> plan(const std::vector<Weight>& weights, const Request& request) {
  return Planner(weights, request).run();
}

}  // namespace rushlight::quantizing
