#include "lowering/lowering.h"

#include "lowering/appends.h"
#include "lowering/control_flow.h"
#include "lowering/gpu_limits.h"
#include "lowering/growing_lists.h"
#include "lowering/tracing/numbers.h"
#include "primitives/foresee.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

/// A loop is kept as a loop rather than be written out to more operators than this.
constexpr size_t kMostUnrolledOperators = 600;
/// Where regions keep ending far short of their trials, as in training, each trial would go to the end of the
/// function. After so many wasted steps they look ahead by only this much more than twice the longest region.
constexpr int kMostWastedSteps = 4000;
constexpr size_t kLeastLookahead = 48;
/// The budget of one lowering, which a call waits for. Each pass over a loop lowers the loops inside it
/// anew, so the passes over the innermost multiply with the depth.
constexpr int kMostSteps = 40'000;
constexpr size_t kMostPrimitives = size_t{1} << 18;
/// No call waits for a whole method.
constexpr int kWholeBudgets = 16;
/// A turn of a loop is long after so many operators, and nearly over with so many times more behind than
/// ahead.
constexpr size_t kManyOperators = 128;
constexpr int kLateness = 2;
/// More than a region has storages, so that origins from different turns never meet.
constexpr int64_t kClockStep = int64_t{1} << 24;

bool follows_a_float(const Node* invariant) {
  std::set<const Node*> seen;
  const std::function<bool(const Node*)> follows = [&](const Node* node) {
    return seen.insert(node).second && ((node->prim == Prim::Argument && is_float(node->element)) ||
                                        std::ranges::any_of(node->operands, follows));
  };
  return follows(invariant);
}

/// The last `raise` of a region that does nothing else.
const ir::Node* raise_in(const ir::Region& region) {
  const ir::Node* found = region.terminator();
  ir::walk(region, [&](const ir::Node& node) {
    if (node.op == Op::Refuse || (node.op == Op::Raise && !node.inputs[0]->type.never())) found = &node;
  });
  return found;
}

/// A test of whether there are none, or only one, comes out the same in nearly all the turns of a loop.
bool may_change_with_turns(const Node& test) {
  if (test.prim == Prim::Not) return may_change_with_turns(*test.operands[0]);
  const auto is_unit = [](const Node* side) { return side->equals(0) || side->equals(1); };
  return info(test.prim).family == Family::Predicate && std::ranges::none_of(test.operands, is_unit);
}

/// Whether both arms go on, and the turn of the loop that the region began in is nearly over.
bool forks_late_in_turn(const ir::Node& branch, const Request& request) {
  const ir::Node* loop = request.head.parent->owner;
  while (loop != nullptr && loop->op != Op::Loop) loop = loop->parent->owner;
  const auto raises = [](const ir::Region* arm) { return !leaves(*arm, *arm); };
  if (loop == nullptr || std::ranges::any_of(branch.regions, raises)) return false;
  const auto place_of = [&](const ir::Node* node) { return request.survey.position.at(node); };
  return place_of(&branch) - place_of(&request.head) >
         kLateness * (place_of(loop->regions[0]->terminator()) - place_of(&branch));
}

}  // namespace

Lowering::Lowering(const Request& request)
    : request_(request),
      modes_(request.signature.modes),
      survey_(request.survey),
      trials_(survey_.trials[modes_.grad_enabled]),
      program_(std::make_shared<Program>()),
      tracer_(*program_),
      b_(tracer_.builder),
      tape_(tracer_),
      reader_(tracer_, request.signature, request.module, request.fixes_sizes),
      counts_(b_, request.counts),
      sites_{&request.head} {
  tracer_.state.grad_enabled = modes_.grad_enabled;
  tracer_.state.switches.attention_kernels = modes_.attention_kernels;
  tracer_.may_record = modes_.may_record;
  tracer_.default_element = modes_.default_element;
  tracer_.clamp_slope_at_bound = modes_.clamp_slope_at_bound;
  tracer_.fuses_attention_of = modes_.fuses_attention_of;
  tracer_.draws_through_mkl = modes_.draws_through_mkl;
  tracer_.default_generator = [this] {
    require(!modes_.is_gpu, "on a GPU, random numbers are left to the library");
    const Operand generator = reader_.read({.from = Source::From::Generator});
    require(generator.opaque == nullptr, generator.opaque);
    return generator.tensor;
  };
  tracer_.is_on_every_path = [this] { return is_on_every_path(); };
  if (request.takes_counts && !modes_.is_gpu)
    tracer_.expect_count = [this](Node* computed) { return counts_.expect(computed); };
  tracer_.device = modes_.device;
  tracer_.is_on_gpu = modes_.is_gpu;
  tracer_.is_current_device = modes_.is_current_device;
  tracer_.fixes_sizes = request.fixes_sizes;
  reader_.equal_sizes = request.equal_sizes;
  tracer_.find_class = [](std::string_view name) {
    return name == "torch.Size" ? ir::size_class()
                                : ir::make_tuple_class(std::string(name), {"values", "indices"});
  };
  tracer_.apply_to_elements = [this](const Operand& function, Operands arguments) {
    return apply_to_elements(function, std::move(arguments));
  };
}

