#include "frontend/constructs/caches.h"

#include <algorithm>
#include <set>
#include <span>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/control/branches.h"
#include "frontend/control/spending.h"
#include "frontend/state/borrowing.h"
#include "frontend/state/cached_results.h"
#include "frontend/state/fresh.h"
#include "frontend/state/heap.h"
#include "frontend/state/refusals.h"
#include "frontend/state/settle.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

/// A function that takes longer than this to show an effect is taken to have none.
constexpr int64_t kLongestProbe = 20'000;

bool any_node(std::span<ir::Node* const> nodes, bool (*test)(const ir::Node&)) {
  return std::ranges::any_of(nodes, [&](const ir::Node* node) {
    return test(*node) || std::ranges::any_of(node->regions, [&](const ir::Region* inner) {
             return any_node(inner->nodes, test);
           });
  });
}

bool any_node_since(const Mark& start, bool (*test)(const ir::Node&)) {
  return any_node(std::span(start.region->nodes).subspan(start.nodes), test);
}

/// Whether the call draws random numbers or changes something, and can be compiled.
bool has_effects(Context& cx, const Val& function, const Arguments& arguments) {
  const Mark start = cx.flow.mark();
  const Scoped refusals(cx.refusals, 0);
  const Scoped unmergeable(cx.unmergeable, 0);
  const Scoped doubtful(cx.doubtful, false);
  NameSet probed = cx.probed;
  probed.insert(function.ptr());
  const Scoped probing(cx.probed, std::move(probed));
  for_at_most(cx, kLongestProbe, [&] { attempt([&] { call(cx, function, arguments); }); });
  const bool found = cx.refusals == 0 && any_node_since(start, [](const ir::Node& node) {
                       return (node.effects & ir::kWrites) != 0;
                     });
  cx.flow.roll_back(start);
  return found;
}

/// Whether running it again could give another value, or be noticed.
bool cannot_repeat(const ir::Node& node) {
  return node.op == Op::Operator || node.op == Op::Call || node.op == Op::Apply || node.op == Op::Store ||
         (node.op == Op::Builtin && (node.effects & ir::kWrites) != 0);
}

/// Finds the sites of the containers and objects in a result. False if it may hold a tensor.
class ResultSites {
 public:
  explicit ResultSites(Context& cx) : cx_(cx) {}

  std::set<const Site*> sites;

  bool add(const Val& value) {
    if (as_choice(value) != nullptr)
      return std::ranges::all_of(options_of(value), [&](const Val& option) { return add(option); });
    if (const Staged* staged = as<Staged>(value)) return add(staged->type);
    if (PyTuple_Check(value.ptr()))
      return std::ranges::all_of(items_of_tuple(value), [&](const Val& item) { return add(item); });
    const Fresh* fresh = find_fresh(cx_, value);
    if (fresh == nullptr || !seen_.insert(value.ptr()).second) return true;
    sites.insert(fresh->site);
    return (!fresh->attributes || add(fresh->attributes)) &&
           (!is_container(value) || add(content(cx_, value)));
  }

 private:
  bool add(const Abstract& type) {
    return !type.kinds.may_be(Kind::Tensor) && std::ranges::all_of(type.sites, [&](Site* site) {
      if (!seen_.insert(site).second) return true;
      if (!site->kinds.is(Kind::Tuple)) sites.insert(site);
      return add(cx_.knowledge.read(*site).element) &&
             std::ranges::all_of(site->fields, [&](const auto& field) { return add(field.second); });
    });
  }

  Context& cx_;
  std::set<const void*> seen_;
};

Val compute_anew(Context& cx, const Val& function, const Arguments& arguments, uint64_t key) {
  const auto can_change = [](const Val& value) {
    return as<Staged>(value) != nullptr && kinds_of(value).is(ir::kMutable);
  };
  if (std::ranges::any_of(arguments.positional, can_change)) keep_results(cx, key);
  // The function itself fills what it returns.
  std::erase_if(cx.uncached, [&](const auto& entry) { return entry.second == key; });
  const Mark start = cx.flow.mark();
  const int slot_reads = cx.world.slot_reads;
  Val result = call(cx, function, arguments);
  ResultSites found(cx);
  if (cx.world.slot_reads != slot_reads || any_node_since(start, cannot_repeat) || !found.add(result))
    keep_results(cx, key);
  // What it only passes on stays with the cache that made it, which may be evaluated again.
  for (const Site* site : found.sites) cx.uncached.try_emplace(site, key);
  return result;
}

}  // namespace

Val call_cached(Context& cx, const Val& wrapper, const Val& cache, const Arguments& arguments) {
  const Val function = wrapper.attr("__wrapped__");
  // A probe does not follow the function into itself.
  if (cx.probed.contains(function.ptr())) unreachable(cx);
  // Compiled code makes no log records, so it must not use up a message that is logged once.
  if (!arguments.positional.empty() &&
      known().objects.attr("is_logger")(arguments.positional[0]).cast<bool>())
    return call(cx, function, arguments);
  note_reached(cx, cache, text_of(py::getattr(wrapper, "__name__", py::str("cache"))));
  const uint64_t key = key_of(Topic::KeptCache, cache.ptr());
  if (all_concrete(cx, arguments)) {
    const bool trusted =
        !PyFunction_Check(function.ptr()) || known().source.attr("is_in_library")(function).cast<bool>();
    if (trusted || (!has_changed_settings(cx) && !has_effects(cx, function, arguments))) {
      get_attribute(cx, cache, intern("clears"));
      if (Val result = call_natively(cx, wrapper, arguments)) return settle(cx, adopt(cx, std::move(result)));
    } else if (!cx.knowledge.knows(key)) {
      keep_results(cx, key);
    }
  }
  if (Val(cache.attr("limit")).equal(py::int_(0))) return call(cx, function, arguments);
  if (!cx.knowledge.knows(key)) return compute_anew(cx, function, arguments, key);
  read_setting(cx, cache.attr("follow_python"), py::tuple());
  return call_prelude(cx, "call_through_cache", arguments.with_first(cache));
}

}  // namespace rushlight::frontend
