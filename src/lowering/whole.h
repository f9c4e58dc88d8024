#pragma once

#include "lowering/region.h"

// A method lowered whole, for a caller that has no interpreter to fall back on. One lowering is still for
// some calls only: those that pass its guards, and whose data take its way at each *fork*. aot/planning finds
// a set of lowerings that covers the calls.

namespace rushlight::lowering {

/// One visit to a place where the data choose between ways that cannot be joined again: the calls and the
/// turns that it is in, its node, and how many forks the node has had before.
using Fork = std::vector<std::pair<const ir::Node*, int>>;

/// Which way a lowering is to go.
struct Course {
  /// The branches that fork rather than join, the loops that are written out for each count of turns, and the
  /// `try`s that catch nothing.
  std::set<const ir::Node*> splits;
  std::map<Fork, bool> answers;
  /// The nodes that do not speculate.
  std::set<const ir::Node*> cautious;
  /// Branches join though sizes or lists differ between them, which costs speed but makes no fork.
  bool is_lenient = false;
  /// The example of each capacity.
  std::function<Word(const ir::Node*)> capacity_of;
};

/// Where a kernel may fail.
struct Site {
  enum class Means : uint8_t { Error, OtherPath, OutOfRoom, NotFinite };

  const ir::Node* node = nullptr;
  Means means = Means::Error;
  Status status = Status::Done;

  bool operator==(const Site&) const = default;
};

struct Whole {
  enum class Outcome : uint8_t {
    Returns,
    /// On every path.
    Raises,
    /// The program then has only its guards.
    Refused,
  };

  Outcome outcome = Outcome::Returns;
  std::shared_ptr<Program> program;
  std::vector<Input> inputs;
  /// For each input.
  std::vector<TensorForm> tensors;
  /// The word of each node's capacity.
  std::map<const ir::Node*, int> capacities;
  /// From site 1 on.
  std::vector<Site> sites;
  /// The node that each guard was made for, or null.
  std::vector<const ir::Node*> guard_nodes;

  std::vector<std::pair<Fork, bool>> answers;
  std::set<const ir::Node*> speculations;
  /// What might be split, in the order that it was met.
  std::vector<const ir::Node*> joins;
  /// What eager does, and the program leaves out.
  std::vector<std::pair<const ir::Node*, std::string>> omissions;

  /// Why a loop could not be kept, if it has been written out for this count of turns instead.
  std::pair<const ir::Node*, std::string> detour;

  /// Of a refusal. It `is_final` if no call could get past that node.
  const ir::Node* obstacle = nullptr;
  std::string reason;
  bool is_final = false;
  /// How many nodes were run before it.
  int steps = 0;
};

/// Why a loop that was split is refused, where fewer turns would do.
inline constexpr const char* kTooManyTurns = "it takes too many turns to write out";

inline constexpr const char* kTooLarge = "a tensor would not fit in memory";

/// Adds what hands the result and the tracer's slots to the caller. It may throw Unsupported.
using Handover = std::function<void(Tracer&, const std::vector<Input>&, const Operand& result)>;

struct WholeRequest {
  const ir::Module& module;
  Survey& survey;
  /// It must be exact.
  const Signature& signature;
  /// Those that may change.
  std::span<const int> slots;
  const Course& course;
  const Handover& hand_over;
};

Whole lower_whole(const WholeRequest& request);

/// Which of two it is, if it may be either. Outside a loop the method forks on that, and inside it must be
/// the first.
Operand settle_either(Tracer& tracer, const Operand& operand);

}  // namespace rushlight::lowering
