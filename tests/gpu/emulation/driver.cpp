// The double of CUDA's driver. What its documentation forbids is an error, and is recorded as a mistake.

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <utility>

#include "image.h"
#include "memory.h"

namespace emulation {
namespace {

struct Module {
  Context* context;
  void* library;
  std::string name;
};

struct Function {
  Context* context;
  const Entry* entry;
  unsigned most_threads;
  std::string name;
};

/// Before and after it is instantiated.
template <bool kIsExecutable>
struct Graph {
  int device;
  std::vector<Work> work;
};

/// The handles of each type that may be used.
template <class Object>
auto& handles = *new std::map<const void*, std::shared_ptr<Object>>;

template <class Object>
Result make_handle(Object** handle, Object object) {
  const auto made = std::make_shared<Object>(std::move(object));
  handles<Object>[*handle = made.get()] = made;
  return kSuccess;
}

/// Null names the default stream of the current context.
Stream* stream_for(const void* handle) {
  if (handle == nullptr) return &stream_of(current_device(), 0);
  for (Stream& stream : all_streams()) {
    if (stream.handle() == handle) return &stream;
  }
  return nullptr;
}

thread_local CaptureMode thread_mode = kGlobal;

/// A capture that forbids this thread the calls that may synchronise.
Stream* strict_capture() {
  for (Stream& stream : all_streams()) {
    if (!stream.capture || stream.capture->mode == kRelaxed || thread_mode == kRelaxed) continue;
    if (stream.capture->thread == std::this_thread::get_id() ||
        (stream.capture->mode == kGlobal && thread_mode == kGlobal))
      return &stream;
  }
  return nullptr;
}

void* open_object(const char* object, size_t bytes) {
  // The loader knows a library by its path, so none may come twice.
  static int count = 0;
  const std::string path = std::filesystem::temp_directory_path() /
                           ("emulated-" + std::to_string(getpid()) + "-" + std::to_string(++count) + ".so");
  std::ofstream(path, std::ios::binary).write(object, static_cast<std::streamsize>(bytes));
  void* library = dlopen(path.c_str(), RTLD_NOW);
  std::remove(path.c_str());
  return library;
}

bool finds_races() {
  const char* setting = std::getenv("RUSHLIGHT_TEST_RACES");
  return setting == nullptr || std::string(setting) != "off";
}

}  // namespace

#define REQUIRE(condition, code) \
  if (!(condition)) return mistake(code, std::string(__func__) + " needs that " #condition)

/// Begins a call that works in the current context.
#define IN_CONTEXT                                        \
  const auto held = lock();                               \
  REQUIRE(current_context() != nullptr, kInvalidContext); \
  if (sticky_error() != kSuccess) return sticky_error()

/// Declares `stream`.
#define ON_STREAM(handle)                     \
  IN_CONTEXT;                                 \
  Stream* stream = stream_for(handle);        \
  REQUIRE(stream != nullptr, kInvalidHandle); \
  REQUIRE(stream->device == current_device(), kInvalidHandle)

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
EXPORTED Result cuGetErrorString(Result code, const char** text) {
  thread_local std::string described;
  const auto held = lock();
  *text = (described = describe(code)).c_str();
  return kSuccess;
}

EXPORTED Result cuDeviceGet(int* device, int ordinal) {
  REQUIRE(ordinal >= 0 && ordinal < kDevices, kInvalidDevice);
  *device = ordinal;
  return kSuccess;
}

EXPORTED Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int kMajor = 75, kMinor = 76;
  REQUIRE(device >= 0 && device < kDevices, kInvalidDevice);
  REQUIRE(attribute == kMajor || attribute == kMinor, kNotSupported);
  *value = attribute == kMajor ? context_of(device).architecture / 10 : context_of(device).architecture % 10;
  return kSuccess;
}

EXPORTED Result cuDevicePrimaryCtxRetain(Context** context, int device) {
  REQUIRE(device >= 0 && device < kDevices, kInvalidDevice);
  *context = &context_of(device);
  return kSuccess;
}

EXPORTED Result cuCtxGetCurrent(Context** context) {
  *context = current_context();
  return kSuccess;
}

EXPORTED Result cuCtxSetCurrent(Context* context) {
  REQUIRE(context == nullptr || context == &context_of(0) || context == &context_of(1), kInvalidContext);
  current_context() = context;
  return kSuccess;
}

EXPORTED Result cuModuleLoadData(Module** module, const char* data) {
  IN_CONTEXT;
  if (Stream* capturing = strict_capture()) return capturing->refuse_in_capture(__func__);
  Image image;
  std::memcpy(&image, data, sizeof image);
  REQUIRE(image.magic == Image::kMagic, kInvalidImage);
  const int architecture = current_context()->architecture;
  REQUIRE(image.architecture <= architecture &&
              (image.is_virtual || image.architecture / 10 == architecture / 10),
          kNoBinaryForGpu);
  void* library = open_object(data + sizeof image, image.object_bytes);
  if (library == nullptr) return mistake(kInvalidImage, dlerror());
  const std::string name = std::to_string(image.source_hash);
  record("loaded " + name + " " + std::string(data + sizeof image + image.object_bytes, image.log_bytes));
  return make_handle(module, {current_context(), library, name});
}

EXPORTED Result cuModuleGetFunction(Function** function, Module* module, const char* name) {
  IN_CONTEXT;
  if (Stream* capturing = strict_capture()) return capturing->refuse_in_capture(__func__);
  REQUIRE(handles<Module>.contains(module) && module->context == current_context(), kInvalidHandle);
  const auto find = [&](const std::string& prefix) {
    return dlsym(module->library, (prefix + name).c_str());
  };
  REQUIRE(find("entry_") != nullptr, kNotFound);
  return make_handle(function, {module->context, static_cast<Entry*>(find("entry_")),
                                *static_cast<unsigned*>(find("threads_")), module->name + " " + name});
}

EXPORTED Result cuLaunchKernel(Function* function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                               unsigned threads, unsigned threads_y, unsigned threads_z,
                               unsigned shared_bytes, void* handle, void** parameters, void** extra) {
  ON_STREAM(handle);
  REQUIRE(handles<Function>.contains(function) && function->context == current_context(), kInvalidHandle);
  REQUIRE(blocks >= 1 && blocks <= INT32_MAX, kInvalidValue);
  REQUIRE(threads >= 1 && threads <= function->most_threads, kInvalidValue);
  REQUIRE(blocks_y == 1 && blocks_z == 1 && threads_y == 1 && threads_z == 1, kNotSupported);
  REQUIRE(shared_bytes == 0 && extra == nullptr, kNotSupported);
  std::vector<long long> arguments(std::strlen(function->entry->parameters));
  REQUIRE(arguments.size() * 8 <= 32764 && (parameters != nullptr || arguments.empty()), kInvalidValue);
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::memcpy(&arguments[i], parameters[i], 8);
    if (function->entry->parameters[i] != 'n')
      arguments[i] = reinterpret_cast<long long>(flip(reinterpret_cast<void*>(arguments[i])));
  }
  return stream->submit({"launch " + function->name, [=] {
                           const Fault fault = run({function->entry, arguments.data(), blocks, threads,
                                                    function->context->device, finds_races()});
                           if (fault.code != kSuccess)
                             set_sticky_error(
                                 fault.code,
                                 function->name.substr(function->name.find(' ') + 1) + ", " + fault.text);
                         }});
}

