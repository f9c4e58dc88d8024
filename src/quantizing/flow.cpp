#include "quantizing/flow.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "ir/opaque.h"
#include "operators/table.h"
#include "operators/words.h"
#include "passes/rewriter.h"

namespace rushlight::quantizing {
namespace {

using ir::Kind;
using ir::Op;

/// An operator's first name, or an attribute's.
std::string_view name_of(const ir::Node& node) {
  return node.op == Op::GetAttr ? node.get("name").text : operators::row_of(node).first_name();
}

bool is_among(const ir::Node& node, std::string_view names) {
  return (node.op == Op::GetAttr || (node.op == Op::Operator && !operators::is_in_place(node.kind()))) &&
         std::ranges::count(operators::words_of(names), name_of(node)) > 0;
}

/// Whether, given containers, it makes one of their items.
bool joins_containers(const ir::Node& node) {
  if (node.op != Op::Builtin) return node.op == Op::Add;
  return node.get("name").text == "tuple" || node.get("name").text == "list";
}

/// Calls `pass(from, to)` for each value that a jump, a call or a return hands to another.
template <class Pass>
void for_each_edge(const ir::Module& module, const Pass& pass) {
  const auto pass_all = [&](std::span<ir::Value* const> from, std::span<ir::Value* const> to) {
    for (size_t index = 0; index < std::min(from.size(), to.size()); ++index) pass(from[index], to[index]);
  };
  freezing::for_each_node(module, [&](const ir::Node& node) {
    if (node.op == Op::Loop) pass_all(node.inputs, node.regions[0]->parameters);
    if (node.op == Op::Repeat) pass_all(node.inputs, node.target->regions[0]->parameters);
    if (node.op == Op::Exit) pass_all(node.inputs, node.target->outputs);
    if (node.op != Op::Call && node.op != Op::Closure) return;
    const ir::Region& body = *module.find_function(node.get("callee").text)->body;
    pass_all(node.inputs, body.parameters);
    ir::walk(body, [&](const ir::Node& inner) {
      if (inner.op == Op::Return && node.op == Op::Call) pass_all(inner.inputs, node.outputs);
    });
  });
}

/// What a value may hold of a slot's tensor.
struct Trail {
  size_t slot = 0;
  /// For each of the value's last dimensions, the tensor's own, or -1.
  std::vector<int> axes;
  /// Whether those are all of its dimensions.
  bool has_rank = true;
  /// How many containers it is in.
  int depth = 0;

  /// The place in `axes` of a dimension, or -1.
  int64_t find(int64_t axis) const {
    const int64_t place = axis < 0 ? axis + std::ssize(axes) : has_rank ? axis : -1;
    return place >= 0 && place < std::ssize(axes) ? place : -1;
  }
};

class Follower {
 public:
  Follower(const freezing::Snapshot& snapshot, const std::vector<Site>& sites)
      : snapshot_(snapshot), users_(freezing::find_uses(*snapshot.module)) {
    for (const Site& site : sites) sites_.emplace(value_at(*site.node, site.weight), &site);
    for_each_edge(*snapshot.module, [&](ir::Value* from, ir::Value* to) { edges_.emplace(from, to); });
  }

  std::map<size_t, std::vector<Use>> run() {
    freezing::for_each_node(*snapshot_.module, [&](const ir::Node& node) {
      if (node.op != Op::Load) return;
      const size_t slot = node.get("slot").integer;
      const runtime::Value& value = snapshot_.slots[slot];
      if (!value.is(Kind::Tensor) || !value.as_tensor().is_floating_point() || value.as_tensor().dim() < 2)
        return;
      Trail trail{slot, std::vector<int>(value.as_tensor().dim())};
      std::iota(trail.axes.begin(), trail.axes.end(), 0);
      reach(node.output(), trail);
    });
    while (!pending_.empty()) {
      const auto [value, trail] = std::move(pending_.back());
      pending_.pop_back();
      visit(value, trail);
    }
    for (auto& [slot, uses] : uses_) std::ranges::sort(uses, {}, &Use::site);
    return std::move(uses_);
  }

