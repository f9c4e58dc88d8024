#include "streams.h"

namespace emulation {

Context& context_of(int device) {
  // They differ, so that code for one does not load on the other.
  static Context contexts[kDevices] = {{0, 90}, {1, 80}};
  return contexts[device];
}

Context*& current_context() {
  thread_local Context* context = nullptr;
  return context;
}

int current_device() { return current_context() != nullptr ? current_context()->device : 0; }

Result Stream::submit(Work work) {
  if (capture) {
    capture->graph.push_back(std::move(work));
    return capture->is_valid ? kSuccess : kCaptureInvalidated;
  }
  // A GPU's queue is bounded too.
  constexpr int64_t kLongestQueue = 1024;
  run_until(position() - kLongestQueue);
  record(work.event);
  queue_.emplace_back([run = std::move(work.run)] {
    if (sticky_error() == kSuccess) run();
  });
  return kSuccess;
}

void Stream::after_queued_work(std::function<void()> step) {
  if (queue_.empty()) return step();
  queue_.push_back(std::move(step));
}

void Stream::run_until(int64_t position) {
  while (done_ < position) {
    const std::function<void()> step = std::move(queue_.front());
    queue_.pop_front();
    ++done_;
    step();
  }
}

Result Stream::wait(const std::string& reason) {
  if (capture) return refuse_in_capture(reason);
  record("wait " + reason);
  finish();
  return sticky_error();
}

Result Stream::refuse_in_capture(const std::string& call) {
  capture->is_valid = false;
  return mistake(kCaptureUnsupported, call + " is not permitted while a stream is captured");
}

std::deque<Stream>& all_streams() {
  static auto& streams = *new std::deque<Stream>{{0, 0}, {1, 0}};
  return streams;
}

Stream& stream_of(int device, int64_t id) { return all_streams().at(id == 0 ? device : id); }

Stream& new_stream(int device) { return all_streams().emplace_back(device, std::ssize(all_streams())); }

Stream*& current_stream(int device) {
  thread_local Stream* streams[kDevices] = {&stream_of(0, 0), &stream_of(1, 0)};
  return streams[device];
}

EXPORTED void* emulation_stream_handle(int device, int64_t id) {
  const auto held = lock();
  return stream_of(device, id).handle();
}

}  // namespace emulation
