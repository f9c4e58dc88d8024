#include "autodiff/laplacian.h"

#include <numeric>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "autodiff/batching.h"
#include "autodiff/rows.h"
#include "autodiff/sparse.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;

/// So few coordinates are one group.
constexpr int64_t kFewCoordinates = 6;

Axes counting(int first, int end) {
  Axes axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// The operands that derivatives flow to.
std::span<Node* const> sources_of(const Node* node) {
  return std::span(node->operands).first(node->prim == Prim::Track ? 1 : node->operands.size());
}

/// The nodes whose Jacobians a second derivative needs, and the curved ones among their users.
class Path {
 public:
  explicit Path(const Objective& objective) : varying_{objective.variable} {
    const auto outputs = std::views::keys(objective.cotangents);
    nodes = between({objective.variable}, {outputs.begin(), outputs.end()});
    for (const Node* node : nodes) {
      if (std::ranges::any_of(sources_of(node), [&](const Node* one) { return varies(one); }))
        varying_.insert(node);
    }
    std::unordered_set<const Node*> used(outputs.begin(), outputs.end());
    for (Node* output : outputs) ends_[output] = output;
    for (Node* node : std::views::reverse(nodes)) {
      if (node == objective.variable || !varies(node) || !used.contains(node)) continue;
      used.insert(sources_of(node).begin(), sources_of(node).end());
      if (is_curved(node)) curved.push_back(node);
      const bool is_link =
          node->prim == Prim::Track || (is_pointwise(node->prim) && node->prim != Prim::Where);
      for (Node* source : sources_of(node)) {
        Node* end = is_link && source->rank() == node->rank() ? end_of_chain(node) : source;
        if (ends_.try_emplace(source, end).first->second != end) ends_[source] = source;
      }
      const bool is_padded =
          node->prim == Prim::Concat &&
          !std::ranges::all_of(node->operands, [&](const Node* one) { return varies(one); });
      has_masks |=
          is_padded || node->prim == Prim::Where || node->prim == Prim::Update || node->prim == Prim::Scatter;
      if (is_curved(node) || needed_.contains(node))
        needed_.insert(sources_of(node).begin(), sources_of(node).end());
    }
    std::ranges::reverse(curved);
    std::erase_if(nodes, [&](const Node* node) {
      return node == objective.variable || !varies(node) || !used.contains(node) ||
             !(is_needed(node) || is_curved(node));
    });
  }

  bool varies(const Node* node) const { return varying_.contains(node); }
  bool is_needed(const Node* node) const { return needed_.contains(node); }

  /// The last node of the pointwise work that all uses of this one go through.
  Node* end_of_chain(Node* node) const { return ends_.contains(node) ? ends_.at(node) : node; }

  bool is_curved(const Node* node) const {
    const Nodes& in = node->operands;
    switch (node->prim) {
      case Prim::Mul:
      case Prim::Contract:
        return varies(in[0]) && varies(in[1]);
      case Prim::Div:
        return varies(in[1]);
      case Prim::Recur:
      case Prim::Substitute:
        return varies(in[0]);
      case Prim::Inverse:
      case Prim::LogDeterminant:
      case Prim::Sqrt:
        return true;
      default:
        return (node->prim >= Prim::Exp && node->prim <= Prim::Softplus) ||
               (is_procedure(node->prim) && node->prim != Prim::Fourier);
    }
  }

  /// Each after its operands, and without the variable.
  Nodes nodes;
  Nodes curved;
  /// Whether some elements of a node that varies may be constants.
  bool has_masks = false;

 private:
  std::unordered_set<const Node*> varying_;
  std::unordered_set<const Node*> needed_;
  std::unordered_map<const Node*, Node*> ends_;
};

/// One node again, on variables of its own, so that it can be differentiated by each operand alone.
class Local {
 public:
  Local(Builder& b, const Node& node, const Path& path) : b_(b) {
    result = b.copy(node, [&](Node* operand) {
      return variables_.emplace_back(path.varies(operand) ? b.track(operand) : nullptr) != nullptr
                 ? variables_.back()
                 : operand;
    });
  }

  /// Of the result or of a derivative of it, from a tangent or null for each operand.
  Node* push(Node* node, const Nodes& tangents) const {
    std::unordered_map<const Node*, Node*> known;
    int first = node->id;
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (variables_[i] == nullptr) continue;
      known[variables_[i]] = tangents[i];
      first = std::min(first, variables_[i]->id);
    }
    const std::function<Node*(Node*)> tangent_of = [&](Node* one) -> Node* {
      if (!one->is_tracked() || one->id < first) return nullptr;
      if (const auto found = known.find(one); found != known.end()) return found->second;
      Nodes changes;
      for (Node* operand : one->operands) changes.push_back(tangent_of(operand));
      return known[one] = Rules(b_, true).push(one, changes);
    };
    return tangent_of(node);
  }

  Node* result;

 private:
  Builder& b_;
  Nodes variables_;
};

