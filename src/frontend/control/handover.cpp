#include "frontend/control/handover.h"

#include <algorithm>
#include <functional>

#include "frontend/control/dispatch.h"
#include "frontend/state/facts.h"
#include "frontend/state/fresh.h"
#include "frontend/state/locations.h"
#include "frontend/state/promotion.h"
#include "frontend/state/revisions.h"
#include "frontend/state/roots.h"
#include "frontend/values/choices.h"
#include "frontend/values/contents.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"
#include "frontend/values/parts.h"

namespace rushlight::frontend {
namespace {

/// A chain of objects that grows with each turn would have no end of twins.
constexpr size_t kMostTwins = 48;
/// The handover is evaluated for each combination of the choices in it.
constexpr int kMostCombinations = 32;

/// The cells that hold the state of an object.
std::vector<Cell*> cells_of(Context& cx, const Val& object) {
  std::vector<Cell*> cells;
  if (const Closure* closure = as<Closure>(object)) {
    for (const Val& name : closure->code->free) {
      if (closure->free.contains(name.ptr())) cells.push_back(closure->free.at(name.ptr()));
    }
  } else if (const Generator* generator = as<Generator>(object)) {
    const Frame& frame = *generator->frame;
    cells.push_back(generator->position);
    for (const Vals* names : {&frame.code->locals, &frame.code->free}) {
      for (const Val& name : *names) {
        if (frame.variables.contains(name.ptr())) cells.push_back(frame.variables.at(name.ptr()));
      }
    }
    for (const auto& [place, cell] : frame.hidden) cells.push_back(cell);
  } else if (const Fresh* fresh = find_fresh(cx, object)) {
    if (fresh->content != nullptr) cells.push_back(fresh->content);
    if (fresh->attributes) cells.push_back(find_fresh(cx, fresh->attributes)->content);
  }
  return cells;
}

/// Whether `test` holds for something that `value` reaches through objects that were made at `start` or
/// later. A choice is tested before its options.
bool reaches(Context& cx, const Val& value, uint64_t start, const std::function<bool(const Val&)>& test) {
  NameSet seen;
  for (Vals pending = {value}; !pending.empty();) {
    Val next = std::move(pending.back());
    pending.pop_back();
    if (as_choice(next) != nullptr) next = known_of(cx, next);
    if (!next || literal_of(next)) continue;
    if (test(next)) return true;
    if (const Val components = components_of(next)) {
      for (const Val& part : items_of_tuple(components)) pending.push_back(part);
    } else if (as_choice(next) != nullptr) {
      for (const Val& option : options_of(next)) pending.push_back(option);
    } else if (birth_of(cx, next).value_or(0) >= start && seen.insert(next.ptr()).second) {
      for (Cell* cell : cells_of(cx, next)) {
        if (cell->birth >= start) pending.push_back(value_in(cell));
      }
    }
  }
  return false;
}

}  // namespace

/// One handover, on a path where no choice is left among the objects.
class Handover::Move {
 public:
  explicit Move(Handover& loop) : loop_(loop), cx_(loop.cx_) {}

  /// False if something cannot have a twin.
  bool run(const std::vector<Cell*>& roots) {
    for (Cell* root : roots) waiting_.push_back({root, root, key_of(Topic::Twin, root)});
    // A twin may be given another's state before its own is read, so nothing is written until all is read.
    std::vector<std::pair<Cell*, Val>> writes;
    for (size_t i = 0; i < waiting_.size() && possible_; ++i) {
      const auto [from, to, path] = waiting_[i];
      const Val& value = value_in(from);
      to->may_lack_keys |= from->may_lack_keys;
      if (value) writes.emplace_back(to, moved(value, path));
    }
    if (!possible_) return false;
    for (const auto& [cell, value] : writes) cx_.flow.write(cell, value);
    return true;
  }

 private:
  struct Transfer {
    Cell *from, *to;
    uint64_t path;
  };

  Val moved(const Val& given, uint64_t path) {
    Val value = as_choice(given) != nullptr ? known_of(cx_, given) : given;
    if (literal_of(value)) return value;
    if (const Val components = components_of(value)) {
      Vals parts = items_of_tuple(components);
      for (size_t i = 0; i < parts.size(); ++i) parts[i] = moved(parts[i], mix(path, i));
      return with_components(value, parts);
    }
    if (birth_of(cx_, value).value_or(0) < loop_.start_) return value;
    if (!twins_.contains(value.ptr())) twins_[value.ptr()] = twin_of(value, path);
    return twins_[value.ptr()];
  }

