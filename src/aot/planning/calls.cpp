#include "aot/planning/calls.h"

#include "lowering/tracing/generator_layout.h"
#include "lowering/written_signature.h"

namespace rushlight::aot {
namespace {

using lowering::Source;
using lowering::ValueForm;
using Sort = Symbol::Sort;
using Tree = lowering::WrittenSignature::Tree;

/// For an int with no example. As a size or a count, 0 and 1 would be special cases.
constexpr Word kUsualInt = 4;

Tree tree_of(const ir::Literal& literal) {
  const Word number = literal.kind == Kind::Float ? primitives::to_word(literal.real) : literal.integer;
  Tree tree{{.kind = literal.kind,
             .number = number,
             .text = literal.text,
             .length = literal.items.size(),
             .is_fixed = true}};
  for (const ir::Literal& item : literal.items) tree.items.push_back(tree_of(item));
  return tree;
}

int add_argument(Pieces& pieces, const Tree& tree, const std::string& name) {
  const int place = static_cast<int>(pieces.all.size());
  pieces.all.push_back({name, tree.form});
  const lowering::TensorForm& tensor = tree.form.tensor;
  int64_t count = 1;
  for (size_t d = tensor.sizes.size(); d-- > 0; count *= std::max<int64_t>(tensor.sizes[d].example, 1)) {
    if (tensor.strides[d] != count)
      throw std::invalid_argument("'" + name + "' is given strides, but a library takes row-major tensors");
  }
  for (size_t i = 0; i < tree.items.size(); ++i) {
    const int item = add_argument(pieces, tree.items[i], name + "_" + std::to_string(i));
    pieces.all[place].items.push_back(item);
  }
  return place;
}

Sort sort_of(Kind kind) {
  return kind == Kind::Int ? Sort::Int : kind == Kind::Float ? Sort::Float : Sort::Bool;
}

}  // namespace

Pieces read_arguments(const ir::Method& method, std::span<const std::string> inputs) {
  const std::vector<ir::Parameter>& parameters = method.parameters;
  std::vector<lowering::WrittenSignature::Place> places;
  std::string names;
  for (const ir::Parameter& parameter : parameters) {
    places.push_back({"the input for '" + parameter.name + "'", parameter.type});
    names += (names.empty() ? "" : ", ") + parameter.name + (parameter.default_value ? "=..." : "");
  }
  if (inputs.size() > parameters.size() ||
      !std::all_of(parameters.begin() + std::ssize(inputs), parameters.end(),
                   [](const ir::Parameter& one) { return one.default_value.has_value(); })) {
    throw std::invalid_argument(method.name + "(" + names + ") needs an input for each argument, but " +
                                std::to_string(inputs.size()) + (inputs.size() == 1 ? " is" : " are") +
                                " given");
  }
  std::vector<Tree> trees = lowering::WrittenSignature::read(inputs, places);
  Pieces arguments;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (i >= inputs.size()) {
      trees.push_back(tree_of(parameters[i].default_value.value_or(ir::Literal())));
    } else if (trees[i].form.kind == Kind::Int && inputs[i].find('=') == std::string::npos) {
      trees[i].form.number = kUsualInt;
    }
    arguments.roots[static_cast<int>(i)] = add_argument(arguments, trees[i], parameters[i].name);
  }
  return arguments;
}

Calls::Calls(const Model& model, const ir::Function& function, const Pieces& arguments, Pieces state)
    : model_(model), function_(function), arguments_(arguments), state_(std::move(state)) {
  modes = model.modes;
  is_exact = true;
  for (const Pieces* pieces : {&arguments_, &state_}) {
    for (const Piece& piece : pieces->all) {
      const bool in_state = pieces == &state_;
      if (piece.form.kind != Kind::Tensor && piece.varies())
        symbol_for({sort_of(piece.form.kind), piece.name, in_state, std::nullopt, piece.form.number});
      for (const lowering::TensorForm::Size& size : piece.form.tensor.sizes) {
        if (size.varies) symbol_for({Sort::Size, size.name, in_state, size.bound, size.example});
      }
    }
  }
}

