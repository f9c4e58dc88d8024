#include "frontend/control/raising.h"

#include <algorithm>

#include "frontend/control/branches.h"
#include "frontend/control/lifetimes.h"
#include "frontend/state/locations.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/values/keys.h"

namespace rushlight::frontend {
namespace {

bool may_be_stop(const Val& exception) {
  const Val stop = borrow(PyExc_StopIteration);
  const Staged* staged = as<Staged>(exception);
  if (staged == nullptr) return has_type(exception, stop);
  return std::ranges::any_of(staged->type.sites,
                             [&](const Site* site) { return site->type && derives(site->type, stop); });
}

/// Ends the path, and returns true, if `exception` is a StopIteration that leaves a generator here.
bool stop_at_generator_edge(Context& cx, const Val& exception) {
  const GeneratorEdge edge = cx.generator_edge;
  if (edge.stop == Generator::Stop::PassesOn || edge.handler != cx.handler || !may_be_stop(exception))
    return false;
  const Scoped outside(cx.generator_edge, {});
  attempt([&] {
    branch(
        cx, cx.language.is_stop_iteration(cx, exception),
        [&] {
          if (edge.stop == Generator::Stop::EndsIt) return cx.flow.jump(*edge.ended);
          raise_error(cx, PyExc_RuntimeError, "generator raised StopIteration");
        },
        [&] { raise_value(cx, exception); });
  });
  return true;
}

}  // namespace

void raise_value(Context& cx, const Val& exception) {
  if (stop_at_generator_edge(cx, exception)) return;
  unwind_lifetimes(cx);
  if (cx.handler != nullptr) {
    if (as<Staged>(exception) == nullptr)
      cx.raised_at.try_emplace(exception.ptr(), Raised{exception, current_location(cx)});
    cx.flow.jump(*cx.handler, exception);
    return;
  }
  const Val staged = cx.language.stage_exception(cx, exception);
  ir::Node* node = append_node(cx, ir::Op::Raise, {as<Staged>(staged)->value}, ir::kRaises);
  if (const auto first = cx.raised_at.find(exception.ptr()); first != cx.raised_at.end()) {
    node->location = first->second.location;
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

Site& site_of_caught(Context& cx) {
  Site& site = cx.knowledge.site(key_of(Topic::CaughtException), Kind::Object);
  site.from_outside = true;
  return site;
}

Val caught_exception(Context& cx, ir::Node* guard) {
  return make_staged(cx.module.arena.add_parameter(guard->regions[1], Kind::Object),
                     {Kind::Object, {&site_of_caught(cx)}});
}

}  // namespace rushlight::frontend
