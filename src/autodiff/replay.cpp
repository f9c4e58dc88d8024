#include "autodiff/replay.h"

#include "autodiff/sweeps.h"
#include "primitives/control.h"

namespace rushlight::autodiff {
namespace {

using primitives::IndexMap;

bool is_jump(const Node& node) { return node.prim == Prim::Exit || node.prim == Prim::Repeat; }

bool ends_body(const Node& node) {
  return is_jump(node) || node.prim == Prim::Fail || node.prim == Prim::Loop;
}

}  // namespace

Node* padded(Builder& b, Node* value, const Node* receiver) {
  Shape limits = receiver->shape;
  for (Node*& size : limits) size = bound_of(size);
  if (value->rank() < receiver->rank()) return b.broadcast(value, limits);
  if (limits == receiver->shape) return cropped(b, value, limits);
  return b.update(b.broadcast(b.constant(value->element, 0), limits), value, b.identity_map(value->rank()));
}

Node* cropped(Builder& b, Node* value, const Shape& shape) {
  return value->shape == shape ? value : b.view(value, shape, b.identity_map(value->rank()));
}

void Passage::survey() {
  std::unordered_set<const Node*> within(owner->as<payload::Control>().receivers.begin(),
                                         owner->as<payload::Control>().receivers.end());
  walk(*body_of(*owner), [&](const Node& node) {
    within.insert(&node);
    if (const auto* control = node.find<payload::Control>())
      within.insert(control->receivers.begin(), control->receivers.end());
  });
  Nodes roots;
  for (const auto& [jump, values] : passed) roots.insert(roots.end(), values.begin(), values.end());
  const auto is_inside = [&](const Node* node) { return within.contains(node) || inside.contains(node); };
  for (const Node* node : ancestors(roots)) {
    if (!within.contains(node->plain) && std::ranges::none_of(node->operands, is_inside)) continue;
    inside.insert(node);
    if (custom_of(node) != nullptr && custom_of(node)->result >= 0) inside.insert(node->operands[1]);
  }

  std::map<int, Node*> found;
  const auto use = [&](Node* node) {
    if (!is_inside(node) && !node->invariant && node->prim != Prim::Input) found.emplace(node->id, node);
  };
  const auto use_parts = [&](const Node* node) {
    std::ranges::for_each(node->operands, use);
    for_each_extent(*node, use);
    if (node->is_tracked()) use(node->plain);
  };
  std::ranges::for_each(roots, use);
  std::ranges::for_each(within, use_parts);
  std::ranges::for_each(inside, use_parts);
  for (const auto& [id, node] : found) free.push_back(node);
}

Replay::Replay(Builder& b, const Passage& passage, const Nodes& values) : b_(b), passage_(passage) {
  for (size_t i = 0; i < values.size(); ++i) copies_[passage.free[i]] = values[i];
}

void Replay::start_from(const Nodes& state) {
  // A size that varies is a receiver too, and comes before the tensors that have it.
  for (size_t i = 0; i < passage_.receivers.size(); ++i) {
    const Node* receiver = passage_.receivers[i];
    Node* value = cropped(b_, state[i], renamed(*receiver).shape);
    if (receiver->limit != nullptr) value->limit = receiver->limit;
    copies_[receiver] = plain_of(value);
    if (passage_.followed[i] != nullptr) copies_[passage_.followed[i]] = value;
  }
}

Node* Replay::run(const Nodes& models, const std::function<Nodes(const Nodes&)>& arrive) {
  arrive_ = arrive;
  block_ = b_.make({.prim = Prim::Block});
  b_.open(block_);
  for (const Node* model : models) add_receiver(b_, block_, model);
  copy_body(*body_of(*passage_.owner));
  b_.close();
  return block_;
}

Node* Replay::copy_of(Node* old) {
  if (const auto known = copies_.find(old); known != copies_.end()) return known->second;
  if (!passage_.inside.contains(old)) return old;
  Node made = renamed(*old);
  made.plain = copy_of(old->plain);
  return copies_[old] = b_.make(std::move(made));
}

Node Replay::renamed(const Node& old) {
  Node made{.prim = old.prim,
            .element = old.element,
            .shape = old.shape,
            .operands = old.operands,
            .payload = old.payload,
            .batches = old.batches,
            .limit = old.limit};
  const auto rename = [&](Nodes& nodes) {
    for (Node*& node : nodes) node = copy_of(node);
  };
  const auto rename_map = [&](IndexMap& map) {
    for (primitives::IndexRow& row : map) {
      row.offset = copy_of(row.offset);
      rename(row.steps);
    }
  };
  rename(made.shape);
  rename(made.operands);
  if (auto* view = std::get_if<payload::View>(&made.payload)) {
    rename_map(view->map);
    view->summary = {};
  }
  if (auto* write = std::get_if<payload::Write>(&made.payload)) rename_map(write->map);
  if (auto* sum = std::get_if<payload::Contraction>(&made.payload)) {
    rename(sum->space);
    std::ranges::for_each(sum->maps, rename_map);
  }
  return made;
}

void Replay::copy_body(const primitives::Body& body) {
  for (const Node* node : body.nodes) {
    primitives::require(
        node->prim != Prim::Call,
        "it takes a derivative through a branch or a loop that calls a function of the host's");
    if (is_jump(*node)) {
      copy_jump(*node);
    } else if (body_of(*node) != nullptr) {
      copy_control(*node);
    } else if (node->prim != Prim::Check) {
      // The checks held the first time.
      copy_value(*node);
    }
  }
  // The original did not go this way, since it came to the owner.
  const Nodes& written = b_.current().nodes;
  if (written.empty() || !ends_body(*written.back())) b_.fail(primitives::Status::RarePath);
}

void Replay::copy_jump(const Node& jump) {
  if (const auto passed = passage_.passed.find(&jump); passed != passage_.passed.end()) {
    Nodes values;
    for (Node* value : passed->second)
      values.push_back(padded(b_, copy_of(value), passage_.receivers[values.size()]));
    b_.append(b_.make({.prim = Prim::Exit, .operands = arrive_(values), .payload = payload::Target{block_}}));
  } else if (const auto target = copies_.find(jump.as<payload::Target>().owner); target != copies_.end()) {
    Node made = renamed(jump);
    made.payload = payload::Target{target->second};
    b_.append(b_.make(std::move(made)));
  }
}

void Replay::copy_control(const Node& old) {
  Node* made = copies_[&old] = b_.make(renamed(old));
  b_.open(made);
  for (const Node* receiver : old.as<payload::Control>().receivers) {
    Node like = renamed(*receiver);
    Node* copy = copies_[receiver] = add_receiver(b_, made, &like);
    copy->limit = receiver->limit;
  }
  copy_body(*body_of(old));
  b_.close();
}

void Replay::copy_value(const Node& old) {
  Node made = renamed(old);
  // The builder keeps the polynomials of indices.
  const bool is_arithmetic =
      old.is_index() && (old.prim == Prim::Add || old.prim == Prim::Sub || old.prim == Prim::Mul);
  Node* copy = copies_[&old] =
      is_arithmetic ? b_.apply(old.prim, made.operands) : b_.append(b_.make(std::move(made)));
  if (!copy->invariant && copy->limit == nullptr) copy->limit = old.limit;
}

}  // namespace rushlight::autodiff
