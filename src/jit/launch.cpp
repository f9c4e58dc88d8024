#include "jit/launch.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>

#include "aten/hidden_writes.h"
#include "jit/appender.h"
#include "jit/generator.h"
#include "jit/memory.h"
#include "jit/team.h"
#include "values/host.h"

namespace rushlight::runtime::jit {
namespace {

using kernel::Service;
using lowering::Outputs;
using lowering::Recipe;
using Make = Recipe::Make;

/// A thread keeps its arena for its next call, until so many in a row have needed under a quarter of it.
constexpr int kMostWastefulCalls = 64;
/// So much work pays for waking the pool's threads.
constexpr Word kGrainsToWakeThreads = 16;
/// More parts than threads let those that are ahead help the others.
constexpr Word kPartsForThread = 16;
constexpr Word kCacheLine = 64;

/// Of a loop whose turns are too small for the thread pool. Any other looks for an interrupt in each.
constexpr Word kTurnsBetweenPolls = 256;

struct Arena {
  Memory memory;
  Word bytes = 0;
  int wasteful_calls = 0;
};

Arena& kept_arena() {
  thread_local Arena arena;
  return arena;
}

/// One run of a kernel on the CPU.
struct Run : kernel::Caller {
  Run(const Outputs& outputs, Appender appender, std::span<Value> tensors)
      : Caller{serve_safely}, outputs(outputs), appender(appender), tensors(tensors) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    if (arena.bytes > 0) kept_arena() = std::move(arena);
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
        const auto [element, rank, append] = outputs.tensors[arguments[0]];
        const c10::IntArrayRef sizes(arguments + 1, rank);
        if (append >= 0) {
          Appender::Result made = appender.make(append, sizes, dtype_of(element),
                                                [&](Work work, Word grain) { share(work, grain); });
          tensors[arguments[0]] = std::move(made.tensor);
          return reinterpret_cast<Word>(made.data);
        }
        at::TensorBase tensor = at::detail::empty_strided_generic(
            sizes, c10::IntArrayRef(sizes.end(), rank), c10::GetCPUAllocator(), kCpu, dtype_of(element));
        const Word address = reinterpret_cast<Word>(tensor.unsafeGetTensorImpl()->storage().data());
        tensors[arguments[0]] = Value::of_tensor(std::move(tensor));
        return address;
      }
      case Service::Scratch:
        return provide_scratch(arguments[0], arguments[1]);
      case Service::Parallel:
        share({std::bit_cast<kernel::Task>(arguments[0]), std::bit_cast<const Word*>(arguments[1]),
               arguments[2]},
              arguments[3]);
        return 1;
      case Service::Poll:
        if (!generator) {
          host().check_interrupt();
        } else if (!generator->lend([] { host().check_interrupt(); })) {
          return 0;
        }
        return std::exchange(did_much, false) ? 1 : kTurnsBetweenPolls;
      case Service::Call:
        // The interpreter calls functions, between regions.
        break;
    }
    return 0;
  }

  int threads() {
    if (thread_count == 0) thread_count = Team::threads_at_hand();
    return thread_count;
  }

  Word provide_scratch(Word shared, Word for_each) {
    shared = schedule::divide_up(shared, kCacheLine) * kCacheLine;
    workspace_bytes = for_each;
    const Word bytes = std::max(shared + (for_each > 0 ? for_each * threads() : 0), kCacheLine);
    // It is taken, not borrowed, since an interrupt handler may run another kernel.
    arena = std::exchange(kept_arena(), {});
    arena.wasteful_calls = bytes < arena.bytes / 4 ? arena.wasteful_calls + 1 : 0;
    if (arena.bytes < bytes || arena.wasteful_calls > kMostWastefulCalls) {
      arena = {};
      arena = {allocate(bytes), bytes};
    }
    workspace = arena.memory.get() + shared;
    return reinterpret_cast<Word>(arena.memory.get());
  }

  void share(Work work, Word grain) {
    did_much = true;
    const Word grains = work.count / grain;
    shared_work += grains;
    work.workspaces = workspace;
    work.workspace_bytes = workspace_bytes;
    if (threads() == 1 || grains < (team != nullptr ? 2 : kGrainsToWakeThreads)) return work.run(0, 0);
    work.parts = std::min(grains, kPartsForThread * threads());
    if (team != nullptr) return team->share(work);
    with_team([&] { team->share(work); });
  }

  void with_team(c10::function_ref<void()> lead) {
    ++pool_entries;
    Team::gather(threads(), [&](Team& gathered) {
      team = &gathered;
      lead();
      team = nullptr;
    });
  }

  const Outputs& outputs;
  const Appender appender;
  const std::span<Value> tensors;
  Arena arena;
  Word workspace_bytes = 0;
  int thread_count = 0;
  Team* team = nullptr;
  Word shared_work = 0;
  int pool_entries = 0;
  /// Since the last look for an interrupt.
  bool did_much = false;
  std::exception_ptr interrupt;
  std::optional<HeldGenerator> generator;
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

