#include "lowering/tracing/tracer.h"

namespace rushlight::lowering {
namespace {

/// Writes to an input go to a copy until the region ends. These bound the time spent on copying.
constexpr int64_t kLargestCopiedInput = 1 << 12;
constexpr int64_t kLargestInputCopiedForLoop = 1 << 18;

constexpr const char* kUnknownHistory = "a tensor requires grad, and its history cannot be followed";

constexpr const char* kOlderData =
    "it uses a view from before a tensor was given other `data`, or came to require grad";

constexpr const char* kEmpty = "a tensor is empty";

bool is_tracked_read(const std::pair<int, Node*>& read) { return read.second->is_tracked(); }

}  // namespace

Operand Operand::of(Builder& b, const ir::Literal& literal) {
  if (literal.kind == Kind::Float) return of(b.real(literal.real));
  if (literal.kind == Kind::Int) return of(b.integer(literal.integer));
  if (literal.kind == Kind::Bool) return of(b.boolean(literal.integer != 0));
  if (literal.kind == Kind::Complex)
    return {.kind = Kind::Complex, .items = {of(b.real(literal.real)), of(b.real(literal.imaginary))}};
  Operand operand = of(literal.kind, literal.text);
  for (const ir::Literal& item : literal.items) operand.items.push_back(of(b, item));
  return operand;
}

Tracer::Tracer(Program& program) : builder(program) { state.clock = builder.integer(1); }

TensorRef Tracer::add_input(Node* input, int place, bool requires_grad) {
  const int id = static_cast<int>(storages.size());
  Tensor tensor{.storage = id,
                .element = input->element,
                .shape = input->shape,
                .strides = strides_of(*input),
                .offset = builder.integer(0),
                .is_base = true};
  storages.push_back({std::make_shared<Tensor>(std::move(tensor)), input, place, requires_grad, {id}});
  if (requires_grad) storages.back().leaf = builder.track(input);
  return storages.back().base;
}

TensorRef Tracer::make(Node* value, const Order& order) {
  return make_strided(
      value, dense_strides(builder, value->shape, order.empty() ? row_major_order(value->rank()) : order));
}

TensorRef Tracer::make_strided(Node* value, Nodes strides) {
  require(value->rank() <= kHighestRank, "a tensor has more than 8 dimensions");
  const int id = static_cast<int>(storages.size());
  Tensor tensor{.storage = id,
                .element = value->element,
                .shape = value->shape,
                .strides = std::move(strides),
                .offset = builder.integer(0),
                .is_base = true};
  storages.push_back({.base = std::make_shared<Tensor>(std::move(tensor)), .roots = {id}});
  state.contents[id] = {record(value), builder.add(state.clock, builder.integer(id))};
  return storages.back().base;
}

TensorRef Tracer::make_stand_in(Node* value, std::span<const TensorRef> sources) {
  const TensorRef made = make(value);
  Storage& storage = storages[made->storage];
  storage.is_stand_in = true;
  for (const TensorRef& source : sources)
    storage.roots.insert(storages[source->storage].roots.begin(), storages[source->storage].roots.end());
  return made;
}

int Tracer::make_cell(Operand content) {
  state.cells[cell_count_] = std::move(content);
  return cell_count_++;
}

TensorRef Tracer::view(const TensorRef& tensor, Shape shape, const IndexMap& map) {
  require(shape.size() <= kHighestRank, "a tensor has more than 8 dimensions");
  const int rank = static_cast<int>(shape.size());
  auto made = std::make_shared<Tensor>(*tensor);
  made->unrecorded = requires_grad(*tensor) && (tensor->unrecorded || !records(*tensor));
  IndexRow memory = builder.compose({{tensor->offset, tensor->strides}}, map, rank)[0];
  made->offset = memory.offset;
  made->strides = std::move(memory.steps);
  // A new dimension of size 1 gets the stride that `unsqueeze` gives it.
  for (int d = rank - 1; d >= 0; --d) {
    const auto ignores = [&](const IndexRow& row) { return row.steps[d]->equals(0); };
    if (!shape[d]->equals(1) || !std::ranges::all_of(map, ignores)) continue;
    made->strides[d] =
        d + 1 < rank ? builder.mul(made->strides[d + 1], bound_of(shape[d + 1])) : builder.integer(1);
  }
  made->is_base = false;
  made->shape = shape;
  if (!made->steps.empty() && made->steps.back().map) {
    made->steps.back() = {std::move(shape), builder.compose(*made->steps.back().map, map, rank)};
  } else {
    made->steps.push_back({std::move(shape), map});
  }
  return made;
}

TensorRef Tracer::reshaped_view(const TensorRef& tensor, const Shape& shape) {
  const std::optional<IndexMap> map = builder.splitting_map(tensor->shape, shape);
  if (map) {
    Tensor made = *view(tensor, shape, *map);
    // The map says nothing of the strides of dimensions of size 1.
    if (!tensor->loose && std::ranges::all_of(shape, &Node::invariant) &&
        std::ranges::all_of(tensor->shape, &Node::invariant) &&
        std::ranges::any_of(shape, [](const Node* size) { return size->equals(1); })) {
      const Nodes strides = view_strides(builder, *tensor, shape).value_or(made.strides);
      for (size_t d = 0; d < shape.size(); ++d) {
        if (shape[d]->equals(1)) made.strides[d] = strides[d];
      }
    }
    return std::make_shared<Tensor>(std::move(made));
  }
  const bool varies =
      !std::ranges::all_of(shape, &Node::invariant) || !std::ranges::all_of(tensor->shape, &Node::invariant);
  if (is_whole && (varies || tensor->loose))
    return make_stand_in(builder.reshape(read(*tensor), shape), {&tensor, 1});
  require(!tensor->loose, "whether a reshape copies depends on the path taken");
  const std::optional<Nodes> strides = view_strides(builder, *tensor, shape);
  if (!strides) return nullptr;
  Tensor made = *alias(tensor);
  made.shape = shape;
  made.strides = *strides;
  made.steps.push_back({shape, std::nullopt});
  return std::make_shared<Tensor>(std::move(made));
}

Content Tracer::content_of(int storage, const State& in) const {
  const auto found = in.contents.find(storage);
  return found != in.contents.end() ? found->second : Content{.value = storages[storage].initial};
}

bool Tracer::is_here(const Operand& place) const {
  if (!place.is(Kind::Device | Kind::Str)) return false;
  if (place.text == device) return true;
  const bool names_type = is_current_device && place.text == device.substr(0, device.find(':'));
  needs_current_device |= names_type;
  return names_type;
}

bool Tracer::may_alias(int a, int b) const {
  return !storages[a].apart.contains(b) &&
         std::ranges::any_of(storages[a].roots, [&](int root) { return storages[b].roots.contains(root); });
}

bool Tracer::is_inside(Level::Transform transform) const {
  return std::ranges::count(state.levels, transform, &Level::transform) > 0;
}

bool Tracer::is_local(const Tensor& tensor) const {
  return state.levels.empty() || std::ranges::all_of(storages[tensor.storage].roots, [&](int root) {
           return storages[root].input < 0 && root >= state.levels.back().first_storage;
         });
}

bool Tracer::records(const Tensor& tensor) const {
  return !tensor.detached && (state.grad_enabled || is_inside(Level::Transform::Jvp));
}

bool Tracer::requires_grad(const Tensor& tensor) const {
  const Storage& storage = storages[tensor.storage];
  const Node* value = content_of(tensor.storage, state).value;
  return !tensor.detached &&
         (storage.requires_grad || storage.lost_history || (value != nullptr && value->is_tracked()));
}

Node* Tracer::record(Node* value) {
  Nodes sources;
  for (const auto& [storage, read] : reads) {
    if (read->is_tracked()) sources.push_back(read);
  }
  return sources.empty() || !is_float(value->element) ? value : builder.track(value, sources);
}

TensorRef Tracer::make_variable(const Tensor& tensor, Node* value) {
  const int id = static_cast<int>(storages.size());
  auto variable = std::make_shared<Tensor>(Tensor{.storage = id,
                                                  .element = tensor.element,
                                                  .shape = tensor.shape,
                                                  .strides = tensor.strides,
                                                  .offset = builder.integer(0),
                                                  .is_base = true,
                                                  .loose = tensor.loose});
  std::set<int> roots = storages[tensor.storage].roots;
  roots.insert(id);
  storages.push_back({.base = variable, .roots = std::move(roots), .is_variable = true});
  state.contents[id] = {value};
  return variable;
}

void Tracer::require_grad(const TensorRef& tensor) {
  require(state.levels.empty() || state.levels.back().transform == Level::Transform::Rows,
          "it changes requires_grad inside a transform");
  require(!tensor->unrecorded && !storages[tensor->storage].lost_history, kUnknownHistory);
  if (requires_grad(*tensor)) return;
  require(is_float(tensor->element), "only floats can require grad");
  Storage& storage = storages[tensor->storage];
  require(storage.input < 0 || !tensor->is_base, "it changes a tensor that is made outside the region");
  // Whatever holds this object sees the change, as in eager. A path that goes back to before it finds
  // no content for the new storage, and so is refused.
  if (storage.base == tensor) storage.base = std::make_shared<Tensor>(*tensor);
  const bool is_new = tensor->is_base && storage.roots.size() == 1 && !storage.is_merged;
  const TensorRef variable = make_variable(*tensor, builder.track(read(*tensor)));
  storages.back().is_new_leaf = is_new;
  const auto before =
      std::make_shared<Tensor>(std::exchange(*std::const_pointer_cast<Tensor>(tensor), *variable));
  if (!is_whole) return;
  changes.push_back({tensor, before, [=] { *std::const_pointer_cast<Tensor>(tensor) = *before; }});
  // Like an input's, its content is plain, so that it may change and still be this leaf.
  Node*& content = state.contents[variable->storage].value;
  storages.back().requires_grad = true;
  storages.back().leaf = std::exchange(content, content->plain);
}

Node* Tracer::follow(Node* value, std::span<const Step> steps) {
  for (const Step& step : steps)
    value = step.map ? builder.view(value, step.shape, *step.map) : builder.reshape(value, step.shape);
  return value;
}

Node* Tracer::try_read(const Tensor& tensor) {
  try {
    return read(tensor);
  } catch (const Unsupported&) {
    return nullptr;
  }
}

Node* Tracer::read(const Tensor& tensor) {
  require(!tensor.is_empty(), kEmpty);
  const Storage& storage = storages[tensor.storage];
  const Content content = content_of(tensor.storage, state);
  require(tensor.generation == storage.generation, kOlderData);
  require(content.value != nullptr, "a tensor may have been written through another name");
  require(!content.is_patched, "it reads a large tensor that the region has just written to");
  Node* value = plain_of(content.value);
  if (records(tensor) && requires_grad(tensor)) {
    require(may_record && !tensor.unrecorded && !storage.lost_history, kUnknownHistory);
    const bool has_changed = storage.leaf != nullptr && value != storage.leaf->plain;
    require(is_whole || !has_changed, kUnknownHistory);
    value = has_changed               ? builder.differentiate_as(value, storage.leaf)
            : storage.leaf != nullptr ? storage.leaf
                                      : content.value;
  }
  if (records(tensor) && !storage.requires_grad) storages[tensor.storage].was_seen_without_grad = true;
  reads.emplace_back(tensor.storage, value);
  return follow(value, tensor.steps);
}

Node* Tracer::replace(Node* whole, std::span<const Step> steps, Node* part) {
  if (steps.empty()) return part;
  const Step& step = steps.front();
  Node* inner = replace(steps.size() > 1 ? follow(whole, steps.first(1)) : nullptr, steps.subspan(1), part);
  return step.map ? builder.update(whole, inner, *step.map) : builder.reshape(inner, whole->shape);
}

void Tracer::write(const TensorRef& tensor, Node* value) {
  require(!tensor->is_empty(), kEmpty);
  const Storage& storage = storages[tensor->storage];
  const bool has_history = requires_grad(*storage.base);
  const bool is_recorded = records(*tensor) && (has_history || std::ranges::any_of(reads, is_tracked_read));
  const bool may_get_history = is_whole ? storage.leaf == nullptr : storage.input < 0 && !storage.is_variable;
  require(is_recorded ? may_get_history && !storage.lost_history && !tensor->unrecorded
                      : (is_whole || storage.input >= 0 || !has_history) && !value->is_tracked(),
          "it writes in place to a tensor that autograd follows");
  require(!storage.is_stand_in,
          "it writes in place to an item of a list that grows, or through a reshape that may be a copy");
  require(is_local(*tensor), "a transformed function writes to a tensor from outside it");
  require(!may_overlap_itself(builder, tensor) && !may_overlap_itself(builder, storage.base),
          "it writes to an expanded tensor");
  Content content = content_of(tensor->storage, state);
  require(tensor->generation == storage.generation, kOlderData);
  require(content.value != nullptr, "a tensor may have been written through another name");
  for (int root : storage.roots) {
    require(root == tensor->storage || storages[root].input < 0,
            "it writes to a tensor that may be an input or a new one");
  }
  // Each turn of a loop over rows has made a tensor of its own.
  const bool is_in_turn = !state.levels.empty() && state.levels.back().transform == Level::Transform::Rows;
  require(is_in_turn || (value->batches & ~content.value->batches) == 0,
          "it writes each row's value to one tensor");
  if (std::ranges::any_of(storage.roots, [&](int root) { return saved.contains(root); }))
    spoiled.emplace_back(content.value->id, static_cast<int>(builder.program().nodes.size()));
  storages[tensor->storage].has_counted_write = true;
  if (is_recorded) reads.emplace_back(tensor->storage, content.value);
  Node* before = content.value;
  content.value = replace(is_recorded ? before : plain_of(before), tensor->steps, value);
  if (is_recorded) content.value = record(content.value);
  // What autograd does not see leaves the tensor its place in the graph.
  if (!is_recorded && before->is_tracked()) content.value = builder.differentiate_as(content.value, before);
  if (storage.input >= 0 && content.value != value && !is_whole) {
    const int64_t limit = builder.in_loop() ? kLargestInputCopiedForLoop : kLargestCopiedInput;
    const bool is_large =
        builder.decide(builder.lt(builder.integer(limit), builder.product(storage.base->shape)));
    require(!is_large || (!builder.in_loop() && tensor->steps.size() == 1),
            "it writes to a part of a large input");
    content.is_patched = is_large;
  }
  for (auto& [other, its] : state.contents) {
    if (may_alias(other, tensor->storage)) its.value = nullptr;
  }
  state.contents[tensor->storage] = content;
  if (storage.input >= 0) ++input_changes;
}

void Tracer::forbid_partial_overlap(const Tensor& written, const Tensor& source) {
  if (!may_alias(written.storage, source.storage)) return;
  const bool same_storage = written.storage == source.storage;
  if (same_storage && written.steps == source.steps) return;
  const auto is_simple = [](const Tensor& tensor) { return tensor.steps.size() == 1 && tensor.steps[0].map; };
  require(same_storage && is_simple(written) && is_simple(source),
          "an operand may overlap the tensor that it is written to");
  const IndexMap& a = *written.steps[0].map;
  const IndexMap& b = *source.steps[0].map;
  const auto last_of = [&](const IndexRow& row, const Shape& shape) {
    Node* last = row.offset;
    for (size_t k = 0; k < shape.size(); ++k)
      last = builder.add(last, builder.mul(row.steps[k], builder.sub(shape[k], builder.integer(1))));
    return last;
  };
  Node* apart = builder.boolean(false);
  Node* identical = builder.boolean(written.shape == source.shape);
  for (size_t d = 0; d < a.size(); ++d) {
    apart = builder.either(apart, builder.lt(last_of(a[d], written.shape), b[d].offset));
    apart = builder.either(apart, builder.lt(last_of(b[d], source.shape), a[d].offset));
    identical = builder.both(
        identical, a[d].steps == b[d].steps ? builder.eq(a[d].offset, b[d].offset) : builder.boolean(false));
  }
  check(builder.either(apart, identical), Status::RarePath);
}

Node* Tracer::unify(Node* a, Node* b) {
  check(builder.eq(a, b), Status::BadSize);
  return b->is_constant() || (b->invariant && !a->invariant) ? b : a;
}

Shape Tracer::broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t d = 0; d < b.size(); ++d) {
    Node*& size = shape[a.size() - b.size() + d];
    if (!b[d]->equals(1)) size = size->equals(1) ? b[d] : unify(size, b[d]);
  }
  return shape;
}

Node* Tracer::stretch(Node* value, const Shape& shape) {
  require(value->shape.size() <= shape.size(), "the shapes do not fit");
  for (int d = 0; d < value->rank(); ++d) {
    if (!value->shape[d]->equals(1)) unify(value->shape[d], shape[shape.size() - value->rank() + d]);
  }
  return builder.broadcast(value, shape);
}

void Tracer::check(Node* condition, Status failure) {
  builder.check(predicate != nullptr ? builder.either(condition, builder.invert(predicate)) : condition,
                failure);
}

}  // namespace rushlight::lowering
