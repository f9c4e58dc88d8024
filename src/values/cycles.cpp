#include "values/cycles.h"

#include <algorithm>
#include <unordered_map>

namespace rushlight::runtime {
namespace {

/// How many values a store looks at before it leaves the question to a collection. One that it has to look
/// into counts for several.
constexpr int64_t kShortWay = 1024;
constexpr int64_t kCostOfHolder = 8;
constexpr size_t kFewestSuspects = 8;
/// A collection waits for one new suspect for this many values that the last one found in use, which keeps
/// the time of all collections linear.
constexpr size_t kValuesPerSuspect = 16;

struct Watch {
  int scopes = 0;
  size_t collect_at = kFewestSuspects;
  std::vector<Value> suspects;
};

thread_local Watch watch;

size_t use_count(const void* target) {
  return c10::raw::intrusive_ptr::use_count(
      const_cast<c10::intrusive_ptr_target*>(static_cast<const c10::intrusive_ptr_target*>(target)));
}

std::span<const Value> captured_by(const Value& function) {
  const auto* closure = dynamic_cast<const Capturing*>(&function.as_function());
  return closure != nullptr ? closure->captured() : std::span<const Value>();
}

size_t count_parts(const Value& holder) {
  if (holder.is(Kind::Dict | Kind::Set)) return holder.as_dict().size();
  if (holder.is(Kind::Function)) return captured_by(holder).size();
  return holder.is(Kind::Object) ? holder.as_object().fields.size() : holder.as_sequence().items.size();
}

/// Visits each reference that `holder` has to another holder.
template <class Visit>
void for_each_held(const Value& holder, const Visit& visit) {
  const auto consider = [&](const Value& part) {
    if (part.is(kHolders)) visit(part);
  };
  if (const Value* attributes = attributes_in(holder)) consider(*attributes);
  if (holder.is(Kind::Dict | Kind::Set)) {
    for (const auto& [key, value] : holder.as_dict().items()) {
      consider(key);
      consider(value);
    }
  } else if (holder.is(Kind::Object)) {
    for (const auto& [name, field] : holder.as_object().fields) consider(field);
  } else {
    std::ranges::for_each(holder.is(Kind::Function) ? captured_by(holder) : holder.as_sequence().items,
                          consider);
  }
}

bool may_reach(const Value& from, const void* target, int64_t& budget) {
  budget -= kCostOfHolder + static_cast<int64_t>(count_parts(from));
  if (from.identity() == target || budget < 0) return true;
  bool found = false;
  for_each_held(from, [&](const Value& part) { found = found || may_reach(part, target, budget); });
  return found;
}

void empty(const Value& holder) {
  if (Value* attributes = attributes_in(holder)) *attributes = Value();
  if (holder.is(Kind::Dict | Kind::Set)) holder.as_dict().clear();
  if (holder.is(Kind::Object)) holder.as_object().fields.clear();
  if (holder.is(Kind::List)) holder.as_sequence().items.clear();
}

/// All that some values reach. It holds each of them once.
class Graph {
 public:
  explicit Graph(std::vector<Value> roots) {
    for (const Value& root : roots) number_of(root);
    root_count_ = nodes_.size();
    // By index, since the nodes grow meanwhile.
    for (size_t from = 0; from < nodes_.size(); ++from) {
      for_each_held(Value(nodes_[from].value), [&](const Value& part) {
        const size_t to = number_of(part);
        nodes_[from].held.push_back(to);
        ++nodes_[to].holders;
      });
    }
    // They would count as references from outside.
    roots.clear();
  }

  /// Empties what nothing outside reaches. Returns the size of the rest.
  size_t break_garbage() {
    std::vector<size_t> reached;
    for (size_t number = 0; number < nodes_.size(); ++number) {
      const Node& node = nodes_[number];
      if (use_count(node.value.identity()) > node.holders + 1) reached.push_back(number);
    }
    size_t size = 0;
    while (!reached.empty()) {
      Node& node = nodes_[reached.back()];
      reached.pop_back();
      if (std::exchange(node.live, true)) continue;
      size += 1 + count_parts(node.value);
      reached.insert(reached.end(), node.held.begin(), node.held.end());
    }
    for (const Node& node : nodes_) {
      if (!node.live) empty(node.value);
    }
    return size;
  }

  /// The roots in use that may lie on a cycle. Holding any other would only keep it from being freed.
  std::vector<Value> roots_on_cycles() {
    std::vector<size_t> loose;
    for (size_t number = 0; number < nodes_.size(); ++number) {
      if (nodes_[number].holders == 0) loose.push_back(number);
    }
    for (size_t next = 0; next < loose.size(); ++next) {
      for (const size_t held : nodes_[loose[next]].held) {
        if (--nodes_[held].holders == 0) loose.push_back(held);
      }
    }
    std::vector<Value> roots;
    for (const Node& node : std::span(nodes_).first(root_count_)) {
      if (node.live && node.holders > 0) roots.push_back(node.value);
    }
    return roots;
  }

 private:
  struct Node {
    Value value;
    std::vector<size_t> held;
    /// The references to it from other nodes.
    size_t holders = 0;
    bool live = false;
  };

  size_t number_of(const Value& value) {
    const auto [place, added] = numbers_.try_emplace(value.identity(), nodes_.size());
    if (added) nodes_.push_back({value});
    return place->second;
  }

  std::vector<Node> nodes_;
  std::unordered_map<const void*, size_t> numbers_;
  size_t root_count_ = 0;
};

/// Leaves in `suspects` those that still are. Returns the size of what is in use under them.
size_t collect(std::vector<Value>& suspects) {
  Graph graph(std::exchange(suspects, {}));
  const size_t in_use = graph.break_garbage();
  // Freeing a tensor can run a host's code, which may have added more.
  for (Value& root : graph.roots_on_cycles()) suspects.push_back(std::move(root));
  return in_use;
}

}  // namespace

void look_for_cycle(const c10::intrusive_ptr_target& holder, const Value& item) {
  // With no reference but the caller's, no path can lead back to it.
  if (use_count(&holder) <= 1 || watch.scopes == 0) return;
  if (int64_t budget = kShortWay; !may_reach(item, &holder, budget)) return;
  Value suspect = item;
  // One that the program has let go of is on no cycle, and may be large.
  while (!watch.suspects.empty() && use_count(watch.suspects.back().identity()) == 1) {
    const Value dropped = std::move(watch.suspects.back());
    watch.suspects.pop_back();
  }
  if (watch.suspects.size() >= watch.collect_at) {
    const size_t in_use = collect(watch.suspects);
    watch.collect_at = watch.suspects.size() + std::max(kFewestSuspects, in_use / kValuesPerSuspect);
  }
  watch.suspects.push_back(std::move(suspect));
}

StandingCycles::~StandingCycles() { collect(suspects_); }

CycleScope::CycleScope(StandingCycles* standing) : standing_(standing) {
  ++watch.scopes;
  if (standing != nullptr)
    outer_suspects_ = std::exchange(watch.suspects, std::exchange(standing->suspects_, {}));
}

CycleScope::~CycleScope() {
  if (--watch.scopes > 0 && standing_ == nullptr) return;
  std::vector<Value> suspects = std::exchange(watch.suspects, std::move(outer_suspects_));
  watch.collect_at = watch.suspects.size() + kFewestSuspects;
  if (!suspects.empty()) collect(suspects);
  if (standing_ != nullptr) std::ranges::move(suspects, std::back_inserter(standing_->suspects_));
}

}  // namespace rushlight::runtime
