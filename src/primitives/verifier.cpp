#include "primitives/verifier.h"

#include <set>
#include <string>

#include "primitives/sweep.h"
#include "primitives/text.h"

namespace rushlight::primitives {
namespace {

bool may_be_equal(const Node* a, const Node* b) {
  return !a->is_constant() || !b->is_constant() || a->hint == b->hint;
}
bool may_be_equal_shapes(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, may_be_equal); }
bool is_scalar_or(const Node* node, const Shape& shape) {
  return node->rank() == 0 || may_be_equal_shapes(node->shape, shape);
}

bool ends_body(const Node& node) {
  return node.prim == Prim::Exit || node.prim == Prim::Repeat || node.prim == Prim::Fail ||
         node.prim == Prim::Loop || node.prim == Prim::Block;
}

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program), visible_(program.nodes.size()) {}

  void run() {
    for (const Node* node : program_.prologue.nodes) {
      check_node(*node);
      const bool is_source = node->is_constant() || node->prim == Prim::Argument;
      require(node->prim == Prim::Input ||
                  (node->rank() == 0 && node->invariant && (is_source || is_pointwise(node->prim)) &&
                   std::ranges::all_of(node->operands, &Node::invariant)),
              "the prologue holds only inputs, and scalars that follow from the arguments");
      visible_[node->id] = true;
    }
    for (const Node* guard : program_.guards) {
      current_ = guard;
      require(visible_[guard->id] && guard->invariant && guard->element == Element::Bool,
              "a guard must be a bool of the prologue");
    }
    check_body(program_.main);
  }

 private:
  void require(bool condition, const char* problem) const {
    if (condition) return;
    throw Fault(std::string(info(current_->prim).name) + ": " + problem, *current_);
  }

  void show(const Nodes& nodes, bool visible) {
    for (const Node* node : nodes) visible_[node->id] = visible;
  }

  void check_body(const Body& body) {
    for (const Node* node : body.nodes) {
      check_node(*node);
      require(info(node->prim).family != Family::Source || node->prim == Prim::Iota,
              "it belongs in the prologue");
      const bool ends_program = node->prim == Prim::Output || node->prim == Prim::Commit;
      require(!ends_program || body.owner == nullptr, "it belongs at the top of the program");
      if (const auto* output = node->find<payload::Output>())
        require(outputs_.insert(output->number).second, "another output has its number");
      visible_[node->id] = has_value(*node);
      const bool is_deposit = node->prim == Prim::Deposit;
      require(is_swept(*node) ? is_deposit || info(node->prim).family < Family::Control : !is_deposit,
              "deposits stand in a sweep, which has no other effect and no control");
      if (node->prim == Prim::Sweep) {
        check_sweep(*node);
      } else if (const auto* control = node->find<payload::Control>()) {
        check_control(*node, *control);
      }
    }
    for (const Node* node : body.nodes) {
      visible_[node->id] = false;
      if (const auto* control = node->find<payload::Control>()) show(control->receivers, false);
    }
  }

  void check_sweep(const Node& node) {
    const auto& [body, receivers] = node.as<payload::Control>();
    require(node.operands.size() >= SweepParts::kSettings &&
                receivers.size() + SweepParts::kSettings == node.operands.size() + SweepParts::kParameters,
            "it needs a result for each initial value, and three parameters");
    const SweepParts sweep(node);
    const Nodes parameters = {sweep.task, sweep.first_row, sweep.rows};
    require(sweep.count->is_index() && sweep.span->is_index() && sweep.block->is_index() &&
                sweep.block->is_constant() && sweep.block->hint > 0 && sweep.rows->limit == sweep.block &&
                std::ranges::all_of(parameters, &Node::is_index),
            "its counts must be scalar int64s, and its block a constant that limits its rows");
    require(sweep.keys->element == Element::Int64 && is_scalar_or(sweep.keys, {sweep.count}),
            "it needs a key for each row");
    const auto fits = [](const Node* value, const Node* result) {
      return value->element == result->element && result->rank() > 0 && is_scalar_or(value, result->shape);
    };
    require(std::ranges::equal(sweep.initial, sweep.results, fits),
            "its initial values do not fit its results");
    for (const Node* result : sweep.results) check_extents(*result);
    // Until it has ended, only deposits may name its results.
    show(parameters, true);
    check_body(*body);
    show(receivers, true);
    show(parameters, false);
  }

  void check_deposit(const Node& node) const {
    require(is_swept(node) && node.operands.size() >= 2 &&
                std::ranges::count(SweepParts(*node.parent->owner).results, node.operands[0]) > 0 &&
                node.operands[0]->element == node.operands[1]->element,
            "it must put a value of that type in a result of the sweep around it");
    check_indices(node, 2, node.operands[1]->shape);
  }

  void check_control(const Node& node, const payload::Control& control) {
    require(!control.body->nodes.empty() && ends_body(*control.body->nodes.back()),
            "control runs off the end of its body");
    // One of them may be the size of another.
    show(control.receivers, true);
    for (const Node* receiver : control.receivers) check_extents(*receiver);
    show(control.receivers, node.prim == Prim::Loop);
    open_.push_back(&node);
    check_body(*control.body);
    open_.pop_back();
    show(control.receivers, node.prim == Prim::Block);
  }

  void check_extents(const Node& node) const {
    for_each_extent(node, [&](const Node* extent) {
      require(visible_[extent->id], "a size, a stride or a step is not visible here");
      require(extent->is_index(), "a size, a stride or a step is not a scalar int64");
    });
    for (Node* size : node.shape)
      require(bound_of(size) != nullptr && bound_of(size)->invariant, "a size varies, and has no limit");
  }

  void check_node(const Node& node) {
    current_ = &node;
    require(info(node.prim).family != Family::Transform && !node.is_tracked() && node.batches == 0 &&
                node.prim != Prim::Logistic && node.prim != Prim::Softplus,
            "it is left over from a transform");
    require(node.payload.index() == payload::blank_for(node.prim).index(), "it has another kind's payload");
    require(takes_operands(node.prim, node.operands.size()), "it takes another number of operands");
    for (const Node* operand : std::span(node.operands).subspan(node.prim == Prim::Deposit ? 1 : 0))
      require(visible_[operand->id], "an operand is not visible here");
    check_extents(node);
    if (node.prim == Prim::Deposit) return check_deposit(node);
    if (node.prim == Prim::Sweep) return;
    if (is_pointwise(node.prim)) return check_pointwise(node);
    if (info(node.prim).family >= Family::Control) return check_effect(node);
    if (info(node.prim).family == Family::Source) return check_source(node);
    if (is_procedure(node.prim)) return check_procedure(node);
    require(node.element == node.operands[0]->element, "its element type is not its operand's");
    check_movement(node);
  }

  void check_words(int first, int count) const {
    require(first + count <= program_.word_count, "its word is past the end of the call's");
  }

  void check_source(const Node& node) const {
    if (node.prim == Prim::Argument) check_words(node.as<payload::InWord>().word, 1);
    if (node.prim == Prim::Iota)
      require(node.rank() == 1 && node.element == Element::Int64, "it must be a row of int64");
    if (node.prim != Prim::Input) return;
    check_words(node.as<payload::Input>().word, 1);
    require(strides_of(node).size() == node.shape.size(), "it needs a stride for each dimension");
  }

  void check_pointwise(const Node& node) const {
    const Element from = node.operands.back()->element;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const bool is_condition = node.prim == Prim::Where && i == 0;
      require(node.operands[i]->element == (is_condition ? Element::Bool : from),
              "its operands' element types do not fit");
      require(is_scalar_or(node.operands[i], node.shape), "an operand has another shape");
    }
    require(takes_element(node.prim, from), "it does not take this element type");
    const bool is_predicate = info(node.prim).family == Family::Predicate;
    require(node.prim == Prim::Cast || node.element == (is_predicate ? Element::Bool : from),
            "its element type does not follow from its operands'");
  }

  void check_map(const Node& node, int from_rank, int to_rank) const {
    const auto fits = [&](const IndexRow& row) { return std::ssize(row.steps) == from_rank; };
    require(std::ssize(map_of(node)) == to_rank && std::ranges::all_of(map_of(node), fits),
            "its map does not fit the ranks");
  }

  void check_indices(const Node& node, size_t first, const Shape& shape) const {
    require(node.operands.size() == first + node.operands[0]->shape.size(),
            "it needs an index for each dimension");
    for (const Node* index : std::span(node.operands).subspan(first))
      require(index->element == Element::Int64 && is_scalar_or(index, shape), "an index does not fit");
  }

  void check_fold(const Node& node) const {
    const auto& [combine, axes] = node.as<payload::Fold>();
    Shape shape = node.operands[0]->shape;
    require(!axes.empty() && std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end() &&
                axes.back() < std::ssize(shape) && (node.prim == Prim::Reduce || axes.size() == 1),
            "its axes are not ascending dimensions of its operand");
    require(can_combine(combine, node.element), "it cannot combine these elements with that");
    for (auto axis = axes.rbegin(); node.prim == Prim::Reduce && axis != axes.rend(); ++axis)
      shape.erase(shape.begin() + *axis);
    require(may_be_equal_shapes(shape, node.shape), "its shape does not follow from its operand's");
  }

  void check_contraction(const Node& node) const {
    const auto& [space, free, maps] = node.as<payload::Contraction>();
    const auto is_long = [](const Node* size) { return !size->equals(1); };
    require(is_float(node.element) && free < std::ssize(space) &&
                std::any_of(space.begin(), space.begin() + free, is_long) &&
                std::any_of(space.begin() + free, space.end(), is_long),
            "it needs floats, a free dimension and a term");
    const Node* tensors[] = {node.operands[0], node.operands[1], &node};
    for (size_t i = 0; i < maps.size(); ++i) {
      require(maps[i].size() == tensors[i]->shape.size() && !tensors[i]->is_single(),
              "a map does not fit the ranks");
      for (size_t d = 0; d < maps[i].size(); ++d) {
        Polynomial last = maps[i][d].offset->polynomial;
        for (size_t k = 0; k < space.size(); ++k)
          last = last + maps[i][d].steps[k]->polynomial * (space[k]->polynomial - 1);
        require((tensors[i]->shape[d]->polynomial - last).constant().value_or(1) > 0,
                "a map reaches past the end of its tensor");
      }
    }
    for (int k = 0; k < std::ssize(space); ++k)
      require(!is_long(space[k]) || uses_dimension(maps[2], k) == (k < free),
              "its result must take the free dimensions, and no others");
  }

  /// Whether the sizes that a procedure works on are as primitives.def says.
  static bool own_sizes_fit(const Node& node) {
    const Shape& first = node.operands.front()->shape;
    const Shape& last = node.operands.back()->shape;
    const Polynomial rows = first.end()[-own_rank(node.prim)]->polynomial;
    const Polynomial columns = first.back()->polynomial;
    const auto has = [&](const Polynomial& down, const Polynomial& across) {
      return (node.shape.end()[-2]->polynomial - down).constant().value_or(0) == 0 &&
             (node.shape.back()->polynomial - across).constant().value_or(0) == 0;
    };
    switch (node.prim) {
      case Prim::Sort:
        return (columns - node.shape.back()->polynomial).constant().value_or(0) >= 0;
      case Prim::Recur:
        return may_be_equal_shapes(first, last) && may_be_equal_shapes(first, node.shape);
      case Prim::Fourier:
        return may_be_equal_shapes(first, last) && rows.constant() > 0 &&
               rows.constant() <= kLongestFourier && has(rows * 2, columns);
      case Prim::Substitute:
        return has(rows, last.back()->polynomial) && has(columns, last.back()->polynomial) &&
               may_be_equal_shapes(last, node.shape);
      case Prim::Lu:
        return has(rows, columns + 2);
      case Prim::Cholesky:
        return has(rows, rows) && has(columns, columns);
      case Prim::Reflect:
        return has(rows, node.shape.back()->polynomial);
      default:
        return has(columns, columns);
    }
  }

  void check_procedure(const Node& node) const {
    const int batch = node.rank() - own_rank(node.prim);
    for (const Node* operand : node.operands) {
      require(node.prim == Prim::Sort ? node.element == Element::Int64
                                      : node.element >= Element::Float32 && operand->element == node.element,
              "it does not take this element type");
      require(batch >= 0 && operand->rank() == node.rank() &&
                  std::equal(node.shape.begin(), node.shape.begin() + batch, operand->shape.begin(),
                             may_be_equal),
              "its operands do not have its batch");
    }
    require(own_sizes_fit(node), "its shape does not follow from its operands'");
  }

  void check_movement(const Node& node) const {
    const Node& first = *node.operands[0];
    if (node.prim == Prim::View) return check_map(node, node.rank(), first.rank());
    if (node.prim == Prim::Gather) return check_indices(node, 1, node.shape);
    if (node.prim == Prim::Reduce || node.prim == Prim::Scan) return check_fold(node);
    if (node.prim == Prim::Reshape) return;
    if (node.prim == Prim::Bucket) {
      return require(node.element == Element::Int64 && node.rank() == 1 && node.operands[1]->is_index() &&
                         bound_of(node.operands[1]) != nullptr &&
                         may_be_equal_shapes(first.shape, node.shape),
                     "it needs a row of int64 keys, and a size");
    }
    if (node.prim == Prim::Concat) {
      const int axis = node.as<payload::Concat>().axis;
      const auto fits = [&](const Node* piece) {
        if (piece->element != node.element || piece->rank() != node.rank()) return false;
        Shape shape = piece->shape;
        shape[axis] = node.shape[axis];
        return may_be_equal_shapes(shape, node.shape);
      };
      return require(axis < node.rank() && std::ranges::all_of(node.operands, fits), "its pieces do not fit");
    }
    require(node.operands.size() >= 2 && node.operands[1]->element == node.element,
            "its operands' element types do not fit");
    const Node& second = *node.operands[1];
    if (node.prim == Prim::Contract) return check_contraction(node);
    if (node.prim == Prim::Attend) {
      const int rank = node.rank();
      return require(is_float(node.element) && rank >= 2 && first.rank() == rank && second.rank() == rank &&
                         may_be_equal(first.shape[rank - 1], second.shape[rank - 2]) &&
                         may_be_equal(first.shape[rank - 2], node.shape[rank - 2]) &&
                         node.shape.back()->is_constant() && second.shape.back() == node.shape.back(),
                     "its matrices do not fit");
    }
    require(may_be_equal_shapes(first.shape, node.shape), "its shape is not its base's");
    if (node.prim == Prim::Update) return check_map(node, second.rank(), node.rank());
    check_indices(node, 2, second.shape);
  }

  void check_effect(const Node& node) const {
    if (const auto* target = node.find<payload::Target>()) {
      require(std::ranges::count(open_, target->owner) > 0 &&
                  target->owner->prim == (node.prim == Prim::Exit ? Prim::Block : Prim::Loop),
              "it must stand inside its target, a block for an exit and a loop for a repeat");
    }
    if (const Nodes* receivers = receivers_of(node)) {
      const auto fits = [](const Node* value, const Node* receiver) {
        return value->element == receiver->element && is_scalar_or(value, receiver->shape);
      };
      return require(std::ranges::equal(node.operands, *receivers, fits),
                     "its operands do not fit what receives them");
    }
    if (const auto* failure = node.find<payload::Failure>())
      require(failure->status > kernel::Status::Mismatch, "its status is no error");
    if (node.operands.empty()) return;
    const Node& first = *node.operands[0];
    if (node.prim == Prim::Call) {
      require(first.is_index() && node.rank() == 0 && info(node.element).bytes == sizeof(Word) &&
                  std::ranges::all_of(node.operands, [](const Node* one) { return one->rank() <= 1; }),
              "it takes a number, then scalars and vectors, and gives a scalar of 64 bits");
    } else if (node.prim == Prim::Output) {
      require(first.element == node.element && may_be_equal_shapes(first.shape, node.shape) &&
                  strides_of(node).size() == node.shape.size(),
              "its type or its strides do not fit its operand");
      for_each_extent(node, [&](const Node* extent) { require(extent->invariant, "its layout varies"); });
      require(!node.as<payload::Output>().extends ||
                  (first.prim == Prim::Concat && first.operands[0]->prim == Prim::Input),
              "it extends no input");
    } else if (node.prim == Prim::Commit) {
      require(first.prim == Prim::Input && first.element == node.operands[1]->element,
              "it must write an input of its value's element type");
      check_map(node, node.operands[1]->rank(), first.rank());
    } else {
      require(first.is_single(), "its operand must have one element");
      require(node.prim == Prim::Yield || first.element == Element::Bool, "its condition is not a bool");
      if (node.prim == Prim::Yield) check_words(node.as<payload::InWord>().word, 1);
    }
  }

  const Program& program_;
  std::vector<bool> visible_;
  std::vector<const Node*> open_;
  std::set<int> outputs_;
  const Node* current_ = nullptr;
};

}  // namespace

void verify(const Program& program) { Verifier(program).run(); }

}  // namespace rushlight::primitives
