#include "jit/gpu/steps.h"

#include <c10/util/hash.h>

#include <limits>

#include "jit/gpu/products.h"

namespace rushlight::runtime::jit::gpu {

void Steps::add_launch(int kernel, Word blocks, int threads, std::span<const Word> arguments) {
  TORCH_CHECK(blocks <= std::numeric_limits<int32_t>::max(), "a kernel has more blocks than a grid may");
  words_.append({kernel, blocks, threads, std::ssize(arguments)});
  words_.append(arguments.begin(), arguments.end());
  ++size_;
}

void Steps::add_product(Product product) {
  words_.push_back(kProduct);
  products_.push_back(std::move(product));
  ++size_;
}

void Steps::clear() {
  words_.clear();
  products_.clear();
  size_ = 0;
}

void Steps::issue(const Target& target, Handle stream) const {
  const Driver& driver = target.driver();
  auto product = products_.begin();
  c10::SmallVector<void*, 32> parameters;
  for (const Word* next = words_.begin(); next != words_.end();) {
    const Word kernel = *next++;
    if (kernel == kProduct) {
      multiply(*product++, target.device);
      continue;
    }
    const auto blocks = static_cast<unsigned>(*next++);
    const auto threads = static_cast<unsigned>(*next++);
    parameters.resize(*next++);
    for (void*& parameter : parameters) parameter = const_cast<Word*>(next++);
    driver.check(driver.launch(target.module.kernels[kernel], blocks, 1, 1, threads, 1, 1, 0, stream,
                               parameters.data(), nullptr));
  }
}

size_t Steps::hash() const {
  size_t hash = 0;
  for (const Word word : words_) hash = c10::hash_combine(hash, word);
  for (const Product& product : products_)
    hash = c10::get_hash(hash, product.factors[0], product.factors[1], product.result);
  return hash;
}

}  // namespace rushlight::runtime::jit::gpu
