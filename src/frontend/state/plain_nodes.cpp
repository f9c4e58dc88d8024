#include "frontend/state/plain_nodes.h"

#include "frontend/state/promotion.h"

namespace rushlight::frontend {
namespace {

void note_words(Context& cx, const ir::Literal& literal) {
  if (literal.kind == Kind::Str) cx.words.insert(literal.text);
  for (const ir::Literal& item : literal.items) note_words(cx, item);
}

}  // namespace

ir::Node* append_node(Context& cx, ir::Op op, Inputs inputs, ir::Effects effects, Attributes attributes) {
  require_no_choices(cx, inputs);
  ir::Node* node = make_node(cx, op, std::move(inputs), effects, std::move(attributes));
  cx.flow.append(node);
  return node;
}

void require_no_choices(Context& cx, const Inputs& inputs) {
  for (const ir::Value* input : inputs) {
    if (const auto found = cx.choices.find(input); found != cx.choices.end())
      need_at_run_time(cx, found->second);
  }
}

ir::Value* floating(Context& cx, ir::Op op, Inputs inputs, ir::Type type, Attributes attributes) {
  require_no_choices(cx, inputs);
  ir::Node* node = cx.module.arena.make_node(op, std::move(inputs));
  node->effects = ir::kPure;
  node->attributes = std::move(attributes);
  return cx.module.arena.add_output(node, type);
}

ir::Value* constant(Context& cx, ir::Literal literal) {
  const Kind kind = literal.kind;
  note_words(cx, literal);
  return floating(cx, ir::Op::Constant, {}, kind, {{"value", std::move(literal)}});
}

}  // namespace rushlight::frontend
