#include "jit/steady_slots.h"

#include <algorithm>

#include "values/weight.h"

namespace rushlight::runtime::jit {
namespace {

/// In elements.
constexpr size_t kSmall = 512;
constexpr size_t kLargest = size_t{1} << 23;

size_t length_of(const at::Tensor& tensor) {
  int64_t count = 1;
  for (int64_t d = 0; d < tensor.dim(); ++d) count += (tensor.size(d) - 1) * tensor.stride(d);
  return count * tensor.itemsize();
}

/// From samples all over it. -0.0 differs from 0.0 only in its last byte.
bool seems_mostly_zero(std::string_view memory, size_t element_bytes) {
  constexpr size_t kSamples = 128;
  constexpr size_t kPrime = 1'000'003;
  size_t zeros = 0;
  for (size_t i = 0; i < kSamples; ++i) {
    const std::string_view element =
        memory.substr(i * kPrime % (memory.size() / element_bytes) * element_bytes, element_bytes);
    zeros += element.find_first_not_of('\0') >= element_bytes - 1 && (element.back() & 0x7f) == 0 ? 1 : 0;
  }
  return 2 * zeros >= kSamples;
}

}  // namespace

SlotChanges SlotChanges::expected_in(const ir::Module& module) {
  std::set<int> stored;
  for (const ir::Function& function : module.functions) {
    ir::walk(*function.body, [&](const ir::Node& node) {
      if (node.op == ir::Op::Store) stored.insert(static_cast<int>(node.get("slot").integer));
    });
  }
  return {stored, stored};
}

std::shared_ptr<const std::string> copy_memory(const Value& tensor) {
  const at::Tensor& given = tensor.as_tensor();
  const size_t length = length_of(given);
  if (length > kLargest * given.itemsize()) return nullptr;
  Weight* weight = Weight::of(*given.unsafeGetTensorImpl());
  const c10::Storage storage = weight != nullptr ? weight->pin() : given.storage();
  const std::string_view memory(
      static_cast<const char*>(storage.data()) + given.storage_offset() * given.itemsize(), length);
  if (length > kSmall * given.itemsize() && !seems_mostly_zero(memory, given.itemsize())) return nullptr;
  return std::make_shared<const std::string>(memory);
}

bool has_memory(const Value& tensor, const std::string& copy) {
  const at::Tensor given = readable(tensor.as_tensor());
  return std::string_view(static_cast<const char*>(given.const_data_ptr()), length_of(given)) == copy;
}

}  // namespace rushlight::runtime::jit
