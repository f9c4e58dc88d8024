#pragma once

#include <functional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "frontend/state/context.h"

namespace rushlight::frontend {

/// An argument of an intrinsic that the caller may leave out, and that is then null.
struct Optional : Val {
  Val or_else(const Val& fallback) const { return *this ? static_cast<const Val&>(*this) : fallback; }
};

/// A function that the evaluator implements itself. Its C++ signature is its Python one: after the Context
/// comes a Val for each required argument, an Optional for each other, and perhaps a Vals for all the rest.
/// It may return a bool, or nothing for None.
class Intrinsic {
 public:
  template <class Result, class... Parameters>
  Intrinsic(std::string_view name, Result (*function)(Context&, const Parameters&...))
      : name(name),
        fewest((size_t{std::is_same_v<Parameters, Val>} + ... + 0)),
        most((std::is_same_v<Parameters, Vals> || ...) ? SIZE_MAX : sizeof...(Parameters)),
        run([function](Context& cx, const Vals& given) {
          return spread_over(function, cx, given, std::index_sequence_for<Parameters...>());
        }) {}

  std::string_view name;
  size_t fewest, most;
  std::function<Val(Context&, const Vals&)> run;

 private:
  template <class Parameter>
  static Parameter argument_at(const Vals& given, size_t place) {
    if constexpr (std::is_same_v<Parameter, Vals>) {
      return {given.begin() + static_cast<ptrdiff_t>(place), given.end()};
    } else if constexpr (std::is_same_v<Parameter, Optional>) {
      return {place < given.size() ? given[place] : Val()};
    } else {
      return given.at(place);
    }
  }

  template <class Result, class... Parameters, size_t... kPlaces>
  static Val spread_over(Result (*function)(Context&, const Parameters&...), Context& cx, const Vals& given,
                         std::index_sequence<kPlaces...> /*places*/) {
    const auto result = [&] { return function(cx, argument_at<Parameters>(given, kPlaces)...); };
    if constexpr (std::is_void_v<Result>) {
      result();
      return py::none();
    } else if constexpr (std::is_same_v<Result, bool>) {
      return py::bool_(result());
    } else {
      return result();
    }
  }
};

}  // namespace rushlight::frontend
