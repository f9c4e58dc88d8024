#include "operators/table.h"

#include <stdexcept>
#include <string>
#include <unordered_map>

#include "operators/families.h"
#include "operators/words.h"

namespace rushlight::operators {
namespace {

constexpr Row named(std::string_view names, Row facts) {
  facts.names = names;
  return facts;
}

// A row is one of these. rows/pointwise.def describes the last two.
//   INTERPRETED(names, facts)   It always runs on libtorch's kernels.
//   FUSED(names, facts)         lowering/rules has a rule under its first name.
#define INTERPRETED(names, facts) named(names, (facts) | Fusion::None),
#define FUSED(names, facts) named(names, facts),
#define FORMULA(names, facts, ...) named(names, facts),
#define FORMULA_AND_DERIVATIVE(names, facts, ...) named(names, facts),

constexpr Row kOperators[] = {
#include "operators/rows/algebra.def"
#include "operators/rows/copies.def"
#include "operators/rows/factories.def"
#include "operators/rows/library.def"
#include "operators/rows/pointwise.def"
#include "operators/rows/products.def"
#include "operators/rows/quantized.def"
#include "operators/rows/random.def"
#include "operators/rows/reductions.def"
#include "operators/rows/selections.def"
#include "operators/rows/signals.def"
#include "operators/rows/training.def"
#include "operators/rows/views.def"
};

#define ATTRIBUTE(names, facts) named(names, facts),
constexpr Row kAttributes[] = {
#include "operators/rows/attributes.def"
};

class Index {
 public:
  explicit Index(std::span<const Row> rows) {
    for (const Row& row : rows) {
      for (const std::string_view name : words_of(row.names)) {
        if (!rows_.emplace(name, &row).second) throw std::logic_error(std::string(name) + " has two rows");
      }
    }
  }

  const Row* find(std::string_view name) const {
    const auto found = rows_.find(name);
    return found != rows_.end() ? found->second : nullptr;
  }

 private:
  std::unordered_map<std::string_view, const Row*> rows_;
};

/// "add" for "add_", and "__and__" for "__iand__".
std::string plain_name(std::string_view in_place) {
  return in_place.starts_with("__i") ? "__" + std::string(in_place.substr(3))
                                     : std::string(in_place.substr(0, in_place.size() - 1));
}

Row changing_first(Row row) {
  row.result = row.has(kReachesOthers) ? Result::Unknown : Result::First;
  row.autocast = Autocast::Unknown;
  row.batching = Batching::Unknown;
  row.traits &= ~(kFolds | kNewVariable);
  if (row.placement == Placement::Default) row.placement = Placement::Inputs;
  return row;
}

}  // namespace

Row row_of(std::string_view name) {
  // Never destroyed, since the thread that builds kernels may outlive the statics.
  static const Index& index = *new Index(kOperators);
  if (const Row* own = index.find(name)) return is_in_place(name) ? changing_first(*own) : *own;
  const Row* plain = is_in_place(name) ? index.find(plain_name(name)) : nullptr;
  if (plain == nullptr) return kBarrier;
  return changing_first(plain->has(kFusedInPlace) ? *plain : *plain | Fusion::None);
}

Row row_of_qualified(std::string_view name) { return row_of(aten_name(name)); }

Row row_of(const ir::Node& node) {
  if (node.op == ir::Op::Operator) return row_of_qualified(node.operator_name);
  static const Index& attributes = *new Index(kAttributes);
  const Row* row = node.op == ir::Op::GetAttr ? attributes.find(node.get("name").text) : nullptr;
  return row != nullptr ? *row : kBarrier;
}

std::string_view aten_name(std::string_view qualified) {
  constexpr std::string_view kAten = "aten::";
  if (qualified.starts_with("rushlight::")) return qualified;
  return qualified.starts_with(kAten) ? qualified.substr(kAten.size()) : std::string_view();
}

bool is_in_place(std::string_view name) {
  name.remove_prefix(name.rfind(':') + 1);
  return name.ends_with("__") ? name.starts_with("__i") : name.ends_with('_');
}

std::span<const Row> operator_rows() { return kOperators; }
std::span<const Row> attribute_rows() { return kAttributes; }

}  // namespace rushlight::operators
