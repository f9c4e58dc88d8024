#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lowering/rules/decompose.h"

// What rules are made of. An operator's row in operators/rows says that it is fused, and its rule says how.

namespace rushlight::lowering {

inline constexpr const char* kUnknownForm = "this form of the call is not decomposed";

/// A call with one argument for each parameter of its rule; None where it was left out. To ask for a name
/// that the rule does not have is a std::logic_error.
struct Call {
  Tracer& tracer;
  Builder& b;
  std::span<const std::string_view> names;
  std::vector<Operand> arguments;
  bool method = false;
  bool is_syntax = false;

  const Operand& operator[](std::string_view name) const;
  bool has(std::string_view name) const { return (*this)[name].kind != Kind::None; }
  const TensorRef& tensor(std::string_view name) const;
  Node* read(std::string_view name) const { return tracer.read(*tensor(name)); }
  /// The same, but that it must be of floats.
  Node* read_floats(std::string_view name) const;
  Node* integer(std::string_view name) const;
  /// One int, or a sequence of them.
  Nodes integers(std::string_view name) const;
  /// An int for each of `count` dimensions, from one for all or one for each. Their values are fixed.
  std::vector<int64_t> per_dimension(std::string_view name, int count, std::vector<int64_t> otherwise) const;
  /// A number in the element type of `like`.
  Node* number(std::string_view name, const Node* like, double otherwise) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  /// A dimension of a tensor of this rank, counted from the front.
  int axis(std::string_view name, int rank, int otherwise = 0) const;
  std::vector<int> axes(std::string_view name, int rank) const;
  std::optional<Element> element(std::string_view name) const;

  Operand result(Node* value, const Order& order = {}) const {
    return Operand::of(tracer.make(value, order));
  }
  Operand strided_result(Node* value, Nodes strides) const {
    return Operand::of(tracer.make_strided(value, std::move(strides)));
  }
  /// Laid out as `empty_like` of the first argument would be, for a memory format that may be None.
  Operand result_like(Node* value, const Operand& format = {}) const;
  /// Matrices that are laid out column by column, as LAPACK leaves them.
  Operand column_major_result(Node* matrices) const;

  /// Where there is a library to leave the call to, requires that `work` is at most `most`.
  void leave_large_to_library(Node* work, int64_t most) const;
  /// Where there is an interpreter, has it take the calls for which eager's answer is an accident of its
  /// rounding or of its algorithm.
  void leave_to_eager_unless(Node* condition) const;
};

/// Calls other rules by name, for operators that are written in terms of them.
struct Operators {
  Tracer& tracer;

  template <class... Arguments>
  Operand operator()(std::string_view name, const Arguments&... arguments) const {
    return decompose(tracer, {name, {arguments...}});
  }
};

struct Rule {
  /// The first name in the operator's row.
  std::string_view name;
  /// Separated by spaces. "?" ends an optional one. "..." ends a sequence of ints that may be spelled
  /// item by item. Those after "*" go by keyword.
  std::string_view parameters;
  std::function<Operand(const Call&)> apply;
  /// Whether it may be given a slice that has no elements.
  bool takes_empty = false;
  /// Whether it deals with complex tensors itself. Otherwise complex.h does so for it, where it can.
  bool takes_complex = false;
};
using Rules = std::vector<Rule>;

inline Rules taking_complex(Rules rules) {
  for (Rule& rule : rules) rule.takes_complex = true;
  return rules;
}

// Each is in the file of its name.
Rules activation_rules();
Rules arithmetic_rules();
Rules arrangement_rules();
Rules attention_rules();
Rules callback_rules();
Rules complex_rules();
Rules composite_rules();
Rules conversion_rules();
Rules convolution_rules();
Rules copy_rules();
Rules distance_rules();
Rules einsum_rules();
Rules factorization_rules();
Rules factory_rules();
Rules formula_rules();
Rules fourier_rules();
Rules gathering_rules();
Rules loss_rules();
Rules multilinear_rules();
Rules norm_rules();
Rules orthogonal_rules();
Rules pooling_rules();
Rules product_rules();
Rules quantized_rules();
Rules query_rules();
Rules random_rules();
Rules recurrent_rules();
Rules reduction_rules();
Rules resizing_rules();
Rules sampling_rules();
Rules scan_rules();
Rules scattering_rules();
Rules searching_rules();
Rules selection_rules();
Rules sequence_rules();
Rules sorting_rules();
Rules spectrogram_rules();
Rules statistic_rules();
Rules taper_rules();
Rules training_rules();
Rules transformer_rules();
Rules triangle_rules();
Rules view_rules();
Rules warping_rules();
Rules window_rules();

// call.cpp
const TensorRef& tensor_of(const Operand& operand);
Node* integer_of(const Operand& operand);
/// The same, but that a tensor of one int, with no dimensions, stands for that int.
Node* index_of(Tracer& tracer, const Operand& operand);
int wrap_axis(int64_t axis, int rank);
/// One of `torch.return_types`.
Operand named_results(std::string_view name, std::vector<std::string> fields, std::vector<Operand> items);
/// A tensor among an operator's results that may be dropped, but not used.
Operand unusable_result();

// factories.cpp
/// The dtype, if one is given. The device must be the kernel's.
std::optional<Element> factory_element(const Call& call);
/// The same rules, but that they heed the parameter `requires_grad`.
Rules as_factories(Rules rules);

// dtypes.cpp
/// 0 for bools, 1 for ints and 2 for floats.
int category_of(Element element);
/// A Python number as an element, if it is in range.
Node* convert_number(Tracer& tracer, const Operand& number, Element element);
/// `torch.result_type`, over tensors and numbers.
Element result_type(Tracer& tracer, std::span<const Operand> operands);
Element default_float(const Tracer& tracer);

// layouts.cpp
/// The order of `empty_like`, for a memory format that may be None.
Order order_like(Tracer& tracer, const TensorRef& tensor, const Operand& format = {});
/// Whether `suggest_memory_format` says channels last.
bool is_channels_last(Tracer& tracer, const TensorRef& tensor);
/// That of an image's result: channels last if `is_channels_last`. In 3-D, eager's depends on its back end.
Order image_order(Tracer& tracer, const TensorRef& images);
/// Whether the sizes of a layer's input are known well enough. In a whole method, those before `first` may
/// vary.
bool has_steady_sizes(const Tracer& tracer, const Shape& shape, size_t first = 1);

// tensor_views.cpp
/// A position in [0, size) from one that may count from the end.
Node* wrap_index(Tracer& tracer, Node* index, Node* size);
TensorRef select(Tracer& tracer, const TensorRef& tensor, int axis, Node* index);
/// `length` is settled, and the range is in bounds.
TensorRef narrow(Tracer& tracer, const TensorRef& tensor, int axis, Node* start, Node* length,
                 Node* step = nullptr);
TensorRef unsqueeze(Tracer& tracer, const TensorRef& tensor, int axis);
TensorRef permute(Tracer& tracer, const TensorRef& tensor, const std::vector<int>& axes);
TensorRef transpose(Tracer& tracer, const TensorRef& tensor, int a, int b);
/// `tensor.t()`
TensorRef matrix_transpose(Tracer& tracer, const TensorRef& tensor);
TensorRef detach(Tracer& tracer, const TensorRef& tensor);

// indexing.cpp
/// `destination.copy_(source)`, from a tensor or a number.
void assign(Tracer& tracer, const TensorRef& destination, const Operand& source);

}  // namespace rushlight::lowering
