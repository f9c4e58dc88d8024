#pragma once

#include <set>

#include "frontend/flow.h"
#include "frontend/python_guards.h"
#include "ir/module.h"

namespace rushlight::frontend {

struct Budget;
struct Lifetimes;

/// The arguments of a call. A positional one may be a Spread, and a keyword as in keywords.h.
struct Arguments {
  Vals positional;
  std::vector<std::pair<Val, Val>> keywords;

  Arguments with_first(const Val& first) const {
    Arguments longer = *this;
    longer.positional.insert(longer.positional.begin(), first);
    return longer;
  }
  Arguments without_first() const { return {{positional.begin() + 1, positional.end()}, keywords}; }
};

/// Where `return`, `break` and `continue` go.
struct Targets {
  Label* on_return = nullptr;
  Label* on_break = nullptr;
  Label* on_continue = nullptr;
};

/// One call of a Python function. All its state is in cells, so it can be left and taken up again.
struct Frame {
  const Code* code = nullptr;
  Variables variables;
  /// The Python function that gives the globals and the remaining free variables.
  Val outermost;
  /// The Python function or closure being run, and what it was called with.
  Val function;
  Arguments arguments;
  /// A hash of the calls that led here.
  uint64_t context = 0;
  uint64_t birth = 0;
  Frame* caller = nullptr;
  ir::LocationRef call_location;
  std::string module_path;
  /// Set while this frame calls a submodule.
  std::optional<std::string> module_path_of_callee;

  const Syntax* node = nullptr;
  Targets targets;
  /// The exception whose handler is running, for a bare `raise`.
  Val handling;
  /// How many run-time branches had been made when it began.
  int branches_before = 0;
  /// Budget::spent at that time.
  int64_t spent_before = 0;

  /// In a generator: what a `yield` does with its value and its number.
  std::function<void(const Val&, int)> on_yield;
  /// Whether a `yield` leaves the frame, and does not run the consumer in place.
  bool suspends = false;
  /// While the statements before it are being skipped: the yield to continue from, and what it does.
  int resuming = -1;
  std::function<Val()> on_resume;
  /// Whether `on_resume` raises GeneratorExit.
  bool closing = false;
  /// While it runs in place: the frame whose consumer gets its items. `yield from` makes that another's.
  const Frame* sink = nullptr;
  /// The state of the loops and `with` statements around the yields.
  std::map<std::pair<const Syntax*, int>, Cell*> hidden;
};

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
  /// Every object reached so far, with its dotted name.
  std::unordered_map<PyObject*, std::pair<Val, std::string>> paths;
  /// The dicts that hold attributes or globals, and whether their floats are slots.
  std::unordered_map<PyObject*, bool> namespaces;
  /// The instance dicts of objects that have attributes marked `Attribute`, with those objects.
  std::unordered_map<PyObject*, Val> owners;
  /// `(dict, key, value)` of what `functional_call` replaces for now, the innermost last.
  Vals replaced_items;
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
  /// For each edge of the merge that made it: the tag of its option or -1, and what it knew of the value.
  std::vector<std::pair<int64_t, Val>> edges;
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

/// All the state of one pass over the program.
struct Context {
  Context(Knowledge& knowledge, Budget& budget, Lifetimes& lifetimes, ir::Module& module)
      : knowledge(knowledge), budget(budget), lifetimes(lifetimes), module(module), flow(module.arena) {}

  Knowledge& knowledge;
  Budget& budget;
  Lifetimes& lifetimes;
  ir::Module& module;
  Flow flow;
  World world;
  /// A `Selection` of _opaque.py.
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
  std::unordered_map<PyObject*, std::pair<Val, ir::LocationRef>> raised_at;
  /// The name in the module's class table of each class and handle, and the reverse.
  std::unordered_map<const void*, std::string> class_names;
  py::dict classes;
  /// The examples whose classes are known.
  std::unordered_map<PyObject*, Val> surveyed;
  /// What _callables.py says of each callable seen so far.
  std::unordered_map<PyObject*, std::pair<Val, Val>> classified;

  /// The strings of the examples, and those that the code has handed to the run time.
  std::set<std::string> words;
  /// The sites of the lists, dicts and sets that a cached function has made anew, each with the key of the
  /// site that says otherwise. See caches.h.
  std::unordered_map<const Site*, uint64_t> uncached;
  /// The cached functions that are being tried out.
  NameSet probed;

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
