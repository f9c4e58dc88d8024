#include "autodiff/junction.h"

#include <bit>

#include "autodiff/batching.h"
#include "autodiff/replay.h"
#include "autodiff/sweeps.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;
using primitives::LeaveIf;
using primitives::require;

/// Going back through a loop keeps the states of so many turns, each half way from the last to the one that
/// is due. So its memory does not depend on the count of turns, and it runs each about log2(count) / 2 times.
constexpr int kKeptStates = 24;

Nodes joined(std::initializer_list<Nodes> parts) {
  Nodes whole;
  for (const Nodes& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

Nodes part(const Nodes& nodes, size_t first, size_t count) {
  const auto some = std::span(nodes).subspan(first, count);
  return {some.begin(), some.end()};
}

Nodes plain_unless(bool keeps_graph, Nodes nodes) {
  for (Node*& node : nodes) node = keeps_graph ? node : plain_of(node);
  return nodes;
}

Nodes follow_floats(Junction& junction, Nodes receivers) {
  for (Node*& receiver : receivers)
    receiver = is_float(receiver->element) ? junction.follow(receiver) : receiver;
  return receivers;
}

Nodes results_of(Builder& b, Node* block, bool follows) {
  if (!follows) return block->as<payload::Control>().receivers;
  Junction junction(b, block);
  Nodes results = follow_floats(junction, block->as<payload::Control>().receivers);
  junction.close();
  return results;
}

Node* stretched(Builder& b, Node* x, Node* count) { return b.broadcast(x, joined({{count}, x->shape})); }

IndexMap row_map(Builder& b, Node* row, int rank) {
  IndexMap map = b.identity_map(rank);
  map.insert(map.begin(), {row, Nodes(rank, b.integer(0))});
  return map;
}

Node* row_of(Builder& b, Node* rows, Node* row) {
  return b.view(rows, part(rows->shape, 1, rows->rank() - 1), row_map(b, row, rows->rank() - 1));
}

Node* with_row(Builder& b, Node* rows, Node* row, Node* value) {
  return b.update(rows, value, row_map(b, row, value->rank()));
}

/// The size of the one batch that a node depends on.
Node* batch_size_of(const Node* node) {
  while (node->prim != Prim::Row)
    node = node->is_tracked() && node->plain->batches != 0
               ? node->plain
               : *std::ranges::find_if(node->operands, &Node::batches);
  return node->operands[0]->shape[0];
}

/// Control cannot carry a row of a batch, so `sweep` is run for one row after another. It gives values like
/// `blanks`.
Nodes for_each_row(Builder& b, Nodes changes, const Nodes& blanks, bool follows,
                   const std::function<Nodes(const Nodes&)>& sweep) {
  uint64_t batches = 0;
  for (const Node* change : changes) batches |= change->batches;
  if (batches == 0) return sweep(changes);
  require(std::has_single_bit(batches), "a branch or a loop is differentiated for two batches at once");
  Node* size = batch_size_of(*std::ranges::find_if(changes, &Node::batches));
  Batch batch(b, std::countr_zero(batches), size);
  for (Node*& change : changes) change = batch.stack(change);
  Nodes results;
  for (Node* blank : blanks) results.push_back(stretched(b, blank, size));
  results = repeat(b, size, results, follows, [&](Node* row, Nodes gathered) {
    Nodes rows;
    for (Node* change : changes) rows.push_back(row_of(b, change, row));
    const Nodes found = sweep(rows);
    for (size_t i = 0; i < found.size(); ++i) gathered[i] = with_row(b, gathered[i], row, found[i]);
    return gathered;
  });
  for (Node*& result : results) result = batch.row(result);
  return results;
}

/// Gives some of `values` Tracks of their own, so that a sweep ends there even if one depends on another.
Nodes make_variables(Builder& b, Nodes& values, const std::vector<size_t>& places) {
  Nodes variables;
  for (size_t place : places) variables.push_back(values[place] = b.track(values[place]));
  return variables;
}

Seeds paired(const Nodes& nodes, const Nodes& changes) {
  Seeds seeds;
  for (size_t i = 0; i < nodes.size(); ++i) seeds.emplace_back(nodes[i], changes[i]);
  return seeds;
}

Nodes picked(const Nodes& nodes, const std::vector<size_t>& places) {
  Nodes some;
  for (size_t place : places) some.push_back(nodes[place]);
  return some;
}

Nodes or_blanks(Nodes changes, const Nodes& blanks) {
  for (size_t i = 0; i < changes.size(); ++i) changes[i] = changes[i] != nullptr ? changes[i] : blanks[i];
  return changes;
}

}  // namespace

/// The joint of a Block or a Loop. Its operands are the free nodes; and then, for a loop, its initial values
/// and the count of the turns that have been taken.
class Crossing final : public Joint {
 public:
  Passage passage;
  /// Of a loop: that count, as a receiver, and the next.
  Node* turns = nullptr;
  Node* next_turn = nullptr;
  Nodes initial;
  bool is_closed = false;

  /// That one receiver can be differentiated by, for outputs that use these others, and these nodes besides.
  struct Claim {
    size_t variable = 0;
    std::vector<size_t> siblings;
    std::unordered_set<const Node*> used_outside;
  };
  /// Those that wait for it to be closed.
  mutable std::vector<Claim> claims;
  void check(Claim claim) const;

  size_t result_count() const override { return passage.receivers.size(); }
  bool is_open() const override { return !is_closed; }
  Nodes pull(Builder& b, Node* hub, const Nodes& cotangents, const std::vector<bool>& wanted,
             bool keeps_graph) const override;
  Nodes push(Builder& b, Node* hub, const Nodes& changes, Carrying carrying) const override;
};

namespace {

/// One sweep through a crossing.
class Sweep {
 public:
  /// `is_variable` says which of the hub's operands take part.
  Sweep(Builder& b, const Crossing& crossing, Node* hub, const std::vector<bool>& is_variable, bool follows)
      : b_(b), passage_(crossing.passage), follows_(follows) {
    const Nodes operands = plain_unless(follows, operands_of_hub(hub));
    free_ = part(operands, 0, passage_.free.size());
    for (size_t i = 0; i < free_.size(); ++i) {
      if (is_variable[i]) varied.push_back(i);
    }
    for (size_t i = 0; i < passage_.followed.size(); ++i) {
      if (passage_.followed[i] != nullptr) followed.push_back(i);
    }
    if (crossing.turns == nullptr) return;
    initial_ = part(operands, free_.size(), passage_.receivers.size());
    for (size_t i = 0; i < initial_.size(); ++i) initial_[i] = padded(b, initial_[i], passage_.receivers[i]);
    turns_ = operands.back();
  }

  /// Places among the free nodes, and among the receivers.
  std::vector<size_t> varied;
  std::vector<size_t> followed;

  Nodes blanks_of_varied() const { return zeros_like(picked(free_, varied)); }
  Nodes blanks_of_followed() const {
    Nodes blanks;
    for (const Node* receiver : picked(passage_.receivers, followed))
      blanks.push_back(padded(b_, b_.like(receiver, 0), receiver));
    return blanks;
  }

  /// From a change or null for each receiver, to a padded one for each that is followed.
  Nodes padded_changes(const Nodes& changes) const {
    Nodes some = blanks_of_followed();
    for (size_t i = 0; i < some.size(); ++i) {
      if (changes[followed[i]] != nullptr)
        some[i] = padded(b_, changes[followed[i]], passage_.receivers[followed[i]]);
    }
    return some;
  }

  /// The gradients of the varied nodes; and then, for a loop, those of the initial values that are followed.
  Nodes backwards(const Nodes& cotangents) const {
    return turns_ == nullptr ? pull_once({}, cotangents) : pull_turns(cotangents);
  }

  /// `changes` are in that order too. It gives those of the followed receivers.
  Nodes forwards(const Nodes& changes, const Nodes& blanks, Carrying carrying) const {
    if (turns_ == nullptr) return push_once({}, changes, blanks, carrying);
    const Nodes of_free = part(changes, 0, varied.size());
    const Nodes start = joined({initial_, part(changes, varied.size(), followed.size())});
    const Nodes end = repeat(b_, turns_, start, follows_, [&](Node*, const Nodes& values) {
      return push_once(part(values, 0, initial_.size()),
                       joined({of_free, part(values, initial_.size(), followed.size())}), blanks, carrying);
    });
    return part(end, initial_.size(), followed.size());
  }

 private:
  Nodes zeros_like(Nodes nodes) const {
    for (Node*& node : nodes) node = b_.zeros_like(node);
    return nodes;
  }

  /// Replays the body from a loop's `state`, or from none for a Block. `arrive` is given the variables too.
  Nodes replay(Nodes state, const Nodes& models,
               const std::function<Nodes(const Nodes&, const Nodes&)>& arrive) const {
    Nodes values = free_;
    Nodes variables = make_variables(b_, values, varied);
    Replay replay(b_, passage_, values);
    if (turns_ != nullptr) {
      variables = joined({variables, make_variables(b_, state, followed)});
      replay.start_from(state);
    }
    Node* block = replay.run(
        models, [&](const Nodes& passed) { return plain_unless(follows_, arrive(passed, variables)); });
    return results_of(b_, block, follows_);
  }

  Nodes pull_once(const Nodes& state, const Nodes& cotangents) const {
    const Nodes blanks = joined({blanks_of_varied(), turns_ != nullptr ? blanks_of_followed() : Nodes()});
    return replay(state, blanks, [&](const Nodes& passed, const Nodes& variables) {
      return or_blanks(pull_back(b_, paired(picked(passed, followed), cotangents), variables, follows_),
                       blanks);
    });
  }

  /// For a loop, the next state comes first.
  Nodes push_once(const Nodes& state, const Nodes& changes, const Nodes& blanks, Carrying carrying) const {
    return replay(state, joined({state, blanks}), [&](const Nodes& passed, const Nodes& variables) {
      return joined(
          {turns_ != nullptr ? passed : Nodes(),
           or_blanks(push_all(b_, paired(variables, changes), picked(passed, followed), carrying), blanks)});
    });
  }

  /// `kept` has the number of a turn for each level, and then the state before that turn.
  Nodes state_at(const Nodes& kept, Node* level) const {
    Nodes state;
    for (Node* rows : std::span(kept).subspan(1)) state.push_back(row_of(b_, rows, level));
    return state;
  }

  /// Adds levels until the highest has the state before `turn`. It gives them, and then the highest's number.
  Nodes catch_up(const Nodes& levels, Node* turn) const {
    return loop(b_, levels, follows_, [&](Nodes values, const LeaveIf& leave_if) {
      Node* level = values.back();
      Node* from = row_of(b_, values[0], level);
      leave_if(b_.le(turn, from), values);
      values.pop_back();
      Node* steps = b_.div(b_.add(b_.sub(turn, from), b_.integer(1)), b_.integer(2));
      const Nodes state =
          repeat(b_, steps, state_at(values, level), follows_, [&](Node*, const Nodes& before) {
            return replay(before, before, [](const Nodes& passed, const Nodes&) { return passed; });
          });
      const Nodes row = joined({{b_.add(from, steps)}, state});
      Node* next = b_.add(level, b_.integer(1));
      for (size_t i = 0; i < row.size(); ++i) values[i] = with_row(b_, values[i], next, row[i]);
      return joined({values, {next}});
    });
  }

  Nodes pull_turns(const Nodes& cotangents) const {
    b_.check(b_.le(turns_, b_.integer(int64_t{1} << (kKeptStates - 2))), primitives::Status::RarePath);
    Nodes levels;
    for (Node* first : joined({{b_.integer(0)}, initial_}))
      levels.push_back(stretched(b_, first, b_.integer(kKeptStates)));
    levels.push_back(b_.integer(0));
    const size_t count = varied.size() + followed.size();
    const Nodes start = joined({blanks_of_varied(), cotangents, levels, {turns_}});
    return loop(b_, start, follows_, [&](const Nodes& values, const LeaveIf& leave_if) {
      leave_if(b_.le(values.back(), b_.integer(0)), part(values, 0, count));
      Node* turn = b_.sub(values.back(), b_.integer(1));
      Nodes kept = catch_up(part(values, count, levels.size()), turn);
      Node* level = kept.back();
      kept.pop_back();
      Nodes gradients = pull_once(state_at(kept, level), part(values, varied.size(), followed.size()));
      for (size_t i = 0; i < varied.size(); ++i) gradients[i] = b_.add(values[i], gradients[i]);
      return joined({gradients, kept, {b_.sub(level, b_.integer(1)), turn}});
    });
  }

  Builder& b_;
  const Passage& passage_;
  const bool follows_;
  Nodes free_;
  Nodes initial_;
  Node* turns_ = nullptr;
};

/// The places among a hub's operands of what `Sweep::backwards` gives.
std::vector<size_t> places_of_variables(const Crossing& crossing, const Sweep& sweep) {
  std::vector<size_t> places = sweep.varied;
  for (size_t place : crossing.turns != nullptr ? sweep.followed : std::vector<size_t>())
    places.push_back(crossing.passage.free.size() + place);
  return places;
}

Nodes scattered(const Nodes& some, const std::vector<size_t>& places, size_t count) {
  Nodes all(count);
  for (size_t i = 0; i < places.size(); ++i) all[places[i]] = some[i];
  return all;
}

}  // namespace

Nodes Crossing::pull(Builder& b, Node* hub, const Nodes& cotangents, const std::vector<bool>& wanted,
                     bool keeps_graph) const {
  Sweep sweep(b, *this, hub, wanted, keeps_graph);
  // A block has a receiver for all that its paths have made, and most are never used.
  if (turns == nullptr)
    std::erase_if(sweep.followed, [&](size_t place) { return cotangents[place] == nullptr; });
  const Nodes blanks =
      joined({sweep.blanks_of_varied(), turns != nullptr ? sweep.blanks_of_followed() : Nodes()});
  const Nodes found = for_each_row(b, sweep.padded_changes(cotangents), blanks, keeps_graph,
                                   [&](const Nodes& given) { return sweep.backwards(given); });
  Nodes gradients = scattered(found, places_of_variables(*this, sweep), wanted.size());
  for (size_t i = 0; i < gradients.size(); ++i)
    gradients[i] = wanted[i] && gradients[i] != nullptr
                       ? cropped(b, gradients[i], hub->operands[1 + i]->shape)
                       : nullptr;
  return gradients;
}

Nodes Crossing::push(Builder& b, Node* hub, const Nodes& changes, Carrying carrying) const {
  const bool of_tangents = carrying == Carrying::Tangents;
  const Sweep sweep(b, *this, hub, std::vector<bool>(changes.begin(), changes.end()), of_tangents);
  const Nodes blanks = of_tangents ? sweep.blanks_of_followed()
                                   : Nodes(sweep.followed.size(), b.zeros_like(any_dependence(b, changes)));
  Nodes given = picked(changes, sweep.varied);
  if (turns != nullptr) {
    const Nodes initial = part(changes, passage.free.size(), result_count());
    given = joined({given, of_tangents ? sweep.padded_changes(initial)
                                       : or_blanks(picked(initial, sweep.followed), blanks)});
  }
  const Nodes found = for_each_row(b, given, blanks, of_tangents,
                                   [&](const Nodes& rows) { return sweep.forwards(rows, blanks, carrying); });
  return scattered(found, sweep.followed, result_count());
}

void Crossing::check(Claim claim) const {
  constexpr const char* kHidden =
      "it differentiates by a tensor that is used inside the branch or loop that gives it";
  if (!is_closed) return claims.push_back(std::move(claim));
  const auto check_values = [&](const Nodes& values) {
    Node* variable = values[claim.variable];
    if (!variable->is_tracked()) return;
    const Nodes siblings = picked(values, claim.siblings);
    require(!claim.used_outside.contains(variable) && between({variable}, siblings).empty(), kHidden);
    if (std::ranges::count(passage.followed, variable) == 0) check_variable(variable, siblings);
  };
  for (const auto& [jump, values] : passage.passed) check_values(values);
  if (turns != nullptr) check_values(initial);
}

void check_variable(Node* variable, const Nodes& outputs) {
  const primitives::Custom* custom = custom_of(variable);
  if (custom == nullptr || custom->result < 0) return;
  const Node* hub = variable->operands[1];
  const auto* crossing = dynamic_cast<const Crossing*>(custom_of(hub)->joint.get());
  if (crossing == nullptr) return;
  Crossing::Claim claim{.variable = static_cast<size_t>(custom->result)};
  for (Nodes pending = outputs; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!node->is_tracked() || node == variable || !claim.used_outside.insert(node).second) continue;
    if (custom_of(node) != nullptr && custom_of(node)->result >= 0 && node->operands[1] == hub) {
      claim.siblings.push_back(custom_of(node)->result);
    } else {
      pending.insert(pending.end(), node->operands.begin(), node->operands.end());
    }
  }
  crossing->check(std::move(claim));
}

