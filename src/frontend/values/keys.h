#pragma once

#include <cstdint>

namespace rushlight::frontend {

// Knowledge finds a site by a key, which must be the same in every pass. A site that stands for a place in
// the program has a hash of the calls that led there (`site_key`). Any other has a topic, mixed with what it
// is about.

/// Two sites with one key would be one site, so no simple relation between the inputs may cancel out.
inline uint64_t mix(uint64_t seed, uint64_t value) {
  const auto scramble = [](uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31);
  };
  return scramble(scramble(seed + 0x9e3779b97f4a7c15ULL) ^ value);
}
inline uint64_t mix(uint64_t seed, const void* address) {
  return mix(seed, reinterpret_cast<uintptr_t>(address));
}

/// Each says what it is mixed with, and where it is explained.
enum class Topic : uint8_t {
  // Sites that sum up run-time values.
  Outside,        ///< All that the caller may pass.
  Type,           ///< The parts of an Abstract, as an item of a tuple.
  TupleOfLength,  ///< The length.
  TupleOfAnyLength,
  ExampleClass,       ///< A class whose instances come from outside.
  CopiedException,    ///< Its class.
  CaughtException,    ///< Any that the run time raises.
  ExceptionLinks,     ///< exception_links.h.
  CarriedAttributes,  ///< A class of containers. container_attributes.h.
  TupleAttributes,    ///< A class of tuples. tuple_attributes.h.
  Walks,              ///< walks.h.
  Arrays,             ///< numpy_arrays.h.
  StoredSlot,         ///< A place of the Python heap that the code stores to. slots.h.
  RecursiveCall,      ///< Its frame's context. recursion.h.

  // Lessons, which a pass learns and the later ones act on.
  MergedClosure,           ///< The site of a function that must be a run-time object from its definition on.
  GeneratorPosition,       ///< The frame's context of a generator that must be resumed. generators.h.
  Yield,                   ///< A generator's position, and the number of a yield at which it can stand.
  GuardedGenerator,        ///< Its frame's context. lifetimes.h.
  GuardedHandler,          ///< A `try` or a `with`. caught_writes.h.
  UnboxedVariable,         ///< Its site. caught_writes.h.
  HandoverRequest,         ///< A cell's site. handover.h.
  FailedHandover,          ///< A loop. handover.h.
  KeptCache,               ///< A cache that is state of the program. caches.h.
  WrittenBeside,           ///< A site of containers. container_attributes.h.
  WrittenTupleAttributes,  ///< A class of tuples. tuple_attributes.h.
  DisabledTorchFunction,   ///< A frame's context and code. tensor_subclasses.h.
  ArrayCall,               ///< A call that makes an array. numpy_arrays.h.

  // Identities.
  EntryPoint,   ///< Its number. The context of its frame.
  Twin,         ///< A cell. handover.h.
  NumpyNumber,  ///< A marked number. numpy_numbers.h.
  ArrayMemory,  ///< The array that owns it. numpy_arrays.h.
};

template <class... Parts>
uint64_t key_of(Topic topic, const Parts&... parts) {
  uint64_t key = mix(0, static_cast<uint64_t>(topic));
  ((key = mix(key, parts)), ...);
  return key;
}

}  // namespace rushlight::frontend
