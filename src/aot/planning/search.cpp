#include "aot/planning/search.h"

#include <cmath>
#include <numeric>
#include <random>

#include "aot/planning/messages.h"
#include "ir/literal.h"

namespace rushlight::aot {
namespace {

using primitives::Node;
using primitives::Prim;
using Sort = Symbol::Sort;

/// Each size up to this is tried, and then the powers of two.
constexpr Word kLongestRun = 160;
constexpr Word kGreatestTried = Word{1} << 20;
/// Code is limited to so many variants, and to so many primitives or times the first variant's.
constexpr int kMostVariants = 128;
constexpr int kMostVolume = 40'000;
constexpr int kMostVolumes = 10;
/// Of those, empty arguments get only a few.
constexpr int kMostEmptyVariants = 8;
constexpr int kMostEmptyVolume = 3000;
/// One symbol may make so many variants. A size with a low bound may have one for each value.
constexpr int kMostValues = 12;
constexpr int64_t kLowBound = 48;
constexpr int kMostFailures = 24;
constexpr int kMostSamples = 1200;
constexpr size_t kMostLowerings = 1500;

double real_of(Word word) { return std::bit_cast<double>(word); }

/// The constants and the examples that the guards compare.
std::vector<Word> values_in(std::span<Node* const> guards, bool are_floats) {
  std::vector<Word> values;
  std::set<const Node*> seen;
  const std::function<void(const Node*)> visit = [&](const Node* node) {
    if (!seen.insert(node).second) return;
    if (node->element != Element::Bool && is_float(node->element) == are_floats) values.push_back(node->hint);
    std::ranges::for_each(node->operands, visit);
  };
  std::for_each(guards.rbegin(), guards.rend(), visit);
  return values;
}

bool mentions(const Node& guard, const Lowered& one, int symbol) {
  std::set<const Node*> seen;
  const std::function<bool(const Node*)> visit = [&](const Node* node) {
    if (node->prim != Prim::Argument)
      return seen.insert(node).second && std::ranges::any_of(node->operands, visit);
    const auto found = one.symbols_by_word.find(node->as<primitives::payload::InWord>().word);
    return found != one.symbols_by_word.end() && found->second == symbol;
  };
  return visit(&guard);
}

/// What to try for a symbol, the likeliest first.
std::vector<Word> values_for(const Symbol& symbol, Word now, std::span<Node* const> guards) {
  if (symbol.sort == Sort::Bool) return {0, 1};
  std::vector<Word> values;
  if (symbol.sort == Sort::Float) {
    std::vector<double> reals = {1, 0.5, 2, 0.25, 0.1, 0.01, 1e-4, 10, 1000, 0, -1, -0.5, -1000};
    for (const Word word : values_in(guards, true)) {
      const double real = real_of(word);
      if (std::abs(real) < 1e9)
        reals.insert(reals.end(), {real, std::nextafter(real, INFINITY), std::nextafter(real, -INFINITY)});
    }
    for (const double real : reals) values.push_back(primitives::to_word(real));
    return values;
  }
  if (symbol.sort == Sort::Capacity) {
    for (Word value = 2; !symbol.bound && value <= kGreatestTried; value *= 2) values.push_back(value);
    return values;
  }
  const Word most = symbol.bound.value_or(kGreatestTried);
  if (symbol.sort == Sort::Int || symbol.is_state) values = {1, 0, -1, 2, -2, 3, -3, -4};
  for (Word value = 1; value <= kLongestRun; ++value) values.push_back(value);
  for (const Word value : values_in(guards, false)) {
    if (value > -kGreatestTried && value < kGreatestTried)
      values.insert(values.end(), {value, value + 1, value - 1, 2 * value, 3 * value});
  }
  for (Word step = 1; step <= kMostValues && now > -kGreatestTried && now < most; ++step)
    values.insert(values.end(), {now - step, now + step});
  for (Word value = 2; value <= most; value *= 2) values.insert(values.end(), {value, value - 1});
  values.insert(values.end(), {most, -kLongestRun, -kGreatestTried});
  // The empty arguments come last of all.
  const Word least = symbol.sort == Sort::Int ? -kGreatestTried : symbol.is_state ? 0 : 1;
  std::set<Word> seen;
  std::erase_if(values,
                [&](Word value) { return value < least || value > most || !seen.insert(value).second; });
  return values;
}

std::string why(const Lowered& one, const ir::Node* node, const std::string& reason) {
  const auto [obstacle, cause] = one.cause_of(node, reason);
  return message_at(obstacle, cause);
}

class Search {
 public:
  Search(Paths& paths, const std::string& method) : paths_(paths), calls_(paths.calls), method_(method) {}