Value make_value(const Recipe& recipe, const Value& constant, std::span<Value> made, std::span<Value> tensors,
                 const Found& found, const Word* words) {
  switch (recipe.make) {
    case Make::Constant:
      return constant;
    case Make::Input:
      return readable(*found[recipe.index]);
    case Make::Number:
      if (recipe.kind == Kind::Float) return Value::of_float(primitives::to_real(words[recipe.index]));
      return recipe.kind == Kind::Int ? Value::of_int(words[recipe.index])
                                      : Value::of_bool(words[recipe.index] != 0);
    case Make::NewTensor:
      return std::move(tensors[recipe.index]);
    case Make::View:
    case Make::Restride:
      return make_view(recipe, made[recipe.index], words);
    case Make::Sequence:
      break;
  }
  std::vector<Value> items;
  items.reserve(recipe.items.size());
  for (int item : recipe.items) items.push_back(made[item]);
  if (recipe.kind == Kind::Dict) {
    auto dict = c10::make_intrusive<Dict>();
    for (size_t i = 0; i < items.size(); i += 2) dict->set(items[i], items[i + 1]);
    return Value::of_dict(std::move(dict));
  }
  if (recipe.kind == Kind::Slice) return Value::of_slice(items[0], items[1], items[2]);
  return recipe.kind == Kind::List ? Value::of_list(std::move(items), recipe.type)
                                   : Value::of_tuple(std::move(items), recipe.type);
}

/// A loop that is walking the dict notices only a change to its keys.
void refill(Dict& dict, const Dict& entries) {
  const std::vector<Value> before = dict.keys();
  const std::vector<Value> after = entries.keys();
  if (std::ranges::mismatch(before, after, {}, &Value::as_str, &Value::as_str).in1 != before.end())
    dict.clear();
  for (auto& [key, value] : entries.items()) dict.set(std::move(key), std::move(value));
}

kernel::Outcome run_on_cpu(Variant& variant, const Found& found, Word* words, std::span<Value> tensors) {
  const lowering::Region& region = variant.region;
  variant.job->weights.fill(words);
  if (!found.unfilled.empty()) {
    // Not for a kernel that is only being tried.
    if (!guards_hold(*region.program, {words, static_cast<size_t>(region.word_count)}))
      return {kernel::Status::Mismatch};
    fill_grown(variant.inputs, found, words);
  }
  Run run(region.outputs, {variant, found, words}, tensors);
  if (variant.draws && !run.generator.emplace().is_held()) return {kernel::Status::Mismatch};
  kernel::Outcome outcome;
  const auto call = [&] { outcome = kernel::Outcome::of(variant.job->kernel(words, &run)); };
  // The last run says whether this one will want threads. If it is wrong, each large step wakes them for
  // itself.
  if (variant.shared_work.get() >= kGrainsToWakeThreads && run.threads() > 1) {
    run.with_team(call);
  } else {
    call();
  }
  if (outcome.status != kernel::Status::Mismatch) {
    variant.shared_work.set(run.shared_work);
    variant.pool_entries.set(run.pool_entries);
  }
  if (run.interrupt) std::rethrow_exception(run.interrupt);
  if (outcome.status == kernel::Status::Done && run.generator) run.generator->commit();
  return outcome;
}

}  // namespace

kernel::Outcome launch(Variant& variant, const Found& found, Word* words, Frame& frame,
                       c10::function_ref<void(std::span<const Value>)> record) {
  const lowering::Region& region = variant.region;
  const Outputs& outputs = region.outputs;
  c10::SmallVector<Value, 4> new_tensors(outputs.tensors.size());
  const std::span<Value> tensors(new_tensors.data(), new_tensors.size());
  const kernel::Outcome outcome = variant.is_on_gpu() ? variant.job->gpu_kernel->run(words, outputs, tensors)
                                                      : run_on_cpu(variant, found, words, tensors);
  if (outcome.status != kernel::Status::Done) return outcome;

  for (size_t i = 0; i < region.inputs.size(); ++i) {
    if (region.inputs[i].is_changed && region.inputs[i].kind == Kind::Tensor)
      found[i]->as_tensor().set_requires_grad(true);
    if (!region.inputs[i].written) continue;
    c10::TensorImpl& tensor = *found[i]->as_tensor().unsafeGetTensorImpl();
    if (region.inputs[i].is_written_unseen) {
      note_hidden_write(found[i]->as_tensor());
    } else if (!tensor.is_inference()) {
      tensor.bump_version();
    }
  }
  c10::SmallVector<Value, 8> made;
  for (const Recipe& recipe : outputs.recipes)
    made.push_back(make_value(recipe, variant.constants[made.size()], {made.data(), made.size()}, tensors,
                              found, words));
  if (!outputs.recorded.empty()) record({made.data(), made.size()});
  for (size_t i = 0; i < outputs.results.size(); ++i)
    frame.registers[variant.result_registers[i]] = made[outputs.results[i]];
  for (const auto& [index, recipe] : outputs.slots) frame.state[index] = made[recipe];
  for (const auto& [given, entries] : outputs.dicts) refill(made[given].as_dict(), made[entries].as_dict());
  return outcome;
}

}  // namespace rushlight::runtime::jit