class Sweep {
 public:
  Sweep(Builder& b, const Objective& objective, const Path& path, const SecondOrder& options,
        const Sparse& sparse)
      : b_(b),
        objective_(objective),
        path_(path),
        options_(options),
        sparse_(sparse),
        rules_(b, options.keeps_graph) {}

  Node* run(Jacobian seed) {
    try {
      return find_rows() ? sum_of_terms(std::move(seed)) : nullptr;
    } catch (const primitives::Unsupported&) {
      return nullptr;
    }
  }

 private:
  Node* sum_of_terms(Jacobian seed) {
    Node* variable = objective_.variable;
    jacobians_[variable] = std::move(seed);
    Nodes wanted;
    for (Node* node : path_.curved) wanted.insert(wanted.end(), {node, path_.end_of_chain(node)});
    wanted.push_back(variable);
    const Nodes cotangents = pull_back(b_, objective_.cotangents, wanted, options_.keeps_graph);
    for (size_t next = 0; Node * node : path_.nodes) {
      if (path_.is_curved(node)) {
        if (Node* second = second_order(node))
          add_term(times(cotangents[next], second, cotangents[next + 1]), rows_[node]);
        next += 2;
      }
      if (path_.is_needed(node)) jacobians_[node] = push(node);
    }
    const Shape shape(variable->shape.begin(), variable->shape.begin() + options_.rows);
    Node* total = nullptr;
    for (const auto& [terms, rows] : terms_)
      total = add_changes(b_, total, b_.cast(for_each_row(terms, rows, shape), variable->element));
    return total != nullptr ? total : b_.broadcast(b_.like(variable, 0), shape);
  }

  Node* value(Node* node) const { return node == nullptr || options_.keeps_graph ? node : plain_of(node); }

  /// An element that is masked before and after a pole, as on the diagonal of `(1 / distances).triu(1)`, adds
  /// nothing to eager's result. There `y` or `gate` is 0, though the other factor may not be finite.
  Node* times(Node* x, Node* y, Node* gate = nullptr) const {
    Node* product = b_.mul(x, y);
    if (!path_.has_masks) return product;
    Node* zero = b_.like(product, 0);
    Node* is_masked = gate != nullptr ? b_.either(b_.eq(gate, zero), b_.eq(y, zero)) : b_.eq(y, zero);
    return b_.where(b_.both(b_.ne(product, product), is_masked), zero, product);
  }

  bool find_rows() {
    rows_[objective_.variable] = counting(0, options_.rows);
    for (const Node* node : path_.nodes) {
      for (size_t i = 0; i < sources_of(node).size(); ++i) {
        if (!path_.varies(node->operands[i])) continue;
        Axes axes = rows_.at(node->operands[i]);
        for (int& axis : axes) axis = axis_after(b_, *node, i, axis);
        if (std::ranges::count(axes, -1) > 0 || std::set(axes.begin(), axes.end()).size() < axes.size() ||
            rows_.try_emplace(node, axes).first->second != axes)
          return false;
      }
    }
    return true;
  }

  /// Terms of one shape are added up first, and so share a reduction.
  void add_term(Node* term, const Axes& rows) {
    const auto fits = [&](const std::pair<Node*, Axes>& sum) {
      return sum.first->shape == term->shape && sum.first->element == term->element && sum.second == rows;
    };
    const auto sum = std::ranges::find_if(terms_, fits);
    if (sum == terms_.end()) {
      terms_.emplace_back(term, rows);
    } else {
      sum->first = b_.add(sum->first, term);
    }
  }

  Node* for_each_row(Node* terms, const Axes& rows, const Shape& shape) const {
    Axes folded, places;
    for (int d = 0; d < terms->rank(); ++d) {
      const auto row = std::ranges::find(rows, d);
      if (row == rows.end()) {
        folded.push_back(d);
      } else {
        places.push_back(static_cast<int>(row - rows.begin()));
      }
    }
    return b_.spread(folded.empty() ? terms : b_.reduce(Prim::Add, terms, folded), shape, places);
  }

