#pragma once

#include <lmptype.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "neighbours.h"
#include "rushlight/potential.h"

namespace rushlight::lammps {

/// A rank's atoms, as LAMMPS has them: those that it owns, and then ghosts.
struct RankAtoms {
  int owned = 0;
  int with_ghosts = 0;
  const double* const* positions = nullptr;
  const LAMMPS_NS::tagint* ids = nullptr;
  const int* types = nullptr;
  /// For each type, or -1 if the model does not see it.
  const int* species = nullptr;
  /// For each pair of types.
  const double* const* squared_cutoffs = nullptr;
  /// For a pair of atoms. It may be empty.
  std::function<bool(int, int)> is_excluded;
};

/// The nodes and edges on which the energies of a rank's own atoms depend.
///
/// A model sees only the edges' vectors, so all periodic images of an atom are one node. The search goes
/// outwards from the owned atoms, a layer at a time, and takes a node's edges from the first image that it
/// meets. That image is fewer than `layers` cutoffs from an owned atom, so its neighbours are among the
/// ghosts. On one rank every node is owned, and one cutoff of ghosts is enough.
class Graph {
 public:
  struct Edge {
    int centre;
    int neighbour;
  };

  void build(const RankAtoms& atoms, double cutoff, double skin, int layers);

  /// For the model. It may end in some nodes and edges that are only padding.
  rushlight_atoms arrays() const;
  /// The first nodes are those of owned atoms.
  int owned_nodes() const { return owned_nodes_; }
  int atom_of(int node) const { return images_[node]; }
  /// Between atoms, and in the order of their centres' nodes.
  const std::vector<Edge>& edges() const { return edges_; }

 private:
  int add_node(const RankAtoms& atoms, int atom);
  void add_edges(const RankAtoms& atoms, int node);
  void fill_arrays(double cutoff);

  Neighbours neighbours_;
  std::unordered_map<LAMMPS_NS::tagint, int> node_of_id_;
  /// -1 until the search meets the atom.
  std::vector<int> node_of_atom_;
  std::vector<int> images_;
  int owned_nodes_ = 0;
  std::vector<Edge> edges_;

  std::vector<int64_t> species_;
  std::vector<int64_t> edge_index_;
  std::vector<double> vectors_;
  std::unique_ptr<bool[]> counted_;
};

}  // namespace rushlight::lammps
