// Each loop is tried in several ways, cheapest code first, and an attempt that fails is undone.

#include "lowering/control_flow.h"
#include "lowering/growing_lists.h"
#include "lowering/lowering.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

constexpr int kMostFusedTurns = 32;
constexpr int kMostUnrolledTurns = 16;
/// Of turns that each take a column of a Hessian. Written out, they may be seen to take only its trace.
constexpr int kMostColumns = 512;
/// Of a loop that is split: in all, and of those that need a guard or a fork.
constexpr int kMostSplitTurns = 1024;
constexpr int kMostUncertainTurns = 32;
constexpr int kMostWidenings = 12;
/// Of a turn that forks: the branches that are split, and the ways through it.
constexpr size_t kMostSplits = 4;
constexpr size_t kMostWays = 8;
/// Each pass over a loop lowers the loops inside it anew, so the passes over the innermost multiply with the
/// depth.
constexpr int kMostPasses = 48;
constexpr int kMostWholePasses = 2000;
/// An unrolling that has failed after this many steps is not tried again.
constexpr int kCostlyUnrolling = 500;

/// Histories and batches do not cross the turns of a loop, so it is then unrolled for each count of turns.
bool must_unroll(const ir::Node& loop, const State& state) {
  return !state.levels.empty() || any_node(*loop.regions[0], [](const ir::Node& node) {
    return node.op == Op::Builtin && node.get("name").text == "autograd.grad";
  });
}

/// A loop that begins by leaving once a counter has reached an end.
struct Count {
  /// An invariant that the number of turns does not exceed, or null if the loop is not counted.
  Node* most = nullptr;
  /// It takes just so many, unless it is left in another way.
  bool is_exact = false;
};

Count count_turns(Tracer& tracer, const Node& head, const std::vector<Operand>& parameters, const Edge& entry,
                  std::span<const Edge> repeats, std::span<Edge* const> exits) {
  Builder& b = tracer.builder;
  const Nodes& body = body_of(head)->nodes;
  const auto test = std::ranges::find(body, Prim::When, &Node::prim);
  if (test == body.end() || std::ranges::count(exits, body_of(**test), &Edge::body) == 0) return {};
  const Node* stops = (*test)->operands[0];
  const bool is_negated = stops->prim == Prim::Not;
  const Node* order = is_negated ? stops->operands[0] : stops;
  if ((order->prim != Prim::Lt && order->prim != Prim::Le) || !order->operands[0]->is_index()) return {};
  // It goes on while `low < end`, or while `low <= end`.
  const Node* low = order->operands[is_negated ? 0 : 1];
  Node* end = order->operands[is_negated ? 1 : 0];
  const bool takes_end = (order->prim == Prim::Le) == is_negated;
  for (size_t i = 0; i < parameters.size() && bound_of(end) != nullptr; ++i) {
    if (parameters[i].kind != Kind::Int || entry.values[i].kind != Kind::Int) continue;
    const Polynomial& counter = parameters[i].number->polynomial;
    const std::optional<int64_t> lead = (low->polynomial - counter).constant();
    std::set<int64_t> steps;
    for (const Edge& edge : repeats) {
      const Node* next = edge.values[i].number;
      steps.insert(next != nullptr ? (next->polynomial - counter).constant().value_or(0) : 0);
    }
    Node* start = entry.values[i].number;
    if (!lead || steps.empty() || *steps.begin() < 1 || !start->invariant) continue;
    Node* step = b.integer(*steps.begin());
    Node* distance = b.sub(bound_of(end), b.add(start, b.integer(*lead - (takes_end ? 1 : 0))));
    Node* turns = b.div(b.add(distance, b.sub(step, b.integer(1))), step);
    return {b.decide(b.le(b.integer(0), turns)) ? turns : b.integer(0), end->invariant && steps.size() == 1};
  }
  return {};
}

}  // namespace

bool Lowering::may_guard_turns() const {
  return tracer_.is_whole ? around_.forks_at_exits : must_unroll(*unrolling_, tracer_.state);
}

std::vector<Lowering::Strategy> Lowering::strategies_for(const ir::Node& loop) {
  using enum Strategy;
  const Attempts& attempts = attempts_[&loop];
  if (is_split(loop) && !b_.in_loop()) return {Split};
  std::vector strategies = {Fuse, Keep, Peel, Unroll};
  if (attempts.needs_first_turn && unrolling_ == nullptr) strategies = {Fuse, Peel, Keep, Unroll};
  if (attempts.is_too_long) std::erase(strategies, Fuse);
  if (!tracer_.is_whole) return strategies;
  strategies.insert(strategies.end(), {PeelLeniently, KeepLeniently, PeelForking});
  // The rare calls on which a speculation fails are not worth a variant for each count of turns.
  if (course_->cautious.empty()) strategies.push_back(Split);
  if (attempts.served > Unroll && attempts.served != Split)
    std::ranges::sort(strategies, {}, [&](Strategy one) { return std::pair(one != attempts.served, one); });
  return strategies;
}