  std::vector<std::string> run() {
    visit({});
    for (size_t next = 0; next < paths_.made.size() || sample(); ++next) {
      const Lowered& one = paths_.made[next];
      if (one.is_cautious && one.is_refused()) continue;
      if (one.returns() || !one.whole.answers.empty()) {
        explore(one);
      } else {
        escape(one);
      }
    }
    // Only an operator may be refused for sizes that eager would not take either.
    const Lowered& first = paths_.made.front();
    if (first.is_refused() && first.whole.obstacle->op != ir::Op::Operator &&
        first.whole.reason != lowering::kTooManyTurns && first.whole.reason != lowering::kTooLarge)
      refuse_with(first);
    if (!is_served_) refuse();
    add_empty_variants();
    for (const Lowered& one : paths_.made) warn_of(one);
    return std::move(warnings_);
  }

 private:
  Example moved(const Example& from, std::span<const int> symbols, Word value) const {
    Example example;
    for (int symbol = 0; symbol < std::ssize(calls_.symbols); ++symbol)
      example.push_back(calls_.value_of(symbol, from));
    for (const int symbol : symbols)
      example[symbol] = std::min(value, calls_.symbols[symbol].bound.value_or(value));
    return example;
  }

  /// Whether no argument has a size that is a special case.
  bool is_ordinary(const Example& example) const {
    for (int place = 0; place < std::ssize(calls_.symbols); ++place) {
      const Symbol& symbol = calls_.symbols[place];
      if (symbol.sort == Sort::Size && !symbol.is_state && symbol.bound != 1 &&
          calls_.value_of(place, example) < 2)
        return false;
    }
    return true;
  }

  bool has_room() const {
    return variants_ < kMostVariants && volume_ < std::max(kMostVolume, kMostVolumes * first_volume_) &&
           paths_.made.size() < kMostLowerings;
  }

  /// Gives how many variants there are among the lowerings after so many.
  int count_since(size_t known) {
    int added = 0;
    for (size_t i = known; i < paths_.made.size(); ++i) {
      added += paths_.made[i].returns() ? 1 : 0;
      volume_ += paths_.made[i].returns() ? paths_.made[i].volume : 0;
    }
    if (variants_ == 0) first_volume_ = volume_;
    variants_ += added;
    return added;
  }

  /// Covers the example, and gives how many variants that has added.
  int visit(const Example& example) {
    const size_t known = paths_.made.size();
    const std::vector<const Lowered*> family =
        paths_.cover(example, true).value_or(std::vector<const Lowered*>());
    const int added = count_since(known);
    const auto is_fatal = [](const Lowered* one) {
      return one->is_refused() && !one->is_cautious && one->whole.reason != lowering::kTooManyTurns;
    };
    is_served_ |= is_ordinary(example) && std::ranges::any_of(family, &Lowered::returns) &&
                  std::ranges::none_of(family, is_fatal);
    return added;
  }

