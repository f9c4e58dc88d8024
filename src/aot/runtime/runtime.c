// The runtime of a standalone library: it checks a call, and tries the method's variants in turn. It is
// compiled to bitcode for each target when rushlight is built, and is optimised again with a library's table
// known. It has no variables, and takes only memcpy, memmove, memset, malloc, free and getauxval from the C
// library.

#include "callables.h"
#include "processor.h"
#include "state.h"
#include "threads.h"

struct Call {
  struct Caller caller;
  model_context* context;
  const Word* parameters;
  const struct Variant* variant;
  Word* words;
  struct Area* results;
  struct Team team;
  const struct Callable* callables;
  struct Record* record;
};

// --- What a kernel asks for.

static Word allocate_output(struct Call* call, Word number, const Word* sizes) {
  const struct Output* output = ITEMS(struct Output, call->variant->outputs) + number;
  Word* kept = call->words + output->word;
  Word bytes = output->element_bytes;
  for (Word axis = 0; axis < output->rank; ++axis) bytes = scale(bytes, kept[1 + axis] = sizes[axis]);
  if (bytes < 0) return 0;
  // Once the kernel has succeeded, nothing may fail.
  FOR_EACH(struct Made, store, call->variant->stores) {
    if (store->output == number && !reserve(call->context, variable_at(store->place), bytes)) return 0;
  }
  return kept[0] = output->variable >= 0 ? address_of(call->context, variable_at(output->variable), true)
                                         : take(call->context, call->results, bytes);
}

static Word allocate_scratch(struct Call* call, Word shared, Word for_each) {
  const Word for_all = scale(for_each, call->team.threads);
  if (shared < 0 || shared > kMostBytes || for_all < 0) return 0;
  const Word address = take(call->context, &own(call->context)->scratch, round_up(shared) + for_all);
  call->caller.workspace = pointer_in(address + round_up(shared));
  call->team.workspace_bytes = for_each;
  return address;
}

static Word serve(struct Caller* self, Word service, const Word* arguments) {
  struct Call* call = (struct Call*)self;
  if (service == kAllocate) return allocate_output(call, arguments[0], arguments + 1);
  if (service == kScratch) return allocate_scratch(call, arguments[0], arguments[1]);
  // Nothing interrupts a call.
  if (service == kPoll) return INT64_MAX;
  if (LIBRARY->has_callables && service == kCall)
    return call_host(call->context, call->record, call->callables + arguments[0], call->parameters,
                     arguments);
  share(call->context, &call->team, arguments, self->workspace);
  return 1;
}

// --- Before a kernel.

static int check_context(model_context* context) {
  if (!context) return MODEL_MISUSE;
  context->message = "";
  if (LIBRARY->stamp && (!context->state || word_of(context->state) % 8 != 0))
    return fail(context, MODEL_MISUSE, "the context's state is null, or is not aligned to 8 bytes");
  if (LIBRARY->has_weights_outside &&
      (!context->weights || *(const Word*)context->weights != LIBRARY->checksum))
    return fail(context, MODEL_MISUSE, "the context has not been given this library's weights");
  if (!LIBRARY->is_bounded && !context->allocate != !context->deallocate)
    return fail(context, MODEL_MISUSE, "the context has only one of allocate and deallocate");
  return MODEL_DONE;
}

static Word bytes_of(const struct Tensor* tensor, const Word* parameters) {
  Word bytes = tensor->fixed_bytes;
  FOR_EACH(Word, size, tensor->sizes) bytes = scale(bytes, parameters[*size]);
  return bytes;
}

/// It also picks an area for the results that no argument lies in.
static int check_arguments(struct Call* call, const struct Method* method) {
  model_context* context = call->context;
  const Word* parameters = call->parameters;
  FOR_EACH(struct Size, size, method->sizes) {
    const Word given = parameters[size->parameter];
    if (given < 0) return fail(context, MODEL_BAD_SIZE, text_at(size->negative_message));
    if (given > size->bound) return fail(context, MODEL_PAST_BOUND, text_at(size->bound_message));
  }
  FOR_EACH(struct Callable, callable, method->callables) {
    if (!parameters[callable->parameter]) return fail(context, MODEL_MISUSE, text_at(callable->null_message));
  }
  bool is_taken[2] = {false, false};
  FOR_EACH(struct Tensor, tensor, method->tensors) {
    const Word address = parameters[tensor->parameter];
    const Word bytes = bytes_of(tensor, parameters);
    if (bytes < 0) return fail(context, MODEL_BAD_SIZE, "an argument's sizes are more than any memory holds");
    if (bytes > 0 && (address == 0 || (address & (tensor->element_bytes - 1)) != 0))
      return fail(context, MODEL_MISUSE, text_at(tensor->pointer_message));
    for (int i = 0; i < 2; ++i) is_taken[i] |= lies_in(&own(context)->results[i], address, bytes);
    if ((is_taken[0] && is_taken[1]) || lies_in(&own(context)->scratch, address, bytes))
      return fail(context, MODEL_MISUSE,
                  "an argument is in the workspace, and is no result of the last call");
    if (!tensor->is_written) continue;
    FOR_EACH(struct Tensor, other, method->tensors) {
      if (other != tensor &&
          overlap(address, bytes, parameters[other->parameter], bytes_of(other, parameters)))
        return fail(context, MODEL_MISUSE, text_at(tensor->overlap_message));
    }
  }
  call->results = &own(context)->results[is_taken[0]];
  return MODEL_DONE;
}