Lowering::Flow Lowering::run_loop(const ir::Node& node) {
  if (survey_.costly_loops.contains(&node)) throw OverBudget(survey_.costly_loops.at(&node));
  Operands initial;
  for (const ir::Value* input : node.inputs) initial.push_back(get(*input));
  ++nesting_;
  const ir::Node* outer_unrolling = unrolling_;
  // A whole method may keep a loop inside one that is written out, unless that is only to fuse it.
  const bool is_on_trial = outer_unrolling != nullptr && !around_.forks_at_exits;
  Node* predicate = tracer_.predicate;
  const Checkpoint start = checkpoint();
  const Surroundings around = around_;
  const size_t guards = program_->guards.size();
  std::pair<const ir::Node*, std::string> failure = {&node, kTooManyTurns};
  Attempts& attempts = attempts_[&node];
  const std::vector<Strategy> strategies = strategies_for(node);
  for (const Strategy strategy : strategies) {
    const int first_step = steps_;
    const bool is_lenient = strategy >= Strategy::PeelLeniently && strategy <= Strategy::PeelForking;
    const bool keeps = is_lenient || strategy == Strategy::Keep || strategy == Strategy::Peel;
    const bool says_why = keeps && (strategy != Strategy::PeelForking || failure.first == &node);
    try {
      around_.is_lenient |= is_lenient;
      if (strategy == Strategy::Split && strategies.size() > 1) whole_.detour = failure;
      const auto run = [&] { return run_loop_by(strategy, node, initial); };
      Flow flow = is_lenient ? run_stacking_lists(node, run) : run();
      attempts.needs_first_turn |= strategy == Strategy::Peel;
      attempts.served = strategy;

      if (keeps && tracer_.is_whole && !b_.in_loop()) note_join(node);
      around_ = around;
      --nesting_;
      return flow;
    } catch (const OverBudget&) {
      current_ = &node;
      throw;
    } catch (const ListGrows& error) {
      // A loop further out has stacked it, and must do so in another form.
      if (start.state.cells.contains(error.cell) && is_stacked(start.state.cells.at(error.cell))) throw;
      if (says_why) failure = {current_, error.what()};
    } catch (const Unsupported& error) {
      const bool got_far = strategy == Strategy::Split && (strategies.size() == 1 || !can_lower(*current_));
      if (says_why || got_far || error.what() == std::string_view(kTooManyTurns))
        failure = {current_, error.what()};
      attempts.is_too_long |=
          strategy == Strategy::Fuse && steps_ - first_step > kCostlyUnrolling && outer_unrolling == nullptr;
    }
    // The guards of the last attempt say which calls it is that fail.
    const bool is_last = strategy == strategies.back();
    // No strategy gets past a node that is never lowered, and an outer loop's first try may give up cheaply.
    const bool gives_up = strategy == Strategy::Keep && (!can_lower(*current_) || is_on_trial);
    if (tracer_.is_whole && (is_last || gives_up)) break;
    restore(start);
    if (tracer_.is_whole) b_.forget_guards(guards);
    whole_.guard_nodes.resize(std::min(guards, whole_.guard_nodes.size()));
    around_ = around;
    unrolling_ = outer_unrolling;
    tracer_.predicate = predicate;
    if (gives_up) break;
  }
  current_ = failure.first;
  throw Unsupported(failure.second);
}

Lowering::Flow Lowering::run_stacking_lists(const ir::Node& node, const std::function<Flow()>& run) {
  const Checkpoint start = checkpoint();
  const Surroundings around = around_;
  const ir::Node* unrolling = unrolling_;
  std::map<int, Operands> grown;
  for (size_t attempt = 0;; ++attempt) {
    try {
      return run();
    } catch (const ListGrows& error) {
      const auto before = start.state.cells.find(error.cell);
      if (before == start.state.cells.end() || is_stacked(before->second) ||
          attempt > kMostWidenings + grown.size())
        throw;
      std::ranges::copy(error.contents, std::back_inserter(grown[error.cell]));
    }
    restore(start);
    around_ = around;
    unrolling_ = unrolling;
    current_ = &node;
    b_.site = add_site(&node);
    for (const auto& [cell, contents] : grown) {
      const Operand stacked = stack_list(tracer_, start.state.cells.at(cell), contents);
      tracer_.state.cells[cell] = stacked;
    }
  }
}

