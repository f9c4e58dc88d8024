#include "lowering/appends.h"

#include <set>

namespace rushlight::lowering {
namespace {

/// In elements. The caller copies a line at a time, which for shorter ones is slower than a kernel.
constexpr int64_t kShortestLine = 8;

/// With `are_exact`, the strides of dimensions of size 1 count too.
bool is_row_major(const Node& tensor, bool are_exact) {
  Polynomial count = 1;
  for (int d = tensor.rank() - 1; d >= 0; --d) {
    if (strides_of(tensor)[d]->polynomial != count && (are_exact || !tensor.shape[d]->equals(1)))
      return false;
    count = count * tensor.shape[d]->polynomial;
  }
  return true;
}

/// Whether it adds a little to a tensor whose length varies. Either answer is right for any sizes.
bool looks_like_growth(const Node& joined) {
  const int axis = joined.as<payload::Concat>().axis;
  const Shape& past = joined.operands[0]->shape;
  const int64_t lines = count_hint({past.begin(), past.begin() + axis});
  return !past[axis]->is_constant() && joined.shape[axis]->hint <= 2 * past[axis]->hint &&
         (lines == 1 || count_hint(past) >= lines * kShortestLine);
}

class RoomMaker {
 public:
  RoomMaker(Program& program, InputReader& reader) : program_(program), b_(program), reader_(reader) {
    walk(program.main, [&](const Node& node) {
      for (const Node* operand : node.operands) ++uses_[operand];
    });
    std::map<int, Node*> by_word;
    for (Node* node : program.prologue.nodes) {
      if (const auto* input = node->find<payload::Input>()) by_word[input->word] = node;
    }
    for (int place = 0; place < std::ssize(reader.inputs); ++place) {
      Input& input = reader.inputs[place];
      if (!input.is_usable_tensor() || input.frozen || input.written || input.memory != nullptr) continue;
      const auto node = by_word.find(input.word);
      if (node == by_word.end()) {
        input.access = Input::Access::None;
      } else if (is_row_major(*node->second, /*are_exact=*/false)) {
        input.access = Input::Access::RowMajor;
        places_[node->second] = place;
        nodes_.push_back(node->second);
      }
    }
  }

  void find_appends(Outputs& outputs) {
    std::set<const Node*> needless_checks;
    for (Node* output : program_.main.nodes) {
      if (output->prim != Prim::Output) continue;
      const bool is_narrowed = extends_in_halves(*output->operands[0]);
      Node& joined = *(is_narrowed ? output->operands[0] : output)->operands[0];
      if (joined.prim != Prim::Concat) continue;
      const int axis = joined.as<payload::Concat>().axis;
      const auto past = places_.find((is_narrowed ? joined.operands[0] : &joined)->operands[0]);
      if (past == places_.end() || !is_row_major(*output, /*are_exact=*/true) || !looks_like_growth(joined))
        continue;
      auto& handed = output->as<payload::Output>();
      // A view needs the memory that eager's would have.
      const auto views = [&](const Recipe& recipe) {
        return (recipe.make == Recipe::Make::View || recipe.make == Recipe::Make::Restride) &&
               outputs.recipes[recipe.index].make == Recipe::Make::NewTensor &&
               outputs.recipes[recipe.index].index == handed.number;
      };
      if (std::ranges::any_of(outputs.recipes, views) || !give_room(*past->first, axis)) continue;
      if (is_narrowed) {
        reader_.inputs[past->second].is_narrowed = true;
        needless_checks.insert(find_range_check(*joined.operands[0]));
        past->first->element = output->element = Element::Float16;
        joined.operands[0] = past->first;
        output->operands[0] = &joined;
      }
      const int word = program_.add_words(1);
      handed.strides = strides_with_room(output->shape, axis, word);
      handed.extends = true;
      outputs.tensors[handed.number].append = static_cast<int>(outputs.appends.size());
      outputs.appends.push_back({past->second, word, output->shape[axis]});
    }
    std::erase_if(program_.main.nodes, [&](const Node* node) { return needless_checks.contains(node); });
    if (std::ranges::any_of(reader_.inputs, &Input::is_narrowed)) remove_dead_code(program_);
  }

  void keep_rooms() {
    for (Node* node : nodes_) {
      if (const int axis = reader_.tensors[places_.at(node)].room_axis; axis >= 0) give_room(*node, axis);
    }
  }

 private:
  /// Whether it only widens a float16 Concat, whose first piece is the one use of a float32 value.
  bool extends_in_halves(const Node& value) {
    const auto casts = [](const Node& node, Element from) {
      return node.prim == Prim::Cast && node.operands[0]->element == from;
    };
    if (value.element != Element::Float32 || !casts(value, Element::Float16) ||
        value.operands[0]->prim != Prim::Concat)
      return false;
    const Node& first = *value.operands[0]->operands[0];
    const int uses = find_range_check(first) != nullptr ? 2 : 1;
    return casts(first, Element::Float32) && uses_[&first] == uses && uses_[first.operands[0]] == 1;
  }

  /// The check, if any, that `halves` has not overflowed. The appender makes it for what it narrows.
  const Node* find_range_check(const Node& halves) {
    for (const Node* node : program_.main.nodes) {
      if (node->prim != Prim::Check || node->as<payload::Failure>().status != Status::Overflow) continue;
      const Node* tested = node->operands[0];
      while (uses_[tested] == 1 && !tested->operands.empty()) tested = tested->operands[0];
      if (tested == &halves) return node;
    }
    return nullptr;
  }

  Nodes strides_with_room(Shape shape, int axis, int word) {
    shape[axis] = b_.argument(word, Element::Int64, shape[axis]->hint);
    return dense_strides(b_, shape, row_major_order(static_cast<int>(shape.size())));
  }

  /// False if it has room along another axis.
  bool give_room(Node& node, int axis) {
    Input& input = reader_.inputs[places_.at(&node)];
    if (input.access == Input::Access::WithRoom) return input.room_axis == axis;
    input.access = Input::Access::WithRoom;
    input.room_axis = axis;
    input.room_word = program_.add_words(1);
    node.as<payload::Input>().strides = strides_with_room(node.shape, axis, input.room_word);
    // It must follow its strides.
    Nodes& prologue = program_.prologue.nodes;
    const auto place = std::ranges::find(prologue, &node);
    std::rotate(place, place + 1, prologue.end());
    return true;
  }

  Program& program_;
  Builder b_;
  InputReader& reader_;
  /// The inputs that could have room, in order, and their places among the region's.
  Nodes nodes_;
  std::map<Node*, int> places_;
  std::unordered_map<const Node*, int> uses_;
};

}  // namespace

void leave_room(Program& program, InputReader& reader, Outputs& outputs, bool finds_appends) {
  RoomMaker maker(program, reader);
  if (finds_appends) maker.find_appends(outputs);
  maker.keep_rooms();
}

}  // namespace rushlight::lowering
