#include "lowering/merge.h"

#include <ranges>

#include "lowering/containers.h"
#include "lowering/growing_lists.h"
#include "lowering/open_batches.h"

namespace rushlight::lowering {

namespace {

constexpr int64_t kLargestMergedInput = 1 << 18;
constexpr const char* kDiffers = "a variable differs in kind, dtype or shape between paths";

constexpr const char* kSomeException = "the class of an exception depends on the path taken";

bool is_exception(const Operand& operand) {
  return operand.opaque == kSomeException ||
         (operand.type != nullptr && operand.type->form == ir::Class::Form::Exception);
}

bool has_items(const Operand& operand) {
  if (operand.opaque == kComplex) return true;
  return operand.is(Kind::Tuple | Kind::Slice | Kind::Object) && operand.opaque == nullptr &&
         operand.cell < 0;
}

const Operand& gradient_in(const Edge& edge, int storage) {
  static const Operand kNone;
  const auto found = edge.state.gradients.find(storage);
  return found != edge.state.gradients.end() ? found->second : kNone;
}

/// Null unless all its variables are invariants.
Node* invariant_of(Builder& b, const Polynomial& polynomial) {
  Node* sum = b.integer(0);
  for (const auto& [monomial, factor] : polynomial.terms()) {
    Nodes factors = {b.integer(factor)};
    for (int id : monomial) factors.push_back(&b.program().nodes[id]);
    if (!std::ranges::all_of(factors, &Node::invariant)) return nullptr;
    sum = b.add(sum, b.product(factors));
  }
  return sum;
}

Node* size_on(const Edge& edge, const Tensor& tensor, int d) {
  const auto known = edge.final_sizes.find(tensor.shape[d]);
  return known != edge.final_sizes.end() ? known->second : tensor.shape[d];
}

Order order_without_units(Order order, const Shape& shape) {
  std::erase_if(order, [&](int d) { return shape[d]->equals(1); });
  return order;
}

void for_each_operand(Edge& edge, const std::function<void(Operand&)>& visit) {
  const std::function<void(Operand&)> descend = [&](Operand& operand) {
    visit(operand);
    std::ranges::for_each(operand.items, descend);
  };
  std::ranges::for_each(edge.values, descend);
  for (auto* operands : {&edge.state.cells, &edge.state.stored_slots, &edge.state.gradients})
    std::ranges::for_each(std::views::values(*operands), descend);
}

/// Null if it cannot be read.
Node* read_for_edge(Tracer& tracer, const Tensor& tensor) {
  if (!tracer.is_whole) {
    Node* value = tracer.try_read(tensor);
    return value != nullptr && value->batches == 0 ? plain_of(value) : nullptr;
  }
  // It keeps its history whatever the grad mode.
  const bool was_enabled = std::exchange(tracer.state.grad_enabled, true);
  Node* value = tracer.try_read(tensor);
  tracer.state.grad_enabled = was_enabled;
  Tensor detached = tensor;
  detached.detached = true;
  return value != nullptr ? value : tracer.try_read(detached);
}

}  // namespace

void Edge::seal(Tracer& tracer) {
  state = tracer.state;
  for_each_operand(*this, [&](const Operand& operand) {
    if (!operand.tensor) return;
    reads[operand.tensor.get()] = read_for_edge(tracer, *operand.tensor);
    if (tracer.requires_grad(*operand.tensor)) with_history.insert(operand.tensor.get());
  });
  if (OpenBatches batches(tracer); tracer.is_whole && !batches.empty()) {
    for (Node* value : std::views::values(reads)) {
      if (value != nullptr && batches.holds(value)) stacks[value] = batches.stack(plain_of(value));
    }
    for (const Content& content : std::views::values(state.contents)) {
      if (content.value != nullptr && content.value->batches != 0 && batches.holds(content.value))
        stacks[content.value] = batches.stack(plain_of(content.value));
    }
  }
  body = &tracer.builder.current();
  predicate = tracer.predicate;
  change_count = tracer.changes.size();
}

void Edge::ignore_later_changes(const Tracer& tracer) {
  for (const Tracer::Change& change : std::span(tracer.changes).subspan(change_count)) {
    if (!reads.contains(change.tensor.get())) continue;
    reads[change.before.get()] = reads.at(change.tensor.get());
    for_each_operand(*this, [&](Operand& operand) {
      if (operand.tensor == change.tensor) operand.tensor = change.before;
    });
  }
}

Merge::Merge(Tracer& tracer, const Edge& first, bool is_loop, bool is_lenient)
    : tracer_(tracer),
      b_(tracer.builder),
      first_(first.state),
      is_loop_(is_loop),
      is_lenient_(is_lenient),
      storage_count_(static_cast<int>(tracer.storages.size())),
      values_(first.values.size()),
      clock_varies_(is_loop) {
  for (const auto& [cell, operand] : first_.cells) cells_[cell];
  for (const auto& [slot, operand] : first_.stored_slots) slots_[slot];
  for (const auto& [storage, content] : first_.contents) contents_[storage];
  absorb(first);
  // A loop in which sizes vary takes several passes anyway, and a flag that stays set may skip much of a
  // turn.
  for (Pattern& pattern : values_) {
    pattern.varies |= is_loop && pattern.sample && pattern.sample->number != nullptr &&
                      !(is_lenient && pattern.sample->kind == Kind::Bool);
  }
}

void Merge::absorb(const Edge& edge) {
  require(edge.state.grad_enabled == first_.grad_enabled && edge.state.levels.size() == first_.levels.size(),
          "the grad mode differs between paths");
  require(edge.state.switches == first_.switches, "a mode or a tensor's hooks differ between paths");
  for (size_t i = 0; i < values_.size(); ++i) absorb(values_[i], edge.values[i], edge);
  std::erase_if(cells_, [&](const auto& cell) { return !edge.state.cells.contains(cell.first); });
  for (auto& [cell, pattern] : cells_) absorb_cell(cell, cell, pattern, edge);
  for (auto& [slot, pattern] : slots_) absorb(pattern, edge.state.stored_slots.at(slot), edge);
  for (const auto& [storage, gradient] : edge.state.gradients) {
    const bool is_known = first_.contents.contains(storage) || tracer_.storages[storage].input >= 0;
    if (is_known && !gradients_.contains(storage)) gradients_[storage].has_none = edge_count_ > 0;
  }
  for (auto& [storage, pattern] : gradients_) absorb(pattern, gradient_in(edge, storage), edge);
  for (const auto& [one, its] : on_edge_) {
    for (const auto& [other, others] : on_edge_) {
      if (one != other && tracer_.may_alias(its, others)) touching_.emplace(one, other);
    }
  }
  on_edge_.clear();
  absorb_contents(edge);
  clock_varies_ |= edge.state.clock != first_.clock || !b_.visible(first_.clock);
  ++edge_count_;
}

void Merge::Cargo::absorb(const Node* value) {
  is_tracked |= value->is_tracked();
  is_row |= value->batches != 0;
}

void Merge::absorb_contents(const Edge& edge) {
  for (const auto& [storage, content] : edge.state.contents) {
    if (tracer_.storages[storage].input >= 0) contents_[storage];
  }
  for (auto& [storage, stored] : contents_) {
    const Content before = tracer_.content_of(storage, first_);
    const Content now = tracer_.content_of(storage, edge.state);
    const Storage& described = tracer_.storages[storage];
    stored.varies |= now.value != before.value || (now.value != nullptr && !b_.visible(now.value));
    stored.origin_varies |= now.origin != nullptr && !b_.visible(now.origin);
    for (const Node* value : {before.value, now.value}) {
      if (stored.varies && value != nullptr) stored.cargo.absorb(value);
    }
    const auto [is_tracked, is_row] = stored.cargo;
    stored.unreadable |= tracer_.is_whole ? is_row && (is_tracked || !edge.stacks.contains(now.value) ||
                                                       before.value == nullptr || before.value->batches == 0)
                                          : is_tracked || is_row;
    const auto is_known = [&](const Node* size) {
      return tracer_.is_whole ? b_.visible(size) : size->invariant;
    };
    stored.unreadable |=
        now.value == nullptr || (stored.varies && !std::ranges::all_of(described.base->shape, is_known));
    if (stored.varies && described.input >= 0 && !tracer_.is_whole) {
      require(!now.is_patched && !before.is_patched &&
                  b_.decide(b_.le(b_.product(described.base->shape), b_.integer(kLargestMergedInput))),
              "it writes to a large input on one path");
    }
  }
}

void Merge::absorb_container(Pattern& pattern, const Operand& container, const Edge& edge) {
  constexpr int kDeepest = 16;
  const Operand& sample = *pattern.sample;
  require(container.max_length == sample.max_length, kDiffers);
  pattern.cells.resize(edge_count_, -1);
  pattern.cells.push_back(container.cell);
  pattern.is_copied |= container.cell != sample.cell || !first_.cells.contains(container.cell);
  pattern.content.resize(1);
  if (!edge.state.cells.contains(container.cell) || depth_ == kDeepest) {
    pattern.unreadable = true;
    return;
  }
  ++depth_;
  absorb_cell(container.cell, std::min(container.cell, sample.cell), pattern.content[0], edge);
  --depth_;
}

/// `grown` is the cell to stack, should the contents differ.
void Merge::absorb_cell(int cell, int grown, Pattern& pattern, const Edge& edge) {
  const Operand& content = edge.state.cells.at(cell);
  if (pattern.sample && tracer_.is_whole && !have_one_form(*pattern.sample, content))
    throw ListGrows(grown, {*pattern.sample, content});
  absorb(pattern, content, edge);
}

void Merge::absorb(Pattern& pattern, const Operand& operand, const Edge& edge) {
  if (operand.opaque == kUndefined) return;
  if (!tracer_.is_whole) return absorb_value(pattern, operand, edge);
  pattern.has_none |= operand.kind == Kind::None;
  pattern.has_maybe_none |= operand.opaque == kMaybeNone;
  if (operand.opaque == kMaybeNone) {
    absorb_tensor_or_number(pattern, operand.items[1], edge);
  } else if (operand.kind != Kind::None) {
    absorb_tensor_or_number(pattern, operand, edge);
  }
  if (!pattern.has_none || !pattern.sample) return;
  require(is_lenient_ || pattern.has_maybe_none, kDiffers);
  make_vary(pattern);
}

void Merge::absorb_tensor_or_number(Pattern& pattern, const Operand& operand, const Edge& edge) {
  const bool is_both = operand.opaque == kMaybeNumber;
  pattern.has_maybe_number |= is_both;
  for (const Operand& part : is_both ? std::span(operand.items).subspan(1) : std::span(&operand, 1)) {
    if (part.tensor && pattern.sample && pattern.sample->number != nullptr) {
      pattern.numbers.push_back({.sample = std::exchange(pattern.sample, std::nullopt),
                                 .maybe_int = std::exchange(pattern.maybe_int, false)});
    }
    const bool is_aside = part.number != nullptr && pattern.sample && pattern.sample->tensor;
    if (is_aside) pattern.numbers.resize(1);
    absorb_value(is_aside ? pattern.numbers[0] : pattern, part, edge);
  }
  if (pattern.numbers.empty()) return;
  require(is_lenient_ || pattern.has_maybe_number, kDiffers);
  make_vary(pattern);
  make_vary(pattern.numbers[0]);
}

/// What is there on only some edges needs a parameter, though it is the same on those.
void Merge::make_vary(Pattern& pattern) {
  if (!pattern.sample) return;
  for (Pattern& item : pattern.items) make_vary(item);
  pattern.is_copied |= pattern.sample->cell >= 0;
  for (Pattern& content : pattern.content) make_vary(content);
  if (pattern.sample->number == nullptr && !pattern.sample->tensor) return;
  if (!std::exchange(pattern.varies, true) && pattern.sample->tensor)
    absorb_strides(pattern, pattern.sample->tensor);
}

void Merge::absorb_value(Pattern& pattern, const Operand& operand, const Edge& edge) {
  if (!pattern.sample) {
    pattern.sample = operand;
    pattern.items.resize(has_items(operand) ? operand.items.size() : 0);
    // What a turn makes is not there when the loop begins.
    pattern.varies = is_loop_ && edge_count_ > 0;
  }
  const Operand& sample = *pattern.sample;
  if (operand.number != nullptr && sample.number != nullptr) return absorb_number(pattern, operand);
  if (operand.tensor && sample.tensor) return absorb_tensor(pattern, operand.tensor, edge);
  if (!is_loop_ && is_exception(operand) && is_exception(sample) && operand != sample) {
    // A `finally` only raises it again.
    pattern.sample = Operand{.kind = Kind::Object, .opaque = kSomeException};
    return;
  }
  require(operand.kind == sample.kind && operand.type == sample.type, kDiffers);
  if (tracer_.is_whole && operand.cell >= 0 && sample.cell >= 0)
    return absorb_container(pattern, operand, edge);
  pattern.varies |= operand != sample;
  if (has_items(operand) && has_items(sample)) {
    require(operand.items.size() == sample.items.size() && operand.text == sample.text,
            "a list or tuple differs in length between paths");
    for (size_t i = 0; i < operand.items.size(); ++i) absorb(pattern.items[i], operand.items[i], edge);
  } else if (operand.is(Kind::List | Kind::Function) || operand.opaque != nullptr ||
             sample.opaque != nullptr || operand.cell >= 0 || sample.cell >= 0) {
    require(!pattern.varies && (operand.input >= 0 || operand.items.empty()),
            "a variable holds different objects on different paths");
  } else {
    require(operand.text == sample.text, kDiffers);
  }
}

void Merge::absorb_number(Pattern& pattern, const Operand& operand) {
  const Operand& sample = *pattern.sample;
  pattern.varies |= operand.number != sample.number || !b_.visible(operand.number);
  pattern.maybe_int |= operand.maybe_int;
  if (operand.kind == sample.kind && !pattern.maybe_int) return;
  for (const Operand* each : {&operand, &sample}) {
    const bool is_small_int = each->kind == Kind::Int && each->number->is_constant() &&
                              each->number->hint == static_cast<int32_t>(each->number->hint);
    require(each->kind == Kind::Float || (is_small_int && (!is_loop_ || is_lenient_)), kDiffers);
  }
  pattern.maybe_int = true;
}

bool Merge::is_visible(const Tensor& tensor) const {
  bool visible = b_.visible(tensor.offset);
  const auto see = [&](const Node* extent) { visible &= b_.visible(extent); };
  if (tracer_.is_whole) std::ranges::for_each(tracer_.storages[tensor.storage].base->shape, see);
  for (const Step& step : tensor.steps) {
    std::ranges::for_each(step.shape, see);
    if (step.map) for_each_extent(*step.map, see);
  }
  return visible;
}

void Merge::absorb_tensor(Pattern& pattern, const TensorRef& tensor, const Edge& edge) {
  const TensorRef& sample = pattern.sample->tensor;
  pattern.history.resize(edge_count_);
  pattern.history.push_back(tensor);
  pattern.varies |= tensor != sample || !is_visible(*tensor);
  const Node* value = edge.reads.at(tensor.get());
  pattern.unreadable |= value == nullptr || (value->batches != 0 && !edge.stacks.contains(value));
  if (value != nullptr) pattern.cargo.absorb(value);
  for (int root : tracer_.storages[tensor->storage].roots) {
    // The storages that a turn makes are new in each.
    if (root < storage_count_ || tracer_.storages[root].input >= 0) pattern.roots.insert(root);
  }
  pattern.has_history |= edge.with_history.contains(tensor.get());
  // No derivative goes through a row.
  pattern.loses_history |= pattern.cargo.is_row ? pattern.has_history
                                                : edge.with_history.contains(tensor.get()) &&
                                                      (value == nullptr || !value->is_tracked());
  pattern.is_stand_in |= tracer_.storages[tensor->storage].is_stand_in;
  require(tensor->element == sample->element && tensor->rank() == sample->rank(), kDiffers);
  if (tracer_.is_whole) on_edge_.emplace_back(&pattern, tensor->storage);
  if (pattern.varies || tracer_.is_whole) absorb_sizes(pattern, *tensor, edge);
  if (!pattern.varies) return;
  require(!pattern.has_history || !first_.grad_enabled || tracer_.is_whole,
          "a tensor that requires grad differs between paths");
  absorb_strides(pattern, tensor);
}

void Merge::absorb_sizes(Pattern& pattern, const Tensor& tensor, const Edge& edge) {
  const Shape& sample = pattern.sample->tensor->shape;
  if (tracer_.is_whole) pattern.sizes.resize(tensor.rank());
  for (int d = 0; d < tensor.rank(); ++d) {
    Node* size = size_on(edge, tensor, d);
    if (!tracer_.is_whole) {
      require(size->invariant && sample[d]->invariant && b_.decide(b_.eq(size, sample[d])), kDiffers);
      continue;
    }
    MergedSize& merged = pattern.sizes[d];
    const bool has_varied = merged.varies();
    if (!merged.absorb(b_, edge_count_, size, is_lenient_) || has_varied || is_lenient_) continue;
    // Sizes that are each known are better kept so, by a variant of the method for each.
    const auto is_computed = [&](const Node* one) { return !one->invariant && !tracer_.is_zero(one); };
    require(!is_loop_ && (is_computed(size) || is_computed(merged.first())), kDiffers);
  }
}

void Merge::absorb_strides(Pattern& pattern, const TensorRef& tensor) {
  const TensorRef& sample = pattern.sample->tensor;
  pattern.order = pointwise_order(b_, sample->shape, {&sample, 1});
  for (const TensorRef& each : {sample, tensor}) {
    if (!each->loose && has_dense_strides(b_, *each, pattern.order)) continue;
    pattern.loose = true;
    if (tracer_.is_whole) {
      pattern.is_stand_in |= may_overlap_itself(b_, each);
      continue;
    }
    require(!may_overlap_itself(b_, each) &&
                order_without_units(pointwise_order(b_, each->shape, {&each, 1}), each->shape) ==
                    order_without_units(pattern.order, each->shape),
            "a tensor's strides differ between paths");
  }
}

void Merge::for_each_pattern(const std::function<void(Pattern&)>& visit) {
  const std::function<void(Pattern&)> descend = [&](Pattern& pattern) {
    visit(pattern);
    std::ranges::for_each(pattern.items, descend);
    std::ranges::for_each(pattern.numbers, descend);
    if (pattern.is_copied) std::ranges::for_each(pattern.content, descend);
  };
  std::ranges::for_each(values_, descend);
  for (auto* patterns : {&cells_, &slots_, &gradients_})
    std::ranges::for_each(std::views::values(*patterns), descend);
}

void Merge::allow_growth(Node* turns) {
  for_each_pattern([&](Pattern& pattern) {
    for (MergedSize& size : pattern.sizes) size.allow_growth(tracer_, turns);
  });
}

std::vector<int64_t> Merge::summary() {
  std::vector<int64_t> summary = {std::ssize(touching_)};
  std::map<std::vector<TensorRef>, int64_t> histories;
  std::map<Nodes, int64_t> size_histories;
  std::vector<const MergedSize*> leaders;
  std::map<std::vector<int>, int64_t> cell_histories;
  for_each_pattern([&](const Pattern& pattern) {
    const int64_t twin =
        pattern.varies ? histories.try_emplace(pattern.history, std::ssize(histories)).first->second : -1;
    summary.insert(summary.end(), {pattern.sample.has_value(), pattern.varies, pattern.maybe_int,
                                   pattern.has_none, pattern.is_copied, pattern.loose, pattern.unreadable,
                                   pattern.has_history, pattern.loses_history, pattern.cargo.is_row,
                                   pattern.is_stand_in, std::ssize(pattern.roots), twin});
    if (pattern.is_copied) {
      summary.push_back(cell_histories.try_emplace(pattern.cells, std::ssize(cell_histories)).first->second);
      summary.push_back(std::ranges::count_if(std::views::keys(first_.cells), [&](int cell) {
        return std::ranges::count(pattern.cells, cell) > 0;
      }));
    }
    for (const MergedSize& size : pattern.sizes) {
      if (!size.varies()) continue;
      summary.insert(summary.end(),
                     {&size - pattern.sizes.data(), size.limit()->id,
                      size_histories.try_emplace(size.history(), std::ssize(size_histories)).first->second});
      const auto leader = std::ranges::find_if(
          leaders, [&](const MergedSize* one) { return size.lead_over(*one).has_value(); });
      summary.insert(summary.end(), {size.least(), leader - leaders.begin()});
      if (leader == leaders.end()) leaders.push_back(&size);
    }
  });
  for (const auto& [storage, stored] : contents_)
    summary.insert(summary.end(), {storage, stored.varies, stored.unreadable, stored.cargo.is_tracked});
  return summary;
}

Node* Merge::add_parameter(Element element, Shape shape, Provider provider) {
  providers_.push_back(std::move(provider));
  return owner_->as<payload::Control>().receivers.emplace_back(b_.make({.prim = Prim::Parameter,
                                                                        .element = element,
                                                                        .shape = std::move(shape),
                                                                        .payload = payload::Target{owner_}}));
}

Node* Merge::add_elements(Element element, Shape shape, Cargo cargo, const Provider& provider) {
  if (cargo.is_row) {
    OpenBatches batches(tracer_);
    return batches.row_of(
        add_parameter(element, batches.stacked_shape(std::move(shape)), [=, this](const Edge& edge) {
          const auto stacked = edge.stacks.find(provider(edge));
          return stacked != edge.stacks.end() ? stacked->second : b_.constant(element, 0);
        }));
  }
  if (!cargo.is_tracked)
    return add_parameter(element, std::move(shape),
                         [=](const Edge& edge) { return plain_of(provider(edge)); });
  if (!junction_) junction_.emplace(b_, owner_);
  return junction_->follow(add_parameter(element, std::move(shape), provider));
}

void Merge::close() {
  if (junction_) junction_->close();
}

std::vector<Operand> Merge::enter(Node* owner) {
  owner_ = owner;
  junction_.reset();
  std::set<int> lost;
  providers_.clear();
  merged_tensors_.clear();
  merged_storages_.clear();
  size_parameters_.clear();
  copies_.clear();
  for_each_pattern([&](const Pattern& pattern) {
    for (const int cell : pattern.is_copied ? pattern.cells : std::vector<int>()) lost.insert(cell);
  });
  State& state =
      tracer_.state = {.clock = first_.clock, .grad_enabled = first_.grad_enabled, .levels = first_.levels};
  state.switches = first_.switches;
  tracer_.reads.clear();
  if (clock_varies_)
    state.clock = add_parameter(Element::Int64, {}, [](const Edge& edge) { return edge.state.clock; });

  for (const auto& [id, stored] : contents_) {
    const auto content_in = [this, storage = id](const Edge& edge) {
      return tracer_.content_of(storage, edge.state);
    };
    const Tensor& base = *tracer_.storages[id].base;
    Content& content = state.contents[id] = tracer_.content_of(id, first_);
    if (stored.unreadable) {
      content = {};
      continue;
    }
    if (stored.varies)
      content.value = add_elements(base.element, base.shape, stored.cargo,
                                   [=](const Edge& edge) { return content_in(edge).value; });
    if (stored.origin_varies)
      content.origin =
          add_parameter(Element::Int64, {}, [=](const Edge& edge) { return content_in(edge).origin; });
  }
  const int first_merged = static_cast<int>(tracer_.storages.size());
  for (auto& [id, pattern] : cells_) {
    if (lost.contains(id)) continue;
    state.cells[id] = enter(pattern, [cell = id](const Edge& edge) { return &edge.state.cells.at(cell); });
  }
  for (auto& [id, pattern] : gradients_) {
    state.gradients[id] =
        enter(pattern, [storage = id](const Edge& edge) { return &gradient_in(edge, storage); });
  }
  for (auto& [id, pattern] : slots_) {
    state.stored_slots[id] =
        enter(pattern, [slot = id](const Edge& edge) { return &edge.state.stored_slots.at(slot); });
  }
  std::vector<Operand> values;
  for (size_t i = 0; i < values_.size(); ++i)
    values.push_back(enter(values_[i], [i](const Edge& edge) { return &edge.values[i]; }));
  // Two of a loop's variables may be given one tensor that a turn has made.
  for (size_t id = first_merged; is_loop_ && id < tracer_.storages.size(); ++id)
    tracer_.storages[id].roots.insert(first_merged);
  if (tracer_.is_whole) keep_apart();
  return values;
}

/// Buffers that take turns have all the same roots, and yet are never one.
void Merge::keep_apart() {
  for (const auto& [one, its] : merged_storages_) {
    for (const auto& [other, others] : merged_storages_) {
      if (one != other && !touching_.contains({one, other})) tracer_.storages[its].apart.insert(others);
    }
  }
}

Operand Merge::enter(Pattern& pattern, const Finder& find) {
  if (!pattern.sample) return pattern.has_none ? Operand() : Operand{.opaque = kUndefined};
  if (!pattern.has_none) return enter_tensor_or_number(pattern, find);
  Node* is_there = add_parameter(Element::Bool, {}, [=, this](const Edge& edge) {
    const Operand* operand = find(edge);
    if (operand != nullptr && operand->opaque == kMaybeNone) return operand->items[0].number;
    return b_.boolean(operand != nullptr && operand->kind != Kind::None);
  });
  const Operand value = enter_tensor_or_number(pattern, [=](const Edge& edge) -> const Operand* {
    const Operand* operand = find(edge);
    if (operand == nullptr || operand->kind != Kind::None) return operand;
    return operand->opaque == kMaybeNone ? &operand->items[1] : nullptr;
  });
  return {.items = {Operand::of(is_there), value, {}}, .opaque = kMaybeNone};
}

Operand Merge::enter_tensor_or_number(Pattern& pattern, const Finder& find) {
  if (pattern.numbers.empty()) return enter_value(pattern, find);
  const auto part = [=](bool is_tensor) -> Finder {
    return [=](const Edge& edge) -> const Operand* {
      const Operand* operand = find(edge);
      if (operand != nullptr && operand->opaque == kMaybeNumber) return &operand->items[is_tensor ? 1 : 2];
      return operand != nullptr && (operand->tensor != nullptr) == is_tensor ? operand : nullptr;
    };
  };
  Node* is_tensor = add_parameter(Element::Bool, {}, [=, this](const Edge& edge) {
    const Operand* operand = find(edge);
    if (operand != nullptr && operand->opaque == kMaybeNumber) return operand->items[0].number;
    return b_.boolean(operand != nullptr && operand->tensor);
  });
  return {.kind = Kind::Tensor,
          .items = {Operand::of(is_tensor), enter_value(pattern, part(true)),
                    enter_value(pattern.numbers[0], part(false))},
          .opaque = kMaybeNumber};
}

int Merge::enter_copy(Pattern& pattern, const Finder& find) {
  if (const auto twin = copies_.find(pattern.cells); twin != copies_.end()) return twin->second;
  for (const std::vector<int>& others : std::views::keys(copies_)) {
    for (size_t i = 0; i < std::min(others.size(), pattern.cells.size()); ++i)
      require(others[i] != pattern.cells[i] || others[i] < 0,
              "two variables hold one container on some paths only");
  }
  // No cell has this number, so that any use is refused.
  if (pattern.unreadable) return INT32_MAX;
  const int cell = copies_[pattern.cells] = tracer_.make_cell({});
  const Operand content = enter(pattern.content[0], [=](const Edge& edge) {
    const Operand* container = find(edge);
    return container != nullptr && container->cell >= 0 ? &edge.state.cells.at(container->cell) : nullptr;
  });
  tracer_.state.cells[cell] = content;
  return cell;
}

Operand Merge::enter_value(Pattern& pattern, const Finder& find) {
  Operand merged = *pattern.sample;
  if (merged.tensor && pattern.varies) return enter_tensor(pattern, find);
  if (pattern.varies || pattern.is_copied) merged.input = -1;
  if (pattern.is_copied) merged.cell = enter_copy(pattern, find);
  for (size_t i = 0; i < pattern.items.size(); ++i) {
    merged.items[i] = enter(pattern.items[i], [=](const Edge& edge) {
      const Operand* whole = find(edge);
      return whole != nullptr && whole->opaque != kUndefined ? &whole->items[i] : nullptr;
    });
  }
  if (merged.number == nullptr || !pattern.varies) return merged;
  const Element element = pattern.maybe_int ? Element::Float64 : merged.number->element;
  merged = Operand::of(add_parameter(element, {}, [=, this](const Edge& edge) {
    const Operand* operand = find(edge);
    return operand != nullptr && operand->number != nullptr ? b_.cast(operand->number, element)
                                                            : b_.constant(element, 0);
  }));
  merged.maybe_int = pattern.maybe_int;
  return merged;
}

Node* Merge::enter_size(MergedSize& size, Provider provider) {
  if (!size.varies()) return size.first();
  for (const SizeParameter& twin : size_parameters_) {
    if (twin.size->history() == size.history() && twin.size->limit() == size.limit())
      return size.parameter = twin.size->parameter;
  }
  size.parameter = add_parameter(Element::Int64, {}, provider);
  size.parameter->limit = size.limit();
  size.parameter->least = size.least();
  // Sizes that keep in step, as those of a cache and of its mask do, can then be compared.
  for (const SizeParameter& other : size_parameters_) {
    const std::optional<int64_t> lead = size.lead_over(*other.size);
    if (!lead) continue;
    size.parameter->polynomial = other.size->parameter->polynomial + *lead;
    break;
  }
  size_parameters_.push_back({&size, std::move(provider)});
  return size.parameter;
}

Operand Merge::enter_tensor(Pattern& pattern, const Finder& find) {
  if (const auto twin = merged_tensors_.find(pattern.history); twin != merged_tensors_.end()) {
    for (size_t d = 0; d < pattern.sizes.size(); ++d) {
      if (pattern.sizes[d].varies()) pattern.sizes[d].parameter = twin->second.tensor->shape[d];
    }
    return twin->second;
  }
  const Tensor& sample = *pattern.sample->tensor;
  const auto tensor_in = [=](const Edge& edge) {
    return find(edge) != nullptr ? find(edge)->tensor : nullptr;
  };
  Shape shape = sample.shape;
  for (int d = 0; d < std::ssize(pattern.sizes); ++d) {
    shape[d] = enter_size(pattern.sizes[d], [=, this](const Edge& edge) {
      return tensor_in(edge) ? size_on(edge, *tensor_in(edge), d) : b_.integer(0);
    });
  }
  // Where it is undefined or unreadable, a scalar stands in for it.
  Node* value = add_elements(sample.element, shape, pattern.unreadable ? Cargo() : pattern.cargo,
                             [=, this, &pattern, element = sample.element](const Edge& edge) {
                               Node* read = tensor_in(edge) ? edge.reads.at(tensor_in(edge).get()) : nullptr;
                               return read != nullptr && !pattern.unreadable ? read : b_.constant(element, 0);
                             });
  Node* origin = add_parameter(Element::Int64, {}, [=, this, order = pattern.order](const Edge& edge) {
    const TensorRef tensor = tensor_in(edge);
    Node* known = tensor && has_dense_strides(b_, *tensor, order)
                      ? tracer_.content_of(tensor->storage, edge.state).origin
                      : nullptr;
    return known != nullptr ? known : b_.integer(-1);
  });
  auto tensor = std::make_shared<Tensor>(*tracer_.make(value, pattern.order));
  tensor->loose = pattern.loose;
  Storage& storage = tracer_.storages[tensor->storage];
  storage.base = tensor;
  storage.is_merged = true;
  storage.is_stand_in = pattern.is_stand_in;
  merged_storages_.emplace_back(&pattern, tensor->storage);
  storage.lost_history = pattern.loses_history;
  storage.roots.insert(pattern.roots.begin(), pattern.roots.end());
  tracer_.state.contents[tensor->storage] = {pattern.unreadable ? nullptr : value, origin};
  return merged_tensors_[pattern.history] = Operand::of(tensor);
}

Nodes Merge::operands(const Edge& edge) const {
  Nodes operands;
  for (const Provider& provider : providers_) operands.push_back(provider(edge));
  return operands;
}

void Merge::check_room(const Edge& edge) const {
  for (const auto& [size, provider] : size_parameters_) {
    if (!size->grows()) continue;
    const int site = size->capacity() != nullptr ? tracer_.capacity_sites.at(size->capacity()) : b_.site;
    Node* fits = b_.append(
        b_.make({.prim = Prim::Le, .element = Element::Bool, .operands = {provider(edge), size->limit()}}),
        edge.body);
    b_.append(b_.make({.prim = Prim::Check,
                       .element = Element::Bool,
                       .operands = {fits},
                       .payload = payload::Failure{Status::OutOfMemory, site}}),
              edge.body);
  }
}

std::map<Node*, Node*> Merge::sizes_after(Node* turns, const Edge& entry,
                                          std::span<const Edge> repeats) const {
  std::map<Node*, Node*> sizes;
  for (const auto& [size, provider] : size_parameters_) {
    Node* start = tracer_.is_zero(provider(entry)) ? b_.integer(0) : provider(entry);
    std::set<Node*> steps;
    for (const Edge& edge : repeats)
      steps.insert(invariant_of(b_, provider(edge)->polynomial - size->parameter->polynomial));
    if (!start->invariant || steps.size() != 1 || steps.contains(nullptr)) continue;
    Node* total = b_.add(start, b_.mul(*steps.begin(), turns));
    if (b_.decide(b_.le(b_.integer(0), total))) sizes[size->parameter] = tracer_.settle(total);
  }
  return sizes;
}

}  // namespace rushlight::lowering
