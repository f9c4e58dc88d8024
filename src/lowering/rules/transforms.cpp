// A long transform is split into short ones, with a twiddle between each two, as Cooley and Tukey do. A
// length with a large prime factor, or one that is not known, is made a convolution of a longer one, as
// Bluestein does.

#include "lowering/rules/transforms.h"

#include <numbers>

namespace rushlight::lowering {
namespace {

/// The code of a short transform grows with the square of a prime.
constexpr int64_t kLargestPrime = 19;

/// The fewest and most even lengths of short transforms that make up this one, or none if there are no such.
std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> primes;
  for (int64_t prime = 2; prime <= kLargestPrime; ++prime) {
    for (; length % prime == 0; length /= prime) primes.insert(primes.begin(), prime);
  }
  if (length != 1) return {};
  for (size_t count = 1;; ++count) {
    std::vector<int64_t> radices(count, 1);
    for (const int64_t prime : primes) *std::ranges::min_element(radices) *= prime;
    std::ranges::sort(radices);
    if (radices.back() <= kLongestFourier) return radices;
  }
}

/// exp(-2 pi i * part / whole), of float64s.
Pair roots_of_unity(Builder& b, Node* part, Node* whole, Element element) {
  Node* turns = b.mul(part, b.div(b.real(1), whole));
  Node* angles =
      b.cast(b.mul(b.sub(b.apply(Prim::Round, {turns}), turns), b.real(2 * std::numbers::pi)), element);
  return {b.apply(Prim::Cos, {angles}), b.apply(Prim::Sin, {angles})};
}

Pair swapped(const Pair& x) { return {x.imaginary, x.real}; }

/// The places along `axis` are taken apart into digits, one dimension for each radix.
class Splitting {
 public:
  Splitting(Builder& b, std::vector<int64_t> radices, int axis)
      : b_(b), radices_(std::move(radices)), axis_(axis) {}

  Pair run(Pair x) const {
    Shape shape = x.real->shape;
    Node* length = shape[axis_];
    Shape digits = shape;
    digits.erase(digits.begin() + axis_);
    for (int i = 0; i < count(); ++i) digits.insert(digits.begin() + axis_ + i, b_.integer(radices_[i]));
    x = map_parts(x, [&](Node* part) { return b_.reshape(part, digits); });
    for (int i = 0; i + 1 < count(); ++i)
      x = times(b_, halves(transform_digit(x, i), axis_ + i), twiddles(x.real, i));
    // The result has its digits in the opposite order.
    Node* all = transform_digit(x, count() - 1);
    for (int i = 0; i + 1 < count(); ++i) all = b_.move_axis(all, axis_ + count() - 1, axis_ + i);
    shape[axis_] = b_.add(length, length);
    return halves(b_.reshape(all, shape), axis_);
  }

 private:
  int count() const { return static_cast<int>(radices_.size()); }

  Pair halves(Node* all, int axis) const {
    Node* length = b_.div(all->shape[axis], b_.integer(2));
    return {b_.slice(all, axis, b_.integer(0), length), b_.slice(all, axis, length, length)};
  }

  /// That dimension of the result has the real parts, and then the imaginary ones. The vectors go along the
  /// last dimension, or if that is the one being transformed, along the first digit.
  Node* transform_digit(Pair x, int i) const {
    const int axis = axis_ + i;
    const int last = x.real->rank() - 1;
    const Shape given = x.real->shape;
    const bool lacks_columns = axis == last && count() == 1;
    x = map_parts(x, [&](Node* part) {
      if (axis < last) return b_.move_axis(part, axis, last - 1);
      if (!lacks_columns) return b_.move_axis(part, axis_, last);
      Shape shape = given;
      shape.push_back(b_.integer(1));
      return b_.spread(part, shape, row_major_order(last + 1));
    });
    Node* all = b_.procedure(Prim::Fourier, {x.real, x.imaginary},
                             {b_.integer(2 * radices_[i]), x.real->shape.back()});
    if (axis < last) return b_.move_axis(all, last - 1, axis);
    return lacks_columns ? b_.reshape(all, {all->shape.begin(), all->shape.end() - 1})
                         : b_.move_axis(all, last, axis_);
  }

