#include "pair_rushlight.h"

#include <atom.h>
#include <comm.h>
#include <error.h>
#include <force.h>
#include <memory.h>
#include <neighbor.h>
#include <update.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rushlight::lammps {
namespace {

/// From the elementary charge, Avogadro's number and the thermochemical calorie.
constexpr double kKilocaloriesPerMoleInElectronvolt = 1.602176634e-19 * 6.02214076e23 / 4184;

std::string joined(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : " ") + name;
  return text;
}

}  // namespace

PairRushlight::PairRushlight(LAMMPS_NS::LAMMPS* lammps) : Pair(lammps) {
  single_enable = 0;
  restartinfo = 0;
  one_coeff = 1;
  manybody_flag = 1;
  no_virial_fdotr_compute = 1;
  centroidstressflag = LAMMPS_NS::CENTROID_NOTAVAIL;
}

PairRushlight::~PairRushlight() {
  if (!allocated) return;
  memory->destroy(setflag);
  memory->destroy(cutsq);
}

void PairRushlight::refuse(const std::string& reason) const {
  error->all(FLERR, "Pair style rushlight " + reason);
}

void PairRushlight::refuse_on_this_rank(const std::string& reason) const {
  error->one(FLERR, "Pair style rushlight " + reason);
}

void PairRushlight::settings(int count, char** /*words*/) {
  if (count != 0) refuse("takes no arguments: the model goes in pair_coeff");
}

void PairRushlight::load(const std::string& path) {
  // This also looks in LAMMPS_POTENTIALS.
  const std::string found = LAMMPS_NS::utils::get_potential_file_path(path);
  std::string failure;
  // A library that is still open would be taken for the file of the same name.
  potential_.reset();
  try {
    potential_ = std::make_unique<Potential>(found.empty() ? path : found);
  } catch (const std::exception& exception) {
    failure = exception.what();
    if (failure.rfind("cannot load ", 0) != 0) failure = "cannot load " + path + ": " + failure;
  }
  int failed_here = failure.empty() ? 0 : 1, failed_ranks = 0;
  MPI_Allreduce(&failed_here, &failed_ranks, 1, MPI_INT, MPI_SUM, world);
  if (failed_ranks == comm->nprocs) refuse(failure);
  if (failed_here) refuse_on_this_rank(failure);
}

void PairRushlight::map_types(char** names) {
  const std::vector<std::string>& known = potential_->description().elements;
  std::vector<int> species(atom->ntypes + 1, -1);
  for (int type = 1; type <= atom->ntypes; ++type) {
    const std::string name = names[type - 1];
    if (name == "NULL") {
      if (force->pair == this) refuse("takes NULL only under a hybrid style");
      continue;
    }
    const auto place = std::find(known.begin(), known.end(), name);
    if (place == known.end()) {
      refuse("finds no element " + name + " in the model, only " + joined(known));
    }
    species[type] = static_cast<int>(place - known.begin());
  }
  if (*std::max_element(species.begin(), species.end()) < 0) {
    refuse("needs an atom type that is not NULL");
  }
  species_of_type_ = species;
}

void PairRushlight::coeff(int count, char** words) {
  const int types = atom->ntypes;
  if (count != 3 + types || words[0] != std::string("*") || words[1] != std::string("*")) {
    refuse("takes: pair_coeff * * FILE, and an element or NULL for each of the " + std::to_string(types) +
           " atom types");
  }
  if (!allocated) {
    memory->create(setflag, types + 1, types + 1, "pair:setflag");
    memory->create(cutsq, types + 1, types + 1, "pair:cutsq");
    allocated = 1;
  }
  // A program that embeds LAMMPS may go on after an error.
  std::fill_n(setflag[0], (types + 1) * (types + 1), 0);
  species_of_type_.clear();
  load(words[2]);
  map_types(words + 3);
  scale_ = scale_of_energies();
  for (int i = 1; i <= types; ++i) {
    for (int j = i; j <= types; ++j) setflag[i][j] = species_of_type_[i] >= 0 && species_of_type_[j] >= 0;
  }
}

double PairRushlight::scale_of_energies() const {
  const std::string &given = potential_->description().units, wanted = update->unit_style;
  if (given == "metal" && wanted == "real") return kKilocaloriesPerMoleInElectronvolt;
  if (given == "real" && wanted == "metal") return 1 / kKilocaloriesPerMoleInElectronvolt;
  if (given != wanted) {
    refuse("cannot convert the model's " + given + " units to " + wanted);
  }
  return 1;
}

double PairRushlight::ghost_cutoff() const {
  const Description& model = potential_->description();
  return (comm->nprocs == 1 ? 1 : model.layers) * model.cutoff + neighbor->skin;
}

/// It asks for no neighbour list: see `Neighbours`.
void PairRushlight::init_style() {
  const auto require = [&](bool holds, const std::string& what) {
    if (!holds) refuse("requires " + what);
  };
  require(!species_of_type_.empty(), "a pair_coeff command");
  require(force->newton_pair != 0, "newton pair on");
  require(atom->tag_enable != 0, "atom IDs");
  require(comm->mode == LAMMPS_NS::Comm::SINGLE, "comm_modify mode single");
  require(neighbor->includegroup == 0, "neigh_modify include all");

  // LAMMPS fills in only the pairs of types that a hybrid style leaves to this one.
  std::fill_n(cutsq[0], (atom->ntypes + 1) * (atom->ntypes + 1), 0.0);
  const Description& model = potential_->description();
  if (ghost_cutoff() > std::max(comm->cutghostuser, model.cutoff + neighbor->skin)) {
    comm->cutghostuser = ghost_cutoff();
    if (comm->me == 0) {
      LAMMPS_NS::utils::logmesg(lmp, "Pair style rushlight sets the ghost cutoff to " +
                                         std::to_string(ghost_cutoff()) + ", for " +
                                         std::to_string(model.layers) + " layers\n");
    }
  }
}

