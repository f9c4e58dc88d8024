#include <ATen/Context.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>

#include "archive/limits.h"
#include "archive/sparse.h"
#include "archive/state_table.h"
#include "archive/tensors.h"
#include "aten/generators.h"
#include "ir/spelling.h"
#include "ir/text.h"
#include "values/libraries.h"

namespace rushlight::archive {
namespace {

using runtime::Kind;
using runtime::Value;

/// Whether every element of the view lies among the first `capacity`.
bool fits(c10::IntArrayRef sizes, c10::IntArrayRef strides, int64_t offset, int64_t capacity) {
  const auto negative = [](int64_t number) { return number < 0; };
  if (sizes.size() != strides.size() || offset < 0 || std::ranges::any_of(sizes, negative) ||
      std::ranges::any_of(strides, negative))
    return false;
  if (std::ranges::count(sizes, 0) > 0) return true;
  int64_t last = offset;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(sizes[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(last, reach, &last))
      return false;
  }
  return last < capacity;
}

std::string first_line_of(const c10::Error& error) {
  const std::string_view text = error.what_without_backtrace();
  return ir::printable(std::string(text.substr(0, text.find('\n'))));
}

std::vector<at::Tensor> tensors_among(const std::vector<Value>& items) {
  std::vector<at::Tensor> tensors;
  for (const Value& item : items) {
    if (!item.is(Kind::Tensor)) damaged("a part of a sparse tensor or a generator is no tensor");
    tensors.push_back(item.as_tensor().detach());
  }
  return tensors;
}

Value sparse_tensor(const Json& entry, const std::vector<at::Tensor>& parts) {
  const c10::Layout layout =
      Value::of_literal({.kind = Kind::Layout, .text = entry.at("layout")}).as_layout();
  const std::vector<int64_t> sizes = entry.at("sizes");
  try {
    at::Tensor result = sparse_from_parts(layout, parts, sizes, entry.value("coalesced", false));
    if (entry.value("requires_grad", false)) result.set_requires_grad(true);
    return Value::of_tensor(std::move(result));
  } catch (const c10::Error& error) {
    damaged("a sparse tensor is malformed: " + first_line_of(error));
  }
}

/// It stays on its device wherever the tensors go, as it does when a module is moved.
Value generator(const Json& entry, const std::vector<at::Tensor>& state) {
  const std::string saved_on = entry.at("device");
  try {
    const c10::Device device(saved_on);
    runtime::load_backend(device.type());
    if (state.empty()) return runtime::of_generator(at::globalContext().defaultGenerator(device));
    at::Generator made = runtime::new_generator(device);
    if (!state[0].is_meta()) made.set_state(state[0].cpu());
    return runtime::of_generator(std::move(made));
  } catch (const c10::Error& error) {
    throw ArchiveError("its generator for " + ir::printable(saved_on) +
                       " cannot be restored: " + first_line_of(error));
  }
}

class Decoder {
 public:
  Decoder(const ir::Module& module, const Json& manifest)
      : module_(module), further_classes_(ir::parse(manifest.at("classes").get<std::string>())) {}

  void add_storage(const Bytes& content, const std::string& saved_on, std::optional<c10::Device> wanted) {
    c10::DataPtr pointer(
        content.data.get(), new Bytes(content), [](void* held) { delete static_cast<Bytes*>(held); },
        c10::kCPU);
    c10::Storage storage(c10::Storage::use_byte_size_t(), content.size, std::move(pointer),
                         c10::GetCPUAllocator(), true);
    try {
      // The name too may be unknown here, if a library gave it.
      const c10::Device device = wanted ? *wanted : c10::Device(saved_on);
      runtime::load_backend(device.type());
      storages_.push_back(device.is_cpu() ? storage : bytes_of(storage).to(device).storage());
    } catch (const c10::Error& error) {
      const std::string reason = first_line_of(error);
      if (wanted) throw ArchiveError("its tensors cannot be put on " + wanted->str() + ": " + reason);
      throw ArchiveError("it was saved on " + ir::printable(saved_on) +
                         ", which cannot be used here. Pass map_location=\"cpu\" or another device (in C++, "
                         "load's second argument; to rushlight-run, --device). Torch says: " +
                         reason);
    }
  }

  void add_value(const Json& entry) {
    std::vector<size_t> items;
    if (entry.contains("items")) {
      for (const Json& index : items_of(entry["items"]))
        items.push_back(index_below(index, values_.size(), "a reference to a value"));
    }
    const bool has_attributes = entry.contains("attributes");
    if (has_attributes)
      items.push_back(index_below(entry["attributes"], values_.size(), "a reference to a value"));
    counter_.add(items);
    values_.push_back(entry.is_string() ? Value::of_literal(ir::parse_literal(entry.get<std::string>()))
                                        : decode(entry));
    if (!has_attributes) return;
    Value* attributes = runtime::attributes_in(values_.back());
    if (attributes == nullptr || !values_[items.back()].is(Kind::Object))
      damaged("it has misplaced attributes");
    *attributes = values_[items.back()];
  }

