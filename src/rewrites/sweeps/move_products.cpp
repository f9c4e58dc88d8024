#include "rewrites/sweeps/move_products.h"

#include "rewrites/sweeps/axes.h"

namespace rushlight::primitives {
namespace sweeps {
namespace {

/// With fewer terms, a product costs no more than moving its rows.
constexpr int64_t kFewestTerms = 16;
constexpr int64_t kFewestEdgesForNode = 2;

class Mover {
 public:
  Mover(Stretch& stretch, const Rows& rows) : stretch_(stretch), rows_(rows), b_(stretch.program) {
    for (Node* node : stretch.nodes) {
      for (const Node* operand : node->operands) users_[operand].push_back(node);
    }
  }

  void run() {
    for (const Node* node : Nodes(stretch_.nodes)) {
      if (!is_layer(*node)) continue;
      if (!move_before_gathers(*node)) move_after_sums(*node);
    }
    if (!replacements_.empty()) stretch_.finish(replacements_);
  }

 private:
  /// [rows, terms] times a weight, which is [terms, columns] or its transpose.
  bool is_layer(const Node& node) {
    const auto* sum = node.find<payload::Contraction>();
    const auto picks = [&](size_t side, int first, int second) {
      const IndexMap& map = sum->maps[side];
      return map.size() == 2 && map[0].steps[first]->equals(1) && map[1].steps[second]->equals(1) &&
             rows_.are_equal(node.operands[side]->shape[0], sum->space[first]) &&
             rows_.are_equal(node.operands[side]->shape[1], sum->space[second]);
    };
    return sum != nullptr && node.rank() == 2 && sum->space.size() == 3 && sum->free == 2 &&
           !is_narrow_float(node.element) && picks(0, 0, 2) && (picks(1, 2, 1) || picks(1, 1, 2));
  }

  Node* weight_of(const Node& layer) {
    const bool is_transposed = layer.as<payload::Contraction>().maps[1][0].steps[1]->equals(1);
    return is_transposed ? b_.transpose(layer.operands[1]) : layer.operands[1];
  }

  static bool are_many(Node* edges, Node* nodes) {
    return bound_of(edges)->hint >= kFewestEdgesForNode * bound_of(nodes)->hint;
  }

  /// Whether a Gather or a Scatter moves whole rows of a matrix, each by one index.
  bool moves_rows(const Node& node) const {
    if (node.rank() != 2 || node.operands[0]->rank() != 2 || node.operands.back()->rank() != 2) return false;
    const Node& index = *node.operands.end()[-2];
    const std::optional<std::vector<int>> along = rows_.operand_axes(node, 1);
    return along && std::ranges::count(*along, 1) == std::ssize(*along) && index.prim == Prim::View &&
           !uses_dimension(map_of(index), 1);
  }

  /// The indices of such a node, for rows of another width.
  Nodes indices_like(const Node& node, Node* width) {
    Node* index = node.operands.end()[-2];
    const Shape shape = {index->shape[0], width};
    return {b_.view(index->operands[0], shape, map_of(*index)), b_.places(shape, 1)};
  }

  bool is_worth_moving(const Node& piece) const {
    return piece.prim == Prim::Gather && moves_rows(piece) &&
           bound_of(piece.shape[1])->hint >= kFewestTerms &&
           are_many(piece.shape[0], piece.operands[0]->shape[0]);
  }

  /// Replaces a node by what `make` gives, of its own operands and those of `others`.
  void replace(const Node& node, std::vector<const Node*> others, const std::function<Node*()>& make) {
    others.push_back(&node);
    stretch_.add(stretch_.check_for(others), [&] { replacements_[&node] = make(); });
  }

  bool move_before_gathers(const Node& layer) {
    Node* rows = layer.operands[0];
    const bool is_joined = rows->prim == Prim::Concat && rows->as<payload::Concat>().axis == 1;
    const Nodes pieces = is_joined ? rows->operands : Nodes{rows};
    const auto moves = [&](const Node* piece) { return stretch_.contains(piece) && is_worth_moving(*piece); };
    if (std::ranges::none_of(pieces, moves)) return false;
    replace(layer, {pieces.begin(), pieces.end()}, [&] {
      Node* start = b_.integer(0);
      Node* total = nullptr;
      for (Node* piece : pieces) {
        Node* weight = b_.slice(weight_of(layer), 0, start, piece->shape[1]);
        start = b_.add(start, piece->shape[1]);
        Node* width = weight->shape[1];
        Node* part = moves(piece) ? b_.gather(b_.matmul(piece->operands[0], weight), {piece->shape[0], width},
                                              indices_like(*piece, width))
                                  : b_.matmul(piece, weight);
        total = total != nullptr ? b_.add(total, part) : part;
      }
      return total;
    });
    return true;
  }

