/* Two libraries in one host, as C99 and as C++. `cell` has bounds, and `grower` has none. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cell.h"
#include "grower.h"

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

enum { kSize = 8, kThreads = 4, kTurns = 2000 };

struct Cell {
  cell_context context;
  cell_state state;
  char workspace[CELL_WORKSPACE_BYTES + 1];
  float last[kSize];
};

static const float kOnes[kSize] = {1, 1, 1, 1, 1, 1, 1, 1};

static struct Cell* new_cell(void) {
  struct Cell* cell = (struct Cell*)calloc(1, sizeof *cell);
  cell->context.state = &cell->state;
  cell->context.workspace = cell->workspace + 1;
  cell->context.workspace_bytes = CELL_WORKSPACE_BYTES;
  return cell;
}

/* Each result is the next call's argument, where it lies. */
static void* feed_back(void* own) {
  struct Cell* cell = (struct Cell*)own;
  const float* x = kOnes;
  for (int turn = 0; turn < kTurns; ++turn) {
    cell_forward_results results;
    EXPECT(cell_forward(&cell->context, x, kSize, &results) == CELL_DONE);
    x = results.output.data;
  }
  memcpy(cell->last, x, sizeof cell->last);
  return NULL;
}

static void test_threads(void) {
  struct Cell* cells[kThreads];
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i)
    EXPECT(!pthread_create(&threads[i], NULL, feed_back, cells[i] = new_cell()));
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  for (int i = 1; i < kThreads; ++i) EXPECT(!memcmp(cells[i]->last, cells[0]->last, sizeof cells[0]->last));
  for (int i = 0; i < kSize; ++i) printf("%.9g\n", cells[0]->last[i]);
  for (int i = 0; i < kThreads; ++i) free(cells[i]);
}

static void test_a_copy_of_the_state(void) {
  struct Cell* first = new_cell();
  struct Cell* second = new_cell();
  cell_forward_results a, b;
  EXPECT(cell_forward(&first->context, kOnes, 3, NULL) == CELL_DONE);
  second->state = first->state;
  EXPECT(cell_forward(&first->context, kOnes, kSize, &a) == CELL_DONE);
  EXPECT(cell_forward(&second->context, kOnes, kSize, &b) == CELL_DONE);
  EXPECT(a.output.count == kSize && !memcmp(a.output.data, b.output.data, sizeof kOnes));
  EXPECT(cell_state_reset(&second->context) == CELL_DONE);
  EXPECT(cell_forward(&second->context, kOnes, kSize, &b) == CELL_DONE);
  EXPECT(memcmp(a.output.data, b.output.data, sizeof kOnes) != 0);
  free(first);
  free(second);
}

#define REFUSED(call, status, text) EXPECT((call) == (status) && strstr(context->message, text))

static void test_misuse(void) {
  struct Cell* cell = new_cell();
  cell_context* context = &cell->context;
  float x[kSize] = {0};
  EXPECT(cell_forward(NULL, x, 1, NULL) == CELL_MISUSE);
  REFUSED(cell_forward(context, NULL, 1, NULL), CELL_MISUSE, "'x' is null");
  REFUSED(cell_forward(context, (float*)((uintptr_t)x + 1), 1, NULL), CELL_MISUSE, "not aligned");
  REFUSED(cell_forward(context, x, -1, NULL), CELL_BAD_SIZE, "negative");
  REFUSED(cell_forward(context, x, kSize + 1, NULL), CELL_PAST_BOUND, "bound of 8");
  REFUSED(cell_add(context, x, x + 3, NULL), CELL_MISUSE, "may not overlap");
  REFUSED(cell_use_weights(context, x, sizeof x), CELL_MISUSE, "inside");
  EXPECT(cell_add(context, x, x + 4, NULL) == CELL_DONE && !*context->message);
  EXPECT(cell_forward(context, NULL, 0, NULL) == CELL_DONE);
  --context->workspace_bytes;
  REFUSED(cell_forward(context, x, 1, NULL), CELL_MISUSE, "workspace");
  ++context->workspace_bytes;
  memset(&cell->state, 7, sizeof cell->state);
  REFUSED(cell_forward(context, x, 1, NULL), CELL_MISUSE, "neither zeros");
  EXPECT(cell_state_reset(context) == CELL_DONE && cell_forward(context, x, 1, NULL) == CELL_DONE);
  context->state = NULL;
  REFUSED(cell_forward(context, x, 1, NULL), CELL_MISUSE, "state is null");
  free(cell);
}

struct Budget {
  int left, live;
};

static void* allocate(void* allocator, size_t bytes) {
  struct Budget* budget = (struct Budget*)allocator;
  if (budget->left-- <= 0) return NULL;
  ++budget->live;
  return malloc(bytes);
}

static void deallocate(void* allocator, void* memory) {
  --((struct Budget*)allocator)->live;
  free(memory);
}

/* Each call runs out of memory at each of its allocations in turn, before it has enough. */
static void test_the_allocator(void) {
  static grower_state state;
  static grower_context context;
  struct Budget budget = {0, 0};
  int failures = 0;
  context.state = &state;
  context.allocate = allocate;
  context.deallocate = deallocate;
  context.allocator = &budget;
  for (int turn = 1; turn <= 100; ++turn) {
    grower_forward_results results;
    for (int allowed = 0;; ++allowed, ++failures) {
      budget.left = allowed;
      const int status = grower_forward(&context, kOnes, kSize, &results);
      if (status == GROWER_DONE) break;
      EXPECT(status == GROWER_OUT_OF_MEMORY && allowed < 20);
    }
    EXPECT(results.output.count == 2 + kSize * turn);
    EXPECT(results.output.data[results.output.count - 1] == 2 + kSize * turn);
  }
  EXPECT(failures > 5 && failures < 100 && budget.live > 0);
  EXPECT(grower_forward(&context, kOnes, INT64_MAX / 2, NULL) == GROWER_BAD_SIZE);
  grower_release_memory(&context);
  EXPECT(budget.live == 0);

  grower_forward_results results;
  context.allocate = NULL;
  EXPECT(grower_forward(&context, kOnes, 1, &results) == GROWER_MISUSE);
  context.deallocate = NULL;
  EXPECT(grower_forward(&context, kOnes, 1, &results) == GROWER_DONE && results.output.count == 3);
  EXPECT(grower_forward(&context, results.output.data, 3, &results) == GROWER_DONE);
  EXPECT(results.output.data[5] == 9);
  grower_release_memory(&context);
}

int main(void) {
  test_threads();
  test_a_copy_of_the_state();
  test_misuse();
  test_the_allocator();
  return 0;
}