Lowering::Flow Lowering::run_loop_by(Strategy strategy, const ir::Node& loop, Operands values) {
  // Only the innermost loop that is written out says whether its exits fork.
  const bool is_outermost = unrolling_ == nullptr || around_.forks_at_exits;
  if (strategy == Strategy::Fuse || strategy == Strategy::Unroll || strategy == Strategy::Split) {
    if (is_outermost) unrolled_from_ = operators_.size();
    around_.forks_at_exits = strategy == Strategy::Split;
  }
  if (strategy == Strategy::Fuse)
    return run_turns(loop, values, kMostFusedTurns, !must_unroll(loop, tracer_.state));
  if (strategy == Strategy::Unroll) return run_turns(loop, values, kMostUnrolledTurns, false);
  if (strategy == Strategy::Split) return run_turns(loop, values, kMostSplitTurns, false);
  const ir::Node* outer = unrolling_;
  if (std::exchange(around_.forks_at_exits, false)) unrolling_ = nullptr;
  Flow flow;
  const bool peels = strategy != Strategy::Keep && strategy != Strategy::KeepLeniently;
  if (peels) flow = run_turns(loop, values, 0, false);
  if (!peels || (flow && flow->repeats && flow->target == &loop)) {
    run_dynamic_loop(loop, flow ? std::exchange(flow, std::nullopt)->values : std::move(values),
                     strategy == Strategy::PeelForking);
  }
  unrolling_ = outer;
  return flow;
}

/// Writes out turns while each leads straight to the next. With `most` 0, stops after the first.
Lowering::Flow Lowering::run_turns(const ir::Node& loop, Operands values, int most, bool only_to_fuse) {
  const size_t first_node = program_->nodes.size();
  const ir::Node* outer = std::exchange(unrolling_, most > 0 ? &loop : unrolling_);
  int uncertain = 0;
  for (int turn = 0;; ++turn) {
    const size_t decisions = program_->guards.size() + whole_.answers.size();
    const int columns = tape_.columns_of_hessians();
    bind(loop.regions[0]->parameters, values);
    around_.place.emplace_back(&loop, turn);
    Flow flow = run_nodes(*loop.regions[0]);
    around_.place.pop_back();
    require(scopes_.back().repeats.empty(), "its turns are not certain");
    if (most == 0 || !flow || flow->target != &loop || !flow->repeats) {
      unrolling_ = outer;
      return flow;
    }
    if (tape_.columns_of_hessians() > columns && most == kMostFusedTurns) most = kMostColumns;
    if (tape_.columns_of_hessians() > columns) unrolled_from_ = operators_.size();
    if (program_->guards.size() + whole_.answers.size() > decisions) ++uncertain;
    if (most == kMostSplitTurns && (turn == most || uncertain > kMostUncertainTurns)) {
      current_ = &loop;
      throw Unsupported(kTooManyTurns);
    }
    const auto stands_alone = [](const Node& node) {
      return info(node.prim).family == Family::Whole || body_of(node) != nullptr;
    };
    require(turn < most &&
                !(only_to_fuse && std::any_of(program_->nodes.begin() + static_cast<ptrdiff_t>(first_node),
                                              program_->nodes.end(), stands_alone)),
            "it is too long to unroll");
    values = std::move(flow->values);
  }
}

