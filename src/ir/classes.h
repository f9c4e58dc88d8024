#pragma once

#include "ir/module.h"

// The classes that both the compiler and the run time make for themselves.

namespace rushlight::ir {

using ClassRef = std::shared_ptr<const Class>;

/// Whether `type`, which may be null, or one of its bases has this name.
bool derives_from(const Class* type, std::string_view name);

/// A class of named tuples.
ClassRef make_tuple_class(std::string name, std::vector<std::string> fields);
/// "torch.Size".
const ClassRef& size_class();
const ClassRef& finfo_class();

}  // namespace rushlight::ir
