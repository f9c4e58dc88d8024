#include "device.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

namespace emulation {
namespace {

constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    return allocate_on(c10::Device(kType, current_device()), bytes);
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    const auto held = lock();
    current_stream(current_device())->finish();
    default_copy_data(flip(to), flip(from), bytes);
  }
};

void free_allocation(void* allocation) { delete static_cast<Allocation*>(allocation); }

struct Event {
  Stream* stream;
  int64_t position;
};

struct Guard final : c10::impl::DeviceGuardImplInterface {
  static int index_of(c10::Device device) {
    TORCH_CHECK(device.index() < kDevices, "invalid device ordinal");
    return device.has_index() ? device.index() : current_device();
  }
  static Stream& ours(c10::Stream stream) {
    const auto held = lock();
    return stream_of(index_of(stream.device()), stream.id());
  }
  static c10::Stream torchs(const Stream& stream) {
    return c10::Stream(c10::Stream::UNSAFE, c10::Device(kType, stream.device), stream.id);
  }

  c10::DeviceType type() const override { return kType; }
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  c10::Device getDevice() const override { return c10::Device(kType, current_device()); }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }
  /// Torch calls CUDA only for another device than the current one, so this may leave a thread with no
  /// context.
  void setDevice(c10::Device device) const override {
    if (index_of(device) != current_device()) current_context() = &context_of(device.index());
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override { setDevice(device); }

  c10::Stream getStream(c10::Device device) const override {
    const auto held = lock();
    return torchs(*current_stream(index_of(device)));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, c10::Device(kType, index_of(device)));
  }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    const auto held = lock();
    return torchs(new_stream(index_of(device)));
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_urgent*/) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const auto held = lock();
    return torchs(*std::exchange(current_stream(ours(stream).device), &ours(stream)));
  }
  // NOLINTBEGIN(modernize-use-override): not every torch has these two
  void* getStreamNativeHandle(const c10::Stream stream) const { return ours(stream).handle(); }
  bool isStreamCapturing(const c10::Stream& stream) const { return ours(stream).capture.has_value(); }
  // NOLINTEND(modernize-use-override)

  bool queryStream(const c10::Stream& stream) const override {
    const auto held = lock();
    Event end = {&ours(stream), ours(stream).position()};
    return queryEvent(&end);
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    const auto held = lock();
    throw_unless_success(ours(stream).wait("synchronizeStream"));
  }
  void synchronizeDevice(const c10::DeviceIndex index) const override {
    const auto held = lock();
    emulation::record("wait synchronizeDevice");
    for (Stream& stream : all_streams()) {
      if (stream.device != index_of(c10::Device(kType, index))) continue;
      if (stream.capture) throw_unless_success(stream.refuse_in_capture("synchronizeDevice"));
      stream.finish();
    }
    throw_unless_success(sticky_error());
  }
  void recordDataPtrOnStream(const c10::DataPtr& memory, const c10::Stream& stream) const override {
    const auto held = lock();
    if (auto* allocation = memory.cast_context<Allocation>(free_allocation))
      allocation->record_stream(ours(stream));
  }

  void record(void** event, const c10::Stream& stream, const c10::DeviceIndex index,
              const c10::EventFlag /*flag*/) const override {
    const auto held = lock();
    TORCH_CHECK(!ours(stream).capture, "events are not emulated in a capture");
    destroyEvent(std::exchange(*event, new Event{&ours(stream), ours(stream).position()}), index);
  }
  void destroyEvent(void* event, const c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    const auto held = lock();
    if (event == nullptr) return;
    ours(stream).submit(
        {"dependency", [end = *static_cast<Event*>(event)] { end.stream->run_until(end.position); }});
  }
  /// The work is done by the second time that it is asked.
  bool queryEvent(void* event) const override {
    const auto held = lock();
    const auto* end = static_cast<Event*>(event);
    if (end == nullptr || end->stream->has_reached(end->position)) return true;
    end->stream->run_until(end->position);
    return false;
  }
  void synchronizeEvent(void* event) const override {
    const auto held = lock();
    emulation::record("wait synchronizeEvent");
    queryEvent(event);
    throw_unless_success(sticky_error());
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*index*/) const override {
    return at::detail::getDefaultCPUGenerator();
  }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

const bool kRegistered = [] {
  c10::register_privateuse1_backend("hostmem");
  c10::SetAllocator(kType, &allocator());
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  return true;
}();

}  // namespace

c10::Allocator& allocator() {
  static auto& one = *new Allocator;
  return one;
}

c10::DataPtr allocate_on(c10::Device device, size_t bytes) {
  if (bytes == 0) return {nullptr, device};
  try {
    auto* allocation = new Allocation(device.index(), bytes);
    return {allocation->address(), allocation, free_allocation, device};
  } catch (const std::bad_alloc&) {
    C10_THROW_ERROR(OutOfMemoryError,
                    c10::str(device, " is out of memory. Tried to allocate ", bytes, " bytes."));
  }
}

void throw_unless_success(Result result) {
  if (result != kSuccess)
    throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, result, "CUDA error: " + describe(result));
}

}  // namespace emulation
