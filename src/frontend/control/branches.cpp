#include "frontend/control/branches.h"

#include "frontend/control/merge.h"
#include "frontend/state/facts.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/settle.h"

namespace rushlight::frontend {
namespace {

Val staged_branch(Context& cx, const Val& condition, const Computation& if_true,
                  const Computation& if_false) {
  const Staged& test = *as<Staged>(condition);
  Label after = cx.flow.label();
  ir::Node* node = append_node(cx, ir::Op::If, {test.value}, ir::kPure);
  ++cx.branches;
  for (const bool truth : {true, false}) {
    cx.flow.undo(after.start);
    cx.flow.continue_in(node->regions[truth ? 0 : 1]);
    assume(cx, test.value, py::bool_(truth));
    for (const Staged::Fact& fact : test.implied_by(truth)) assume(cx, fact.value, fact.replacement);
    attempt([&] {
      const Val value = truth ? if_true() : if_false();
      if (cx.flow.alive()) cx.flow.jump(after, value);
    });
  }
  return land(cx, after, node);
}

}  // namespace

void attempt(const Step& step) {
  try {
    step();
  } catch (const PathEnded&) {  // NOLINT(bugprone-empty-catch): the flow shows that the path has ended.
  }
}

Val if_alive(Context& cx, const Val& value) {
  if (!cx.flow.alive()) throw PathEnded();
  return value ? settle(cx, value) : value;
}

Val with_label(Context& cx, const std::function<void(Label&)>& body) {
  Label label = cx.flow.label();
  attempt([&] { body(label); });
  return land(cx, label);
}

void branch(Context& cx, const Val& condition, const Step& if_true, const Step& if_false) {
  const Val test = settle(cx, condition);
  const auto run = [](const Step& step) {
    if (step) step();
    return Val();
  };
  if (as<Staged>(test) == nullptr) {
    run(test.ptr() == Py_True ? if_true : if_false);
  } else {
    staged_branch(cx, test, [&] { return run(if_true); }, [&] { return run(if_false); });
  }
}

Val choose(Context& cx, const Val& condition, const Computation& if_true, const Computation& if_false) {
  const Val test = settle(cx, condition);
  if (as<Staged>(test) != nullptr) return if_alive(cx, staged_branch(cx, test, if_true, if_false));
  return if_alive(cx, test.ptr() == Py_True ? if_true() : if_false());
}

Val negate(Context& cx, const Val& condition) {
  const Staged* staged = as<Staged>(condition);
  if (staged == nullptr) return py::bool_(condition.ptr() != Py_True);
  Val result = emit_test(cx, ir::Op::Not, {staged->value});
  for (const bool truth : {false, true}) {
    std::vector<Staged::Fact>& facts = as<Staged>(result)->implied_by(truth);
    facts = staged->implied_by(!truth);
    facts.push_back({staged->value, py::bool_(!truth)});
  }
  return result;
}

Val emit_test(Context& cx, ir::Op op, Inputs inputs, Attributes attributes) {
  return result_of(cx, append_node(cx, op, std::move(inputs), ir::kPure, std::move(attributes)),
                   {Kind::Bool});
}

}  // namespace rushlight::frontend
