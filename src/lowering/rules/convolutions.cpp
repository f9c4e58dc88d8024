// Convolutions.

#include "lowering/rules/products.h"

namespace rushlight::lowering {
namespace {

/// In multiply-adds, and in windows. The library is slow to set a convolution up, but faster beyond these.
constexpr double kLargestConvolution = 0x1p22;

constexpr int64_t kMostWindows = 512;

/// A small convolution, as the product of its windows and its filters.
Operand conv1d(const Call& call) {
  Builder& b = call.b;
  const auto setting = [&](std::string_view name, int64_t otherwise) {
    const Nodes given = call.has(name) ? call.integers(name) : Nodes{b.integer(otherwise)};
    require(given.size() == 1, kUnknownForm);
    return given[0];
  };
  Node* stride = setting("stride", 1);
  Node* padding = setting("padding", 0);
  Node* dilation = setting("dilation", 1);
  Node* zero = b.integer(0);
  Node* one = b.integer(1);
  const Tensor& filters = *call.tensor("weight");
  require(call.tensor("input")->rank() == 3 && filters.rank() == 3 && !filters.loose &&
              is_contiguous(b, filters) && (!call.has("bias") || call.tensor("bias")->rank() == 1) &&
              b.decide(b.eq(setting("groups", 1), one)) &&
              b.decide(b.both(b.both(b.lt(zero, stride), b.lt(zero, dilation)), b.le(zero, padding))),
          kUnknownForm);
  Node* x = call.read("input");
  Node* weight = call.read("weight");
  // The windows overlap, and the derivative of a view assumes that they do not.
  require(!x->is_tracked(), "its derivative is not decomposed");
  require(std::ranges::all_of(x->shape, &Node::invariant), kUnknownForm);
  Node* channels = call.tracer.unify(x->shape[1], weight->shape[1]);
  Node* width = weight->shape[2];
  if (call.has("bias")) call.tracer.unify(call.tensor("bias")->shape[0], weight->shape[0]);

  Node* padded = b.add(x->shape[2], b.add(padding, padding));
  Node* room = b.sub(padded, b.add(b.mul(dilation, b.sub(width, one)), one));
  require(b.decide(b.le(zero, room)), kUnknownForm);
  Node* length = call.tracer.settle(b.add(b.div(room, stride), one));
  // Eager's result is channels-last if an operand's strides look so, which a dimension of size 1 allows.
  for (const Tensor* operand : {call.tensor("input").get(), &filters}) {
    require(
        length->equals(1) ||
            (!operand->loose && (!is_contiguous(b, *operand) ||
                                 b.decide(b.lt(operand->strides[2], b.mul(operand->strides[1], channels))))),
        "its memory format is ambiguous");
  }
  Node* work = b.real(1);
  for (Node* size : {x->shape[0], length, channels, width, weight->shape[0]})
    work = b.mul(work, b.cast(size, Element::Float64));
  require(b.decide(b.both(b.le(work, b.real(kLargestConvolution)),
                          b.le(b.mul(x->shape[0], length), b.integer(kMostWindows)))),
          "a large convolution is left to the library");

  if (b.decide(b.lt(zero, padding))) {
    IndexMap inside = b.identity_map(3);
    inside[2].offset = padding;
    x = b.update(b.broadcast(b.like(x, 0), {x->shape[0], channels, padded}), x, inside);
  }
  const IndexMap to_input = {{zero, {one, zero, zero, zero}},
                             {zero, {zero, zero, one, zero}},
                             {zero, {zero, stride, zero, dilation}}};
  Node* windows = b.view(x, {x->shape[0], length, channels, width}, to_input);
  Node* terms = b.mul(channels, width);
  Node* product = multiply(call.tracer, b.reshape(windows, {x->shape[0], length, terms}),
                           b.transpose(b.reshape(weight, {weight->shape[0], terms})));
  return call.result(b.transpose(call.has("bias") ? plus(call, product, "bias") : product));
}

}  // namespace

Rules convolution_rules() {
  return {
      {"conv1d", "input weight bias? stride? padding? dilation? groups?", conv1d},
  };
}

}  // namespace rushlight::lowering
