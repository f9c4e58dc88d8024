#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace rushlight::ir {

struct ParseError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// How deep regions and literals may nest in text, and how long a location's chain of callers may be.
inline constexpr int kNestingLimit = 2000;
inline constexpr size_t kNodeLimit = 2'000'000;

/// The type that the text form leaves unsaid: a constant's kind, Never for `core::undefined`, else Any.
Type implied_type(const Value& value);

/// The text form. With locations, `parse` gives back the same module.
std::string print(const Module& module, bool with_locations = true);

/// What to show in place of a value's type, or else nothing.
using Annotate = std::function<std::string(const Value&)>;

/// One function, for reading: no tables, each slot named in a comment, and nodes as opaque.h shows them.
std::string print(const Module& module, const Function& function, const Annotate& annotate);

/// Throws a ParseError that names the line and column. The result is not verified.
std::unique_ptr<Module> parse(std::string_view text);

/// The inverse of Literal::str.
Literal parse_literal(std::string_view text);

}  // namespace rushlight::ir
