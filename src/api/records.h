#pragma once

#include <string>

#include "ir/module.h"
#include "values/value.h"

namespace rushlight::api {

/// The entry of the class table that says which records an argument holds. See docs/format.md.
inline std::string record_entry_name(const ir::Method& method, const ir::Parameter& parameter) {
  return "<argument " + method.name + "." + parameter.name + ">";
}

/// That entry's value: a layout, or the signature of a shell. Null where there is none.
inline const ir::Literal* record_form(const ir::Module& module, const ir::Method& method,
                                      const ir::Parameter& parameter) {
  const auto entry = module.find_class(record_entry_name(method, parameter));
  return entry != nullptr ? &entry->value : nullptr;
}

/// Makes an object of each dict that stands for a record. `value` is newly converted, and may be changed.
runtime::Value with_records(const ir::Module& module, runtime::Value value, const ir::Literal& layout);

}  // namespace rushlight::api
