// What lowering does only for a whole method: forks, capacities, calls and exceptions.

#include "lowering/containers.h"
#include "lowering/control_flow.h"
#include "lowering/host_calls.h"
#include "lowering/lowering.h"
#include "operators/table.h"

namespace rushlight::lowering {

using ir::Op;

namespace {

constexpr size_t kDeepestPlace = 96;
/// With more elements than this, a tensor's bytes could overflow the sums that they go into.
constexpr double kMostElements = 0x1p46;

/// Whether the program may go on, once the handler of this `try` has the exception.
bool may_catch(const ir::Node& node) {
  const ir::Region& handler = *node.regions[1];
  if (any_node(handler, [](const ir::Node& each) { return each.op == Op::Return; })) return false;
  const ir::Node* landing = handler.terminator()->target;
  if (handler.nodes.size() > 1 || handler.terminator()->op != Op::Exit) return leaves(handler, handler);
  const ir::Region& rest = *landing->parent;
  return std::any_of(std::ranges::find(rest.nodes, landing) + 1, rest.nodes.end(), [&](const ir::Node* each) {
    return each->target != nullptr || each->op == Op::Return ||
           std::ranges::any_of(each->regions, [&](const ir::Region* inner) { return leaves(*inner, rest); });
  });
}

bool is_batch_of_rows(const ir::Node& node) {
  return std::ranges::any_of(node.regions[1]->nodes, [](const ir::Node* each) {
    return each->op == Op::Builtin && each->get("name").text == "rows.exit";
  });
}

void guard_against_overflow(Builder& b) {
  std::set<Shape> shapes;
  walk(b.program().main, [&](const Node& node) {
    Shape bounds;
    for (Node* size : node.shape) bounds.push_back(bound_of(size));
    std::ranges::sort(bounds, {}, &Node::id);
    shapes.insert(bounds);
  });
  // Of the shapes with the same symbols, only the largest matters.
  std::map<std::vector<int>, double> factors;
  for (const Shape& shape : shapes) {
    std::vector<int> symbols;
    double factor = 1;
    for (const Node* size : shape) {
      if (!size->is_constant()) symbols.push_back(size->id);
      factor *= size->is_constant() ? static_cast<double>(size->hint) : 1;
    }
    factors[symbols] = std::max(factors[symbols], factor);
  }
  for (const auto& [symbols, factor] : factors) {
    Node* count = b.real(factor);
    for (int id : symbols) count = b.mul(count, b.cast(&b.program().nodes[id], Element::Float64));
    require(b.decide(b.le(count, b.real(kMostElements))), kTooLarge);
  }
}

}  // namespace

Whole lower_whole(const WholeRequest& request) {
  const Request region{request.module, request.survey, *request.survey.function.body->nodes[0],
                       request.signature};
  return Lowering(region).run_whole(request);
}

Operand settle_either(Tracer& tracer, const Operand& operand) {
  if (!is_either(operand)) return operand;
  Node* is_first = operand.items[0].number;
  if (!tracer.builder.in_loop()) return settle_either(tracer, operand.items[tracer.assume(is_first) ? 1 : 2]);
  require(operand.opaque == kMaybeNone, operand.opaque);
  tracer.check(is_first, Status::RarePath);
  return settle_either(tracer, operand.items[1]);
}

void Lowering::begin_whole(const WholeRequest& request) {
  course_ = &request.course;
  nesting_ = 1;
  around_.is_lenient = course_->is_lenient;
  tracer_.is_whole = true;
  tracer_.zero_size = b_.view(b_.iota(b_.integer(1)), {}, {{b_.integer(0), {}}});
  tracer_.zero_size->limit = b_.integer(1);
  tracer_.choose_path = [this](Node* condition, bool first) { return choose_path(condition, first); };
  tracer_.try_speculation = [this](Node* condition) {
    if (course_->cautious.contains(current_)) return false;
    whole_.speculations.insert(current_);
    const int site = std::exchange(b_.site, add_site(current_, Site::Means::OtherPath));
    tracer_.check(condition, Status::RarePath);
    b_.site = site;
    return true;
  };
  tracer_.find_capacity = [this] { return find_capacity(); };
  tracer_.call = [this](const Operand& function, Operands arguments) {
    return call_closure(function, std::move(arguments));
  };
  b_.divert = [this](Node* condition, Status status) { return divert(condition, status); };
  // All that has guards or cells is read before any path of control parts from another.
  for (const ir::Value* parameter : survey_.function.body->parameters) values_[parameter] = get(*parameter);
  for (int slot : request.slots) {
    const Operand value = reader_.read_slot(slot);
    tracer_.state.stored_slots[slot] = value;
  }
}

Whole Lowering::run_whole(const WholeRequest& request) {
  current_ = survey_.function.body->terminator();
  try {
    begin_whole(request);
    scopes_.push_back({});
    const Flow flow = close_scope(run_nodes(*survey_.function.body));
    current_ = survey_.function.body->terminator();
    b_.site = add_site(current_);
    if (flow) {
      reader_.check_writes();
      request.hand_over(tracer_, reader_.inputs, flow->values[0]);
      commit_inputs(tracer_, reader_.inputs);
    } else {
      whole_.outcome = Whole::Outcome::Raises;
    }
    guard_against_overflow(b_);
  } catch (const Unsupported& error) {
    whole_.outcome = Whole::Outcome::Refused;
    whole_.obstacle = current_;
    whole_.reason = error.what();
    whole_.steps = steps_;
    whole_.is_final = !can_lower(*current_);
    program_->main.nodes.clear();
  }
  describe_whole();
  return std::move(whole_);
}

void Lowering::describe_whole() {
  add_site(current_);
  remove_dead_code(*program_);
  if (whole_.outcome == Whole::Outcome::Returns) reader_.optimize(add_site(current_, Site::Means::NotFinite));
  walk(program_->main, [&](Node& node) {
    if (node.find<payload::Failure>() == nullptr) return;
    auto& [status, site] = node.as<payload::Failure>();
    const auto meaning = site_meanings_.find(site);
    const Site described{sites_[site], meaning != site_meanings_.end() ? meaning->second : Site::Means::Error,
                         status};
    const auto known = std::ranges::find(whole_.sites, described);
    site = static_cast<int>(known - whole_.sites.begin()) + 1;
    if (known == whole_.sites.end()) whole_.sites.push_back(described);
  });
  whole_.program = program_;
  whole_.inputs = reader_.inputs;
  whole_.tensors = reader_.tensors;
}

void Lowering::note_join(const ir::Node& node) {
  if (std::ranges::count(whole_.joins, &node) == 0) whole_.joins.push_back(&node);
}

int Lowering::add_site(const ir::Node* node, Site::Means means) {
  if (tracer_.is_whole) whole_.guard_nodes.resize(program_->guards.size(), sites_[b_.site]);
  const int site = static_cast<int>(sites_.size());
  sites_.push_back(node);
  if (means != Site::Means::Error) site_meanings_[site] = means;
  return site;
}

bool Lowering::forks_at(const ir::Node& branch, const Node* condition) {
  if (b_.in_loop() && !condition->invariant)
    return around_.way && attempts_[around_.way->loop].splits.contains(&branch);
  if (!is_split(branch)) note_join(branch);
  return is_split(branch);
}

bool Lowering::choose_path(Node* condition, bool first_answer) {
  if (as_settled(condition)->is_constant()) return as_settled(condition)->hint != 0;
  Way* way = around_.way.get();
  require((way != nullptr || !b_.in_loop()) && tracer_.predicate == nullptr && condition->batches == 0,
          "its meaning depends on a number that is computed in a loop");
  auto& answers = way != nullptr ? way->answers : whole_.answers;
  const std::map<Fork, bool>& wanted = way != nullptr ? way->wanted : course_->answers;
  Fork fork = around_.place;
  fork.emplace_back(current_, 0);
  while (std::ranges::count(answers, fork, &std::pair<Fork, bool>::first) > 0) ++fork.back().second;
  const auto given = wanted.find(fork);
  const bool answer = given != wanted.end() ? given->second : first_answer;
  answers.emplace_back(std::move(fork), answer);
  if (way != nullptr) {
    require(std::none_of(program_->nodes.begin() + way->block->id, program_->nodes.end(),
                         [](const Node& node) { return node.prim == Prim::Call; }),
            "its arms differ in shapes or kinds of value, and a function of the host's comes before it in a "
            "loop");
    b_.open(b_.make({.prim = Prim::When, .operands = {answer ? b_.invert(condition) : condition}}));
    b_.append(b_.make({.prim = Prim::Exit, .payload = payload::Target{way->block}}));
    b_.close();
  } else {
    const int site = std::exchange(b_.site, add_site(current_, Site::Means::OtherPath));
    b_.check(answer ? condition : b_.invert(condition), Status::RarePath);
    b_.site = site;
  }
  if (!b_.current().nodes.empty()) settled_.push_back({condition, answer, b_.current().nodes.back()});
  return answer;
}

Node* Lowering::as_settled(Node* condition) {
  const bool is_negated = condition->prim == Prim::Not;
  for (const auto& [known, holds, witness] : settled_) {
    if ((known == condition || (is_negated && known == condition->operands[0])) && b_.visible(witness))
      return b_.boolean(holds == (known == condition));
  }
  return condition;
}

Node* Lowering::find_capacity() {
  const auto [word, is_new] = whole_.capacities.try_emplace(current_, program_->word_count);
  if (is_new) program_->add_words(1);
  Node* capacity = b_.argument(word->second, Element::Int64, course_->capacity_of(current_));
  if (is_new) tracer_.capacity_sites[capacity] = add_site(current_, Site::Means::OutOfRoom);
  return tracer_.settle(capacity);
}

std::optional<Lowering::Flow> Lowering::run_whole_node(const ir::Node& node) {
  if (node.op == Op::Call || node.op == Op::Apply) {
    Operands arguments;
    for (const ir::Value* input : node.inputs) arguments.push_back(get(*input));
    std::string callee;
    if (node.op == Op::Call) {
      callee = node.get("callee").text;
    } else {
      const Operand function = arguments[0];
      if (tape_.remove_hook(function)) {
        bind(node.outputs, {Operand()});
        return std::nullopt;
      }
      if (function.kind == Kind::Function && function.input >= 0 &&
          reader_.form_of(function.input).is_callable()) {
        require(node.find("keywords") == nullptr, "a function of the host's takes no keywords");
        bind(node.outputs,
             {call_host(tracer_, reader_.form_of(function.input), std::span(arguments).subspan(1))});
        return std::nullopt;
      }
      require(
          function.kind == Kind::Function && function.opaque == nullptr && node.find("keywords") == nullptr,
          "it calls a function that is not known when the library is built");
      callee = function.text;
      arguments.insert(arguments.erase(arguments.begin()), function.items.begin(), function.items.end());
    }
    Flow flow = run_call(callee, arguments);
    if (!flow || flow->target != nullptr) return flow;
    bind(node.outputs, flow->values);
    return std::nullopt;
  }
  // What is put in a list is taken to be there, as the list could not hold None.
  const bool forks =
      b_.in_loop() && !passes_on(node) && (node.op != Op::Method || node.get("name").text != "append");
  for (const ir::Value* input : node.inputs) {
    if (!forks || !is_either(get(*input))) continue;
    Flow flow = run_on_either(node, *input);
    if (!flow || flow->target != &node) return flow;
    bind(node.outputs, flow->values);
    return std::nullopt;
  }
  const Builder::Mark mark = b_.mark();
  const int site = b_.site;
  try {
    run_node(node);
    return std::nullopt;
  } catch (const Raises& error) {
    if (error.status == Status::RarePath || tracer_.predicate != nullptr) throw;
    // Only bodies that a rule has left open are dropped.
    b_.rewind({mark.depth, program_->nodes.size()});
    current_ = &node;
    b_.site = site;
    if (const std::optional<Operand> exception = exception_for(error.status)) return run_handler(*exception);
    b_.fail(error.status);
    return Flow();
  }
}

Lowering::Flow Lowering::run_on_either(const ir::Node& node, const ir::Value& input) {
  const Operand either = get(input);
  const auto run_with = [&](const Operand& value) -> Flow {
    values_[&input] = value;
    const std::optional<Flow> elsewhere = run_whole_node(node);
    values_[&input] = either;
    if (elsewhere) return *elsewhere;
    return Edge{.target = &node, .values = operands_of({node.outputs.begin(), node.outputs.end()})};
  };
  const bool was_lenient = std::exchange(around_.is_lenient, true);
  scopes_.push_back({.node = &node});
  const State before = tracer_.state;
  const Checkpoint start = checkpoint();
  try {
    b_.open(b_.make({.prim = Prim::When, .operands = {b_.invert(either.items[0].number)}}));
    keep(run_with(either.items[2]));
    b_.close();
    tracer_.state = before;
  } catch (const Unsupported&) {
    // Nearly all that takes the first and not the second is an error in eager too.
    restore(start);
    b_.check(either.items[0].number, Status::RarePath);
  }
  Flow flow = close_scope(run_with(either.items[1]));
  around_.is_lenient = was_lenient;
  return flow;
}

Lowering::Flow Lowering::run_call(const std::string& callee, const Operands& arguments) {
  require(around_.place.size() < kDeepestPlace, "it calls itself to a depth that depends on the data");
  const ir::Region& body = *request_.module.find_function(callee)->body;
  require(arguments.size() == body.parameters.size(), "its function takes other arguments");
  const ir::Node* call = current_;
  // A function may be running further out too.
  const auto outer_values = values_;
  const ir::Node* unrolling = std::exchange(unrolling_, around_.forks_at_exits ? nullptr : unrolling_);
  require(unrolling_ == nullptr, "it is too long to unroll");
  const bool forks = std::exchange(around_.forks_at_exits, false);
  bind(body.parameters, arguments);
  around_.place.emplace_back(call, 0);
  scopes_.push_back({});
  Flow flow = close_scope(run_nodes(body));
  around_.place.pop_back();
  around_.forks_at_exits = forks;
  unrolling_ = unrolling;
  values_ = outer_values;
  current_ = call;
  return flow;
}

Operand Lowering::call_closure(const Operand& function, Operands arguments) {
  require(function.kind == Kind::Function && function.opaque == nullptr,
          "it calls a function that is not known when the library is built");
  arguments.insert(arguments.begin(), function.items.begin(), function.items.end());
  const auto handlers = std::exchange(around_.handlers, {});
  const int site = b_.site;
  const Flow flow = run_call(function.text, arguments);
  require(flow.has_value(), "its function always raises");
  around_.handlers = handlers;
  b_.site = site;
  return contents(flow->values[0]);
}

Lowering::Flow Lowering::run_try(const ir::Node& node) {
  if (is_batch_of_rows(node)) {
    // The loop over single rows stands behind its batches.
    const Checkpoint start = checkpoint();
    const Surroundings around = around_;
    const ir::Node* unrolling = unrolling_;
    try {
      if (around_.handlers.empty()) return run_nodes(*node.regions[0]);
    } catch (const OverBudget&) {
      throw;
    } catch (const Unsupported&) {
      restore(start);
      around_ = around;
      unrolling_ = unrolling;
      tracer_.predicate = nullptr;
    }
    return run_terminator(*node.regions[1]->terminator());
  }
  if (!may_catch(node) || tracer_.predicate != nullptr) return run_nodes(*node.regions[0]);
  if (is_split(node)) {
    whole_.omissions.emplace_back(&node, "an error inside this `try` ends the call, and is not caught");
    return run_nodes(*node.regions[0]);
  }
  note_join(node);
  around_.handlers.push_back(&node);
  Flow flow = run_nodes(*node.regions[0]);
  around_.handlers.pop_back();
  return flow;
}

Lowering::Flow Lowering::run_handler(const Operand& exception) {
  const ir::Node* node = around_.handlers.back();
  around_.handlers.pop_back();
  bind(node->regions[1]->parameters, {exception});
  Flow flow = run_nodes(*node->regions[1]);
  around_.handlers.push_back(node);
  return flow;
}

std::optional<Operand> Lowering::exception_for(Status status) {
  if (around_.handlers.empty() || tracer_.predicate != nullptr) return std::nullopt;
  const auto exception_of = [&](const char* name, const char* base) {
    return make_exception({.name = name, .bases = {base, "Exception", "BaseException"}});
  };
  const ir::Node& node = *current_;
  const bool has_tensor = std::ranges::any_of(
      node.inputs, [&](const ir::Value* input) { return get(*input).kind == Kind::Tensor; });
  if (status == Status::BadIndex &&
      (node.op == Op::GetItem || node.op == Op::SetItem || node.op == Op::Method)) {
    if (get(*node.inputs[0]).kind == Kind::Dict) return exception_of("KeyError", "LookupError");
    return exception_of("IndexError", "LookupError");
  }
  if (status == Status::DivisionByZero && !has_tensor)
    return exception_of("ZeroDivisionError", "ArithmeticError");
  if (status == Status::BadValue && node.op == Op::Operator &&
      operators::row_of(node).first_name().starts_with("linalg_"))
    return exception_of("torch.linalg.LinAlgError", "RuntimeError");
  return std::nullopt;
}

Operand Lowering::make_exception(const ir::Class& type) {
  const auto place =
      std::ranges::find(exception_classes_, type.name, &ir::Class::name) - exception_classes_.begin();
  if (place == std::ssize(exception_classes_)) exception_classes_.push_back(type);
  return {.kind = Kind::Object, .items = {Operand::of(b_.integer(place))}, .text = kException};
}

bool Lowering::divert(Node* condition, Status status) {
  const std::optional<Operand> exception = exception_for(status);
  if (!exception) return false;
  State before = tracer_.state;
  const auto reads = tracer_.reads;
  const ir::Node* node = current_;
  const int site = b_.site;
  b_.open(b_.make({.prim = Prim::When, .operands = {b_.invert(condition)}}));
  keep(run_handler(*exception));
  b_.close();
  tracer_.state = std::move(before);
  tracer_.reads = reads;
  current_ = node;
  b_.site = site;
  return true;
}

}  // namespace rushlight::lowering
