#include "codegen/gpu/program.h"

#include <stdexcept>

namespace rushlight::codegen::gpu {

Program::Program(const primitives::Program& /*primitives*/, const Assertions& /*assertions*/) {
  throw std::runtime_error("there is no code for a GPU");
}

kernel::Outcome Program::run(Word* /*words*/, Device& /*device*/) const { return {kernel::Status::Mismatch}; }

}  // namespace rushlight::codegen::gpu
