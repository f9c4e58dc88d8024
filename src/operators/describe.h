#pragma once

#include <map>
#include <string>
#include <vector>

namespace rushlight::operators {

/// A row's fields by name, each spelled as in row.h. "names" and "traits" are separated by spaces.
using Description = std::map<std::string, std::string>;

/// For the tests, and for the script that writes the manual's list.
std::vector<Description> describe_operators();
std::vector<Description> describe_attributes();

}  // namespace rushlight::operators
