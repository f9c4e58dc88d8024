#include "archive/archive.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>

#include "archive/limits.h"
#include "archive/operator_table.h"
#include "archive/state_table.h"
#include "ir/spelling.h"
#include "ir/text.h"
#include "ir/verifier.h"

namespace rushlight::archive {
namespace {

constexpr const char* kProgram = "rushlight.program";
constexpr const char* kManifest = "rushlight.manifest";
/// By Attribute::Role.
constexpr std::array<std::string_view, 5> kRoleNames = {"parameter", "buffer", "transient_buffer", "plain",
                                                        "folded"};

Json encode_modules(const Model& model) {
  Json modules = Json::array();
  for (const Submodule& module : model.modules) {
    Json attributes = Json::array();
    for (const auto& [name, role, value] : module.attributes)
      attributes.push_back(Json::array({name, kRoleNames[static_cast<int>(role)], value}));
    Json children = Json::array();
    for (const auto& [name, index] : module.children) children.push_back(Json::array({name, index}));
    modules.push_back({{"class", module.class_name},
                       {"attributes", std::move(attributes)},
                       {"children", std::move(children)}});
  }
  return modules;
}

std::vector<Submodule> decode_modules(const Json& entries, const std::vector<runtime::Value>& state) {
  std::vector<Submodule> modules;
  for (const Json& entry : items_of(entries)) {
    Submodule& module = modules.emplace_back(Submodule{.class_name = entry.at("class")});
    for (const Json& fields : items_of(entry.at("attributes"))) {
      const auto* role = std::ranges::find(kRoleNames, fields.at(1).get<std::string>());
      if (role == kRoleNames.end()) damaged("an attribute has the unknown role " + fields[1].dump());
      const Attribute attribute{fields.at(0), static_cast<Attribute::Role>(role - kRoleNames.begin()),
                                index_below(fields.at(2), state.size(), "an attribute's value")};
      if (attribute.role < Attribute::Role::Plain &&
          !state[attribute.value].is(ir::Kind::Tensor | ir::Kind::None))
        damaged(ir::quote(attribute.name) + " is not a tensor");
      module.attributes.push_back(attribute);
    }
    for (const Json& fields : items_of(entry.at("children")))
      module.children.emplace_back(fields.at(0), index_below(fields.at(1), entries.size(), "a submodule"));
  }
  if (modules.empty()) damaged("it has no root module");
  check_module_tree(modules);
  return modules;
}

Model decode(const Bytes& file, std::optional<c10::Device> device) {
  Container container = read_container(file.view());
  const std::shared_ptr<const ir::Module> module = ir::parse(container.texts[kProgram]);
  check_definitions(*module);
  ir::verify(*module);
  const Json manifest = parse_json(container.texts[kManifest]);
  check_operators(*module, manifest.at("schemas"));

  Model model;
  for (const auto& [name, blob] : manifest.at("extra_files").items())
    model.extra_files[name] = container.blobs.at(blob).bytes;
  model.state = decode_state(*module, manifest, container, file, device);
  model.modules = decode_modules(manifest.at("modules"), model.state);
  model.assumptions = manifest.at("assumptions");
  if (manifest.contains("example")) model.example = manifest["example"].dump();
  if (manifest.contains("omitted_methods")) manifest["omitted_methods"].get_to(model.omitted_methods);
  model.program = std::make_shared<runtime::Program>(module);
  adopt_weights(model);
  return model;
}

/// Whatever is wrong with the content becomes an ArchiveError that names `subject`.
Model loading(const std::string& subject, const std::function<Model()>& action) {
  const auto failure = [&](const std::string& problem) {
    return ArchiveError("cannot load " + subject + ": " + problem);
  };
  try {
    return action();
  } catch (const ArchiveError& error) {
    throw failure(error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::filesystem::filesystem_error&) {
    throw;
  } catch (const ir::ParseError& error) {
    throw failure("its program does not parse: " + std::string(error.what()));
  } catch (const ir::VerifyError& error) {
    throw failure("its program is ill-formed: " + std::string(error.what()));
  } catch (const c10::Error& error) {
    throw failure("the file is damaged: " + ir::printable(error.what_without_backtrace()));
  } catch (const std::exception& error) {
    throw failure("the file is damaged: " + ir::printable(error.what()));
  }
}

/// No file is written that could not be read.
void check_limits(const Model& model, std::string_view program) {
  try {
    check_module_tree(model.modules);
    check_definitions(*ir::parse(program));
  } catch (const std::runtime_error& error) {
    throw ArchiveError(std::string("cannot save the model: ") + error.what());
  }
}

}  // namespace

void write(const Model& model, const Sink& sink) {
  const ir::Module& module = model.program->source();
  Container container{.version = version_for(module), .texts = {{kProgram, ir::print(module)}}};
  check_limits(model, container.texts[kProgram]);
  Json manifest = {{"schemas", operator_schemas(module)},
                   {"modules", encode_modules(model)},
                   {"assumptions", model.assumptions},
                   {"extra_files", Json::object()}};
  if (!model.example.empty()) manifest["example"] = parse_json(model.example);
  if (!model.omitted_methods.empty()) manifest["omitted_methods"] = model.omitted_methods;
  for (const auto& [name, content] : model.extra_files) {
    manifest["extra_files"][name] = "extra/" + name;
    container.blobs["extra/" + name] = {.shape = {std::ssize(content)}, .bytes = content};
  }
  const std::vector<runtime::Value> storages = encode_state(model, manifest, container);
  try {
    container.texts[kManifest] = manifest.dump();
  } catch (const Json::type_error&) {
    throw ArchiveError("cannot save: the name of an attribute or extra file is not UTF-8");
  }
  write_container(container, sink);
}

void save(const Model& model, const std::filesystem::path& path) {
  replace_file(path, [&](const Sink& sink) { write(model, sink); });
}

Model load(const std::filesystem::path& path, std::optional<c10::Device> device) {
  return loading(ir::printable(path.string()), [&] {
    // A large file of another kind is not read whole.
    if (const std::string ends = read_ends(path); !ends.empty()) require_our_kind(ends);
    return decode(read_file(path), device);
  });
}

Model load_mapped(const std::filesystem::path& path, std::optional<c10::Device> device) {
  return loading(ir::printable(path.string()), [&] { return decode(map_file(path), device); });
}

Model read(std::string_view bytes, std::optional<c10::Device> device) {
  return loading("the model", [&] { return decode(copy_bytes(bytes), device); });
}

}  // namespace rushlight::archive
