#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace rushlight::ir {

struct ParseError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The text form. With locations, `parse` gives back the same module.
std::string print(const Module& module, bool with_locations = true);

/// Throws a ParseError that names the line and column. The result is not verified.
std::unique_ptr<Module> parse(std::string_view text);

}  // namespace rushlight::ir
