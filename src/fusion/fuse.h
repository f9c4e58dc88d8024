#pragma once

#include <vector>

#include "fusion/loops.h"
#include "primitives/program.h"

namespace rushlight::fusion {

/// A matrix in a frozen input that the caller packs once, and passes in a word of its own.
struct FrozenPack {
  int input_word = 0;
  /// In elements.
  int64_t offset = 0;
  Packing packing{};
  int word = 0;
};

struct Plan {
  LoopProgram loops;
  std::vector<FrozenPack> frozen_packs;
  int word_count = 0;
};

/// Turns a program with no dead code, whose calls have `word_count` words, into loops.
Plan fuse(const primitives::Program& program, int word_count, Target target);

}  // namespace rushlight::fusion
