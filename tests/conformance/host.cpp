// For each folder that is named: loads model.rush, makes the calls in calls.json in order, and writes what
// they did to outcomes.json. test_from_cpp.py has the other half of the JSON spelling.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <rushlight/rushlight.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <span>

namespace {

using Json = nlohmann::json;

c10::ScalarType dtype_named(const std::string& name) { return c10::getStringToDtypeMap().at(name); }

/// The values that arguments share, by the number that Python gave them.
using Shared = std::map<std::string, c10::IValue>;

c10::IValue decode(const Json& json, Shared& shared);

at::Tensor decode_tensor(const Json& json, Shared& shared) {
  c10::IValue& storage = shared[json.at("storage")];
  if (storage.isNone()) {
    const std::vector<uint8_t> bytes = json.at("bytes");
    storage = at::empty({std::ssize(bytes)}, at::kByte);
    std::ranges::copy(bytes, storage.toTensor().data_ptr<uint8_t>());
  }
  const std::vector<int64_t> sizes = json.at("sizes");
  const std::vector<int64_t> strides = json.at("strides");
  return at::empty({0}, dtype_named(json.at("dtype")))
      .set_(storage.toTensor().storage(), json.at("offset"), sizes, strides);
}

c10::IValue decode_new(const Json& json, Shared& shared) {
  const std::string kind = json.at("kind");
  if (kind == "tensor") return decode_tensor(json, shared);
  if (kind == "dtype") return dtype_named(json.at("name"));
  if (kind == "float") return std::bit_cast<double>(json.at("bits").get<int64_t>());
  std::vector<c10::IValue> items;
  for (const Json& item : json.at("items")) items.push_back(decode(item, shared));
  if (kind == "tuple") return c10::ivalue::Tuple::create(std::move(items));
  if (kind == "list") {
    c10::impl::GenericList list(c10::AnyType::get());
    for (const c10::IValue& item : items) list.push_back(item);
    return list;
  }
  c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
  for (size_t index = 0; index < items.size(); index += 2) dict.insert(items[index], items[index + 1]);
  return dict;
}

c10::IValue decode(const Json& json, Shared& shared) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number()) return json.get<int64_t>();
  if (json.is_string()) return json.get<std::string>();
  if (!shared.contains(json.at("id"))) shared[json["id"]] = decode_new(json, shared);
  return shared[json["id"]];
}

Json encode(const c10::IValue& value) {
  if (value.isNone()) return nullptr;
  if (value.isBool()) return value.toBool();
  if (value.isInt()) return value.toInt();
  if (value.isString()) return value.toStringRef();
  if (value.isDouble()) return {{"kind", "float"}, {"bits", std::bit_cast<int64_t>(value.toDouble())}};
  if (value.isTensor()) {
    const at::Tensor dense = value.toTensor().resolve_conj().resolve_neg().contiguous();
    const std::span bytes(static_cast<const uint8_t*>(dense.const_data_ptr()), dense.nbytes());
    return {{"kind", "tensor"},
            {"dtype", c10::getDtypeNames(dense.scalar_type()).first},
            {"sizes", dense.sizes().vec()},
            {"bytes", std::vector(bytes.begin(), bytes.end())}};
  }
  Json items = Json::array();
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict())
      items.insert(items.end(), {encode(entry.key()), encode(entry.value())});
    return {{"kind", "dict"}, {"items", items}};
  }
  for (const c10::IValue& item :
       value.isTuple() ? value.toTupleRef().elements().asArrayRef() : value.toListRef())
    items.push_back(encode(item));
  return {{"kind", value.isTuple() ? "tuple" : "list"}, {"items", items}};
}

Json run_calls(const std::filesystem::path& folder) {
  const rushlight::Module module = rushlight::load((folder / "model.rush").string());
  Json outcomes = Json::array();
  Shared shared;
  for (const Json& call : Json::parse(std::ifstream(folder / "calls.json"))) {
    const c10::IValue arguments = decode(call, shared);
    at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(1);
    Json outcome;
    try {
      outcome["result"] = encode(module.forward(arguments.toTupleRef().elements().vec()));
    } catch (const rushlight::ProgramError& error) {
      outcome = {{"raised", error.type()}, {"message", error.what()}};
    }
    outcome["arguments"] = encode(arguments);
    outcomes.push_back(outcome);
  }
  return outcomes;
}

}  // namespace

int main(int argc, char** argv) {
  for (const std::filesystem::path folder : std::span(argv, argc).subspan(1)) {
    Json report;
    try {
      report["calls"] = run_calls(folder);
    } catch (const std::exception& error) {
      report["failure"] = error.what();
    }
    std::ofstream(folder / "outcomes.json") << report;
  }
}
