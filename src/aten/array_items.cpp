// NumPy's indexing. Unlike torch's it has negative steps, and beside an array an integer counts as one.

#define AT_PER_OPERATOR_HEADERS
#include <ATen/ExpandUtils.h>
#include <ATen/core/List.h>
#include <ATen/ops/arange.h>

#include <algorithm>

#include "aten/arrays.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

using at::Tensor;

int64_t step_of(const Value& slice) {
  const Value& step = slice.as_sequence().items[2];
  return step.is(Kind::None) ? 1 : to_index(step);
}

Tensor sliced(const Tensor& tensor, int64_t dim, const Value& slice) {
  const int64_t step = step_of(slice);
  if (step == 0 || step == INT64_MIN) raise("ValueError", "slice step cannot be zero");
  const auto bound = [&](size_t which) -> std::optional<int64_t> {
    const Value& given = slice.as_sequence().items[which];
    if (given.is(Kind::None)) return std::nullopt;
    // In the flipped tensor, place i is place -1 - i.
    return step > 0 ? to_index(given) : ~to_index(given);
  };
  return (step > 0 ? tensor : tensor.flip(dim)).slice(dim, bound(0), bound(1), std::abs(step));
}

/// Each part is None, an ellipsis, a slice, an int, or a tensor of bools or of int64.
class Index {
 public:
  explicit Index(const Value& parts) : parts_(items_of(parts)) {
    for (Value& part : parts_) {
      if (part.is(Kind::Ellipsis) && std::exchange(has_ellipsis_, true))
        raise("IndexError", "an index can only have a single ellipsis ('...')");
      if (part.is(Kind::Slice) && step_of(part) < 0) reverses_ = true;
      if (!part.is(Kind::None | Kind::Ellipsis | Kind::Slice | Kind::Int)) part = as_positions(part);
      gathers_ |= part.is(Kind::Tensor);
      dims_ += dims_of(part);
    }
  }

  bool has_ellipsis() const { return has_ellipsis_; }
  bool reverses() const { return reverses_; }
  bool gathers() const { return gathers_; }

  /// A view, unless it reverses or gathers.
  Tensor apply(Tensor tensor) const {
    const int64_t skipped = tensor.dim() - dims_;
    if (skipped < 0) raise("IndexError", "too many indices for array");
    c10::List<std::optional<Tensor>> positions;
    int64_t dim = 0;
    for (const Value& part : parts_) {
      if (part.is(Kind::Int) && !gathers_) {
        tensor = tensor.select(dim, part.as_int());
      } else if (part.is(Kind::Int | Kind::Tensor)) {
        positions.push_back(array_of(part));
        dim += dims_of(part);
      } else {
        if (part.is(Kind::None)) tensor = tensor.unsqueeze(dim);
        if (part.is(Kind::Slice)) tensor = sliced(tensor, dim, part);
        for (int64_t left = part.is(Kind::Ellipsis) ? skipped : 1; left > 0; --left, ++dim)
          positions.push_back(std::optional<Tensor>());
      }
    }
    return gathers_ ? tensor.index(positions) : tensor;
  }

 private:
  static Value as_positions(const Value& part) {
    const Tensor tensor = array_of(part);
    if (tensor.scalar_type() == at::kBool) {
      if (tensor.dim() == 0) throw Refusal("compiled code cannot index an array with a single bool");
      return Value::of_tensor(tensor);
    }
    if (!c10::isIntegralType(tensor.scalar_type(), false) && (tensor.numel() > 0 || !part.is(kSequence)))
      raise("IndexError", "arrays used as indices must be of integer (or boolean) type");
    return tensor.dim() == 0 ? Value::of_int(tensor.item<int64_t>()) : Value::of_tensor(tensor.to(at::kLong));
  }

  static int64_t dims_of(const Value& part) {
    if (part.is(Kind::Tensor) && part.as_tensor().scalar_type() == at::kBool) return part.as_tensor().dim();
    return part.is(Kind::None | Kind::Ellipsis) ? 0 : 1;
  }

  std::vector<Value> parts_;
  int64_t dims_ = 0;
  bool has_ellipsis_ = false;
  bool reverses_ = false;
  bool gathers_ = false;
};

Tensor places_in(const Tensor& tensor, const Value& places) {
  if (places.is(Kind::Tensor)) return places.as_tensor();
  return at::arange(tensor.numel(), tensor.options().dtype(at::kLong)).view(tensor.sizes());
}

Tensor broadcast(Tensor value, const Tensor& target) {
  while (value.dim() > target.dim() && value.size(0) == 1 && target.dim() > 0) value = value.select(0, 0);
  if (!at::is_expandable_to(value.sizes(), target.sizes()))
    raise("ValueError", "could not broadcast input array into the shape that it is assigned to");
  return value.expand(target.sizes());
}

}  // namespace

Value get_array_item(const Args& in) {
  const Tensor tensor = array_of(in[0]);
  const Index index(in[2]);
  const bool direct = in[1].is(Kind::None) && (index.gathers() || !index.reverses());
  const Tensor part = index.apply(direct ? tensor : places_in(tensor, in[1]));
  const bool scalar = part.dim() == 0 && !index.has_ellipsis();
  const auto fields = [&](Tensor elements, Tensor places) {
    return Value::of_tuple(
        {Value::of_tensor(std::move(elements)), Value::of_tensor(std::move(places)), Value::of_bool(scalar)});
  };
  if (direct) return fields(scalar ? part.clone() : part, {});
  return scalar || index.gathers() ? fields(tensor.take(part), {}) : fields(tensor, part);
}

Value set_array_item(const Args& in) {
  const Tensor tensor = array_of(in[0]);
  const Index index(in[2]);
  // It may overlap its target.
  const Tensor value = array_of(in[3], tensor.scalar_type()).clone();
  if (in[1].is(Kind::None) && !index.reverses() && !index.gathers()) {
    const Tensor part = index.apply(tensor);
    part.copy_(broadcast(value, part));
  } else {
    const Tensor places = index.apply(places_in(tensor, in[1]));
    tensor.put_(places, broadcast(value, places));
  }
  return {};
}

}  // namespace rushlight::runtime
