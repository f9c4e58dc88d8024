#pragma once

#include <mutex>

#include "values/value.h"

namespace rushlight::runtime {

/// What a str holds: UTF-8, and an index that finds any code point in constant time. The index is made at
/// its first use, by whichever thread comes first.
class IndexedText : public c10::intrusive_ptr_target {
 public:
  explicit IndexedText(std::string bytes) : bytes_(std::move(bytes)) {}
  /// The caller has checked the kind.
  static const IndexedText& of(const Value& text) {
    return static_cast<const IndexedText&>(*static_cast<const c10::intrusive_ptr_target*>(text.identity()));
  }

  const std::string& bytes() const { return bytes_; }
  int64_t length() const;
  /// The code points from `start` up to `stop`, where 0 <= start <= stop <= length.
  std::string_view part(int64_t start, int64_t stop) const;

 private:
  void build_index() const;
  size_t offset_of(int64_t point) const;

  std::string bytes_;
  mutable std::once_flag indexed_;
  mutable int64_t length_ = 0;
  /// The offsets of evenly spaced code points. Empty where each takes one byte.
  mutable std::vector<size_t> landmarks_;
};

}  // namespace rushlight::runtime
