#pragma once

#include <list>
#include <mutex>

#include "jit/gpu/products.h"
#include "jit/gpu/steps.h"

namespace rushlight::runtime::jit::gpu {

/// The CUDA graphs of one program.
///
/// A graph has its addresses in it, and those of a call's tensors may be any. But in a loop the caching
/// allocator soon repeats itself. So there is a graph for each list of steps that comes again, and nothing is
/// copied to fixed places.
class Graphs {
 public:
  explicit Graphs(const Target& target) : target_(target) {}

  /// Issues the steps of a whole call on the current stream. True if that took only a graph's launch.
  bool issue(const Steps& steps, Handle stream);

 private:
  struct Destroy {
    const Driver* driver;
    void operator()(Handle instance) const;
  };
  struct Graph {
    Handle stream;
    decltype(product_settings()) settings;
    Steps steps;
    std::unique_ptr<void, Destroy> instance;
  };

  /// Whether these steps have come lately, and it is worth capturing them.
  bool note_sighting(const Steps& steps);

  const Target& target_;
  std::mutex mutex_;
  /// The last to be launched comes first.
  std::list<Graph> graphs_;
  std::array<size_t, 16> sightings_{};
  size_t sighting_count_ = 0;
  int64_t captures_ = 0;
  int64_t replays_ = 0;
  bool has_failed_ = false;
};

}  // namespace rushlight::runtime::jit::gpu
