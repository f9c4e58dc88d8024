// `lmp`, with a `plugin load` for pair styles. It is for a LAMMPS without the PLUGIN package, such as
// Debian's.

#include <command.h>
#include <dlfcn.h>
#include <error.h>
#include <force.h>
#include <input.h>
#include <lammps.h>
#include <lammpsplugin.h>
#include <library.h>
#include <mpi.h>
#if __has_include(<exceptions.h>)
#include <exceptions.h>
#endif

#include <cstdio>
#include <exception>
#include <string>

namespace {

using LAMMPS_NS::LAMMPS;

[[noreturn]] void refuse(LAMMPS* lammps, const std::string& reason) { lammps->error->all(FLERR, reason); }

void register_style(lammpsplugin_t* plugin, void* handle) {
  auto* lammps = static_cast<LAMMPS*>(handle);
  if (plugin->style != std::string("pair")) {
    refuse(lammps, "Without the PLUGIN package, only a pair style can be loaded");
  }
  (*lammps->force->pair_map)[plugin->name] =
      reinterpret_cast<LAMMPS_NS::Force::PairCreator>(plugin->creator.v1);
}

class PluginLoad final : public LAMMPS_NS::Command {
 public:
  explicit PluginLoad(LAMMPS* lammps) : Command(lammps) {}

  void command(int count, char** words) override {
    if (count != 2 || words[0] != std::string("load")) {
      refuse(lmp, "Without the PLUGIN package, the only plugin command is: plugin load FILE");
    }
    void* library = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
    void* init = library ? dlsym(library, "lammpsplugin_init") : nullptr;
    if (!init) refuse(lmp, std::string("Cannot load the plug-in: ") + dlerror());
    reinterpret_cast<lammpsplugin_initfunc>(init)(lmp, library, reinterpret_cast<void*>(register_style));
  }
};

LAMMPS_NS::Command* create_command(LAMMPS* lammps) { return new PluginLoad(lammps); }

/// Older releases exit at an error. Newer ones print it, and throw.
bool run_input(LAMMPS* lammps) {
  try {
    lammps->input->file();
    return true;
#if __has_include(<exceptions.h>)
  } catch (const LAMMPS_NS::LAMMPSAbortException&) {
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, 1);
  } catch (const LAMMPS_NS::LAMMPSException&) {
    return false;
#endif
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "%s\n", exception.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) {
  auto* lammps = static_cast<LAMMPS*>(lammps_open_no_mpi(argc, argv, nullptr));
  if (lammps) lammps->input->command_map->emplace("plugin", create_command);
  const bool is_done = lammps && run_input(lammps);
  if (is_done) lammps_close(lammps);
  lammps_mpi_finalize();
  return is_done ? 0 : 1;
}
