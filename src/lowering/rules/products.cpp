// Products of matrices and vectors.

#include "lowering/rules/products.h"

#include "lowering/rules/attention.h"
#include "lowering/rules/working_type.h"

namespace rushlight::lowering {
namespace {

/// Its parameters are `input` and then one other.
Rule product_of_ranks(std::string_view name, std::string_view parameters, int left, int right) {
  const std::string_view other = parameters.substr(parameters.find(' ') + 1);
  return {name, parameters, [=](const Call& call) {
            require(call.tensor("input")->rank() == left && call.tensor(other)->rank() == right,
                    "its tensors have the wrong ranks");
            if (left == 3) call.tracer.unify(call.tensor("input")->shape[0], call.tensor(other)->shape[0]);
            return call.result(multiply(call.tracer, call.read("input"), call.read(other)));
          }};
}

Operand linear(const Call& call) {
  if (call.tensor("weight")->rank() == 1 && !call.has("bias"))
    return call.result(multiply(call.tracer, call.read("input"), call.read("weight")));
  require(call.tensor("weight")->rank() == 2 && (!call.has("bias") || call.tensor("bias")->rank() <= 1),
          kUnknownForm);
  Node* product = multiply(call.tracer, call.read("input"), call.b.transpose(call.read("weight")));
  return call.result(call.has("bias") ? plus(call, product, "bias") : product);
}

Operand addmm(const Call& call) {
  require(call.tensor("mat1")->rank() == 2 && call.tensor("mat2")->rank() == 2, kUnknownForm);
  return call.result(scaled_sum(call, multiply(call.tracer, call.read("mat1"), call.read("mat2"))));
}

Operand baddbmm(const Call& call) {
  require(call.tensor("batch1")->rank() == 3 && call.tensor("batch2")->rank() == 3, kUnknownForm);
  call.tracer.unify(call.tensor("batch1")->shape[0], call.tensor("batch2")->shape[0]);
  Node* product = multiply(call.tracer, call.read("batch1"), call.read("batch2"));
  return call.result(scaled_sum(call, product));
}

/// The sums are taken in float32, where the schedule has dot products of words, over so few terms at a time
/// that they are exact.
Operand multiply_bytes(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read("input");
  Node* y = call.read("mat2");
  require(x->rank() == 2 && y->rank() == 2 && y->element == Element::Int8 &&
              (x->element == Element::Int8 || x->element == Element::UInt8),
          kUnknownForm);
  const int64_t terms = b.fix(call.tracer.unify(x->shape[1], y->shape[0]));
  require(terms > 0, kUnknownForm);
  const bool is_signed = x->element == Element::Int8;
  // Only unsigned bytes go on the left of a dot product. The `max` keeps the builder from merging the casts.
  if (is_signed) x = b.max(b.cast(x, Element::Int16), b.constant(Element::Int16, INT8_MIN));
  const auto sum_blocks = [&](int64_t first, int64_t blocks, int64_t length) {
    const auto cut = [&](Node* matrix, int axis) {
      Node* part =
          b.slice(b.cast(matrix, Element::Float32), axis, b.integer(first), b.integer(blocks * length));
      if (blocks == 1) return part;
      Shape shape = part->shape;
      shape[axis] = b.integer(length);
      shape.insert(shape.begin() + axis, b.integer(blocks));
      return b.move_axis(b.reshape(part, shape), axis, 0);
    };
    Node* sums = b.cast(b.matmul(cut(x, 1), cut(y, 0)), Element::Int32);
    return blocks == 1 ? sums : b.reduce(Prim::Add, sums, {0});
  };
  // No product is above 128 times the largest of `x`, and float32 has every int up to 2 ** 24.
  const int64_t longest = (int64_t{1} << 24) / 128 / (is_signed ? 128 : 256);
  const int64_t blocks = (terms + longest - 1) / longest;
  if (blocks == 1 || terms % (4 * blocks) == 0) return call.result(sum_blocks(0, blocks, terms / blocks));
  const int64_t rest = (blocks - 1) * longest;
  return call.result(b.add(sum_blocks(0, blocks - 1, longest), sum_blocks(rest, 1, terms - rest)));
}

Operand multiply_by_scaled_bytes(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  Node* codes = call.read("mat2");
  Node* scales = call.read("scales");
  require(x->rank() == 2 && x->element != Element::Float64 && codes->rank() == 2 &&
              codes->element == Element::Int8 && scales->rank() == 1 && scales->element == x->element &&
              !x->is_tracked() && !scales->is_tracked(),
          kUnknownForm);
  call.tracer.unify(scales->shape[0], codes->shape[0]);
  const auto wide = [&](Node* one) { return b.cast(one, Element::Float32); };
  Node* sums = multiply(call.tracer, wide(x), b.transpose(wide(codes)));
  return call.result(b.cast(b.mul(sums, b.broadcast(wide(scales), sums->shape)), x->element));
}

Operand outer(const Call& call) {
  require(call.tensor("input")->rank() == 1 && call.tensor("vec2")->rank() == 1, kUnknownForm);
  return decompose(call.tracer,
                   {"mul", {Operand::of(unsqueeze(call.tracer, call.tensor("input"), 1)), call["vec2"]}});
}

Operand cross(const Call& call, bool is_old) {
  Builder& b = call.b;
  const TensorRef& first = call.tensor("input");
  require(first->element >= Element::Float32 && call.tensor("other")->element == first->element &&
              call.tensor("other")->rank() == first->rank(),
          kUnknownForm);
  // Without a dimension, `cross` takes the first of size 3, and warns.
  int otherwise = is_old ? 0 : -1;
  require(!is_old || call.has("dim") || call.tracer.is_whole, kUnknownForm);
  while (is_old && !call.has("dim") && otherwise + 1 < first->rank() &&
         b.decide(b.ne(first->shape[otherwise], b.integer(3))))
    ++otherwise;
  const int axis = call.axis("dim", first->rank(), otherwise);
  const Shape shape = call.tracer.broadcast_shapes(first->shape, call.tensor("other")->shape);
  Shape slim = shape;
  slim[axis] = b.integer(1);
  const auto part = [&](std::string_view name, int place) {
    call.tracer.unify(call.tensor(name)->shape[axis], b.integer(3));
    const TensorRef one = narrow(call.tracer, call.tensor(name), axis, b.integer(place % 3), b.integer(1));
    return b.broadcast(call.tracer.read(*one), slim);
  };
  Nodes pieces;
  for (int k = 0; k < 3; ++k)
    pieces.push_back(b.sub(b.mul(part("input", k + 1), part("other", k + 2)),
                           b.mul(part("input", k + 2), part("other", k + 1))));
  return call.result(b.concat(pieces, axis));
}

}  // namespace

Node* multiply(Tracer& tracer, Node* x, Node* y) {
  Builder& b = tracer.builder;
  require(x->rank() > 0 && y->rank() > 0 && x->element == y->element && x->element != Element::Bool,
          "it is decomposed for numbers of one dtype only");
  if (is_narrow_float(x->element))
    return b.cast(multiply(tracer, b.cast(x, Element::Float32), b.cast(y, Element::Float32)), x->element);
  Node* one = b.integer(1);
  Node* terms = tracer.unify(x->shape.back(), y->shape[std::max(y->rank() - 2, 0)]);
  if (x->rank() == 1 && y->rank() == 1) return b.reduce_all(Prim::Add, b.mul(x, y));

  Node* left = x->rank() == 1 ? b.broadcast(x, {one, terms}) : x;
  Node* right = y->rank() == 1 ? b.spread(y, {terms, one}, {0}) : y;
  const Shape batch = tracer.broadcast_shapes(without_last(left->shape, 2), without_last(right->shape, 2));
  const auto batched = [&](Node* rows, Node* columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  Node* rows = left->shape[left->rank() - 2];
  Node* columns = right->shape.back();
  left = b.broadcast(left, batched(rows, terms));
  Node* rights = b.broadcast(right, batched(terms, columns));
  Node* product = tracer.is_on_gpu ? nullptr : attend_as_written(b, left, rights);
  if (product == nullptr) product = b.matmul(left, right->rank() == 2 ? right : rights);
  Shape shape = batch;
  if (x->rank() > 1) shape.push_back(rows);
  if (y->rank() > 1) shape.push_back(columns);
  return b.reshape(product, shape);
}

Node* plus(const Call& call, Node* product, std::string_view name) {
  require(call.tensor(name)->element == product->element, "its dtypes differ");
  return call.b.add(product, call.tracer.stretch(call.read(name), product->shape));
}

Node* scaled_sum(const Call& call, Node* product) {
  Builder& b = call.b;
  if (!call.has("alpha") && !call.has("beta")) return plus(call, product, "input");
  require(call.tensor("input")->element == product->element, "its dtypes differ");
  Node* base = call.tracer.stretch(call.read("input"), product->shape);
  Node* alpha = call.number("alpha", product, 1);
  Node* beta = call.number("beta", product, 1);
  // A factor of 0 drops its term, NaNs and all.
  require(b.decide(b.ne(alpha, b.like(product, 0))), kUnknownForm);
  product = b.mul(product, alpha);
  if (!b.decide(b.eq(beta, b.like(product, 0)))) return b.add(product, b.mul(base, beta));
  require(!base->is_tracked(), "its derivative is not decomposed");
  return product;
}

Rules product_rules() {
  using C = const Call&;
  return {
      {"matmul", "input other",
       [](C c) { return c.result(multiply(c.tracer, c.read("input"), c.read("other"))); }},
      product_of_ranks("dot", "input tensor", 1, 1),
      product_of_ranks("mv", "input vec", 2, 1),
      product_of_ranks("mm", "input mat2", 2, 2),
      product_of_ranks("bmm", "input mat2", 3, 3),
      in_working_type({"linear", "input weight bias?", linear}),
      in_working_type({"addmm", "input mat1 mat2 * beta alpha", addmm}),
      in_working_type({"baddbmm", "input batch1 batch2 * beta alpha", baddbmm}),
      {"_int_mm", "input mat2", multiply_bytes},
      {"_weight_int8pack_mm", "input mat2 scales", multiply_by_scaled_bytes},
      {"outer", "input vec2", outer},
      in_working_type({"cross", "input other dim?", [](C c) { return cross(c, /*is_old=*/true); }}),
      in_working_type({"linalg_cross", "input other * dim", [](C c) { return cross(c, /*is_old=*/false); }}),
  };
}

}  // namespace rushlight::lowering
