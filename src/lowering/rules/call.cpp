// Reading the arguments of a call.

#include <algorithm>
#include <stdexcept>
#include <string>

#include "ir/classes.h"
#include "lowering/rules/rule.h"

namespace rushlight::lowering {

const TensorRef& tensor_of(const Operand& operand) {
  require(operand.opaque == nullptr, operand.opaque);
  require(operand.kind == Kind::Tensor, kUnknownForm);
  return operand.tensor;
}

Node* integer_of(const Operand& operand) {
  require(operand.kind == Kind::Int && operand.number->rank() == 0, kUnknownForm);
  return operand.number;
}

Node* index_of(Tracer& tracer, const Operand& operand) {
  const bool is_scalar = operand.tensor && operand.opaque == nullptr && operand.tensor->rank() == 0;
  return integer_of(is_scalar ? item_of(tracer, operand.tensor) : operand);
}

int wrap_axis(int64_t axis, int rank) {
  if (rank > 0 && (axis < -rank || axis >= rank)) throw Raises(Status::BadIndex);
  require(rank > 0, "it names a dimension of a tensor that has none");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Operand named_results(std::string_view name, std::vector<std::string> fields, std::vector<Operand> items) {
  return Operand::tuple(std::move(items),
                        ir::make_tuple_class("torch.return_types." + std::string(name), std::move(fields)));
}

Operand unusable_result() {
  return {.kind = Kind::Tensor, .opaque = "this result of the operator is not decomposed"};
}

const Operand& Call::operator[](std::string_view name) const {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw std::logic_error("a rule has no parameter " + std::string(name));
  return arguments[found - names.begin()];
}

const TensorRef& Call::tensor(std::string_view name) const { return tensor_of((*this)[name]); }

Operand Call::result_like(Node* value, const Operand& format) const {
  if (format.kind != Kind::None && format.text != "preserve_format")
    return result(value, order_like(tracer, tensor_of(arguments.front()), format));
  return strided_result(value, strides_like(b, tensor_of(arguments.front())));
}

Operand Call::column_major_result(Node* matrices) const {
  Order order = row_major_order(matrices->rank());
  std::swap(order.back(), order.end()[-2]);
  return result(matrices, order);
}

void Call::leave_large_to_library(Node* work, int64_t most) const {
  require(tracer.is_whole || (bound_of(work) != nullptr && b.decide(b.le(bound_of(work), b.integer(most)))),
          "at this size it is left to the library");
}

void Call::leave_to_eager_unless(Node* condition) const {
  if (!tracer.is_whole) tracer.check(condition, Status::RarePath);
}

Node* Call::read_floats(std::string_view name) const {
  require(is_float(tensor(name)->element), "it is decomposed for floats only");
  return read(name);
}

Node* Call::integer(std::string_view name) const { return index_of(tracer, (*this)[name]); }

Nodes Call::integers(std::string_view name) const {
  if (!(*this)[name].is_sequence()) return {integer(name)};
  Nodes values;
  for (const Operand& item : (*this)[name].items) values.push_back(index_of(tracer, item));
  return values;
}

std::vector<int64_t> Call::per_dimension(std::string_view name, int count,
                                         std::vector<int64_t> otherwise) const {
  // Larger ones could overflow in the sums that they go into.
  constexpr int64_t kLargest = int64_t{1} << 24;
  std::vector<int64_t> values;
  for (Node* value : has(name) ? integers(name) : Nodes()) values.push_back(b.fix(value));
  if (!has(name)) values = std::move(otherwise);
  if (values.size() == 1) values.resize(count, values[0]);
  require(std::ssize(values) == count &&
              std::ranges::all_of(values, [](int64_t value) { return value >= 0 && value <= kLargest; }),
          kUnknownForm);
  return values;
}

Node* Call::number(std::string_view name, const Node* like, double otherwise) const {
  if (!has(name)) return b.like(like, otherwise);
  require((*this)[name].kind == Kind::Int || ((*this)[name].kind == Kind::Float && is_float(like->element)),
          kUnknownForm);
  return convert_number(tracer, (*this)[name], like->element);
}

bool Call::flag(std::string_view name, bool otherwise) const {
  if (!has(name)) return otherwise;
  require((*this)[name].kind == Kind::Bool, kUnknownForm);
  return b.decide((*this)[name].number);
}

int Call::axis(std::string_view name, int rank, int otherwise) const {
  return wrap_axis(has(name) ? b.fix(integer(name)) : otherwise, rank);
}

std::vector<int> Call::axes(std::string_view name, int rank) const {
  std::vector<int> axes;
  for (Node* value : integers(name)) {
    const int axis = wrap_axis(b.fix(value), rank);
    require(std::ranges::find(axes, axis) == axes.end(), "a dimension is named twice");
    axes.push_back(axis);
  }
  return axes;
}

std::optional<Element> Call::element(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  const auto* found = std::ranges::find(kElements, (*this)[name].text, &ElementInfo::name);
  require((*this)[name].kind == Kind::Dtype && found != std::end(kElements), "its dtype has no machine code");
  return static_cast<Element>(found - kElements);
}

}  // namespace rushlight::lowering
