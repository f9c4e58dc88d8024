// Steps a saved cell three times, and prints its state.
//
//   host cell.rush

#include <rushlight/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kWidth = 4 };

static void check(rushlight_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "%s\n", rushlight_error_message(error));
  rushlight_error_free(error);
  exit(1);
}

static DLTensor row_of(float* data) {
  static int64_t shape[] = {1, kWidth};
  return (DLTensor){
      .data = data, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: host FILE\n");
    return 2;
  }
  rushlight_module* cell = NULL;
  check(rushlight_load(argv[1], "cpu", &cell));

  float x[kWidth] = {1, 2, 3, 4};
  float h[kWidth] = {0};
  const DLTensor x_array = row_of(x);
  const DLTensor h_array = row_of(h);
  rushlight_value* arguments[2];
  check(rushlight_tensor(&x_array, &arguments[0]));
  check(rushlight_tensor(&h_array, &arguments[1]));
  for (int step = 0; step < 3; ++step) {
    rushlight_value* next = NULL;
    check(rushlight_call(cell, "forward", arguments, NULL, 2, &next));
    rushlight_value_free(arguments[1]);
    arguments[1] = next;
  }
  check(rushlight_copy_to(arguments[1], &h_array));
  for (int index = 0; index < kWidth; ++index) printf("%.7f\n", h[index]);

  rushlight_value_free(arguments[0]);
  rushlight_value_free(arguments[1]);
  rushlight_module_free(cell);
  return 0;
}
