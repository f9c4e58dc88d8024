#include "rewrites/sweeps/write.h"

#include <numeric>
#include <utility>

#include "primitives/sweep.h"
#include "rewrites/sweeps/cluster.h"

namespace rushlight::primitives::sweeps {
namespace {

/// A narrower row shares its cache line, which threads must not write at once, so it is stored in its pass's
/// order.
constexpr int64_t kCacheLine = 64;
constexpr int kUnsorted = -1;
constexpr int64_t kMostTasks = 128;

/// A tensor in memory, whose rows are along `axis` and in the order of a key.
struct Source {
  Node* whole = nullptr;
  int axis = 0;
  int key = kUnsorted;
};

/// How a block of a value is read: the rows of `whole` at `places`, or else those that the block has. The
/// value is that, spread to `shape`.
struct Load {
  Node* whole = nullptr;
  int axis = kNoAxis;
  Node* places = nullptr;
  std::vector<int> spread;
};

class PassWriter {
 public:
  PassWriter(Stretch& stretch, const Roles& roles)
      : stretch_(stretch), roles_(roles), b_(stretch.program), count_(roles.axis.size) {}

  void write(const Pass& pass) {
    pass_ = &pass;
    blocks_.clear();
    loads_.clear();
    computed_ = {pass.computed.begin(), pass.computed.end()};
    stretch_.add(stretch_.check_for({pass.computed.begin(), pass.computed.end()}), [&] {
      for (const Node* node : pass.computed) {
        if (roles_.of(node).role == Role::Send) sort_by(*node);
      }
      for (const Node* node : pass.computed) {
        for (size_t i = 0; i < node->operands.size(); ++i) {
          if (is_loaded(*node, i)) prepare_load(node->operands[i], roles_.of(node).along[i]);
        }
      }
      write_sweep();
    });
  }

  Replacements replacements;

 private:
  struct Order {
    /// For each place in the order its row and its key, and for each row its place.
    Node* rows = nullptr;
    Node* keys = nullptr;
    Node* places = nullptr;
  };

  bool is_loaded(const Node& node, size_t i) const {
    return roles_.of(&node).along[i] != kNoAxis &&
           !(roles_.is_inner(node, i) && computed_.contains(node.operands[i]));
  }

  Shape with_size(Shape shape, int axis, Node* size) const {
    shape[axis] = size;
    return shape;
  }

  /// The indices of the elements whose rows are those that `places` has.
  Nodes indices_of(const Shape& shape, int axis, Node* places) {
    Nodes indices;
    for (int d = 0; d < std::ssize(shape); ++d) {
      indices.push_back(d == axis             ? b_.spread(places, shape, {axis})
                        : shape[d]->equals(1) ? b_.integer(0)
                                              : b_.places(shape, d));
    }
    return indices;
  }

  Node* take_rows(Node* x, int axis, Node* places) {
    const Shape shape = with_size(x->shape, axis, places->shape[0]);
    return b_.gather(x, shape, indices_of(shape, axis, places));
  }

  /// `x` at 0 in all dimensions but these, which have the sizes in `shape`.
  Node* keep_dimensions(Node* x, const std::vector<int>& kept, Shape shape) {
    IndexMap map(x->rank(), {b_.integer(0), Nodes(kept.size(), b_.integer(0))});
    for (size_t k = 0; k < kept.size(); ++k) map[kept[k]].steps[k] = b_.integer(1);
    return b_.view(x, std::move(shape), std::move(map));
  }

  /// A value without the dimensions that it is only stretched over.
  Load unstretched(Node* x, int axis) {
    Load load;
    Shape shape;
    for (int d = 0; d < x->rank(); ++d) {
      if (x->shape[d]->equals(1) || (x->prim == Prim::View && !uses_dimension(map_of(*x), d))) continue;
      if (d == axis) load.axis = static_cast<int>(shape.size());
      shape.push_back(d == axis ? count_ : x->shape[d]);
      load.spread.push_back(d);
    }
    load.whole = keep_dimensions(x, load.spread, std::move(shape));
    return load;
  }

  void sort_by(const Node& send) {
    const Member& member = roles_.of(&send);
    if (orders_.contains(member.key)) return;
    const int d = key_dimension(send, member.axis).value();
    Node* keys = unstretched(send.operands[2 + d], member.axis).whole;
    Node* rows =
        b_.append(b_.make({.prim = Prim::Bucket, .shape = {count_}, .operands = {keys, send.shape[d]}}));
    orders_[member.key] = {rows, take_rows(keys, 0, rows)};
  }

  Node* places_in(int key) {
    Order& order = orders_.at(key);
    if (order.places == nullptr)
      order.places = b_.scatter(Prim::Update, b_.zeros_like(order.rows), b_.iota(count_), {order.rows});
    return order.places;
  }

  /// For each row in this pass's order, its place in the order of a key. Null if those are the same.
  Node* places_from(int key) {
    if (key == pass_->key) return nullptr;
    if (key == kUnsorted) return orders_.at(pass_->key).rows;
    return pass_->key == kUnsorted ? places_in(key)
                                   : take_rows(places_in(key), 0, orders_.at(pass_->key).rows);
  }

