#pragma once

#include "codegen/gpu/emit.h"

namespace rushlight::codegen::gpu {

/// What stands outside the launches of a loop program. It is little, so it is interpreted, and a GPU needs no
/// LLVM.
class HostCode {
 public:
  HostCode(const loops::Program& program, const Source& source);

  kernel::Outcome run(Word* words, Device& device) const;

 private:
  class Run;

  /// An instruction, whose value has its place in `operations_`. So have its operands and its Block.
  struct Operation {
    loops::Opcode opcode = loops::Opcode::Constant;
    primitives::Prim prim = primitives::Prim::Add;
    primitives::Element element = primitives::Element::Int64;
    /// That of its last operand.
    primitives::Element from = primitives::Element::Int64;
    /// For a Launch its kernel, and for a Load its table or -1.
    Word word = 0;
    /// Those of a Launch go on with its arguments, and that of a buffer is the last.
    std::vector<int> operands;
    /// Of a Launch: the threads of a block, whether its first operand counts those, and the cells that it
    /// writes.
    int threads = 0;
    bool has_blocks = false;
    std::vector<Word> cells;
    /// The place after its body.
    int end = 0;
  };

  void add(const loops::Routine& routine, const std::vector<loops::Id>& body, const Source& source,
           std::vector<int>& places);

  std::vector<Operation> operations_;
  /// The constants come first, and are not run.
  std::vector<Word> constants_;
  std::vector<std::vector<Word>> tables_;
  /// The address of the cells, and how many there are up to the last that the host loads.
  loops::Id cells_address_ = -1;
  Word cell_count_ = 0;
};

}  // namespace rushlight::codegen::gpu
