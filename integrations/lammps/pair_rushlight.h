#pragma once

#include <pair.h>

#include <memory>
#include <string>
#include <vector>

#include "graph.h"
#include "potential.h"

namespace rushlight::lammps {

/// Each rank differentiates the energy of its own atoms. The forces that this puts on ghosts go to their
/// owners by LAMMPS's reverse communication, so no features pass between ranks.
class PairRushlight final : public LAMMPS_NS::Pair {
 public:
  explicit PairRushlight(LAMMPS_NS::LAMMPS* lammps);
  ~PairRushlight() override;

  void settings(int count, char** words) override;
  void coeff(int count, char** words) override;
  void init_style() override;
  double init_one(int first_type, int second_type) override;
  void compute(int energy_flags, int virial_flags) override;

 private:
  [[noreturn]] void refuse(const std::string& reason) const;
  [[noreturn]] void refuse_on_this_rank(const std::string& reason) const;
  void load(const std::string& path);
  void map_types(char** names);
  double scale_of_energies() const;
  /// How far beyond its own part of the box a rank needs atoms.
  double ghost_cutoff() const;
  bool is_excluded(int first, int second) const;
  RankAtoms rank_atoms() const;
  std::string closest_atoms() const;
  void add_energies(const double* energies);
  void add_forces(const double* vectors, const double* gradient);

  std::unique_ptr<Potential> potential_;
  std::vector<int> species_of_type_;
  double scale_ = 1;
  Graph graph_;
};

}  // namespace rushlight::lammps
