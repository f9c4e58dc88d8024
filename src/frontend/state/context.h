#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "frontend/state/budget.h"
#include "frontend/state/frame.h"
#include "frontend/state/language.h"
#include "frontend/values/python_guards.h"
#include "ir/module.h"

namespace rushlight::frontend {

/// See roots.h.
struct Lifetimes;

/// What a pass has read from the Python heap. See world.h.
struct World {
  std::shared_ptr<PythonGuards> guards = std::make_shared<PythonGuards>();
  /// For each slot, `(dict, key)` or `(cell, None)`.
  py::list sources;
  /// `(id(dict), key)` of every attribute whose value was fixed into the code.
  py::set folded;
  std::set<std::string> assumptions;

  std::map<std::pair<PyObject*, std::string>, int> slot_numbers;
  /// The slots that are never stored to are read once.
  std::unordered_map<int, Val> slot_values;
  /// The private dict that is the source of each pinned slot.
  std::unordered_map<PyObject*, Val> pinned;
  struct Reached {
    Val object;
    std::string path;
  };
  /// Every object reached so far, with its dotted name.
  std::unordered_map<PyObject*, Reached> paths;
  /// The dicts that hold attributes or globals, and whether their floats are slots.
  std::unordered_map<PyObject*, bool> namespaces;
  /// The instance dicts of objects that have attributes marked `Attribute`, with those objects.
  std::unordered_map<PyObject*, Val> owners;
  /// `(dict, key, value)` of what `functional_call` replaces for now, the innermost last.
  Vals replaced_items;
  /// The arrays whose content is guarded.
  NameSet arrays;
  /// How often a slot has been read.
  int slot_reads = 0;
};

/// An object that evaluation made, and may therefore change.
struct Fresh {
  Val object;
  Site* site = nullptr;
  /// For a container.
  Cell* content = nullptr;
  /// For an instance: the fresh dict of its attributes.
  Val attributes;
};

/// How a choice depends on what is known of a value. See facts.h.
struct Link {
  Val choice;
  /// The tag of an edge that passed a selector on, and so may give any option.
  static constexpr int64_t kAnyTag = -1;
  struct Way {
    int64_t tag = kAnyTag;
    Val fact;
  };
  /// For each edge of the merge that made it: the option that it gave, and what it knew of the value.
  std::vector<Way> edges;
};

/// See borrowing.h.
struct Borrowed {
  /// A class, or the dict of an object's attributes.
  Val owner;
  Val name, original;
  Cell* cell = nullptr;
  ir::LocationRef location;
  /// Context::callbacks where it was last set.
  int changed_in = 0;
  /// For a table: whether the pass had read it before it was borrowed.
  bool was_read = false;
};

/// A recursive function whose body is being compiled.
struct Recursion {
  Val function;
  Arguments arguments;
  Site* site = nullptr;
  std::string name;
  /// For a generator, whose consumer is part of the function. See Frame::sink.
  const Frame* sink = nullptr;
};

/// The innermost generator being evaluated, for a StopIteration that leaves it.
struct GeneratorEdge {
  Generator::Stop stop = Generator::Stop::PassesOn;
  /// The handler around it.
  Label* handler = nullptr;
  Label* ended = nullptr;
};

struct Raised {
  /// Kept, so that its address is not used again.
  Val exception;
  ir::LocationRef location;
};

using Step = std::function<void()>;
using Computation = std::function<Val()>;
using Consumer = std::function<Val(const Val&)>;

/// All the state of one pass over the program.
struct Context {
  Context(const Language& language, Knowledge& knowledge, Budget& budget, Lifetimes& lifetimes,
          ir::Module& module)
      : language(language),
        knowledge(knowledge),
        budget(budget),
        lifetimes(lifetimes),
        module(module),
        flow(module.arena) {}

  const Language& language;
  Knowledge& knowledge;
  Budget& budget;
  Lifetimes& lifetimes;
  ir::Module& module;
  Flow flow;
  World world;
  /// A `Selection` of _api/opaque.py.
  Val opaque;

  std::deque<Frame> frames;
  Frame* frame = nullptr;
  /// Where an exception goes, or null when it leaves the function being built.
  Label* handler = nullptr;
  GeneratorEdge generator_edge;
  int depth = 0;
  std::vector<Recursion> recursions;

  std::unordered_map<PyObject*, Fresh> fresh;
  std::unordered_map<const ir::Value*, Cell*> facts;
  std::unordered_multimap<const ir::Value*, Link> links;
  /// Each choice by its selector, and the tags of options, each with a value that has it. See choices.h.
  std::unordered_map<const ir::Value*, Val> choices;
  std::map<std::pair<PyObject*, size_t>, std::pair<int64_t, Val>> tags;
  /// For each context variable: a tuple of the value that the call has set, or an empty one.
  std::unordered_map<PyObject*, Cell*> overrides;
  std::deque<Borrowed> borrowed;
  /// Where each exception that was caught at compile time was first raised.
  std::unordered_map<PyObject*, Raised> raised_at;
  /// The name in the module's class table of each class and handle, and the reverse.
  std::unordered_map<const void*, std::string> class_names;
  py::dict classes;
  /// The examples whose classes are known.
  std::unordered_map<PyObject*, Val> surveyed;
  /// What _frontend/callables.py says of each callable seen so far.
  std::unordered_map<PyObject*, std::pair<Val, Val>> classified;

  /// The strings of the examples, and those that the code has handed to the run time.
  std::set<std::string> words;
  /// The sites of the lists, dicts and sets that a cached function has made anew, each with the key of the
  /// site that says otherwise. See caches.h.
  std::unordered_map<const Site*, uint64_t> uncached;
  /// The cached functions that are being tried out.
  NameSet probed;

  /// The attributes that stay beside a run-time container. See container_attributes.h.
  std::unordered_map<const ir::Value*, Val> beside;
  /// The fields of each run-time array that the code has made, as a tuple. See numpy_arrays.h.
  std::unordered_map<const ir::Value*, Val> array_fields;
  /// The tensors that the code has made Parameters of. See parameters.h.
  std::unordered_set<const ir::Value*> new_parameters;
  /// The objects that the prelude's `is_met_again` has been asked about.
  NameSet met;
  /// Where paths were refused under a function that is marked `unused`.
  std::set<ir::LocationRef> unused;

  /// A path ends in an error that a gap of ours could have caused.
  bool doubtful = false;

  /// Counts that tell a loop what its body did.
  int branches = 0;
  int refusals = 0;
  int dispatches = 0;
  /// The refusals of objects that would have had to exist at run time.
  int unmergeable = 0;
  /// How many run-time loops and functions the path is inside.
  int repeating = 0;
  /// How many of those are functions for autograd to call.
  int callbacks = 0;
};

/// Gives a variable another value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& place, std::type_identity_t<T> value)
      : place_(place), old_(std::exchange(place, std::move(value))) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { place_ = std::move(old_); }

 private:
  T& place_;
  T old_;
};

}  // namespace rushlight::frontend