  Val twin_of(const Val& object, uint64_t path) {
    const auto is_it = [&](const auto& watched) { return watched->object.is(object); };
    possible_ =
        possible_ && loop_.twins_.size() < kMostTwins && std::ranges::none_of(cx_.lifetimes.watched, is_it);
    if (!possible_) return object;
    Val twin = as<Closure>(object) != nullptr     ? twin_of(*as<Closure>(object), path)
               : as<Generator>(object) != nullptr ? twin_of(*as<Generator>(object), path)
                                                  : twin_of(Fresh(*find_fresh(cx_, object)), path);
    loop_.is_twin_.insert(twin.ptr());
    return twin;
  }

  /// The twin of a variable, which several functions may share.
  Cell* twin_of(Cell* cell, uint64_t path) {
    if (cell->birth < loop_.start_) return cell;
    possible_ = possible_ && !cell->box;
    Cell*& chosen = cells_[cell];
    if (chosen != nullptr) return chosen;
    Cell*& twin = loop_.cells_[path];
    if (twin == nullptr) twin = make_cell({.name = cell->name, .site = cell->site});
    waiting_.push_back({cell, twin, path});
    return chosen = twin;
  }

  Cell* make_cell(Cell cell) {
    cell.birth = loop_.start_;
    Cell* made = cx_.flow.make_cell(std::move(cell));
    loop_.owned_.insert(made);
    return made;
  }

  /// `key` is mixed with which twins they are.
  Variables twins_of(const Variables& variables, uint64_t path, uint64_t& key) {
    Variables twins;
    for (const auto& [name, cell] : variables) {
      twins[name] = twin_of(cell, mix(path, name));
      key += key_of(Topic::Twin, twins[name]);
    }
    return twins;
  }

  Val twin_of(const Closure& closure, uint64_t path) {
    const Val defaults = content_of(closure.defaults);
    possible_ = possible_ && literal_of(defaults) && (!closure.attributes || closure.attributes->empty());
    uint64_t key = path = mix(path, closure.site);
    Closure twin = closure;
    twin.free = twins_of(closure.free, path, key);
    twin.attributes = nullptr;
    twin.birth = loop_.start_;
    const Val& kept = loop_.twins_.try_emplace(key, wrap(std::move(twin))).first->second;
    possible_ = possible_ && same_constant(content_of(as<Closure>(kept)->defaults).ptr(), defaults.ptr());
    return kept;
  }

  Val twin_of(const Generator& generator, uint64_t path) {
    const Frame& frame = *generator.frame;
    possible_ = possible_ && !frame.on_yield;
    uint64_t key = path = mix(mix(path, frame.context), generator.builtin_class.ptr());
    Variables variables = twins_of(frame.variables, mix(path, frame.outermost.ptr()), key);
    Cell* position = twin_of(generator.position, key_of(Topic::GeneratorPosition, path));
    Val& twin = loop_.twins_[key];
    if (!twin) {
      Generator made = generator;
      made.position = position;
      made.frame = &cx_.frames.emplace_back(Frame{.code = frame.code,
                                                  .variables = std::move(variables),
                                                  .outermost = frame.outermost,
                                                  .function = frame.function,
                                                  .context = frame.context,
                                                  .birth = loop_.start_,
                                                  .module_path = frame.module_path});
      twin = wrap(std::move(made));
    }
    // It has no arguments to start again from.
    if (cx_.knowledge.learn(position->site, Kind::Object)) cx_.knowledge.make_stale();
    Frame& own = *as<Generator>(twin)->frame;
    for (const auto& [place, cell] : frame.hidden) {
      Cell*& hidden = own.hidden[place];
      if (hidden == nullptr) hidden = make_cell({});
      loop_.owned_.insert(hidden);
      waiting_.push_back({cell, hidden, mix(mix(path, place.first), place.second)});
    }
    return twin;
  }

