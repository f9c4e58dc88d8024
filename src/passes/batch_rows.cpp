#include "passes/batch_rows.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "ir/builder.h"
#include "ir/cloner.h"
#include "operators/table.h"
#include "passes/rewriter.h"
#include "passes/row_loops.h"
#include "passes/row_operators.h"

namespace rushlight::passes {
namespace {

using ir::Builder;
using ir::Kind;
using ir::Literal;
using ir::Node;
using ir::Op;
using ir::Value;
using Values = std::vector<Value*>;

Value* call_builtin(Builder b, const char* name, Values arguments, ir::Type type) {
  Value* result = b.value(Op::Builtin, std::move(arguments), type);
  result->node->set("name", Literal::of_str(name));
  return result;
}

/// `torch.name(tensor, ints...)`. On what is no tensor it raises a TypeError, as `stack` would.
Value* call_torch(Builder b, const char* name, Value* tensor, std::initializer_list<int64_t> ints) {
  Values arguments = {tensor};
  for (int64_t each : ints) arguments.push_back(b.constant(Literal::of_int(each)));
  return b.call_operator(name, std::move(arguments), Kind::Tensor, ir::kComputes);
}

/// Puts what `build` makes in the place of `node`.
template <class Build>
void replace_node(ir::Arena& arena, Node& node, const Build& build) {
  ir::Region& region = *node.parent;
  const auto place = std::ranges::find(region.nodes, &node);
  const std::vector<Node*> rest(place + 1, region.nodes.end());
  region.nodes.erase(place, region.nodes.end());
  build(Builder(arena, &region, node.location), region);
  region.nodes.insert(region.nodes.end(), rest.begin(), rest.end());
}

/// Puts a check before each node that a batch gets right only for some tensors.
void add_checks(ir::Arena& arena, ir::Region& region) {
  for (Node* node : std::exchange(region.nodes, {})) {
    const Builder b(arena, &region, node->location);
    if (node->op == Op::Operator || ir::is_binary_arithmetic(node->op) || ir::is_comparison(node->op)) {
      Values operands;
      std::ranges::copy_if(node->inputs, std::back_inserter(operands), [](const Value* input) {
        return input->type.may_be(Kind::Tensor | Kind::Tuple | Kind::List) && constant_of(input) == nullptr;
      });
      if (operands.size() > 1 || (operands.size() == 1 && operands[0]->type.may_be(Kind::Tuple | Kind::List)))
        call_builtin(b, "rows.check_dtypes", operands, Kind::None);
      if (operands.size() > 1 && operators::row_of(*node).family == operators::Family::Algebra)
        call_builtin(b, "rows.check_one_system", operands, Kind::None);
      if (batching_of(*node) == Batching::SameWithoutDerivative)
        call_builtin(b, "rows.check_no_derivative", node->inputs, Kind::None);
    }
    for (ir::Region* inner : node->regions) add_checks(arena, *inner);
    region.nodes.push_back(node);
  }
}

class Batcher {
 public:
  Batcher(ir::Arena& arena, RowLoop found, const Users& users)
      : arena_(arena), found_(std::move(found)), users_(users), cloner_(arena) {}

  void run() {
    Node& loop = *found_.loop;
    replace_node(arena_, loop, [&](Builder b, ir::Region& region) {
      for (const Node* node : found_.ahead) ir::append(&region, cloner_.copy(*node));
      end_ = cloner_.lookup(found_.end);
      Node* batches = b.node(Op::Block);
      Value* done = arena_.add_output(batches, Kind::Int);
      build_batches(*batches);
      Node* rest = b.node(Op::If, {b.value(Op::Lt, {done, end_}, Kind::Bool)});
      loop.inputs = {done};
      ir::append(rest->regions[0], &loop);
      in(rest->regions[0]).exit(rest);
      ir::append(rest->regions[1], cloner_.copy(*found_.exit));
    });
    for (Node* write : found_.writes) {
      Node* joiner = joiner_of(*write, users_);
      if (joiner != nullptr && joiner->kind() == "aten::stack") stack_runs(*write, *joiner);
    }
  }

 private:
  Builder in(ir::Region* region) { return {arena_, region, found_.loop->location}; }

  void build_batches(Node& batches) {
    Node* loop = in(batches.regions[0]).node(Op::Loop, found_.loop->inputs);
    Value* never = in(batches.regions[0]).value(Op::Undefined, {}, {});
    in(batches.regions[0]).node(Op::Raise, {never});
    Builder b = in(loop->regions[0]);
    Value* start = arena_.add_parameter(loop->regions[0], Kind::Int);
    Value* depth = call_builtin(b, "rows.depth", {}, Kind::Int);
    Node* attempt = b.node(Op::Try);
    in(attempt->regions[0]).exit(attempt, {build_batch(*attempt->regions[0], start, depth)});
    arena_.add_parameter(attempt->regions[1], Kind::Object);
    call_builtin(in(attempt->regions[1]), "rows.exit", {depth}, Kind::None);
    in(attempt->regions[1]).exit(&batches, {start});

    Value* stop = arena_.add_output(attempt, Kind::Int);
    Node* more = b.node(Op::If, {b.value(Op::Lt, {stop, end_}, Kind::Bool)});
    in(more->regions[0]).exit(more);
    in(more->regions[1]).exit(&batches, {stop});
    b.repeat(loop, {stop});
  }

