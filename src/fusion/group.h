#pragma once

#include "fusion/folder.h"

namespace rushlight::fusion {

/// Gathers consecutive nests that can share loops, and emits them.
///
/// Pointwise nests and totals over one shape make a run: they share all their loops, and pass values in
/// registers.
/// Runs and reductions that keep to the same row share the loops over rows, so that a norm or a softmax
/// passes over memory once.
class Group {
 public:
  explicit Group(Elements& elements) : elements_(elements), writer_(elements.writer) {}

  /// First emits the nests so far, if this one cannot join them.
  void add(Nest nest);
  void flush();
  /// Whether a nest that has not been emitted yet writes this buffer.
  bool will_write(int buffer) const;

 private:
  using Run = std::vector<Nest>;

  bool join(Nest& nest);
  bool worth_sharing_rows(const Nest& nest, size_t depth) const;
  bool read_only_by(const Nest& producer, std::span<const Run> runs) const;
  void shrink_row_buffers();

  Dimensions merge_dimensions(Dimensions dimensions, std::span<const Run> runs);
  void emit_loops(Dimensions dimensions, int lanes, std::optional<Polynomial> cost,
                  const std::function<void()>& fill);
  void emit_run(const Run& run, size_t depth);
  /// `take` is given the element of each total.
  void emit_elements(const Run& run, const Folder::Take& take = {});
  void emit_totals(const Run& run, const Dimensions& kept, int lanes, const Polynomial& cost);
  void emit_fold(const Nest& nest, const Dimensions& folded, int lanes);
  void emit_scan(const Nest& nest, const Dimensions& folded);

  Elements& elements_;
  Writer& writer_;
  std::vector<Run> runs_;
  /// How many outer loops the runs share, when there are several.
  size_t depth_ = 0;
};

}  // namespace rushlight::fusion