 private:
  void reach(const ir::Value* value, const Trail& trail) {
    if (value->type.may_be(Kind::Tensor | Kind::Tuple | Kind::List | Kind::Dict) &&
        seen_.emplace(value, trail.slot).second)
      pending_.emplace_back(value, trail);
  }

  void visit(const ir::Value* value, const Trail& trail) {
    for (auto [site, end] = sites_.equal_range(value); site != end; ++site) {
      const int64_t place = trail.find(site->second->axis);
      if (trail.depth == 0 || site->second->role == Role::Matrix)
        uses_[trail.slot].push_back({site->second, place < 0 ? -1 : trail.axes[place]});
    }
    for (auto [edge, end] = edges_.equal_range(value); edge != end; ++edge) reach(edge->second, trail);
    for (const ir::Node* user : users_[value]) {
      Trail next = trail;
      if (user->op == Op::MakeTuple || user->op == Op::MakeList || user->op == Op::MakeDict) {
        ++next.depth;
      } else if (trail.depth > 0 && joins_containers(*user)) {
        // It stays as deep as it is.
      } else if (user->inputs[0] != value || !(is_cast(*user) || rearranges(*user))) {
        continue;
      } else if (trail.depth == 0) {
        move_axes(*user, next);
      } else if (user->op != Op::Iterate && !user->inputs.back()->type.is(Kind::Slice)) {
        --next.depth;
      }
      for (const ir::Value* output : user->outputs) reach(output, next);
    }
  }

  static void move_axes(const ir::Node& node, Trail& trail) {
    std::vector<int>& axes = trail.axes;
    std::vector<int64_t> places;
    for (const ir::Value* input : std::span(node.inputs).subspan(1)) {
      const ir::Literal* literal = passes::constant_of(input);
      const bool is_int = literal != nullptr && literal->kind == Kind::Int;
      places.push_back(is_int ? trail.find(literal->integer) : -1);
    }
    const bool are_known = std::ranges::count(places, -1) == 0;
    const bool picks = node.op == Op::GetItem && node.inputs[1]->type.is(Kind::Int | Kind::Tensor);
    if (is_among(node, "split split_with_sizes chunk tensor_split")) {
      ++trail.depth;
    } else if (is_among(node, "t T mT") && axes.size() >= 2) {
      std::swap(axes.back(), axes[axes.size() - 2]);
    } else if (is_among(node, "transpose") && are_known && places.size() == 2) {
      std::swap(axes[places[0]], axes[places[1]]);
    } else if (is_among(node, "permute") && are_known && places.size() == axes.size()) {
      const std::vector<int> before = axes;
      for (size_t d = 0; d < axes.size(); ++d) axes[d] = before[places[d]];
    } else if (picks || node.op == Op::Unpack || is_among(node, "select unbind")) {
      if (trail.has_rank && !axes.empty()) axes.erase(axes.begin());
      trail.has_rank &= !node.inputs.back()->type.is(Kind::Tensor) || node.inputs.size() == 1;
      trail.depth += is_among(node, "unbind") ? 1 : 0;
    } else if (!is_cast(node) && node.op != Op::Iterate &&
               !is_among(node, "narrow contiguous clone detach data index_select")) {
      // Most reshapes and expansions leave the last dimensions as they are.
      trail.has_rank = false;
    }
  }

