#include <map>

#include "ir/text.h"
#include "primitives/spelling.h"
#include "primitives/text.h"
#include "primitives/verifier.h"

namespace rushlight::primitives {
namespace {

/// Takes nodes as they are written, where a Builder would simplify them.
class Parser {
 public:
  Parser(std::string_view text, Program& program) : in_(text), program_(program) {}

  void run() {
    if (!in_.accept_word("primitives")) in_.fail("expected 'primitives'");
    expect_attribute(in_, "words");
    program_.word_count = read_count(in_);
    read_body(program_.prologue, 0);
    if (!in_.accept_word("guards")) in_.fail("expected 'guards'");
    program_.guards = read_values('(', ')');
    read_body(program_.main, 0);
    if (!in_.at_end()) in_.fail("expected the end of the text");
    for (const auto& [size, limit] : limits_) defined(size)->limit = defined(limit);
    try {
      verify(program_);
    } catch (const Fault& fault) {
      in_.fail_at(marks_[fault.id], fault.what());
    }
  }

 private:
  using Declaration = std::pair<std::string_view, Node>;

  Node* constant(Scalar scalar) {
    Node*& node = constants_[scalar];
    if (node == nullptr) {
      node = program_.add({.element = scalar.element, .invariant = true, .hint = scalar.value});
      node->parent = &program_.prologue;
      program_.prologue.nodes.insert(program_.prologue.nodes.begin(), node);
    }
    return node;
  }

  Node* defined(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) in_.fail("%" + std::string(name) + " is not defined");
    return found->second;
  }

  Node* read_value() { return in_.accept('%') ? defined(in_.word()) : constant(read_constant(in_)); }

  Nodes read_values(char open, char close) {
    Nodes nodes;
    in_.expect(open);
    in_.list(close, [&] { nodes.push_back(read_value()); });
    return nodes;
  }

  Declaration read_declaration() {
    in_.expect('%');
    const std::string_view name = in_.word();
    in_.expect(':');
    Node node{.element = read_element(in_)};
    if (in_.peek() == '[') node.shape = read_values('[', ']');
    if (in_.accept('<')) {
      in_.expect('=');
      if (in_.accept('%')) {
        limits_.emplace_back(name, in_.word());
      } else {
        node.limit = constant(read_constant(in_));
      }
    }
    return {name, std::move(node)};
  }

  Node* define(std::string_view name, Node* node) {
    if (!values_.emplace(name, node).second) in_.fail("%" + std::string(name) + " is defined twice");
    return node;
  }

  void add_receiver(Node* owner, Declaration declared) {
    declared.second.prim = Prim::Parameter;
    declared.second.payload = payload::Target{owner};
    owner->as<payload::Control>().receivers.push_back(
        define(declared.first, program_.add(std::move(declared.second))));
  }

  IndexMap read_map(int rank, std::string_view name = "map") {
    const auto accept_index = [&] {
      for (int k = 0; k < rank; ++k) {
        if (in_.accept_word("i" + std::to_string(k))) return k;
      }
      return -1;
    };
    IndexMap map;
    expect_attribute(in_, name);
    in_.expect('[');
    in_.list(']', [&] {
      IndexRow& row = map.emplace_back(IndexRow{constant({}), Nodes(rank, constant({}))});
      do {
        int k = accept_index();
        Node* factor = k >= 0 ? constant({.value = 1}) : read_value();
        if (k < 0 && in_.accept('*') && (k = accept_index()) < 0) in_.fail("expected an index, such as i0");
        (k >= 0 ? row.steps[k] : row.offset) = factor;
      } while (in_.accept('+'));
    });
    return map;
  }

  int read_number(std::string_view name) {
    expect_attribute(in_, name);
    return read_count(in_);
  }
  Nodes read_strides() {
    expect_attribute(in_, "strides");
    return read_values('[', ']');
  }
  Prim read_combine() {
    expect_attribute(in_, "combine");
    return read_prim(in_);
  }

