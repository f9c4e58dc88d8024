// Runs the threads of one launch. Only one runs at a time in a process.
#pragma once

#include <cstdint>
#include <cstdio>

#define EMULATION_LIBRARY
#include "kernel.h"

namespace emulation {

/// CUDA's codes.
enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kIllegalAddress = 700,
  kAssert = 710,
  kMisalignedAddress = 716,
  kLaunchFailed = 719,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureWrongThread = 908,
};

constexpr unsigned kWarpThreads = 32;
constexpr unsigned kMostThreads = 1024;

/// Of the host's addresses.
struct Range {
  uintptr_t begin = 0, end = 0;
  bool holds(uintptr_t address, size_t bytes) const {
    return address >= begin && address < end && bytes <= end - address;
  }
};

struct Grid {
  const Entry* entry;
  const long long* arguments;
  unsigned blocks, threads;
  int device;
  bool finds_races;
};

struct Fault {
  Result code = kSuccess;
  char text[1024] = "";
};

/// The first fault ends it.
Fault run(const Grid& grid);

/// Ends the launch, from one of its threads.
[[noreturn, gnu::format(printf, 2, 3)]] void stop(Result code, const char* format, ...);

/// The tensor's memory in which that address lies, if there is one on the device now.
Range allocation_at(uintptr_t address, int device);

/// NaN in every float type, and a bad index.
void fill_with_garbage(void* memory, size_t bytes);

}  // namespace emulation