static bool is_due(const model_context* context, const struct Variant* variant) {
  FOR_EACH(struct Pair, condition, variant->conditions) {
    if (state_in(context)[condition->word] != condition->value) return false;
  }
  return true;
}

static const struct Limit* passed_limit(const model_context* context, const struct Variant* variant) {
  FOR_EACH(struct Limit, limit, variant->limits) {
    if (state_in(context)[limit->word] > limit->most) return limit;
  }
  return NULL;
}

static Word value_of(const struct Call* call, const struct Move* move) {
  if (move->from == kFromConstant) return move->value;
  if (move->from == kFromParameter) return call->parameters[move->value];
  if (move->from == kFromState) return state_in(call->context)[move->value];
  if (move->from == kFromVariable) return address_of(call->context, variable_at(move->value), false);
  if (move->from == kFromGenerator) return word_of(state_in(call->context) + LIBRARY->generator);
  return (Word)kFirstCapacity << capacities_in(call->context)[move->value];
}

static int32_t run_kernel(struct Call* call, const struct Method* method, const struct Kernel* kernel) {
  model_context* context = call->context;
  clear(context, call->results);
  clear(context, &own(context)->scratch);
  Word* words = call->words = pointer_in(take(context, &own(context)->scratch, 8 * method->word_count));
  if (!words) return kOutOfMemory;
  FOR_EACH(struct Move, move, call->variant->moves) words[move->word] = value_of(call, move);
  const Word weights = word_of(weights_of(context));
  FOR_EACH(struct Pair, weight, kernel->weights) words[weight->word] = weights + weight->value;
  if (!LIBRARY->has_callables) return rushlight_kernels[kernel->number](words, &call->caller);
  rewind_record(call->record);
  const int32_t code = rushlight_kernels[kernel->number](words, &call->caller);
  return code == kDone && call->record->asked < call->record->made ? kInterrupted : code;
}

// --- After a kernel.

/// Where the elements of a tensor are, with no gaps. The address of an empty one is not null either.
static char* dense_elements(struct Call* call, const struct Made* made) {
  if (made->output < 0) return (char*)call->words;
  const struct Output* output = ITEMS(struct Output, call->variant->outputs) + made->output;
  Word* kept = call->words + output->word;
  make_dense(pointer_in(kept[0]), output->element_bytes, kept + 1, call->words + made->word, made->rank);
  return pointer_in(kept[0]);
}

static void store(struct Call* call, const struct Made* made) {
  const struct Variable* variable = variable_at(made->place);
  const Word* words = call->words + made->word;
  if (made->kind != kMadeTensor) {
    state_in(call->context)[variable->word] = *words;
    return;
  }
  const char* elements = dense_elements(call, made);
  char* spare = pointer_in(address_of(call->context, variable, true));
  if (made->output >= 0 && elements != spare) {
    const Word element_bytes = ITEMS(struct Output, call->variant->outputs)[made->output].element_bytes;
    __builtin_memcpy(spare, elements, (size_t)(element_bytes * count_of(words, made->rank)));
  }
  turn_over(held_in(call->context, variable), words, made->rank);
}

static void hand_over(struct Call* call, const struct Made* made, void* field) {
  if (made->kind == kMadeForm) {
    *(Word*)field = made->word;
  } else if (made->kind == kMadeBool) {
    *(bool*)field = call->words[made->word] != 0;
  } else if (made->kind == kMadeWord) {
    *(Word*)field = call->words[made->word];
  } else {
    struct {
      void* data;
      Word count;
      Word sizes[];
    }* tensor = field;
    tensor->data = dense_elements(call, made);
    tensor->count = count_of(call->words + made->word, made->rank);
    for (Word axis = 0; axis < made->rank; ++axis) tensor->sizes[axis] = call->words[made->word + axis];
  }
}

static int finish(struct Call* call, char* results) {
  own(call->context)->shared_work = call->team.shared_work;
  FOR_EACH(struct Made, made, call->variant->stores) store(call, made);
  if (results)
    FOR_EACH(struct Made, made, call->variant->results) hand_over(call, made, results + made->place);
  return MODEL_DONE;
}

static int status_for(int status) {
  if (status == kOutOfMemory) return MODEL_OUT_OF_MEMORY;
  return status >= kBadIndex && status <= kRaised ? status - kBadIndex + MODEL_BAD_INDEX : MODEL_UNSUPPORTED;
}

static int run_out_of_memory(model_context* context) {
  // What grew without end must not make the next call fail too.
  for (Word i = 0; i < LIBRARY->capacity_count; ++i) capacities_in(context)[i] = 0;
  return fail(context, MODEL_OUT_OF_MEMORY,
              LIBRARY->is_bounded ? "the call needs more memory than its bounds allow"
                                  : "the allocator has no memory for the call");
}

