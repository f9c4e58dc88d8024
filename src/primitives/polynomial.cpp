#include "primitives/polynomial.h"

#include <algorithm>

namespace rushlight::primitives {

Polynomial Polynomial::variable(int id) {
  Polynomial result;
  result.add({id}, 1);
  return result;
}

std::optional<int64_t> Polynomial::constant() const {
  if (terms_.empty()) return 0;
  if (terms_.size() == 1 && terms_.begin()->first.empty()) return terms_.begin()->second;
  return std::nullopt;
}

bool Polynomial::is_small() const {
  constexpr size_t kMostTerms = 8;
  constexpr size_t kHighestDegree = 8;
  return terms_.size() <= kMostTerms &&
         std::ranges::all_of(terms_, [](const auto& term) { return term.first.size() <= kHighestDegree; });
}

bool Polynomial::mentions(int id) const {
  return std::ranges::any_of(terms_,
                             [&](const auto& term) { return std::ranges::binary_search(term.first, id); });
}

Polynomial Polynomial::coefficient(int id) const {
  Polynomial result;
  for (const auto& [monomial, factor] : terms_) {
    if (!std::ranges::binary_search(monomial, id)) continue;
    Monomial rest = monomial;
    std::erase(rest, id);
    result.add(std::move(rest), factor);
  }
  return result;
}

Polynomial Polynomial::without(int id) const {
  Polynomial result = *this;
  std::erase_if(result.terms_, [&](const auto& term) { return std::ranges::binary_search(term.first, id); });
  return result;
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  Polynomial result;
  result.terms_.reserve(terms_.size() + other.terms_.size());
  result.terms_ = terms_;
  for (const auto& [monomial, factor] : other.terms_) result.add(monomial, factor);
  return result;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  Polynomial result;
  for (const auto& [left, a] : terms_) {
    for (const auto& [right, b] : other.terms_) {
      Monomial product(left.size() + right.size());
      std::ranges::merge(left, right, product.begin());
      result.add(std::move(product),
                 static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b)));
    }
  }
  return result;
}

void Polynomial::add(Monomial monomial, int64_t factor) {
  if (factor == 0) return;
  const auto term = std::ranges::lower_bound(terms_, monomial, {}, &Terms::value_type::first);
  if (term == terms_.end() || term->first != monomial) {
    terms_.emplace(term, std::move(monomial), factor);
    return;
  }
  term->second = static_cast<int64_t>(static_cast<uint64_t>(term->second) + static_cast<uint64_t>(factor));
  if (term->second == 0) terms_.erase(term);
}

}  // namespace rushlight::primitives