  void prepare_load(Node* x, int axis) {
    if (loads_.contains({x->id, axis})) return;
    Load& load = loads_[{x->id, axis}];
    if (const auto stored = stored_.find(x); stored != stored_.end() && stored->second.axis == axis) {
      load = {stored->second.whole, axis, places_from(stored->second.key), std::vector<int>(x->rank())};
      std::iota(load.spread.begin(), load.spread.end(), 0);
      return;
    }
    load = unstretched(x, axis);
    if (load.axis != kNoAxis) load.places = places_from(kUnsorted);
    // Indices are put in order once, for all the passes that have it.
    if (load.places != nullptr && load.whole->rank() == 1 && !is_float(x->element))
      load.whole = take_rows(load.whole, 0, std::exchange(load.places, nullptr));
  }

  Node* slice(Node* x, int axis) { return b_.slice(x, axis, first_row_, rows_); }

  Node* load(Node* x, int axis) {
    const Load& load = loads_.at({x->id, axis});
    Node* block = load.axis == kNoAxis     ? load.whole
                  : load.places == nullptr ? slice(load.whole, load.axis)
                                           : take_rows(load.whole, load.axis, slice(load.places, 0));
    return b_.spread(block, with_size(x->shape, axis, rows_), load.spread);
  }

  Nodes operands_of(const Node& node) {
    Nodes operands = node.operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      const int along = roles_.of(&node).along[i];
      if (along != kNoAxis)
        operands[i] = is_loaded(node, i) ? load(operands[i], along) : blocks_.at(operands[i]);
    }
    return operands;
  }

  static Prim combine_of(const Node& sum) {
    if (sum.prim == Prim::Contract) return Prim::Add;
    return sum.prim == Prim::Reduce ? sum.as<payload::Fold>().combine : sum.as<payload::Scatter>().combine;
  }

  /// What a task's own total is kept in. A lone float32 takes many small terms.
  static Element running_type(const Node& total) {
    return total.is_single() && total.element == Element::Float32 ? Element::Float64 : total.element;
  }

  /// The dimension of a total that its copies have last, or -1 for a scalar. A product's vectors run along
  /// its right operand.
  static int lanes_of(const Node& total) {
    const auto* sum = total.find<payload::Contraction>();
    for (int d = total.rank() - 1; sum != nullptr && d >= 0; --d) {
      for (int k = 0; k < sum->free; ++k) {
        if (!sum->space[k]->equals(1) && uses_dimension(sum->maps[1], k) &&
            !sum->maps[2][d].steps[k]->equals(0))
          return d;
      }
    }
    return total.rank() - 1;
  }

  Node* neutral(const Node& sum, Element element, Shape shape) {
    return b_.broadcast(b_.constant(element, identity_of(combine_of(sum), element)), std::move(shape));
  }

  bool has_base_by_now(const Node& send) const {
    return combine_of(send) == Prim::Update || roles_.level_of_whole(send.operands[0]) <= pass_->level;
  }

  int key_of_stored(const Node& node) const {
    return roles_.of(&node).width * info(node.element).bytes < kCacheLine ? pass_->key : kUnsorted;
  }

  /// Adds an initial value to the sweep, and a result.
  void add_result(Node* sweep, const Node& node, Node* tasks, Nodes& results) {
    const Member& member = roles_.of(&node);
    Shape shape = node.shape;
    Node* initial = b_.constant(node.element, 0);
    if (member.role == Role::Row) shape[member.axis] = count_;
    if (member.role == Role::Send)
      initial = has_base_by_now(node) ? node.operands[0] : neutral(node, node.element, shape);
    if (member.role == Role::Total) {
      const int last = lanes_of(node);
      if (last >= 0) std::rotate(shape.begin() + last, shape.begin() + last + 1, shape.end());
      shape.insert(shape.begin(), tasks);
      initial = neutral(node, running_type(node), shape);
    }
    sweep->operands.push_back(initial);
    results.push_back(parameter(sweep, initial->element, std::move(shape)));
  }

  Node* parameter(Node* sweep, Element element = Element::Int64, Shape shape = {}) {
    return b_.make({.prim = Prim::Parameter,
                    .element = element,
                    .shape = std::move(shape),
                    .payload = payload::Target{sweep}});
  }

  void deposit(Prim combine, Node* result, Node* value, const Nodes& indices) {
    Nodes operands = {result, value};
    for (Node* index : indices)
      operands.push_back(index->prim == Prim::View && index->operands[0]->rank() == 0 ? index->operands[0]
                                                                                      : index);
    b_.append(b_.make(
        {.prim = Prim::Deposit, .operands = std::move(operands), .payload = payload::Scatter{combine}}));
  }

  void deposit_total(const Node& node, Node* result, Node* task) {
    Node part = node;
    part.operands = operands_of(node);
    if (auto* sum = std::get_if<payload::Contraction>(&part.payload))
      sum->space[roles_.of(&node).axis] = rows_;
    Node* value = b_.cast(b_.copy(part, std::identity()), result->element);
    Nodes indices = indices_of(value->shape, kNoAxis, nullptr);
    const int last = lanes_of(node);
    if (last >= 0) std::rotate(indices.begin() + last, indices.begin() + last + 1, indices.end());
    indices.insert(indices.begin(), task);
    deposit(combine_of(node), result, value, indices);
  }