  /// It has no parts if the operand does not vary.
  Jacobian of_operand(const Node* node, size_t i) const {
    const Node* operand = node->operands[i];
    Jacobian jacobian = path_.varies(operand) ? jacobians_.at(operand) : Jacobian{operand->shape};
    const bool is_stretched = is_pointwise(node->prim) && operand->rank() < node->rank();
    return is_stretched ? sparse_.view(std::move(jacobian), node->shape, {}) : jacobian;
  }

  /// For each operand, 1 for this one and null for the others.
  Nodes unit_tangents(const Node* node, size_t i) const {
    Nodes tangents(node->operands.size());
    tangents[i] = b_.like(node, 1);
    return tangents;
  }

  Jacobian push(Node* node) {
    if (is_pointwise(node->prim)) return push_pointwise(node);
    const Nodes& in = node->operands;
    switch (node->prim) {
      case Prim::Track:
        return of_operand(node, 0);
      case Prim::View:
        return sparse_.view(of_operand(node, 0), node->shape, map_of(*node));
      case Prim::Reshape:
        return sparse_.reshape(of_operand(node, 0), node->shape);
      case Prim::Gather:
        return sparse_.gather(of_operand(node, 0), node->shape, {in.begin() + 1, in.end()});
      case Prim::Concat: {
        std::vector<Jacobian> pieces;
        for (size_t i = 0; i < in.size(); ++i) pieces.push_back(of_operand(node, i));
        return sparse_.concat(pieces, node->shape, node->as<payload::Concat>().axis);
      }
      case Prim::Reduce:
        if (node->as<payload::Fold>().combine != Prim::Add) break;
        return sparse_.sum(of_operand(node, 0), node->as<payload::Fold>().axes);
      case Prim::Contract: {
        const auto& sum = node->as<payload::Contraction>();
        const Jacobian left = product(sum, 0, of_operand(node, 0), value(in[1]));
        return sparse_.reshape(sparse_.add(left, product(sum, 1, of_operand(node, 1), value(in[0]))),
                               node->shape);
      }
      case Prim::Inverse:
        return sparse_.negate(product(matrix_product(node), 0, relative_change(node), value(node)));
      case Prim::LogDeterminant: {
        IndexMap diagonal = b_.identity_map(node->rank() + 1);
        diagonal.push_back(diagonal.back());
        const Shape shape(in[0]->shape.begin(), in[0]->shape.end() - 1);
        return sparse_.sum(sparse_.view(relative_change(node), shape, diagonal), {node->rank()});
      }
      default:
        break;
    }
    Node* slopes = for_each_slot(node, [&](const Nodes& tangents) { return rules_.push(node, tangents); });
    return slopes != nullptr ? sparse_.from_dense(slopes) : Jacobian{node->shape};
  }

  Jacobian push_pointwise(Node* node) {
    const Nodes& in = node->operands;
    const Jacobian last = of_operand(node, in.size() - 1);
    switch (node->prim) {
      case Prim::Cast:
        return sparse_.cast(last, node->element);
      case Prim::Neg:
        return sparse_.negate(last);
      case Prim::Add:
      case Prim::Sub:
        return sparse_.add(of_operand(node, 0), node->prim == Prim::Add ? last : sparse_.negate(last));
      case Prim::Where:
        return sparse_.add(sparse_.mask(of_operand(node, 1), in[0], true), sparse_.mask(last, in[0], false));
      default:
        break;
    }
    Jacobian sum{node->shape};
    const bool is_square = node->prim == Prim::Mul && in[0] == in[1];
    for (size_t i = 0; i < (is_square ? 1 : in.size()); ++i) {
      Node* slope = path_.varies(in[i]) ? rules_.push(node, unit_tangents(node, i)) : nullptr;
      if (slope != nullptr) sum = sparse_.add(sum, sparse_.scale(of_operand(node, i), slope));
    }
    return sum;
  }

  /// The part of a contraction's Jacobian that comes through operand `i`. It has the free dimensions.
  Jacobian product(const payload::Contraction& sum, size_t i, const Jacobian& jacobian, Node* other) const {
    if (jacobian.parts.empty()) return {{sum.space.begin(), sum.space.begin() + sum.free}};
    return sparse_.sum(sparse_.view(jacobian, sum.space, sum.maps[i]),
                       counting(sum.free, static_cast<int>(sum.space.size())),
                       b_.view(other, sum.space, sum.maps[1 - i]), /*other_is_left=*/i == 1);
  }