  /// Whether it is some neighbouring columns of its operand, with all the rows.
  bool is_slice(const Node& node) const {
    if (node.prim != Prim::View || node.rank() != 2 || rows_.operand_axes(node, 0) != std::vector{0})
      return false;
    const IndexRow& row = map_of(node)[1];
    return row.offset->invariant && (row.steps[1]->equals(1) || node.shape[1]->equals(1));
  }

  /// The sum into nodes that is the only use of a value, or null.
  const Node* sum_of(const Node& value, const Node& layer) {
    const Nodes& users = users_[&value];
    if (users.size() != 1 || stretch_.is_handed_on(&value)) return nullptr;
    const Node& user = *users[0];
    const int64_t terms = bound_of(layer.operands[0]->shape[1])->hint;
    const bool fits = user.prim == Prim::Scatter && user.as<payload::Scatter>().combine == Prim::Add &&
                      user.operands[1] == &value && moves_rows(user) &&
                      are_many(value.shape[0], user.shape[0]) &&
                      bound_of(value.shape[1])->hint >= kFewestTerms && terms >= kFewestTerms;
    return fits ? &user : nullptr;
  }

  /// `bias` is a row, or null.
  Node* sum_first(const Node& sum, Node* rows, Node* weight, Node* bias) {
    const auto summed = [&](Node* value) {
      Node* zeros = b_.broadcast(b_.like(value, 0), {sum.shape[0], value->shape[1]});
      return b_.scatter(Prim::Add, zeros, value, indices_like(sum, value->shape[1]));
    };
    Node* total = b_.matmul(summed(rows), weight);
    Node* counts =
        b_.broadcast(summed(b_.broadcast(b_.integer(1), {rows->shape[0], b_.integer(1)})), total->shape);
    if (bias != nullptr)
      total = b_.add(total, b_.mul(b_.cast(counts, sum.element), b_.broadcast(bias, total->shape)));
    // A node with no edges meets no weight, whatever that holds.
    return b_.where(b_.lt(b_.integer(0), counts), b_.add(sum.operands[0], total), sum.operands[0]);
  }

  void move_after_sums(const Node& layer) {
    if (stretch_.is_handed_on(&layer)) return;
    Node* rows = layer.operands[0];
    const Nodes users = users_[&layer];
    if (const Node* sum = sum_of(layer, layer))
      return replace(*sum, {&layer}, [&] { return sum_first(*sum, rows, weight_of(layer), nullptr); });
    if (users.size() == 1 && users[0]->prim == Prim::Add) {
      Node* bias = users[0]->operands[users[0]->operands[0] == &layer ? 1 : 0];
      const Node* sum = sum_of(*users[0], layer);
      if (sum == nullptr || bias->prim != Prim::View || uses_dimension(map_of(*bias), 0)) return;
      return replace(*sum, {&layer, users[0]}, [&] {
        return sum_first(*sum, rows, weight_of(layer), b_.slice(bias, 0, b_.integer(0), b_.integer(1)));
      });
    }
    // As in the derivative of a layer on joined rows.
    int64_t kept = 0;
    for (const Node* user : users) {
      if (!is_slice(*user)) return;
      kept += sum_of(*user, layer) == nullptr ? bound_of(user->shape[1])->hint : 0;
    }
    if (2 * kept > bound_of(layer.shape[1])->hint) return;
    for (const Node* slice : users) {
      const auto weight = [&] {
        return b_.slice(weight_of(layer), 1, map_of(*slice)[1].offset, slice->shape[1]);
      };
      if (const Node* sum = sum_of(*slice, layer)) {
        replace(*sum, {&layer}, [&] { return sum_first(*sum, rows, weight(), nullptr); });
      } else {
        // A lone column is copied, so that its terms lie side by side.
        const auto dense = [&](Node* x) { return x->shape[1]->equals(1) ? b_.add(x, b_.like(x, -0.0)) : x; };
        replace(*slice, {&layer}, [&] { return b_.matmul(rows, dense(weight())); });
      }
    }
  }

  Stretch& stretch_;
  const Rows& rows_;
  Builder b_;
  std::unordered_map<const Node*, Nodes> users_;
  Replacements replacements_;
};

}  // namespace
}  // namespace sweeps

void move_products_to_nodes(Program& program) {
  const Rows rows(program);
  sweeps::for_each_stretch(program, [&](sweeps::Stretch& stretch) {
    sweeps::Mover(stretch, rows).run();
    return false;
  });
}

}  // namespace rushlight::primitives