  Value* tuple_of(Builder b, const Values& originals) {
    Values items;
    for (Value* original : originals) items.push_back(cloner_.lookup(original));
    return b.value(Op::MakeTuple, std::move(items), Kind::Tuple);
  }

  /// Gives the index at which the batch stops.
  Value* build_batch(ir::Region& region, Value* start, Value* depth) {
    Builder b = in(&region);
    Values indexed, written;
    for (const Node* read : found_.reads) indexed.push_back(read->inputs[0]);
    for (const Node* write : found_.writes) {
      if (write->op == Op::SetItem) written.push_back(write->inputs[0]);
    }
    Value* stop = call_builtin(
        b, "rows.enter",
        {start, end_, tuple_of(b, indexed), tuple_of(b, written), tuple_of(b, found_.others)}, Kind::Int);
    Value* none = b.constant({});
    // Only reads use the index, and those are replaced.
    cloner_.bind(found_.index, start);
    cloner_.bind(found_.loop->regions[0]->terminator()->inputs[0], stop);
    for (const Node* node : found_.work) {
      if (std::ranges::count(found_.writes, node) == 0) ir::append(&region, cloner_.copy(*node));
    }
    for (const Node* read : found_.reads) read_row(*cloner_.lookup(read->output())->node, start, stop);
    for (const Node* barred : found_.barred) {
      Node& copy = *cloner_.lookup(barred->output())->node;
      replace_node(arena_, copy, [&](Builder before, ir::Region& inner) {
        call_builtin(before, "rows.refuse", {}, Kind::None);
        ir::append(&inner, &copy);
      });
    }
    add_checks(arena_, region);

    Values results;
    for (const Node* write : found_.writes) {
      Value* target = write->op == Op::SetItem ? cloner_.lookup(write->inputs[0]) : none;
      results.push_back(call_builtin(b, "rows.collect", {cloner_.lookup(write->inputs.back()), target},
                                     target == none ? Kind::Tensor : Kind::Tensor | ir::kNumber));
    }
    call_builtin(b, "rows.exit", {depth}, Kind::None);
    for (size_t i = 0; i < results.size(); ++i) {
      const Node& write = *found_.writes[i];
      const Node* joiner = joiner_of(write, users_);
      Values inputs = {cloner_.lookup(write.inputs[0]), results[i]};
      if (joiner == nullptr) {
        inputs.insert(inputs.begin() + 1, b.value(Op::MakeSlice, {start, stop, none}, Kind::Slice));
      } else if (joiner->kind() == "aten::cat") {
        inputs[1] = call_torch(b, "aten::flatten", results[i], {0, 1});
      }
      ir::append(&region, cloner_.copy(write));
      region.nodes.back()->inputs = inputs;
    }
    return stop;
  }

  /// The node stays, and takes from the row what its index has besides the row's number.
  void read_row(Node& read, Value* start, Value* stop) {
    replace_node(arena_, read, [&](Builder b, ir::Region& region) {
      const Value* index = read.inputs[1];
      Values rest;
      if (is_made_by(index, Op::MakeTuple))
        rest.assign(index->node->inputs.begin() + 1, index->node->inputs.end());
      if (is_made_by(index, Op::MakeSlice)) rest = {b.constant({})};
      read.inputs = {call_builtin(b, "rows.get", {read.inputs[0], start, stop}, Kind::Tensor),
                     b.value(Op::MakeTuple, rest, Kind::Tuple)};
      ir::append(&region, &read);
    });
  }

  /// The list then holds runs of rows, of which a turn adds a run of one.
  void stack_runs(Node& append, Node& stack) {
    replace_node(arena_, append, [&](Builder b, ir::Region& region) {
      append.inputs[1] = call_torch(b, "aten::unsqueeze", append.inputs[1], {0});
      ir::append(&region, &append);
    });
    stack.op = Op::Builtin;
    stack.operator_name.clear();
    stack.inputs.resize(1);
    stack.attributes = {{"name", Literal::of_str("rows.stack")}};
  }

  ir::Arena& arena_;
  const RowLoop found_;
  const Users& users_;
  ir::Cloner cloner_;
  Value* end_ = nullptr;
};

Users users_in(const ir::Region& body) {
  Users users;
  ir::walk(body, [&](Node& node) {
    for (const Value* input : node.inputs) users[input].push_back(&node);
    for (const Value* output : node.outputs) users[output];
  });
  return users;
}

}  // namespace

bool batch_rows(ir::Module& module) {
  bool changed = false;
  for (const ir::Function& function : module.functions) {
    // The outermost first. One inside it is still worth batching, for the turns that are not.
    std::vector<Node*> loops;
    ir::walk(*function.body, [&](Node& node) {
      if (node.op == Op::Loop) loops.push_back(&node);
    });
    Users users = loops.empty() ? Users() : users_in(*function.body);
    for (Node* loop : loops) {
      std::optional<RowLoop> found = match_row_loop(*loop, users);
      if (!found) continue;
      Batcher(module.arena, *std::move(found), users).run();
      users = users_in(*function.body);
      changed = true;
    }
  }
  return changed;
}

}  // namespace rushlight::passes
