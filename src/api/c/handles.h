#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <stdexcept>
#include <string>

#include "rushlight/c_api.h"
#include "rushlight/errors.h"

struct rushlight_value {  // NOLINT(readability-identifier-naming)
  c10::IValue held;
  /// It is, or holds, a tensor that was given to `rushlight_require_gradient`.
  bool wants_gradient = false;
};

namespace rushlight::c {

/// Call while handling any exception.
rushlight_error* current_error() noexcept;

/// The body of every function that returns an error.
template <class Action>
rushlight_error* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) throw std::invalid_argument(std::string("'") + name + "' is NULL");
  return pointer;
}

/// Throws a TypeError that says what the value is, unless `fits`.
void expect(const rushlight_value* value, bool (*fits)(const c10::IValue&), const char* wanted);

}  // namespace rushlight::c
