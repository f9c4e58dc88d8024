#include "frontend/control/lifetimes.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "frontend/control/branches.h"
#include "frontend/control/spending.h"
#include "frontend/state/facts.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"
#include "frontend/state/settle.h"
#include "frontend/state/simple.h"
#include "frontend/values/choices.h"
#include "frontend/values/contents.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

using Objects = std::vector<std::shared_ptr<Watched>>;

/// A finaliser that takes more steps is taken to do something.
constexpr int64_t kLongestIdleFinalizer = 200;
constexpr const char* kWayOut = "Close it yourself, or use it in a `with` statement";

bool is_at(const Cell* state, int position) {
  return PyLong_Check(state->value.ptr()) && state->value.cast<int>() == position;
}

bool is_finished(const Watched& watched) { return is_at(watched.state, Generator::kFinished); }
bool is_managed(const Watched& watched) { return watched.managers > 0 && !watched.always_guards; }

/// Whether finalising it may run code.
bool cleans_up(const Watched& watched) {
  const Generator* generator = as<Generator>(watched.object);
  if (generator == nullptr) return !is_finished(watched);
  const Code& code = *generator->frame->code;
  return !is_finished(watched) && !is_at(watched.state, Generator::kNotStarted) && !code.file->prelude &&
         (!code.plain_yields || code.delegates);
}

bool needs_guards(const Watched& watched) {
  return !is_finished(watched) && !is_managed(watched) &&
         (watched.always_guards || !is_at(watched.state, Generator::kNotStarted));
}

bool is_finished_where_unguarded(const Watched& watched) {
  // A generator that went without guards may well be stepped again. An instance has no such state.
  const bool may_go_on = watched.was_spared && as<Generator>(watched.object) != nullptr;
  return !may_go_on && (is_finished(watched) || needs_guards(watched));
}

std::string name_of(const Watched& watched) {
  const Generator* generator = as<Generator>(watched.object);
  return generator != nullptr ? "the generator `" + generator->frame->code->name + "`"
                              : "a " + name_of_type(type_of(watched.object)) + ", which has a __del__,";
}

Objects unfinished(Context& cx) {
  Objects found;
  for (const auto& watched : cx.lifetimes.watched) {
    if (!is_finished(*watched) && !is_managed(*watched)) found.push_back(watched);
  }
  return found;
}

bool is_same(const Val& a, const Val& b) {
  const Staged* first = as<Staged>(a);
  const Staged* second = first != nullptr ? as<Staged>(b) : nullptr;
  return second != nullptr ? first->value == second->value : a.is(b);
}

/// The number of a root, and that of one of its variables.
struct Place {
  int root = 0, variable = 0;
};

/// Follows references, in the order in which CPython would drop them.
class Search {
 public:
  Search(Context& cx, Objects wanted) : cx_(cx), wanted_(std::move(wanted)) {}

  /// Reached by references that are known on this path, in the order of finding.
  std::vector<const Watched*> found;
  /// For each, where it was first reached.
  std::vector<Place> places;
  /// Those that a cell may hold whose value was lost where paths met, or is a choice.
  std::set<const Watched*> possible;

  bool finds(const Watched& watched) const { return std::ranges::find(found, &watched) != found.end(); }

  void follow(const Lifetimes::Root& root) {
    place_ = {.root = place_.root + 1};
    follow(root.value);
    if (root.cell != nullptr) follow(root.cell);
    if (root.frame != nullptr) follow_variables(*root.frame);
  }

  void follow(const Val& value) {
    if (as_choice(value) != nullptr) {
      const Val left = known_of(cx_, value);
      return as_choice(left) != nullptr ? follow_options(left) : follow(left);
    }
    if (!value) return;
    for (const auto& watched : wanted_) {
      if (!is_same(watched->object, value)) continue;
      watched->holders.insert(path_.begin(), path_.end());
      if (finds(*watched)) continue;
      found.push_back(watched.get());
      places.push_back(place_);
    }
    if (as<Staged>(value) == nullptr && seen_.insert(value.ptr()).second) follow_inside(value);
  }

  void follow_inside(const Val& value) {
    PyObject* object = value.ptr();
    if (token_of(value) != nullptr) return follow_token(value);
    if (PyTuple_Check(object)) return follow_backwards(value);
    if (PyMethod_Check(object)) {
      follow(borrow(PyMethod_GET_FUNCTION(object)));
      return follow(borrow(PyMethod_GET_SELF(object)));
    }
    // Nothing that was there before the call can hold what exists only at compile time.
    const Fresh* fresh = find_fresh(cx_, value);
    if (fresh == nullptr) return;
    follow(fresh->attributes);
    if (PyExceptionInstance_Check(object)) follow(value.attr("args"));
    if (fresh->content == nullptr) return;
    if (as<Pending>(fresh->content->value) != nullptr) return lose(fresh->content);
    path_.push_back(fresh->content);
    const Val items = content_of(value);
    if (PyList_Check(object)) {
      follow_backwards(items);
    } else {
      for (const Val& item : items_of_tuple(items)) follow(item);
    }
    path_.pop_back();
  }