  /// Each symbol alone, and each with the others of its sort that are equal to it.
  std::vector<std::vector<int>> moves_from(const Example& example) const {
    std::vector<std::vector<int>> moves;
    for (int symbol = 0; symbol < std::ssize(calls_.symbols); ++symbol) moves.push_back({symbol});
    for (int first = 0; first < std::ssize(calls_.symbols); ++first) {
      std::vector<int> equal;
      for (int other = 0; other < std::ssize(calls_.symbols); ++other) {
        if (calls_.symbols[other].sort == calls_.symbols[first].sort &&
            calls_.value_of(other, example) == calls_.value_of(first, example))
          equal.push_back(other);
      }
      if (equal.size() > 1 && equal[0] == first) moves.push_back(equal);
    }
    return moves;
  }

  void explore(const Lowered& from) {
    for (const std::vector<int>& move : moves_from(from.example)) scan(from, move);
    for (const std::vector<int>& move : ties_in(from)) scan(from, move);
    // A size and an int may have to grow together, as a length and a sample rate do.
    for (int size = 0; size < std::ssize(calls_.symbols); ++size) {
      for (int number = 0; number < std::ssize(calls_.symbols) && has_room() && doublings_ < kMostValues;
           ++number) {
        const Word value = calls_.value_of(number, from.example);
        if (calls_.symbols[size].sort != Sort::Size || calls_.symbols[number].sort != Sort::Int ||
            calls_.symbols[size].is_state || calls_.symbols[number].is_state || value <= kLongestRun ||
            value > kGreatestTried)
          continue;
        const Example longer = moved(from.example, {&size, 1}, 2 * calls_.value_of(size, from.example));
        doublings_ += visit(moved(longer, {&number, 1}, 2 * value));
      }
    }
  }

  /// Moves several symbols at once, by chance, until that makes a lowering, and says whether it has.
  bool sample() {
    std::vector<const Lowered*> seeds;
    for (const Lowered& one : paths_.made) {
      if (one.returns()) seeds.push_back(&one);
    }
    for (; !seeds.empty() && calls_.symbols.size() > 1 && samples_ < kMostSamples && has_room() &&
           left_out_.empty();
         ++samples_) {
      Example example = seeds[chance_() % seeds.size()]->example;
      for (int moves = 0; moves < 3; ++moves) {
        const int place = static_cast<int>(chance_() % calls_.symbols.size());
        const Symbol& symbol = calls_.symbols[place];
        const std::vector<Word> values = values_for(symbol, symbol.usual, {});
        if (!values.empty())
          example =
              moved(example, {&place, 1}, values[chance_() % std::min<size_t>(values.size(), kMostValues)]);
      }
      if (paths_.cover(example, false)) continue;
      if (visit(example) == 0) samples_ += kMostSamples / kMostFailures;
      return true;
    }
    return false;
  }

  /// The sets of symbols that its guards make equal.
  static std::set<std::vector<int>> ties_in(const Lowered& one) {
    std::map<int, std::set<int>> tied;
    for (const Node* guard : one.whole.program->guards) {
      if (guard->prim != Prim::Eq || std::ranges::count(guard->operands, Prim::Argument, &Node::prim) < 2)
        continue;
      std::set<int> both;
      for (const Node* side : guard->operands) {
        const int symbol = one.symbols_by_word.at(side->as<primitives::payload::InWord>().word);
        both.insert(symbol);
        both.insert(tied[symbol].begin(), tied[symbol].end());
      }
      for (const int symbol : both) tied[symbol] = both;
    }
    std::set<std::vector<int>> ties;
    for (const auto& [symbol, all] : tied) ties.emplace(all.begin(), all.end());
    return ties;
  }

