#include "aot/planning/paths.h"

#include <ranges>

#include "aot/planning/messages.h"

namespace rushlight::aot {
namespace {

constexpr size_t kMostNewSplits = 16;
/// With more forks than this in one lowering, it is tried leniently.
constexpr size_t kFewForks = 3;
/// How many primitives all attempts may make: so many, and so many times the first one's.
constexpr size_t kMostWork = 4'000'000;
constexpr size_t kMostWorks = 400;
constexpr Word kUsualCapacity = 64;

}  // namespace

Paths::Paths(const Task& task, const Pieces& arguments)
    : calls(task.model, *task.model.module->find_function(task.method.function), arguments,
            task.phases[task.phase]),
      task_(task),
      survey_(*task.model.module->find_function(task.method.function)) {
  for (const auto& [slot, piece] : calls.state().roots) slots_.push_back(slot);
}

bool Paths::admits(const Lowered& one, const Example& example) const {
  thread_local std::vector<Word> words;
  words.resize(one.whole.program->word_count);
  for (const auto& [word, symbol] : one.symbols_by_word) words[word] = calls.value_of(symbol, example);
  return guards_hold(*one.whole.program, words);
}

const Lowered* Paths::find(const Example& example, const Way& way) const {
  const auto agrees = [&](const std::pair<lowering::Fork, bool>& answer) {
    const auto wanted = way.course.answers.find(answer.first);
    return wanted == way.course.answers.end() || wanted->second == answer.second;
  };
  const auto found = std::ranges::find_if(made, [&](const Lowered& one) {
    return one.is_cautious == way.is_cautious && std::ranges::all_of(one.whole.answers, agrees) &&
           admits(one, example);
  });
  return found != made.end() ? &*found : nullptr;
}

std::optional<std::vector<const Lowered*>> Paths::cover(const Example& example, bool may_lower,
                                                        size_t most_paths) {
  std::vector<const Lowered*> family;
  std::deque<Way> ways = {{{.splits = usual_splits_.value_or(std::set<const ir::Node*>())}}};
  for (; !ways.empty(); ways.pop_front()) {
    Way way = ways.front();
    const Lowered* one = find(example, way);
    if (one == nullptr) {
      if (!may_lower) return std::nullopt;
      calls.example = example;
      Lowered& fresh =
          made.emplace_back(way.is_cautious ? lower_cautiously(way.course) : lower_somehow(way.course));
      fresh.is_cautious = way.is_cautious;
      if (fresh.whole.detour.first == nullptr) fresh.whole.detour = way.detour;
      if (fresh.returns() && fresh.handed.phase == task_.phases.count()) task_.phases.add(fresh.handed.state);
      if (fresh.returns() && !usual_splits_) usual_splits_ = fresh.course.splits;
      one = &fresh;
    }
    family.push_back(one);
    if (one->whole.is_final)
      throw Refusal(refusal_at(task_.method.name, one->whole.obstacle, one->whole.reason));
    way.course.splits = one->course.splits;
    way.course.cautious = one->course.cautious;
    way.course.is_lenient = one->course.is_lenient;
    way.detour = one->whole.detour;
    for (const auto& [fork, answer] : one->whole.answers) {
      if (!way.course.answers.try_emplace(fork, !answer).second) continue;
      ways.push_back(way);
      way.course.answers[fork] = answer;
      if (family.size() + ways.size() > 2 * most_paths) {
        refuse(*one, fork.back().first,
               "the data choose among too many paths that differ in shapes or kinds of value");
      }
    }
    if (way.is_cautious || one->is_refused() || one->whole.speculations.empty()) continue;
    way.course.cautious = one->whole.speculations;
    ways.push_back({way.course, true});
  }
  return family;
}

void Paths::refuse(const Lowered& one, const ir::Node* node, const std::string& reason) const {
  const auto [obstacle, cause] = one.cause_of(node, reason);
  throw Refusal(refusal_at(task_.method.name, obstacle, cause));
}

int Paths::symbol_of_capacity(const ir::Node* node) {
  std::vector<const ir::Node*>& nodes = task_.capacities;
  const auto place = std::ranges::find(nodes, node) - nodes.begin();
  if (place == std::ssize(nodes)) nodes.push_back(node);
  return calls.symbol_for({.sort = Symbol::Sort::Capacity,
                           .name = std::to_string(place),
                           .bound = task_.capacity,
                           .usual = task_.capacity.value_or(kUsualCapacity)});
}

Lowered Paths::attempt(const lowering::Course& course) {
  Lowered one{.example = calls.example, .course = course};
  one.course.capacity_of = [&](const ir::Node* node) {
    return calls.value_of(symbol_of_capacity(node), calls.example);
  };
  const lowering::Handover ending = [&](lowering::Tracer& tracer, const std::vector<lowering::Input>& inputs,
                                        const lowering::Operand& result) {
    one.handed = hand_over(tracer, inputs, result, calls, task_.phases, task_.phase);
  };
  one.whole = lowering::lower_whole({*task_.model.module, survey_, calls, slots_, one.course, ending});
  one.symbols_by_word = calls.symbols_by_word(one.whole.inputs);
  for (const auto& [node, word] : one.whole.capacities) one.symbols_by_word[word] = symbol_of_capacity(node);
  if (work_ == 0) most_work_ = kMostWork + kMostWorks * one.whole.program->nodes.size();
  work_ += one.whole.program->nodes.size();
  if (work_ > most_work_)
    refuse(one, one.whole.obstacle, one.is_refused() ? one.whole.reason : "it has too many cases");
  walk(one.whole.program->main, [&](const primitives::Node& /*node*/) { ++one.volume; });
  return one;
}

/// What fails may do so because paths were joined before it. Forks keep sizes known, but multiply, and a loop
/// that is split serves only a few counts of turns.
Lowered Paths::lower_somehow(const lowering::Course& course) {
  Lowered first = attempt(course);
  if (!first.is_refused() || first.whole.is_final || first.whole.reason == lowering::kTooLarge) return first;
  std::optional<Lowered> forking = lower_splitting(first, /*splits_loops=*/false);
  if (forking && forking->whole.answers.size() <= first.whole.answers.size() + kFewForks)
    return *std::move(forking);
  if (!course.is_lenient && !first.whole.joins.empty()) {
    lowering::Course lenient = course;
    lenient.is_lenient = true;
    if (Lowered joined = attempt(lenient); !joined.is_refused()) return joined;
  }
  if (forking) return *std::move(forking);
  forking = course.cautious.empty() ? lower_splitting(first, /*splits_loops=*/true) : std::nullopt;
  if (!forking) return first;
  if (!forking->whole.is_final) forking->whole.detour = {first.whole.obstacle, first.whole.reason};
  return *std::move(forking);
}

/// Splits what the failed lowering has joined, the latest first, until that helps. If a fork only leads to
/// a later obstacle, that becomes the failure's cause.
std::optional<Lowered> Paths::lower_splitting(Lowered& failed, bool splits_loops) {
  lowering::Course course = failed.course;
  std::vector<const ir::Node*> added;
  for (std::vector<const ir::Node*> joins = failed.whole.joins; added.size() < kMostNewSplits;) {
    std::erase_if(joins, [&](const ir::Node* node) {
      return course.splits.contains(node) || (node->op == ir::Op::Loop && !splits_loops);
    });
    if (joins.empty()) break;
    course.splits.insert(joins.back());
    Lowered best = attempt(course);
    if (best.whole.is_final) return best;
    if (best.is_refused()) {
      if (!splits_loops && best.whole.steps > failed.whole.steps) {
        failed.whole.steps = best.whole.steps;
        failed.whole.obstacle = best.whole.obstacle;
        failed.whole.reason = best.whole.reason;
      }
      added.push_back(joins.back());
      for (const ir::Node* join : best.whole.joins) {
        if (std::ranges::count(joins, join) == 0) joins.push_back(join);
      }
      continue;
    }
    // Each split may double the paths, so those that did not help are taken back.
    for (const ir::Node* node : added) {
      lowering::Course fewer = best.course;
      fewer.splits.erase(node);
      if (Lowered other = attempt(fewer); !other.is_refused()) best = std::move(other);
    }
    return best;
  }
  return std::nullopt;
}

/// With as few of the course's cautious nodes speculating as can be.
Lowered Paths::lower_cautiously(lowering::Course course) {
  Lowered best = lower_somehow(course);
  // Sizes that now vary may have led other nodes to speculate.
  for (size_t count = 0; !best.is_refused() && count < course.cautious.size();) {
    count = course.cautious.size();
    course.cautious.insert(best.whole.speculations.begin(), best.whole.speculations.end());
    if (course.cautious.size() == count) break;
    if (Lowered other = lower_somehow(course); !other.is_refused()) best = std::move(other);
  }
  if (!best.is_refused() || course.cautious.size() == 1) return best;
  std::vector<const ir::Node*> nodes(course.cautious.begin(), course.cautious.end());
  std::erase_if(nodes, [&](const ir::Node* node) { return !survey_.position.contains(node); });
  std::ranges::sort(nodes, {}, [&](const ir::Node* node) { return survey_.position.at(node); });
  course.cautious.clear();
  for (const ir::Node* node : nodes) {
    course.cautious.insert(node);
    if (Lowered other = attempt(course); !other.is_refused()) {
      best = std::move(other);
    } else {
      course.cautious.erase(node);
    }
  }
  return best;
}

}  // namespace rushlight::aot