void Lowering::run(std::optional<int> last_step) {
  last_step_ = last_step;
  try {
    // The head may be nested. The nodes around it, up to the nearest loop, count as entered.
    const ir::Node* node = &request_.head;
    for (const ir::Node* outer = node->parent->owner; outer != nullptr && outer->op != Op::Loop;
         outer = outer->parent->owner) {
      scopes_.insert(scopes_.begin(), {outer});
    }
    for (size_t skipped = 0;; skipped = 1) {
      const std::vector<ir::Node*>& nodes = node->parent->nodes;
      Flow flow = run_nodes(*node->parent, std::ranges::find(nodes, node) - nodes.begin() + skipped);
      for (bool arrived = false; !arrived && !scopes_.empty();) {
        const ir::Node* left = scopes_.back().node;
        flow = close_scope(std::move(flow));
        arrived = flow && flow->target == left;
      }
      require(flow && !flow->repeats, "a branch on computed values leaves the region");
      node = flow->target;
      bind(node->outputs, flow->values);
    }
  } catch (const Reached&) {
    obstacle_ = nullptr;
  } catch (const Unsupported& error) {
    obstacle_ = current_;
    reason_ = error.what();
  }
}

Region Lowering::describe() {
  const Ending& ending = endings_.back();
  std::vector<const ir::Node*> operators(operators_.begin(), operators_.begin() + ending.operators);
  // Those of a closure have no position, and unrolling repeats some.
  std::erase_if(operators, [&](const ir::Node* node) { return !survey_.position.contains(node); });
  std::ranges::sort(operators, {}, [&](const ir::Node* node) { return survey_.position.at(node); });
  operators.erase(std::unique(operators.begin(), operators.end()), operators.end());
  std::vector<int> symbolic_words = reader_.symbolic_words;
  if (!request_.fixes_sizes) std::ranges::copy(counts_.words, std::back_inserter(symbolic_words));
  return {.inputs = reader_.inputs,
          .word_count = program_->word_count,
          .symbolic_words = std::move(symbolic_words),
          .count_words = counts_.words,
          .counts = counts_.examples(),
          .program = program_,
          .needs_current_device = tracer_.needs_current_device,
          .stop = ending.node,
          .operators = std::move(operators),
          .has_loop = has_loop_,
          .has_branch = has_branch_,
          .obstacle = obstacle_,
          .reason = reason_};
}

std::vector<const ir::Value*> Lowering::live_values() const {
  if (obstacle_ != nullptr) throw Unsupported(reason_);
  const int position = survey_.position.at(endings_.back().node);
  std::vector<const ir::Value*> live;
  for (const auto& [value, operand] : values_) {
    const auto use = survey_.last_use.find(value);
    if (use != survey_.last_use.end() && use->second >= position) live.push_back(value);
  }
  std::ranges::sort(live, {}, [&](const ir::Value* value) { return survey_.number.at(value); });
  return live;
}

Lowering::Operands Lowering::operands_of(const std::vector<const ir::Value*>& values) const {
  Operands operands;
  for (const ir::Value* value : values) operands.push_back(values_.at(value));
  return operands;
}

