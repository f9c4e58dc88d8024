// What `plugin load` calls.

#include <error.h>
#include <lammps.h>
#include <lammpsplugin.h>
#include <library.h>
#if __has_include(<version.h>)
#include <version.h>
#endif

#include <cstdlib>
#include <string>

#include "pair_rushlight.h"

namespace {

/// As a number such as 20210929, or zero if the headers do not say.
int date_of_headers() {
#if defined(RUSHLIGHT_LAMMPS_DATE)
  return RUSHLIGHT_LAMMPS_DATE;
#elif defined(LAMMPS_VERSION)
  return LAMMPS_NS::utils::date2num(LAMMPS_VERSION);
#else
  return 0;
#endif
}

/// The layouts of LAMMPS's classes change between releases, and LAMMPS itself only logs a mismatch.
void check_build(LAMMPS_NS::LAMMPS* lammps) {
  const auto refuse = [&](const std::string& how) {
    lammps->error->all(FLERR, "The rushlight plug-in was built " + how);
  };
  const int built = date_of_headers(), running = lammps_version(lammps);
  // A development version counts as the day after its release.
  if (built != 0 && std::abs(running - built) > 1) {
    refuse("for LAMMPS " + std::to_string(built) + ", and this is " + std::to_string(running));
  }
  if (lammps_extract_setting(lammps, "tagint") != sizeof(LAMMPS_NS::tagint)) {
    refuse("with other LAMMPS_SIZES than this LAMMPS");
  }
}

void* create_pair(void* lammps) {
  LAMMPS_NS::Pair* pair = new rushlight::lammps::PairRushlight(static_cast<LAMMPS_NS::LAMMPS*>(lammps));
  return pair;
}

}  // namespace

extern "C" void lammpsplugin_init(void* lammps, void* handle, void* regfunc) {
  check_build(static_cast<LAMMPS_NS::LAMMPS*>(lammps));
  lammpsplugin_t plugin{};
  plugin.version = static_cast<LAMMPS_NS::LAMMPS*>(lammps)->version;
  plugin.style = "pair";
  plugin.name = "rushlight";
  plugin.info = "Interatomic potentials from PyTorch";
  plugin.author = "the rushlight project";
  plugin.creator.v1 = create_pair;
  plugin.handle = handle;
  reinterpret_cast<lammpsplugin_regfunc>(regfunc)(&plugin, lammps);
}
