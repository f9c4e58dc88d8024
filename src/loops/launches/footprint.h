#pragma once

#include "loops/launches/editing.h"

namespace rushlight::loops {

/// The memory that some instructions read and write.
class Footprint {
 public:
  void add(const Routine& routine, Id id) {
    walk(routine, {id}, [&](Id inner) {
      const Instruction& access = routine.instructions[inner];
      if (access.opcode == Opcode::Load) read_.insert(memory_of(routine, access.word));
      if (access.opcode == Opcode::Store || access.opcode == Opcode::Atomic)
        written_.insert(memory_of(routine, access.word));
    });
  }
  void add(const Footprint& other) {
    read_.insert(other.read_.begin(), other.read_.end());
    written_.insert(other.written_.begin(), other.written_.end());
  }

  bool is_empty() const { return read_.empty() && written_.empty(); }
  bool writes(const Routine& routine, Word buffer) const {
    return written_.contains(memory_of(routine, buffer));
  }
  /// Whether their order matters.
  bool meets(const Footprint& other) const {
    const auto is_written = [&](const Memory& memory) { return written_.contains(memory); };
    return std::ranges::any_of(other.read_, is_written) ||
           std::ranges::any_of(other.written_,
                               [&](const Memory& one) { return is_written(one) || read_.contains(one); });
  }

 private:
  using Memory = std::pair<Buffer::Place, Word>;

  /// Buffers overlap only if they take turns at one address, or in the workspace.
  static Memory memory_of(const Routine& routine, Word number) {
    const Buffer& buffer = routine.buffers[number];
    if (buffer.place == Buffer::Place::Workspace) return {buffer.place, 0};
    return {buffer.place, buffer.place == Buffer::Place::Address ? buffer.address : number};
  }

  std::set<Memory> read_;
  std::set<Memory> written_;
};

}  // namespace rushlight::loops