  const freezing::Snapshot& snapshot_;
  freezing::Uses users_;
  std::multimap<const ir::Value*, const Site*> sites_;
  std::multimap<const ir::Value*, const ir::Value*> edges_;
  std::set<std::pair<const ir::Value*, size_t>> seen_;
  std::vector<std::pair<const ir::Value*, Trail>> pending_;
  std::map<size_t, std::vector<Use>> uses_;
};

/// The parameters of loops, and of functions that only plain calls enter, with all that each may be given.
std::map<const ir::Value*, std::vector<const ir::Value*>> find_closed_parameters(const ir::Module& module) {
  std::set<const ir::Region*> open;
  for (const ir::Method& method : module.methods) open.insert(module.find_function(method.function)->body);
  freezing::for_each_node(module, [&](const ir::Node& node) {
    if (node.op == Op::Closure || ir::is_opaque(node))
      open.insert(module.find_function(node.get("callee").text)->body);
  });
  std::map<const ir::Value*, std::vector<const ir::Value*>> given;
  for_each_edge(module, [&](const ir::Value* from, const ir::Value* to) {
    if (to->node == nullptr && !open.contains(to->region)) given[to].push_back(from);
  });
  return given;
}

}  // namespace

bool is_cast(const ir::Node& node) {
  if (!is_among(node, "to type_as float double half bfloat16 cpu")) return false;
  return std::ranges::none_of(node.inputs, [](const ir::Value* input) {
    const ir::Literal* literal = passes::constant_of(input);
    return literal != nullptr && literal->kind == Kind::Dtype && literal->text.find("float") > 1;
  });
}

bool rearranges(const ir::Node& node) {
  if (node.op == Op::GetItem || node.op == Op::Unpack || node.op == Op::Iterate) return true;
  if (node.op == Op::GetAttr) return is_among(node, "T mT data");
  const auto is_dtype = [](const ir::Value* input) { return input->type.is(Kind::Dtype); };
  return is_among(node,
                  "t transpose permute movedim view reshape flatten unflatten squeeze unsqueeze expand "
                  "expand_as repeat select narrow index_select split split_with_sizes chunk tensor_split "
                  "unbind contiguous clone detach") &&
         std::ranges::none_of(node.inputs, is_dtype) && !freezing::may_pass_out(node);
}

std::optional<std::vector<const ir::Node*>> way_from_slot(const ir::Value* value) {
  std::vector<const ir::Node*> way;
  for (const ir::Node* node = value->node; node != nullptr; node = node->inputs[0]->node) {
    way.push_back(node);
    if (node->op == Op::Load) return way;
    if (!is_cast(*node) && !rearranges(*node)) break;
  }
  return std::nullopt;
}

std::map<size_t, std::vector<Use>> find_uses(const freezing::Snapshot& snapshot,
                                             const std::vector<Site>& sites) {
  return Follower(snapshot, sites).run();
}

void load_where_used(freezing::Snapshot& snapshot) {
  ir::Module& module = *snapshot.module;
  const auto given = find_closed_parameters(module);
  std::map<const ir::Value*, size_t> slot_of;
  for (const auto& [parameter, sources] : given) {
    std::set<int64_t> slots;
    std::set<const ir::Value*> seen = {parameter};
    for (std::vector<const ir::Value*> pending = sources; !pending.empty() && !slots.contains(-1);) {
      const ir::Value* source = pending.back();
      pending.pop_back();
      if (!seen.insert(source).second || source->type.never()) continue;
      if (const auto further = given.find(source); further != given.end()) {
        pending.insert(pending.end(), further->second.begin(), further->second.end());
      } else {
        slots.insert(snapshot.constant_tensor(source).defined() ? source->node->get("slot").integer : -1);
      }
    }
    if (slots.size() == 1 && !slots.contains(-1)) slot_of[parameter] = *slots.begin();
  }
  freezing::rebuild(module, [&](ir::Node& node, ir::Builder& builder) {
    // Dead code is taken out of loops later, but functions keep their parameters.
    if (node.op == Op::Call) {
      const auto& parameters = module.find_function(node.get("callee").text)->body->parameters;
      for (size_t index = parameters.size(); index-- > 0;) {
        if (slot_of.contains(parameters[index]))
          node.inputs.erase(node.inputs.begin() + static_cast<ptrdiff_t>(index));
      }
    }
    for (ir::Value*& input : node.inputs) {
      if (const auto found = slot_of.find(input); found != slot_of.end())
        input = builder.load(found->second, Kind::Tensor);
    }
  });
  for (const ir::Function& function : module.functions)
    std::erase_if(function.body->parameters, [&](const ir::Value* one) { return slot_of.contains(one); });
}

}  // namespace rushlight::quantizing
