#include "frontend/messages.h"

#include "frontend/emit.h"
#include "frontend/heap.h"
#include "frontend/types.h"
#include "interpreter/library.h"

namespace rushlight::frontend {
namespace {

bool is_standard(const Frame& frame) {
  return known().source.attr("is_standard_library")(frame.code->file->path).cast<bool>();
}

std::string describe_unknown(const Val& value) {
  if (const Closure* closure = as<Closure>(value))
    return "the function `" + closure->code->name + "`, which the compiled code defines";
  if (as<Generator>(value) != nullptr) return "an iterator that the compiled code makes";
  if (kinds_of(value) == Kind::Tensor) return "a tensor";
  const Val type = class_of(value);
  if (token_of(value) == nullptr) return "a " + name_of_type(type) + " that holds run-time values";
  return (type ? "a " + name_of_type(type) : "a value") + " that is known only at run time";
}

}  // namespace

void require_builtin(Context& cx, const Val& callee, const std::string& name, const Arguments& arguments) {
  if (runtime::summarize_builtin(name, {.spread = true})) return;
  Vals values = arguments.positional;
  for (const auto& [keyword, value] : arguments.keywords) values.push_back(value);
  for (const Val& value : values) {
    if (is_concrete(cx, value)) continue;
    refuse(cx,
           describe(callee) + " can run only when compiling, and here it is given " + describe_unknown(value),
           "Use tensor operations, or call it on constants only");
  }
  refuse(cx, describe(callee) + " looks at what exists only while Python runs the code",
         "Call it outside the compiled code and pass its result in");
}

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

}  // namespace rushlight::frontend