 private:
  void follow(const Cell* cell) {
    if (path_.empty()) ++place_.variable;
    path_.push_back(cell);
    follow(cell->value);
    path_.pop_back();
  }

  void follow_options(const Val& choice) {
    if (!seen_.insert(choice.ptr()).second) return;
    Search inner(cx_, wanted_);
    inner.seen_ = seen_;
    inner.path_ = path_;
    for (const Val& option : options_of(choice)) inner.follow(option);
    possible.insert(inner.found.begin(), inner.found.end());
    possible.insert(inner.possible.begin(), inner.possible.end());
  }

  void follow_backwards(const Val& tuple) {
    const Vals items = items_of_tuple(tuple);
    for (const Val& item : std::views::reverse(items)) follow(item);
  }

  void follow_variables(const Frame& frame) {
    for (const bool captured : {false, true}) {
      for (const Val& name : frame.code->locals) {
        if (frame.code->captured.contains(name.ptr()) == captured) follow(frame.variables.at(name.ptr()));
      }
    }
    for (const Val& name : frame.code->free) {
      if (const auto variable = frame.variables.find(name.ptr()); variable != frame.variables.end())
        follow(variable->second);
    }
  }

  void follow_generator(const Generator& generator) {
    // It has no position on a path that has not made it.
    const Val& position = generator.position->value;
    if (!position || is_at(generator.position, Generator::kFinished)) return;
    for (const auto& [place, cell] : generator.frame->hidden) {
      if (!PyLong_Check(position.ptr()) || place.first->holds_yield(position.cast<int>())) follow(cell);
    }
    follow_variables(*generator.frame);
  }

  void follow_token(const Val& value) {
    if (const Generator* generator = as<Generator>(value)) return follow_generator(*generator);
    if (const Super* super = as<Super>(value)) return follow(super->self);
    if (const Closure* closure = as<Closure>(value)) {
      for (const auto& [name, cell] : closure->free) follow(cell);
      for (const Val& part : items_of_tuple(content_of(closure->defaults))) follow(part);
      if (!closure->attributes) return;
      for (const auto& [name, cell] : *closure->attributes) follow(cell);
    } else if (as<Pending>(value) != nullptr && !path_.empty()) {
      lose(path_.back());
    }
  }

  void lose(const Cell* cell) {
    for (const auto& watched : wanted_) {
      if (watched->holders.contains(cell)) possible.insert(watched.get());
    }
  }

  Context& cx_;
  Objects wanted_;
  NameSet seen_;
  std::vector<const Cell*> path_;
  Place place_;
};

/// Those of `objects` that nothing reaches.
Objects garbage_among(Context& cx, const Objects& objects) {
  Lifetimes& lifetimes = cx.lifetimes;
  Search search(cx, objects);
  // The oldest root is the last to let go.
  for (const Lifetimes::Root& root : lifetimes.roots) search.follow(root);
  for (const auto& [variable, cell] : cx.overrides) search.follow({.cell = cell});
  for (const Borrowed& place : cx.borrowed) search.follow({.cell = place.cell});
  for (const auto& watched : objects) {
    const auto holds_it = [&](uint64_t handler) { return watched->tracebacks.contains(handler); };
    if (std::ranges::any_of(lifetimes.handlers, holds_it)) search.follow(watched->object);
  }
  Objects garbage;
  for (const auto& watched : objects) {
    const int sure_at = std::exchange(watched->sure_at, -1);
    if (search.finds(*watched)) {
      const auto order = std::ranges::find(search.found, watched.get()) - search.found.begin();
      watched->rank = {-search.places[order].root, search.places[order].variable, static_cast<int>(order)};
      watched->sure_at = lifetimes.merges;
    } else if (!search.possible.contains(watched.get())) {
      garbage.push_back(watched);
    } else if (sure_at == lifetimes.merges && cleans_up(*watched)) {
      refuse(cx, "whether " + name_of(*watched) + " is finalised here depends on an earlier branch", kWayOut);
    }
  }
  return garbage;
}

/// Of an instance: a bool, now or at run time.
Val awaits_finalizer(Context& cx, const Watched& instance) {
  const Val state = read_unboxed(cx, instance.state);
  const Val finished = py::int_(Generator::kFinished);
  const Staged* staged = as<Staged>(state);
  if (staged == nullptr) return py::bool_(!state.equal(finished));
  return emit_test(cx, ir::Op::Ne, {staged->value, lower_simple(cx, finished)});
}

