#include "passes/stack_recursive_calls.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/opaque.h"
#include "passes/rewriter.h"

namespace rushlight::passes {
namespace {

using ir::Builder;
using ir::Kind;
using ir::Literal;
using ir::Node;
using ir::Op;
using ir::Value;
using Values = std::vector<Value*>;

bool calls(const Node& node, const ir::Function& function) {
  return node.op == Op::Call && node.get("callee").text == function.name && !ir::is_opaque(node);
}

/// Whether to run the node again does no harm.
bool may_repeat(const Node& node) {
  if ((node.effects & ir::kWrites) == 0 || !node.regions.empty()) return true;
  return (node.op == Op::Method || node.op == Op::SetItem) &&
         (is_made_by(node.inputs[0], Op::MakeList) || is_made_by(node.inputs[0], Op::MakeDict));
}

class Stacker {
 public:
  Stacker(ir::Arena& arena, ir::Function& function, std::vector<Node*> own_calls)
      : arena_(arena), function_(function), calls_(std::move(own_calls)), body_(function.body) {}

  void run() {
    function_.body = arena_.make_region();
    function_.body->parameters = std::exchange(body_->parameters, {});
    Builder b = in(function_.body);
    frames_ = b.value(Op::MakeList, {}, Kind::List);
    results_ = b.value(Op::MakeList, {}, Kind::List);
    zero_ = b.constant(Literal::of_int(0));
    none_ = b.constant({});
    loop_ = b.node(Op::Loop);
    b.node(Op::Raise, {b.value(Op::Undefined, {}, {})});
    // What every call passes on as it is needs no place in a frame.
    for (size_t i = 0; i < function_.body->parameters.size(); ++i) {
      Value*& parameter = function_.body->parameters[i];
      parameter->region = function_.body;
      if (std::ranges::all_of(calls_, [&](const Node* call) { return call->inputs[i] == parameter; }))
        continue;
      changing_.push_back(i);
      Value* inner = std::exchange(parameter, arena_.add_parameter(arena_.make_region(), parameter->type));
      parameter->region = function_.body;
      inner->region = loop_->regions[0];
      loop_->regions[0]->parameters.push_back(inner);
      loop_->inputs.push_back(parameter);
    }
    // Where the results of this frame's calls begin.
    Value* first_result = arena_.add_parameter(loop_->regions[0], Kind::Int);
    loop_->inputs.push_back(zero_);

    Builder turn = in(loop_->regions[0]);
    next_result_ = turn.value(Op::MakeList, {first_result}, Kind::List);
    Node* block = turn.node(Op::Block);
    block->regions = {body_};
    body_->owner = block;
    for (const Value* output : calls_[0]->outputs) arena_.add_output(block, output->type);
    ir::walk(*body_, [&](Node& node) {
      if (node.op != Op::Return) return;
      node.op = Op::Exit;
      node.target = block;
    });
    for (Node* call : calls_) replace(*call);
    go_back(turn, block->outputs, first_result);
  }

 private:
  Builder in(ir::Region* region) { return {arena_, region, calls_[0]->location}; }

  static Value* call_method(Builder b, const char* name, Values inputs, ir::Type type) {
    Value* result = b.value(Op::Method, std::move(inputs), type);
    result->node->set("name", Literal::of_str(name));
    return result;
  }

  void replace(Node& call) {
    ir::Region& region = *call.parent;
    const auto place = std::ranges::find(region.nodes, &call);
    const std::vector<Node*> rest(place, region.nodes.end());
    region.nodes.erase(place, region.nodes.end());
    Builder b = in(&region);
    Value* next = b.value(Op::GetItem, {next_result_, zero_}, Kind::Int);
    Value* count = b.value(Op::Len, {results_}, Kind::Int);
    Node* test = b.node(Op::If, {b.value(Op::Lt, {next, count}, Kind::Bool)});
    in(test->regions[0]).exit(test);
    Builder down = in(test->regions[1]);
    call_method(down, "append",
                {frames_, down.value(Op::MakeTuple, loop_->regions[0]->parameters, Kind::Tuple)}, Kind::None);
    Values arguments;
    for (const size_t i : changing_) arguments.push_back(call.inputs[i]);
    arguments.push_back(count);
    down.repeat(loop_, arguments);

    b.node(Op::SetItem,
           {next_result_, zero_, b.value(Op::Add, {next, b.constant(Literal::of_int(1))}, Kind::Int)});
    call.op = Op::Unpack;
    call.attributes.clear();
    call.inputs = {b.value(Op::GetItem, {results_, next}, Kind::Tuple)};
    call.effects = info(Op::Unpack).effects;
    region.nodes.insert(region.nodes.end(), rest.begin(), rest.end());
  }

  /// Hands the outputs to the frame on top, or returns them if there is none.
  void go_back(Builder b, const Values& outputs, Value* first_result) {
    Node* test = b.node(Op::If, {b.value(Op::Truth, {frames_}, Kind::Bool)});
    in(test->regions[0]).exit(test);
    in(test->regions[1]).node(Op::Return, outputs);
    Value* kept =
        b.value(Op::GetItem, {results_, b.value(Op::MakeSlice, {none_, first_result, none_}, Kind::Slice)},
                Kind::List);
    b.node(Op::SetItem, {results_, b.value(Op::MakeSlice, {none_, none_, none_}, Kind::Slice), kept});
    call_method(b, "append", {results_, b.value(Op::MakeTuple, outputs, Kind::Tuple)}, Kind::None);
    Node* frame = b.node(Op::Unpack, {call_method(b, "pop", {frames_}, Kind::Tuple)});
    for (const Value* parameter : loop_->regions[0]->parameters) arena_.add_output(frame, parameter->type);
    b.repeat(loop_, frame->outputs);
  }

  ir::Arena& arena_;
  ir::Function& function_;
  const std::vector<Node*> calls_;
  ir::Region* const body_;
  std::vector<size_t> changing_;
  Node* loop_ = nullptr;
  Value* frames_ = nullptr;
  Value* results_ = nullptr;
  /// A list of one int.
  Value* next_result_ = nullptr;
  Value* zero_ = nullptr;
  Value* none_ = nullptr;
};

}  // namespace

bool stack_recursive_calls(ir::Module& module) {
  bool changed = false;
  for (ir::Function& function : module.functions) {
    std::vector<Node*> own_calls;
    bool is_fit = true;
    ir::walk(*function.body, [&](Node& node) {
      if (calls(node, function)) own_calls.push_back(&node);
      // A handler would have to see what a call raises.
      is_fit &= calls(node, function) || (may_repeat(node) && node.op != Op::Try);
    });
    if (!is_fit || own_calls.empty() || own_calls[0]->outputs.empty()) continue;
    Stacker(module.arena, function, std::move(own_calls)).run();
    changed = true;
  }
  return changed;
}

}  // namespace rushlight::passes
