// Contexts and streams. Work on a stream begins as late as CUDA allows: when something needs it done.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "records.h"

namespace emulation {

constexpr int kDevices = 2;

/// A device's primary one.
struct Context {
  int device;
  int architecture;
};
Context& context_of(int device);
/// This thread's. As on CUDA, a new thread has none until it sets a device or calls an operator.
Context*& current_context();
int current_device();

/// A kernel or an operator.
struct Work {
  std::string event;
  std::function<void()> run;
};

enum CaptureMode : int { kGlobal, kThreadLocal, kRelaxed };

struct Capture {
  CaptureMode mode;
  std::thread::id thread;
  bool is_valid;
  std::vector<Work> graph;
};

/// None waits for the default stream, as none of torch's does.
class Stream {
 public:
  Stream(int device, int64_t id) : device(device), id(id) {}

  /// Queues it, or adds it to the capture.
  Result submit(Work work);
  /// For what takes the device no time, and is never captured.
  void after_queued_work(std::function<void()> step);
  /// How much has ever been queued.
  int64_t position() const { return done_ + std::ssize(queue_); }
  bool has_reached(int64_t position) const { return done_ >= position; }
  void run_until(int64_t position);
  void finish() { run_until(position()); }
  /// The host waits, for that reason.
  Result wait(const std::string& reason);
  /// Ends the capture's validity, since it cannot hold that call.
  Result refuse_in_capture(const std::string& call);
  void* handle() { return id == 0 ? nullptr : this; }

  const int device;
  /// It is 0 for a device's default stream.
  const int64_t id;
  std::optional<Capture> capture;
  /// Whether its allocations come from the pool for graphs.
  bool uses_pool = false;

 private:
  std::deque<std::function<void()>> queue_;
  int64_t done_ = 0;
};

std::deque<Stream>& all_streams();
Stream& stream_of(int device, int64_t id);
Stream& new_stream(int device);
/// Torch's, for this thread.
Stream*& current_stream(int device);

}  // namespace emulation
