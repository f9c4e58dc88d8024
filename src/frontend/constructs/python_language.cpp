#include "frontend/constructs/python_language.h"

#include "frontend/constructs/calls.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/type_tests.h"

namespace rushlight::frontend {
namespace {

class Python final : public Language {
 public:
  Val stage_exception(Context& cx, const Val& exception) const override {
    return stage(cx, exception, Lowering::Copy);
  }

  Val is_stop_iteration(Context& cx, const Val& exception) const override {
    return is_instance(cx, exception, borrow(PyExc_StopIteration));
  }

  void run_finalizer(Context& cx, const Val& object) const override {
    call_prelude(cx, as<Generator>(object) != nullptr ? "finalize_generator" : "finalize_instance", {object});
  }
};

}  // namespace

const Language& python_language() {
  static const Python language;
  return language;
}

}  // namespace rushlight::frontend
