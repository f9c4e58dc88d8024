// Pooling with small windows.

#include <array>

#include "lowering/rules/rule.h"

namespace rushlight::lowering {
namespace {

constexpr const char* kLeftToLibrary = "this form of pooling is left to the library";
constexpr int64_t kLargestWindow = 9;

using Pair = std::array<int64_t, 2>;

Pair pair_at(const Call& call, std::string_view name, Pair otherwise) {
  const Nodes given = call.has(name) ? call.integers(name) : Nodes();
  require(given.size() <= 2, kLeftToLibrary);
  return given.empty() ? otherwise : Pair{call.b.fix(given.front()), call.b.fix(given.back())};
}

/// The result is laid out like the images. One that is both channels-last and contiguous could be either.
Order order_of_images(const Call& call) {
  const Tensor& images = *call.tensor("input");
  require(images.rank() == 4 && images.element >= Element::Float32 && !images.loose, kLeftToLibrary);
  const bool channels_last = has_dense_strides(call.b, images, channels_last_order(4));
  require(channels_last != is_contiguous(call.b, images), kLeftToLibrary);
  return channels_last ? channels_last_order(4) : row_major_order(4);
}

/// Folds each window with `combine`. A place in the padding counts as the nearest one inside, which leaves a
/// maximum as it is.
Node* fold_windows(const Call& call, Prim combine) {
  Builder& b = call.b;
  Node* x = call.read("input");
  const Pair window = pair_at(call, "kernel_size", {});
  const Pair stride = pair_at(call, "stride", window);
  const Pair padding = pair_at(call, "padding", {});
  const bool is_padded = padding != Pair{};
  require(window[0] * window[1] <= kLargestWindow && (combine == Prim::Max || !is_padded), kLeftToLibrary);
  Shape shape = x->shape;
  for (size_t k = 0; k < 2; ++k) {
    require(window[k] > 0 && stride[k] > 0 && padding[k] >= 0 && 2 * padding[k] <= window[k], kLeftToLibrary);
    Node* room = b.add(x->shape[2 + k], b.integer(2 * padding[k] - window[k]));
    require(b.decide(b.le(b.integer(0), room)), kLeftToLibrary);
    shape[2 + k] = call.tracer.settle(b.add(b.div(room, b.integer(stride[k])), b.integer(1)));
  }
  Node* total = nullptr;
  for (int64_t flat = 0; flat < window[0] * window[1]; ++flat) {
    const Pair place = {flat / window[1], flat % window[1]};
    IndexMap map = b.identity_map(4);
    Nodes indices;
    for (int d = 0; d < 4; ++d) {
      Node* index = b.spread(b.iota(shape[d]), shape, {d});
      if (d >= 2) {
        map[d].offset = b.integer(place[d - 2] - padding[d - 2]);
        map[d].steps[d] = b.integer(stride[d - 2]);
        index = b.add(b.mul(index, map[d].steps[d]), map[d].offset);
        index = b.min(b.max(index, b.integer(0)), b.sub(x->shape[d], b.integer(1)));
      }
      indices.push_back(index);
    }
    Node* item = is_padded ? b.gather(x, shape, indices) : b.view(x, shape, map);
    total = total == nullptr ? item : b.apply(combine, {total, item});
  }
  return combine == Prim::Add ? b.div(total, b.like(x, static_cast<double>(window[0] * window[1]))) : total;
}

Operand max_pool(const Call& call) {
  const Order order = order_of_images(call);
  require(pair_at(call, "dilation", {1, 1}) == Pair{1, 1} && !call.flag("ceil_mode"), kLeftToLibrary);
  require(!call.read("input")->is_tracked(), "its derivative is not decomposed");
  return call.result(fold_windows(call, Prim::Max), order);
}

Operand average_pool(const Call& call) {
  const Order order = order_of_images(call);
  require(!call.flag("ceil_mode") && !call.has("divisor_override"), kLeftToLibrary);
  return call.result(fold_windows(call, Prim::Add), order);
}

}  // namespace

Rules pooling_rules() {
  return {
      {"max_pool2d", "input kernel_size stride? padding? dilation? ceil_mode?", max_pool},
      {"avg_pool2d", "input kernel_size stride? padding? ceil_mode? count_include_pad? divisor_override?",
       average_pool},
  };
}

}  // namespace rushlight::lowering