  Val twin_of(const Fresh& fresh, uint64_t path) {
    const Val& object = fresh.object;
    // These have state that is in no cell.
    possible_ = possible_ && !PyExceptionInstance_Check(object.ptr()) && !has_type(object, known().deque) &&
                !has_type(object, known().default_dict);
    if (!possible_) return object;
    path = mix(path, type_of(object).ptr());
    Val& twin = loop_.twins_[path];
    if (!twin) twin = make_empty(fresh);
    const std::vector<Cell*> from = cells_of(cx_, object);
    const std::vector<Cell*> to = cells_of(cx_, twin);
    possible_ = from.size() == to.size();
    for (size_t i = 0; i < from.size() && possible_; ++i) {
      // The dict of an object's attributes may be reached by itself too.
      possible_ = cells_.try_emplace(from[i], to[i]).second;
      waiting_.push_back({from[i], to[i], mix(path, i)});
    }
    return twin;
  }

  Val make_empty(const Fresh& model) {
    Val base = type_of(model.object);
    while (PyType_HasFeature(as_type(base), Py_TPFLAGS_HEAPTYPE)) base = borrow(as_type(base)->tp_base);
    const uint64_t site = cells_of(cx_, model.object)[0]->site;
    const auto track = [&](const Val& container) {
      return make_cell({.role = Cell::Role::Content, .container = container, .site = site});
    };
    Fresh twin{.object = base.attr("__new__")(type_of(model.object)), .site = model.site};
    if (model.content != nullptr) twin.content = track(twin.object);
    if (model.attributes) {
      twin.attributes = dict_of_attributes(twin.object);
      cx_.fresh[twin.attributes.ptr()] = {twin.attributes, model.site, track(twin.attributes)};
    }
    return (cx_.fresh[twin.object.ptr()] = twin).object;
  }

  Handover& loop_;
  Context& cx_;
  bool possible_ = true;
  std::vector<Transfer> waiting_;
  std::unordered_map<PyObject*, Val> twins_;
  std::unordered_map<const Cell*, Cell*> cells_;
};

Handover::Handover(Context& cx, uint64_t start)
    : cx_(cx), start_(start), key_(key_of(Topic::FailedHandover, site_key(cx))) {}

void Handover::run(const Mark& before) {
  if (!cx_.knowledge.hands_over || !cx_.flow.alive() || cx_.knowledge.knows(key_)) return;
  std::vector<Cell*> roots;
  for (const auto& [cell, value] : cx_.flow.writes_since(before)) {
    if (cell->birth >= start_ || cell->role == Cell::Role::Fact || !value) continue;
    // What refers to a twin must follow its state.
    if (cx_.knowledge.knows(handover_request(cell)) ||
        reaches(cx_, value, start_, [&](const Val& one) { return is_twin_.contains(one.ptr()); }))
      roots.push_back(cell);
  }
  const auto is_new = [&](const Val& one) { return birth_of(cx_, one).value_or(0) >= start_; };
  int combinations = 0;
  const Step step = [&] {
    Val choice;
    const auto is_open = [&](const Val& one) {
      return as_choice(choice = one) != nullptr && reaches(cx_, one, start_, is_new);
    };
    if (std::ranges::any_of(roots, [&](Cell* root) { return reaches(cx_, value_in(root), start_, is_open); }))
      return for_option(cx_, choice, [&](const Val&) { step(); });
    if (++combinations <= kMostCombinations && Move(*this).run(roots)) return;
    cx_.knowledge.learn(key_);
    throw Restart();
  };
  step();
}

Val Handover::offer(Cell* cell, const Val& form, const Val& value) {
  const auto stays_at_compile_time = [&](const Val& one) {
    const bool special = as<Generator>(one) != nullptr || has_type(one, known().module) ||
                         (is_container(one) && is_custom(type_of(one)));
    return special && birth_of(cx_, one).value_or(0) > start_;
  };
  if (cx_.knowledge.knows(key_) || cx_.knowledge.knows(handover_request(cell)) ||
      !reaches(cx_, value, start_, stays_at_compile_time))
    return form;
  const std::function<Val(const Val&)> tell = [&](const Val& part) {
    const Pending* lost = as<Pending>(part);
    if (lost == nullptr) return map_parts(part, tell);
    if (lost->carried != nullptr || lost->cell != nullptr) return part;
    Pending token = *lost;
    token.carried = cell;
    return wrap(std::move(token));
  };
  return tell(form);
}

}  // namespace rushlight::frontend
