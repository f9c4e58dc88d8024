#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "aten/overloads.h"
#include "values/args.h"
#include "values/call_summary.h"

// The ways in which Python may call an operator, after torch/csrc/utils/python_arg_parser.cpp.

namespace rushlight::runtime {

/// A set of forms.
using Forms = uint32_t;
template <class... Each>
constexpr Forms forms(Each... each) {
  return ((Forms{1} << static_cast<int>(each)) | ... | 0);
}

/// The type of a parameter.
enum class Takes : uint8_t {
  Tensor,
  Scalar,
  Complex,
  Float,
  Int,
  Bool,
  Str,
  Dtype,
  Device,
  Layout,
  MemoryFormat,
  Ints,
  Floats,
  Bools,
  Scalars,
  Strs,
  Tensors,
  OptionalTensors,
  Function,
  Anything,
  Generator,
  /// A storage or stream: no value has such a kind.
  Nothing,
};

struct Parameter {
  std::string name;
  Takes takes = Takes::Anything;
  bool allows_none = false;
  /// A Tensor parameter that takes a Python number too.
  bool allows_number = false;
  /// The length of the list that one int stands for, or 0.
  int list_size = 0;
  std::optional<Value> default_value;
  /// For one of several results passed as `out=(a, b)`: its place in that tuple.
  int out_item = -1;
  bool is_out = false;
};

/// The dispatcher's side of an overload. See dispatch.cpp.
struct Kernel;

struct Signature {
  /// "aten::add" and "Tensor".
  std::string name;
  std::string overload;
  std::vector<Parameter> parameters;
  /// The parameters that can be passed by position, in Python's order.
  std::vector<int> positional;
  /// A factory, which also takes `requires_grad`.
  bool factory = false;
  /// Reached only by naming the overload.
  bool hidden = false;
  CallSummary summary;
  /// Either a kernel and its schema, or a function that takes one argument for each parameter.
  std::shared_ptr<const Kernel> kernel;
  std::string schema;
  Value (*run)(const Args&) = nullptr;
};

/// All that the IR says of a call beside its arguments.
struct Spelling {
  std::vector<std::string> keywords;
  bool method = false;
  std::optional<std::string> overload;
};

struct Binding {
  /// The arguments that supply one parameter: none for its default.
  struct Source {
    int first = 0;
    int count = 0;
    /// They are the items of the parameter's list.
    bool items = false;
  };

  const Signature* signature = nullptr;
  std::vector<Source> sources;
  /// The position of `requires_grad`, or -1.
  int requires_grad = -1;
};

/// Whether a call spelled so can reach `signature` at all.
bool reaches(const Spelling& spelling, const Signature& signature);

/// Empty unless each argument might fit. Where `lenient`, a tensor of any shape may stand for an int,
/// which the conversion then checks.
std::optional<Binding> match(const Signature& signature, const Spelling& spelling,
                             std::span<const Forms> arguments, bool lenient);

/// The first of `signatures` that takes these arguments.
std::optional<Binding> choose(std::span<const Signature> signatures, const Spelling& spelling,
                              std::span<const Form> arguments);

/// The signatures of an operator in the order that Python tries them. Null when there is none.
const std::vector<Signature>* find_operator(std::string_view name);
/// The run time's own operator that serves for `name`, while the library that defines that is not loaded.
std::optional<std::string> stand_in_for(std::string_view name);

// --- dispatch.cpp
/// The dispatcher's overloads of `name`, in the order that Python tries them.
std::vector<Signature> dispatcher_signatures(const std::string& name);
/// The text of one overload's schema. Empty when there is none.
std::optional<std::string> dispatcher_schema(const std::string& name, const std::string& overload);
/// `tuples` asks for a list of tensors to be returned as a tuple, as `torch.*` does and `torch.ops` does not.
Value call_kernel(const Binding& binding, const Args& arguments, bool tuples);

// --- api.cpp
/// The parts of torch's Python API that are written by hand there. None for any other name.
std::vector<Signature> handwritten_signatures(std::string_view name);

}  // namespace rushlight::runtime
