#include "lowering/tracing/saving.h"

#include <algorithm>

#include "operators/table.h"

namespace rushlight::lowering {

namespace {

using operators::Saves;

int64_t count_tracked(const Tracer& tracer) {
  return std::ranges::count_if(tracer.reads, [](const auto& read) { return read.second->is_tracked(); });
}

void save(Tracer& tracer, int storage) {
  tracer.saved.insert(tracer.storages[storage].roots.begin(), tracer.storages[storage].roots.end());
}

}  // namespace

void note_also_saved(Tracer& tracer, const Tensor& tensor) {
  if (count_tracked(tracer) > 0) save(tracer, tensor.storage);
}

void note_saved(Tracer& tracer, std::string_view name, const Operand& result) {
  const int64_t tracked = count_tracked(tracer);
  if (tracked == 0) return;
  const bool is_subscript = name == "getitem" || name == "setitem";
  const Saves saves = is_subscript ? Saves::NoFloats : operators::row_of(name).saves;
  const bool spares_inputs = saves == Saves::NoFloats || saves == Saves::Result;
  for (const auto& [storage, value] : tracer.reads) {
    const bool only_for_others =
        saves == Saves::Others || (saves == Saves::OthersAndDivisor && storage == tracer.reads.front().first);
    const bool alone = only_for_others && tracked == 1 && value->is_tracked();
    if (!is_float(value->element) || !(spares_inputs || alone)) save(tracer, storage);
  }
  if (saves != Saves::Result && saves != Saves::InputsAndResult) return;
  if (result.tensor) save(tracer, result.tensor->storage);
  for (const Operand& item : result.items) {
    if (item.tensor) save(tracer, item.tensor->storage);
  }
}

}  // namespace rushlight::lowering