  void scan(const Lowered& from, const std::vector<int>& move) {
    const Symbol symbol = calls_.symbols[move[0]];
    const Word now = calls_.value_of(move[0], from.example);
    if (!scanned_.emplace(move, moved(from.example, move, 0)).second) return;
    const int most = symbol.sort == Sort::Size && symbol.bound.value_or(kGreatestTried) <= kLowBound
                         ? static_cast<int>(kLowBound)
                         : kMostValues;
    int added = 0;
    int failed = 0;
    std::map<Word, const Lowered*> owners;
    const auto try_value = [&](Word value) {
      const Example example = moved(from.example, move, value);
      std::optional<std::vector<const Lowered*>> family = paths_.cover(example, false);
      if (!family && (added >= most || !has_room())) {
        give_up(from, example, move[0], added >= most);
        return false;
      }
      // Each value may fail in a way of its own, as a dimension that is out of range does.
      if (!family && failed >= kMostFailures) return true;
      if (!family) {
        ++(visit(example) > 0 ? added : failed);
        family = paths_.cover(example, false);
      }
      if (family) owners[value] = family->front();
      return true;
    };
    if (!std::ranges::all_of(values_for(symbol, now, from.whole.program->guards), try_value)) return;
    // Another case may lie between two values that have different ones.
    for (auto low = owners.begin();
         symbol.sort <= Sort::Int && low != owners.end() && std::next(low) != owners.end();) {
      const auto high = std::next(low);
      const Word middle = std::midpoint(low->first, high->first);
      if (low->second == high->second || middle == low->first) {
        ++low;
      } else if (!try_value(middle) || !owners.contains(middle)) {
        return;
      }
    }
  }

  /// From a lowering that has failed, tries to get past what it last decided.
  void escape(const Lowered& from) {
    const primitives::Nodes& guards = from.whole.program->guards;
    constexpr size_t kLastGuards = 3;
    // Once there is code, a failure that comes of getting past another leads only to more.
    if (is_served_ && ++escapes_ > kMostFailures) return;
    for (size_t back = 1; back <= std::min(kLastGuards, guards.size()); ++back) {
      const std::span last(&guards[guards.size() - back], 1);
      for (const std::vector<int>& move : moves_from(from.example)) {
        if (!mentions(*last[0], from, move[0]) || calls_.symbols[move[0]].sort == Sort::Capacity) continue;
        const Symbol symbol = calls_.symbols[move[0]];
        std::vector<Word> values = values_for(symbol, calls_.value_of(move[0], from.example), last);
        // Small sizes would be poor examples to schedule for.
        if (symbol.sort == Sort::Size)
          std::ranges::sort(values, {}, [&](Word value) { return std::abs(value - symbol.usual); });
        int tries = 0;
        for (const Word value : values) {
          const Example example = moved(from.example, move, value);
          if (std::cmp_greater_equal(tries, kLastGuards) || !has_room() ||
              (is_served_ && (back > 1 || !is_ordinary(example))))
            continue;
          if (paths_.cover(example, false)) continue;
          ++tries;
          visit(example);
        }
      }
    }
  }

  /// The node that has made the first guard which turns the example away.
  const ir::Node* culprit(const Lowered& one, const Example& example) const {
    primitives::Nodes& guards = one.whole.program->guards;
    const primitives::Nodes all = std::exchange(guards, {});
    while (guards.size() < all.size() && paths_.admits(one, example)) guards.push_back(all[guards.size()]);
    const size_t count = std::exchange(guards, all).size();
    return count > 0 && count <= one.whole.guard_nodes.size() ? one.whole.guard_nodes[count - 1] : nullptr;
  }

  void give_up(const Lowered& from, const Example& example, int place, bool is_each_value) {
    const Symbol& symbol = calls_.symbols[place];
    const auto last = std::ranges::find_if(paths_.made.rbegin(), paths_.made.rend(), &Lowered::returns);
    const ir::Node* node = culprit(is_each_value && last != paths_.made.rend() ? *last : from, example);
    if (is_each_value && symbol.sort == Sort::Size) {
      paths_.refuse(last != paths_.made.rend() ? *last : from, node,
                    ("it needs other code for each value of " + symbol.name +
                     (symbol.is_state ? ""
                                      : "; give that size as a number, or with a bound of at most " +
                                            std::to_string(kLowBound))));
    }
    if (left_out_.insert(is_each_value ? place : -1).second) {
      warnings_.push_back(
          method_ + " has too many cases, and gives an error for some, as" + describe(calls_, example) +
          ": " +
          why(is_each_value && last != paths_.made.rend() ? *last : from, node, "it needs other code there"));
    }
  }

