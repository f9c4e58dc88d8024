#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "frontend/values/cell.h"
#include "frontend/values/knowledge.h"
#include "frontend/values/syntax.h"
#include "ir/graph.h"

namespace rushlight::frontend {

/// A generator only points at its frame, which the pass owns.
struct Frame;

/// A value of the evaluator that is no ordinary Python object. It can sit in ordinary containers.
/// Whatever CPython itself tries with one (hashing, comparing, formatting...) raises `leak_error`,
/// so that the evaluator learns to stage that operation.
struct Token {
  virtual ~Token() = default;
};

/// A run-time value.
struct Staged final : Token {
  /// On one side of a branch, `value` is known to be `replacement`.
  struct Fact {
    ir::Value* value;
    Val replacement;
  };

  struct Option {
    int64_t tag = 0;
    Val value;
  };

  using Options = std::vector<Option>;

  ir::Value* value = nullptr;
  Abstract type;
  /// For a choice, whose `value` is the tag of one of these, and whose type has kinds only. See choices.h.
  Options options;
  /// For a bool: what follows from its being false, and true.
  std::vector<Fact> if_false, if_true;
  /// For a tensor of the module's state that is never rebound: gives the Python object, and makes
  /// the compilation depend on its identity.
  std::function<Val()> pin;
  /// The tensor that `pin` gives, for a look at what rebinding leaves the same.
  Val origin;

  std::vector<Fact>& implied_by(bool truth) { return truth ? if_true : if_false; }
  const std::vector<Fact>& implied_by(bool truth) const { return truth ? if_true : if_false; }
};

/// Stands where paths met with values that cannot be merged as they are. It costs nothing unless
/// it is read, which makes the culprits run-time objects in the next pass.
struct Pending final : Token {
  Vals culprits;
  /// The variable or container that must itself become a run-time one.
  Cell* cell = nullptr;
  /// After an exception at run time: the key of the `try` whose body wrote `cell`. See caught_writes.h.
  uint64_t handler = 0;
  /// In a run-time loop: the cell that a turn left with objects of its own making. See handover.h.
  Cell* carried = nullptr;
  /// It stands for a class that the compiled code defines, which nothing can make usable.
  bool local_class = false;
};

/// In the common form of several values, a part in which they differ.
struct Hole final : Token {
  Abstract type;
};

using Variables = std::unordered_map<PyObject*, Cell*>;

/// A function made by a `def` or `lambda` that was evaluated.
struct Closure final : Token {
  const Code* code = nullptr;
  Variables free;
  /// The Python function around it, for its globals and cells.
  Val outermost;
  /// By parameter name.
  Val defaults;
  /// For a `def`: a cell for each attribute that has been set, by its interned name.
  std::shared_ptr<Variables> attributes;
  /// When it was made, on the clock of Cell::birth.
  uint64_t birth = 0;
  Site* site = nullptr;
};

struct Generator final : Token {
  /// What becomes of a StopIteration that is raised inside it.
  enum class Stop : uint8_t { BecomesError, EndsIt, PassesOn };

  Frame* frame = nullptr;
  /// An int: kNotStarted, kFinished or the number of the yield at which it stands.
  Cell* position = nullptr;
  Stop stop = Stop::BecomesError;
  /// The class of the built-in iterator that it stands for, if any.
  Val builtin_class;
  /// Whatever leaves it but a `yield`, it starts again from the top, with its variables as they were.
  bool restarts = false;
  static constexpr int kNotStarted = -1;
  static constexpr int kFinished = -2;
};

struct Super final : Token {
  Val after;
  Val self;
};

/// A `range` with a run-time bound.
struct Range final : Token {
  Val start, stop, step;
};

/// `receiver.name`, a method of a run-time value of a built-in kind.
struct StagedMethod final : Token {
  Val receiver;
  Val name;
};

/// `type(value)`, where that is known only at run time.
struct StagedType final : Token {
  Val value;
};

/// `*value` among arguments, where the length is known only at run time.
struct Spread final : Token {
  Val value;
};

/// The content of a variable that has no value.
const Val& unbound();
PyObject* leak_error();

Val wrap(std::unique_ptr<Token> token);
/// Null for an ordinary object.
Token* token_of(const Val& value);

template <class T>
Val wrap(T token) {
  return wrap(std::unique_ptr<Token>(std::make_unique<T>(std::move(token))));
}

template <class T>
T* as(const Val& value) {
  Token* token = token_of(value);
  return token != nullptr && typeid(*token) == typeid(T) ? static_cast<T*>(token) : nullptr;
}

Val make_staged(ir::Value* value, Abstract type);

/// No search for what is still in use looks inside, and the run time gets None in its place.
struct WeakTarget final : Token {
  Val object;
};

/// Marks a staged sequence as standing for its items.
Val spread(const Val& sequence);

inline bool is_spread(const Val& value) { return as<Spread>(value) != nullptr; }
Val make_range(const Val& start, const Val& stop, const Val& step);
/// Python's own, or one with a run-time bound.
inline bool is_range(const Val& value) { return as<Range>(value) != nullptr || PyRange_Check(value.ptr()); }

}  // namespace rushlight::frontend
