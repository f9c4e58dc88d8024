#include "rewrites/components/constants.h"

#include <cstring>
#include <numeric>

namespace rushlight::primitives::components {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 23;
constexpr int kDeepest = 12;

std::vector<int64_t> hints_of(const Nodes& scalars) {
  std::vector<int64_t> hints;
  for (const Node* scalar : scalars) hints.push_back(scalar->hint);
  return hints;
}

template <class Stored>
Stored stored_at(const std::string& memory, int64_t offset) {
  Stored value;
  std::memcpy(&value, memory.data() + offset * static_cast<int64_t>(sizeof value), sizeof value);
  return value;
}

Word element_at(const std::string& memory, int64_t offset, Element element) {
  if (element == Element::Float32) return to_word(stored_at<float>(memory, offset));
  if (element == Element::Int32) return stored_at<int32_t>(memory, offset);
  if (element == Element::Int16) return stored_at<int16_t>(memory, offset);
  if (element == Element::Int8) return stored_at<int8_t>(memory, offset);
  return info(element).bytes == 1 ? stored_at<uint8_t>(memory, offset) : stored_at<Word>(memory, offset);
}

/// Empty if it reaches outside its operand, as it may behind a check that fails.
std::vector<Word> viewed(const Node& view, const std::vector<Word>& elements) {
  const std::vector<int64_t> strides = row_major_strides(view.operands[0]->shape);
  int64_t first = 0;
  std::vector<int64_t> steps(view.rank());
  for (size_t d = 0; d < strides.size(); ++d) {
    first += strides[d] * map_of(view)[d].offset->hint;
    for (size_t k = 0; k < steps.size(); ++k) steps[k] += strides[d] * map_of(view)[d].steps[k]->hint;
  }
  std::vector<Word> made = offsets_of(first, hints_of(view.shape), steps);
  for (Word& place : made) {
    if (place < 0 || place >= std::ssize(elements)) return {};
    place = elements[place];
  }
  return made;
}

}  // namespace

std::vector<int64_t> row_major_strides(const Shape& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d]->hint;
  return strides;
}

std::vector<int64_t> offsets_of(int64_t first, std::span<const int64_t> counts,
                                std::span<const int64_t> steps) {
  std::vector<int64_t> offsets = {first};
  for (size_t d = counts.size(); d-- > 0;) {
    const size_t inner = offsets.size();
    offsets.resize(inner * counts[d]);
    for (size_t i = inner; i < offsets.size(); ++i) offsets[i] = offsets[i - inner] + steps[d];
  }
  return offsets;
}

const Constants::Table* Constants::find(const Node& node, int depth) {
  auto found = tables_.find(&node);
  if (found == tables_.end()) found = tables_.emplace(&node, evaluate(node, depth)).first;
  const std::optional<Table>& table = found->second;
  return table ? &*table : nullptr;
}

std::optional<Constants::Table> Constants::read(const Node& input) const {
  const int word = input.as<payload::Input>().word;
  const std::shared_ptr<const std::string> memory = circumstances_.memory_of(word);
  if (memory == nullptr) return std::nullopt;
  Table table{offsets_of(0, hints_of(input.shape), hints_of(strides_of(input))), {word}};
  for (Word& place : table.elements) place = element_at(*memory, place, input.element);
  return table;
}

std::optional<Constants::Table> Constants::evaluate(const Node& node, int depth) {
  if (node.is_constant()) return Table{{node.hint}};
  bool fits = depth < kDeepest && !is_narrow_float(node.element);
  for_each_extent(node, [&](const Node* extent) { fits &= extent->is_constant(); });
  if (!fits || count_hint(node.shape) > kMostElements) return std::nullopt;
  if (node.prim == Prim::Input) return read(node);
  const int64_t count = count_hint(node.shape);
  Table table;
  if (node.prim == Prim::Iota) {
    table = {.elements = std::vector<Word>(count), .counts = true};
    std::iota(table.elements.begin(), table.elements.end(), 0);
    return table;
  }
  if (!is_pointwise(node.prim) && node.prim != Prim::View && node.prim != Prim::Reshape &&
      node.prim != Prim::Concat)
    return std::nullopt;
  std::vector<const std::vector<Word>*> in;
  for (const Node* operand : node.operands) {
    const Table* given = find(*operand, depth + 1);
    if (given == nullptr) return std::nullopt;
    in.push_back(&given->elements);
    table.words.insert(given->words.begin(), given->words.end());
    table.counts |= given->counts;
  }
  if (node.prim == Prim::View) {
    table.elements = viewed(node, *in[0]);
  } else if (node.prim == Prim::Reshape) {
    table.elements = *in[0];
  } else if (const auto* concat = node.find<payload::Concat>()) {
    const int64_t rows = count_hint({node.shape.begin(), node.shape.begin() + concat->axis});
    for (int64_t row = 0; row < rows; ++row) {
      for (const std::vector<Word>* piece : in) {
        const int64_t width = std::ssize(*piece) / rows;
        std::copy_n(piece->begin() + row * width, width, std::back_inserter(table.elements));
      }
    }
  } else {
    std::vector<Word> operands(in.size());
    for (int64_t i = 0; i < count; ++i) {
      for (size_t k = 0; k < in.size(); ++k) operands[k] = (*in[k])[in[k]->size() == 1 ? 0 : i];
      table.elements.push_back(fold(node.prim, node.operands.back()->element, node.element, operands));
    }
  }
  return std::ssize(table.elements) == count ? std::optional(std::move(table)) : std::nullopt;
}

}  // namespace rushlight::primitives::components
