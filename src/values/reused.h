#pragma once

#include <utility>

namespace rushlight::runtime {

/// A small vector that keeps what memory it has grown for the thread's next one of its type, so that a large
/// program's calls do not allocate. It starts empty.
template <class Vector>
class Reused : public Vector {
 public:
  /// With `may_grow` false it is a plain vector.
  explicit Reused(bool may_grow) : may_grow_(may_grow) {
    if (may_grow_) Vector::operator=(std::move(spare()));
  }
  Reused(const Reused&) = delete;
  Reused& operator=(const Reused&) = delete;
  ~Reused() {
    if (!may_grow_) return;
    this->clear();
    if (this->capacity() > spare().capacity()) spare() = std::move(static_cast<Vector&>(*this));
  }

 private:
  static Vector& spare() {
    thread_local Vector kept;
    return kept;
  }

  const bool may_grow_;
};

}  // namespace rushlight::runtime
