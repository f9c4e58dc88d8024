#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "archive/limits.h"
#include "archive/sparse.h"
#include "archive/state_table.h"
#include "archive/tensors.h"
#include "aten/generators.h"
#include "ir/spelling.h"
#include "ir/text.h"

namespace rushlight::archive {
namespace {

using runtime::Kind;
using runtime::Value;

/// Null for a dtype that not every safetensors reader knows.
const char* safetensors_name(c10::ScalarType dtype) {
  switch (dtype) {
    case at::kBool:
      return "BOOL";
    case at::kByte:
      return "U8";
    case at::kChar:
      return "I8";
    case at::kShort:
      return "I16";
    case at::kInt:
      return "I32";
    case at::kLong:
      return "I64";
    case at::kHalf:
      return "F16";
    case at::kBFloat16:
      return "BF16";
    case at::kFloat:
      return "F32";
    case at::kDouble:
      return "F64";
    default:
      return nullptr;
  }
}

/// The storage as other tools will see it: as `tensor` itself where that is all of it.
Blob describe_storage(const at::Tensor& tensor, std::string_view bytes) {
  const char* dtype = safetensors_name(tensor.scalar_type());
  if (dtype == nullptr || bytes.size() % tensor.element_size() != 0)
    return {.shape = {std::ssize(bytes)}, .bytes = bytes};
  if (tensor.is_contiguous() && tensor.nbytes() == bytes.size()) return {dtype, tensor.sizes().vec(), bytes};
  return {dtype, {std::ssize(bytes) / tensor.element_size()}, bytes};
}

class Encoder {
 public:
  Encoder(const Model& model, Container& container) : model_(model), container_(container) {}

  std::vector<Value> run(Json& manifest) {
    const std::vector<std::string> names = state_names(model_);
    const std::vector<Value> values = readable_state(model_);
    Json state = Json::array();
    for (size_t index = 0; index < names.size(); ++index) {
      name_ = names[index];
      state.push_back(encode(values[index]));
    }
    manifest["storages"] = std::move(storages_);
    manifest["classes"] = ir::print(further_classes_);
    manifest["values"] = std::move(values_);
    manifest["state"] = std::move(state);
    return std::move(held_);
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw ArchiveError("cannot save " + ir::quote(name_) + ": " + problem);
  }

  size_t encode(const Value& value) {
    const void* identity = value.is(Kind::Str | Kind::Complex) ? nullptr : value.identity();
    if (const auto found = indices_.find(identity); found != indices_.end()) return found->second;
    if (!open_.insert(identity).second) refuse("it contains itself");
    if (open_.size() > ir::kNestingLimit) refuse("it nests too deep");
    Json entry = describe(value);
    open_.erase(identity);
    if (identity != nullptr) indices_[identity] = values_.size();
    auto parts = entry.contains("items") ? entry["items"].get<std::vector<size_t>>() : std::vector<size_t>();
    if (entry.contains("attributes")) parts.push_back(entry["attributes"]);
    counter_.add(parts);
    values_.push_back(std::move(entry));
    return values_.size() - 1;
  }

  Json describe(const Value& value) {
    Json entry = {{"kind", ir::kind_name(value.kind())}};
    Json items = Json::array();
    runtime::ClassRef type;
    switch (value.kind()) {
      case Kind::Tensor:
        return describe(value.as_tensor());
      case Kind::Tuple:
      case Kind::List:
      case Kind::Slice:
        type = value.as_sequence().type;
        if (value.as_sequence().max_length >= 0) entry["max_length"] = value.as_sequence().max_length;
        for (const Value& item : value.as_sequence().items) items.push_back(encode(item));
        break;
      case Kind::Dict:
      case Kind::Set:
        type = value.as_dict().type;
        for (const auto& [key, item] : value.as_dict().items()) {
          items.push_back(encode(key));
          if (value.kind() == Kind::Dict) items.push_back(encode(item));
        }
        break;
      case Kind::Object:
        if (runtime::generator_in(value) != nullptr) return describe_generator(value);
        type = value.as_object().type;
        entry["fields"] = Json::array();
        for (const auto& [name, field] : value.as_object().fields) {
          entry["fields"].push_back(name);
          items.push_back(encode(field));
        }
        break;
      default:
        if (const auto literal = runtime::to_literal(value)) return literal->str();
        refuse("it holds a " + std::string(ir::kind_name(value.kind())) + ", which a file cannot hold");
    }
    if (const Value* attributes = runtime::attributes_in(value);
        attributes != nullptr && attributes->is(Kind::Object))
      entry["attributes"] = encode(*attributes);
    if (type) {
      entry["class"] = type->name;
      if (!model_.program->source().find_class(type->name) && !further_classes_.find_class(type->name))
        further_classes_.classes.push_back(type);
    }
    entry["items"] = std::move(items);
    return entry;
  }

