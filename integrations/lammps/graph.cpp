#include "graph.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace rushlight::lammps {

int Graph::add_node(const RankAtoms& atoms, int atom) {
  const auto [entry, is_new] = node_of_id_.try_emplace(atoms.ids[atom], static_cast<int>(images_.size()));
  if (is_new) {
    images_.push_back(atom);
    species_.push_back(atoms.species[atoms.types[atom]]);
  } else if (atom < atoms.owned) {
    throw std::runtime_error("two atoms have the ID " + std::to_string(atoms.ids[atom]));
  }
  return node_of_atom_[atom] = entry->second;
}

void Graph::add_edges(const RankAtoms& atoms, int node) {
  const int centre = images_[node];
  const double* from = atoms.positions[centre];
  const double* squared_cutoffs = atoms.squared_cutoffs[atoms.types[centre]];
  for (const int neighbour : neighbours_.candidates(centre)) {
    const double* to = atoms.positions[neighbour];
    const double x = to[0] - from[0], y = to[1] - from[1], z = to[2] - from[2];
    if (x * x + y * y + z * z >= squared_cutoffs[atoms.types[neighbour]]) continue;
    if (atoms.is_excluded && atoms.is_excluded(centre, neighbour)) continue;
    if (node_of_atom_[neighbour] < 0) add_node(atoms, neighbour);
    edges_.push_back({centre, neighbour});
    for (const double component : {x, y, z}) vectors_.push_back(component);
  }
}

void Graph::fill_arrays(double cutoff) {
  // The model takes at least two of each, so a graph with fewer gets a pair of atoms that do not count.
  const bool is_padded = images_.size() < 2 || edges_.size() < 2;
  const size_t count = edges_.size() + (is_padded ? 2 : 0);
  edge_index_.resize(2 * count);
  for (size_t i = 0; i < edges_.size(); ++i) {
    edge_index_[i] = node_of_atom_[edges_[i].centre];
    edge_index_[count + i] = node_of_atom_[edges_[i].neighbour];
  }
  if (is_padded) {
    const auto first = static_cast<int64_t>(species_.size());
    species_.insert(species_.end(), {0, 0});
    edge_index_[count - 2] = edge_index_[2 * count - 1] = first;
    edge_index_[count - 1] = edge_index_[2 * count - 2] = first + 1;
    vectors_.insert(vectors_.end(), {cutoff / 2, 0, 0, -cutoff / 2, 0, 0});
  }
  counted_ = std::make_unique<bool[]>(species_.size());
  std::fill_n(counted_.get(), owned_nodes_, true);
}

void Graph::build(const RankAtoms& atoms, double cutoff, double skin, int layers) {
  neighbours_.update(atoms.positions, atoms.with_ghosts, cutoff, skin);
  node_of_id_.clear();
  node_of_atom_.assign(atoms.with_ghosts, -1);
  images_.clear();
  species_.clear();
  edges_.clear();
  vectors_.clear();

  for (int atom = 0; atom < atoms.owned; ++atom) {
    if (atoms.species[atoms.types[atom]] >= 0) add_node(atoms, atom);
  }
  owned_nodes_ = static_cast<int>(images_.size());
  for (int layer = 0, node = 0; layer < layers && node < static_cast<int>(images_.size()); ++layer) {
    for (const auto end = static_cast<int>(images_.size()); node < end; ++node) add_edges(atoms, node);
  }
  fill_arrays(cutoff);
}

rushlight_atoms Graph::arrays() const {
  return {static_cast<int64_t>(species_.size()),
          static_cast<int64_t>(vectors_.size() / 3),
          species_.data(),
          edge_index_.data(),
          vectors_.data(),
          counted_.get()};
}

}  // namespace rushlight::lammps
