#pragma once

#include <c10/util/SmallVector.h>

#include "codegen/gpu/device.h"
#include "jit/gpu/platform.h"

namespace rushlight::runtime::jit::gpu {

using codegen::gpu::Product;
using codegen::gpu::Word;

/// A module, with what it takes to launch its kernels.
struct Target {
  const Platform& platform;
  c10::Device device;
  Module module;

  const Driver& driver() const { return *platform.driver; }
};

/// Launches and products, in order, with all their addresses.
class Steps {
 public:
  void add_launch(int kernel, Word blocks, int threads, std::span<const Word> arguments);
  void add_product(Product product);
  void clear();

  int size() const { return size_; }
  const std::vector<Product>& products() const { return products_; }
  /// `stream` is the device's current one.
  void issue(const Target& target, Handle stream) const;

  /// Equal steps have equal hashes.
  size_t hash() const;
  bool operator==(const Steps&) const = default;

 private:
  static constexpr Word kProduct = -1;

  /// A launch is its kernel, its blocks, their threads, the count of its arguments, and those. A product is
  /// kProduct.
  c10::SmallVector<Word, 64> words_;
  std::vector<Product> products_;
  int size_ = 0;
};

}  // namespace rushlight::runtime::jit::gpu
