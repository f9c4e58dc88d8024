#include "lowering/written_signature.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <stdexcept>

#include "ir/text.h"
#include "lowering/tracing/strides.h"
#include "primitives/spelling.h"

namespace rushlight::lowering {
namespace {

using ir::Kind;
using primitives::Element;
using Size = TensorForm::Size;
using Tree = WrittenSignature::Tree;

constexpr int64_t kDefaultExample = 64;
constexpr int64_t kMostElements = int64_t{1} << 48;
constexpr int kDeepest = 16;

class Reader {
 public:
  Tree read(const std::string& spelling, ir::Type expected, const std::string& what, bool is_slot = false) {
    try {
      ir::Scanner in(spelling_ = spelling);
      Tree tree = read_tree(in, 0);
      if (is_slot && tree.form.kind == Kind::Tensor && in.accept('='))
        tree.memory = read_elements(in, tree.form.tensor);
      if (!in.at_end()) in.fail("expected the end of the text");
      if (!expected.may_be(tree.form.kind)) in.fail("the code takes " + expected.str());
      return tree;
    } catch (const ir::ParseError& error) {
      throw std::invalid_argument(what + " is '" + spelling + "': " + error.what());
    }
  }

 private:
  static int64_t read_count(ir::Scanner& in, int64_t least) {
    const int64_t number = in.integer();
    if (number < least || number > kMostElements)
      in.fail("a size must be at least " + std::to_string(least) + ", and fit in memory");
    return number;
  }

  Size read_size(ir::Scanner& in) {
    if (in.peek() == '-' || (in.peek() >= '0' && in.peek() <= '9'))
      return {.example = read_count(in, 0), .varies = false};
    Size size{.name = std::string(in.word())};
    if (in.accept('=')) size.example = read_count(in, 1);
    if (in.accept('<')) {
      in.expect('=');
      size.bound = read_count(in, 1);
    }
    const bool is_described = size.example > 0 || size.bound;
    if (size.example == 0) size.example = size.bound.value_or(kDefaultExample);
    if (size.example > size.bound.value_or(size.example)) in.fail("the example is above the bound");
    const auto [first, is_new] = symbols_.try_emplace(size.name, size);
    if (!is_new && is_described &&
        (size.example != first->second.example || size.bound != first->second.bound))
      in.fail(size.name + " has had another example or bound");
    return first->second;
  }

  TensorForm read_tensor(ir::Scanner& in) {
    TensorForm tensor{.element = primitives::read_element(in)};
    in.expect('[');
    in.list(']', [&] { tensor.sizes.push_back(read_size(in)); });
    if (tensor.sizes.size() > kHighestRank) in.fail("a tensor has more than 8 dimensions");
    tensor.strides.resize(tensor.sizes.size());
    int64_t count = 1;
    for (size_t d = tensor.sizes.size(); d-- > 0;) {
      const int64_t size = std::max<int64_t>(tensor.sizes[d].example, 1);
      if (count > kMostElements / size) in.fail("the tensor does not fit in memory");
      tensor.strides[d] = std::exchange(count, count * size);
    }
    tensor.requires_grad = in.accept_word("requires_grad");
    if (in.accept_word("strides")) {
      in.expect('=');
      in.expect('[');
      tensor.strides.clear();
      in.list(']', [&] { tensor.strides.push_back(in.integer()); });
      if (tensor.strides.size() != tensor.sizes.size() ||
          std::ranges::any_of(tensor.strides, [](int64_t one) { return one < 0; }))
        in.fail("expected a stride for each size, none of them negative");
    }
    tensor.requires_grad |= in.accept_word("requires_grad");
    if (tensor.requires_grad && !is_float(tensor.element)) in.fail("only floats can require grad");
    return tensor;
  }

  static std::shared_ptr<const std::string> read_elements(ir::Scanner& in, const TensorForm& tensor) {
    if (tensor.element < Element::Int64 || is_narrow_float(tensor.element))
      in.fail("elements can be given only for int64, float32 and float64");
    std::string memory;
    const auto append = [&](auto value) {
      memory.append(reinterpret_cast<const char*>(&value), sizeof value);
    };
    in.expect('[');
    in.list(']', [&] {
      const primitives::Scalar given = primitives::read_constant(in);
      const primitives::Word word =
          fold(primitives::Prim::Cast, given.element, tensor.element, {&given.value, 1});
      if (tensor.element != Element::Float32) return append(word);
      append(static_cast<float>(primitives::to_real(word)));
    });
    int64_t count = 1;
    for (size_t d = tensor.sizes.size(); d-- > 0; count *= tensor.sizes[d].example) {
      if (tensor.sizes[d].varies || tensor.strides[d] != count)
        in.fail("a tensor with elements must be contiguous, with sizes that are numbers");
    }
    if (std::ssize(memory) != count * info(tensor.element).bytes)
      in.fail("expected " + std::to_string(count) + " elements");
    return std::make_shared<const std::string>(std::move(memory));
  }

  static ValueForm read_number(ir::Scanner& in, Kind kind, Element element) {
    if (in.peek() == '[') in.fail("a tensor takes a dtype, such as float32 or int64");
    const primitives::Scalar example =
        in.accept('=') ? primitives::read_constant(in) : primitives::Scalar{.value = 1};
    if (is_float(example.element) && !is_float(element)) in.fail("the example is a float");
    return {.kind = kind,
            .number = fold(primitives::Prim::Cast, example.element, element, {&example.value, 1})};
  }