bool is_control(const Node* node) {
  return custom_of(node) != nullptr && dynamic_cast<const Crossing*>(custom_of(node)->joint.get()) != nullptr;
}

Junction::Junction(Builder& b, Node* owner) : b_(&b), crossing_(std::make_shared<Crossing>()) {
  crossing_->passage.owner = owner;
  if (owner->prim == Prim::Loop) {
    crossing_->turns = b.make({.prim = Prim::Parameter, .payload = payload::Target{owner}});
    crossing_->next_turn = b.add(crossing_->turns, b.integer(1));
  }
  hub_ = make_hub(b, crossing_, crossing_->turns != nullptr ? Nodes{crossing_->turns} : Nodes());
}

Node* Junction::follow(Node* receiver) {
  Passage& passage = crossing_->passage;
  const Nodes& receivers = passage.owner->as<payload::Control>().receivers;
  const auto place = std::ranges::find(receivers, receiver) - receivers.begin();
  passage.followed.resize(receivers.size());
  return passage.followed[place] = make_result(*b_, hub_, static_cast<int>(place), receiver);
}

void Junction::close() {
  Passage& passage = crossing_->passage;
  Node* owner = passage.owner;
  Node* turns = crossing_->turns;
  Nodes& receivers = owner->as<payload::Control>().receivers;
  if (turns != nullptr) {
    receivers.push_back(turns);
    owner->operands.push_back(b_->integer(0));
  }
  passage.receivers = receivers;
  passage.followed.resize(receivers.size());
  walk(*body_of(*owner), [&](Node& node) {
    if (receivers_of(node) != &receivers) return;
    if (turns != nullptr) node.operands.push_back(crossing_->next_turn);
    passage.passed[&node] = std::exchange(node.operands, plain_unless(false, node.operands));
  });
  passage.survey();

  Nodes operands = passage.free;
  if (turns != nullptr) {
    crossing_->initial = std::exchange(owner->operands, plain_unless(false, owner->operands));
    operands = joined({operands, crossing_->initial, {turns}});
  }
  hub_->operands = joined({{hub_->operands[0]}, operands});
  crossing_->is_closed = true;
  for (Crossing::Claim& claim : std::exchange(crossing_->claims, {})) crossing_->check(std::move(claim));
}

Nodes loop(Builder& b, const Nodes& initial, bool follows,
           const std::function<Nodes(const Nodes&, const LeaveIf&)>& turn) {
  if (!follows) return primitives::loop(b, initial, turn);
  std::optional<Junction> junction;
  const Nodes results = primitives::loop(b, initial, [&](const Nodes& values, const LeaveIf& leave_if) {
    return turn(follow_floats(junction.emplace(b, b.current().owner), values), leave_if);
  });
  junction->close();
  return results_of(b, results[0]->as<payload::Target>().owner, true);
}

Nodes repeat(Builder& b, Node* count, Nodes initial, bool follows,
             const std::function<Nodes(Node*, const Nodes&)>& turn) {
  if (!follows || count->equals(1)) return b.repeat(count, std::move(initial), turn);
  initial.push_back(b.integer(0));
  return loop(b, initial, follows, [&](Nodes values, const LeaveIf& leave_if) {
    Node* number = values.back();
    values.pop_back();
    leave_if(b.le(count, number), values);
    return joined({turn(number, values), {b.add(number, b.integer(1))}});
  });
}

}  // namespace rushlight::autodiff
