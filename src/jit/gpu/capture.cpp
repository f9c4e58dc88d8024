#include "jit/gpu/capture.h"

#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <map>
#include <mutex>

#include "cuda_pool/pool.h"

// Torch's CUDAGraph is not used. It has no interface outside libtorch_cuda, and in some versions it puts the
// default generator in a state that other threads cannot draw from.

namespace rushlight::runtime::jit::gpu {
namespace {

/// CU_STREAM_NON_BLOCKING, so that others may use the default stream meanwhile.
constexpr unsigned kNonBlocking = 1;
/// CU_STREAM_CAPTURE_MODE_THREAD_LOCAL.
constexpr int kThreadLocal = 1;
/// Each may keep a workspace of cuBLAS's.
constexpr size_t kMostStreams = 16;

/// The streams that we capture on, by the device and the stream that the graphs are for.
///
/// One from torch's pool could be another thread's too, whose work would then go into our graph. Each has a
/// pool of memory for libtorch's temporaries and workspaces. Its graphs share that, as they run in turn. The
/// pool must outlast them all, since torch keeps a workspace for as long as its stream, so neither is freed.
struct OwnStreams {
  std::mutex mutex;
  std::map<std::tuple<const Platform*, c10::DeviceIndex, Handle>, Handle> streams;
};

Handle record(const Steps& steps, const Target& target, Handle own) {
  const Driver& driver = target.driver();
  driver.check(driver.begin_capture(own, kThreadLocal));
  Handle graph = nullptr;
  const auto free_graph = c10::make_scope_exit([&] {
    if (graph != nullptr) driver.destroy_graph(graph);
  });
  try {
    steps.issue(target, own);
  } catch (...) {
    driver.end_capture(own, &graph);
    throw;
  }
  driver.check(driver.end_capture(own, &graph));
  Handle instance = nullptr;
  driver.check(driver.instantiate(&instance, graph, 0));
  return instance;
}

Handle record_with_pool(const Steps& steps, const Target& target, Handle own) {
  void* library = target.platform.pool_library;
  if (library == nullptr) return nullptr;
  const auto find = [&]<class Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(codegen::gpu::find_function(library, name));
  };
  decltype(&rushlight_stream_id) id_of = nullptr;
  decltype(&rushlight_begin_pool) begin_pool = nullptr;
  decltype(&rushlight_end_pool) end_pool = nullptr;
  find("rushlight_stream_id", id_of);
  find("rushlight_begin_pool", begin_pool);
  find("rushlight_end_pool", end_pool);

  const c10::DeviceIndex device = target.device.index();
  const c10::StreamGuard on_own(c10::Stream(c10::Stream::UNSAFE, target.device, id_of(device, own)));
  if (!begin_pool(device, own)) return nullptr;
  const auto leave_pool = c10::make_scope_exit([&] { end_pool(device, own); });
  return record(steps, target, own);
}

}  // namespace

Handle capture(const Steps& steps, const Target& target, Handle stream) {
  static OwnStreams& all = *new OwnStreams;
  const std::scoped_lock lock(all.mutex);
  const std::tuple key(&target.platform, target.device.index(), stream);
  if (all.streams.size() == kMostStreams && !all.streams.contains(key)) return nullptr;
  const Driver& driver = target.driver();
  const RelaxedCapture relaxed(driver);
  try {
    Handle& own = all.streams[key];
    if (own == nullptr) driver.check(driver.create_stream(&own, kNonBlocking));
    return steps.products().empty() ? record(steps, target, own) : record_with_pool(steps, target, own);
  } catch (const std::exception&) {
    // The steps have been issued, and will be again. An error that lasts shows at the next call to CUDA.
    return nullptr;
  }
}

}  // namespace rushlight::runtime::jit::gpu