  /// The sum over the coordinates of the contractions of two Jacobians.
  Node* product(const payload::Contraction& sum, const Jacobian& left, const Jacobian& right) const {
    return sparse_.dot(sparse_.view(left, sum.space, sum.maps[0]),
                       sparse_.view(right, sum.space, sum.maps[1]),
                       counting(sum.free, static_cast<int>(sum.space.size())));
  }

  /// Of two matrices like the node's operand.
  payload::Contraction matrix_product(const Node* node) const {
    payload::Contraction sum{.space = node->operands[0]->shape, .free = node->operands[0]->rank()};
    sum.space.push_back(sum.space.back());
    Axes left = counting(0, sum.free);
    Axes right = left;
    left.back() = right[sum.free - 2] = sum.free;
    sum.maps = {b_.picking_map(left, sum.free + 1), b_.picking_map(right, sum.free + 1)};
    return sum;
  }

  /// A^-1 dA, for the matrices A that are the node's operand.
  Jacobian relative_change(const Node* node) const {
    return product(matrix_product(node), 1, of_operand(node, 0), b_.inverse(value(node->operands[0])));
  }

  /// The sum over the coordinates of the node's own second derivative, along the Jacobians of its operands.
  Node* second_order(Node* node) {
    const Nodes& in = node->operands;
    for (size_t i = 0; i < in.size(); ++i) {
      // What only a rounding depends on has no slopes.
      const bool needs_all = !is_pointwise(node->prim) && !is_procedure(node->prim);
      if (needs_all && of_operand(node, i).parts.empty()) return nullptr;
    }
    if (is_pointwise(node->prim)) return second_order_of_pointwise(node);
    const auto twice = [&](Node* x) { return b_.add(x, x); };
    if (const auto* sum = node->find<payload::Contraction>())
      return b_.reshape(twice(product(*sum, of_operand(node, 0), of_operand(node, 1))), node->shape);
    if (node->prim == Prim::Inverse)
      return b_.mul(product(matrix_product(node), relative_change(node), push(node)), b_.like(node, -2));
    if (node->prim == Prim::LogDeterminant) {
      // The transpose is a product of its own, so that both factors lie along the same vectors.
      payload::Contraction turned = matrix_product(node);
      Axes left = counting(0, turned.free);
      Axes right = left;
      left[turned.free - 2] = right[turned.free - 1] = turned.free;
      left[turned.free - 1] = turned.free - 2;
      right[turned.free - 2] = turned.free - 1;
      turned.maps = {b_.picking_map(left, turned.free + 1), b_.picking_map(right, turned.free + 1)};
      const Jacobian change = relative_change(node);
      Node* squares = sparse_.dot(change, product(turned, 0, of_operand(node, 0), b_.inverse(value(in[0]))));
      return b_.apply(Prim::Neg, {b_.reduce(Prim::Add, squares, {node->rank(), node->rank() + 1})});
    }
    const Local local(b_, *node, path_);
    Node* seconds = for_each_slot(node, [&](const Nodes& tangents) {
      Node* first = local.push(local.result, tangents);
      return value(first != nullptr ? local.push(first, tangents) : nullptr);
    });
    return seconds != nullptr ? b_.reduce(Prim::Add, seconds, {0, 1}) : nullptr;
  }

  Node* second_order_of_pointwise(Node* node) {
    const Nodes& in = node->operands;
    const std::array<Jacobian, 2> jacobians = {of_operand(node, 0), of_operand(node, in.size() - 1)};
    const auto dot = [&](size_t i, size_t j) -> Node* {
      if (jacobians[i].parts.empty() || jacobians[j].parts.empty()) return nullptr;
      Node* sum = sparse_.dot(jacobians[i], jacobians[in[i] == in[j] ? i : j]);
      return i == j ? sum : b_.add(sum, sum);
    };
    if (node->prim == Prim::Mul) return dot(0, 1);
    const Local local(b_, *node, path_);
    Node* sum = nullptr;
    for (size_t i = 0; i < in.size(); ++i) {
      Node* slope = path_.varies(in[i]) ? local.push(local.result, unit_tangents(node, i)) : nullptr;
      for (size_t j = i; slope != nullptr && j < in.size(); ++j) {
        Node* second = path_.varies(in[j]) ? value(local.push(slope, unit_tangents(node, j))) : nullptr;
        Node* squares = second != nullptr ? dot(i, j) : nullptr;
        if (squares != nullptr) sum = add_changes(b_, sum, times(second, squares));
      }
    }
    return sum;
  }