  /// Pointwise work fuses only with that of the same shape, so it is done without the dimensions of size 1.
  Node* without_ones(Node node, const Shape& shape, Nodes operands) {
    std::vector<int> kept;
    node.shape.clear();
    for (int d = 0; d < std::ssize(shape); ++d) {
      if (shape[d]->equals(1)) continue;
      kept.push_back(d);
      node.shape.push_back(shape[d]);
    }
    for (Node*& operand : operands)
      operand = operand->rank() > 0 ? keep_dimensions(operand, kept, node.shape) : operand;
    node.operands = std::move(operands);
    return b_.spread(b_.copy(node, std::identity()), shape, kept);
  }

  void write_node(const Node& node, Node* result, Node* task) {
    const Member& member = roles_.of(&node);
    if (member.role == Role::Total) return deposit_total(node, result, task);
    const Nodes operands = operands_of(node);
    if (member.role == Role::Send)
      return deposit(combine_of(node), result, operands[1], {operands.begin() + 2, operands.end()});
    const Shape shape = with_size(node.shape, member.axis, rows_);
    Node* block = blocks_[&node] =
        is_pointwise(node.prim)
            ? without_ones(node, shape, operands)
            : b_.broadcast(roles_.rows.part_of(b_, node, member.axis, rows_, operands), shape);
    if (result == nullptr) return;
    Node* places = slice(key_of_stored(node) == pass_->key ? all_rows_ : orders_.at(pass_->key).rows, 0);
    deposit(Prim::Update, result, block, indices_of(block->shape, member.axis, places));
  }

  /// What stands for the node once the sweep has ended.
  Node* finished(Node* node, Node* result) {
    const Member& member = roles_.of(node);
    if (member.role == Role::Total) {
      Node* total = b_.cast(b_.reduce(combine_of(*node), result, {0}), node->element);
      return total->rank() > 1 ? b_.move_axis(total, total->rank() - 1, lanes_of(*node)) : total;
    }
    if (member.role == Role::Send)
      return has_base_by_now(*node) ? result : b_.apply(combine_of(*node), {node->operands[0], result});
    const int key = key_of_stored(*node);
    stored_[node] = {result, member.axis, key};
    return key == kUnsorted ? result : take_rows(result, member.axis, places_in(key));
  }

  void write_sweep() {
    const auto divide_up = [&](Node* a, Node* by) {
      return b_.div(b_.add(a, b_.sub(by, b_.integer(1))), by);
    };
    Node* one = b_.integer(1);
    Node* block = b_.integer(pass_->block);
    Node* tasks = b_.max(
        b_.min(divide_up(bound_of(count_), b_.integer(pass_->shortest_task)), b_.integer(kMostTasks)), one);
    Node* span = b_.mul(b_.max(divide_up(count_, b_.mul(tasks, block)), one), block);
    const bool is_sorted = pass_->key != kUnsorted;
    all_rows_ = b_.iota(count_);
    Node* sweep = b_.make({.prim = Prim::Sweep,
                           .operands = {count_, span, block, is_sorted ? orders_.at(pass_->key).keys : one}});
    Nodes receivers;
    std::unordered_map<const Node*, Node*> results;
    for (const Node* node : pass_->results) {
      add_result(sweep, *node, tasks, receivers);
      results[node] = receivers.back();
    }
    for (size_t i = 0; i < SweepParts::kParameters; ++i) receivers.push_back(parameter(sweep));
    receivers.back()->limit = block;

    b_.open(sweep);
    sweep->as<payload::Control>().receivers = receivers;
    const SweepParts parts(*sweep);
    const bool is_even =
        pass_->block == 1 || (!is_sorted && count_->is_constant() && count_->hint % pass_->block == 0);
    rows_ = is_even ? block : parts.rows;
    first_row_ = parts.first_row;
    for (const Node* node : pass_->computed) write_node(*node, results[node], parts.task);
    cluster(b_.current());
    b_.close();
    for (Node* node : pass_->results) replacements[node] = finished(node, results[node]);
  }

  Stretch& stretch_;
  const Roles& roles_;
  Builder b_;
  Node* const count_;
  /// By the number of a key.
  std::map<int, Order> orders_;
  std::unordered_map<const Node*, Source> stored_;

  // Of the pass being written.
  const Pass* pass_ = nullptr;
  std::unordered_set<const Node*> computed_;
  std::map<Place, Load> loads_;
  std::unordered_map<const Node*, Node*> blocks_;
  Node* all_rows_ = nullptr;
  Node* first_row_ = nullptr;
  Node* rows_ = nullptr;
};

}  // namespace

void write_passes(Stretch& stretch, const Roles& roles, const std::vector<Pass>& passes) {
  PassWriter writer(stretch, roles);
  for (const Pass& pass : passes) {
    if (pass.pays) writer.write(pass);
  }
  stretch.finish(writer.replacements);
}

}  // namespace rushlight::primitives::sweeps
