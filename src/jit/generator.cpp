#include "jit/generator.h"

#define AT_PER_OPERATOR_HEADERS
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "lowering/tracing/generator_layout.h"

namespace rushlight::runtime::jit {
namespace {

using namespace lowering::generator_layout;

std::atomic<bool> contended = false;

at::CPUGeneratorImpl& default_generator() {
  return *at::detail::getDefaultCPUGenerator().get<at::CPUGeneratorImpl>();
}

at::Tensor new_row(int64_t length, c10::ScalarType dtype) {
  const c10::InferenceMode outside(false);
  return at::detail::empty_generic({length}, c10::GetCPUAllocator(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU), dtype, std::nullopt);
}

int64_t* copied_words() { return generator_copy().as_tensor().mutable_data_ptr<int64_t>(); }

void read(at::CPUGeneratorImpl& generator, int64_t* words) {
  const at::mt19937_data_pod data = generator.engine().data();
  std::fill(std::ranges::copy(data.state_, words).out, words + kLength, 0);
  // The engine counts down to 1 the words that it has left.
  words[kPlace] = kWords + 1 - data.left_;
  if (const std::optional<double> spare = generator.next_double_normal_sample()) {
    const double scaled = *spare * kHighScale;
    words[kHasSpare] = 1;
    words[kSpareHigh] = std::llrint(std::trunc(scaled));
    words[kSpareLow] = std::llrint((scaled - std::trunc(scaled)) * kLowScale);
  }
}

void write(at::CPUGeneratorImpl& generator, const int64_t* words) {
  at::mt19937 engine = generator.engine();
  at::mt19937_data_pod data = engine.data();
  const int left = static_cast<int>(kWords + 1 - words[kPlace]);
  // One that has only been seeded has another `next_`, which `get_state` shows.
  if (left != data.left_ || !std::equal(data.state_.begin(), data.state_.end(), words)) {
    std::copy_n(words, kWords, data.state_.begin());
    data.left_ = left;
    data.next_ = static_cast<uint32_t>(words[kPlace]);
    engine.set_data(data);
    generator.set_engine(engine);
  }
  const double spare =
      (static_cast<double>(words[kSpareHigh]) + static_cast<double>(words[kSpareLow]) / kLowScale) /
      kHighScale;
  generator.set_next_double_normal_sample(words[kHasSpare] != 0 ? std::optional(spare) : std::nullopt);
}

bool measure_use_of_mkl() {
  constexpr int kCount = 4;
  const at::Generator generator = at::detail::createCPUGenerator();
  const at::Tensor row = new_row(kCount, at::kFloat);
  row.bernoulli_(0.5, generator);
  row.exponential_(1, generator);
  // Otherwise each element takes two words, each time.
  return tensor_for(generator).as_tensor().const_data_ptr<int64_t>()[kPlace] != 4 * kCount;
}

}  // namespace

Value tensor_for(const at::Generator& generator) {
  auto& cpu = *at::check_generator<at::CPUGeneratorImpl>(generator);
  const at::Tensor words = new_row(kLength, at::kLong);
  const std::scoped_lock lock(cpu.mutex_);
  read(cpu, words.mutable_data_ptr<int64_t>());
  return Value::of_tensor(words);
}

const Value& generator_copy() {
  thread_local const Value copy = Value::of_tensor(new_row(kLength, at::kLong));
  return copy;
}

bool is_generator_contended() { return contended.load(std::memory_order_relaxed); }

bool draws_through_mkl() {
  static const bool kUsesMkl = measure_use_of_mkl();
  return kUsesMkl;
}

HeldGenerator::HeldGenerator() : lock_(default_generator().mutex_, std::try_to_lock) {
  if (is_held()) {
    read(default_generator(), copied_words());
  } else {
    contended = true;
  }
}

bool HeldGenerator::lend(c10::function_ref<void()> action) {
  // The kernel writes the copy only at its end, but `action` may run another that does.
  std::array<int64_t, kLength> before;
  std::copy_n(copied_words(), kLength, before.begin());
  lock_.unlock();
  action();
  lock_.lock();
  read(default_generator(), copied_words());
  if (std::equal(before.begin(), before.end(), copied_words())) return true;
  contended = true;
  return false;
}

void HeldGenerator::commit() {
  write(default_generator(), copied_words());
  lock_.unlock();
}

}  // namespace rushlight::runtime::jit