int Calls::symbol_for(Symbol symbol) {
  const auto known = std::ranges::find_if(symbols, [&](const Symbol& other) {
    return other.sort == symbol.sort && other.name == symbol.name && other.is_state == symbol.is_state;
  });
  const int place = static_cast<int>(known - symbols.begin());
  if (known == symbols.end()) symbols.push_back(std::move(symbol));
  return place;
}

int Calls::find_symbol(const Piece& piece, const lowering::TensorForm::Size* size) const {
  const auto found = std::ranges::find_if(symbols, [&](const Symbol& symbol) {
    return symbol.sort == (size != nullptr ? Sort::Size : sort_of(piece.form.kind)) &&
           symbol.name == (size != nullptr ? size->name : piece.name) && symbol.is_state == is_state(piece);
  });
  return static_cast<int>(found - symbols.begin());
}

const Piece* Calls::find(const Source& source, std::span<const int> path) const {
  if (source.from == Source::From::Generator) return nullptr;
  const std::vector<ir::Value*>& parameters = function_.body->parameters;
  const bool is_slot = source.from == Source::From::Slot;
  const Pieces& pieces = !is_slot                              ? arguments_
                         : state_.roots.contains(source.index) ? state_
                                                               : model_.constants;
  const int root = is_slot
                       ? source.index
                       : static_cast<int>(std::ranges::find(parameters, source.value) - parameters.begin());
  const Piece* piece = &pieces.all[pieces.roots.at(root)];
  for (int item : path) piece = &pieces.all[piece->items.at(item)];
  return piece;
}

ValueForm Calls::describe(const Source& source, std::span<const int> path) const {
  const Piece* piece = find(source, path);
  if (piece == nullptr) {
    return {.kind = Kind::Tensor,
            .tensor = {.element = Element::Int64,
                       .sizes = {{lowering::generator_layout::kLength, false}},
                       .strides = {1}}};
  }
  ValueForm form = piece->form;
  form.length = piece->items.size();
  if (ir::kMutable.may_be(form.kind)) form.identity = form.tensor.identity = piece;
  form.tensor.is_frozen = piece->weight >= 0;
  if (form.kind != Kind::Tensor && piece->varies())
    form.number = value_of(find_symbol(*piece, nullptr), example);
  for (lowering::TensorForm::Size& size : form.tensor.sizes) {
    if (size.varies) size.example = value_of(find_symbol(*piece, &size), example);
  }
  return form;
}

std::shared_ptr<const std::string> Calls::memory_of(const Source& source, int /*slot*/) const {
  const int weight = find(source, {})->weight;
  return weight >= 0 ? std::make_shared<const std::string>(model_.weights[weight].bytes) : nullptr;
}

const Piece* Calls::piece_of(const std::vector<lowering::Input>& inputs, int place) const {
  std::vector<int> path;
  for (; inputs[place].parent >= 0; place = inputs[place].parent)
    path.insert(path.begin(), inputs[place].place);
  return find(inputs[place].source, path);
}

std::map<int, int> Calls::symbols_by_word(const std::vector<lowering::Input>& inputs) const {
  std::map<int, int> found;
  for (int place = 0; place < std::ssize(inputs); ++place) {
    const Piece* piece = piece_of(inputs, place);
    int word = inputs[place].word;
    if (piece == nullptr || word < 0) continue;
    if (piece->form.kind != Kind::Tensor) found[word] = find_symbol(*piece, nullptr);
    for (const lowering::TensorForm::Size& size : piece->form.tensor.sizes) {
      ++word;
      if (size.varies) found[word] = find_symbol(*piece, &size);
    }
  }
  return found;
}

}  // namespace rushlight::aot