/// It need not be done on return, even for pageable memory: the documentation says only that it might be.
EXPORTED Result cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* handle) {
  ON_STREAM(handle);
  if (stream->capture) return stream->refuse_in_capture("a copy to pageable memory");
  return stream->submit({"download", [=] {
                           const auto address = reinterpret_cast<uintptr_t>(flip(from));
                           if (!allocation_at(address, stream->device).holds(address, bytes))
                             return set_sticky_error(
                                 kIllegalAddress,
                                 "a copy to the host reads outside the device's allocations");
                           std::memcpy(to, flip(from), bytes);
                         }});
}

EXPORTED Result cuStreamCreate(void** handle, unsigned flags) {
  constexpr unsigned kNonBlocking = 1;
  IN_CONTEXT;
  REQUIRE(flags == kNonBlocking, kNotSupported);
  *handle = new_stream(current_device()).handle();
  return kSuccess;
}

EXPORTED Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  REQUIRE(*mode >= kGlobal && *mode <= kRelaxed, kInvalidValue);
  std::swap(*mode, thread_mode);
  return kSuccess;
}

EXPORTED Result cuStreamIsCapturing(void* handle, int* status) {
  ON_STREAM(handle);
  *status = !stream->capture ? 0 : stream->capture->is_valid ? 1 : 2;
  return kSuccess;
}

EXPORTED Result cuStreamBeginCapture_v2(void* handle, CaptureMode mode) {
  ON_STREAM(handle);
  REQUIRE(handle != nullptr, kCaptureUnsupported);
  REQUIRE(!stream->capture, kIllegalState);
  REQUIRE(mode >= kGlobal && mode <= kRelaxed, kInvalidValue);
  record("capture");
  stream->capture = {mode, std::this_thread::get_id(), true, {}};
  return kSuccess;
}

EXPORTED Result cuStreamEndCapture(void* handle, Graph<false>** graph) {
  const auto held = lock();
  Stream* stream = stream_for(handle);
  REQUIRE(stream != nullptr && stream->capture, kIllegalState);
  REQUIRE(stream->capture->mode == kRelaxed || stream->capture->thread == std::this_thread::get_id(),
          kCaptureWrongThread);
  Capture capture = *std::exchange(stream->capture, std::nullopt);
  *graph = nullptr;
  if (sticky_error() != kSuccess) return sticky_error();
  return capture.is_valid ? make_handle(graph, {stream->device, std::move(capture.graph)})
                          : kCaptureInvalidated;
}

EXPORTED Result cuGraphInstantiateWithFlags(Graph<true>** executable, Graph<false>* graph,
                                            unsigned long long flags) {
  IN_CONTEXT;
  REQUIRE(handles<Graph<false>>.contains(graph), kInvalidValue);
  REQUIRE(flags <= 1, kNotSupported);
  return make_handle(executable, {graph->device, graph->work});
}

EXPORTED Result cuGraphLaunch(Graph<true>* executable, void* handle) {
  ON_STREAM(handle);
  REQUIRE(handles<Graph<true>>.contains(executable) && executable->device == stream->device, kInvalidValue);
  if (stream->capture) return stream->refuse_in_capture(__func__);
  record("replay");
  for (const Work& work : executable->work) stream->submit(work);
  return kSuccess;
}

EXPORTED Result cuGraphDestroy(Graph<false>* graph) {
  const auto held = lock();
  REQUIRE(handles<Graph<false>>.erase(graph) == 1, kInvalidValue);
  return kSuccess;
}

/// Launches that are queued still run.
EXPORTED Result cuGraphExecDestroy(Graph<true>* executable) {
  const auto held = lock();
  REQUIRE(handles<Graph<true>>.erase(executable) == 1, kInvalidValue);
  return kSuccess;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace emulation
