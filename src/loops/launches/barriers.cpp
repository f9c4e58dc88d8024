#include "loops/launches/barriers.h"

#include "loops/launches/footprint.h"

namespace rushlight::loops {
namespace {

/// `open` has the accesses since the last barrier. None are open at a jump, so nor where one arrives.
void separate(Program& program, Id owner, Footprint& open) {
  Routine& routine = program.kernel;
  Ids made;
  const auto wait = [&] {
    made.push_back(routine.add({.opcode = Opcode::Barrier, .word = program.block_threads}));
    open = {};
  };
  for (const Id id : Ids(routine.instructions[owner].body)) {
    const Opcode opcode = routine.instructions[id].opcode;
    if (opcode == Opcode::When) {
      Footprint inside = open;
      separate(program, id, inside);
      open.add(inside);
    } else if (opcode == Opcode::Block) {
      // Or else each turn would wait for what came before the loop.
      if (!open.is_empty() && has_jump(routine, id, Opcode::Repeat)) wait();
      separate(program, id, open);
    } else if (opcode == Opcode::Exit || opcode == Opcode::Repeat) {
      if (!open.is_empty()) wait();
    } else if (opcode == Opcode::Return) {
      open = {};
    } else {
      Footprint own;
      own.add(routine, id);
      if (open.meets(own)) wait();
      open.add(own);
    }
    made.push_back(id);
  }
  routine.instructions[owner].body = std::move(made);
}

}  // namespace

void place_barriers(Program& program) {
  const Routine& routine = program.kernel;
  Ids launches;
  walk(routine, routine.body, [&](Id id) {
    const Instruction& instruction = routine.instructions[id];
    if (instruction.opcode == Opcode::Launch && is_single_block(instruction)) launches.push_back(id);
  });
  for (const Id launch : launches) {
    Footprint open;
    separate(program, launch, open);
  }
}

}  // namespace rushlight::loops
