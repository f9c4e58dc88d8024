#include "jit/launch.h"

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <dlfcn.h>

#include "kernel/packing.h"
#include "values/host.h"

namespace rushlight::runtime::jit {
namespace {

using kernel::Service;
using lowering::Outputs;
using lowering::Recipe;
using Make = Recipe::Make;

/// A thread keeps an arena up to this size for its next call.
constexpr Word kLargestKeptArena = 64 << 20;

/// Of a loop whose turns are too small for the thread pool. Any other looks for an interrupt in each.
constexpr Word kTurnsBetweenPolls = 256;

struct Arena {
  Memory memory;
  Word bytes = 0;
};

Arena& kept_arena() {
  thread_local Arena arena;
  return arena;
}

/// libtorch's own OpenMP runtime. `at::parallel_for` is a header that needs OpenMP at compile time,
/// and with another compiler than libtorch's that would bring in a second pool of threads.
struct OpenMp {
  void (*parallel)(void (*)(void*), void*, unsigned,
                   unsigned) = reinterpret_cast<decltype(parallel)>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
  int (*thread)() = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_thread_num"));
  int (*threads)() = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_num_threads"));
};

void run_in_parallel(kernel::Task task, const Word* environment, Word count, Word grain) {
  static const OpenMp kOpenMp;
  if (!AT_PARALLEL_OPENMP || kOpenMp.parallel == nullptr) {
    return at::parallel_for(0, count, grain,
                            [&](int64_t begin, int64_t end) { task(environment, begin, end); });
  }
  if (at::get_num_threads() == 1 || at::in_parallel_region()) return task(environment, 0, count);
  auto share = [&] {
    const Word parts = std::min<Word>(kOpenMp.threads(), (count + grain - 1) / grain);
    const Word part = kOpenMp.thread();
    if (part < parts) task(environment, count * part / parts, count * (part + 1) / parts);
  };
  kOpenMp.parallel([](void* work) { (*static_cast<decltype(share)*>(work))(); }, &share, 0, 0);
}

/// One run of a kernel.
struct Run : kernel::Caller {
  explicit Run(const Outputs& outputs)
      : Caller{serve_safely}, outputs(outputs), tensors(outputs.tensors.size()) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    if (arena.bytes > 0 && arena.bytes <= kLargestKeptArena) kept_arena() = std::move(arena);
  }

  static Word serve_safely(Caller* self, Service service, const Word* arguments) noexcept {
    auto& run = *static_cast<Run*>(self);
    try {
      return run.provide(service, arguments);
    } catch (...) {
      // After any other failure, such as to allocate, the interpreter has its own try.
      if (service == Service::Poll) run.interrupt = std::current_exception();
      return 0;
    }
  }

  Word provide(Service service, const Word* arguments) {
    switch (service) {
      case Service::Allocate: {
        static constexpr c10::DispatchKeySet kCpu(c10::DispatchKey::CPU);
        const auto [element, rank] = outputs.tensors[arguments[0]];
        const c10::IntArrayRef sizes(arguments + 1, rank);
        at::TensorBase tensor = at::detail::empty_strided_generic(
            sizes, c10::IntArrayRef(sizes.end(), rank), c10::GetCPUAllocator(), kCpu, dtype_of(element));
        const Word address = reinterpret_cast<Word>(tensor.unsafeGetTensorImpl()->storage().data());
        tensors[arguments[0]] = Value::of_tensor(std::move(tensor));
        return address;
      }
      case Service::Scratch:
        // It is taken, not borrowed, since an interrupt handler may run another kernel.
        arena = std::exchange(kept_arena(), {});
        if (arena.bytes < arguments[0]) {
          arena = {};
          arena = {Memory(c10::alloc_cpu(arguments[0])), arguments[0]};
        }
        return reinterpret_cast<Word>(arena.memory.get());
      case Service::Parallel:
        did_much = true;
        run_in_parallel(std::bit_cast<kernel::Task>(arguments[0]), std::bit_cast<const Word*>(arguments[1]),
                        arguments[2], arguments[3]);
        return 1;
      case Service::Pack:
        kernel::pack(std::bit_cast<const void*>(arguments[0]), std::bit_cast<void*>(arguments[1]),
                     {arguments[2], arguments[3], arguments[4], arguments[5], arguments[6], arguments[7]});
        return 1;
      case Service::Poll:
        host().check_interrupt();
        return std::exchange(did_much, false) ? 1 : kTurnsBetweenPolls;
    }
    return 0;
  }