static int try_variants(struct Call* call, const struct Method* method, void* results) {
  enum { kMostDoublings = 40 };
  model_context* context = call->context;
  const Word processor = pick_processor(context);
  int status = MODEL_UNSUPPORTED;
  Word message = method->mismatch_message;
  const struct Variant* variants = ITEMS(struct Variant, method->variants);
  for (Word next = 0, is_exact = 0; next < method->variants.count;) {
    const struct Variant* variant = call->variant = variants + next++;
    if (!is_due(context, variant)) continue;
    const struct Limit* limit = passed_limit(context, variant);
    if (limit) {
      status = MODEL_PAST_BOUND;
      message = limit->message;
      continue;
    }
    const int32_t code =
        run_kernel(call, method, ITEMS(struct Kernel, variant->kernels) + 2 * processor + is_exact);
    if (code == kDone) return finish(call, results);
    const int outcome = code & ((1 << kStatusBits) - 1);
    if (outcome == kMismatch) continue;
    if (LIBRARY->has_callables && code == kInterrupted) return fail_to_repeat(context, call->record);
    // With a site, it is the program's own check.
    if (code == kOutOfMemory) return run_out_of_memory(context);
    if (outcome == kImprecise && !is_exact) {
      is_exact = 1;
      --next;
      continue;
    }
    const Word number = code >> kStatusBits;
    if (number < 1 || number > variant->sites.count)
      return fail(context, status_for(outcome), "a check has failed in the compiled code");
    const struct Site* site = ITEMS(struct Site, variant->sites) + number - 1;
    if (site->means == kMeansOutOfRoom) {
      if (++capacities_in(context)[site->capacity] > kMostDoublings) return run_out_of_memory(context);
      // The guards may look at the capacity, so any variant may now be the one.
      next = 0;
      continue;
    }
    status = site->means == kMeansPastBound ? MODEL_PAST_BOUND : status_for(outcome);
    message = site->message;
    if (site->means != kMeansOtherPath) break;
  }
  return fail(context, status, text_at(message));
}

// --- What the host calls.

int rushlight_call(model_context* context, int number, const Word* parameters, void* results) {
  const struct Method* method = ITEMS(struct Method, LIBRARY->methods) + number;
  int status = check_context(context);
  if (status != MODEL_DONE) return status;
  struct Call call = {{serve, NULL}, context, parameters};
  call.team.threads = threads_of(context);
  // The last call says whether this one will want the threads.
  call.team.is_awake = own(context)->shared_work >= kGrainsToWakeThreads;
  if (LIBRARY->is_bounded && !divide_workspace(context, call.team.threads))
    return fail(context, MODEL_MISUSE, "the context's workspace is null, or is smaller than the header says");
  if ((status = check_arguments(&call, method)) != MODEL_DONE) return status;
  if ((status = ready_state(context)) != MODEL_DONE) return status;
  if (!LIBRARY->has_callables) return try_variants(&call, method, results);
  struct Record record = {0};
  call.record = &record;
  call.callables = ITEMS(struct Callable, method->callables);
  status = try_variants(&call, method, results);
  free_blocks(context, record.block);
  return status;
}

int model_state_reset(model_context* context) {
  const int status = check_context(context);
  return status != MODEL_DONE || !LIBRARY->stamp ? status : reset_state(context);
}

int model_state_seed(model_context* context, uint64_t seed) {
  int status = check_context(context);
  if (status == MODEL_DONE) status = ready_state(context);
  if (status == MODEL_DONE && LIBRARY->generator)
    seed_generator(state_in(context) + LIBRARY->generator, seed);
  return status;
}

void model_release_memory(model_context* context) {
  if (!context) return;
  release_state(context);
  release(context, &own(context)->results[0]);
  release(context, &own(context)->results[1]);
  release(context, &own(context)->scratch);
}

int model_use_weights(model_context* context, const void* file, size_t bytes) {
  if (!context) return MODEL_MISUSE;
  if (!LIBRARY->has_weights_outside)
    return fail(context, MODEL_MISUSE, "this library has its weights inside");
  if (!file || word_of(file) % 8 != 0)
    return fail(context, MODEL_MISUSE, "the weights are null, or are not aligned to 8 bytes");
  if (bytes < kWeightsHeaderBytes || *(const Word*)file != LIBRARY->checksum)
    return fail(context, MODEL_MISUSE, "these are not the weights that this library was built with");
  if (bytes != (uint64_t)(kWeightsHeaderBytes + LIBRARY->weight_bytes))
    return fail(context, MODEL_MISUSE, "the weights have been cut short, or added to");
  if (checksum_of((const char*)file + kWeightsHeaderBytes, LIBRARY->weight_bytes) != LIBRARY->checksum)
    return fail(context, MODEL_MISUSE, "the weights are damaged: their checksum is wrong");
  context->weights = file;
  context->message = "";
  return MODEL_DONE;
}