Region Lowering::hand_on(const Operands& results) {
  counts_.put_first();
  Outputs outputs = write_outputs(tracer_, reader_.inputs, results);
  remove_dead_code(*program_);
  // An operator may make checks of both kinds, so the assertions get sites of their own, from here on.
  const int first_assertion = static_cast<int>(sites_.size());
  for (Node* check : modes_.is_gpu ? finish_for_gpu(modes_, tracer_, sites_) : Nodes()) {
    int& site = check->as<payload::Failure>().site;
    site = add_site(sites_[site]);
  }
  reader_.optimize(/*finite_site=*/0);
  if (outputs.recorded.empty() && !modes_.is_gpu)
    leave_room(*program_, reader_, outputs, /*finds_appends=*/!request_.fixes_sizes);
  Region region = describe();
  region.outputs = std::move(outputs);
  // Counted from 1 in each region, so that equal regions share a kernel.
  walk(program_->main, [&](Node& node) {
    if (node.find<payload::Failure>() == nullptr) return;
    int& site = node.as<payload::Failure>().site;
    region.sites.push_back(sites_[site]);
    const bool is_asserted = site >= first_assertion;
    site = static_cast<int>(region.sites.size());
    if (is_asserted) region.asserted_sites.insert(site);
  });
  return region;
}

Region Lowering::finish_probe() {
  program_->main.nodes.resize(counts_.put_first());
  remove_dead_code(*program_);
  walk(program_->main, [&](Node& node) {
    if (node.find<payload::Failure>() != nullptr) node.as<payload::Failure>().site = 0;
  });
  Region region = describe();
  for (Input& input : region.inputs)
    input.written = input.is_changed = input.differentiated = input.stands_apart = false;
  region.is_probe = true;
  return region;
}

Region Lowering::finish() {
  std::vector<const ir::Value*> live = live_values();
  Operands results = operands_of(live);
  reader_.check_writes();
  const size_t nodes_before = program_->nodes.size();
  History history = plan_history(results);
  if (modes_.is_gpu && !history.parts.empty() && !history.is_replayed) {
    require_silent_replay(tracer_, sites_);
    // The plan has made the derivatives on trial.
    require_fit_for_gpu(modes_, tracer_, nodes_before, nullptr);
  }
  std::ranges::copy(saved_products(results, history), std::back_inserter(results));
  Region region = hand_on(results);
  std::vector<int>& recipes = region.outputs.results;
  region.outputs.saved.assign(recipes.begin() + std::ssize(live), recipes.end());
  recipes.resize(live.size());
  region.live_values = std::move(live);
  region.history = std::move(history);
  return region;
}

void Lowering::spend_step() {
  require(unrolling_ == nullptr || around_.forks_at_exits ||
              operators_.size() - unrolled_from_ < kMostUnrolledOperators,
          "it is too long to unroll");
  if (!last_step_ && trials_.wasted_steps >= kMostWastedSteps && at_ending())
    require(operators_.size() < 2 * trials_.longest_region + kLeastLookahead,
            "longer regions of this function have come to nothing");
  const int budgets = tracer_.is_whole ? kWholeBudgets : 1;
  if (++steps_ > budgets * kMostSteps || program_->nodes.size() > budgets * kMostPrimitives) give_up();
}

void Lowering::give_up() {
  // The interpreter comes to the inner loops next. Those that are at fault are not to cost as much again.
  // With fixed sizes more is unrolled, so that says nothing of a loop as such.
  for (const Scope& scope : scopes_) {
    if (scope.node != nullptr && scope.node->op == Op::Loop && !request_.fixes_sizes && !tracer_.is_whole &&
        2 * scope.first_step < steps_)
      survey_.costly_loops.emplace(scope.node, steps_);
  }
  throw OverBudget(steps_);
}

bool Lowering::at_ending() const {
  return nesting_ == 0 && tracer_.state.levels.empty() && tracer_.state.grad_enabled == modes_.grad_enabled &&
         tracer_.state.switches.attention_kernels == modes_.attention_kernels &&
         std::ranges::all_of(scopes_, [](const Scope& scope) { return scope.exits.empty(); });
}

bool Lowering::is_on_every_path() const {
  return b_.current().owner == nullptr && tracer_.predicate == nullptr &&
         std::ranges::all_of(scopes_,
                             [](const Scope& scope) { return scope.exits.empty() && scope.repeats.empty(); });
}

