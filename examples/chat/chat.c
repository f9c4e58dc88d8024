/* Answers a question, or else each line of its input. The model and its loop of decoding are all in
 * libmodel.a. llama.cpp is here only to turn text into tokens and back. */

#include <llama.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { kMostTokens = 2048, kMostNewTokens = 256, kMostMessages = 256, kMostBytes = 1 << 15 };

static const char kTooLong[] = "the conversation is too long";

struct Chat {
  const struct llama_vocab* vocabulary;
  const char* layout;
  model_context context;
  struct llama_chat_message messages[kMostMessages];
  int count;
  /* The texts of the messages, each ended by a zero. The last one may be growing. */
  char texts[kMostBytes];
  size_t used;
  /* Of the answer that is being made. */
  int tokens;
  double first_time;
};

static void fail(const char* why) {
  fprintf(stderr, "chat: %s\n", why);
  exit(1);
}

static void log_errors(enum ggml_log_level level, const char* text, void* user) {
  (void)user;
  if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static void parallel_for(void* pool, int count, void (*task)(void* closure, int i), void* closure) {
  (void)pool;
#pragma omp parallel for num_threads(count)
  for (int i = 0; i < count; ++i) task(closure, i);
}

static void begin_message(struct Chat* chat, const char* role) {
  if (chat->count == kMostMessages || chat->used + 1 >= kMostBytes) fail(kTooLong);
  chat->messages[chat->count++] = (struct llama_chat_message){role, chat->texts + ++chat->used};
}

static void add_text(struct Chat* chat, const char* text, size_t length) {
  if (length >= kMostBytes - chat->used) fail(kTooLong);
  memcpy(chat->texts + chat->used, text, length);
  chat->used += length;
}

/* The library calls this with each token, as soon as it has made it. */
static void emit(void* user, int64_t token) {
  struct Chat* chat = user;
  char piece[256];
  const int length =
      llama_token_to_piece(chat->vocabulary, (llama_token)token, piece, sizeof piece, 0, false);
  if (chat->tokens++ == 0) chat->first_time = omp_get_wtime();
  if (length <= 0) return;
  add_text(chat, piece, (size_t)length);
  fwrite(piece, 1, (size_t)length, stdout);
  fflush(stdout);
}

/* The conversation as the model was trained to see it. Gives the number of tokens. */
static int write_prompt(const struct Chat* chat, int64_t* prompt) {
  static char text[2 * kMostBytes];
  llama_token tokens[kMostTokens];
  const int length =
      llama_chat_apply_template(chat->layout, chat->messages, chat->count, true, text, sizeof text);
  if (length < 0) fail("llama.cpp does not know the tokenizer's chat template");
  if (length > (int)sizeof text) fail(kTooLong);
  const int count = llama_tokenize(chat->vocabulary, text, length, tokens, kMostTokens, false, true);
  if (count < 0) fail(kTooLong);
  for (int i = 0; i < count; ++i) prompt[i] = tokens[i];
  return count;
}

static void answer(struct Chat* chat, const char* question, size_t length) {
  begin_message(chat, "user");
  add_text(chat, question, length);
  int64_t prompt[kMostTokens];
  const int count = write_prompt(chat, prompt);

  begin_message(chat, "assistant");
  chat->tokens = 0;
  const double start = omp_get_wtime();
  if (model_forward(&chat->context, prompt, count, kMostNewTokens, emit, chat, NULL) != MODEL_DONE)
    fail(chat->context.message);
  putchar('\n');
  fflush(stdout);
  fprintf(stderr, "[read %d tokens at %.0f a second, and wrote %d at %.0f]\n", count,
          count / (chat->first_time - start), chat->tokens,
          (chat->tokens - 1) / (omp_get_wtime() - chat->first_time));
}

int main(int count, char** words) {
  if (count < 2 || count > 3) fail("usage: chat TOKENIZER.gguf [QUESTION]");
  llama_log_set(log_errors, NULL);
  struct llama_model_params options = llama_model_default_params();
  options.vocab_only = true;
  struct llama_model* tokenizer = llama_model_load_from_file(words[1], options);
  if (!tokenizer) fail("the tokenizer cannot be read");

  static struct Chat chat;
  chat.vocabulary = llama_model_get_vocab(tokenizer);
  chat.layout = llama_model_chat_template(tokenizer, NULL);
  chat.context = (model_context){.parallel_for = parallel_for, .threads = omp_get_max_threads()};
  const char* role = "You are a helpful AI assistant.";
  begin_message(&chat, "system");
  add_text(&chat, role, strlen(role));

  if (count == 3) {
    answer(&chat, words[2], strlen(words[2]));
  } else {
    static char line[kMostBytes];
    while (fputs("> ", stderr), fgets(line, sizeof line, stdin)) answer(&chat, line, strcspn(line, "\n"));
  }
  model_release_memory(&chat.context);
  llama_model_free(tokenizer);
  return 0;
}
