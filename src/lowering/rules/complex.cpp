#include "lowering/rules/complex.h"

#include "lowering/rules/broadcasting.h"
#include "lowering/rules/complex_formulas.h"
#include "lowering/rules/eager.h"
#include "operators/words.h"

namespace rushlight::lowering {
namespace {

/// The `text` of a tensor that eager conjugates lazily, and so cannot view as real.
constexpr char kConjugate[] = "conjugate";

/// They are linear over the reals in all their complex arguments at once, so they treat each plane alike.
constexpr std::string_view kLinear =
    "alias cat chunk clone constant_pad_nd cpu cumsum detach diag diag_embed diagonal diff empty_like expand "
    "fft_fftshift "
    "fft_ifftshift flatten flip gather index index_select mean movedim narrow new_empty new_zeros pad "
    "permute repeat "
    "repeat_interleave reshape roll select slice split split_with_sizes squeeze stack sum t take_along_dim "
    "tensor "
    "tensor_split tile to trace transpose tril triu unbind unflatten unfold unsqueeze view zeros_like";
/// Of their second argument they take only the shape.
constexpr std::string_view kShaped = "expand_as reshape_as view_as";
/// They are linear in each of two.
constexpr std::string_view kBilinear = "bmm dot einsum inner matmul mm mv outer tensordot";
constexpr std::string_view kQuestions = "dim numel size";

bool is_among(std::string_view names, std::string_view name) {
  return std::ranges::count(operators::words_of(names), name) > 0;
}

bool is_complex(const Operand& x) { return x.opaque == kComplex; }
bool is_complex_dtype(const Operand& x) {
  return x.kind == Kind::Dtype && (x.text == "complex64" || x.text == "complex128");
}

Operand of_planes(Operand real, Operand imaginary, std::string text = {}) {
  return {.kind = Kind::Tensor,
          .items = {std::move(real), std::move(imaginary)},
          .text = std::move(text),
          .opaque = kComplex};
}

/// Plane `k` of any tensor or number, or of each in a sequence.
Operand plane_of(Tracer& tracer, Operand x, int k) {
  if (is_complex(x) || x.kind == Kind::Complex) {
    require(x.items.size() == 2, "it takes a complex number from outside the region");
    return x.items[k];
  }
  if (x.is_sequence()) {
    for (Operand& item : x.items) item = plane_of(tracer, item, k);
    return x;
  }
  if (k == 0) return x;
  return x.number != nullptr ? Operand::of(tracer.builder.real(0)) : Eager(tracer, x)("zeros_like");
}

/// The complex result that a rule has given the planes of. `source` is what they may be views of.
Operand joined(Tracer& tracer, const Operand& real, const Operand& imaginary, const Operand& source) {
  if (real.is_sequence()) {
    Operand all = real;
    for (size_t i = 0; i < all.items.size(); ++i)
      all.items[i] = joined(tracer, real.items[i], imaginary.items[i], source);
    return all;
  }
  if (tensor_of(real)->storage == imaginary.tensor->storage) return of_planes(real, imaginary, source.text);
  const Storage storage = tracer.storages[real.tensor->storage];
  Operand made = make_complex(tracer, {tracer.read(*real.tensor), tracer.read(*imaginary.tensor)},
                              strides_like(tracer.builder, real.tensor));
  if (storage.is_stand_in) {
    Storage& own = tracer.storages[made.items[0].tensor->storage];
    own.is_stand_in = true;
    own.roots.insert(storage.roots.begin(), storage.roots.end());
  }
  return made;
}

Operand with_zero_imaginary(Tracer& tracer, const Operand& real) {
  return make_complex(tracer, read_pair(tracer, real), strides_like(tracer.builder, real.tensor));
}

/// The call, with each complex dtype made real.
Call with_real_dtypes(Call call) {
  for (Operand& argument : call.arguments) {
    require(argument.kind != Kind::Dtype || is_complex_dtype(argument), kComplex);
    if (argument.kind == Kind::Dtype) argument.text = argument.text == "complex64" ? "float32" : "float64";
  }
  return call;
}

Operand apply_to_planes(const Rule& rule, const Call& call) {
  require(std::none_of(call.arguments.begin() + 1, call.arguments.end(),
                       [](const Operand& one) { return one.kind != Kind::Dtype && involves_complex(one); }),
          kComplex);
  require(rule.name != "to" || call["target"].kind != Kind::Tensor, kComplex);
  std::vector<Operand> planes;
  for (const int k : {0, 1}) {
    Call own = with_real_dtypes(call);
    own.arguments[0] = plane_of(call.tracer, call.arguments[0], k);
    if (rule.name.find("pad") != std::string_view::npos && k == 1 && call.has("value"))
      own.arguments.back() = operand_of(call.b, 0);
    planes.push_back(rule.apply(own));
  }
  return joined(call.tracer, planes[0], planes[1], call.arguments[0]);
}

Operand multiply_planes(const Rule& rule, const Call& call) {
  const auto product = [&](int left, int right) {
    Call own = call;
    std::vector<Operand>& factors = rule.name == "einsum" ? own.arguments[1].items : own.arguments;
    require(factors.size() >= 2 && is_complex(factors[0]) && is_complex(factors[1]), kComplex);
    factors[0] = Operand(factors[0].items[left]);
    factors[1] = Operand(factors[1].items[right]);
    return Eager(call.tracer, rule.apply(own));
  };
  const Eager reals = product(0, 0);
  const Eager real = reals - product(1, 1);
  const Eager crossed = product(0, 1);
  return joined(call.tracer, real, crossed + product(1, 0), {});
}

/// The planes of all its operands are broadcast and promoted together.
Operand apply_formula(const ComplexFormula& formula, const Call& call) {
  const auto operands = std::span(call.arguments).first(formula.operands);
  require(std::ranges::count(call.arguments, Kind::None, &Operand::kind) ==
              std::ssize(call.arguments) - std::ssize(operands),
          kComplex);
  require(call.is_syntax || operands[0].kind == Kind::Tensor, kUnknownForm);
  std::vector<Operand> planes;
  for (const Operand& operand : operands) {
    for (int k = 0; k < (involves_complex(operand) ? 2 : 1); ++k)
      planes.push_back(plane_of(call.tracer, operand, k));
  }
  Pair value;
  Operand real = broadcast_and_apply(call, planes, Takes::AsFloats, [&](const Call& c, const Nodes& parts) {
    std::vector<Pair> pairs;
    for (auto part = parts.begin(); const Operand& operand : operands) {
      pairs.push_back({*part++});
      if (involves_complex(operand)) pairs.back().imaginary = *part++;
    }
    value = formula.value(c.b, pairs.front(), pairs.back());
    return value.real;
  });
  if (value.imaginary == nullptr) return real;
  require(real.tensor->element == value.real->element, kComplex);
  return make_complex(
      call.tracer, map_parts(value, [&](Node* part) { return call.b.broadcast(part, real.tensor->shape); }),
      real.tensor->strides);
}

/// `where` and `masked_fill`, whose other arguments than the mask are planes.
Operand choose_planes(const Rule& rule, const Call& call) {
  const size_t mask = rule.name == "where" && !call.method ? 0 : 1;
  require(rule.name == "where" || is_complex(call["input"]), kComplex);
  std::vector<Operand> planes;
  for (const int k : {0, 1}) {
    Call own = call;
    for (size_t i = 0; i < own.arguments.size(); ++i) {
      if (i != mask) own.arguments[i] = plane_of(call.tracer, call.arguments[i], k);
    }
    planes.push_back(rule.apply(own));
  }
  return joined(call.tracer, planes[0], planes[1], {});
}

/// Both planes as one view. They took the same steps, but for the one that told them apart.
TensorRef interleaved(Tracer& tracer, const Tensor& real, const Tensor& imaginary) {
  Builder& b = tracer.builder;
  require(real.rank() < kHighestRank && real.storage == imaginary.storage, kComplex);
  Tensor both = real;
  both.shape.push_back(b.integer(2));
  both.strides.push_back(b.integer(1));
  bool is_apart = false;
  for (size_t i = 0; i < both.steps.size(); ++i) {
    Step& step = both.steps[i];
    const bool parts_here = !is_apart && step != imaginary.steps[i];
    if (!is_apart && !parts_here) continue;
    is_apart = true;
    step.shape.push_back(b.integer(2));
    if (!step.map) continue;
    for (size_t d = 0; d < step.map->size(); ++d) {
      IndexRow& row = (*step.map)[d];
      row.steps.push_back(b.sub((*imaginary.steps[i].map)[d].offset, row.offset));
    }
    if (!parts_here) step.map->push_back(b.identity_map(static_cast<int>(step.shape.size())).back());
  }
  require(is_apart, kComplex);
  return std::make_shared<Tensor>(std::move(both));
}

Operand view_as_real(const Call& call) {
  const Operand& x = call["input"];
  require(is_complex(x) && x.text != kConjugate, kUnknownForm);
  const TensorRef& real = x.items[0].tensor;
  const TensorRef& imaginary = x.items[1].tensor;
  if (real->storage == imaginary->storage) return Operand::of(interleaved(call.tracer, *real, *imaginary));
  // Where paths of control met, each plane was given a storage of its own.
  Node* pairs = Eager::call(call.tracer, "stack", x.items, -1).read();
  return Operand::of(call.tracer.make_stand_in(pairs, std::array{real, imaginary}));
}

Operand view_as_complex(const Call& call) {
  Builder& b = call.b;
  const TensorRef& x = call.tensor("input");
  require(x->rank() > 0 && x->element >= Element::Float32 && !x->loose, kUnknownForm);
  call.tracer.unify(x->shape.back(), b.integer(2));
  const auto is_even = [&](Node* count) {
    return b.eq(b.apply(Prim::And, {count, b.integer(1)}), b.integer(0));
  };
  Node* fits = b.both(b.eq(x->strides.back(), b.integer(1)), is_even(x->offset));
  for (int d = 0; d + 1 < x->rank(); ++d) {
    if (!x->shape[d]->equals(1)) fits = b.both(fits, is_even(x->strides[d]));
  }
  call.tracer.check(fits, Status::BadSize);
  return as_complex(call.tracer, x);
}

/// A copy stands in for eager's lazy view.
Operand conjugate(Tracer& tracer, const Operand& x) {
  if (!is_complex(x)) return Operand::of(tensor_of(x));
  Operand made = Eager(tracer, x)("conj_physical");
  made.text = x.text == kConjugate ? "" : kConjugate;
  Storage& storage = tracer.storages[made.items[0].tensor->storage];
  storage.is_stand_in = true;
  for (const Operand& plane : x.items)
    storage.roots.merge(std::set(tracer.storages[plane.tensor->storage].roots));
  return made;
}

/// Of two real tensors.
Operand from_two(const Call& call, Pair (*combine)(Builder&, Node*, Node*)) {
  const Element element = call.tensor(call.names[0])->element;
  require(element >= Element::Float32 && call.tensor(call.names[1])->element == element, kUnknownForm);
  Pair value;
  const Operand real = broadcast_and_apply(
      call, call.arguments, Takes::Floats,
      [&](const Call& c, const Nodes& x) { return (value = combine(c.b, x[0], x[1])).real; });
  return make_complex(call.tracer, value, real.tensor->strides);
}

Pair from_polar(Builder& b, Node* size, Node* angle) {
  return {b.mul(size, b.apply(Prim::Cos, {angle})), b.mul(size, b.apply(Prim::Sin, {angle}))};
}

Operand imaginary_plane(const Operand& x) {
  require(is_complex(x), kUnknownForm);
  return x.items[1];
}

/// The call to `contiguous`. The planes of a contiguous tensor are not.
Operand contiguous(const Call& call) {
  require(!call.has("memory_format"), kComplex);
  const Operand& x = call["input"];
  Tensor plane = *real_plane(x);
  plane.shape.push_back(call.b.integer(2));
  plane.strides.push_back(call.b.integer(1));
  if (!plane.loose && is_contiguous(call.b, plane)) return x;
  require(!plane.loose && real_plane(x)->storage == x.items[1].tensor->storage, kComplex);
  return make_complex(call.tracer, read_pair(call.tracer, x),
                      dense_strides(call.b, real_plane(x)->shape, row_major_order(plane.rank() - 1)));
}

}  // namespace

const TensorRef& real_plane(const Operand& tensor) {
  return tensor_of(is_complex(tensor) ? tensor.items[0] : tensor);
}

Pair read_pair(Tracer& tracer, const Operand& tensor) {
  Node* real = tracer.read(*real_plane(tensor));
  return {real, is_complex(tensor) ? tracer.read(*tensor.items[1].tensor) : tracer.builder.zeros_like(real)};
}

Operand make_complex(Tracer& tracer, const Pair& value, Nodes strides) {
  Builder& b = tracer.builder;
  require(value.real->element >= Element::Float32, kComplex);
  Shape shape = value.real->shape;
  shape.push_back(b.integer(1));
  const Pair halves =
      map_parts(value, [&](Node* part) { return b.spread(part, shape, row_major_order(part->rank())); });
  for (Node*& stride : strides) stride = b.add(stride, stride);
  strides.push_back(b.integer(1));
  return as_complex(
      tracer, tracer.make_strided(b.concat({halves.real, halves.imaginary}, value.real->rank()), strides));
}

Operand as_complex(Tracer& tracer, const TensorRef& pairs) {
  const auto plane = [&](int k) {
    return Operand::of(select(tracer, pairs, pairs->rank() - 1, tracer.builder.integer(k)));
  };
  return of_planes(plane(0), plane(1));
}

Operand as_kept_pairs(Tracer& tracer, const Operand& tensor) {
  Operand pairs = Eager(tracer, tensor)("resolve_conj")("view_as_real");
  const TensorRef& base = tracer.storages[pairs.tensor->storage].base;
  if (pairs.tensor->steps == std::vector<Step>{{base->shape, tracer.builder.identity_map(base->rank())}})
    pairs.tensor = base;
  pairs.text = kComplexPairs;
  return pairs;
}

bool involves_complex(const Operand& operand) {
  return is_complex(operand) || operand.kind == Kind::Complex || is_complex_dtype(operand) ||
         (operand.is_sequence() && std::ranges::any_of(operand.items, involves_complex));
}

Operand apply_to_complex(const Rule& rule, const Call& call) {
  Tracer& tracer = call.tracer;
  const std::string_view name = rule.name;
  const Operand& first = call.arguments[0];
  if (const ComplexFormula* formula = find_complex_formula(name)) return apply_formula(*formula, call);
  if (is_among(kBilinear, name)) return multiply_planes(rule, call);
  if (name == "where" || name == "masked_fill") return choose_planes(rule, call);
  if (name == "is_complex" || name == "is_floating_point") return operand_of(call.b, name == "is_complex");
  if (name == "contiguous") return contiguous(call);
  if (name == "type_as") {
    require(is_complex(call["other"]), kComplex);
    return Eager(tracer, first)("to", get_complex_attribute(tracer, call["other"], "dtype"));
  }
  if (name == "copy_" || name == "fill_" || name == "zero_") {
    require(is_complex(first), kComplex);
    set_complex_item(tracer, first, Operand::of(Kind::Ellipsis),
                     name == "zero_" ? operand_of(call.b, 0) : call.arguments[1]);
    return first;
  }
  Call real = call;
  if (is_among(kQuestions, name) || is_among(kShaped, name)) {
    if (is_among(kShaped, name)) real.arguments[1] = plane_of(tracer, call["other"], 0);
    if (is_among(kShaped, name) && is_complex(first)) {
      return apply_to_planes(rule, real);
    }
    real.arguments[0] = plane_of(tracer, first, 0);
    return rule.apply(real);
  }
  const bool is_factory = std::ranges::count(call.names, "requires_grad") > 0 && name != "tensor";
  if (is_factory && call.has("dtype") && !involves_complex(call["dtype"]) && is_complex(first)) {
    real.arguments[0] = first.items[0];
    return rule.apply(real);
  }
  if (is_among(kLinear, name) && involves_complex(first)) return apply_to_planes(rule, call);
  // What is left is real, but for its dtype.
  require((is_factory || name == "to" || name == "tensor") && (name == "to" || !call.flag("requires_grad")),
          kComplex);
  if (is_complex(first)) real.arguments[0] = first.items[0];
  return with_zero_imaginary(tracer, rule.apply(with_real_dtypes(real)));
}

Operand get_complex_item(Tracer& tracer, const Operand& tensor, const Operand& index) {
  const Operand real = get_item(tracer, tensor.items[0].tensor, index);
  return joined(tracer, real, get_item(tracer, tensor.items[1].tensor, index), tensor);
}

void set_complex_item(Tracer& tracer, const Operand& tensor, const Operand& index, const Operand& value) {
  const Operand planes[] = {plane_of(tracer, value, 0), plane_of(tracer, value, 1)};
  for (const int k : {0, 1}) set_item(tracer, tensor.items[k].tensor, index, planes[k]);
}

Operand get_complex_attribute(Tracer& tracer, const Operand& tensor, std::string_view name) {
  const Eager x(tracer, tensor);
  const TensorRef& real = real_plane(tensor);
  if (name == "dtype")
    return Operand::of(Kind::Dtype, real->element == Element::Float32 ? "complex64" : "complex128");
  if (name == "real" || name == "imag") return x(name);
  if (name == "H" || name == "mH")
    return conjugate(tracer, get_complex_attribute(tracer, tensor, name == "H" ? "T" : "mT"));
  const Operand own = get_attribute(tracer, real, name);
  return own.tensor ? joined(tracer, own, get_attribute(tracer, tensor.items[1].tensor, name), tensor) : own;
}

Operand complex_arithmetic(Tracer& tracer, std::string_view name, std::span<const Operand> numbers) {
  Builder& b = tracer.builder;
  require(is_among("add sub mul div neg", name), "it takes a complex number");
  std::vector<Pair> pairs;
  for (const Operand& number : numbers) {
    const auto part = [&](int k) {
      return convert_number(tracer, plane_of(tracer, number, k), Element::Float64);
    };
    pairs.push_back({part(0), part(1)});
  }
  if (name == "div")
    tracer.check(b.either(b.ne(pairs[1].real, b.real(0)), b.ne(pairs[1].imaginary, b.real(0))),
                 Status::DivisionByZero);
  const Pair value = find_complex_formula(name)->value(b, pairs.front(), pairs.back());
  return {.kind = Kind::Complex, .items = {Operand::of(value.real), Operand::of(value.imaginary)}};
}

Rules complex_rules() {
  using C = const Call&;
  return taking_complex({
      {"view_as_real", "input", view_as_real},
      {"view_as_complex", "input", view_as_complex},
      {"complex", "real imag",
       [](C c) { return from_two(c, [](Builder& /*b*/, Node* x, Node* y) { return Pair{x, y}; }); }},
      {"polar", "abs angle", [](C c) { return from_two(c, from_polar); }},
      {"cfloat", "input",
       [](C c) { return Eager(c.tracer, c["input"])("to", Operand::of(Kind::Dtype, "complex64")); }},
      {"cdouble", "input",
       [](C c) { return Eager(c.tracer, c["input"])("to", Operand::of(Kind::Dtype, "complex128")); }},
      {"real", "input", [](C c) { return Operand::of(real_plane(c["input"])); }},
      {"imag", "input", [](C c) { return imaginary_plane(c["input"]); }},
      {"conj", "input", [](C c) { return conjugate(c.tracer, c["input"]); }},
      {"conj_physical", "input",
       [](C c) {
         return is_complex(c["input"]) ? apply_formula(*find_complex_formula("conj_physical"), c)
                                       : Operand::of(c.tensor("input"));
       }},
      {"resolve_conj", "input",
       [](C c) { return c["input"].text == kConjugate ? Eager(c.tracer, c["input"])("clone") : c["input"]; }},
  });
}

}  // namespace rushlight::lowering
