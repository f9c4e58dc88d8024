#include "frontend/state/refusals.h"

#include "frontend/state/nodes.h"

namespace rushlight::frontend {
namespace {

bool is_standard(const Frame& frame) {
  return known().source.attr("is_standard_library")(frame.code->file->path).cast<bool>();
}

/// `reason` is about the innermost call. Where that is deep in a library, this names the call that led there.
std::string blame_call(Context& cx, const std::string& reason) {
  // A call into Python's own library, from anywhere; or else from the user's code into any library.
  const Frame* entered = nullptr;
  const Frame* frame = cx.frame;
  for (; frame->code != nullptr && frame->code->file->library; frame = frame->caller) {
    if (frame->code->file->prelude) continue;
    if (entered != nullptr && is_standard(*entered) && !is_standard(*frame)) break;
    entered = frame;
  }
  if (entered == nullptr || frame->code == nullptr) return reason;
  const std::string callee =
      token_of(entered->function) != nullptr ? "`" + entered->code->name + "`" : describe(entered->function);
  return "the call of " + callee + " cannot be compiled: inside it, " + reason;
}

const ir::Node* append_refusal(Context& cx, const std::string& reason, const std::string& way_out) {
  ir::Node* node =
      make_node(cx, ir::Op::Refuse, {}, ir::kRaises, named("reason", reason + ". " + way_out + "."));
  cx.flow.append(node);
  return node;
}

}  // namespace

void refuse(Context& cx, const std::string& reason, const std::string& way_out) {
  ++cx.refusals;
  const ir::Node* node = append_refusal(cx, blame_call(cx, reason), way_out);
  for (const Frame* frame = cx.frame; frame != nullptr; frame = frame->caller) {
    const bool is_function = frame->function && PyFunction_Check(frame->function.ptr());
    if (is_function && known().objects.attr("is_unused")(frame->function).cast<bool>())
      cx.unused.insert(node->location);
  }
  throw PathEnded();
}

void assume_unreached(Context& cx, const std::string& reason, const std::string& way_out) {
  cx.unused.insert(append_refusal(cx, reason, way_out)->location);
  throw PathEnded();
}

void unreachable(Context& cx) {
  cx.doubtful = true;
  cx.flow.continue_in(nullptr);
  throw PathEnded();
}

}  // namespace rushlight::frontend
