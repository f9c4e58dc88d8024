#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rushlight/potential.h"

namespace rushlight::lammps {

struct Description {
  double cutoff = 0;
  /// An atom's energy depends on the edges of atoms that are fewer hops away than this.
  int layers = 0;
  std::string units;
  std::vector<std::string> elements;
};

/// A standalone library or a .rush file. Failures are `std::runtime_error`s.
class Potential {
 public:
  explicit Potential(const std::string& path);

  const Description& description() const { return description_; }
  rushlight_energies compute(const rushlight_atoms& atoms, int threads);

 private:
  std::unique_ptr<void, int (*)(void*)> library_;
  const rushlight_potential_functions* functions_;
  std::unique_ptr<rushlight_potential, void (*)(rushlight_potential*)> instance_;
  Description description_;
};

}  // namespace rushlight::lammps
