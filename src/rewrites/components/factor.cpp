// The sums come from a large constant that has been contracted with a few small tensors, and so have
// thousands of terms in a few dozen factors. Each is written as a sum of products of two shorter sums: an
// *outer* one in the factors from some of those tensors, and an *inner* one in the rest. Inner sums that
// differ only by a scale are computed once. Every way to choose the outer tensors is tried.

#include "rewrites/components/factor.h"

#include <cmath>

#include "rewrites/components/constants.h"

namespace rushlight::primitives::components {
namespace {

constexpr size_t kMostOrigins = 5;
/// More would not stay in the caches.
constexpr size_t kMostJoinedWeights = 1000;
/// Of storing a value and loading it again, in multiply-adds.
constexpr int64_t kStoring = 2;

/// Equal for sums that differ only by a scale, and by the rounding of doubles.
using Key = std::vector<int64_t>;

/// Divides by the largest scale, and gives that.
double normalize(std::span<double> scales, Key& key) {
  constexpr int kBits = 48;
  const double largest = *std::ranges::max_element(scales, {}, [](double scale) { return std::abs(scale); });
  for (double& scale : scales) {
    scale /= largest;
    int exponent = 0;
    key.push_back(std::llround(std::ldexp(std::frexp(scale, &exponent), kBits)));
    key.push_back(exponent);
  }
  return largest;
}

/// The same for every row, or for every channel.
bool is_stretched(const Node* factor) {
  if (factor->prim != Prim::View) return factor->rank() == 0;
  for (int k = 0; k < factor->rank(); ++k) {
    if (!uses_dimension(map_of(*factor), k)) return true;
  }
  return factor->rank() == 0;
}

bool is_weight(const Node* factor) {
  return factor->rank() == 0 || (factor->prim == Prim::View && !uses_dimension(map_of(*factor), 0));
}

/// The factors that pass a test, and the others.
template <class Test>
std::pair<Nodes, Nodes> divided(const Nodes& factors, const Test& test) {
  std::pair<Nodes, Nodes> halves;
  for (Node* one : factors) (test(one) ? halves.first : halves.second).push_back(one);
  return halves;
}

class Factoring {
 public:
  Factoring(Algebra& algebra, std::vector<Sum> sums, Element element, bool joins_weights)
      : algebra_(algebra), sums_(std::move(sums)), element_(element) {
    if (joins_weights) join_weights();
    add_up_twins();
    number_origins();
    best_ = plan_for(0);
    for (unsigned outer = 1; outer + 1 < 1U << origin_count_; ++outer) {
      if (Plan other = plan_for(outer); other.cost < best_.cost) best_ = std::move(other);
    }
  }

  int64_t cost() const { return joining_cost_ + best_.cost; }

  Nodes compute() {
    Nodes inner(best_.inner.size());
    Nodes results;
    for (const std::map<size_t, Sum>& products : best_.outer) {
      Node* total = nullptr;
      for (const auto& [place, outer] : products) {
        if (inner[place] == nullptr) inner[place] = compute(best_.inner[place]);
        total = algebra_.multiply_add(compute(outer), inner[place], total);
      }
      results.push_back(total != nullptr ? total : number(0));
    }
    return results;
  }

 private:
  struct Plan {
    std::vector<Sum> inner;
    /// For each result, what each inner sum is multiplied by.
    std::vector<std::map<size_t, Sum>> outer;
    int64_t cost = 0;
  };

  Node* number(double value) { return algebra_.b.cast(algebra_.b.real(value), element_); }

  Node* compute(const Sum& sum) {
    Node* total = nullptr;
    // The first term is free if it has no scale, and the others have their last factor in that scale's place.
    for (const bool is_plain : {true, false}) {
      for (const Term& term : sum) {
        if ((term.scale == 1) != is_plain) continue;
        Node* product = number(1);
        Node* last = number(term.scale);
        for (Node* one : term.factors)
          product = algebra_.multiply(product, is_plain ? std::exchange(last, one) : one);
        total = algebra_.multiply_add(last, product, total);
      }
    }
    return total;
  }

  /// Takes each scale into the factors that are the same for every row, which is then done only once.
  void join_weights() {
    for (Sum& sum : sums_) {
      std::map<Nodes, Sum, ByIds> by_rest;
      for (const Term& term : sum) {
        auto [weights, rest] = divided(term.factors, is_weight);
        by_rest[rest].push_back({std::move(weights), term.scale});
      }
      sum.clear();
      for (const auto& [rest, weights] : by_rest) {
        if (weights.size() == 1 && weights[0].factors.empty()) {
          sum.push_back({rest, weights[0].scale});
        } else {
          origins_[sum.emplace_back(Term{rest}).factors.emplace_back(compute(weights))] = 0;
        }
      }
    }
  }

