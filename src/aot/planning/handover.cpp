#include "aot/planning/handover.h"

#include "lowering/containers.h"
#include "lowering/growing_lists.h"
#include "lowering/rules/complex.h"
#include "lowering/whole.h"

namespace rushlight::aot {
namespace {

using lowering::Operand;
using lowering::Tensor;
using primitives::Node;
using primitives::Nodes;
using primitives::Prim;
using primitives::require;
namespace payload = primitives::payload;

/// A container may hold itself.
constexpr int kDeepest = 32;
/// Each length of a list in the state is a phase. One that gets longer than this is stacked.
constexpr size_t kLongestPlainList = 8;

ir::Literal literal_of(const Operand& key) {
  require(key.opaque == nullptr && key.cell < 0 && !key.is(Kind::Tensor | Kind::Object | Kind::Float) &&
              (key.number == nullptr || key.number->is_constant()),
          "it hands on a dict whose keys are not constants");
  ir::Literal literal{
      .kind = key.kind, .integer = key.number != nullptr ? key.number->hint : 0, .text = key.text};
  for (const Operand& item : key.items) literal.items.push_back(literal_of(item));
  return literal;
}

class Handover {
 public:
  Handover(lowering::Tracer& tracer, const std::vector<lowering::Input>& inputs, const Calls& calls,
           Phases& phases)
      : tracer_(tracer), b_(tracer.builder), inputs_(inputs), calls_(calls), phases_(phases) {
    for (const auto& [word, symbol] : calls.symbols_by_word(inputs))
      names_[word] = calls.symbols[symbol].name;
  }

  Handed run(const Operand& result, int phase) {
    check_writes();
    handed_.nesting = nest(result, 0);
    for (const auto& [slot, before] : calls_.state().roots) {
      const Operand value = tracer_.state.stored_slots.at(slot);
      next_.roots[slot] = describe(value, calls_.slot_name(slot), 0);
    }
    mark_shared();
    std::tie(handed_.phase, handed_.state) = phases_.place(next_);
    for (int place = 0; place < std::ssize(next_.all); ++place) {
      const Piece* given = given_as(values_[place]);
      const bool is_there = given != nullptr && given->varies() && given->name == next_.all[place].name;
      if (handed_.state.all[place].varies() && !is_there)
        handed_.stores.emplace_back(place, make(values_[place]));
    }
    if (handed_.phase != phase) handed_.next_phase = make(Operand::of(b_.integer(handed_.phase)));
    return std::move(handed_);
  }

 private:
  /// The piece of the state that the call began with, if it is that very value.
  const Piece* given_as(const Operand& value) const {
    const int input = !value.tensor           ? value.input
                      : value.tensor->is_base ? tracer_.storages[value.tensor->storage].input
                                              : -1;
    const Piece* piece = input >= 0 ? calls_.piece_of(inputs_, input) : nullptr;
    return piece != nullptr && calls_.is_state(*piece) ? piece : nullptr;
  }

  void check_writes() {
    Pieces thawed = calls_.state();
    bool thaws = false;
    for (int place = 0; place < std::ssize(inputs_); ++place) {
      const Piece* piece = calls_.piece_of(inputs_, place);
      if (!inputs_[place].written || piece == nullptr || calls_.is_argument(*piece)) continue;
      require(calls_.is_state(*piece), "it writes to a frozen tensor");
      if (piece->is_shared)
        throw primitives::Unsupported("it writes in place to '" + piece->name +
                                      "', which shares memory with other state");
      thaws |= piece->weight >= 0;
      thawed.all[piece - calls_.state().all.data()].weight = -1;
    }
    if (thaws) phases_.widen(thawed);
    for (const auto& [storage, gradient] : tracer_.state.gradients) {
      const int input = tracer_.storages[storage].input;
      // The next call cannot read a parameter's before it has set it.
      require(input < 0 || gradient.kind == Kind::None ||
                  calls_.piece_of(inputs_, input)->form.tensor.requires_grad ||
                  !calls_.is_state(*calls_.piece_of(inputs_, input)),
              "it leaves a gradient in the module's state, which a library does not keep");
    }
  }

  int yield(const Nodes& scalars) {
    const int first = b_.program().add_words(static_cast<int>(scalars.size()));
    for (int word = first; Node * scalar : scalars)
      b_.append(b_.make({.prim = Prim::Yield, .operands = {scalar}, .payload = payload::InWord{word++}}));
    return first;
  }

  /// Empty if it is no sum of products of the arguments' sizes.
  std::string spell(const Node& size) const {
    std::string text;
    for (const auto& [monomial, factor] : size.polynomial.terms()) {
      std::string term = std::abs(factor) != 1 || monomial.empty() ? std::to_string(std::abs(factor)) : "";
      for (int id : monomial) {
        const auto* in = b_.program().nodes[id].find<payload::InWord>();
        if (in == nullptr || !names_.contains(in->word)) return "";
        term += (term.empty() ? "" : " * ") + names_.at(in->word);
      }
      text.insert(0, (factor < 0 ? " - " : " + ") + term);
    }
    return text.starts_with(" + ") ? text.substr(3) : "";
  }