Lowering::Flow Lowering::run_nodes(const ir::Region& region, size_t first) {
  for (const ir::Node* node : std::span(region.nodes).subspan(first)) {
    if (node->op == Op::Constant || node->op == Op::Undefined) continue;
    if (at_ending()) {
      if (!endings_.empty()) reader_.check_new_writes();
      const int step = static_cast<int>(endings_.size());
      endings_.push_back(
          {step, node, static_cast<int>(operators_.size()), work_, static_cast<int>(program_->nodes.size())});
      if (step == last_step_ || node->op == Op::Return || node->op == Op::Repeat) throw Reached{};
    }
    current_ = node;
    b_.site = add_site(node);
    if (modes_.obstacle != nullptr) throw Unsupported(modes_.obstacle);
    spend_step();
    if (ir::is_terminator(node->op)) return run_terminator(*node);
    if (node->regions.empty()) {
      if (!tracer_.is_whole) {
        run_node(*node);
      } else if (std::optional<Flow> elsewhere = run_whole_node(*node)) {
        return *elsewhere;
      }
      continue;
    }
    Flow flow = around_.is_lenient && node->op != Op::Loop
                    ? run_stacking_lists(*node, [&] { return run_structure(*node); })
                    : run_structure(*node);
    if (!flow || flow->target != node) return flow;
    bind(node->outputs, flow->values);
  }
  throw std::logic_error("a region has no terminator");
}

Lowering::Flow Lowering::run_terminator(const ir::Node& node) {
  if (node.op == Op::Raise && !around_.handlers.empty() && tracer_.predicate == nullptr &&
      !node.inputs[0]->type.never())
    return run_handler(get(*node.inputs[0]));
  if (node.op == Op::Raise || node.op == Op::Refuse) {
    require(
        nesting_ > 0 || std::ranges::any_of(scopes_, [](const Scope& scope) { return !scope.exits.empty(); }),
        "it raises");
    if (tracer_.predicate != nullptr) {
      tracer_.check(b_.boolean(false), Status::Raised);
    } else {
      b_.fail(Status::Raised);
    }
    return std::nullopt;
  }
  require(node.op != Op::Return || tracer_.predicate != nullptr || tracer_.is_whole,
          "it returns from inside a branch on computed values");
  Edge edge{.target = node.target, .repeats = node.op == Op::Repeat};
  for (const ir::Value* input : node.inputs) edge.values.push_back(get(*input));
  return edge;
}

Lowering::Flow Lowering::run_structure(const ir::Node& node) {
  // A kernel gives the whole call back rather than raise, so a Try is only its first region.
  scopes_.push_back({.node = &node, .first_step = steps_});
  return close_scope(node.op == Op::If                        ? run_if(node)
                     : node.op == Op::Loop                    ? run_loop(node)
                     : node.op == Op::Try && tracer_.is_whole ? run_try(node)
                                                              : run_nodes(*node.regions[0]));
}

void Lowering::begin_dynamic_control() {
  require(request_.takes_control, "machine code that took in this branch or loop kept giving up");
  // Every edge then has a value for each slot that may differ between them.
  for (int slot : survey_.stored_slots) {
    if (!tracer_.state.stored_slots.contains(slot))
      tracer_.state.stored_slots[slot] = reader_.read_slot(slot);
  }
}

