#include "frontend/state/revisions.h"

#include <memory>

#include "frontend/values/contents.h"
#include "frontend/values/tokens.h"

namespace rushlight::frontend {
namespace {

struct History {
  /// The items before the first edit.
  Val start;
  /// Each is a function and its arguments.
  std::vector<std::pair<Val, Val>> edits;
};

/// The items after the first `count` edits.
struct Revision final : Token {
  std::shared_ptr<History> history;
  size_t count = 0;
};

void refill(const Val& container, const Val& content) {
  const Val base = base_of(container);
  base.attr("clear")(container);
  if (PyDict_Check(container.ptr())) {
    const Vals flat = items_of_tuple(content);
    for (size_t i = 0; i < flat.size(); i += 2) base.attr("__setitem__")(container, flat[i], flat[i + 1]);
  } else {
    base.attr(PySet_Check(container.ptr()) ? "update" : "extend")(container, content);
  }
}

}  // namespace

Val revised(const Cell& content, const Val& function, const Val& arguments) {
  // An undo leaves a tuple, so a revision in a cell is always the last of its history.
  const Revision* last = as<Revision>(content.value);
  Revision next;
  next.history = last != nullptr ? last->history : std::make_shared<History>(History{content.value});
  next.history->edits.emplace_back(function, arguments);
  next.count = next.history->edits.size();
  return wrap(std::move(next));
}

const Val& value_in(Cell* cell) {
  if (as<Revision>(cell->value) != nullptr) cell->value = content_of(cell->container);
  return cell->value;
}

void restore_container(Cell* content) {
  const Revision* revision = as<Revision>(content->value);
  if (revision == nullptr) {
    if (content->value && PyTuple_Check(content->value.ptr())) refill(content->container, content->value);
    return;
  }
  refill(content->container, revision->history->start);
  for (size_t i = 0; i < revision->count; ++i) {
    const auto& [function, arguments] = revision->history->edits[i];
    checked(PyObject_Call(function.ptr(), arguments.ptr(), nullptr));
  }
  content->value = content_of(content->container);
}

}  // namespace rushlight::frontend
