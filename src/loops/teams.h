#pragma once

#include "loops/writer.h"
#include "schedule/schedule.h"

// How the threads of a GPU share out loops, and join what they have found.

namespace rushlight::loops {

/// Neighbouring threads that all come to the code being written.
class Team {
 public:
  using Fill = std::function<void(const Team&)>;
  /// It is given its team, and the turns that are that team's now. The first is surely one of the count.
  using Turns = std::function<void(const Team&, const std::vector<Polynomial>&)>;

  /// Writes a Launch, in which teams of `size` take `count` turns, each `at_once` of them at a time.
  static void launch(Writer& writer, const schedule::Machine& machine, schedule::Reach reach,
                     const Polynomial& count, int size, int at_once, const Turns& fill);

  /// The same among smaller teams of this one's threads.
  void deal(const Polynomial& count, int size, int at_once, const Turns& fill) const;
  /// Each thread takes the turns of a range that are its own.
  void share(const Writer::Range& range, const std::function<void(const Polynomial&)>& fill) const;
  /// Only the first thread runs it.
  void alone(const std::function<void()>& fill) const;

  void wait() const;
  /// The value that the thread of this rank has. The team is at most a warp.
  Id value_of(const Polynomial& rank, Id value) const;
  /// The fold of all the threads' values, for the first thread.
  Id fold(Prim combine, Id value) const;

  /// The thread's number in the team, and the team's in its block.
  const Polynomial& rank() const { return rank_; }
  Polynomial number() const;
  int size() const { return size_; }

 private:
  Team(Writer& writer, Polynomial rank, int size) : writer_(&writer), rank_(std::move(rank)), size_(size) {}
  /// The smaller team that the thread is in, and which of this one's that is.
  std::pair<Team, Polynomial> part(int size) const;

  Writer* writer_;
  Polynomial rank_;
  int size_;
};

/// Gives the variables of the loops their values in that turn of them all.
void bind_turn(Writer& writer, const schedule::Loops& loops, const Polynomial& turn);

}  // namespace rushlight::loops
