#pragma once

#include "operators/row.h"

// How a row's facts are written: a family, then what differs from it, as in `kPointwise | Saves::Result`.

namespace rushlight::operators {

#define RUSHLIGHT_FACT(Fact, field)             \
  constexpr Row operator|(Row row, Fact fact) { \
    row.field = fact;                           \
    return row;                                 \
  }
RUSHLIGHT_FACT(Family, family)
RUSHLIGHT_FACT(Result, result)
RUSHLIGHT_FACT(Layout, layout)
RUSHLIGHT_FACT(Saves, saves)
RUSHLIGHT_FACT(Placement, placement)
RUSHLIGHT_FACT(Autocast, autocast)
RUSHLIGHT_FACT(Batching, batching)
RUSHLIGHT_FACT(Fusion, fusion)
#undef RUSHLIGHT_FACT

constexpr Row operator|(Row row, Trait trait) {
  row.traits |= trait;
  return row;
}

/// Its schema and tags tell all of its effects. Nothing else is known.
inline constexpr Row kAudited;
/// What an operator with no row gets.
inline constexpr Row kBarrier = kAudited | kHiddenEffects | kRestMayBeNone;

inline constexpr Row kOrdinary =
    kAudited | Result::New | Autocast::Nothing | Batching::Same | Fusion::Computes;
/// It is fused, and passes know no more of it than its schema says.
inline constexpr Row kFused = kAudited | Fusion::Computes;
inline constexpr Row kPointwise = kOrdinary | Family::Pointwise | Layout::Follows | kFusedInPlace;
inline constexpr Row kReduction = kOrdinary | Family::Reduction | Layout::Contiguous;
inline constexpr Row kProduct = kOrdinary | Family::Product | Autocast::Narrows;
inline constexpr Row kLayer = kProduct | Batching::Unknown | Fusion::BeatsLibrary;
inline constexpr Row kImage = kOrdinary | Family::Reduction | Autocast::Unknown | Batching::Unknown;
inline constexpr Row kCopy = kOrdinary | Family::Copy | Saves::NoFloats;
inline constexpr Row kFactory = kOrdinary | Family::Factory;
inline constexpr Row kView = kOrdinary | Family::View | Result::View | Fusion::Free;
/// It gives its input itself where there is nothing to do.
inline constexpr Row kConversion = kCopy | Result::Unknown | Fusion::Free;
inline constexpr Row kQuery = kOrdinary | Family::Query | Result::Unknown | Fusion::Free;

}  // namespace rushlight::operators
