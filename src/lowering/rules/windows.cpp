// Operators that cut a tensor into windows, or add windows up.

#include "lowering/rules/rule.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

/// In elements. The library has the faster derivative of more, where windows overlap.
constexpr int64_t kLargestDifferentiated = 1 << 12;

Node* count_windows(const Call& call, Node* size, Node* span, Node* stride) {
  Builder& b = call.b;
  require((size->invariant || call.tracer.is_whole) && span->invariant && stride->invariant, kUnknownForm);
  call.tracer.check(b.both(b.both(b.lt(b.integer(0), span), b.lt(b.integer(0), stride)), b.le(span, size)),
                    Status::BadSize);
  return call.tracer.settle(b.add(b.div(b.sub(size, span), stride), b.integer(1)));
}

Operand unfold(const Call& call) {
  Builder& b = call.b;
  const TensorRef& tensor = call.tensor("input");
  const int axis = call.axis("dimension", tensor->rank());
  const auto setting = [&](std::string_view name) {
    return call.tracer.is_whole ? call.integer(name) : b.integer(b.fix(call.integer(name)));
  };
  Node* width = call.tracer.settle(setting("size"));
  Node* step = setting("step");
  if (call.tracer.requires_grad(*tensor) && step->hint < width->hint)
    call.leave_large_to_library(b.product(tensor->shape), kLargestDifferentiated);
  Shape shape = tensor->shape;
  shape[axis] = count_windows(call, shape[axis], width, step);
  shape.push_back(width);
  IndexMap map = b.picking_map(row_major_order(tensor->rank()), tensor->rank() + 1);
  map[axis].steps[axis] = step;
  map[axis].steps.back() = b.integer(1);
  return Operand::of(call.tracer.view(tensor, shape, map));
}

/// How the windows of `im2col` and `col2im` go along the rows and the columns.
struct Windows {
  explicit Windows(const Call& call)
      : size(call.per_dimension("kernel_size", 2, {})),
        dilation(call.per_dimension("dilation", 2, {})),
        padding(call.per_dimension("padding", 2, {})),
        stride(call.per_dimension("stride", 2, {})) {
    require(std::ranges::min(size) > 0 && std::ranges::min(dilation) > 0, kUnknownForm);
  }
  int64_t span(int d) const { return dilation[d] * (size[d] - 1) + 1; }

  std::vector<int64_t> size;
  std::vector<int64_t> dilation;
  std::vector<int64_t> padding;
  std::vector<int64_t> stride;
};

/// The call on a batch of one.
Operand on_one(Call call, Operand (*apply)(const Call&)) {
  call.arguments[0] = Operand::of(unsqueeze(call.tracer, call.tensor("input"), 0));
  return Operand::of(select(call.tracer, apply(call).tensor, 0, call.b.integer(0)));
}

Operand image_to_columns(const Call& call) {
  if (call.tensor("input")->rank() == 3) return on_one(call, image_to_columns);
  Builder& b = call.b;
  const Windows windows(call);
  Node* x = call.read_floats("input");
  require(x->rank() == 4, kUnknownForm);
  Shape shape = {x->shape[0], x->shape[1], b.integer(windows.size[0]), b.integer(windows.size[1]),
                 nullptr,     nullptr};
  IndexMap map = b.picking_map(row_major_order(4), 6);
  for (const int d : {1, 0}) {
    if (x->is_tracked() && windows.stride[d] < windows.span(d))
      call.leave_large_to_library(b.product(x->shape), kLargestDifferentiated);
    x = b.pad(x, 2 + d, b.integer(windows.padding[d]), b.integer(windows.padding[d]), b.like(x, 0));
    shape[4 + d] =
        count_windows(call, x->shape[2 + d], b.integer(windows.span(d)), b.integer(windows.stride[d]));
    map[2 + d].steps[2 + d] = b.integer(windows.dilation[d]);
    map[2 + d].steps[4 + d] = b.integer(windows.stride[d]);
  }
  return call.result(b.reshape(b.view(x, shape, map), {shape[0], b.product({shape[1], shape[2], shape[3]}),
                                                       b.mul(shape[4], shape[5])}));
}

Operand columns_to_image(const Call& call) {
  if (call.tensor("input")->rank() == 2) return on_one(call, columns_to_image);
  Builder& b = call.b;
  const Windows windows(call);
  Node* x = call.read("input");
  const Nodes sizes = call.integers("output_size");
  require(x->rank() == 3 && x->element >= Element::Float32 && sizes.size() == 2, kUnknownForm);
  Node* taps = b.integer(windows.size[0] * windows.size[1]);
  Shape image = {x->shape[0], call.tracer.settle(b.exact_quotient(x->shape[1], taps))};
  Shape shape = image;
  Shape padded;
  IndexMap inside = b.identity_map(4);
  for (const int d : {0, 1}) {
    image.push_back(call.tracer.settle(sizes[d]));
    padded.push_back(b.add(image.back(), b.integer(2 * windows.padding[d])));
    shape.insert(shape.end(),
                 {count_windows(call, padded[d], b.integer(windows.span(d)), b.integer(windows.stride[d])),
                  b.integer(windows.size[d])});
    inside[2 + d].offset = b.integer(windows.padding[d]);
  }
  call.tracer.unify(b.mul(shape[1], taps), x->shape[1]);
  call.tracer.unify(b.mul(shape[2], shape[4]), x->shape[2]);
  x = b.spread(b.reshape(x, {shape[0], shape[1], shape[3], shape[5], shape[2], shape[4]}), shape,
               {0, 1, 3, 5, 2, 4});
  for (const int d : {0, 1})
    x = b.overlap_add(x, 2 + d, b.integer(windows.stride[d]), b.integer(windows.dilation[d]), padded[d]);
  return call.result(b.view(x, image, inside));
}

}  // namespace

Rules window_rules() {
  return {
      {"unfold", "input dimension size step", unfold},
      {"im2col", "input kernel_size dilation padding stride", image_to_columns},
      in_working_type({"col2im", "input output_size kernel_size dilation padding stride", columns_to_image}),
  };
}

}  // namespace rushlight::lowering
