#include "values/indexed_text.h"

#include "values/characters.h"

namespace rushlight::runtime {
namespace {

constexpr int64_t kBetweenLandmarks = 16;

}  // namespace

void IndexedText::build_index() const {
  length_ = count_code_points(bytes_);
  if (length_ == std::ssize(bytes_)) return;
  int64_t point = 0;
  for (size_t offset = 0; offset < bytes_.size(); ++offset) {
    if (!is_continuation(bytes_[offset]) && point++ % kBetweenLandmarks == 0) landmarks_.push_back(offset);
  }
}

int64_t IndexedText::length() const {
  std::call_once(indexed_, [this] { build_index(); });
  return length_;
}

size_t IndexedText::offset_of(int64_t point) const {
  if (point == length()) return bytes_.size();
  if (landmarks_.empty()) return point;
  size_t offset = landmarks_[point / kBetweenLandmarks];
  for (int64_t left = point % kBetweenLandmarks; left > 0;) {
    if (!is_continuation(bytes_[++offset])) --left;
  }
  return offset;
}

std::string_view IndexedText::part(int64_t start, int64_t stop) const {
  const size_t first = offset_of(start);
  return std::string_view(bytes_).substr(first, offset_of(stop) - first);
}

}  // namespace rushlight::runtime
