#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "frontend/values/python.h"
#include "ir/type.h"

namespace rushlight::frontend {

// What is known of run-time values, and what one pass over the program hands to the next.

using ir::Kind;

struct Site;

enum class Answer : uint8_t { No, Yes, Maybe };

/// What is known of a value that exists only at run time.
struct Abstract {
  ir::Type kinds;
  /// Where its containers and objects may have been made. Every such kind in `kinds` has one.
  std::vector<Site*> sites;
  /// The fixed Python objects that it may be. Their kind is Object.
  Vals handles;
  /// Its number may be NumPy's. See numpy_numbers.h.
  bool may_be_numpy = false;
  /// Whether its tensor is a Parameter that the program has made. The run time does not record that.
  Answer new_parameter = Answer::No;

  /// Returns whether anything was added.
  bool include(const Abstract& other);
  Abstract only(ir::Type mask) const;
  Abstract without(ir::Type mask) const { return only(kinds.without(mask)); }
};

/// A place in the program, together with the calls that led there, that makes containers, objects,
/// variables or functions. It sums up what any of them may hold.
struct Site {
  /// For the site of all that comes from outside, every kind.
  ir::Type kinds;
  /// The class of what is made, unless that is the kind's plain type.
  Val type;
  /// What is made here cannot be kept at compile time.
  bool runtime = false;
  /// Its objects come from the caller, so any field may hold anything.
  bool from_outside = false;

  /// Any item of a tuple, list or set, any value of a dict, or the content of a variable.
  Abstract element;
  Abstract key;
  /// For tuples that all have one length.
  std::optional<std::vector<Abstract>> items;
  std::map<std::string, Abstract> fields;
  /// How many tuple sites nest inside this one.
  int depth = 0;

  /// What is the same in all that is made here, and so needs no field: a closure's code and
  /// globals, or the factory of a defaultdict. Set anew in each pass.
  Val shared;
  int made_in_pass = -1;
  int read_in_pass = -1;

  /// Returns whether that is new.
  bool move_to_run_time() { return !std::exchange(runtime, true); }
  bool makes_closures() const { return type && as_type(type) == &PyFunction_Type; }
};

/// Thrown once a pass has learned that it must start again.
struct Restart {
  /// The pass may go on from the present statement, to learn the like of other objects.
  bool can_wait = false;
};

/// What one pass over the program hands to the next.
///
/// A pass starts from the hope that everything can be kept at compile time, and that run-time
/// containers hold only what it has seen put in. When either turns out false, it records why and the
/// program is evaluated again. What is recorded only grows, so the passes end.
class Knowledge {
 public:
  Knowledge();

  void begin_pass();
  int pass() const { return pass_; }
  /// Something grew after this pass had relied on it.
  bool stale() const { return stale_; }
  /// The pass goes on, but only for what it learns.
  void make_stale() { stale_ = true; }

  Site& site(uint64_t key, ir::Type kinds, const Val& type = {});
  /// Null when there is none.
  Site* find_site(uint64_t key);
  /// A lesson is a site whose existence is all that it says. Returns whether this one is new.
  bool learn(uint64_t key, ir::Type kinds = {});
  bool knows(uint64_t key) const { return sites_.contains(key); }

  /// Call before relying on what the site holds.
  Site& read(Site& site) const;
  /// Adds to `part`, which is one of the site's. The pass is stale if it has read the site before.
  void grow(Site& site, Abstract& part, const Abstract& more);

  /// Any value that a caller may pass.
  Abstract anything() const { return {ir::Type::any(), {outside_}}; }
  /// A value of these kinds that came from outside.
  Abstract from_outside(ir::Type kinds) const { return anything().only(kinds); }
  Site& outside() const { return *outside_; }
  /// A tuple whose items are these.
  Abstract tuple_of(const std::vector<Abstract>& items, const Val& type = {});
  /// A tuple of any length.
  Abstract tuple_of_many(const Abstract& element, const Val& type = {});

  /// Whether compiled code changes, or hands out, this container of the Python heap.
  bool is_state(const Val& container) const { return state_.contains(container.ptr()); }
  bool mark_state(const Val& container) { return state_.emplace(container.ptr(), container).second; }

  /// One object for each function and receiver, since Python makes a new one at every access.
  Val bound_method(const Val& function, const Val& self);
  /// Whether any loop has been asked to. See handover.h.
  bool hands_over = false;

  /// Keeps an object alive, so that its address may be part of a key.
  void keep(const Val& object) { kept_.emplace(object.ptr(), object); }

 private:
  Site& tuple_site(const std::vector<Abstract>& parts, uint64_t shape, const Val& type);

  std::unordered_map<uint64_t, std::unique_ptr<Site>> sites_;
  std::unordered_map<PyObject*, Val> state_, kept_;
  std::map<std::pair<PyObject*, PyObject*>, Val> methods_;
  Site* outside_;
  int pass_ = -1;
  bool stale_ = false;
};

}  // namespace rushlight::frontend
