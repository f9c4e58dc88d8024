#include <algorithm>
#include <limits>
#include <unordered_map>

#include "ir/scanner.h"
#include "ir/spelling.h"
#include "ir/text.h"

namespace rushlight::ir {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  std::unique_ptr<Module> module() {
    while (!in_.at_end()) {
      if (in_.accept_word("class")) {
        class_entry();
      } else if (in_.accept_word("slot")) {
        slot();
      } else if (in_.accept_word("method")) {
        method();
      } else if (in_.accept_word("location")) {
        location();
      } else if (in_.accept_word("function")) {
        function();
      } else {
        in_.fail("expected class, slot, method, location or function");
      }
    }
    return std::move(module_);
  }

 private:
  struct Name {
    std::string hint;
    /// What tells it from other values with this hint.
    std::string key;
  };
  struct Definition {
    Name name;
    std::optional<Type> type;
  };
  struct Frame {
    LocationRef location;
    int depth = 0;
  };

  template <class Words>
  std::optional<int> accept_one_of(const Words& words) {
    for (size_t index = 0; index < words.size(); ++index) {
      if (in_.accept_word(words[index])) return static_cast<int>(index);
    }
    return std::nullopt;
  }

  std::vector<std::string> strings() {
    std::vector<std::string> result;
    in_.expect('(');
    in_.list(')', [&] { result.push_back(in_.string()); });
    return result;
  }

  void class_entry() {
    Class type{.name = in_.string()};
    const std::optional<int> form = accept_one_of(kFormNames);
    if (!form) in_.fail("expected the form of the class");
    type.form = static_cast<Class::Form>(*form);
    if (in_.accept_word("bases")) type.bases = strings();
    if (in_.accept_word("fields")) type.fields = strings();
    if (in_.accept_word("value")) type.value = in_.literal();
    module_->classes.push_back(std::make_shared<const Class>(std::move(type)));
  }

  void slot() {
    if (std::cmp_not_equal(in_.integer(), module_->slots.size()))
      in_.fail("slots are numbered in order from 0");
    Slot entry{.name = in_.string()};
    entry.type = in_.accept(':') ? in_.type() : Type::any();
    entry.constant = in_.accept_word("constant");
    module_->slots.push_back(std::move(entry));
  }

  void method() {
    Method entry{.name = in_.name()};
    in_.expect('(');
    in_.list(')', [&] {
      Parameter parameter{.name = in_.name()};
      parameter.type = in_.accept(':') ? in_.type() : Type::any();
      if (in_.accept('=')) parameter.default_value = in_.literal();
      if (const auto passing = accept_one_of(kPassingNames))
        parameter.passing = static_cast<Parameter::Passing>(*passing);
      entry.parameters.push_back(std::move(parameter));
    });
    in_.expect('=');
    in_.expect('@');
    entry.function = in_.name();
    module_->methods.push_back(std::move(entry));
  }

  const Frame& location_reference() {
    in_.expect('#');
    const int64_t number = in_.integer();
    if (number < 0 || std::cmp_greater_equal(number, frames_.size()))
      in_.fail("no location above has this number");
    return frames_[number];
  }

  void location() {
    in_.expect('#');
    if (std::cmp_not_equal(in_.integer(), frames_.size())) in_.fail("locations are numbered in order from 0");
    Location entry{.file = in_.string()};
    for (int* field : {&entry.line, &entry.column, &entry.end_column}) {
      const int64_t number = in_.integer();
      if (!std::in_range<int>(number)) in_.fail("the number is too large");
      *field = static_cast<int>(number);
    }
    entry.function = in_.string();
    entry.text = in_.string();
    if (in_.accept_word("in")) entry.module_path = in_.string();
    entry.library = in_.accept_word("library");
    const Frame caller = in_.accept_word("from") ? location_reference() : Frame();
    if (caller.depth >= kNestingLimit) in_.fail("calls nest deeper than " + std::to_string(kNestingLimit));
    entry.caller = caller.location;
    frames_.push_back({std::make_shared<const Location>(std::move(entry)), caller.depth + 1});
  }

  void function() {
    values_ = {};
    labels_ = {};
    in_.expect('@');
    const Function entry{in_.name(), module_->arena.make_region()};
    in_.expect('(');
    parameters(entry.body);
    in_.expect('{');
    nodes(entry.body, 0);
    module_->functions.push_back(entry);
  }

