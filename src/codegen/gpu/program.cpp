#include "codegen/gpu/program.h"

#include <ranges>

#include "codegen/gpu/host_code.h"
#include "codegen/gpu/machine.h"
#include "loops/launches/merge.h"
#include "loops/verifier.h"
#include "loops/write.h"
#include "schedule/plan.h"

namespace rushlight::codegen::gpu {

loops::Program write_loops(const primitives::Program& primitives, const Assertions& assertions) {
  loops::Program program = loops::write(schedule::plan(primitives, kMachine));
  const auto sites = std::views::keys(assertions);
  loops::merge_launches(program, {sites.begin(), sites.end()});
  loops::verify(program);
  return program;
}

Program::Program(const primitives::Program& primitives, const Assertions& assertions) {
  const loops::Program program = write_loops(primitives, assertions);
  Source source = emit(program, assertions);
  host_ = std::make_shared<HostCode>(program, source);
  source_ = std::move(source.text);
  kernel_count_ = source.kernel_count;
}

kernel::Outcome Program::run(Word* words, Device& device) const { return host_->run(words, device); }

}  // namespace rushlight::codegen::gpu