  static std::optional<Kind> read_kind(ir::Scanner& in) {
    ir::Scanner ahead = in;
    const std::optional<Kind> kind = ahead.accept_word("int")     ? std::optional(Kind::Int)
                                     : ahead.accept_word("float") ? std::optional(Kind::Float)
                                     : ahead.accept_word("bool")  ? std::optional(Kind::Bool)
                                                                  : std::nullopt;
    if (!kind || ahead.peek() == '[') return std::nullopt;
    in = ahead;
    return kind;
  }

  /// The names of its sizes are its own.
  static ValueForm read_parameter(ir::Scanner& in) {
    if (const std::optional<Kind> kind = read_kind(in)) return {.kind = *kind};
    if (!std::isalpha(static_cast<unsigned char>(in.peek())))
      in.fail("a callable takes int, float, bool, or a dtype with sizes");
    TensorForm tensor{.element = primitives::read_element(in)};
    in.expect('[');
    if ((tensor.is_flattened = in.accept('.'))) {
      for (const char symbol : {'.', '.', ']'}) in.expect(symbol);
      tensor.sizes.emplace_back();
      return {.kind = Kind::Tensor, .tensor = tensor};
    }
    in.list(']', [&] {
      const bool is_number = in.peek() == '-' || (in.peek() >= '0' && in.peek() <= '9');
      tensor.sizes.push_back(is_number ? Size{.example = read_count(in, 0), .varies = false}
                                       : Size{.name = std::string(in.word())});
      if (in.peek() == '<' || in.peek() == '=')
        in.fail("a size that a callable is given has no bound or example");
    });
    return {.kind = Kind::Tensor, .tensor = tensor};
  }

  /// Whether an arrow follows the brackets that have just been opened.
  static bool is_callable(std::string_view rest) {
    int depth = 1;
    for (; !rest.empty() && depth > 0; rest.remove_prefix(1))
      depth += rest[0] == '(' ? 1 : rest[0] == ')' ? -1 : 0;
    return rest.substr(std::min(rest.size(), rest.find_first_not_of(' '))).starts_with("->");
  }

  ValueForm read_callable(ir::Scanner& in) {
    ValueForm callable{.kind = Kind::Function, .number = callables_++};
    in.list(')', [&] { callable.prototype.push_back(read_parameter(in)); });
    in.expect('-');
    in.expect('>');
    const std::optional<Kind> result = in.accept_word("None") ? Kind::None : read_kind(in);
    if (!result) in.fail("a callable gives None, int, float or bool");
    callable.prototype.push_back({.kind = *result});
    return callable;
  }

  Tree read_tree(ir::Scanner& in, int depth) {
    if (depth > kDeepest) in.fail("it is nested too deeply");
    if (const bool is_tuple = in.accept('('); is_tuple || in.accept('[')) {
      if (is_tuple && is_callable(spelling_.substr(in.mark()))) return {read_callable(in)};
      Tree tree{{.kind = is_tuple ? Kind::Tuple : Kind::List}};
      in.list(is_tuple ? ')' : ']', [&] { tree.items.push_back(read_tree(in, depth + 1)); });
      tree.form.length = tree.items.size();
      return tree;
    }
    if (in.peek() == '"') return {{.kind = Kind::Str, .text = in.string()}};
    if (in.accept_word("None")) return {};
    if (in.accept_word("int")) return {read_number(in, Kind::Int, Element::Int64)};
    if (in.accept_word("float")) return {read_number(in, Kind::Float, Element::Float64)};
    // `bool[3]` is a tensor.
    if (ir::Scanner ahead = in; ahead.accept_word("bool") && ahead.peek() != '[')
      return {read_number(in = ahead, Kind::Bool, Element::Bool)};
    return {{.kind = Kind::Tensor, .tensor = read_tensor(in)}};
  }

  std::string_view spelling_;
  std::map<std::string, Size> symbols_;
  int callables_ = 0;
};

void require_count(const std::string& owner, size_t count, const char* noun, size_t given) {
  if (count == given) return;
  throw std::invalid_argument(owner + " has " + std::to_string(count) + " " + noun + (count == 1 ? "" : "s") +
                              ", but the signature has " + std::to_string(given));
}

}  // namespace

std::vector<Tree> WrittenSignature::read(std::span<const std::string> spellings,
                                         std::span<const Place> places) {
  Reader reader;
  std::vector<Tree> trees;
  for (size_t i = 0; i < spellings.size(); ++i)
    trees.push_back(reader.read(spellings[i], places[i].type, places[i].name));
  return trees;
}

WrittenSignature::WrittenSignature(const ir::Module& module, const ir::Function& function,
                                   std::span<const std::string> parameters,
                                   std::span<const std::string> slots)
    : function_(function) {
  require_count("@" + function.name, function.body->parameters.size(), "parameter", parameters.size());
  require_count("the module", module.slots.size(), "slot", slots.size());
  Reader reader;
  for (size_t i = 0; i < parameters.size(); ++i)
    parameters_.push_back(
        reader.read(parameters[i], function.body->parameters[i]->type, "parameter " + std::to_string(i + 1)));
  for (size_t i = 0; i < slots.size(); ++i)
    slots_.push_back(
        reader.read(slots[i], module.slots[i].type, "slot '" + module.slots[i].name + "'", true));
  // As in the torch that the wheels are built for.
  modes.clamp_slope_at_bound = [](bool is_tensor) { return is_tensor ? 0.5 : 0.0; };
}

ValueForm WrittenSignature::describe(const Source& source, std::span<const int> path) const {
  const std::vector<ir::Value*>& parameters = function_.body->parameters;
  const Tree* tree = source.from == Source::From::Slot
                         ? &slots_.at(source.index)
                         : &parameters_.at(std::ranges::find(parameters, source.value) - parameters.begin());
  for (int index : path) tree = &tree->items.at(index);
  return tree->form;
}

}  // namespace rushlight::lowering
