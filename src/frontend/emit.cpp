#include "frontend/emit.h"

#include "frontend/budget.h"
#include "frontend/generators.h"
#include "frontend/heap.h"
#include "frontend/lifetimes.h"
#include "frontend/lower.h"
#include "frontend/messages.h"

namespace rushlight::frontend {
namespace {

/// Appends `node` in a Try of its own, whose handler raises the exception as a `raise` here would.
void append_guarded(Context& cx, ir::Node* node) {
  Flow& flow = cx.flow;
  ir::Node* guard = cx.module.arena.make_node(ir::Op::Try);
  guard->effects = ir::kPure;
  ir::Node* exit = cx.module.arena.make_node(ir::Op::Exit);
  exit->target = guard;
  ir::append(guard->regions[0], node);
  ir::append(guard->regions[0], exit);
  flow.append(guard);
  const Mark after = flow.mark();
  flow.continue_in(guard->regions[1]);
  attempt([&] { raise_value(cx, caught_exception(cx, guard)); });
  flow.undo(after);
  flow.continue_in(after.region);
}

/// A selector is no value of the program. Where a use has not asked which option it is, none can be kept.
void require_no_choices(Context& cx, const Inputs& inputs) {
  for (const ir::Value* input : inputs) {
    if (const auto found = cx.choices.find(input); found != cx.choices.end())
      need_at_run_time(cx, found->second);
  }
}

void note_words(Context& cx, const ir::Literal& literal) {
  if (literal.kind == Kind::Str) cx.words.insert(literal.text);
  for (const ir::Literal& item : literal.items) note_words(cx, item);
}

}  // namespace

ir::LocationRef current_location(Context& cx) {
  const Frame* frame = cx.frame;
  if (frame->code == nullptr || frame->node == nullptr || frame->code->file->prelude)
    return frame->call_location;
  const SourceFile& file = *frame->code->file;
  const Syntax& node = *frame->node;
  const auto row = static_cast<size_t>(node.line - 1);
  std::string text = row < file.lines.size() ? text_of(file.lines[row]) : "";
  text.erase(text.find_last_not_of("\r\n") + 1);
  const int end_column = node.end_line == node.line ? node.end_column : static_cast<int>(text.size());
  // A comprehension is no call to its reader.
  const Frame* shown = frame;
  while (shown->code->comprehension && shown->caller->code != nullptr) shown = shown->caller;
  return std::make_shared<ir::Location>(ir::Location{.file = file.path,
                                                     .line = node.line,
                                                     .column = node.column,
                                                     .end_column = end_column,
                                                     .function = frame->code->name,
                                                     .text = std::move(text),
                                                     .module_path = frame->module_path,
                                                     .library = file.library,
                                                     .caller = shown->call_location});
}

uint64_t site_key(Context& cx, const void* detail) {
  return mix(mix(cx.frame->context, cx.frame->node), detail);
}

ir::Node* emit_node(Context& cx, ir::Op op, Inputs inputs, ir::Effects effects, Attributes attributes) {
  require_no_choices(cx, inputs);
  ir::Node* node = cx.module.arena.make_node(op, std::move(inputs));
  node->effects = effects;
  node->attributes = std::move(attributes);
  node->location = current_location(cx);
  ++cx.budget.nodes;
  if ((effects & ir::kRaises) != 0 && !ir::is_terminator(op) && guards_nodes(cx)) {
    append_guarded(cx, node);
  } else {
    cx.flow.append(node);
  }
  return node;
}

Site& site_of_caught(Context& cx) {
  Site& site = cx.knowledge.site(9, Kind::Object);
  site.from_outside = true;
  return site;
}

Val caught_exception(Context& cx, ir::Node* guard) {
  return make_staged(cx.module.arena.add_parameter(guard->regions[1], Kind::Object),
                     {Kind::Object, {&site_of_caught(cx)}});
}

Val result_of(Context& cx, ir::Node* node, const Abstract& type) {
  ir::Value* output = cx.module.arena.add_output(node, type.kinds);
  if (type.kinds.never()) {
    node->effects |= ir::info(node->op).effects & ir::kRaises;
    unreachable(cx);
  }
  return settle(cx, make_staged(output, type));
}

Val emit(Context& cx, ir::Op op, Inputs inputs, const Abstract& type, ir::Effects effects,
         Attributes attributes) {
  return result_of(cx, emit_node(cx, op, std::move(inputs), effects, std::move(attributes)), type);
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

void refuse(Context& cx, const std::string& reason, const std::string& way_out) {
  ++cx.refusals;
  const ir::Node* node = emit_node(cx, ir::Op::Refuse, {}, ir::kRaises,
                                   named("reason", blame_call(cx, reason) + ". " + way_out + "."));
  for (const Frame* frame = cx.frame; frame != nullptr; frame = frame->caller) {
    const bool is_function = frame->function && PyFunction_Check(frame->function.ptr());
    if (is_function && known().objects.attr("is_unused")(frame->function).cast<bool>())
      cx.unused.insert(node->location);
  }
  throw PathEnded();
}

void assume_unreached(Context& cx, const std::string& reason, const std::string& way_out) {
  cx.unused.insert(
      emit_node(cx, ir::Op::Refuse, {}, ir::kRaises, named("reason", reason + ". " + way_out + "."))
          ->location);
  throw PathEnded();
}

void unreachable(Context& cx) {
  cx.doubtful = true;
  cx.flow.continue_in(nullptr);
  throw PathEnded();
}

void raise_value(Context& cx, const Val& exception) {
  if (stop_at_generator_edge(cx, exception)) return;
  unwind_lifetimes(cx);
  if (cx.handler != nullptr) {
    if (as<Staged>(exception) == nullptr)
      cx.raised_at.try_emplace(exception.ptr(), exception, current_location(cx));
    cx.flow.jump(*cx.handler, exception);
    return;
  }
  ir::Node* node = emit_node(cx, ir::Op::Raise, {lower(cx, exception, Lowering::Copy)}, ir::kRaises);
  if (const auto first = cx.raised_at.find(exception.ptr()); first != cx.raised_at.end()) {
    node->location = first->second.second;
  }
}

void raise_error(Context& cx, PyObject* type, const std::string& message) {
  cx.doubtful |= type == PyExc_TypeError || type == PyExc_AttributeError;
  raise_value(cx, borrow(type)(message));
  throw PathEnded();
}

Val try_natively(Context& cx, const std::function<Val()>& step) {
  Val exception;
  try {
    return step();
  } catch (const py::error_already_set& error) {
    if (error.matches(leak_error())) return {};
    // A function that tests its argument's class rejects a token without asking it anything.
    if (error.matches(PyExc_TypeError) && text_of(error.value()).find("rushlight.Token") != std::string::npos)
      return {};
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    exception = error.value();
  }
  cx.doubtful = true;
  raise_value(cx, exception);
  throw PathEnded();
}

}  // namespace rushlight::frontend
