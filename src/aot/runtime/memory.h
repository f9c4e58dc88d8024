#pragma once

#include "basics.h"

// A call's memory: parts of the host's workspace, or else blocks from its allocator, which are kept for the
// next call.

void* malloc(size_t bytes);
void free(void* memory);

/// Sums of a few such amounts fit a word, and each fits a size_t.
static const Word kMostBytes = PTRDIFF_MAX < (Word)1 << 56 ? PTRDIFF_MAX : (Word)1 << 56;
/// An area gives its block back when so many calls in a row have needed under a quarter of it.
static const Word kMostWastefulCalls = 64;

struct Block {
  struct Block* older;
  Word room;
};

static Word start_of(const struct Block* block) { return round_up(word_of(block + 1)); }

static struct Block* new_block(model_context* context, Word room) {
  // This also keeps malloc out of such a library.
  if (LIBRARY->is_bounded || room > kMostBytes) return NULL;
  const size_t bytes = (size_t)room + sizeof(struct Block) + kAlignment;
  struct Block* block = context->allocate ? context->allocate(context->allocator, bytes) : malloc(bytes);
  if (block) *block = (struct Block){NULL, room};
  return block;
}

static void free_blocks(model_context* context, struct Block* block) {
  while (!LIBRARY->is_bounded && block) {
    struct Block* older = block->older;
    context->deallocate ? context->deallocate(context->allocator, block) : free(block);
    block = older;
  }
}

static void release(model_context* context, struct Area* area) {
  free_blocks(context, pointer_in(area->blocks));
  *area = (struct Area){0};
}

static bool grow(model_context* context, struct Area* area, Word bytes) {
  struct Block* block = area->expected > bytes ? new_block(context, area->expected) : NULL;
  if (!block) block = new_block(context, bytes);
  if (!block) return false;
  block->older = pointer_in(area->blocks);
  *area = (struct Area){start_of(block), block->room, .blocks = word_of(block), .asked = area->asked};
  return true;
}

/// Gives an address, or 0.
static Word take(model_context* context, struct Area* area, Word bytes) {
  if (bytes < 0 || bytes > kMostBytes) return 0;
  bytes = round_up(most(bytes, 1));
  if (bytes > area->room - area->used && !grow(context, area, bytes)) return 0;
  area->asked += bytes;
  area->used += bytes;
  return area->start + area->used - bytes;
}

/// Takes back all that has been handed out. Several blocks make way for one that would have done.
static void clear(model_context* context, struct Area* area) {
  const struct Block* newest = pointer_in(area->blocks);
  if (!LIBRARY->is_bounded && newest) {
    const Word asked = area->asked;
    area->wasteful_calls = asked < area->room / 4 ? area->wasteful_calls + 1 : 0;
    if (newest->older || area->wasteful_calls > kMostWastefulCalls) {
      release(context, area);
      area->expected = asked + asked / 4;
    }
  }
  area->used = area->asked = 0;
}

static bool overlap(Word a, Word a_bytes, Word b, Word b_bytes) {
  return a_bytes > 0 && b_bytes > 0 && a < b + b_bytes && b < a + a_bytes;
}

static bool lies_in(const struct Area* area, Word address, Word bytes) {
  if (LIBRARY->is_bounded) return overlap(address, bytes, area->start, area->room);
  for (const struct Block* block = pointer_in(area->blocks); block; block = block->older) {
    if (overlap(address, bytes, start_of(block), block->room)) return true;
  }
  return false;
}

static bool divide_workspace(model_context* context, int threads) {
  const Word results = LIBRARY->result_bytes;
  const Word scratch = LIBRARY->scratch_bytes + threads * LIBRARY->thread_bytes;
  if (!context->workspace || context->workspace_bytes < (uint64_t)(kAlignment + 2 * results + scratch))
    return false;
  const Word start = round_up(word_of(context->workspace));
  struct Area* areas[] = {&own(context)->results[0], &own(context)->results[1], &own(context)->scratch};
  for (int i = 0; i < 3; ++i) {
    areas[i]->start = start + i * results;
    areas[i]->room = i < 2 ? results : scratch;
  }
  return true;
}

/// `bytes` times `size`, or -1 if either is negative or that is more than any memory holds.
static Word scale(Word bytes, Word size) {
  Word product = 0;
  return (bytes | size) < 0 || __builtin_mul_overflow(bytes, size, &product) || product > kMostBytes
             ? -1
             : product;
}

static Word count_of(const Word* sizes, Word rank) {
  uint64_t count = 1;
  for (Word axis = 0; axis < rank; ++axis) count *= (uint64_t)sizes[axis];
  return (Word)count;
}

/// Closes the gaps in a tensor that is row-major in `allocated`, which then become its `sizes`.
static void make_dense(char* data, Word element_bytes, Word* allocated, const Word* sizes, Word rank) {
  Word last = rank - 1;
  while (last > 0 && allocated[last] == sizes[last]) --last;
  if (last <= 0) return;
  const Word inner = element_bytes * count_of(sizes + last + 1, rank - last - 1);
  const Word row_bytes = inner * sizes[last];
  const Word rows = row_bytes > 0 ? count_of(sizes, last) : 0;
  for (Word row = 1; row < rows; ++row) {
    Word offset = 0;
    Word stride = inner * allocated[last];
    for (Word axis = last - 1, rest = row; axis >= 0; rest /= sizes[axis], stride *= allocated[axis--])
      offset += rest % sizes[axis] * stride;
    __builtin_memmove(data + row * row_bytes, data + offset, (size_t)row_bytes);
  }
  for (Word axis = 0; axis < rank; ++axis) allocated[axis] = sizes[axis];
}
