#pragma once

#include <map>

#include "aot/plan.h"

// What is known, when a library is built, of the arguments of a method or of the module's state.

namespace rushlight::aot {

/// One value. A container has its items by their places in the same list of pieces.
struct Piece {
  /// Its path, such as "cache[0]". No other piece of the list has it. A number that varies is the symbol of
  /// that name.
  std::string name;
  lowering::ValueForm form;
  std::vector<int> items;
  /// For a frozen tensor, its place among the weights.
  int weight = -1;
  /// It may share memory with another piece. The library keeps them apart, so it must not be written.
  bool is_shared = false;

  /// Whether it has a value of its own in each call.
  bool varies() const {
    if (form.kind == Kind::Tensor) return weight < 0 && form.tensor.obstacle == nullptr;
    return ir::kReal.may_be(form.kind) && !form.is_fixed;
  }
};

/// Values, in the order in which a walk from the roots first meets them.
struct Pieces {
  std::vector<Piece> all;
  /// By slot, or by parameter.
  std::map<int, int> roots;
};

/// Whether they differ at most in numbers, sizes and elements.
bool have_one_structure(const Pieces& a, const Pieces& b);
/// What describes the values of both, which have one structure.
Pieces joined(const Pieces& a, const Pieces& b);
/// Whether `general` describes all the values of `special`.
bool covers(const Pieces& general, const Pieces& special);

/// No other slot has it.
std::string name_of_slot(const ir::Module& module, int slot);
/// The name of an item of this container.
std::string name_of_item(const Piece& container, size_t place);

}  // namespace rushlight::aot
