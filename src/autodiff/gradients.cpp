#include "autodiff/gradients.h"

#include <ranges>
#include <unordered_set>

#include "autodiff/batching.h"
#include "autodiff/matrices.h"
#include "autodiff/slim.h"
#include "autodiff/unit_vectors.h"

namespace rushlight::autodiff {
namespace {

using Part = primitives::Summary::Part;

/// Once a program has so many nodes, its further columns are taken from one sweep for them all.
constexpr size_t kManyNodes = 1 << 15;

Nodes outputs_of(const Seeds& cotangents) {
  const auto outputs = std::views::keys(cotangents);
  return {outputs.begin(), outputs.end()};
}

/// Whether these depend on `source` in no other way than through `gate`.
bool is_only_through(const Node* source, const Node* gate, Nodes pending) {
  std::unordered_set<const Node*> seen = {gate};
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!node->is_tracked() || node->id < source->id || !seen.insert(node).second) continue;
    if (node == source) return false;
    pending.insert(pending.end(), node->operands.begin(), node->operands.end());
  }
  return true;
}

/// Equal for objectives with the same formula, though each turn of a loop makes their Tracks anew.
std::vector<int> key_of(const Objective& objective, const Node* source) {
  std::vector<int> key = {source->id};
  std::unordered_map<const Node*, int> numbers = {{objective.variable, -1}};
  const auto add = [&](const Node* node) {
    key.push_back(numbers.contains(node) ? numbers[node] : node->id);
  };
  for (const Node* node : between({objective.variable}, outputs_of(objective.cotangents))) {
    if (!numbers.emplace(node, -1 - static_cast<int>(numbers.size())).second) continue;
    key.insert(key.end(),
               {static_cast<int>(node->prim), node->plain->id, static_cast<int>(node->operands.size())});
    std::ranges::for_each(node->operands, add);
    for_each_extent(*node, add);
  }
  for (const auto& [output, cotangent] : objective.cotangents) {
    add(output);
    add(cotangent);
  }
  return key;
}

}  // namespace

void Gradients::note(const Node* gradient, Objective objective) {
  if (gradient != nullptr && gradient->is_tracked())
    objectives_.insert_or_assign(gradient, std::move(objective));
}

const Objective* Gradients::objective_of(const Node* gradient) const {
  const auto found = objectives_.find(gradient);
  return found != objectives_.end() ? &found->second : nullptr;
}

std::optional<Gradients::Field> Gradients::field_of(Node* gradient, Node* variable) const {
  const Objective* objective = objective_of(gradient);
  if (objective == nullptr || !std::ranges::all_of(variable->shape, &Node::invariant)) return std::nullopt;
  // An inner transform has a variable of its own for the outer one's.
  const Node* own = objective->variable;
  while (own != variable && own->prim == Prim::Track && own->operands.size() == 1) own = own->operands[0];
  const auto cotangents = std::views::values(objective->cotangents);
  const Nodes outputs = outputs_of(objective->cotangents);
  const auto is_visible = [&](const Node* node) { return b_.visible(node); };
  if (own != variable || !std::ranges::all_of(outputs, is_visible) ||
      !is_only_through(variable, objective->variable, outputs) ||
      !between({variable}, {cotangents.begin(), cotangents.end()}).empty() ||
      std::ranges::any_of(between({variable}, outputs), custom_of))
    return std::nullopt;
  return Field{gradient, variable, *objective};
}

Node* Gradients::jacobian(Node* output, Node* variable, bool keeps_graph, int batch) {
  Node* whole = autodiff::jacobian(b_, output, {variable}, keeps_graph, batch)[0];
  const std::optional<Field> field = whole != nullptr ? field_of(output, variable) : std::nullopt;
  return field ? with_summaries(b_, whole, field->objective, keeps_graph, batch) : whole;
}

