// rushlight/potential.h, over a standalone library.

#include <rushlight/potential.h>
#include <stdlib.h>

#include "learnt.h"

static const unsigned char description_bytes[] = {
#include "description.inc"
};

struct rushlight_potential {
  learnt_context context;
  learnt_state state;
};

static rushlight_potential* create(void) { return calloc(1, sizeof(rushlight_potential)); }

static const char* open_model(rushlight_potential* potential, const char* path, const char** description) {
  (void)path;
  potential->context.state = &potential->state;
  *description = (const char*)description_bytes;
  return NULL;
}

static const char* compute(rushlight_potential* potential, const rushlight_atoms* atoms,
                           const rushlight_threads* threads, rushlight_energies* energies) {
  learnt_context* context = &potential->context;
  context->parallel_for = threads->parallel_for;
  context->pool = threads->pool;
  context->threads = threads->parallel_for ? threads->count : 1;
  learnt_forward_results results;
  if (learnt_forward(context, atoms->species, atoms->count, atoms->edge_index, atoms->edges, atoms->vectors,
                     atoms->counted, &results) != LEARNT_DONE) {
    return context->message;
  }
  energies->of_atoms = results.output0.data;
  energies->gradient = results.output1.data;
  return NULL;
}

static void destroy(rushlight_potential* potential) {
  learnt_release_memory(&potential->context);
  free(potential);
}

const rushlight_potential_functions rushlight_potential_v1 = {create, open_model, compute, destroy};
