#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "rushlight/errors.h"

// Runs `.rush` files with no Python. The names are those that TorchScript's hosts know.
//
//   auto cell = rushlight::load("cell.rush");
//   auto out = cell.forward({x, h});

namespace rushlight {

using ExtraFilesMap = std::unordered_map<std::string, std::string>;
using Kwargs = std::unordered_map<std::string, c10::IValue>;

template <class T>
struct Named {
  std::string name;
  T value;
};

/// The program raised. `what()` has the message and the Python lines that led to it.
class ProgramError : public std::runtime_error {
 public:
  ProgramError(std::string type, const std::string& what)
      : std::runtime_error(what), type_(std::move(type)) {}

  /// The nearest of Python's built-in classes, such as "ValueError".
  const std::string& type() const { return type_; }

 private:
  std::string type_;
};

class Method;

/// A handle on a loaded module or one of its submodules. Copies share its state; `clone` does not.
///
/// Many threads may call one module. Calls that can rebind state or change a container in it take turns.
/// Nothing else may run while `setattr`, `train` or `eval` does.
class Module {
 public:
  /// What the program does to a tensor, list or dict among the arguments, the caller sees.
  c10::IValue forward(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs = {}) const;
  template <class... Arguments>
  c10::IValue run_method(const std::string& name, Arguments&&... arguments) const;

  /// Only the root has methods. `get_method` throws std::invalid_argument for a name that it lacks.
  std::optional<Method> find_method(const std::string& name) const;
  Method get_method(const std::string& name) const;
  std::vector<Method> get_methods() const;

  /// A name may be dotted: "mix.weight". A tensor is shared with the module, and a container is a copy.
  /// These throw std::invalid_argument for an unknown name, and `setattr` for an attribute that was fixed
  /// into the code or a value of a kind that the code does not take.
  bool hasattr(const std::string& name) const;
  c10::IValue attr(const std::string& name) const;
  void setattr(const std::string& name, const c10::IValue& value);

  /// A tensor that has several names is listed once.
  std::vector<Named<at::Tensor>> named_parameters(bool recurse = true) const;
  std::vector<Named<at::Tensor>> named_buffers(bool recurse = true) const;
  std::vector<Named<c10::IValue>> named_attributes(bool recurse = true) const;
  std::vector<Named<Module>> named_children() const;
  std::vector<at::Tensor> parameters(bool recurse = true) const;
  std::vector<at::Tensor> buffers(bool recurse = true) const;
  /// The name of the Python class that it was.
  const std::string& class_name() const;

  void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const;

  /// These act on the whole model that this module is part of.
  Module clone() const;
  void save(const std::string& path, const ExtraFilesMap& extra_files = {}) const;
  void save(std::ostream& stream, const ExtraFilesMap& extra_files = {}) const;

 private:
  friend class Method;
  friend struct ModuleAccess;
  struct Shared;

  Module(std::shared_ptr<Shared> shared, size_t index) : shared_(std::move(shared)), index_(index) {}

  std::shared_ptr<Shared> shared_;
  size_t index_;
};

/// An entry point of a module, which it keeps alive.
class Method {
 public:
  struct Parameter {
    std::string name;
    /// The kinds that it takes: "Tensor", "None|Tensor", "Any".
    std::string type;
    bool has_default = false;
  };

  const std::string& name() const;
  std::vector<Parameter> parameters() const;
  c10::IValue operator()(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs = {}) const;

 private:
  friend class Module;

  Method(Module owner, size_t index) : owner_(std::move(owner)), index_(index) {}

  Module owner_;
  size_t index_;
};

template <class... Arguments>
c10::IValue Module::run_method(const std::string& name, Arguments&&... arguments) const {
  return get_method(name)(std::vector<c10::IValue>{c10::IValue(std::forward<Arguments>(arguments))...});
}

/// Tensors go to `device`, or else to where they were when saved. Throws an ArchiveError for a file that is
/// damaged or foreign, and a std::filesystem::filesystem_error for one that cannot be read.
Module load(const std::string& path, std::optional<c10::Device> device = std::nullopt);
Module load(std::istream& stream, std::optional<c10::Device> device = std::nullopt);

/// These also fill `extra_files` with the files that it names, or with all of them if it is empty.
Module load(const std::string& path, std::optional<c10::Device> device, ExtraFilesMap& extra_files);
Module load(std::istream& stream, std::optional<c10::Device> device, ExtraFilesMap& extra_files);

/// A snapshot of a model in eval mode, in which weights are constants unless `preserved_attrs` names them.
Module freeze(const Module& module, const std::vector<std::string>& preserved_attrs = {});

/// Takes an opaque node's inputs: its arguments, then its parameters, then its buffers. A container is a
/// copy.
using Override = std::function<c10::IValue(const std::vector<c10::IValue>& inputs, const Kwargs& attributes)>;

/// Runs `implementation` in place of each node `opaque::<name>`, in the whole model that `module` is part of.
/// An empty one brings their bodies back. `clone` and `freeze` keep it, and `save` does not. Throws
/// std::invalid_argument if there is no such node.
void override(Module& module, const std::string& name, Override implementation);

/// What the code assumes, what has run as machine code so far, and what stayed interpreted and why.
std::string explain(const Module& module);

}  // namespace rushlight
