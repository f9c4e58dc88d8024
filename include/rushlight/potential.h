#ifndef RUSHLIGHT_POTENTIAL_H
#define RUSHLIGHT_POTENTIAL_H

// How a simulation code calls an interatomic potential that `rushlight.to_lammps` has written. A shared
// library exports one table of functions, `rushlight_potential_v1`. It needs no other header of ours.

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming)
typedef struct rushlight_potential rushlight_potential;

/// It has at least two atoms and two edges.
typedef struct rushlight_atoms {
  int64_t count;
  int64_t edges;
  /// [count]: places among the description's elements.
  const int64_t* species;
  /// [2, edges]: the centre of each edge, and then its neighbour.
  const int64_t* edge_index;
  /// [edges, 3]: from the centre to the neighbour.
  const double* vectors;
  /// [count]: whether the atom's energy is part of the total.
  const bool* counted;
} rushlight_atoms;

/// These last until the next call.
typedef struct rushlight_energies {
  /// [count]: zero for an atom that is not counted.
  const double* of_atoms;
  /// [edges, 3]: the derivative of their sum by `vectors`.
  const double* gradient;
} rushlight_energies;

typedef struct rushlight_threads {
  int count;
  /// As in the context of a standalone library. It may be NULL.
  void (*parallel_for)(void* pool, int count, void (*task)(void* closure, int i), void* closure);
  void* pool;
} rushlight_threads;

/// A function that gives text gives NULL for success, and otherwise a message that lasts until the next call.
typedef struct rushlight_potential_functions {
  /// NULL if memory runs out.
  rushlight_potential* (*create)(void);
  /// A library that holds its model has no use for `path`. The description lasts as long as the potential,
  /// and has four lines: "cutoff 5.0", "layers 2", "units metal" and "elements H O".
  const char* (*open)(rushlight_potential* potential, const char* path, const char** description);
  const char* (*compute)(rushlight_potential* potential, const rushlight_atoms* atoms,
                         const rushlight_threads* threads, rushlight_energies* energies);
  void (*destroy)(rushlight_potential* potential);
} rushlight_potential_functions;
// NOLINTEND(modernize-use-using, readability-identifier-naming)

__attribute__((visibility("default"))) extern const rushlight_potential_functions rushlight_potential_v1;

#ifdef __cplusplus
}
#endif

#endif
