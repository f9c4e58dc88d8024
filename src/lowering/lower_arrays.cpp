// NumPy's arrays in a whole method, where torch is given one that was made beforehand. An array is an object
// around a tensor, as in aten/arrays.cpp.

#include "ir/classes.h"
#include "lowering/lowering.h"
#include "lowering/rules/eager.h"

namespace rushlight::lowering {

std::optional<Operand> Lowering::array_for_torch(const std::string& builtin, const Operand& given) {
  const bool is_index = builtin == "numpy.as_index";
  require(is_index || builtin == "numpy.for_torch", "a library does not compute with NumPy's arrays");
  if (given.is(Kind::Tensor | Kind::Slice | Kind::None | Kind::Ellipsis | ir::kReal)) return given;
  constexpr const char* kNotPlain = "it is decomposed for a plain array only";
  require(given.kind == Kind::Object && derives_from(given.type.get(), "numpy.ndarray"), kNotPlain);
  const auto field = [&](const char* name) {
    const Operand* entry = find_entry(given, Operand::of(Kind::Str, name));
    require(entry != nullptr, kNotPlain);
    return entry->items[1];
  };
  const Eager tensor(tracer_, Operand::of(tensor_of(field("_tensor"))));
  require(field("_places").kind == Kind::None && tensor.rank() > 0, kNotPlain);
  const bool is_mask = tensor.tensor->element == Element::Bool || tensor.tensor->element == Element::UInt8;
  return is_index && !is_mask ? tensor("long") : tensor("detach");
}

}  // namespace rushlight::lowering
