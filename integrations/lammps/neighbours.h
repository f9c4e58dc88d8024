#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <vector>

namespace rushlight::lammps {

using Point = std::array<double, 3>;

/// A Verlet list, whose rows are filled as they are asked for.
///
/// LAMMPS's own lists have either no ghost's neighbours or every ghost's. A model with several layers needs
/// those of a few, and a small periodic box has many times more ghosts than atoms.
class Neighbours {
 public:
  /// Starts again if a point has moved by more than half the skin. It need not be the same atom as before.
  void update(const double* const* positions, int count, double cutoff, double skin);
  /// All within the cutoff of a point, and some more.
  const std::vector<int>& candidates(int point);

 private:
  bool is_current(const double* const* positions, int count, double skin) const;
  uint64_t cell_of(const Point& point) const;

  double radius_ = 0;
  std::vector<Point> points_;
  /// Each point with its cell, in order. Unlike a grid, it costs nothing for empty space.
  std::vector<std::pair<uint64_t, int>> by_cell_;
  std::vector<std::vector<int>> rows_;
  std::vector<bool> is_filled_;
};

}  // namespace rushlight::lammps
