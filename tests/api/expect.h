#pragma once

#include <atomic>
#include <iostream>
#include <string_view>

// A test program prints each check that fails, and exits with their number.

inline std::atomic<int> failures = 0;

#define EXPECT(...) (void)((__VA_ARGS__) || (++failures, std::cerr << __LINE__ << ": " #__VA_ARGS__ "\n"))

template <class Error, class Action>
bool throws(std::string_view text, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos) return true;
    std::cerr << error.what() << '\n';
  }
  return false;
}