/// Finalises the one that CPython would first. The others wait for it, unless it holds them.
void finalize_first(Context& cx, const Objects& garbage) {
  const Watched& first = **std::ranges::min_element(garbage, {}, [](const auto& one) { return one->rank; });
  if (cleans_up(first)) {
    Search inside(cx, garbage);
    inside.follow_inside(first.object);
    if (inside.finds(first)) {
      refuse(cx, name_of(first) + " is in a cycle of references, so Python finalises it at no set time",
             kWayOut);
    }
    const RootScope scope(cx);
    for (const auto& other : garbage) {
      if (!inside.finds(*other)) hold(cx, other->object);
    }
    // The finaliser's own references say nothing of the program's.
    std::deque<Scoped<int>> sure;
    std::deque<Scoped<Watched::Rank>> ranks;
    for (const auto& one : garbage) {
      sure.emplace_back(one->sure_at, one->sure_at);
      ranks.emplace_back(one->rank, one->rank);
    }
    if (as<Generator>(first.object) != nullptr) {
      cx.language.run_finalizer(cx, first.object);
    } else {
      // Some of the paths that led here may have finalised it, or never made it.
      branch(cx, awaits_finalizer(cx, first), [&] {
        cx.flow.write(first.state, py::int_(Generator::kFinished));
        cx.language.run_finalizer(cx, first.object);
      });
      if_alive(cx, {});
    }
  }
  cx.flow.write(first.state, py::int_(Generator::kFinished));
}

/// Tries its finaliser out, and takes that back.
bool would_finalize_idly(Context& cx, const Watched& one) {
  const Generator* generator = as<Generator>(one.object);
  if (one.always_guards || (generator != nullptr && !PyLong_Check(one.state->value.ptr()))) return false;
  const Mark start = cx.flow.mark();
  const Scoped watched(cx.lifetimes.watched, {});
  const Scoped handler(cx.handler, nullptr);
  const Scoped touched(cx.flow.touched, nullptr);
  const Scoped refusals(cx.refusals, 0);
  const Scoped unmergeable(cx.unmergeable, 0);
  const Scoped doubtful(cx.doubtful, false);
  const Scoped branches(cx.branches, cx.branches);
  const Scoped merges(cx.lifetimes.merges, cx.lifetimes.merges);
  const Scoped caught(cx.lifetimes.caught, cx.lifetimes.caught);
  const RootScope scope(cx);
  bool idle = false;
  for_at_most(cx, kLongestIdleFinalizer, [&] {
    attempt([&] {
      cx.language.run_finalizer(cx, one.object);
      const auto is_older = [&](const auto& write) {
        const bool own = generator != nullptr &&
                         std::ranges::count(generator->frame->hidden | std::views::values, write.first) > 0;
        return write.first->birth < start.time && write.first != one.state && !own;
      };
      idle = cx.flow.region() == start.region && start.region->nodes.size() == start.nodes &&
             std::ranges::none_of(cx.flow.writes_since(start), is_older);
    });
  });
  cx.flow.roll_back(start);
  return idle;
}

uint64_t guard_key(const Frame& frame) { return key_of(Topic::GuardedGenerator, frame.context); }

}  // namespace

void watch_generator(Context& cx, const Val& generator) {
  const Generator& token = *as<Generator>(generator);
  const Code& code = *token.frame->code;
  const bool always_guards = is_guarded(cx, *token.frame);
  if (!always_guards && (code.plain_yields || code.file->prelude)) return;
  // On a path that has not made it there is nothing to finalise.
  token.position->value = py::int_(Generator::kFinished);
  cx.lifetimes.watched.push_back(
      std::make_shared<Watched>(Watched{generator, token.position, always_guards}));
}

void watch_instance(Context& cx, const Val& object) {
  if (token_of(object) != nullptr) {
    refuse(cx,
           "a " + name_of_type(class_of(object)) +
               " would have to exist at run time, where nothing calls its __del__",
           "Call a method of your own instead, or use it in a `with` statement");
  }
  Cell* state = cx.flow.make_cell({.value = py::int_(Generator::kFinished)});
  cx.flow.write(state, py::int_(Watched::kAlive));
  cx.lifetimes.watched.push_back(std::make_shared<Watched>(Watched{object, state}));
}

void guard_generator(Context& cx, const Frame& frame) {
  if (cx.knowledge.learn(guard_key(frame))) throw Restart();
}

bool is_guarded(Context& cx, const Frame& frame) { return cx.knowledge.knows(guard_key(frame)); }

bool holds_unfinished(Context& cx, size_t first) {
  if (cx.lifetimes.watched.empty()) return false;
  Objects objects = unfinished(cx);
  std::erase_if(objects, [](const auto& one) { return !cleans_up(*one); });
  if (objects.empty()) return false;
  Search search(cx, objects);
  for (const Lifetimes::Root& root : std::span(cx.lifetimes.roots).subspan(first)) {
    if (root.frame == nullptr) search.follow(root);
  }
  return !search.found.empty();
}

