#pragma once

#include "loops/elements.h"
#include "loops/notation.h"

namespace rushlight::loops::notation {

/// Scratch memory, as a row or as a row-major matrix.
struct Array {
  Value operator()(const Polynomial& i) const {
    return {writer, writer.load(place.buffer, place.offset + i)};
  }
  Value operator()(const Polynomial& i, const Polynomial& j) const { return (*this)(i * width + j); }
  void set(const Polynomial& i, Value value) const {
    const Element element = writer.routine().buffers[place.buffer].element;
    writer.store(place.buffer, place.offset + i, converted(writer, value, element).id);
  }
  void set(const Polynomial& i, const Polynomial& j, Value value) const { set(i * width + j, value); }

  Writer& writer;
  schedule::Operand place;
  Polynomial width;
};

/// One row or matrix of a procedure's batch.
class Item {
 public:
  using Turn = std::function<void(const Polynomial&)>;

  Item(Elements& elements, const schedule::Procedure& plan)
      : writer(elements.writer), node(*plan.node), elements_(elements), plan_(plan) {}

  /// Of the first operand.
  const Polynomial& rows() const { return node.operands[0]->shape.end()[-2]->polynomial; }
  const Polynomial& columns() const { return node.operands[0]->shape.back()->polynomial; }
  /// The columns of the result.
  const Polynomial& results() const { return node.shape.back()->polynomial; }

  /// `own` is the last of the index.
  Value operand(size_t i, const Index& own) const;
  void store(const Index& own, Value value) const;
  Array scratch(size_t i, const Polynomial& width = 0) const { return {writer, plan_.scratch[i], width}; }

  Value integer(const Polynomial& value) const { return {writer, writer.first_lane(value)}; }
  Value real(Value value) const { return converted(writer, value, node.element); }

  void each(const Polynomial& begin, const Polynomial& end, const Turn& turn) const {
    writer.count({begin, end}, turn);
  }
  int lanes() const { return plan_.lanes; }
  /// The same along a row, which may be in vectors. These do not nest.
  void along(const Polynomial& begin, const Polynomial& end, const Turn& turn) const;
  Value sum_along(const Polynomial& begin, const Polynomial& end,
                  const std::function<Value(const Polynomial&)>& term) const;

  Writer& writer;
  const Node& node;

 private:
  Index index_of(const Index& own) const;

  Elements& elements_;
  const schedule::Procedure& plan_;
};

// Each is in the file of its kind.
void sort(const Item& item);
void radix_sort(const Item& item);
void fourier(const Item& item);
void substitute(const Item& item);
void lu(const Item& item);
void cholesky(const Item& item);
void reflect(const Item& item);
void rotate(const Item& item);

}  // namespace rushlight::loops::notation