  /// For digit `i`, as a frequency, times the place that the later digits spell.
  Pair twiddles(const Node* x, int i) const {
    std::vector<int> axes;
    for (int later = i; later < count(); ++later) axes.push_back(axis_ + later);
    // The table is laid out as the next transform reads it.
    if (count() == 2 && axis_ + 2 == x->rank()) std::swap(axes[0], axes[1]);
    Shape shape;
    for (const int axis : axes) shape.push_back(x->shape[axis]);
    const auto digit = [&](int number) {
      const auto d = static_cast<int>(std::ranges::find(axes, axis_ + number) - axes.begin());
      return b_.spread(b_.cast(b_.cast(b_.iota(shape[d]), Element::Int32), Element::Float64), shape, {d});
    };
    Node* place = digit(i + 1);
    for (int later = i + 2; later < count(); ++later)
      place = b_.add(b_.mul(place, b_.real(static_cast<double>(radices_[later]))), digit(later));
    const Pair table =
        roots_of_unity(b_, b_.mul(digit(i), place), b_.cast(b_.product(shape), Element::Float64), x->element);
    return map_parts(table, [&](Node* part) { return b_.spread(part, x->shape, axes); });
  }

  Builder& b_;
  const std::vector<int64_t> radices_;
  const int axis_;
};

/// Transforms along the last axis, whose length is twice `half`, and is a power of two that is not known.
/// Every turn of their loops has the same shape, as in Pease's form. That leaves the frequencies out of
/// order, which a convolution does not mind.
class Doubling {
 public:
  Doubling(Builder& b, Node* bits, Node* half, Element element)
      : b_(b),
        bits_(bits),
        half_(half),
        roots_(roots_of_unity(b, b.cast(b.iota(half), Element::Float64),
                              b.cast(b.add(half, half), Element::Float64), element)) {}

  Pair forward(const Pair& x) const {
    const int last = x.real->rank() - 1;
    return loop(x, [&](Node* turn, const Pair& y) {
      const Pair low = map_parts(y, [&](Node* part) { return b_.slice(part, last, b_.integer(0), half_); });
      const Pair high = map_parts(y, [&](Node* part) { return b_.slice(part, last, half_, half_); });
      const Pair odd = times(b_, combined(Prim::Sub, low, high), twiddles(turn, low.real->shape));
      const Pair even = combined(Prim::Add, low, high);
      Shape slim = low.real->shape;
      slim.push_back(b_.integer(1));
      const auto woven = [&](Node* first, Node* second) {
        return b_.reshape(b_.concat({b_.reshape(first, slim), b_.reshape(second, slim)}, last + 1),
                          x.real->shape);
      };
      return Pair{woven(even.real, odd.real), woven(even.imaginary, odd.imaginary)};
    });
  }

  /// It undoes `forward`, turn by turn, but for a factor of the length.
  Pair backward(const Pair& x) const {
    const int last = x.real->rank() - 1;
    return swapped(loop(swapped(x), [&](Node* turn, const Pair& y) {
      const auto every_other = [&](int64_t first) {
        return map_parts(y, [&](Node* part) { return b_.slice(part, last, b_.integer(first), half_, 2); });
      };
      const Pair even = every_other(0);
      const Pair odd = times(b_, every_other(1), twiddles(b_.sub(bits_, turn), even.real->shape));
      const Pair low = combined(Prim::Add, even, odd);
      const Pair high = combined(Prim::Sub, even, odd);
      return Pair{b_.concat({low.real, high.real}, last), b_.concat({low.imaginary, high.imaginary}, last)};
    }));
  }

 private:
  Pair loop(const Pair& x, const std::function<Pair(Node*, const Pair&)>& step) const {
    const Nodes parts =
        b_.repeat(b_.add(bits_, b_.integer(1)), {x.real, x.imaginary}, [&](Node* turn, const Nodes& y) {
          const Pair next = step(turn, {y[0], y[1]});
          return Nodes{next.real, next.imaginary};
        });
    return {parts[0], parts[1]};
  }

  Pair combined(Prim prim, const Pair& x, const Pair& y) const {
    return {b_.apply(prim, {x.real, y.real}), b_.apply(prim, {x.imaginary, y.imaginary})};
  }

  Pair twiddles(Node* turn, const Shape& shape) const {
    Node* places = b_.apply(Prim::ShiftLeft, {b_.apply(Prim::ShiftRight, {b_.iota(half_), turn}), turn});
    return map_parts(roots_,
                     [&](Node* part) { return b_.broadcast(b_.gather(part, {half_}, {places}), shape); });
  }

