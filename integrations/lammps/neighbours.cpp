#include "neighbours.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rushlight::lammps {
namespace {

/// A cell is one number, with a digit of this base for each of z, y and x.
constexpr int64_t kCellsPerSide = int64_t{1} << 21;

double squared_distance(const double* a, const double* b) {
  const double x = a[0] - b[0], y = a[1] - b[1], z = a[2] - b[2];
  return x * x + y * y + z * z;
}

}  // namespace

bool Neighbours::is_current(const double* const* positions, int count, double skin) const {
  if (points_.size() != static_cast<size_t>(count)) return false;
  for (int i = 0; i < count; ++i) {
    if (!(squared_distance(positions[i], points_[i].data()) <= skin * skin / 4)) return false;
  }
  return true;
}

uint64_t Neighbours::cell_of(const Point& point) const {
  uint64_t cell = 0;
  for (int axis = 2; axis >= 0; --axis) {
    const double digit = std::floor((point[axis] - points_[0][axis]) / radius_) + kCellsPerSide / 2.0;
    cell = cell * kCellsPerSide + static_cast<uint64_t>(std::clamp(digit, 1.0, kCellsPerSide - 2.0));
  }
  return cell;
}

void Neighbours::update(const double* const* positions, int count, double cutoff, double skin) {
  if (radius_ == cutoff + skin && is_current(positions, count, skin)) return;
  radius_ = cutoff + skin;
  points_.clear();
  by_cell_.clear();
  for (int i = 0; i < count; ++i) {
    const Point point{positions[i][0], positions[i][1], positions[i][2]};
    if (!std::isfinite(point[0] + point[1] + point[2])) {
      throw std::runtime_error("an atom's position is not finite");
    }
    points_.push_back(point);
    by_cell_.emplace_back(cell_of(point), i);
  }
  std::sort(by_cell_.begin(), by_cell_.end());
  rows_.resize(count);
  is_filled_.assign(count, false);
}

const std::vector<int>& Neighbours::candidates(int point) {
  std::vector<int>& row = rows_[point];
  if (is_filled_[point]) return row;
  is_filled_[point] = true;
  row.clear();
  const uint64_t cell = cell_of(points_[point]);
  for (int z = -1; z <= 1; ++z) {
    for (int y = -1; y <= 1; ++y) {
      const uint64_t middle = cell + (z * kCellsPerSide + y) * kCellsPerSide;
      auto other = std::lower_bound(by_cell_.begin(), by_cell_.end(), std::pair(middle - 1, 0));
      for (; other != by_cell_.end() && other->first <= middle + 1; ++other) {
        const double squared = squared_distance(points_[point].data(), points_[other->second].data());
        if (squared <= radius_ * radius_ && other->second != point) row.push_back(other->second);
      }
    }
  }
  return row;
}

}  // namespace rushlight::lammps