Node* Gradients::pull_back(const Seeds& cotangents, Node* variable, bool keeps_graph, int batch) {
  const auto sweep = [&] { return autodiff::pull_back(b_, cotangents, {variable}, keeps_graph)[0]; };
  if (objectives_.empty()) return sweep();
  const Nodes outputs = outputs_of(cotangents);
  const Nodes path = between({variable}, outputs);
  const auto last =
      std::find_if(path.rbegin(), path.rend(), [&](const Node* node) { return objective_of(node); });
  const std::optional<Field> field = last != path.rend() ? field_of(*last, variable) : std::nullopt;
  if (!field || !is_only_through(variable, field->gradient, outputs) || std::ranges::any_of(path, custom_of))
    return sweep();
  Node* vector = autodiff::pull_back(b_, cotangents, {field->gradient}, keeps_graph)[0];
  return product(*field, vector, {.keeps_graph = keeps_graph, .batch = batch}, sweep);
}

Node* Gradients::push_forward(Node* variable, Node* tangent, Node* output, int batch) {
  const auto sweep = [&] { return autodiff::push_forward(b_, {{variable, tangent}}, output); };
  std::optional<Field> field = field_of(output, variable);
  if (!field) return sweep();
  field->is_temporary = true;
  return product(*field, tangent, {.keeps_graph = true, .batch = batch}, sweep);
}

Node* Gradients::product(const Field& field, Node* vector, SecondOrder options,
                         const std::function<Node*()>& sweep) {
  if (vector == nullptr || vector->rank() != field.variable->rank()) return sweep();
  if (const auto place = place_of_unit(b_, vector)) {
    options.rows = vector->rank() - static_cast<int>(place->size());
    return column(field, vector, *place, options, sweep);
  }
  Node* result = sweep();
  if (result == nullptr || vector->prim != Prim::Row) return result;
  const int number = vector->as<payload::Row>().batch;
  const Node* basis = vector->operands[0];
  if (field.gradient->batches >> number != 0 || !is_basis(b_, basis)) return result;
  Batch directions(b_, number, basis->shape[0]);
  return directions.row(
      with_summaries(b_, directions.stack(result), field.objective, options.keeps_graph, options.batch));
}

Node* Gradients::column(const Field& field, Node* unit, const std::vector<int64_t>& place,
                        const SecondOrder& options, const std::function<Node*()>& sweep) {
  const Shape& shape = field.variable->shape;
  const Shape coordinates(shape.begin() + options.rows, shape.end());
  if (std::ranges::all_of(coordinates, is_one)) {
    // Each row has one coordinate, so the entry is all of the column.
    Node* whole = sweep();
    Node* entry = whole != nullptr ? curvature(b_, field.objective, unit, options) : nullptr;
    return entry != nullptr ? in_place_of(b_, b_.reshape(entry, shape), whole) : whole;
  }
  std::vector<int> key =
      key_of(field.objective, field.is_temporary ? field.variable->operands[0] : field.variable);
  key.insert(key.end(), {options.rows, options.keeps_graph});
  Node* total = shared(key, [&] { return laplacian(b_, field.objective, options); });
  if (total == nullptr) return sweep();
  ++columns_;
  Node* count = b_.product(coordinates);
  Node* number = b_.integer(0);
  primitives::IndexMap to_entry = b_.identity_map(options.rows);
  for (size_t d = 0; d < place.size(); ++d) {
    number = b_.add(b_.mul(number, coordinates[d]), b_.integer(place[d]));
    to_entry.push_back({b_.integer(place[d]), Nodes(options.rows, b_.integer(0))});
  }

  Node* whole = nullptr;
  Node* entry = nullptr;
  if (b_.program().nodes.size() < kManyNodes) {
    if ((whole = sweep()) == nullptr) return nullptr;
    if ((entry = curvature(b_, field.objective, unit, options)) == nullptr) return whole;
  } else {
    key.push_back(0);
    Node* columns = shared(key, [&] { return columns_of(b_, field.gradient, field.variable, options); });
    if (columns == nullptr) return sweep();
    whole = b_.reshape(b_.slice(columns, 0, number, b_.integer(1)), shape);
    entry = b_.view(whole, total->shape, to_entry);
  }
  entry = b_.summarize(in_place_of(b_, entry, whole), {Part::Total, total, {number->hint, count->id}});
  return b_.summarize(whole, {Part::Entry, entry, place});
}

Node* Gradients::shared(std::vector<int> key, const std::function<Node*()>& make) {
  const auto [known, is_new] = shared_.try_emplace(std::move(key));
  if (is_new || (known->second != nullptr && !b_.visible(known->second))) known->second = make();
  return known->second;
}

}  // namespace rushlight::autodiff