bool is_held(Context& cx, const Val& object) {
  if (const Staged* staged = as<Staged>(object); staged != nullptr && staged->origin) return true;
  Search search(cx, {std::make_shared<Watched>(Watched{object})});
  for (const Lifetimes::Root& root : cx.lifetimes.roots) search.follow(root);
  return !search.found.empty();
}

void finalize_garbage(Context& cx) {
  while (!cx.lifetimes.watched.empty() && cx.flow.alive()) {
    const Objects objects = unfinished(cx);
    if (objects.empty()) return;
    for (const auto& watched : objects) {
      const Generator* generator = as<Generator>(watched->object);
      if (generator != nullptr && as<Pending>(watched->state->value) != nullptr)
        guard_generator(cx, *generator->frame);
    }
    const Objects garbage = garbage_among(cx, objects);
    if (garbage.empty()) return;
    finalize_first(cx, garbage);
  }
}

void unwind_lifetimes(Context& cx) {
  Lifetimes& lifetimes = cx.lifetimes;
  while (!lifetimes.watched.empty()) {
    Objects objects = unfinished(cx);
    std::erase_if(objects, [&](const auto& one) { return one->state->birth < lifetimes.function_start; });
    if (objects.empty()) return;
    if (cx.handler == nullptr) {
      finalize_first(cx, objects);
      continue;
    }
    // A traceback keeps the variables of the frames that it has left.
    Search search(cx, objects);
    for (const Lifetimes::Root& root : lifetimes.roots) {
      const bool left = root.frame != nullptr && root.frame->birth > cx.handler->start.time;
      if (left && !root.frame->code->file->prelude) search.follow(root);
    }
    for (const auto& watched : objects) {
      if (search.finds(*watched)) watched->tracebacks.insert(cx.handler->start.time);
    }
    return;
  }
}

void require_finalized(Context& cx, const Mark& start) {
  finalize_garbage(cx);
  if (cx.lifetimes.watched.empty() || !cx.flow.alive()) return;
  for (const auto& watched : unfinished(cx)) {
    if (watched->state->birth < start.time || !cleans_up(*watched)) continue;
    ++cx.unmergeable;
    refuse(cx, name_of(*watched) + " outlasts the turn of a run-time loop that made it", kWayOut);
  }
}

void managed_by(Context& cx, const Val& manager, const Step& body) {
  Objects held = unfinished(cx);
  if (!held.empty()) {
    Search search(cx, held);
    for (const Val& option : options_of(manager)) search.follow(option);
    std::erase_if(
        held, [&](const auto& one) { return as<Generator>(one->object) == nullptr || !search.finds(*one); });
  }
  std::deque<Scoped<int>> counts;
  for (const auto& watched : held) counts.emplace_back(watched->managers, watched->managers + 1);
  body();
}

void forget_managed(Context& cx, const Val& manager, const Mark& start) {
  // Only what keeps the list short for a program with many `with` statements.
  const Val attributes = find_fresh(cx, manager) != nullptr ? attributes_of(cx, manager) : Val();
  if (!attributes || !cx.flow.alive()) return;
  const Vals fields = items_of_tuple(content_of(attributes));
  std::erase_if(cx.lifetimes.watched, [&](const auto& one) {
    return one->state->birth > start.time && is_finished(*one) && as<Generator>(one->object) != nullptr &&
           std::ranges::any_of(fields, [&](const Val& field) { return field.is(one->object); });
  });
}

bool guards_nodes(Context& cx) {
  if (cx.handler != nullptr && cx.handler->guards_nodes) return true;
  // A trial sets the list aside.
  for (const auto& one : Objects(cx.lifetimes.watched)) {
    if (one->state->birth <= cx.lifetimes.function_start || !needs_guards(*one)) continue;
    one->has_work = one->has_work || !would_finalize_idly(cx, *one);
    if (one->has_work) return true;
    one->was_spared = cx.lifetimes.spared_guards = true;
  }
  return false;
}

bool is_finished_when_unguarded(Context& cx, const Cell* cell) {
  return std::ranges::any_of(cx.lifetimes.watched, [&](const auto& one) {
    return one->state == cell && is_finished_where_unguarded(*one);
  });
}

bool is_unused_when_unguarded(Context& cx, const Cell* cell) {
  return std::ranges::any_of(cx.lifetimes.watched, [&](const auto& one) {
    const Generator* generator = as<Generator>(one->object);
    return generator != nullptr && is_finished_where_unguarded(*one) &&
           std::ranges::count(generator->frame->hidden | std::views::values, cell) > 0;
  });
}

}  // namespace rushlight::frontend
