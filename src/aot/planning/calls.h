#pragma once

#include "aot/planning/planner.h"
#include "lowering/inputs.h"

namespace rushlight::aot {

/// Something that differs between calls.
struct Symbol {
  enum class Sort : uint8_t { Size, Int, Float, Bool, Capacity };

  Sort sort = Sort::Size;
  std::string name;
  bool is_state = false;
  std::optional<int64_t> bound;
  Word usual = 0;
};

/// A value for each symbol. Those past its end have their usual ones.
using Example = std::vector<Word>;

/// The arguments of a method, from their spellings. Throws std::invalid_argument.
Pieces read_arguments(const ir::Method& method, std::span<const std::string> inputs);

/// The calls of one method in one phase of the state. As a signature, it describes those like `example`.
class Calls final : public lowering::Signature {
 public:
  Calls(const Model& model, const ir::Function& function, const Pieces& arguments, Pieces state);

  lowering::ValueForm describe(const lowering::Source& source, std::span<const int> path) const override;
  std::shared_ptr<const std::string> memory_of(const lowering::Source& source, int slot) const override;
  /// Null for the generator.
  const Piece* piece_of(const std::vector<lowering::Input>& inputs, int place) const;
  bool is_argument(const Piece& piece) const { return has(arguments_, piece); }
  bool is_state(const Piece& piece) const { return has(state_, piece); }
  const Pieces& state() const { return state_; }
  std::string slot_name(int slot) const { return name_of_slot(*model_.module, slot); }

  /// The symbol that goes in each word that has one.
  std::map<int, int> symbols_by_word(const std::vector<lowering::Input>& inputs) const;
  /// Adds it if it is new.
  int symbol_for(Symbol symbol);
  Word value_of(int symbol, const Example& in) const {
    return std::cmp_less(symbol, in.size()) ? in[symbol] : symbols[symbol].usual;
  }

  std::vector<Symbol> symbols;
  Example example;

 private:
  static bool has(const Pieces& pieces, const Piece& piece) {
    return std::less_equal()(pieces.all.data(), &piece) &&
           std::less()(&piece, pieces.all.data() + pieces.all.size());
  }
  const Piece* find(const lowering::Source& source, std::span<const int> path) const;
  /// Of a number, or with `size` of a size.
  int find_symbol(const Piece& piece, const lowering::TensorForm::Size* size) const;

  const Model& model_;
  const ir::Function& function_;
  const Pieces& arguments_;
  const Pieces state_;
};

}  // namespace rushlight::aot
