#include <map>

#include "primitives/spelling.h"
#include "primitives/sweep.h"
#include "primitives/text.h"

namespace rushlight::primitives {
namespace {

std::string spell_number(int number) { return std::to_string(number); }

/// The receivers that follow a control node, and not those that its body is given.
Nodes results_of(const Node& node) {
  if (node.prim == Prim::Block) return node.as<payload::Control>().receivers;
  if (node.prim != Prim::Sweep) return {};
  const std::span results = SweepParts(node).results;
  return {results.begin(), results.end()};
}

class Printer {
 public:
  explicit Printer(const Program& program) : names_(program) {
    text_ = "primitives words=" + spell_number(program.word_count) + " {\n";
    print(program.prologue, 1);
    text_ += "} guards(" + list(program.guards) + ") {\n";
    print(program.main, 1);
    text_ += "}\n";
  }

  std::string take() { return std::move(text_); }

 private:
  std::string list(const Nodes& nodes) const {
    return join(nodes, [&](const Node* node) { return names_.of(node); });
  }

  std::string declaration(const Node* node) const {
    return names_.of(node) + ": " + std::string(info(node->element).name) +
           (node->rank() > 0 ? "[" + list(node->shape) + "]" : "") +
           (node->limit != nullptr && !node->invariant ? " <= " + names_.of(node->limit) : "");
  }

  std::string declarations(const Nodes& nodes) const {
    return join(nodes, [&](const Node* node) { return declaration(node); });
  }

  std::string sum(const IndexRow& row) const {
    std::string text = row.offset->equals(0) ? "" : names_.of(row.offset);
    for (size_t k = 0; k < row.steps.size(); ++k) {
      if (row.steps[k]->equals(0)) continue;
      if (!text.empty()) text += " + ";
      text += (row.steps[k]->equals(1) ? "i" : names_.of(row.steps[k]) + " * i") + std::to_string(k);
    }
    return text.empty() ? "0" : text;
  }

  std::string map(const IndexMap& rows, const std::string& name = "map") const {
    return " " + name + "=[" + join(rows, [&](const IndexRow& row) { return sum(row); }) + "]";
  }

  std::string label(const Node* owner) {
    return " ^" + spell_number(labels_.try_emplace(owner, static_cast<int>(labels_.size())).first->second);
  }

  static std::string combining(Prim combine) { return " combine=" + std::string(info(combine).name); }

  static std::string attributes(const std::monostate& /*none*/) { return {}; }
  static std::string attributes(const payload::InWord& in) { return " word=" + spell_number(in.word); }
  std::string attributes(const payload::Input& input) const {
    return " word=" + spell_number(input.word) + " strides=[" + list(input.strides) + "]" +
           (input.frozen ? " frozen" : "");
  }
  std::string attributes(const payload::Output& output) const {
    return " number=" + spell_number(output.number) + " strides=[" + list(output.strides) + "]" +
           (output.extends ? " extends" : "");
  }
  std::string attributes(const payload::View& view) const { return map(view.map); }
  std::string attributes(const payload::Write& write) const { return map(write.map); }
  static std::string attributes(const payload::Concat& concat) {
    return " axis=" + spell_number(concat.axis);
  }
  static std::string attributes(const payload::Scatter& scatter) { return combining(scatter.combine); }
  static std::string attributes(const payload::Fold& fold) {
    return combining(fold.combine) + " axes=[" + join(fold.axes, spell_number) + "]";
  }
  std::string attributes(const payload::Contraction& sum) const {
    return " space=[" + list(sum.space) + "] free=" + spell_number(sum.free) + map(sum.maps[0], "left") +
           map(sum.maps[1], "right") + map(sum.maps[2], "result");
  }
  static std::string attributes(const payload::Attention& attention) {
    return std::string(attention.causal ? " causal" : "") + (attention.strict ? " strict" : "");
  }
  static std::string attributes(const payload::Sort& sort) {
    return " " + std::string(payload::Sort::kMethodNames[static_cast<int>(sort.method)]) +
           (sort.descending ? " descending" : "") + (sort.stable ? " stable" : "");
  }
  static std::string attributes(const payload::Track& /*track*/) { return {}; }
  static std::string attributes(const payload::Row& row) { return " batch=" + spell_number(row.batch); }
  std::string attributes(const payload::Control& control) {
    const Node* owner = control.body->owner;
    if (owner->prim == Prim::When) return {};
    if (owner->prim == Prim::Block) return label(owner);
    const auto first = control.receivers.begin() + std::ssize(results_of(*owner));
    return label(owner) + " (" + declarations({first, control.receivers.end()}) + ")";
  }
  std::string attributes(const payload::Target& target) { return label(target.owner); }
  static std::string attributes(const payload::Failure& failure) { return " " + spell(failure); }

  void print(const Body& body, size_t depth) {
    const std::string indent(2 * depth, ' ');
    for (Node* node : body.nodes) {
      if (node->is_constant()) continue;
      const Nodes results = has_value(*node) ? Nodes{node} : results_of(*node);
      text_ += indent + (results.empty() ? "" : declarations(results) + " = ");
      text_ += std::string(info(node->prim).name) + "(" + list(node->operands) + ")";
      text_ += std::visit([this](const auto& payload) { return this->attributes(payload); }, node->payload);
      if (node->prim == Prim::Argument) text_ += " hint=" + spell(Scalar{node->element, node->hint});
      if (const Body* inner = body_of(*node)) {
        text_ += " {\n";
        print(*inner, depth + 1);
        text_ += indent + "}";
      }
      text_ += '\n';
    }
  }

  const Names names_;
  std::map<const Node*, int> labels_;
  std::string text_;
};

}  // namespace

bool has_value(const Node& node) {
  return info(node.prim).family < Family::Control || node.prim == Prim::Output || node.prim == Prim::Call;
}

Names::Names(const Program& program) : numbers_(program.nodes.size(), -1) {
  int next = 0;
  const auto name = [&](const Node& node) {
    if (has_value(node) && !node.is_constant()) numbers_[node.id] = next++;
    if (const auto* control = node.find<payload::Control>()) {
      for (const Node* receiver : control->receivers) numbers_[receiver->id] = next++;
    }
  };
  walk(program.prologue, name);
  walk(program.main, name);
}

std::string Names::of(const Node* node) const {
  if (node->is_constant()) return spell(Scalar{node->element, node->hint});
  return numbers_[node->id] >= 0 ? "%" + spell_number(numbers_[node->id]) : "%?";
}

std::string print(const Program& program) { return Printer(program).take(); }

}  // namespace rushlight::primitives
