#pragma once

// The interface of LAMMPS's manual, under "Writing plugins".
extern "C" {

struct lammpsplugin_t {
  const char *version, *style, *name, *info, *author;
  union {
    void* (*v1)(void* lammps);
    void* (*v2)(void* lammps, int count, char** words);
  } creator;
  void* handle;
};

using lammpsplugin_regfunc = void (*)(lammpsplugin_t* plugin, void* lammps);
using lammpsplugin_initfunc = void (*)(void* lammps, void* handle, void* regfunc);

void lammpsplugin_init(void* lammps, void* handle, void* regfunc);
}