  [[noreturn]] void refuse_with(const Lowered& one) const {
    throw Refusal(refusal_at(method_, one.whole.obstacle, one.whole.reason));
  }

  /// A phase in which every call raises needs no code.
  void refuse() const {
    for (const Lowered& one : paths_.made) {
      if (one.is_refused() && !one.is_cautious) refuse_with(one);
    }
  }

  void add_empty_variants() {
    const int variants = variants_;
    const int volume = volume_;
    for (size_t next = 0; next < paths_.made.size() && first_volume_ < kMostEmptyVolume; ++next) {
      const Lowered& from = paths_.made[next];
      if (!from.returns() || is_empty(calls_, from.example)) continue;
      std::vector<std::vector<int>> moves = moves_from(from.example);
      std::ranges::copy(ties_in(from), std::back_inserter(moves));
      for (const std::vector<int>& move : moves) {
        if (variants_ - variants >= kMostEmptyVariants || volume_ - volume >= kMostEmptyVolume || !has_room())
          return;
        if (calls_.symbols[move[0]].sort == Sort::Size) visit_if_simple(moved(from.example, move, 0));
      }
    }
  }

  /// Leaves the example out if it has many paths, or one that would have the whole method refused.
  void visit_if_simple(const Example& example) {
    const size_t known = paths_.made.size();
    try {
      paths_.cover(example, true, kMostEmptyVariants);
      count_since(known);
    } catch (const Refusal&) {
      while (paths_.made.size() > known) paths_.made.pop_back();
    }
  }

  void warn_of(const Lowered& one) {
    for (const auto& [node, what] : one.whole.omissions) {
      if (one.returns() && warned_.insert(node).second) warnings_.push_back(message_at(node, what));
    }
    if (!one.is_refused() || one.is_cautious || is_empty(calls_, one.example) ||
        one.whole.reason == lowering::kTooLarge || !warned_.insert(one.whole.obstacle).second)
      return;
    warnings_.push_back(method_ + " gives an error" + (one.whole.answers.empty() ? "" : " on some data") +
                        describe(calls_, one.example) + ": " +
                        why(one, one.whole.obstacle, one.whole.reason));
  }

  Paths& paths_;
  const Calls& calls_;
  const std::string& method_;
  /// Whether some ordinary example has code for all its paths.
  bool is_served_ = false;
  int variants_ = 0;
  int volume_ = 0;
  int first_volume_ = 0;
  int escapes_ = 0;
  int samples_ = 0;
  /// With a fixed seed, so that a build can be repeated.
  std::minstd_rand chance_;
  int doublings_ = 0;
  std::set<std::pair<std::vector<int>, Example>> scanned_;
  std::set<int> left_out_;
  std::set<const ir::Node*> warned_;
  std::vector<std::string> warnings_;
};

}  // namespace

bool is_empty(const Calls& calls, const Example& example) {
  for (int place = 0; place < std::ssize(calls.symbols); ++place) {
    const Symbol& symbol = calls.symbols[place];
    if (symbol.sort == Sort::Size && !symbol.is_state && calls.value_of(place, example) == 0) return true;
  }
  return false;
}

std::string describe(const Calls& calls, const Example& example) {
  std::string text;
  for (int place = 0; place < std::ssize(calls.symbols); ++place) {
    const Symbol& symbol = calls.symbols[place];
    if (symbol.sort == Sort::Capacity) continue;
    const Word value = calls.value_of(place, example);
    const ir::Literal literal = symbol.sort == Sort::Float  ? ir::Literal::of_float(real_of(value))
                                : symbol.sort == Sort::Bool ? ir::Literal::of_bool(value != 0)
                                                            : ir::Literal::of_int(value);
    text += (text.empty() ? " for " : ", ") + std::string(symbol.is_state ? "self." : "") + symbol.name +
            " = " + literal.str();
  }
  return text;
}

std::vector<std::string> search(Paths& paths, const std::string& method) {
  return Search(paths, method).run();
}

}  // namespace rushlight::aot
