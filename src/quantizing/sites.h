#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"

// The places in a program where a weight is worth quantising.

namespace rushlight::quantizing {

enum class Role : uint8_t {
  /// An operand of a matrix product.
  Matrix,
  /// The filters of a convolution.
  Filter,
  /// The table of an embedding.
  Table,
  /// A tensor whose rows are picked by a subscript or by `index_select`. It need not have been learned.
  Indexed,
};

/// One of a node's inputs or, with `item`, an item of the tuple or list that is made for that input.
struct Place {
  size_t input = 0;
  std::optional<size_t> item;
};

ir::Value* value_at(const ir::Node& node, Place place);

struct Site {
  ir::Node* node = nullptr;
  Role role = Role::Matrix;
  /// It may hold several, as the list of a recurrent layer does.
  Place weight;
  /// The weight's dimension that is summed over, or a table's last. It may count from the end.
  int axis = -1;
  /// The other operand, where that can be rounded: a product sums its last dimension.
  std::optional<Place> activations;
  /// A tensor that is added to the result.
  std::optional<Place> bias;
};

/// Each operand that would be a weight if it were constant, in program order.
std::vector<Site> find_sites(const ir::Module& module);

/// Where a call has the parameter of this position and name, if it gives it.
std::optional<Place> find_argument(const ir::Node& node, size_t position, std::string_view name);
/// Null unless that argument is a constant.
const ir::Literal* literal_argument(const ir::Node& node, size_t position, std::string_view name);

}  // namespace rushlight::quantizing