  const Value& value(const Json& index) const {
    return values_[index_below(index, values_.size(), "a reference to a value")];
  }

 private:
  Value decode(const Json& entry) {
    const std::optional<Kind> kind =
        ir::Type::parse(entry.at("kind").get<std::string>()).value_or(ir::Type()).only_kind();
    if (kind == Kind::Tensor) return tensor(entry);
    std::vector<Value> items;
    for (const Json& index : items_of(entry.at("items"))) items.push_back(value(index));
    if (entry["kind"] == "sparse") return sparse_tensor(entry, tensors_among(items));
    if (entry["kind"] == "generator") return generator(entry, tensors_among(items));
    const runtime::ClassRef type = entry.contains("class") ? find_class(entry["class"]) : nullptr;
    if (kind == Kind::Tuple) return Value::of_tuple(std::move(items), type);
    if (kind == Kind::Slice && items.size() == 3) return Value::of_slice(items[0], items[1], items[2]);
    if (kind == Kind::List) {
      Value list = Value::of_list(std::move(items), type);
      list.as_sequence().max_length = entry.value("max_length", int64_t{-1});
      return list;
    }
    if (kind == Kind::Set || (kind == Kind::Dict && items.size() % 2 == 0)) {
      const auto dict = c10::make_intrusive<runtime::Dict>();
      dict->type = type;
      const bool pairs = kind == Kind::Dict;
      for (size_t index = 0; index < items.size(); index += pairs ? 2 : 1)
        dict->set(items[index], pairs ? items[index + 1] : Value());
      return pairs ? Value::of_dict(dict) : Value::of_set(dict);
    }
    if (kind == Kind::Object && type && items_of(entry.at("fields")).size() == items.size()) {
      const auto object = c10::make_intrusive<runtime::Object>();
      object->type = type;
      for (size_t index = 0; index < items.size(); ++index)
        object->fields.emplace_back(entry["fields"][index], items[index]);
      return Value::of_object(object);
    }
    damaged("it has a malformed value of kind " + entry["kind"].dump());
  }

  runtime::ClassRef find_class(const std::string& name) const {
    if (auto type = module_.find_class(name)) return type;
    if (auto type = further_classes_->find_class(name)) return type;
    damaged("it has no class " + ir::quote(name));
  }

  Value tensor(const Json& entry) const {
    const c10::Storage& storage =
        storages_[index_below(entry.at("storage"), storages_.size(), "a reference to a storage")];
    const c10::ScalarType dtype =
        Value::of_literal({.kind = Kind::Dtype, .text = entry.at("dtype")}).as_dtype();
    const std::vector<int64_t> sizes = entry.at("sizes");
    const std::vector<int64_t> strides = entry.at("strides");
    const int64_t offset = entry.at("offset");
    const size_t width = c10::elementSize(dtype);
    if (c10::isQIntType(dtype) ||
        !fits(sizes, strides, offset, static_cast<int64_t>(storage.nbytes() / width)))
      damaged("a view is out of the range of its storage");
    if (storage.nbytes() % width == 0 && storage.nbytes() > 0 &&
        reinterpret_cast<uintptr_t>(storage.data()) % width != 0)
      damaged("a storage is not aligned");
    at::Tensor result = view_of(storage, dtype, sizes, strides, offset);
    result._set_conj(entry.value("conjugate", false));
    result._set_neg(entry.value("negative", false));
    if (entry.value("requires_grad", false)) result.set_requires_grad(true);
    return Value::of_tensor(std::move(result));
  }

  const ir::Module& module_;
  std::unique_ptr<ir::Module> further_classes_;
  std::vector<c10::Storage> storages_;
  std::vector<Value> values_;
  ValueCounter counter_;
};

}  // namespace

std::vector<Value> decode_state(const ir::Module& module, const Json& manifest, const Container& container,
                                const Bytes& file, std::optional<c10::Device> device) {
  const c10::InferenceMode ordinary_tensors(false);
  Decoder decoder(module, manifest);
  // One for each entry, even if two storages name it. A weight that is cast or moved then frees its memory.
  std::map<std::string, Bytes> parts;
  for (const Json& storage : items_of(manifest.at("storages"))) {
    const std::string name = storage.at("tensor");
    Bytes& part = parts[name];
    if (part.data == nullptr) part = part_of(file, container.blobs.at(name).bytes);
    decoder.add_storage(part, storage.at("device"), device);
  }
  for (const Json& entry : items_of(manifest.at("values"))) decoder.add_value(entry);
  std::vector<Value> state;
  for (const Json& index : items_of(manifest.at("state"))) state.push_back(decoder.value(index));
  if (state.size() < module.slots.size()) damaged("some slots have no value");
  for (size_t index = 0; const ir::Slot& slot : module.slots) {
    if (const Value& value = state[index++]; !value.is(slot.type)) {
      damaged(ir::quote(slot.name) + " holds " + std::string(ir::kind_name(value.kind())) + " where " +
              slot.type.str() + " belongs");
    }
  }
  return state;
}

}  // namespace rushlight::archive
