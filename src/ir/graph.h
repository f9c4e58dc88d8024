#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/literal.h"
#include "ir/op.h"
#include "ir/type.h"

namespace rushlight::ir {

struct Node;
struct Region;

/// Where a node came from, and the calls that led there.
struct Location {
  std::string file;
  int line = 0;
  /// Byte offsets into `text` of the expression; equal when unknown.
  int column = 0;
  int end_column = 0;
  std::string function;
  /// The source line, so that a loaded file can show it.
  std::string text;
  /// The dotted path of the submodule that was running; empty for the root.
  std::string module_path;
  /// True in installed packages, which messages pass over in favour of the user's own lines.
  bool library = false;
  std::shared_ptr<const Location> caller;
};
using LocationRef = std::shared_ptr<const Location>;

/// The chain of calls in the layout of a Python traceback, outermost first, with a caret on the last.
std::string format_traceback(const Location& location);

/// An SSA value: an output of `node`, or else a parameter of `region`.
struct Value {
  Type type;
  Node* node = nullptr;
  Region* region = nullptr;
  /// Dense within the module, for side tables.
  int id = 0;
  /// A hint for printing, such as the Python variable. Not unique.
  std::string name;
};

struct Region {
  /// Null for a function's body.
  Node* owner = nullptr;
  std::vector<Value*> parameters;
  std::vector<Node*> nodes;

  Node* terminator() const { return nodes.back(); }
};

struct Node {
  Op op = Op::Constant;
  /// The qualified name, for Op::Operator only.
  std::string operator_name;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;
  std::vector<Region*> regions;
  std::vector<std::pair<std::string, Literal>> attributes;
  /// What an Exit leaves or a Repeat restarts.
  Node* target = nullptr;
  Region* parent = nullptr;
  Effects effects = kPure;
  LocationRef location;

  /// "aten::add", "core::if".
  std::string_view kind() const { return op == Op::Operator ? operator_name : info(op).name; }
  Value* output() const { return outputs.front(); }

  /// Null when absent.
  const Literal* find(std::string_view attribute) const {
    for (const auto& [name, value] : attributes) {
      if (name == attribute) return &value;
    }
    return nullptr;
  }
  /// Throws std::out_of_range when absent.
  const Literal& get(std::string_view attribute) const;
  /// Whether a bool attribute is present and true.
  bool flag(std::string_view attribute) const;
  void set(std::string_view attribute, Literal value);
};

/// The strs of an attribute that is a tuple of them, such as `keywords`. None when it is absent.
std::vector<std::string> names_in(const Node& node, std::string_view attribute);

/// Calls `visit` on every node under `region`, each before the nodes inside it.
template <class Visit>
void walk(const Region& region, const Visit& visit) {
  for (Node* node : region.nodes) {
    visit(*node);
    for (const Region* inner : node->regions) walk(*inner, visit);
  }
}

/// Owns nodes, values and regions. Taking a node out of its region is all that removal needs.
class Arena {
 public:
  /// A node in no region yet, with its table's effects and as many empty regions as `op` has.
  Node* make_node(Op op, std::vector<Value*> inputs = {});
  Region* make_region(Node* owner = nullptr);
  Value* add_output(Node* node, Type type);
  Value* add_parameter(Region* region, Type type);
  /// One more than the largest Value::id.
  int value_count() const { return static_cast<int>(values_.size()); }

 private:
  std::deque<Node> nodes_;
  std::deque<Value> values_;
  std::deque<Region> regions_;
};

inline void append(Region* region, Node* node) {
  node->parent = region;
  region->nodes.push_back(node);
}

}  // namespace rushlight::ir
