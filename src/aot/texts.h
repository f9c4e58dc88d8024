#pragma once

#include "aot/layout.h"

// The files of a library that are text.

namespace rushlight::aot {

/// What they tell of it.
struct Description {
  const Plan& plan;
  const Interface& interface;
  const Layout& layout;
  const codegen::Target& target;
  int64_t weight_bytes = 0;
  /// Those of NAME.weights, or 0 if the weights are inside.
  int64_t weight_file_bytes = 0;

  int64_t own_words() const {
    return static_cast<int64_t>(sizeof(table::Own) / sizeof(Word)) + plan.capacity_count;
  }
};

/// NAME.h
std::string write_header(const Description& library);
/// NAME_run.c
std::string write_host(const Description& library);
/// NAME.json
std::string write_json(const Description& library);
/// CMakeLists.txt
std::string write_cmake(const Description& library);

/// What leads from a struct of results to a field of this form, such as `as.form1.`.
inline std::string path_to(const Function& function, const Form& form) {
  return function.forms.size() > 1 ? "as.form" + std::to_string(&form - function.forms.data()) + "." : "";
}

}  // namespace rushlight::aot
