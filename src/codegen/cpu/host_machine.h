#pragma once

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "codegen/cpu/machines.h"

namespace rushlight::codegen {

/// The processor that this runs on, held to those vectors. With narrower ones than its own, it has no dot
/// products.
inline schedule::Machine host_machine_with(Vectors vectors) {
  schedule::Machine machine = machine_with(vectors);
#ifdef __x86_64__
  if (vectors != host_vectors()) return machine;
  if (vectors == Vectors::Avx2) machine.has_fused_dots = __builtin_cpu_supports("avxvnni");
  if (vectors == Vectors::Avx512) {
    machine.has_fused_dots = __builtin_cpu_supports("avx512vnni");
    // Intel's takes twice as long as the two multiply-adds that it stands for.
    machine.has_bfloat16_dots = __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  }
#elif defined(__aarch64__) && defined(__linux__)
  machine.has_fused_dots = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  machine.lacks_pair_dots = true;
#endif
  return machine;
}

}  // namespace rushlight::codegen
