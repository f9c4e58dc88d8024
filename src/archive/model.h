#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "jit/program.h"

namespace rushlight::archive {

struct Attribute {
  enum class Role : uint8_t {
    Parameter,
    Buffer,
    /// A buffer that `state_dict` leaves out.
    TransientBuffer,
    Plain,
    /// Its value was fixed into the code, so it can be read and not set.
    Folded,
  };

  std::string name;
  Role role = Role::Plain;
  /// An index into Model::state.
  size_t value = 0;
};

/// What is left of an nn.Module.
struct Submodule {
  std::string class_name;
  std::vector<Attribute> attributes;
  /// Names, and indices into Model::modules. A module that is shared has several parents.
  std::vector<std::pair<std::string, size_t>> children;

  /// Null when absent.
  const Attribute* find(std::string_view name) const;
};

/// Everything that a file holds.
struct Model {
  std::shared_ptr<runtime::Program> program;
  /// A value for each slot, then those that only attributes name.
  std::vector<runtime::Value> state;
  /// The root first. A function has a root with nothing in it.
  std::vector<Submodule> modules;
  /// What the compiler relied on about Python objects, for `explain`.
  std::vector<std::string> assumptions;
  std::map<std::string, std::string> extra_files;
  /// The dtypes and shapes of the example's arguments, as JSON. Empty when there was none.
  std::string example;
  /// Why each method of a converted file that is no entry point is none, by the name that it would have.
  std::map<std::string, std::string> omitted_methods;
};

/// Lets the frozen tensors that nothing else in the model holds give their memory back once they are packed.
/// They then are handles, which values/weight.h describes. Call it before the model is shared.
void adopt_weights(const Model& model);
/// With ordinary tensors for the handles.
std::vector<runtime::Value> readable_state(const Model& model);

/// What a dotted path below a module names. A name may have dots of its own: a whole name wins, and then the
/// first child under which the rest is found.
std::optional<size_t> find_module(const Model& model, size_t module, std::string_view path);
const Attribute* find_attribute(const Model& model, size_t module, std::string_view path);

/// Each module under `root` once, parents first, with the prefix of its attributes' names: "", "layer1.0.".
std::vector<std::pair<std::string, size_t>> module_prefixes(const Model& model, size_t root = 0);

/// A name for each value of the state, for messages and for other tools that read the weights.
std::vector<std::string> state_names(const Model& model);

/// Why an attribute whose role is Folded cannot be set.
std::string folded_attribute_message(std::string_view name);

std::string omitted_method_message(std::string_view name, std::string_view reason);

}  // namespace rushlight::archive
