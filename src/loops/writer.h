#pragma once

#include <functional>
#include <map>
#include <optional>

#include "loops/program.h"
#include "schedule/indices.h"

namespace rushlight::loops {

using primitives::Polynomial;

/// Appends to a routine. It also turns polynomials into instructions: their variables are the ids
/// of scalar nodes, or negative numbers for loop indices and the like, and each is bound to a value.
class Writer {
 public:
  /// `thread_cost` is the least work that a thread is given.
  Writer(Routine& routine, int64_t thread_cost) : routine_(routine), thread_cost_(thread_cost) {}

  Id emit(Instruction instruction);
  /// Emits an instruction with a body, which `fill` writes.
  Id nest(Instruction instruction, const std::function<void(Id)>& fill);
  void finish();

  Id constant(Element element, Word value);
  Id integer(int64_t value) { return constant(Element::Int64, value); }
  Id argument(int word, Element element) {
    return emit({.opcode = Opcode::Argument, .element = element, .word = word});
  }
  Id apply(Prim prim, std::vector<Id> operands);
  Id cast(Id value, Element element);
  Id declare(Id initial, int lanes = 1);
  Id read(Id variable);
  void assign(Id variable, Id value);
  void accumulate(Id variable, Prim combine, Id value) {
    assign(variable, apply(combine, {read(variable), value}));
  }
  Id across(Prim combine, Id vector);
  void leave(kernel::Outcome outcome) { emit({.opcode = Opcode::Return, .word = outcome.code()}); }
  void leave_unless(Id condition, kernel::Outcome outcome);
  /// Leaves with `failure` if the service fails.
  Id call(kernel::Service service, std::vector<Id> arguments, kernel::Status failure);

  void bind(int variable, Id value) { bound_[variable] = value; }
  Id bound(int variable) const { return bound_.at(variable); }
  /// A new variable that stands for `value`.
  Polynomial name(Id value);
  /// In a vector loop, these give the first lane's value and each lane's.
  Id first_lane(const Polynomial& polynomial);
  Id every_lane(const Polynomial& polynomial);
  Polynomial minimum(const Polynomial& a, const Polynomial& b) { return combine(Prim::Min, a, b); }
  Polynomial combine(Prim prim, const Polynomial& a, const Polynomial& b);
  Polynomial divide_up(const Polynomial& a, const Polynomial& b) { return combine(Prim::Div, a + b - 1, b); }

  /// From now on, an access to `buffer` is one to `host`, so many elements further on.
  void redirect(int buffer, int host, const Polynomial& offset);
  /// With Load, Store or Atomic. The value, if it takes one, is still to be added.
  Instruction access(Opcode opcode, int buffer, Polynomial offset);
  Id address(int buffer, const Polynomial& offset);
  Id load(int buffer, const Polynomial& offset);
  void store(int buffer, const Polynomial& offset, Id value);
  void prefetch(int buffer, const Polynomial& offset) {
    emit({.opcode = Opcode::Prefetch, .word = buffer, .operands = {first_lane(offset)}});
  }

  struct Range {
    Polynomial begin;
    Polynomial end;
  };
  /// Runs `fill` with `variable` going over `range`. With several lanes it is a vector loop.
  void loop(int variable, const Range& range, int lanes, int step, const std::function<void()>& fill);
  /// A scalar loop with a variable of its own, or for a range that is known to have one turn, no loop.
  void count(const Range& range, const std::function<void(const Polynomial&)>& fill, int step = 1);
  /// Runs `fill` if `a < b`.
  void when_less(const Polynomial& a, const Polynomial& b, const std::function<void()>& fill);
  /// Takes the last digit off a number, in a base of `count`.
  Polynomial take(Polynomial& number, const Polynomial& count);
  /// Given the cost of each item, splits [0, count) among threads. Inside a task, that one takes them all.
  void parallel(const Polynomial& count, const std::optional<Polynomial>& cost,
                const std::function<void(const Range&)>& fill);

  /// The same, with a loop over each thread's items.
  void share_out(const Polynomial& items, const std::optional<Polynomial>& cost,
                 const std::function<void(Polynomial)>& fill) {
    parallel(items, cost, [&](const Range& range) { count(range, fill); });
  }

  /// Of the vector loop that is being written, or 1.
  int lanes() const { return lanes_; }
  Routine& routine() const { return routine_; }

 private:
  std::optional<Word> value_of(Id id) const;
  void follow_redirection(int& buffer, Polynomial& offset) const;

  Routine& routine_;
  const int64_t thread_cost_;
  std::map<std::pair<Element, Word>, Id> constants_;
  std::vector<Id> body_;
  std::map<int, Id> bound_;
  std::map<int, std::pair<int, Polynomial>> redirections_;
  int next_name_ = schedule::variables::kNamed;
  bool in_task_ = false;
  int lanes_ = 1;
  int lane_variable_ = 0;
};

}  // namespace rushlight::loops
