#pragma once

#include "memory.h"

// The module's variables and its random number generator. A state has no address of its own in it, so the
// host may copy one that holds no allocated block.

/// That of torch's generator before anything seeds it.
static const uint64_t kDefaultSeed = 67280421310721;

static Word* state_in(const model_context* context) { return (Word*)context->state; }
static const struct Variable* variable_at(Word number) {
  return ITEMS(struct Variable, LIBRARY->variables) + number;
}
static struct Held* held_in(const model_context* context, const struct Variable* variable) {
  return (struct Held*)(state_in(context) + variable->word);
}
static Word* sizes_of(struct Held* held) { return (Word*)(held + 1); }

static Word address_of(const model_context* context, const struct Variable* variable, bool spare) {
  const struct Held* held = held_in(context, variable);
  const Word side = (held->side ^ spare) & 1;
  if (LIBRARY->is_bounded || variable->room > 0) return word_of(context->state) + variable->sides[side];
  return held->blocks[side] ? start_of(pointer_in(held->blocks[side])) : 0;
}

/// Makes room on the spare side, and gives its address, or 0.
static Word reserve(model_context* context, const struct Variable* variable, Word bytes) {
  if (variable->room > 0) return bytes <= variable->room ? address_of(context, variable, true) : 0;
  struct Held* held = held_in(context, variable);
  const Word side = held->side ^ 1;
  if (!held->blocks[side] || bytes > held->rooms[side]) {
    // What has grown once will likely grow again.
    struct Block* block = held->blocks[side] ? new_block(context, bytes + bytes / 2) : NULL;
    if (!block) block = new_block(context, bytes);
    if (!block) return 0;
    free_blocks(context, pointer_in(held->blocks[side]));
    held->blocks[side] = word_of(block);
    held->rooms[side] = block->room;
  }
  return address_of(context, variable, true);
}

static void turn_over(struct Held* held, const Word* sizes, Word rank) {
  held->side ^= 1;
  for (Word axis = 0; axis < rank; ++axis) sizes_of(held)[axis] = sizes[axis];
}

/// MT19937, from the low half of the seed, as in torch.
static void seed_generator(Word* words, uint64_t seed) {
  enum { kTwisterWords = 624 };
  uint32_t word = (uint32_t)seed;
  for (uint32_t i = 0; i < kTwisterWords; word = 1812433253U * (word ^ word >> 30) + ++i) words[i] = word;
  for (int i = kTwisterWords; i < kGeneratorWords; ++i) words[i] = i == kTwisterWords ? kTwisterWords : 0;
}

static void release_state(model_context* context) {
  if (LIBRARY->is_bounded || !LIBRARY->stamp || !context->state || *state_in(context) != LIBRARY->stamp)
    return;
  FOR_EACH(struct Variable, variable, LIBRARY->variables) {
    if (!variable->is_tensor || variable->room > 0) continue;
    *state_in(context) = 0;
    for (int side = 0; side < 2; ++side)
      free_blocks(context, pointer_in(held_in(context, variable)->blocks[side]));
  }
}

/// All that can fail comes first.
static int reset_state(model_context* context) {
  const bool is_new = LIBRARY->is_bounded || *state_in(context) != LIBRARY->stamp;
  FOR_EACH(struct Variable, variable, LIBRARY->variables) {
    if (variable->is_tensor && is_new) *held_in(context, variable) = (struct Held){0};
  }
  *state_in(context) = LIBRARY->stamp;
  FOR_EACH(struct Variable, variable, LIBRARY->variables) {
    if (!variable->is_tensor || reserve(context, variable, variable->bytes)) continue;
    if (is_new) release_state(context);
    return fail(context, MODEL_OUT_OF_MEMORY, "the allocator has no memory for the state");
  }
  FOR_EACH(struct Variable, variable, LIBRARY->variables) {
    if (!variable->is_tensor) {
      state_in(context)[variable->word] = variable->number;
      continue;
    }
    void* elements = pointer_in(address_of(context, variable, true));
    if (variable->elements < 0) {
      __builtin_memset(elements, 0, (size_t)variable->bytes);
    } else {
      __builtin_memcpy(elements, weights_of(context) + variable->elements, (size_t)variable->bytes);
    }
    turn_over(held_in(context, variable), ITEMS(Word, variable->sizes), variable->sizes.count);
  }
  if (LIBRARY->generator) seed_generator(state_in(context) + LIBRARY->generator, kDefaultSeed);
  return MODEL_DONE;
}

/// A state of zeros is reset when it is first used.
static int ready_state(model_context* context) {
  if (!LIBRARY->stamp || *state_in(context) == LIBRARY->stamp) return MODEL_DONE;
  if (*state_in(context) == 0) return reset_state(context);
  return fail(context, MODEL_MISUSE, "the state is neither zeros nor one that this library has reset");
}