  Json describe(const at::Tensor& tensor) {
    if (tensor.is_meta()) refuse("it is on the meta device, and has no data");
    if (is_sparse(tensor)) return describe_sparse(tensor);
    if (!is_plain(tensor))
      refuse("it is a quantized, nested or subclassed tensor, and a file holds only strided and sparse ones");
    Json entry = {
        {"kind", "Tensor"},
        {"storage", storage_of(tensor)},
        {"dtype", runtime::to_literal(Value::of_dtype(tensor.scalar_type())).value_or(ir::Literal()).text},
        {"sizes", tensor.sizes().vec()},
        {"strides", tensor.strides().vec()},
        {"offset", tensor.storage_offset()}};
    if (tensor.requires_grad() && tensor.is_leaf()) entry["requires_grad"] = true;
    if (tensor.is_conj()) entry["conjugate"] = true;
    if (tensor.is_neg()) entry["negative"] = true;
    return entry;
  }

  /// For a value that is made only to be saved. It is kept, so that no other takes its address.
  size_t encode_part(const Value& part) {
    held_.push_back(part);
    return encode(part);
  }

  Json describe_sparse(const at::Tensor& tensor) {
    Json items = Json::array();
    for (const at::Tensor& part : parts_of_sparse(tensor))
      items.push_back(encode_part(Value::of_tensor(part)));
    Json entry = {
        {"kind", "sparse"},
        {"layout", runtime::to_literal(Value::of_layout(tensor.layout())).value_or(ir::Literal()).text},
        {"sizes", tensor.sizes().vec()},
        {"items", std::move(items)}};
    if (tensor.is_sparse() && tensor.is_coalesced()) entry["coalesced"] = true;
    if (tensor.requires_grad() && tensor.is_leaf()) entry["requires_grad"] = true;
    return entry;
  }

  Json describe_generator(const Value& value) {
    const at::Generator& generator = *runtime::generator_in(value);
    Json items = Json::array();
    if (!runtime::is_default_generator(generator))
      items.push_back(encode_part(runtime::generator_state(value)));
    return {{"kind", "generator"}, {"device", generator.device().str()}, {"items", std::move(items)}};
  }

  size_t storage_of(const at::Tensor& tensor) {
    const auto [found, fresh] =
        storage_indices_.try_emplace(tensor.storage().unsafeGetStorageImpl(), storages_.size());
    if (!fresh) return found->second;
    const at::Tensor bytes = bytes_of(tensor.storage()).cpu();
    held_.push_back(Value::of_tensor(bytes));
    std::string name = name_;
    if (name == "__metadata__" || container_.blobs.contains(name))
      name += "#" + std::to_string(storages_.size());
    while (container_.blobs.contains(name)) name += "#";
    container_.blobs[name] =
        describe_storage(tensor, {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()});
    storages_.push_back({{"tensor", name}, {"device", tensor.device().str()}});
    return found->second;
  }

  const Model& model_;
  Container& container_;
  ValueCounter counter_;
  /// That of the value of the state that is being encoded.
  std::string name_;
  Json values_ = Json::array();
  Json storages_ = Json::array();
  ir::Module further_classes_;
  std::unordered_map<const void*, size_t> indices_;
  std::unordered_map<const c10::StorageImpl*, size_t> storage_indices_;
  std::unordered_set<const void*> open_;
  std::vector<Value> held_;
};

}  // namespace

std::vector<Value> encode_state(const Model& model, Json& manifest, Container& container) {
  return Encoder(model, container).run(manifest);
}

}  // namespace rushlight::archive
