#include "lowering/merged_size.h"

namespace rushlight::lowering {
namespace {

/// Whether `a <= b` shows in how they are written. A guard covers ints that are negative.
bool is_at_most(Builder& builder, Node* a, Node* b) {
  if (b->prim == Prim::Max &&
      (is_at_most(builder, a, b->operands[0]) || is_at_most(builder, a, b->operands[1])))
    return true;
  const Polynomial gap = b->polynomial - a->polynomial;
  if (const auto constant = gap.constant()) return *constant >= 0;
  // A size that is a symbol is at least 2.
  const auto fits = [&](const auto& term) {
    return term.second > 0 || (term.first.empty() && term.second >= -2);
  };
  return std::ranges::all_of(gap.terms(), fits) && builder.decide(builder.le(a, b));
}

Node* greater_of(Builder& builder, Node* a, Node* b) {
  if (a == nullptr || is_at_most(builder, a, b)) return b;
  return is_at_most(builder, b, a) ? a : builder.max(a, b);
}

/// Or `most`, if that is lower.
int least_of(Builder& b, Node* size, int most) {
  if (!size->invariant) return static_cast<int>(std::min<int64_t>(b.least_of_size(size), most));
  while (most > 0 && !b.decide(b.le(b.integer(most), size))) --most;
  return most;
}

}  // namespace

bool MergedSize::absorb(Builder& b, int edge, Node* size, bool is_lenient) {
  history_.resize(edge);
  history_.push_back(size);
  if (first_ == nullptr) first_ = size;
  if (!varies_) {
    // A size that varies serves equal ones too, so it needs no guard.
    const bool are_known =
        size->invariant && first_->invariant && (!is_lenient || size->hint == first_->hint);
    if (are_known ? b.decide(b.eq(size, first_)) : size == first_ && b.visible(size)) return false;
    varies_ = true;
    start_ = bound_of(first_);
    least_ = least_of(b, first_, least_);
  }
  least_ = least_of(b, size, least_);
  if (parameter == nullptr) {
    limit_ = start_ = greater_of(b, start_, bound_of(size));
  } else if (!is_at_most(b, bound_of(size), limit_)) {
    excess_ = greater_of(b, excess_, b.sub(bound_of(size), limit_));
  }
  return true;
}

std::optional<int64_t> MergedSize::lead_over(const MergedSize& other) const {
  const std::optional<int64_t> lead = (limit_->polynomial - other.limit_->polynomial).constant();
  const auto leads = [&](const Node* one, const Node* its) {
    return one == nullptr || its == nullptr ? one == its && lead == 0
                                            : (one->polynomial - its->polynomial).constant() == lead;
  };
  return lead && std::ranges::equal(history_, other.history_, leads) ? lead : std::nullopt;
}

void MergedSize::allow_growth(Tracer& tracer, Node* turns) {
  Builder& b = tracer.builder;
  Node* excess = std::exchange(excess_, nullptr);
  if (excess == nullptr || capacity_ != nullptr) return;
  excess = greater_of(b, b.integer(1), excess);
  if (growth_ != nullptr && is_at_most(b, excess, growth_)) return;
  // Growth that itself grows with the limit has no simple bound.
  if (growth_ != nullptr || turns == nullptr) turns = capacity_ = tracer.find_capacity();
  if (growth_ == nullptr) growth_ = excess;
  limit_ = b.add(start_, b.mul(growth_, turns));
  b.check(b.le(start_, limit_), Status::OutOfMemory);
}

}  // namespace rushlight::lowering