  Builder& b_;
  /// The logarithm of `half_`.
  Node* bits_;
  Node* half_;
  Pair roots_;
};

/// Along the last axis.
Pair transform_by_chirps(const Call& call, const Pair& x) {
  constexpr int kMostBits = 31;
  Builder& b = call.b;
  const int last = x.real->rank() - 1;
  const Element element = x.real->element;
  Node* length = x.real->shape[last];
  call.tracer.check(b.le(length, b.integer(int64_t{1} << kMostBits)), Status::BadSize);
  Node* bits = b.integer(1);
  for (int bit = 1; bit < kMostBits; ++bit)
    bits = b.where(b.lt(b.integer(int64_t{1} << bit), bound_of(length)), b.integer(bit + 1), bits);
  Node* half = b.apply(Prim::ShiftLeft, {b.integer(1), bits});
  Node* whole = b.add(half, half);

  // exp(-i pi j^2 / n)
  const auto chirps = [&](Node* places) {
    Node* period = b.add(length, length);
    return roots_of_unity(b, b.cast(b.apply(Prim::Rem, {b.mul(places, places), period}), Element::Float64),
                          b.cast(period, Element::Float64), element);
  };
  const auto stretched = [&](const Pair& table, const Shape& shape) {
    return map_parts(table, [&](Node* part) { return b.broadcast(part, shape); });
  };
  Shape longer = x.real->shape;
  longer[last] = whole;
  const Pair own = stretched(chirps(b.iota(length)), x.real->shape);
  const Pair padded = map_parts(times(b, x, own), [&](Node* part) {
    Node* inside = b.take_along(part, b.min(b.places(longer, last), b.sub(length, b.integer(1))), last);
    return b.where(b.lt(b.places(longer, last), length), inside, b.like(part, 0));
  });
  Pair filter = chirps(b.min(b.iota(whole), b.sub(whole, b.iota(whole))));
  Node* share = b.div(b.like(x.real, 1), b.cast(whole, element));
  filter = {b.mul(filter.real, share), b.mul(filter.imaginary, b.apply(Prim::Neg, {share}))};

  Pair convolved;
  if (whole->is_constant()) {
    const auto transform = [&](const Pair& y) {
      return Splitting(b, radices_of(whole->hint), y.real->rank() - 1).run(y);
    };
    const Pair spectrum = transform(padded);
    convolved = swapped(transform(swapped(times(b, spectrum, stretched(transform(filter), longer)))));
  } else {
    const Doubling doubling(b, bits, half, element);
    const Pair spectrum = doubling.forward(padded);
    convolved = doubling.backward(times(b, spectrum, stretched(doubling.forward(filter), longer)));
  }
  return times(b, map_parts(convolved, [&](Node* part) { return b.slice(part, last, b.integer(0), length); }),
               own);
}

/// A kernel for one length is several times faster than one for all.
void fix_where_needed(const Call& call, Pair& x, int axis) {
  constexpr int64_t kLongestOfAny = 1 << 10;
  Builder& b = call.b;
  Shape shape = x.real->shape;
  Node* length = shape[axis];
  const auto is_transformed = [](const Node* part) { return part->is_tracked() || part->batches != 0; };
  if (length->is_constant() ||
      (call.tracer.is_whole && !is_transformed(x.real) && !is_transformed(x.imaginary)))
    return;
  // Any other is likely that of a whole recording, and to be another in each call.
  Node* is_power = b.eq(b.apply(Prim::And, {length, b.sub(length, b.integer(1))}), b.integer(0));
  require(call.tracer.is_whole || b.decide(b.either(is_power, b.le(length, b.integer(kLongestOfAny)))),
          "at this size it is left to the library");
  shape[axis] = b.integer(b.fix(length));
  x = map_parts(x, [&](Node* part) { return b.view(part, shape, b.identity_map(part->rank())); });
}

}  // namespace

Pair fourier_transform(const Call& call, Pair x, int axis, bool is_inverse) {
  Builder& b = call.b;
  if (is_inverse) return swapped(fourier_transform(call, swapped(x), axis, false));
  fix_where_needed(call, x, axis);
  const Node* length = x.real->shape[axis];
  if (length->equals(1)) return x;
  if (length->is_constant() && !radices_of(length->hint).empty())
    return Splitting(b, radices_of(length->hint), axis).run(x);
  const int last = x.real->rank() - 1;
  x = transform_by_chirps(call, map_parts(x, [&](Node* part) { return b.move_axis(part, axis, last); }));
  return map_parts(x, [&](Node* part) { return b.move_axis(part, last, axis); });
}

}  // namespace rushlight::lowering