  const Outputs& outputs;
  c10::SmallVector<Value, 4> tensors;
  Arena arena;
  /// Since the last look for an interrupt.
  bool did_much = false;
  std::exception_ptr interrupt;
};

Value make_view(const Recipe& recipe, Value& base, const Word* words) {
  const c10::IntArrayRef sizes(words + recipe.word + 1, recipe.rank);
  const c10::IntArrayRef strides(sizes.end(), recipe.rank);
  const at::Tensor& tensor = base.as_tensor();
  const int64_t offset = tensor.storage_offset() + words[recipe.word];
  if (recipe.make == Make::Restride) {
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
    return std::move(base);
  }
  if (!recipe.detached) return Value::of_tensor(tensor.as_strided(sizes, strides, offset));
  return Value::of_tensor(tensor.detach().as_strided(sizes, strides, offset).detach());
}

Value make_value(const Recipe& recipe, const Value& constant, std::span<Value> made, Run& run,
                 const Found& found, const Word* words) {
  switch (recipe.make) {
    case Make::Constant:
      return constant;
    case Make::Input:
      return *found[recipe.index];
    case Make::Number:
      if (recipe.kind == Kind::Float) return Value::of_float(primitives::to_real(words[recipe.index]));
      return recipe.kind == Kind::Int ? Value::of_int(words[recipe.index])
                                      : Value::of_bool(words[recipe.index] != 0);
    case Make::NewTensor:
      return std::move(run.tensors[recipe.index]);
    case Make::View:
    case Make::Restride:
      return make_view(recipe, made[recipe.index], words);
    case Make::Sequence:
      break;
  }
  std::vector<Value> items;
  items.reserve(recipe.items.size());
  for (int item : recipe.items) items.push_back(made[item]);
  if (recipe.kind == Kind::Slice) return Value::of_slice(items[0], items[1], items[2]);
  return recipe.kind == Kind::List ? Value::of_list(std::move(items), recipe.type)
                                   : Value::of_tuple(std::move(items), recipe.type);
}

}  // namespace

kernel::Outcome launch(const Variant& variant, const Found& found, Word* words, Frame& frame,
                       c10::function_ref<void(std::span<const Value>)> record) {
  const lowering::Region& region = variant.region;
  for (const auto& [word, memory] : variant.packs) words[word] = reinterpret_cast<Word>(memory.get());
  const Outputs& outputs = region.outputs;
  Run run(outputs);
  const auto outcome = kernel::Outcome::of(variant.job->kernel(words, &run));
  if (run.interrupt) std::rethrow_exception(run.interrupt);
  if (outcome.status != kernel::Status::Done) return outcome;

  for (size_t i = 0; i < region.inputs.size(); ++i) {
    if (!region.inputs[i].written) continue;
    c10::TensorImpl& tensor = *found[i]->as_tensor().unsafeGetTensorImpl();
    if (!tensor.is_inference()) tensor.bump_version();
  }
  c10::SmallVector<Value, 8> made;
  for (const Recipe& recipe : outputs.recipes)
    made.push_back(
        make_value(recipe, variant.constants[made.size()], {made.data(), made.size()}, run, found, words));
  if (!outputs.recorded.empty()) record({made.data(), made.size()});
  for (size_t i = 0; i < outputs.results.size(); ++i)
    frame.registers[variant.result_registers[i]] = made[outputs.results[i]];
  for (const auto& [index, recipe] : outputs.slots) frame.state[index] = made[recipe];
  return outcome;
}

void FreeMemory::operator()(void* memory) const { c10::free_cpu(memory); }

Memory pack_matrix(const void* source, const kernel::Packing& packing) {
  const Word panels = (packing.columns + packing.panel - 1) / packing.panel;
  Memory packed(c10::alloc_cpu(panels * packing.panel * packing.rows * packing.element_bytes));
  pack(source, packed.get(), packing);
  return packed;
}

}  // namespace rushlight::runtime::jit
