#include "ir/classes.h"

#include <algorithm>

namespace rushlight::ir {

bool derives_from(const Class* type, std::string_view name) {
  return type != nullptr && (type->name == name || std::ranges::find(type->bases, name) != type->bases.end());
}

ClassRef make_tuple_class(std::string name, std::vector<std::string> fields) {
  return std::make_shared<const Class>(Class{
      .name = std::move(name), .form = Class::Form::Tuple, .bases = {"tuple"}, .fields = std::move(fields)});
}

const ClassRef& size_class() {
  static const ClassRef type = make_tuple_class("torch.Size", {});
  return type;
}

const ClassRef& finfo_class() {
  static const ClassRef type = make_tuple_class(
      "torch.finfo", {"bits", "eps", "max", "min", "tiny", "smallest_normal", "resolution", "dtype"});
  return type;
}

}  // namespace rushlight::ir
