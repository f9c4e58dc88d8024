// `repr(tensor)`, after torch/_tensor_str.py with its default options.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/core/Tensor.h>
#include <c10/core/DefaultDtype.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <cmath>

#include "aten/convert.h"
#include "values/error.h"
#include "values/names.h"
#include "values/python.h"
#include "values/tensor.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;

constexpr int64_t kSummarizeAbove = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 80;
constexpr std::string_view kOpening = "tensor(";

class Formatter {
 public:
  explicit Formatter(const Tensor& tensor) : summarize_(tensor.numel() > kSummarizeAbove) {
    std::vector<Value> shown;
    collect(tensor, shown);
    if (tensor.is_floating_point()) {
      std::erase_if(shown, [](const Value& x) { return x.as_float() == 0 || !std::isfinite(x.as_float()); });
      choose_style(shown);
    }
    for (const Value& element : shown) width_ = std::max(width_, text_of(element).size());
  }

  std::string print(const Tensor& tensor, size_t indent) const {
    if (tensor.dim() == 0) {
      const std::string text = text_of(tensor_item(tensor));
      return std::string(width_ - std::min(width_, text.size()), ' ') + text;
    }
    const bool vector = tensor.dim() == 1;
    const size_t per_line =
        vector ? std::max<size_t>(1, (kLineWidth - std::min(indent, kLineWidth)) / (width_ + 2)) : 1;
    const std::string line_break =
        "," + std::string(vector ? 1 : tensor.dim() - 1, '\n') + std::string(indent + 1, ' ');
    std::string text = "[";
    for (size_t count = 0; const int64_t row : rows_of(tensor)) {
      if (count > 0) text += count % per_line == 0 ? line_break : ", ";
      text += row >= 0 ? print(tensor[row], indent + 1) : vector ? " ..." : "...";
      ++count;
    }
    return text + "]";
  }

 private:
  /// -1 stands for those left out.
  std::vector<int64_t> rows_of(const Tensor& tensor) const {
    std::vector<int64_t> rows;
    for (int64_t row = 0, size = tensor.size(0); row < size; ++row) {
      const bool skip = summarize_ && size > 2 * kEdgeItems && row == kEdgeItems;
      rows.push_back(skip ? -1 : row);
      if (skip) row = size - kEdgeItems - 1;
    }
    return rows;
  }

  void collect(const Tensor& tensor, std::vector<Value>& shown) const {
    if (tensor.dim() == 0) return shown.push_back(tensor_item(tensor));
    for (const int64_t row : rows_of(tensor)) {
      if (row >= 0) collect(tensor[row], shown);
    }
  }

  void choose_style(const std::vector<Value>& ordinary) {
    double least = INFINITY;
    double most = 0;
    bool whole = true;
    for (const Value& element : ordinary) {
      const double size = std::abs(element.as_float());
      least = std::min(least, size);
      most = std::max(most, size);
      whole &= size == std::ceil(size);
    }
    style_ = most / least > 1000 || most > 1e8 || least < 1e-4 ? ".4e" : whole ? "#.0f" : ".4f";
  }

  std::string text_of(const Value& element) const { return format_value(element, style_); }

  bool summarize_;
  std::string_view style_;
  size_t width_ = 1;
};

std::vector<std::string> suffixes_of(const Tensor& tensor) {
  std::vector<std::string> suffixes;
  const bool no_data = tensor.numel() == 0 || tensor.is_meta();
  const c10::ScalarType dtype = tensor.scalar_type();
  if (!tensor.is_cpu()) suffixes.push_back("device='" + tensor.device().str() + "'");
  if (tensor.is_meta() || (no_data && tensor.dim() != 1))
    suffixes.push_back("size=" + repr(of_ints(tensor.sizes())));
  if (dtype != c10::get_default_dtype_as_scalartype() &&
      (no_data || (dtype != at::kLong && dtype != at::kBool))) {
    suffixes.push_back("dtype=" + repr(Value::of_dtype(dtype)));
  }
  if (tensor.grad_fn() != nullptr) {
    const std::string name = tensor.grad_fn()->name();
    suffixes.push_back("grad_fn=<" + name.substr(name.rfind(':') + 1) + ">");
  } else if (tensor.requires_grad()) {
    suffixes.emplace_back("requires_grad=True");
  }
  return suffixes;
}

}  // namespace

std::string tensor_repr(const Tensor& tensor) {
  if (tensor.layout() != at::kStrided || tensor.is_complex() || tensor.is_quantized() || tensor.is_nested()) {
    throw Refusal("compiled code can print only dense tensors of real numbers");
  }
  std::string text(kOpening);
  if (tensor.is_meta() || tensor.numel() == 0) {
    text += tensor.is_meta() ? "..." : "[]";
  } else {
    const Tensor data = tensor.detach().cpu();
    text += Formatter(data).print(data, kOpening.size());
  }
  size_t line = text.size() - text.rfind('\n') + 1;
  for (const std::string& suffix : suffixes_of(tensor)) {
    const bool wraps = line + suffix.size() + 2 > kLineWidth;
    text += (wraps ? ",\n" + std::string(kOpening.size(), ' ') : ", ") + suffix;
    line = (wraps ? kOpening.size() : line + 2) + suffix.size();
  }
  return text + ")";
}

}  // namespace rushlight::runtime
