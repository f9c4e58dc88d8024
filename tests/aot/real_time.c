/* `real_time CALLS [sealed]` streams blocks of every size through a model. Once it is sealed, the kernel
 * kills it for any system call but that to exit. */

#define _DEFAULT_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "net.h"

enum { kBlock = 16 };

static void seal(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) exit(2);
}

int main(int argc, char** argv) {
  /* Each is a block of its own, so that Valgrind sees what goes past its end, or is read before it is
   * written. */
  net_context context = {.state = malloc(sizeof(net_state)),
                         .workspace = malloc(NET_WORKSPACE_BYTES),
                         .workspace_bytes = NET_WORKSPACE_BYTES};
  float* blocks[kBlock];
  for (int size = 1; size <= kBlock; ++size) {
    blocks[size - 1] = malloc(size * sizeof(float));
    for (int i = 0; i < size; ++i) blocks[size - 1][i] = sinf((float)(i + size));
  }
  const long calls = atol(argv[1]);
  if (argc > 2) seal();
  if (argc > 2 && !strcmp(argv[2], "tempted")) getppid();

  if (net_state_reset(&context) != NET_DONE) _exit(3);
  for (long call = 0; call < calls; ++call) {
    const int size = (int)(call % kBlock) + 1;
    net_forward_results results;
    context.vector_bits = 128 << call / kBlock % 3;
    if (net_forward(&context, blocks[size - 1], size, 0.5, &results) != NET_DONE) _exit(4);
    for (int i = 0; i < size; ++i) {
      if (!isfinite(results.output.data[i])) _exit(5);
    }
    if (size == 1 && net_forward(&context, blocks[0], kBlock + 1, 0.5, &results) != NET_PAST_BOUND) _exit(6);
  }
  if (argc > 2) _exit(0);
  for (int i = 0; i < kBlock; ++i) free(blocks[i]);
  free(context.state);
  free(context.workspace);
  return 0;
}
