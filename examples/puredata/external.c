/* A Pure Data external that streams the model of amplifier.py. Each object has its own state and workspace,
 * so the audio thread allocates nothing. */

#include <m_pd.h>
#include <string.h>

#include "amplifier.h"

/* The bound that the library was built with. */
enum { kBlock = 64 };

static t_class* amplifier_class;

typedef struct {
  t_object object;
  t_float signal;
  t_float drive;
  amplifier_context context;
  amplifier_state state;
  char workspace[AMPLIFIER_WORKSPACE_BYTES];
} t_amplifier;

static t_int* perform(t_int* words) {
  t_amplifier* self = (t_amplifier*)words[1];
  const t_sample* in = (const t_sample*)words[2];
  t_sample* out = (t_sample*)words[3];
  for (t_int done = 0; done < words[4]; done += kBlock) {
    const t_int count = words[4] - done < kBlock ? words[4] - done : kBlock;
    amplifier_forward_results results;
    if (amplifier_forward(&self->context, in + done, count, self->drive, &results) == AMPLIFIER_DONE) {
      memcpy(out + done, results.output.data, count * sizeof *out);
    } else {
      memset(out + done, 0, count * sizeof *out);
    }
  }
  return words + 5;
}

static void start(t_amplifier* self, t_signal** signals) {
  dsp_add(perform, 4, self, signals[0]->s_vec, signals[1]->s_vec, (t_int)signals[0]->s_n);
}

static void reset(t_amplifier* self) {
  if (amplifier_state_reset(&self->context) != AMPLIFIER_DONE)
    pd_error(self, "amplifier~: %s", self->context.message);
}

/* Pure Data fills a new object with zeros. */
static void* create(t_floatarg drive) {
  t_amplifier* self = (t_amplifier*)pd_new(amplifier_class);
  self->drive = drive != 0 ? drive : 1;
  self->context.state = &self->state;
  self->context.workspace = self->workspace;
  self->context.workspace_bytes = sizeof self->workspace;
  reset(self);
  floatinlet_new(&self->object, &self->drive);
  outlet_new(&self->object, &s_signal);
  return self;
}

void amplifier_tilde_setup(void) {
  amplifier_class = class_new(gensym("amplifier~"), (t_newmethod)(t_method)create, NULL, sizeof(t_amplifier),
                              CLASS_DEFAULT, A_DEFFLOAT, 0);
  CLASS_MAINSIGNALIN(amplifier_class, t_amplifier, signal);
  class_addmethod(amplifier_class, (t_method)start, gensym("dsp"), A_CANT, 0);
  class_addmethod(amplifier_class, (t_method)reset, gensym("reset"), 0);
}