  /// For a node with no sparse rule: what `rule` makes of the tangents for one coordinate, with slots for
  /// all.
  Node* for_each_slot(const Node* node, const std::function<Node*(const Nodes&)>& rule) {
    std::optional<Batch> groups, coordinates;
    Nodes tangents(node->operands.size());
    for (size_t i = 0; i < tangents.size(); ++i) {
      Node* slopes = sparse_.to_dense(of_operand(node, i));
      if (slopes == nullptr) continue;
      // As in eager's reverse mode, the change of a symmetric matrix is read from both of its triangles.
      if (node->prim == Prim::Cholesky)
        slopes = b_.mul(b_.add(slopes, b_.transpose(slopes)), b_.like(slopes, 0.5));
      groups.emplace(b_, options_.batch, slopes->shape[0]);
      coordinates.emplace(b_, options_.batch + 1, slopes->shape[1]);
      tangents[i] = coordinates->row(groups->row(slopes));
    }
    Node* result = groups && coordinates ? rule(tangents) : nullptr;
    return result != nullptr ? groups->stack(coordinates->stack(result)) : nullptr;
  }

  Builder& b_;
  const Objective& objective_;
  const Path& path_;
  const SecondOrder options_;
  const Sparse& sparse_;
  Rules rules_;
  std::unordered_map<const Node*, Jacobian> jacobians_;
  /// The axes of each node that stand for the variable's rows.
  std::unordered_map<const Node*, Axes> rows_;
  std::vector<std::pair<Node*, Axes>> terms_;
};

/// For a flat variable, the least step of more than 1 at which it is viewed, or else 0.
int64_t step_of_views(const Path& path, const Node* variable, int axis) {
  std::unordered_set<const Node*> flat = {variable};
  int64_t least = 0;
  for (const Node* node : path.nodes) {
    if (std::ranges::none_of(sources_of(node), [&](const Node* one) { return flat.contains(one); })) continue;
    if (node->prim == Prim::Track || is_pointwise(node->prim)) flat.insert(node);
    if (node->prim != Prim::View) continue;
    for (const Node* step : map_of(*node)[axis].steps) {
      if (step->is_constant() && step->hint > 1 && (least == 0 || step->hint < least)) least = step->hint;
    }
  }
  return least;
}

/// Any width that divides the coordinates gives the same result, so this is only a guess at the fastest.
Node* width_of_groups(Builder& b, const Path& path, const Node* variable, int rows, Node* count) {
  if (count->hint <= kFewCoordinates) return count;
  Axes axes = counting(rows, variable->rank());
  std::erase_if(axes, [&](int d) { return is_one(variable->shape[d]); });
  if (axes.size() > 1) return variable->shape.back();
  const int64_t step = step_of_views(path, variable, axes[0]);
  if (step > 0 && count->hint % step == 0 &&
      b.decide(b.eq(b.apply(Prim::Rem, {count, b.integer(step)}), b.integer(0))))
    return b.integer(step);
  return std::ranges::count(path.nodes, Prim::Contract, &Node::prim) > 0 ? count : b.integer(1);
}

}  // namespace

Node* laplacian(Builder& b, const Objective& objective, const SecondOrder& options) {
  const Path path(objective);
  const Node* variable = objective.variable;
  Node* count = b.product({variable->shape.begin() + options.rows, variable->shape.end()});
  Node* width = width_of_groups(b, path, variable, options.rows, count);
  Node* groups = Slim(b).are_equal(width, count) ? b.integer(1) : b.exact_quotient(count, width);
  const Sparse sparse(b, groups, width);
  return Sweep(b, objective, path, options, sparse).run(sparse.unit(variable, options.rows));
}

Node* curvature(Builder& b, const Objective& objective, Node* direction, const SecondOrder& options) {
  const Path path(objective);
  const Sparse sparse(b, b.integer(1), b.integer(1));
  return Sweep(b, objective, path, options, sparse).run(sparse.along(direction));
}

}  // namespace rushlight::autodiff
