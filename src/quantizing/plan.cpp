#include "quantizing/plan.h"

#include <algorithm>
#include <numeric>

namespace rushlight::quantizing {
namespace {

/// In 8 bits, a weight takes the largest blocks that bring its error under this.
constexpr double kMostErrorOfBytes = 0.012;
constexpr double kMostErrorOfFilters = 0.03;
/// A scale would add too much to fewer nibbles.
constexpr int64_t kSmallestBlock = 16;

int64_t block_of_nibbles(int64_t terms) {
  if (terms % 32 == 0) return 32;
  for (const int64_t block : {48, 16}) {
    if (terms % block == 0) return block;
  }
  for (int64_t block = 24; block <= 64; block += 2) {
    if (terms % block == 0) return block;
  }
  return terms < 64 ? terms + terms % 2 : 32;
}

}  // namespace

std::vector<Choice> plan(const freezing::Snapshot& /*snapshot*/, const std::vector<Weight>& weights,
                         const Request& request) {
  std::vector<Choice> choices;
  for (const Weight& weight : weights) {
    request.progress(choices.size());
    Choice& choice = choices.emplace_back(Choice{&weight});
    if (request.keeps(weight) || !weight.is_constant) continue;
    const bool is_integer = request.precision >= Precision::Int8;
    const at::Tensor values = (is_integer ? weight.tensor.permute(weight.order) : weight.tensor)
                                  .to(at::kCPU, at::kFloat)
                                  .contiguous();
    const bool is_tied = weight.has(Role::Table) && weight.has(Role::Matrix);
    if (!is_integer) {
      choice.encoding = encode(values, 0, request.precision, 0, {});
    } else if (request.precision == Precision::Int4 && weight.terms() >= kSmallestBlock && !is_tied) {
      choice.encoding =
          encode(values, weight.channel_rank, Precision::Int4, block_of_nibbles(weight.terms()), {});
    } else {
      for (const int64_t block : {0, 128, 64, 32}) {
        if (block > 0 && weight.terms() % block != 0) continue;
        choice.encoding = encode(values, weight.channel_rank, Precision::Int8, block, {});
        if (choice.encoding->error < (weight.has(Role::Filter) ? kMostErrorOfFilters : kMostErrorOfBytes))
          break;
      }
    }
    for (const Part& part : weight.parts) {
      for (const Use& use : part.uses) {
        if (!is_integer || request.observations == nullptr || !request.observations->contains(use.site))
          continue;
        if (const auto steps = request.observations->at(use.site)->best_steps())
          choice.steps[use.site] = *steps;
      }
    }
  }
  return choices;
}

}  // namespace rushlight::quantizing
