#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "rushlight/errors.h"

// Functions as arguments and results.
//
//   model.forward({x, y, rushlight::callable([](double a, double b) { return a + b; })});

namespace rushlight {

using Kwargs = std::unordered_map<std::string, c10::IValue>;

/// The general form of a host's function. A container among its inputs is a copy.
using Callable = std::function<c10::IValue(const std::vector<c10::IValue>& inputs, const Kwargs& kwargs)>;

/// An argument for a parameter that takes a function, or a module whose `forward` is called. It runs on the
/// calling thread. A ProgramError that it throws is raised in the program as that type, and any other
/// exception as a RuntimeError.
c10::IValue callable(Callable function);

/// Calls a function that a method returned.
c10::IValue call(const c10::IValue& function, const std::vector<c10::IValue>& inputs);

namespace detail {

/// These throw a TypeError for the program.
void require_inputs(size_t count, const std::vector<c10::IValue>& inputs, const Kwargs& kwargs);
[[noreturn]] void reject_input(size_t index, const c10::IValue& input);

template <class T>
T input_as(const std::vector<c10::IValue>& inputs, size_t index) {
  const c10::IValue& input = inputs[index];
  try {
    // As in Python, an int will do for a float.
    if constexpr (std::is_floating_point_v<T>) {
      return static_cast<T>(input.toScalar().toDouble());
    } else {
      return input.to<T>();
    }
  } catch (const c10::Error&) {
    reject_input(index, input);
  }
}

template <class Result, class... Inputs, size_t... Indices>
c10::IValue invoke(const std::function<Result(Inputs...)>& function, const std::vector<c10::IValue>& inputs,
                   std::index_sequence<Indices...> /*indices*/) {
  if constexpr (std::is_void_v<Result>) {
    function(input_as<std::decay_t<Inputs>>(inputs, Indices)...);
    return {};
  } else {
    return c10::IValue(function(input_as<std::decay_t<Inputs>>(inputs, Indices)...));
  }
}

template <class Result, class... Inputs>
Callable generalize(std::function<Result(Inputs...)> function) {
  return [function = std::move(function)](const std::vector<c10::IValue>& inputs, const Kwargs& kwargs) {
    require_inputs(sizeof...(Inputs), inputs, kwargs);
    return invoke(function, inputs, std::index_sequence_for<Inputs...>());
  };
}

}  // namespace detail

/// The same for a function whose parameters are what an IValue converts to: at::Tensor, double, int64_t...
template <class Function, std::enable_if_t<!std::is_convertible_v<Function, Callable>, int> = 0>
c10::IValue callable(Function function) {
  return callable(detail::generalize(std::function(std::move(function))));
}

namespace detail {

template <class T, class = void>
inline constexpr bool kIsFunction = std::is_convertible_v<T, Callable>;
template <class T>
inline constexpr bool kIsFunction<T, std::void_t<decltype(std::function(std::declval<T>()))>> = true;

template <class T>
c10::IValue argument(T&& value) {
  if constexpr (kIsFunction<std::decay_t<T>>) {
    return callable(std::forward<T>(value));
  } else {
    return c10::IValue(std::forward<T>(value));
  }
}

}  // namespace detail
}  // namespace rushlight
