// Keeps Python's objects and their values in step around a call out of compiled code.

#include <algorithm>

#include "bindings/values.h"

namespace rushlight::bindings {
namespace {

using runtime::Kind;
using runtime::Value;

Value empty_like(const Value& container) {
  if (container.is(Kind::List)) return Value::of_list({});
  if (container.is(Kind::Object)) return Value::of_object(c10::make_intrusive<runtime::Object>());
  auto dict = c10::make_intrusive<runtime::Dict>();
  return container.is(Kind::Set) ? Value::of_set(std::move(dict)) : Value::of_dict(std::move(dict));
}

void swap_contents(const Value& a, const Value& b) {
  if (a.is(Kind::List)) return a.as_sequence().items.swap(b.as_sequence().items);
  if (a.is(Kind::Object)) return a.as_object().fields.swap(b.as_object().fields);
  a.as_dict().swap_contents(b.as_dict());
}

}  // namespace

Converter::Crossing::Crossing(Converter& converter) : converter_(converter) {
  converter.open_ = true;
  converter.crossed_ = true;
  if (!converter.memo_) converter.memo_.emplace();
  converter.forget_unshared();
  if (converter.caller_ != nullptr) converter.caller_->publish();
  converter.write_back();
}

void Converter::Crossing::finish() {
  converter_.read_back_changes();
  if (converter_.caller_ != nullptr) converter_.caller_->refresh();
}

void Converter::read_back_changes() {
  // By index, since converting a new item adds a pair.
  for (size_t index = 0; index < memo_->pairs.size(); ++index) {
    if (!memo_->pairs[index].agreed) continue;
    const Value fresh = empty_like(memo_->pairs[index].value);
    fill_value(fresh, py::object(memo_->pairs[index].object));
    std::vector<Value> content = content_of(fresh);
    Pair& pair = memo_->pairs[index];
    if (std::ranges::equal(content, *pair.agreed, &Value::same_as)) continue;
    swap_contents(pair.value, fresh);
    pair.agreed = std::move(content);
  }
}

/// Otherwise a loop that passes a new list on each turn would compare them all on each turn.
void Converter::forget_unshared() {
  std::vector<Pair> pairs = std::exchange(*memo_, {}).pairs;
  for (Pair& pair : pairs) {
    // A container comes before its items, so letting go of it here frees them to go too.
    const Pair taken = std::move(pair);
    if (taken.object.ref_count() > 1) memo_->pairs[remember(taken.object, taken.value)].agreed = taken.agreed;
  }
}

py::object Converter::function_cache() {
  return caller_ != nullptr ? caller_->function_cache()
                            : py::module_::import("rushlight._api.function_values").attr("Cache")(py::none());
}

}  // namespace rushlight::bindings
