#pragma once

#include <atomic>
#include <memory>

#include "rushlight/errors.h"

namespace rushlight {

/// Lets one thread stop the calls of another. Copies share one flag, which stays set.
///
///   rushlight::Cancellation stop;                      // another thread calls stop.cancel()
///   const rushlight::Cancellation::Scope scope(stop);
///   model.forward(inputs);                             // throws rushlight::Cancelled
class Cancellation {
 public:
  /// Safe in a signal handler.
  void cancel() const noexcept { flag_->store(true); }
  bool is_cancelled() const noexcept { return flag_->load(); }

  /// While it lives, this thread's calls obey the cancellation: at their start, and between the turns of a
  /// loop or a recursion. One operator is never cut short. Scopes nest, and all of them hold.
  class Scope {
   public:
    explicit Scope(const Cancellation& cancellation);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    struct Watch;
    std::unique_ptr<Watch> watch_;
  };

 private:
  std::shared_ptr<std::atomic<bool>> flag_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace rushlight
