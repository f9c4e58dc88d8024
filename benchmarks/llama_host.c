// Runs llama.cpp on a prompt whose tokens come from standard input. FLASH is 1 for flash attention, or 0.
//
//   llama_host MODEL THREADS FLASH prompt             prints the seconds up to the choice of the next token
//   llama_host MODEL THREADS FLASH steps COUNT STATE  prints the seconds for steps of greedy decoding after
//   it llama_host MODEL THREADS FLASH logits COUNT FILE  writes the logits of the last COUNT positions
//
// The file STATE keeps the prompt's cache for later runs, which llama-bench would compute in each.

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kMostTokens = 8192, kWarmUpSteps = 4 };

static void require(bool holds, const char* otherwise) {
  if (holds) return;
  fprintf(stderr, "llama_host: %s\n", otherwise);
  exit(1);
}

static void log_errors(enum ggml_log_level level, const char* text, void* unused) {
  (void)unused;
  if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int vocabulary_size(struct llama_context* context) {
  return llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
}

// llama.cpp's greedy sampler would first copy the logits into an array of structs.
static llama_token next_token(struct llama_context* context, llama_token* tokens, int count) {
  require(llama_decode(context, llama_batch_get_one(tokens, count)) == 0, "llama_decode has failed");
  const float* logits = llama_get_logits_ith(context, -1);
  const int choices = vocabulary_size(context);
  llama_token best = 0;
  float highest = logits[0];
  for (llama_token token = 1; token < choices; ++token) {
    if (logits[token] > highest) best = token, highest = logits[token];
  }
  return best;
}

static double time_prompt(struct llama_context* context, llama_token* prompt, int count) {
  llama_memory_clear(llama_get_memory(context), false);
  const double start = now();
  next_token(context, prompt, count);
  return now() - start;
}

static void fill_cache(struct llama_context* context, llama_token* prompt, int count, const char* state) {
  size_t loaded = 0;
  if (access(state, R_OK) == 0 && llama_state_seq_load_file(context, state, 0, prompt, count, &loaded) > 0)
    return;
  time_prompt(context, prompt, count);
  require(llama_state_seq_save_file(context, state, 0, prompt, count) > 0, "cannot write the state");
}

static double time_steps(struct llama_context* context, const llama_token* prompt, int count, int steps) {
  require(llama_memory_seq_rm(llama_get_memory(context), 0, count, -1), "cannot go back to the prompt");
  llama_token token = prompt[0];
  const double start = now();
  for (int step = 0; step < steps; ++step) token = next_token(context, &token, 1);
  return now() - start;
}

static void write_logits(struct llama_context* context, const llama_token* prompt, int count, int last,
                         const char* path) {
  struct llama_batch batch = llama_batch_init(count, 0, 1);
  batch.n_tokens = count;
  for (int i = 0; i < count; ++i) {
    batch.token[i] = prompt[i];
    batch.pos[i] = i;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = 0;
    batch.logits[i] = (int8_t)(i >= count - last);
  }
  require(llama_decode(context, batch) == 0, "llama_decode has failed");
  FILE* file = fopen(path, "wb");
  require(file != NULL, "cannot open the file for the logits");
  const size_t written =
      fwrite(llama_get_logits(context), sizeof(float) * vocabulary_size(context), last, file);
  require(fclose(file) == 0 && written == (size_t)last, "cannot write the logits");
  llama_batch_free(batch);
}

int main(int argc, char** argv) {
  require(argc > 4 && argc == (strcmp(argv[4], "prompt") == 0 ? 5 : 7), "see llama_host.c for its arguments");
  static llama_token prompt[kMostTokens];
  int count = 0;
  while (count < kMostTokens && scanf("%d", &prompt[count]) == 1) ++count;
  const int steps = strcmp(argv[4], "steps") == 0 ? atoi(argv[5]) : 0;

  llama_log_set(log_errors, NULL);
  ggml_backend_load_all();
  llama_backend_init();
  struct llama_model_params loading = llama_model_default_params();
  loading.n_gpu_layers = 0;
  struct llama_model* model = llama_model_load_from_file(argv[1], loading);
  require(model != NULL, "cannot load the model");
  struct llama_context_params settings = llama_context_default_params();
  settings.n_ctx = count + steps + kWarmUpSteps;
  settings.n_threads = settings.n_threads_batch = atoi(argv[2]);
  settings.flash_attn_type = atoi(argv[3]) ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  struct llama_context* context = llama_init_from_model(model, settings);
  require(context != NULL, "cannot make a context");

  if (strcmp(argv[4], "logits") == 0) {
    write_logits(context, prompt, count, atoi(argv[5]), argv[6]);
  } else if (steps == 0) {
    time_prompt(context, prompt, count);
    printf("%f\n", time_prompt(context, prompt, count));
  } else {
    fill_cache(context, prompt, count, argv[6]);
    time_steps(context, prompt, count, kWarmUpSteps);
    printf("%f\n", time_steps(context, prompt, count, steps));
  }
  llama_free(context);
  llama_model_free(model);
  return 0;
}
