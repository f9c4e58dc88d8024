#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "table.h"

// How the parts of the runtime reach the table, the weights and the host's context.

typedef int64_t Word;
typedef struct model_state model_state;
/// The host's header has the true length.
#define MODEL_OWN_WORDS
#include "context.h"

/// As kernel::Caller.
struct Caller {
  Word (*serve)(struct Caller* self, Word service, const Word* arguments);
  char* workspace;
};

// The code generator defines these.
extern int32_t (*const rushlight_kernels[])(Word* words, struct Caller* caller);
extern const Word rushlight_table[];
extern const char rushlight_weights[];

#define LIBRARY ((const struct Library*)rushlight_table)
#define ITEMS(Type, list) ((const Type*)(rushlight_table + (list).start))
#define FOR_EACH(Type, item, list) \
  for (const Type *item = ITEMS(Type, list), *item##_end = item + (list).count; item != item##_end; ++item)

static Word word_of(const void* pointer) { return (Word)(uintptr_t)pointer; }
static void* pointer_in(Word word) { return (void*)(uintptr_t)word; }
static Word round_up(Word bytes) { return (bytes + kAlignment - 1) & -(Word)kAlignment; }
static Word least(Word a, Word b) { return a < b ? a : b; }
static Word most(Word a, Word b) { return a > b ? a : b; }

static struct Own* own(model_context* context) { return (struct Own*)context->own; }
static Word* capacities_in(model_context* context) { return (Word*)(own(context) + 1); }

static const char* text_at(Word message) { return (const char*)rushlight_table + message; }

static int fail(model_context* context, int status, const char* message) {
  context->message = message;
  return status;
}

static const char* weights_of(const model_context* context) {
  return LIBRARY->has_weights_outside ? (const char*)context->weights + kWeightsHeaderBytes
                                      : rushlight_weights;
}