  Made make(const Operand& value) {
    if (value.number != nullptr)
      return {.kind = value.kind, .element = value.number->element, .word = yield({value.number})};
    if (!value.tensor) return {};
    Tensor tensor = *value.tensor;
    tensor.detached = true;
    Made made{
        .kind = Kind::Tensor, .element = tensor.element, .rank = tensor.rank(), .word = yield(tensor.shape)};
    primitives::Shape room;
    for (Node* size : tensor.shape) {
      made.sizes.push_back(tracer_.is_zero(size) ? "0" : spell(*size));
      room.push_back(bound_of(size));
    }
    if (std::ranges::count(made.sizes, "0") > 0) return made;
    Node* content = tracer_.read(tensor);
    require(content->batches == 0, "it hands on a row of a batch");
    made.output = output_count_++;
    const Nodes strides = lowering::dense_strides(b_, room, lowering::row_major_order(tensor.rank()));
    b_.append(b_.make({.prim = Prim::Output,
                       .element = tensor.element,
                       .shape = room,
                       .operands = {content},
                       .payload = payload::Output{made.output, strides}}));
    return made;
  }

  /// The cell's content, or else the value itself.
  Operand content_of(const Operand& value, int depth) const {
    require(depth < kDeepest, "it hands on a container that holds itself");
    require(value.kind != Kind::Set, "it hands on a set");
    require(value.cell < 0 || tracer_.state.cells.contains(value.cell),
            "a container is made on one path only");
    return value.cell >= 0 ? tracer_.state.cells.at(value.cell) : value;
  }

  Nesting nest(const Operand& given, int depth) {
    const Operand value = lowering::settle_either(tracer_, given);
    require(value.opaque != lowering::kComplex,
            "it returns a complex tensor, and not its torch.view_as_real");
    require(value.opaque == nullptr, value.opaque);
    if (value.is(lowering::kSpelledKinds))
      return {.kind = Kind::Str, .text = (value.is(Kind::Str | Kind::Device) ? "" : "torch.") + value.text};
    if (value.is(Kind::None | Kind::Tensor | ir::kReal)) {
      handed_.results.push_back(make(value));
      return {.kind = value.kind};
    }
    require(
        value.is(Kind::Tuple | Kind::List | Kind::Dict) || (value.kind == Kind::Object && value.cell >= 0),
        "it returns something other than tensors, numbers, text and containers of them");
    const Operand content = content_of(value, depth);
    if (lowering::is_stacked(content)) {
      const lowering::TensorRef numbers = lowering::numbers_of(content);
      const lowering::TensorRef rows = numbers ? numbers : lowering::tensors_of(content);
      require(value.kind != Kind::Dict, "it returns a dict whose keys depend on the data");
      require(rows != nullptr, "it returns a list that grows, and holds tuples or tensors of several sizes");
      handed_.results.push_back(make(Operand::of(rows)));
      return {.kind = Kind::Tensor, .rows = numbers ? Nesting::Rows::Numbers : Nesting::Rows::Tensors};
    }
    Nesting nesting{.kind = value.kind == Kind::Object ? Kind::Dict : value.kind};
    for (const Operand& item : content.items) {
      const bool is_entry = content.text == lowering::kEntries;
      Nesting inner = nest(is_entry ? item.items[1] : item, depth + 1);
      if (is_entry)
        inner.key = item.items[0].kind == Kind::Str ? item.items[0].text : literal_of(item.items[0]).str();
      nesting.items.push_back(std::move(inner));
    }
    return nesting;
  }

  /// Whether the guards leave an int argument no other likely value. If so, one more makes that certain.
  bool is_pinned(Node* number) {
    if (number->is_constant()) return true;
    if (number->prim != Prim::Argument || number->element != Element::Int64) return false;
    std::vector<Word> words(b_.program().word_count);
    for (const Node* node : b_.program().prologue.nodes) {
      if (node->prim == Prim::Argument) words[node->as<payload::InWord>().word] = node->hint;
    }
    const auto hint = static_cast<uint64_t>(number->hint);
    for (const uint64_t other : {hint - 1, hint + 1, hint * 2 + (hint == 0 ? 2 : 0)}) {
      words[number->as<payload::InWord>().word] = static_cast<Word>(other);
      if (guards_hold(b_.program(), words)) return false;
    }
    b_.fix(number);
    return true;
  }

