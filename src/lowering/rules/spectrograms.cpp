// The short-time Fourier transform of a real signal, and its inverse.

#include "lowering/rules/complex.h"
#include "lowering/rules/eager.h"

namespace rushlight::lowering {
namespace {

struct Framing {
  Framing(const Call& call, Element element) : length(call.tracer.settle(call.integer("n_fft"))) {
    Builder& b = call.b;
    hop = call.has("hop_length") ? call.integer("hop_length") : b.div(length, b.integer(4));
    width = call.has("win_length") ? call.tracer.settle(call.integer("win_length")) : length;
    require(length->invariant && hop->invariant && width->invariant, kUnknownForm);
    call.tracer.check(b.both(b.lt(b.integer(0), hop), b.le(width, length)), Status::BadValue);
    // Eager warns that it has none.
    require(call.has("window") || call.tracer.is_whole, "it has no window");
    window = call.has("window") ? call.read("window") : b.broadcast(b.cast(b.real(1), element), {width});
    require(window->rank() == 1 && window->element == element, kUnknownForm);
    call.tracer.unify(window->shape[0], width);
    Node* before = b.div(b.sub(length, width), b.integer(2));
    window = b.pad(window, 0, before, b.sub(b.sub(length, width), before), b.like(window, 0));
    window = b.slice(window, 0, b.integer(0), length);
  }

  Node* length;
  Node* hop = nullptr;
  Node* width = nullptr;
  /// Padded to `length`.
  Node* window = nullptr;
};

const char* norm_of(const Call& call) { return call.flag("normalized") ? "ortho" : "backward"; }

Operand analyse(const Call& call) {
  Builder& b = call.b;
  Node* x = call.read_floats("input");
  require((x->rank() == 1 || x->rank() == 2) && call.has("return_complex") && !call.flag("align_to_window"),
          kUnknownForm);
  require(call.flag("return_complex") || call.tracer.is_whole, "eager warns of this form");
  const Framing framing(call, x->element);
  const int last = x->rank() - 1;
  Node* room = b.sub(x->shape[last], framing.length);
  call.tracer.check(b.le(b.integer(0), room), Status::BadSize);
  Shape shape = x->shape;
  shape[last] = call.tracer.settle(b.add(b.div(room, framing.hop), b.integer(1)));
  shape.push_back(framing.length);
  IndexMap map = b.picking_map(row_major_order(last + 1), last + 2);
  map[last].steps[last] = framing.hop;
  map[last].steps[last + 1] = b.integer(1);
  const Eager frames(call, b.mul(b.view(x, shape, map), b.broadcast(framing.window, shape)));
  const Eager spectra = frames(call.flag("onesided", true) ? "fft_rfft" : "fft_fft", Operand(), -1,
                               norm_of(call))("transpose", -1, -2);
  return call.flag("return_complex") ? spectra : spectra("view_as_real");
}

Operand synthesise(const Call& call) {
  constexpr double kLeastEnvelope = 1e-11;
  Builder& b = call.b;
  const Tensor& plane = *real_plane(call["input"]);
  require(involves_complex(call["input"]) && (plane.rank() == 2 || plane.rank() == 3) &&
              !call.flag("return_complex"),
          kUnknownForm);
  const Framing framing(call, plane.element);
  call.tracer.check(b.le(framing.hop, framing.width), Status::BadValue);
  const int axis = plane.rank() - 2;
  const bool is_half =
      call.has("onesided") ? call.flag("onesided") : b.decide(b.ne(plane.shape[axis], framing.length));
  call.tracer.unify(plane.shape[axis],
                    is_half ? b.add(b.div(framing.length, b.integer(2)), b.integer(1)) : framing.length);
  Node* frames =
      Eager(call.tracer, call["input"])("transpose", -1, -2)("fft_irfft", framing.length, -1, norm_of(call))
          .read();

  Node* count = frames->shape[axis];
  require(count->invariant, "its frames vary in number in the region");
  Node* covered = b.add(framing.length, b.mul(framing.hop, b.sub(count, b.integer(1))));
  Node* start = call.flag("center", true) ? b.div(framing.length, b.integer(2)) : b.integer(0);
  Node* wanted = call.has("length") ? call.integer("length") : b.sub(covered, b.add(start, start));
  call.tracer.check(b.lt(b.integer(0), wanted), Status::BadSize);
  wanted = call.tracer.settle(wanted);
  const bool is_short = b.decide(b.lt(b.sub(covered, start), wanted));
  require(!is_short || call.tracer.is_whole, "eager warns of this form");
  Node* kept = is_short ? b.sub(covered, start) : wanted;
  const auto overlapped = [&](Node* x) {
    return b.slice(b.overlap_add(x, x->rank() - 2, framing.hop, b.integer(1), covered), x->rank() - 2, start,
                   kept);
  };
  Node* envelope = overlapped(b.broadcast(b.mul(framing.window, framing.window), {count, framing.length}));
  call.tracer.check(b.invert(b.lt(envelope, b.like(envelope, kLeastEnvelope))), Status::BadValue);
  Node* sums = overlapped(b.mul(frames, b.broadcast(framing.window, frames->shape)));
  return call.result(b.pad(b.div(sums, b.broadcast(envelope, sums->shape)), axis, b.integer(0),
                           b.sub(wanted, kept), b.like(sums, 0)));
}

}  // namespace

Rules spectrogram_rules() {
  return taking_complex({
      {"stft",
       "input n_fft hop_length? win_length? window? normalized? onesided? return_complex? align_to_window?",
       analyse},
      {"istft",
       "input n_fft hop_length? win_length? window? center? normalized? onesided? length? return_complex?",
       synthesise},
  });
}

}  // namespace rushlight::lowering
