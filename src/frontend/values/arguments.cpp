#include "frontend/values/arguments.h"

#include "frontend/values/tokens.h"

namespace rushlight::frontend {

Vals Arguments::values() const {
  Vals all = positional;
  for (const auto& [name, value] : keywords) all.push_back(value);
  return all;
}

std::vector<Val*> Arguments::places() {
  std::vector<Val*> all;
  for (Val& value : positional) all.push_back(&value);
  for (auto& [name, value] : keywords) all.push_back(&value);
  return all;
}

bool Arguments::has_spread() const { return std::ranges::any_of(positional, is_spread); }

}  // namespace rushlight::frontend
