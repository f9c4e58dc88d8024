#include "jit/gpu_kernel.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Stream.h>

#include <map>

#include "jit/environment.h"
#include "jit/gpu/comparison.h"
#include "jit/kernel_cache.h"
#include "values/host.h"

namespace rushlight::runtime::jit {
namespace {

using kernel::Status;
using kernel::Word;

/// The GPU is kept waiting for no more steps than this, so no graph has more.
constexpr int kMostHeldSteps = 2048;

gpu::Module module_for(const std::string& source, int kernel_count, const GpuRequest& request,
                       const std::filesystem::path& cache, bool& is_from_disk) {
  const gpu::Platform& platform = *request.platform;
  const c10::DeviceIndex device = request.device.index();
  const int architecture = platform.driver->architecture_of(device);
  const std::string name = std::string(kKernelPrefix) +
                           digest(platform.pretence + platform.nvrtc->describe(architecture) + "\n" + source);
  static auto& loaded = *new std::map<std::pair<std::string, c10::DeviceIndex>, gpu::Module>;
  if (const auto known = loaded.find({name, device}); known != loaded.end()) return known->second;
  std::optional<std::string> image = read_cached_object(cache, name);
  is_from_disk = image.has_value();
  if (!is_from_disk) {
    image = platform.nvrtc->compile(source, architecture);
    write_cached_object(cache, name, *image);
  }
  return loaded[{name, device}] = platform.driver->load(*image, kernel_count, device);
}

}  // namespace

class GpuKernel::Call final : public codegen::gpu::Device {
 public:
  Call(GpuKernel& kernel, const lowering::Outputs& outputs, std::span<Value> tensors)
      : kernel_(kernel), outputs_(outputs), tensors_(tensors), holds_steps_(kernel.graphs_.has_value()) {}

  Word allocate(Word number, std::span<const Word> sizes, std::span<const Word> strides) override {
    const c10::ScalarType dtype = dtype_of(outputs_.tensors[number].element);
    at::TensorBase tensor = at::detail::empty_strided_generic(
        {sizes.data(), sizes.size()}, {strides.data(), strides.size()}, &allocator_,
        c10::DispatchKeySet(c10::computeDispatchKey(dtype, c10::kStrided, target_.device)), dtype);
    const Word address = reinterpret_cast<Word>(tensor.storage().data());
    tensors_[number] = Value::of_tensor(std::move(tensor));
    return address;
  }

  Word scratch(Word bytes) override {
    // It is freed before the kernels have run, but only later work on this stream can be given it.
    scratch_ = allocator_.allocate(bytes);
    return reinterpret_cast<Word>(scratch_.get());
  }

  void launch(int kernel, Word blocks, int threads, std::span<const Word> arguments) override {
    steps_.add_launch(kernel, blocks, threads, arguments);
    ++launches_;
    if (!holds_steps_ || steps_.size() == kMostHeldSteps) issue();
  }

  void multiply(gpu::Product product) override {
    steps_.add_product(std::move(product));
    ++library_calls_;
    if (!holds_steps_ || steps_.size() == kMostHeldSteps) issue();
  }

  void fetch(Word address, std::span<char> into) override {
    issue();
    ++waits_;
    const int copied =
        target_.driver().copy_to_host(into.data(), address, into.size(), stream_.native_handle());
    // Torch's own wait, so that its errors and `set_sync_debug_mode` are as in eager.
    stream_.synchronize();
    target_.driver().check(copied);
  }

  void poll() override { host().check_interrupt(); }

  void finish() {
    if (holds_steps_ && kernel_.graphs_->issue(steps_, ready_stream()))
      kernel_.replays.fetch_add(1, std::memory_order_relaxed);
    kernel_.launches.store(launches_, std::memory_order_relaxed);
    kernel_.library_calls.store(library_calls_, std::memory_order_relaxed);
    kernel_.waits.store(waits_, std::memory_order_relaxed);
  }

  bool may_have_written() const { return kernel_.writes_inputs_ && has_issued_; }

 private:
  gpu::Handle ready_stream() {
    if (!std::exchange(has_issued_, true) && !target_.module.kernels.empty())
      target_.driver().ensure_context(target_.module);
    return stream_.native_handle();
  }

  /// After this the call is no one graph, so there is no use in holding steps.
  void issue() {
    holds_steps_ = false;
    steps_.issue(target_, ready_stream());
    steps_.clear();
  }

  GpuKernel& kernel_;
  const gpu::Target& target_ = kernel_.target_;
  const lowering::Outputs& outputs_;
  const std::span<Value> tensors_;
  const c10::DeviceGuard on_device_{target_.device};
  const c10::Stream stream_ = gpu::current_stream(target_.device);
  c10::Allocator& allocator_ = gpu::allocator_of(target_.device.type());
  c10::DataPtr scratch_;
  gpu::Steps steps_;
  bool holds_steps_;
  bool has_issued_ = false;
  int64_t launches_ = 0;
  int64_t library_calls_ = 0;
  int64_t waits_ = 0;
};

GpuKernel::GpuKernel(const primitives::Program& program, const GpuRequest& request,
                     const std::filesystem::path& cache)
    : program_(program, request.assertions),
      writes_inputs_(request.writes_inputs),
      target_{*request.platform, request.device},
      comparison_{*request.platform, request.device} {
  if (program_.kernel_count() > 0)
    target_.module = module_for(program_.source(), program_.kernel_count(), request, cache, is_from_disk_);
  if (bool ignored = false; request.compares)
    comparison_.module = module_for(gpu::comparison_source(), 1, request, cache, ignored);
  if (request.may_replay) graphs_.emplace(target_);
}

void GpuKernel::assert_equal(std::span<const std::pair<at::Tensor, at::Tensor>> pairs) const {
  const c10::DeviceGuard on_device(comparison_.device);
  comparison_.driver().ensure_context(comparison_.module);
  gpu::comparisons_of(pairs).issue(comparison_, gpu::current_stream(comparison_.device).native_handle());
}

kernel::Outcome GpuKernel::run(Word* words, const lowering::Outputs& outputs, std::span<Value> tensors) {
  Call call(*this, outputs, tensors);
  try {
    const kernel::Outcome outcome = program_.run(words, call);
    if (outcome.status == Status::Done) call.finish();
    return outcome;
  } catch (const c10::AcceleratorError&) {
    throw;
  } catch (const c10::Error& error) {
    // Libtorch has no memory, or refuses a product. The interpreter has its own try.
    if (call.may_have_written()) throw;
    return {dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ? Status::OutOfMemory
                                                                          : Status::RarePath};
  }
}

}  // namespace rushlight::runtime::jit