Lowering::Flow Lowering::run_if(const ir::Node& node) {
  Node* condition = as_settled(truth(get(*node.inputs[0])));
  if (unrolling_ != nullptr && !condition->is_constant() && !(condition->invariant && may_guard_turns())) {
    const ir::Region& turn = *unrolling_->regions[0];
    const bool first_leaves = leaves(*node.regions[0], turn);
    if (first_leaves || leaves(*node.regions[1], turn)) {
      require(around_.forks_at_exits, "its turns are not certain");
      return run_arm(node, tracer_.assume(condition, first_leaves));
    }
  }
  // No search could find an example for each way that floats may go.
  const bool is_open = tracer_.is_whole && condition->invariant && !is_split(node) &&
                       !around_.forks_at_exits && follows_a_float(condition);
  // As a rule for sampling does after the model. With a guard, all of the turn would be compiled again once
  // the test changed, and be interpreted meanwhile.
  if (!tracer_.is_whole && condition->invariant && may_change_with_turns(*condition) &&
      operators_.size() >= kManyOperators && at_ending())
    require(!forks_late_in_turn(node, request_), "it tests a number that may change from turn to turn");
  if (condition->invariant && !is_open) return run_arm(node, b_.decide(condition));
  for (size_t arm = 0; arm < 2 && around_.handlers.empty(); ++arm) {
    if (leaves(*node.regions[arm], *node.regions[arm])) continue;
    // An arm that only raises need not be lowered, message and all.
    if (condition->invariant) return run_arm(node, b_.decide(condition));
    if (tracer_.is_whole) b_.site = add_site(raise_in(*node.regions[arm]));
    tracer_.check(arm == 0 ? b_.invert(condition) : condition, Status::Raised);
    return run_nodes(*node.regions[1 - arm]);
  }
  if (tracer_.predicate != nullptr) return run_predicated(node, condition);
  if (tracer_.is_whole && forks_at(node, condition)) return run_arm(node, tracer_.assume(condition));
  if (const std::optional<Word> holds =
          request_.takes_control && !tracer_.is_whole ? primitives::foresee(*condition) : std::nullopt) {
    could_foresee_ = true;
    if (request_.foresees) {
      // Such a kernel is dropped as one with a branch is, should other sizes keep going the other way.
      has_branch_ = true;
      b_.check(*holds != 0 ? condition : b_.invert(condition), Status::RarePath);
      return run_nodes(*node.regions[*holds != 0 ? 0 : 1]);
    }
  }

  begin_dynamic_control();
  has_branch_ = true;
  // An arm that never comes back goes aside, so that the other needs no merge.
  const size_t aside = jumps_to(*node.regions[0], &node) && !jumps_to(*node.regions[1], &node) ? 1 : 0;
  State before = tracer_.state;
  b_.open(b_.make({.prim = Prim::When, .operands = {aside == 0 ? condition : b_.invert(condition)}}));
  ++nesting_;
  keep(run_nodes(*node.regions[aside]));
  for (Scope& scope : scopes_) {
    if (scope.branch == nullptr && !scope.exits.empty()) scope.branch = &node;
  }
  --nesting_;
  b_.close();
  tracer_.state = std::move(before);
  return run_nodes(*node.regions[1 - aside]);
}

Lowering::Flow Lowering::run_arm(const ir::Node& node, bool first) {
  const ir::Region& arm = *node.regions[first ? 0 : 1];
  if (!tracer_.is_whole || !around_.handlers.empty() || tracer_.predicate != nullptr || leaves(arm, arm))
    return run_nodes(arm);
  b_.site = add_site(raise_in(arm));
  b_.fail(Status::Raised);
  return std::nullopt;
}

/// In the function of a `map_`, each element goes its own way, so both arms are run.
Lowering::Flow Lowering::run_predicated(const ir::Node& node, Node* condition) {
  Node* outer = tracer_.predicate;
  tracer_.predicate = b_.both(outer, condition);
  keep(run_nodes(*node.regions[0]));
  tracer_.predicate = b_.both(outer, b_.invert(condition));
  return run_nodes(*node.regions[1]);
}

void Lowering::keep(Flow flow) {
  if (!flow) return;
  const auto scope = std::find_if(scopes_.rbegin(), scopes_.rend(),
                                  [&](const Scope& each) { return each.node == flow->target; });
  require(scope != scopes_.rend(), "a branch on computed values leaves the region");
  if (flow->repeats) {
    require(tracer_.predicate == nullptr, "its function loops on the elements");
    tracer_.state.clock = b_.add(tracer_.state.clock, b_.integer(kClockStep));
    for (const auto& [place, like] : scope->stacked) {
      const Operand& list = flow->values[place];
      if (list.cell < 0 || is_growing(list)) continue;
      const Operand stacked = stack_list(tracer_, content_of(list), {&like, 1});
      content_of(list) = stacked;
    }
  }
  flow->seal(tracer_);
  (flow->repeats ? scope->repeats : scope->exits).push_back(std::move(*flow));
}

Lowering::Operands Lowering::merge_predicated(const std::vector<Edge>& edges) {
  Operands values = edges.back().values;
  tracer_.predicate = edges.back().predicate;
  for (auto edge = edges.rbegin() + 1; edge != edges.rend(); ++edge) {
    tracer_.predicate = b_.either(tracer_.predicate, edge->predicate);
    for (size_t i = 0; i < values.size(); ++i) {
      const Operand& value = edge->values[i];
      if (value == values[i] || value.opaque == kUndefined) continue;
      require(values[i].opaque == kUndefined || (value.number != nullptr && values[i].number != nullptr),
              "its function branches on more than numbers");
      values[i] =
          values[i].opaque == kUndefined ? value : number_select(tracer_, edge->predicate, value, values[i]);
    }
  }
  return values;
}