/// Assumes that what a turn is given stays as it is, and widens that until the turn bears it out.
void Lowering::run_dynamic_loop(const ir::Node& loop, Operands values, bool forks) {
  require(tracer_.predicate == nullptr, "its function loops on the elements");
  require(unrolling_ == nullptr, "it is too long to unroll");
  begin_dynamic_control();
  Edge entry{.values = std::move(values)};
  entry.seal(tracer_);
  Merge merge(tracer_, entry, true, around_.is_lenient);
  const Checkpoint start = checkpoint();
  const std::shared_ptr<Way> outer_way = std::exchange(around_.way, nullptr);
  for (int pass = 0; pass < kMostWidenings; ++pass) {
    if (++attempts_[&loop].passes > (tracer_.is_whole ? kMostWholePasses : kMostPasses)) give_up();
    const std::vector<int64_t> assumed = merge.summary();
    Node* head = b_.make({.prim = Prim::Loop});
    b_.open(head);
    const Operands parameters = merge.enter(head);
    bind(loop.regions[0]->parameters, parameters);
    scopes_.back().stacked.clear();
    for (size_t i = 0; i < parameters.size(); ++i) {
      if (is_growing(parameters[i])) scopes_.back().stacked[i] = content_of(parameters[i]);
    }
    if (!forks) {
      keep(run_nodes(*loop.regions[0]));
    } else if (!run_forking_turn(loop, parameters)) {
      restore(start);
      continue;
    }
    reader_.check_writes();
    b_.close();
    current_ = &loop;
    const std::vector<Edge> repeats = std::exchange(scopes_.back().repeats, {});
    scopes_.back().stacked.clear();
    for (const Edge& edge : repeats) merge.absorb(edge);
    const std::vector<Edge*> exits = edges_since(start);
    Count count;
    if (around_.is_lenient) {
      b_.site = add_site(&loop);
      count = count_turns(tracer_, *head, parameters, entry, repeats, exits);
      merge.allow_growth(count.most);
    }
    if (merge.summary() == assumed) {
      require(!changes_older_tensor(loop, entry, start), "its first turn makes a tensor require grad");
      head->operands = merge.operands(entry);
      for (const Edge& edge : repeats) {
        merge.check_room(edge);
        b_.append(
            b_.make(
                {.prim = Prim::Repeat, .operands = merge.operands(edge), .payload = payload::Target{head}}),
            edge.body);
      }
      merge.close();
      if (count.is_exact && exits.size() == 1)
        exits[0]->final_sizes = merge.sizes_after(count.most, entry, repeats);
      for (Edge* edge : exits) edge->is_lenient |= around_.is_lenient;
      around_.way = outer_way;
      has_loop_ = true;
      work_ += 2;
      return;
    }
    restore(start);
  }
  throw Unsupported("what its turns carry does not settle");
}

bool Lowering::run_forking_turn(const ir::Node& loop, const Operands& parameters) {
  const State start = tracer_.state;
  const Surroundings around = around_;
  const size_t changes = tracer_.changes.size();
  std::vector<std::map<Fork, bool>> ways(1);
  for (size_t next = 0; next < ways.size(); ++next) {
    require(ways.size() <= kMostWays && tracer_.changes.size() == changes,
            "the data choose among too many paths that differ in shapes or kinds of value");
    const auto way = around_.way =
        std::make_shared<Way>(Way{&loop, b_.make({.prim = Prim::Block}), ways[next]});
    tracer_.state = start;
    bind(loop.regions[0]->parameters, parameters);
    b_.open(way->block);
    joining_ = nullptr;
    try {
      keep(run_nodes(*loop.regions[0]));
    } catch (const OverBudget&) {
      throw;
    } catch (const ListGrows&) {
      throw;
    } catch (const Unsupported&) {
      std::set<const ir::Node*>& splits = attempts_[&loop].splits;
      if (joining_ == nullptr || splits.size() == kMostSplits || !splits.insert(joining_).second) throw;
      around_ = around;
      unrolling_ = nullptr;
      return false;
    }
    b_.close();
    for (const auto& [fork, answer] : way->answers) {
      if (!way->wanted.try_emplace(fork, !answer).second) continue;
      ways.push_back(way->wanted);
      way->wanted[fork] = answer;
    }
  }
  around_ = around;
  b_.site = add_site(&loop);
  b_.fail(Status::RarePath);
  return true;
}

bool Lowering::changes_older_tensor(const ir::Node& loop, const Edge& entry, const Checkpoint& start) const {
  return std::ranges::any_of(
      std::span(tracer_.changes).subspan(start.changes), [&](const Tracer::Change& change) {
        const std::function<bool(const Operand&)> holds = [&](const Operand& one) {
          return one.tensor == change.tensor || std::ranges::any_of(one.items, holds);
        };
        return entry.reads.contains(change.tensor.get()) ||
               std::ranges::any_of(values_, [&](const auto& bound) {
                 const ir::Node* maker =
                     bound.first->node != nullptr ? bound.first->node : bound.first->region->nodes[0];
                 return holds(bound.second) && !is_inside(*maker, *loop.regions[0]);
               });
      });
}

std::vector<Edge*> Lowering::edges_since(const Checkpoint& start) {
  std::vector<Edge*> edges;
  for (size_t i = 0; i < scopes_.size(); ++i) {
    for (Edge& edge : std::span(scopes_[i].exits).subspan(start.edge_counts[i].first)) edges.push_back(&edge);
    for (Edge& edge : std::span(scopes_[i].repeats).subspan(start.edge_counts[i].second))
      edges.push_back(&edge);
  }
  return edges;
}

}  // namespace rushlight::lowering
