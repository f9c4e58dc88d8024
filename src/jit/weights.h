#pragma once

#include <map>
#include <set>

#include "schedule/schedule.h"
#include "values/weight.h"

// The frozen tensors of a kernel: their packed copies, and the first copies that it still reads.

namespace rushlight::runtime::jit {

/// A frozen input's memory. It is no tensor, so any thread may drop it.
struct FrozenInput {
  int word = 0;
  /// One of these two is set.
  c10::intrusive_ptr<Weight> weight;
  c10::Storage storage;
  /// In bytes.
  int64_t offset = 0;
  const c10::StorageImpl* identity = nullptr;
};

/// The packed copies of a program's weights, which its kernels share. Only the compiler's jobs use it, one at
/// a time. The kernels keep the keys' storage alive.
using PackedCopies =
    std::map<std::tuple<const c10::StorageImpl*, int64_t, kernel::Packing>, std::shared_ptr<char>>;

struct KernelWeights {
  /// The words of the packed copies, with their addresses.
  std::vector<std::pair<int, kernel::Word>> addresses;
  /// Those that the kernel reads as they are, each with its `storage`.
  std::vector<FrozenInput> pinned;
  /// Those of which the kernel reads only packed copies.
  std::vector<c10::intrusive_ptr<Weight>> replaced;

  /// Puts the addresses in a call's words.
  void fill(kernel::Word* words) const;
  bool has_releasable() const;
  void release() const;
};

/// Packs what is not packed yet. `read_words` are those that the kernel reads. With `releases`, each first
/// copy goes at once, and not when the kernel has run.
KernelWeights prepare_weights(const std::vector<FrozenInput>& inputs,
                              const std::vector<schedule::FrozenPack>& packs, const std::set<int>& read_words,
                              PackedCopies& copies, bool releases);

}  // namespace rushlight::runtime::jit
