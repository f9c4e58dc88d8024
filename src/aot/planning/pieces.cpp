#include "aot/planning/pieces.h"

#include <algorithm>

namespace rushlight::aot {
namespace {

using Size = lowering::TensorForm::Size;

/// Equal for sizes that are surely equal.
std::string key_of(const Size& size) { return size.varies ? size.name : std::to_string(size.example); }

std::string_view name_of(const ir::ClassRef& type) {
  return type != nullptr ? std::string_view(type->name) : "";
}

bool have_one_structure(const Piece& a, const Piece& b) {
  const lowering::ValueForm& x = a.form;
  const lowering::ValueForm& y = b.form;
  return a.items == b.items && x.kind == y.kind && x.text == y.text && name_of(x.type) == name_of(y.type) &&
         x.keys == y.keys && x.max_length == y.max_length && x.tensor.obstacle == y.tensor.obstacle &&
         x.tensor.element == y.tensor.element && x.tensor.sizes.size() == y.tensor.sizes.size() &&
         x.tensor.requires_grad == y.tensor.requires_grad;
}

}  // namespace

bool have_one_structure(const Pieces& a, const Pieces& b) {
  return a.roots == b.roots && std::ranges::equal(a.all, b.all, [](const Piece& x, const Piece& y) {
           return have_one_structure(x, y);
         });
}

Pieces joined(const Pieces& a, const Pieces& b) {
  Pieces both = a;
  // Sizes that are equal on each side stay one symbol.
  std::map<std::pair<std::string, std::string>, Size> symbols;
  for (size_t i = 0; i < both.all.size(); ++i) {
    Piece& piece = both.all[i];
    const Piece& other = b.all[i];
    piece.is_shared |= other.is_shared;
    if (piece.weight != other.weight) piece.weight = -1;
    if (piece.form.is_fixed && (!other.form.is_fixed || piece.form.number != other.form.number)) {
      piece.form.is_fixed = false;
      piece.form.number = other.form.number;
    }
    std::vector<Size>& sizes = piece.form.tensor.sizes;
    for (size_t d = 0; d < sizes.size(); ++d) {
      const Size& its = other.form.tensor.sizes[d];
      if (!sizes[d].varies && !its.varies && sizes[d].example == its.example) continue;
      const Size symbol{.example = std::max(sizes[d].example, its.example),
                        .name = piece.name + ".shape[" + std::to_string(d) + "]"};
      sizes[d] = symbols.try_emplace({key_of(sizes[d]), key_of(its)}, symbol).first->second;
    }
  }
  return both;
}

bool covers(const Pieces& general, const Pieces& special) {
  if (!have_one_structure(general, special)) return false;
  return std::ranges::equal(general.all, joined(general, special).all, [](const Piece& a, const Piece& b) {
    return a.weight == b.weight && a.is_shared == b.is_shared && a.form.is_fixed == b.form.is_fixed &&
           std::ranges::equal(a.form.tensor.sizes, b.form.tensor.sizes, {}, key_of, key_of);
  });
}

std::string name_of_slot(const ir::Module& module, int slot) {
  const std::string& name = module.slots[slot].name;
  return std::ranges::count(module.slots, name, &ir::Slot::name) == 1 ? name
                                                                      : name + "#" + std::to_string(slot);
}

std::string name_of_item(const Piece& container, size_t place) {
  const lowering::ValueForm& form = container.form;
  if (form.kind == Kind::Object) return container.name + "." + form.keys[place].text;
  return container.name + "[" + (form.keys.empty() ? std::to_string(place) : form.keys[place].str()) + "]";
}

}  // namespace rushlight::aot