  Name value_name() {
    in_.expect('%');
    if (is_digit(in_.peek())) return {"", std::string(in_.word())};
    const std::string hint = in_.name();
    return {hint, hint + "." + std::to_string(in_.accept('.') ? in_.integer() : 0)};
  }

  Definition definition() {
    Definition result{value_name()};
    if (in_.accept(':')) result.type = in_.type();
    return result;
  }

  void define(const Definition& definition, Value* value) {
    value->name = definition.name.hint;
    value->type = definition.type.value_or(implied_type(*value));
    if (!values_.emplace(definition.name.key, value).second)
      in_.fail("%" + shown(definition.name) + " is defined twice");
  }

  static std::string shown(const Name& name) { return name.key.ends_with(".0") ? name.hint : name.key; }

  Value* use() {
    const Name name = value_name();
    const auto found = values_.find(name.key);
    if (found == values_.end()) in_.fail("%" + shown(name) + " is not defined");
    return found->second;
  }

  void parameters(Region* region) {
    in_.list(')', [&] { define(definition(), module_->arena.add_parameter(region, Type())); });
  }

  void nodes(Region* region, int depth) {
    if (depth > kNestingLimit) in_.fail("regions nest deeper than " + std::to_string(kNestingLimit));
    while (!in_.accept('}')) {
      std::vector<Definition> outputs;
      if (in_.peek() == '%') in_.list('=', [&] { outputs.push_back(definition()); });
      Node* node = head();
      append(region, node);
      for (Region* inner : node->regions) {
        in_.expect('{');
        if (in_.accept('(')) parameters(inner);
        nodes(inner, depth + 1);
      }
      for (const Definition& output : outputs) define(output, module_->arena.add_output(node, Type()));
    }
  }

  /// All of a node but its outputs and regions.
  Node* head() {
    const std::string_view kind = in_.qualified_word();
    const std::optional<Op> op = op_named(kind);
    if (!op && (kind.starts_with("core::") || kind.starts_with("py::")))
      in_.fail("there is no operation " + std::string(kind));
    Node* node = module_->arena.make_node(op.value_or(Op::Operator));
    if (!op) node->operator_name = kind;
    if (in_.accept('[')) {
      in_.list(']', [&] {
        std::string name = in_.name();
        in_.expect('=');
        node->attributes.emplace_back(std::move(name), in_.literal());
      });
    }
    if (in_.accept('(')) in_.list(')', [&] { node->inputs.push_back(use()); });
    if (in_.accept('^')) label(*node);
    if (in_.accept('!')) node->effects = effects();
    if (in_.peek() == '#') node->location = location_reference().location;
    return node;
  }

  void label(Node& node) {
    const std::string_view name = in_.word();
    if (!node.regions.empty()) {
      labels_[name] = &node;
      return;
    }
    const auto found = labels_.find(name);
    if (found == labels_.end()) in_.fail("^" + std::string(name) + " is not defined");
    node.target = found->second;
  }

  Effects effects() {
    Effects result = kPure;
    if (in_.accept_word("pure")) return result;
    for (bool more = true; more; more = in_.accept('|')) {
      const std::optional<int> bit = accept_one_of(kEffectNames);
      if (!bit) in_.fail("expected pure, reads, writes, raises or allocates");
      result |= 1 << *bit;
    }
    return result;
  }

  Scanner in_;
  std::unique_ptr<Module> module_ = std::make_unique<Module>();
  std::vector<Frame> frames_;
  std::unordered_map<std::string, Value*> values_;
  std::unordered_map<std::string_view, Node*> labels_;
};

/// Each node has one "::" outside strings and comments. Counting those takes no memory.
size_t count_nodes(std::string_view text) {
  size_t count = 0;
  for (size_t at = 0; at + 1 < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    } else if (text[at] == '/' && text[at + 1] == '/') {
      at = std::min(text.find('\n', at), text.size());
    } else if (text[at] == ':' && text[at + 1] == ':') {
      ++count;
    }
  }
  return count;
}

}  // namespace

std::unique_ptr<Module> parse(std::string_view text) {
  if (count_nodes(text) > kNodeLimit)
    throw ParseError("there are more than " + std::to_string(kNodeLimit) + " nodes");
  return Parser(text).module();
}

Literal parse_literal(std::string_view text) {
  Scanner in(text);
  Literal literal = in.literal();
  if (!in.at_end()) in.fail("expected the end of the literal");
  return literal;
}

}  // namespace rushlight::ir
