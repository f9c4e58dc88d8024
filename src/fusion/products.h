#pragma once

#include "fusion/elements.h"
#include "fusion/fuse.h"

namespace rushlight::fusion {

/// Emits matrix products as tiles that stay in registers.
class Products {
 public:
  /// Adds to the plan's frozen packs, and to its words.
  Products(Elements& elements, Plan& plan) : elements_(elements), writer_(elements.writer), plan_(plan) {}

  void emit(const Node& product);
  /// Packs the inputs that are not frozen. Call it in the prologue, once the buffers are placed.
  void pack_inputs();

 private:
  /// A matrix in a buffer.
  struct Matrix {
    int buffer = -1;
    Polynomial offset;
    Polynomial rows;
    Polynomial columns;
    Polynomial row_stride;
    Polynomial column_stride;
    int panel = 0;

    auto operator<=>(const Matrix&) const = default;
  };

  std::optional<Matrix> locate(const Node& operand);
  std::optional<int> pack(const Node& product, Matrix matrix, int panel);
  void emit_pack(const Matrix& matrix, int packed);

  struct Tile {
    int rows = 1;
    int columns = 1;
  };
  using TileBody = std::function<void(const Index& batch, const Index& rows, const Writer::Range& columns,
                                      const Polynomial& panel)>;
  void for_each_tile(const Node& product, Tile tile, const TileBody& fill);
  void emit_outer_products(const Node& product, Tile tile, std::optional<int> packed);
  void emit_dot_products(const Node& product);

  Elements& elements_;
  Writer& writer_;
  Plan& plan_;
  /// The buffers that hold packed inputs.
  std::map<Matrix, int> packed_inputs_;
  std::vector<std::pair<Matrix, int>> prologue_packs_;
};

}  // namespace rushlight::fusion
