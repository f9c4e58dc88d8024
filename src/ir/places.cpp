#include "ir/places.h"

#include "ir/spelling.h"

namespace rushlight::ir {
namespace {

/// The path below site-packages or dist-packages. Empty for any other file.
std::string_view path_in_package(const Location& location) {
  constexpr std::string_view kFolder = "-packages/";
  const size_t folder = location.file.rfind(kFolder);
  if (!location.library || folder == std::string::npos) return {};
  return std::string_view(location.file).substr(folder + kFolder.size());
}

bool is_passed_over(const Location& location) {
  if (!location.library) return location.file.starts_with("<eval_with_key>");
  const std::string_view path = path_in_package(location);
  return path.empty() || path.starts_with("torch/") || path.starts_with("rushlight/");
}

}  // namespace

const Location& authors_line(const Location& innermost) {
  const Location* location = &innermost;
  while (is_passed_over(*location) && location->caller != nullptr) location = location->caller.get();
  return *location;
}

std::string describe_line(const Location& location) {
  std::string file(path_in_package(location));
  if (file.empty()) file = location.file.substr(location.file.rfind('/') + 1);
  return printable(file) + ":" + std::to_string(location.line);
}

std::string in_submodule(const Location& location) {
  return location.module_path.empty() ? "" : " in '" + printable(location.module_path) + "'";
}

}  // namespace rushlight::ir
