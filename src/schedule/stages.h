#pragma once

#include <map>
#include <vector>

#include "schedule/epilogues.h"
#include "schedule/factors.h"

namespace rushlight::schedule {

/// The values in memory that are read, by id, each with whether only the index being made is.
using Reads = std::map<int, bool>;

/// Decides what is fused into its users and what is stored. It goes backwards, so that each value knows all
/// that its users ask of it. A value is inline unless that would compute a costly element twice, or a user
/// needs it at an address, or what it reads may be written before it is used.
class Stages {
 public:
  Stages(const primitives::Program& program, const Machine& machine);

  Home home(const Node& node) const { return facts_[node.id].home; }
  /// What a user of `node` reads: the node itself if it is in memory.
  Reads reads_through(const Node& node) const;
  /// What computing `node` from its operands reads.
  const Reads& reads(const Node& node) const { return facts_[node.id].reads; }
  /// The nodes that are not inline and read this one's buffer.
  const std::vector<const Node*>& readers(const Node& node) const { return facts_[node.id].readers; }
  int loop_depth(const Node& node) const { return facts_[node.id].loop_depth; }
  /// The contraction that is computed along with this stage, or null.
  const Chain* chain_of(const Node& stage) const {
    const auto found = chains_.find(stage.id);
    return found != chains_.end() ? &found->second : nullptr;
  }
  /// Of a contraction that reads narrow operands, or else null.
  const Factors* factors_of(const Node& contraction) const {
    const auto found = factors_.find(contraction.id);
    return found != factors_.end() ? &found->second : nullptr;
  }
  /// The dimension that a product needs to be innermost in memory.
  std::optional<int> dense_dimension(const Node& node) const { return facts_[node.id].dense_dimension; }

 private:
  /// How a value depends on an input that the program overwrites.
  enum class Exposure : uint8_t { None, SameIndex, AnyIndex };

  struct Facts {
    Home home = Home::Register;
    Reads reads;
    std::vector<const Node*> readers;
    int position = 0;
    int loop_depth = 0;
    /// Of one element, were all that can be inline so.
    int cost = 0;
    /// The longest chain of such nodes that ends in it.
    int chain = 0;
    Exposure exposure = Exposure::None;
    /// It is computed only for the stage of a Chain.
    bool is_in_chain = false;
    /// A product reads past it. It is not computed at all unless it has other users.
    bool is_absorbed = false;
    std::optional<int> dense_dimension;
    /// It is an Attend with few rows, or the product under one, and so widens its right operand as it goes.
    bool widens = false;
    /// Where its buffer could be overwritten, if nothing read it later.
    std::vector<int> overwrites;

    // Gathered from its users.
    /// The stages and views that fix the index at which it is used, each with the share that it uses.
    std::map<const Node*, double> contexts;
    /// Inlining it would compute an element more than once.
    bool repeated = false;
    bool must_store = false;
    /// It, or what it is a view of, must be stored.
    bool must_address = false;
    /// A product reads it, and cannot read a register.
    bool must_multiply = false;
    int last_use = 0;
  };

  void survey(const primitives::Body& body, int loop_depth);
  void find_narrow_products(const Machine& machine);
  void find_library_products();
  /// Its operands, or for a product with Factors what it reads in their place.
  std::vector<const Node*> sources_of(const Node& node) const;
  void weigh(const Node& node);
  void expose_commits();
  Home choose(const Node& node) const;
  void pass_down(const Node& node);

  std::vector<Facts> facts_;
  std::vector<const Node*> order_;
  std::map<int, Chain> chains_;
  std::map<int, Factors> factors_;
  std::map<int, NarrowFactors> library_factors_;
};

}  // namespace rushlight::schedule
