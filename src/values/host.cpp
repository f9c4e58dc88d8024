#include "values/host.h"

#include <iostream>

namespace rushlight::runtime {
namespace {

constexpr Host kDefaultHost = {
    .print =
        [](std::string_view text, bool flush) {
          std::cout << text;
          if (flush) std::cout.flush();
        },
    .warn = [](std::string_view message,
               std::string_view category) { std::cerr << category << ": " << message << '\n'; },
    .check_interrupt = [] {},
    .adopt_error = [] { return Value(); },
};

thread_local const Host* current_host = &kDefaultHost;

}  // namespace

const Host& host() { return *current_host; }
const Host& default_host() { return kDefaultHost; }

HostScope::HostScope(const Host& host) : previous_(std::exchange(current_host, &host)) {}
HostScope::~HostScope() { current_host = previous_; }

}  // namespace rushlight::runtime
