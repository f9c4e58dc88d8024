#include "operators/describe.h"

#include <span>
#include <string_view>

#include "operators/table.h"
#include "operators/words.h"

namespace rushlight::operators {
namespace {

/// `values` lists the enum in its order.
template <class Fact>
std::string spell(Fact fact, std::string_view values) {
  return std::string(words_of(values).at(static_cast<size_t>(fact)));
}

std::string spell_traits(uint32_t traits) {
  constexpr std::string_view kNames =
      "HiddenEffects UpdatesInTraining ReachesOthers CallsBack Uninitialized FirstMayBeNone RestMayBeNone "
      "Folds LinearLayer NewVariable Kinked ConstantStatistics SavesMoreByForm FusedInPlace "
      "ListTakesCpuScalars TargetsOnHost NumbersAsTensors HidesScalarOverload OldAlpha OldValue OldBeta";
  std::string text;
  for (size_t bit = 0; traits != 0; ++bit, traits >>= 1U) {
    if ((traits & 1U) != 0) text += (text.empty() ? "" : " ") + spell(bit, kNames);
  }
  return text;
}

std::vector<Description> describe(std::span<const Row> rows) {
  std::vector<Description> all;
  for (const Row& row : rows) {
    all.push_back({
        {"names", std::string(row.names)},
        {"family",
         spell(row.family, "Other Pointwise Reduction Product Algebra Signal View Copy Factory Query")},
        {"result", spell(row.result, "Unknown New View First Sizes Kind")},
        {"layout", spell(row.layout, "Unknown Follows Contiguous")},
        {"saves", spell(row.saves, "InputsAndResult Inputs Result Others OthersAndDivisor NoFloats")},
        {"placement", spell(row.placement, "Inputs Apart SecondArgument OwnName Default")},
        {"autocast", spell(row.autocast, "Unknown Nothing Widens Narrows")},
        {"batching", spell(row.batching, "Unknown Same SameButForTies SameForSharedTable")},
        {"fusion", spell(row.fusion, "None Free Computes BeatsLibrary")},
        {"traits", spell_traits(row.traits)},
    });
  }
  return all;
}

}  // namespace

std::vector<Description> describe_operators() { return describe(operator_rows()); }
std::vector<Description> describe_attributes() { return describe(attribute_rows()); }

}  // namespace rushlight::operators