double PairRushlight::init_one(int /*first_type*/, int /*second_type*/) {
  return potential_->description().cutoff;
}

/// By `neigh_modify exclude`, which fix gcmc also uses to try the removal of an atom.
bool PairRushlight::is_excluded(int first, int second) const {
  if (neighbor->nex_type > 0 && neighbor->ex_type[atom->type[first]][atom->type[second]]) return true;
  const auto are_in = [&](int first_group, int second_group) {
    return (atom->mask[first] & first_group) != 0 && (atom->mask[second] & second_group) != 0;
  };
  for (int i = 0; i < neighbor->nex_group; ++i) {
    const int one = neighbor->ex1_bit[i], other = neighbor->ex2_bit[i];
    if (are_in(one, other) || are_in(other, one)) return true;
  }
  for (int i = 0; i < neighbor->nex_mol; ++i) {
    const bool share_molecule = atom->molecule[first] == atom->molecule[second];
    const int group = neighbor->ex_mol_bit[i];
    if (are_in(group, group) && share_molecule == (neighbor->ex_mol_intra[i] != 0)) return true;
  }
  return false;
}

RankAtoms PairRushlight::rank_atoms() const {
  RankAtoms atoms;
  atoms.owned = atom->nlocal;
  atoms.with_ghosts = atom->nlocal + atom->nghost;
  atoms.positions = atom->x;
  atoms.ids = atom->tag;
  atoms.types = atom->type;
  atoms.species = species_of_type_.data();
  atoms.squared_cutoffs = cutsq;
  if (neighbor->exclude)
    atoms.is_excluded = [this](int first, int second) { return is_excluded(first, second); };
  return atoms;
}

void PairRushlight::add_energies(const double* energies) {
  for (int node = 0; node < graph_.owned_nodes(); ++node) {
    const int i = graph_.atom_of(node);
    const double energy = scale_ * energies[node];
    if (!std::isfinite(energy)) {
      throw std::runtime_error("the energy of atom " + std::to_string(atom->tag[i]) + " is not finite");
    }
    if (eflag_global) eng_vdwl += energy;
    if (eflag_atom) eatom[i] += energy;
  }
}

void PairRushlight::add_forces(const double* vectors, const double* gradient) {
  for (const auto& [centre, neighbour] : graph_.edges()) {
    const Point r{vectors[0], vectors[1], vectors[2]};
    // On the neighbour.
    const Point f{-scale_ * gradient[0], -scale_ * gradient[1], -scale_ * gradient[2]};
    vectors += 3;
    gradient += 3;
    if (!std::isfinite(f[0] + f[1] + f[2])) {
      throw std::runtime_error("the force between atoms " + std::to_string(atom->tag[centre]) + " and " +
                               std::to_string(atom->tag[neighbour]) + " is not finite");
    }
    for (int axis = 0; axis < 3; ++axis) {
      atom->f[neighbour][axis] += f[axis];
      atom->f[centre][axis] -= f[axis];
    }
    if (!vflag_either) continue;
    // One edge's force need not lie along it, and LAMMPS keeps six components, so take the symmetric part.
    const auto mixed = [&](int a, int b) { return (r[a] * f[b] + r[b] * f[a]) / 2; };
    const double terms[6] = {r[0] * f[0], r[1] * f[1], r[2] * f[2], mixed(0, 1), mixed(0, 2), mixed(1, 2)};
    for (int k = 0; k < 6; ++k) {
      if (vflag_global) virial[k] += terms[k];
      if (vflag_atom) {
        vatom[centre][k] += terms[k] / 2;
        vatom[neighbour][k] += terms[k] / 2;
      }
    }
  }
}

/// Atoms that overlap are the usual cause of a model's failure.
std::string PairRushlight::closest_atoms() const {
  const double* vectors = graph_.arrays().vectors;
  double shortest = HUGE_VAL;
  std::string text;
  for (const auto& [centre, neighbour] : graph_.edges()) {
    const double distance = std::hypot(vectors[0], vectors[1], vectors[2]);
    vectors += 3;
    if (distance >= shortest) continue;
    shortest = distance;
    text = ". The closest atoms are " + std::to_string(atom->tag[centre]) + " and " +
           std::to_string(atom->tag[neighbour]) + ", at a distance of " + std::to_string(distance);
  }
  return text;
}

void PairRushlight::compute(int energy_flags, int virial_flags) {
  ev_init(energy_flags, virial_flags);
  if (atom->nlocal == 0) return;
  const auto fail = [&](const std::string& reason) {
    refuse_on_this_rank("fails at step " + std::to_string(update->ntimestep) + ": " + reason);
  };
  try {
    const Description& model = potential_->description();
    graph_.build(rank_atoms(), model.cutoff, neighbor->skin, model.layers);
  } catch (const std::exception& exception) {
    fail(exception.what());
  }
  if (graph_.owned_nodes() == 0) return;
  try {
    const rushlight_atoms arrays = graph_.arrays();
    const rushlight_energies energies = potential_->compute(arrays, comm->nthreads);
    add_energies(energies.of_atoms);
    add_forces(arrays.vectors, energies.gradient);
  } catch (const std::exception& exception) {
    fail(exception.what() + closest_atoms());
  }
}

}  // namespace rushlight::lammps