Lowering::Flow Lowering::close_scope(Flow flow) {
  if (scopes_.back().exits.empty()) {
    scopes_.pop_back();
    return flow;
  }
  keep(std::move(flow));
  Edge merged{.target = scopes_.back().node};
  if (tracer_.predicate != nullptr) {
    merged.values = merge_predicated(scopes_.back().exits);
    scopes_.pop_back();
    return merged;
  }

  // A block goes around the nodes from the first that has an edge out.
  Body* outer = &b_.current();
  size_t first = outer->nodes.size();
  for (const Edge& edge : scopes_.back().exits) {
    if (edge.body == outer) continue;
    const Node* holder = edge.body->owner;
    while (holder->parent != outer) holder = holder->parent->owner;
    first = std::min<size_t>(first, std::ranges::find(outer->nodes, holder) - outer->nodes.begin());
  }
  Node* block = b_.make({.prim = Prim::Block});
  b_.wrap(block, first);
  for (Scope& scope : scopes_) {
    for (std::vector<Edge>* edges : {&scope.exits, &scope.repeats}) {
      if (!edges->empty() && edges->back().body == outer) edges->back().body = body_of(*block);
    }
  }
  std::vector<Edge> exits = std::move(scopes_.back().exits);
  for (Edge& edge : exits) edge.ignore_later_changes(tracer_);
  joining_ = scopes_.back().branch;
  scopes_.pop_back();
  if (merged.target != nullptr) current_ = merged.target;
  Merge merge(tracer_, exits[0], false,
              (around_.is_lenient && !around_.way) || std::ranges::any_of(exits, &Edge::is_lenient));
  for (const Edge& edge : std::span(exits).subspan(1)) merge.absorb(edge);
  merged.values = merge.enter(block);
  for (const Edge& edge : exits)
    b_.append(
        b_.make({.prim = Prim::Exit, .operands = merge.operands(edge), .payload = payload::Target{block}}),
        edge.body);
  merge.close();
  joining_ = nullptr;
  return merged;
}

Lowering::Checkpoint Lowering::checkpoint() const {
  Checkpoint point{b_.mark(), tracer_.state, {},          operators_.size(),     work_,
                   nesting_,  has_loop_,     has_branch_, whole_.answers.size(), tracer_.changes.size()};
  for (const Scope& scope : scopes_) point.edge_counts.emplace_back(scope.exits.size(), scope.repeats.size());
  return point;
}

void Lowering::restore(const Checkpoint& point) {
  b_.rewind(point.mark);
  tracer_.state = point.state;
  scopes_.resize(point.edge_counts.size());
  for (size_t i = 0; i < scopes_.size(); ++i) {
    scopes_[i].exits.resize(point.edge_counts[i].first);
    scopes_[i].repeats.resize(point.edge_counts[i].second);
    if (scopes_[i].exits.empty()) scopes_[i].branch = nullptr;
  }
  operators_.resize(point.operators);
  work_ = point.work;
  nesting_ = point.nesting;
  has_loop_ = point.has_loop;
  has_branch_ = point.has_branch;
  whole_.answers.resize(point.answers);
  for (; tracer_.changes.size() > point.changes; tracer_.changes.pop_back()) tracer_.changes.back().undo();
}

Operand Lowering::apply_to_elements(const Operand& function, Operands arguments) {
  require(function.kind == Kind::Function && function.opaque == nullptr,
          "its function is made outside the region");
  const ir::Node* call = current_;
  const ir::Region& body = *request_.module.find_function(function.text)->body;
  arguments.insert(arguments.begin(), function.items.begin(), function.items.end());
  require(arguments.size() == body.parameters.size(), "its function takes other arguments");
  bind(body.parameters, arguments);
  ++nesting_;
  tracer_.predicate = b_.boolean(true);
  scopes_.push_back({});
  const Flow flow = close_scope(run_nodes(body));
  require(flow.has_value(), "its function always raises");
  tracer_.predicate = nullptr;
  --nesting_;
  ++work_;
  current_ = call;
  return flow->values[0];
}

}  // namespace rushlight::lowering