  static void read(std::monostate& /*none*/, const Node& /*node*/) {}
  void read(payload::InWord& in, const Node& /*node*/) { in.word = read_number("word"); }
  void read(payload::Input& input, const Node& /*node*/) {
    input = {read_number("word"), read_strides(), in_.accept_word("frozen")};
  }
  void read(payload::Output& output, const Node& /*node*/) {
    output = {read_number("number"), read_strides(), in_.accept_word("extends")};
  }
  void read(payload::View& view, const Node& node) { view.map = read_map(node.rank()); }
  void read(payload::Write& write, const Node& node) { write.map = read_map(node.operands.back()->rank()); }
  void read(payload::Concat& concat, const Node& /*node*/) { concat.axis = read_number("axis"); }
  void read(payload::Scatter& scatter, const Node& /*node*/) { scatter.combine = read_combine(); }
  void read(payload::Fold& fold, const Node& /*node*/) {
    fold.combine = read_combine();
    expect_attribute(in_, "axes");
    in_.expect('[');
    in_.list(']', [&] { fold.axes.push_back(read_count(in_)); });
  }
  void read(payload::Contraction& sum, const Node& /*node*/) {
    expect_attribute(in_, "space");
    sum.space = read_values('[', ']');
    sum.free = read_number("free");
    const int rank = static_cast<int>(sum.space.size());
    sum.maps = {read_map(rank, "left"), read_map(rank, "right"), read_map(rank, "result")};
  }
  void read(payload::Attention& attention, const Node& /*node*/) {
    attention.causal = in_.accept_word("causal");
    attention.strict = in_.accept_word("strict");
  }
  void read(payload::Sort& sort, const Node& /*node*/) {
    const auto& names = payload::Sort::kMethodNames;
    const auto* name = std::ranges::find(names, in_.word());
    if (name == std::end(names)) in_.fail("expected a method of sorting");
    sort = {static_cast<payload::Sort::Method>(name - names), in_.accept_word("descending"),
            in_.accept_word("stable")};
  }
  static void read(payload::Track& /*track*/, const Node& /*node*/) {}
  void read(payload::Row& row, const Node& /*node*/) { row.batch = read_number("batch"); }
  static void read(payload::Control& /*control*/, const Node& /*node*/) {}
  void read(payload::Target& target, const Node& /*node*/) {
    in_.expect('^');
    const auto found = labels_.find(in_.word());
    if (found == labels_.end()) in_.fail("this label is not defined");
    target.owner = found->second;
  }
  void read(payload::Failure& failure, const Node& /*node*/) { failure = read_outcome(in_); }

  /// Works out what the text leaves unsaid.
  void complete(Node& node, bool in_prologue) {
    node.invariant = in_prologue && node.prim != Prim::Input;
    if (node.prim == Prim::Argument) {
      expect_attribute(in_, "hint");
      const Scalar hint = read_constant(in_);
      if (hint.element != node.element) in_.fail("the hint has another type than the argument");
      node.hint = hint.value;
    }
    if (!is_pointwise(node.prim)) return;
    if (node.invariant) node.hint = fold_hints(node);
    const bool is_arithmetic = node.prim == Prim::Add || node.prim == Prim::Sub || node.prim == Prim::Mul;
    if (!is_arithmetic || !node.is_index()) return;
    const Polynomial value =
        arithmetic(node.prim, node.operands[0]->polynomial, node.operands[1]->polynomial);
    if (value.is_small()) node.polynomial = value;
  }

  void read_control(Node* node, std::vector<Declaration> results, int depth) {
    if (node->prim != Prim::When) {
      in_.expect('^');
      if (!labels_.emplace(in_.word(), node).second) in_.fail("this label is defined twice");
    }
    for (Declaration& result : results) add_receiver(node, std::move(result));
    if (node->prim == Prim::Loop || node->prim == Prim::Sweep) {
      in_.expect('(');
      in_.list(')', [&] { add_receiver(node, read_declaration()); });
    }
    read_body(*(node->as<payload::Control>().body = &program_.bodies.emplace_back(Body{node})), depth + 1);
  }

  Node* read_node(bool in_prologue, int depth) {
    const size_t mark = in_.mark();
    std::vector<Declaration> results;
    if (in_.peek() == '%') in_.list('=', [&] { results.push_back(read_declaration()); });
    const Prim prim = read_prim(in_);
    if (prim == Prim::Constant || prim == Prim::Parameter) in_.fail("this primitive is never written out");
    const bool is_named = has_value({.prim = prim});
    if (prim != Prim::Block && prim != Prim::Sweep && results.size() != (is_named ? 1 : 0))
      in_.fail(is_named ? "expected one result" : "this primitive has no result");
    Node node = is_named ? std::move(results[0].second) : Node{};
    node.prim = prim;
    node.operands = read_values('(', ')');
    if (!takes_operands(prim, node.operands.size())) in_.fail("it takes another number of operands");
    node.payload = payload::blank_for(prim);
    std::visit([&, this](auto& payload) { this->read(payload, node); }, node.payload);
    complete(node, in_prologue);
    Node* made = program_.add(std::move(node));
    marks_[made->id] = mark;
    if (is_named) return define(results[0].first, made);
    if (made->find<payload::Control>() != nullptr) read_control(made, std::move(results), depth);
    return made;
  }

  void read_body(Body& body, int depth) {
    if (depth > ir::kNestingLimit) in_.fail("bodies are nested too deeply");
    in_.expect('{');
    while (!in_.accept('}')) {
      if (in_.at_end()) in_.expect('}');
      Node* node = read_node(&body == &program_.prologue, depth);
      node->parent = &body;
      body.nodes.push_back(node);
    }
  }

  ir::Scanner in_;
  Program& program_;
  std::map<Scalar, Node*> constants_;
  std::map<std::string_view, Node*> values_;
  std::map<std::string_view, Node*> labels_;
  /// Where each node stands in the text.
  std::map<int, size_t> marks_;
  /// By name, since an input that is a size may come before its limit.
  std::vector<std::pair<std::string_view, std::string_view>> limits_;
};

}  // namespace

std::unique_ptr<Program> parse(std::string_view text) {
  auto program = std::make_unique<Program>();
  Parser(text, *program).run();
  return program;
}

}  // namespace rushlight::primitives
