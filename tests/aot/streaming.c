/* A host that takes three tokens from the decoder of test_callables.py, and then passes no callable. */

#include <stdio.h>

#include "net.h"

struct Taken {
  int64_t tokens[3];
  int count;
};

static bool take(void* user, int64_t token) {
  struct Taken* taken = (struct Taken*)user;
  taken->tokens[taken->count++] = token;
  return taken->count < 3;
}

int main(void) {
  const int64_t prompt[] = {4, 8, 15, 16};
  struct Taken taken = {{0}, 0};
  net_context context = {0};
  net_forward_results results;
  if (net_forward(&context, prompt, 4, 100, take, &taken, &results) != NET_DONE) return 1;
  printf("%d of %d\n", taken.count, (int)results.output - 4);
  if (net_forward(&context, prompt, 4, 100, NULL, NULL, &results) != NET_MISUSE) return 2;
  puts(context.message);
  net_release_memory(&context);
  return 0;
}
