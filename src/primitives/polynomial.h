#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace rushlight::primitives {

/// An int64 expression in normal form, so that equal sizes and indices compare equal. Its variables
/// are numbers whose meaning is the user's. Like the ints that it stands for, it wraps around.
class Polynomial {
 public:
  /// Sorted, with a variable repeated for each power.
  using Monomial = std::vector<int>;
  /// Sorted by monomial, each with a factor that is not 0.
  using Terms = std::vector<std::pair<Monomial, int64_t>>;

  Polynomial(int64_t constant = 0) { add({}, constant); }  // NOLINT(*-explicit-*)
  static Polynomial variable(int id);

  const Terms& terms() const { return terms_; }
  std::optional<int64_t> constant() const;
  /// Few enough terms, of a low enough degree, to be worth keeping in this form.
  bool is_small() const;
  bool mentions(int id) const;
  /// For a variable of degree one: what it is multiplied by, and the terms without it.
  Polynomial coefficient(int id) const;
  Polynomial without(int id) const;
  Polynomial with(int id, const Polynomial& value) const {
    return mentions(id) ? without(id) + coefficient(id) * value : *this;
  }
  /// The term that has no variable.
  int64_t constant_term() const { return !terms_.empty() && terms_[0].first.empty() ? terms_[0].second : 0; }

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const { return *this + other * -1; }
  Polynomial operator*(const Polynomial& other) const;
  auto operator<=>(const Polynomial&) const = default;

 private:
  void add(Monomial monomial, int64_t factor);

  Terms terms_;
};

}  // namespace rushlight::primitives
