#include "rewrites/sweeps/min_cut.h"

#include <algorithm>

namespace rushlight::primitives::sweeps {

int MinCut::add_vertex() {
  leaving_.emplace_back();
  return static_cast<int>(leaving_.size()) - 1;
}

void MinCut::add_edge(int from, int to, int64_t cost) {
  leaving_[from].push_back(edges_.size());
  edges_.push_back({to, cost});
  leaving_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

bool MinCut::find_depths() {
  depths_.assign(leaving_.size(), -1);
  depths_[kSource] = 0;
  std::vector<int> queue = {kSource};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const size_t number : leaving_[queue[next]]) {
      const Edge& edge = edges_[number];
      if (edge.room == 0 || depths_[edge.to] >= 0) continue;
      depths_[edge.to] = depths_[queue[next]] + 1;
      queue.push_back(edge.to);
    }
  }
  return is_with_source(kSink);
}

void MinCut::fill_shortest_paths() {
  std::vector<size_t> tried(leaving_.size());
  std::vector<size_t> path;
  while (true) {
    const int here = path.empty() ? kSource : edges_[path.back()].to;
    if (here == kSink) {
      int64_t flow = kUncuttable;
      for (const size_t number : path) flow = std::min(flow, edges_[number].room);
      for (const size_t number : path) {
        edges_[number].room -= flow;
        edges_[number ^ 1].room += flow;
      }
      path.clear();
    } else if (tried[here] < leaving_[here].size()) {
      const size_t number = leaving_[here][tried[here]];
      if (edges_[number].room > 0 && depths_[edges_[number].to] == depths_[here] + 1) {
        path.push_back(number);
      } else {
        ++tried[here];
      }
    } else if (path.empty()) {
      return;
    } else {
      ++tried[edges_[path.back() ^ 1].to];
      path.pop_back();
    }
  }
}

void MinCut::solve() {
  while (find_depths()) fill_shortest_paths();
}

}  // namespace rushlight::primitives::sweeps