  void describe_tensor(Piece& piece, const Tensor& tensor) {
    piece.form.tensor.element = tensor.element;
    for (Node* size : tensor.shape) {
      lowering::TensorForm::Size form{.example = tracer_.is_zero(size) ? 0 : bound_of(size)->hint};
      form.varies = !tracer_.is_zero(size) && !is_pinned(size);
      const std::string name = piece.name + ".shape[" + std::to_string(piece.form.tensor.sizes.size()) + "]";
      if (form.varies) form.name = size_names_.try_emplace(size, name).first->second;
      piece.form.tensor.sizes.push_back(std::move(form));
    }
  }

  /// Adds the value to the next state, and gives its place there.
  int describe(const Operand& given, const std::string& name, int depth) {
    Operand value = lowering::settle_either(tracer_, given);
    if (value.opaque == lowering::kComplex) value = lowering::as_kept_pairs(tracer_, value);
    const int place = static_cast<int>(next_.all.size());
    if (value.tensor || value.cell >= 0) {
      const auto [known, is_new] = places_.try_emplace({value.tensor.get(), value.cell}, place);
      if (!is_new) return known->second;
    }
    const Piece* before = given_as(value);
    require(value.opaque == nullptr || before != nullptr, value.opaque);
    require(!value.maybe_int, "it keeps a number that may be an int or a float");
    require(!value.is(Kind::Function) || before != nullptr, "it keeps a function in the module's state");
    Piece piece{name,
                {.kind = value.kind, .text = value.text, .type = value.type, .max_length = value.max_length}};
    if (value.opaque != nullptr) {
      piece.form = before->form;
    } else if (value.number != nullptr) {
      piece.form.is_fixed = is_pinned(value.number);
      piece.form.number = value.number->hint;
    } else if (value.tensor) {
      describe_tensor(piece, *value.tensor);
      piece.is_shared = tracer_.storages[value.tensor->storage].is_stand_in;
      if (before != nullptr) {
        piece.weight = before->weight;
        piece.is_shared = before->is_shared;
        piece.form.tensor.requires_grad = before->form.tensor.requires_grad;
      }
    }
    next_.all.push_back(std::move(piece));
    values_.push_back(value);
    if (value.opaque == nullptr && !value.tensor) describe_items(place, depth);
    return place;
  }

  void describe_items(int place, int depth) {
    const Operand value = values_[place];
    const std::string name = next_.all[place].name;
    require(value.kind != Kind::Object || value.text != lowering::kChoice, "it keeps one of several objects");
    require(value.kind != Kind::Tuple || value.cell < 0, "it keeps a tuple whose length depends on the data");
    Operand content = content_of(value, depth);
    require(value.kind != Kind::Set && (value.kind != Kind::Dict || !lowering::is_stacked(content)),
            "it keeps a set, or a dict whose keys depend on the data");
    if (value.kind == Kind::List && !lowering::is_stacked(content) && !content.items.empty()) {
      const auto before = std::ranges::find(calls_.state().all, name, &Piece::name);
      const bool is_longer = before != calls_.state().all.end() && before->form.kind == Kind::List &&
                             content.items.size() > std::max(before->items.size(), kLongestPlainList);
      if (phases_.grows(name)) {
        content = lowering::stack_list(tracer_, content, {});
      } else if (is_longer && !before->items.empty()) {
        phases_.let_grow(name);
      }
    }
    const bool has_entries = content.text == lowering::kEntries;
    if (value.kind == Kind::List) next_.all[place].form.text = content.text;
    for (size_t i = 0; i < content.items.size(); ++i) {
      const Operand& item = content.items[i];
      if (has_entries) next_.all[place].form.keys.push_back(literal_of(item.items[0]));
      const int inner =
          describe(has_entries ? item.items[1] : item, name_of_item(next_.all[place], i), depth + 1);
      next_.all[place].items.push_back(inner);
    }
  }

  void mark_shared() {
    for (size_t i = 0; i < values_.size(); ++i) {
      for (size_t j = 0; values_[i].tensor && j < values_.size(); ++j) {
        next_.all[i].is_shared |= i != j && values_[j].tensor &&
                                  tracer_.may_alias(values_[i].tensor->storage, values_[j].tensor->storage);
      }
    }
  }

  lowering::Tracer& tracer_;
  primitives::Builder& b_;
  const std::vector<lowering::Input>& inputs_;
  const Calls& calls_;
  Phases& phases_;
  /// Of the symbols, by word.
  std::map<int, std::string> names_;

  Handed handed_;
  int output_count_ = 0;
  /// The state after the call, and the value of each piece.
  Pieces next_;
  std::vector<Operand> values_;
  std::map<std::pair<const Tensor*, int>, int> places_;
  std::map<const Node*, std::string> size_names_;
};

}  // namespace

Handed hand_over(lowering::Tracer& tracer, const std::vector<lowering::Input>& inputs, const Operand& result,
                 const Calls& calls, Phases& phases, int phase) {
  return Handover(tracer, inputs, calls, phases).run(result, phase);
}

}  // namespace rushlight::aot
