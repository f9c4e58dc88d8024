#pragma once

#include "memory.h"

// The host's functions. A call may start again, in another variant or with more room, after it has called
// some. The new kernel's first calls are then answered from a record, so the host has each only once. They
// must be the same calls: a digest of the ints and bools in them shows that, as floats may round another way.

/// The code generator defines it.
Word rushlight_call_host(Word place, Word callable, Word user, const Word* arguments);

enum { kFewRuns = 32 };

/// Calls in a row that had one result, up to the one with this number.
struct Run {
  Word result;
  Word end;
};

struct Record {
  /// The calls that the host has had, and those that the running kernel has asked for.
  Word made, asked;
  uint64_t made_digest, asked_digest;
  /// How many runs there are, and the one that answers next.
  Word count, next;
  /// Null while `few` has them all.
  struct Block* block;
  struct Run few[kFewRuns];
};

static struct Run* runs_in(struct Record* record) {
  return record->block ? pointer_in(start_of(record->block)) : record->few;
}

/// Calls past the last run have not been noted, for want of room.
static Word calls_noted(struct Record* record) {
  return record->count > 0 ? runs_in(record)[record->count - 1].end : 0;
}

static void note_result(model_context* context, struct Record* record, Word result) {
  if (calls_noted(record) < record->made++) return;
  if (record->count == 0 || runs_in(record)[record->count - 1].result != result) {
    const Word bytes = record->count * (Word)sizeof(struct Run);
    if (bytes == (record->block ? record->block->room : (Word)sizeof record->few)) {
      struct Block* larger = new_block(context, 2 * bytes);
      if (!larger) return;
      __builtin_memcpy(pointer_in(start_of(larger)), runs_in(record), (size_t)bytes);
      free_blocks(context, record->block);
      record->block = larger;
    }
    ++record->count;
  }
  runs_in(record)[record->count - 1] = (struct Run){result, record->made};
}

static uint64_t digest_with(uint64_t digest, uint64_t part) {
  digest = (digest ^ part) * 0x9e3779b97f4a7c15U + 1;
  return digest ^ digest >> 32;
}

static void rewind_record(struct Record* record) { record->asked_digest = record->asked = record->next = 0; }

/// Serves kernel::Service::Call. It fails if the kernel has not repeated the calls that were made.
static bool call_host(model_context* context, struct Record* record, const struct Callable* callable,
                      const Word* parameters, const Word* arguments) {
  Word* result = pointer_in(arguments[1]);
  record->asked_digest = digest_with(record->asked_digest, (uint64_t)callable->place);
  for (const Word* pair = arguments + 2; pair != arguments + 2 + 2 * callable->count; pair += 2) {
    const unsigned char* bytes = pointer_in(pair[0]);
    for (Word at = 0; at < pair[1]; ++at) record->asked_digest = digest_with(record->asked_digest, bytes[at]);
  }
  if (record->asked++ < record->made) {
    if (calls_noted(record) < record->made) return false;
    if (record->asked > runs_in(record)[record->next].end) ++record->next;
    *result = runs_in(record)[record->next].result;
    return record->asked < record->made || record->asked_digest == record->made_digest;
  }
  const Word* given = parameters + callable->parameter;
  *result = rushlight_call_host(callable->place, given[0], given[1], arguments + 2);
  record->made_digest = record->asked_digest;
  note_result(context, record, *result);
  return true;
}

static int fail_to_repeat(model_context* context, struct Record* record) {
  return fail(
      context, MODEL_UNSUPPORTED,
      calls_noted(record) < record->made
          ? "the call had to start again, after more results of its callables than it had room to keep"
          : "the call had to start again, and did not then give its callables what they have had");
}
