#include "rushlight/cancellation.h"

#include "values/error.h"
#include "values/host.h"

namespace rushlight {

struct Cancellation::Scope::Watch {
  explicit Watch(Cancellation watched) : cancellation(std::move(watched)) {
    host.check_interrupt = check;
    innermost = this;
  }
  ~Watch() { innermost = outer; }

  static void check() {
    for (const Watch* watch = innermost; watch != nullptr; watch = watch->outer) {
      if (watch->cancellation.is_cancelled()) throw runtime::Interrupted("the call was cancelled");
      if (watch->earlier_check != check) watch->earlier_check();
    }
  }

  static inline thread_local const Watch* innermost = nullptr;

  const Cancellation cancellation;
  const Watch* const outer = innermost;
  runtime::Host host = runtime::host();
  void (*const earlier_check)() = host.check_interrupt;
  const runtime::HostScope scope{host};
};

Cancellation::Scope::Scope(const Cancellation& cancellation)
    : watch_(std::make_unique<Watch>(cancellation)) {}

Cancellation::Scope::~Scope() = default;

}  // namespace rushlight
