#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace rushlight::primitives::sweeps {

/// The cheapest set of edges that parts a source from a sink, by Dinic's method.
class MinCut {
 public:
  static constexpr int kSource = 0;
  static constexpr int kSink = 1;
  static constexpr int64_t kUncuttable = std::numeric_limits<int64_t>::max() / 4;

  int add_vertex();
  void add_edge(int from, int to, int64_t cost);
  /// Some cut must be finite.
  void solve();
  bool is_with_source(int vertex) const { return depths_[vertex] >= 0; }

 private:
  struct Edge {
    int to;
    int64_t room;
  };

  bool find_depths();
  void fill_shortest_paths();

  /// Each is followed or preceded by its reverse.
  std::vector<Edge> edges_;
  std::vector<std::vector<size_t>> leaving_{2};
  std::vector<int> depths_;
};

}  // namespace rushlight::primitives::sweeps
