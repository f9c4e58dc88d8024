#pragma once

#include "loops/writer.h"
#include "schedule/schedule.h"

namespace rushlight::loops {

/// Writes loads and the work of decodings, each only once. A copy knows what has been written so far, so make
/// one for each loop.
class Decoder {
 public:
  explicit Decoder(Writer& writer) : writer_(writer) {}

  Id load(const schedule::Operand& operand);
  Id decode(const schedule::Decoding& decoding) { return step(decoding, std::ssize(decoding.steps) - 1); }
  /// Writes the steps that do not depend on this variable, ahead of its loop.
  void hoist(const schedule::Decoding& decoding, int variable);

 private:
  Id step(const schedule::Decoding& decoding, ptrdiff_t number);

  Writer& writer_;
  std::map<std::pair<int, Polynomial>, Id> loaded_;
  std::map<std::pair<int, std::vector<Id>>, Id> applied_;
};

}  // namespace rushlight::loops