  /// Products of stretched factors that only ever come in one proportion become one factor. So a weight that
  /// is picked by a sum over the chemical elements is picked once, and not for each term.
  void add_up_twins() {
    struct Column {
      Key rows;
      std::vector<double> scales;
    };
    std::vector<std::pair<size_t, Nodes>> rows;
    std::map<Nodes, Column, ByIds> columns;
    for (size_t i = 0; i < sums_.size(); ++i) {
      std::map<Nodes, Sum, ByIds> by_rest;
      Sum plain;
      for (const Term& term : sums_[i]) {
        auto [stretched, rest] = divided(term.factors, is_stretched);
        (stretched.empty() ? plain : by_rest[rest])
            .push_back({stretched.empty() ? rest : stretched, term.scale});
      }
      sums_[i] = std::move(plain);
      for (const auto& [rest, terms] : by_rest) {
        for (const Term& term : terms) {
          columns[term.factors].rows.push_back(std::ssize(rows));
          columns[term.factors].scales.push_back(term.scale);
        }
        rows.emplace_back(i, rest);
      }
    }
    std::map<Key, std::pair<const Column*, Sum>> twins;
    for (auto& [factors, column] : columns) {
      Key key = column.rows;
      const double scale = normalize(column.scales, key);
      auto& [model, sum] = twins[key];
      model = &column;
      sum.push_back({factors, scale});
    }
    for (auto& [key, group] : twins) {
      auto& [model, sum] = group;
      const double scale = sum[0].scale;
      for (Term& term : sum) term.scale /= scale;
      Nodes joined = sum[0].factors;
      if (sum.size() > 1 || std::ssize(model->rows) > kStoring) {
        joining_cost_ += std::ssize(sum) + kStoring;
        joined = {compute(sum)};
        origins_[joined[0]] = 0;
      }
      for (size_t k = 0; k < model->rows.size(); ++k) {
        const auto& [i, rest] = rows[model->rows[k]];
        Term& term = sums_[i].emplace_back(Term{rest, model->scales[k] * scale});
        term.factors.insert(term.factors.end(), joined.begin(), joined.end());
      }
    }
    for (Sum& sum : sums_) sum = collected(std::move(sum));
  }

  /// The tensors that give the fewest factors count as one with what has been joined.
  void number_origins() {
    std::map<int, int64_t> uses;
    for (const Sum& sum : sums_) {
      for (const Term& term : sum) {
        for (const Node* one : term.factors) uses[algebra_.origin_of(one)] += origins_.contains(one) ? 0 : 1;
      }
    }
    std::vector<std::pair<int64_t, int>> order;
    for (const auto& [origin, count] : uses) {
      if (count > 0) order.emplace_back(-count, origin);
    }
    std::ranges::sort(order);
    order.resize(std::min(order.size(), kMostOrigins - 1));
    origin_count_ = order.size() + 1;
    for (const Sum& sum : sums_) {
      for (const Term& term : sum) {
        for (const Node* one : term.factors) {
          const auto found =
              std::ranges::find(order, algebra_.origin_of(one), &std::pair<int64_t, int>::second);
          origins_.try_emplace(one, found != order.end() ? found - order.begin() + 1 : 0);
        }
      }
    }
  }

  /// `outer` has a bit for each origin.
  Plan plan_for(unsigned outer) const {
    Plan plan;
    std::map<Key, size_t> places;
    std::set<Nodes> products;
    const auto count = [&](const Term& term) {
      ++plan.cost;
      Nodes start = term.factors;
      if (term.scale == 1 && !start.empty()) start.pop_back();
      for (; start.size() > 1 && products.insert(start).second; start.pop_back()) plan.cost += 1 + kStoring;
    };
    for (const Sum& sum : sums_) {
      std::map<Nodes, Sum, ByIds> by_outer;
      for (const Term& term : sum) {
        auto [front, rest] =
            divided(term.factors, [&](Node* one) { return (outer >> origins_.at(one) & 1) != 0; });
        by_outer[front].push_back({std::move(rest), term.scale});
      }
      std::map<size_t, Sum>& outers = plan.outer.emplace_back();
      for (auto& [front, inner] : by_outer) {
        inner = collected(std::move(inner));
        Key key;
        std::vector<double> scales;
        for (const Term& term : inner) {
          key.push_back(std::ssize(term.factors));
          for (const Node* one : term.factors) key.push_back(one->id);
          scales.push_back(term.scale);
        }
        key.push_back(-1);
        const double scale = normalize(scales, key);
        const auto [place, is_new] = places.try_emplace(std::move(key), plan.inner.size());
        count(outers[place->second].emplace_back(Term{front, scale}));
        if (!is_new) {
          plan.cost += inner.size() > 1 ? kStoring : 0;
          continue;
        }
        for (size_t i = 0; i < inner.size(); ++i) inner[i].scale = scales[i];
        std::ranges::for_each(inner, count);
        plan.inner.push_back(std::move(inner));
      }
    }
    return plan;
  }

  Algebra& algebra_;
  std::vector<Sum> sums_;
  const Element element_;
  std::unordered_map<const Node*, size_t> origins_;
  size_t origin_count_ = 0;
  int64_t joining_cost_ = 0;
  Plan best_;
};

}  // namespace

Nodes factor(Algebra& algebra, std::vector<Sum> sums, Element element) {
  size_t terms = 0;
  for (const Sum& sum : sums) terms += sum.size();
  Factoring plain(algebra, sums, element, false);
  if (terms > kMostJoinedWeights) return plain.compute();
  Factoring joined(algebra, std::move(sums), element, true);
  return (joined.cost() < plain.cost() ? joined : plain).compute();
}

}  // namespace rushlight::primitives::components
