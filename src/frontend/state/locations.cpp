#include "frontend/state/locations.h"

#include <memory>

#include "frontend/values/keys.h"

namespace rushlight::frontend {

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

bool is_in_prelude(Context& cx) { return cx.frame->code != nullptr && cx.frame->code->file->prelude; }

}  // namespace rushlight::frontend
