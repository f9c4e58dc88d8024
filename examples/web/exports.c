/* What index.html calls. JavaScript reads and writes the arrays in the module's memory. */

#include "digits.h"

#define EXPORTED(name) __attribute__((export_name(#name))) name

static char workspace[DIGITS_WORKSPACE_BYTES];
static digits_context context = {.workspace = workspace, .workspace_bytes = sizeof workspace};
static digits_forward_results results;
static float pixels[8 * 8];

float* EXPORTED(image)(void) { return pixels; }

/* Gives the digit in the image, or -1. */
int EXPORTED(classify)(void) {
  return digits_forward(&context, pixels, &results) == DIGITS_DONE ? (int)results.digit : -1;
}

const float* EXPORTED(chances)(void) { return results.chances.data; }

const char* EXPORTED(message)(void) { return context.message; }
