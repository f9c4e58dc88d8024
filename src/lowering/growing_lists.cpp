#include "lowering/growing_lists.h"

#include "ir/classes.h"
#include "lowering/rules/eager.h"

// A stacked list is a tuple, and so are the columns that it holds. Its `text` says which it is:
//
//   numbers, tensors   (tensor)
//   pieces             (joined tensor, starts, lengths, axis)
//   windows            (tensor, count, length, axis)
//   tuples             (column for each item...), with the items' class
//
// A tensor of numbers with more than one dimension stands for nested lists, which cannot be changed.

namespace rushlight::lowering {
namespace {

constexpr const char* kNumbers = "numbers";
constexpr const char* kTensors = "tensors";
constexpr const char* kPieces = "pieces";
constexpr const char* kTuples = "tuples";
constexpr const char* kWindows = "windows";
constexpr const char* kMixed = "a list that grows holds values that differ in kind, dtype or shape";
constexpr const char* kNotForPieces =
    "this is not decomposed for a list that grows and holds tensors of several sizes";

Operand column(const char* kind, std::vector<Operand> parts, ir::ClassRef type = nullptr) {
  Operand made = Operand::tuple(std::move(parts), std::move(type));
  made.text = kind;
  return made;
}

/// What the items of a list have in common.
struct Form {
  Kind kind = Kind::None;
  Element element = Element::Int64;
  /// Null where the sizes differ.
  Shape shape;
  ir::ClassRef type;
  std::vector<Form> items;

  bool operator==(const Form&) const = default;
};

Form form_of_item(const Operand& item) {
  require(item.opaque == nullptr && !item.maybe_int && item.cell < 0, kMixed);
  if (item.number != nullptr) return {Kind::Float, item.number->element};
  if (item.tensor) return {Kind::Tensor, item.tensor->element, item.tensor->shape};
  require(item.kind == Kind::Tuple && !item.items.empty(),
          "a list that grows holds something other than numbers, tensors and tuples");
  Form form{.kind = Kind::Tuple, .type = item.type};
  for (const Operand& part : item.items) form.items.push_back(form_of_item(part));
  return form;
}

int axis_of(const Operand& pieces) { return static_cast<int>(pieces.items[3].number->hint); }

Form form_of_column(const Operand& stacked) {
  require(stacked.text != kWindows, kNotForPieces);
  if (stacked.text == kTuples) {
    Form form{.kind = Kind::Tuple, .type = stacked.type};
    for (const Operand& part : stacked.items) form.items.push_back(form_of_column(part));
    return form;
  }
  const Tensor& tensor = *stacked.items[0].tensor;
  Form form{stacked.text == kNumbers ? Kind::Float : Kind::Tensor, tensor.element, tensor.shape};
  if (stacked.text == kPieces) {
    form.shape[axis_of(stacked)] = nullptr;
  } else {
    form.shape.erase(form.shape.begin());
  }
  return form;
}

/// Widens `form`, and gives whether that changed it.
bool widen(Builder& b, Form& form, const Form& other) {
  require(form.kind == other.kind && form.element == other.element && form.type == other.type &&
              form.shape.size() == other.shape.size() && form.items.size() == other.items.size(),
          kMixed);
  bool changed = false;
  for (size_t d = 0; d < form.shape.size(); ++d) {
    Node*& size = form.shape[d];
    Node* its = other.shape[d];
    if (size == nullptr) continue;
    const bool are_known = its != nullptr && size->invariant && its->invariant;
    if (are_known ? b.decide(b.eq(size, its)) : size == its && b.visible(size)) continue;
    size = nullptr;
    changed = true;
  }
  require(std::ranges::count(form.shape, nullptr) <= (form.kind == Kind::Tensor ? 1 : 0), kMixed);
  for (size_t i = 0; i < form.items.size(); ++i) changed |= widen(b, form.items[i], other.items[i]);
  return changed;
}

std::vector<Form> forms_in(const Operand& content) {
  if (is_stacked(content)) return {form_of_column(content)};
  const auto has_name = [](const Operand& entry) { return entry.items[0].kind == Kind::Str; };
  require(content.text.empty() || std::ranges::none_of(content.items, has_name),
          "a dict or an object has different keys on different paths");
  std::vector<Form> forms;
  for (const Operand& item : content.items) forms.push_back(form_of_item(item));
  return forms;
}

Operand empty_column(Tracer& tracer, const Form& form) {
  const auto empty = [&](Element element, Shape shape) {
    return Operand::of(tracer.make_stand_in(
        tracer.builder.broadcast(tracer.builder.constant(element, 0), std::move(shape)), {}));
  };
  if (form.kind == Kind::Tuple) {
    std::vector<Operand> parts;
    for (const Form& item : form.items) parts.push_back(empty_column(tracer, item));
    return column(kTuples, std::move(parts), form.type);
  }
  Shape shape = form.shape;
  const auto loose = std::ranges::find(shape, nullptr);
  if (loose == shape.end()) {
    shape.insert(shape.begin(), tracer.zero_size);
    return column(form.kind == Kind::Tensor ? kTensors : kNumbers, {empty(form.element, shape)});
  }
  *loose = tracer.zero_size;
  return column(kPieces, {empty(form.element, shape), empty(Element::Int64, {tracer.zero_size}),
                          empty(Element::Int64, {tracer.zero_size}),
                          Operand::of(tracer.builder.integer(loose - shape.begin()))});
}

/// `more` comes of `source`, if that is not null.
Operand joined(Tracer& tracer, const Operand& whole, Node* more, const TensorRef& source, int axis = 0) {
  const TensorRef& tensor = whole.tensor;
  std::vector<TensorRef> sources = {tensor};
  if (source) sources.push_back(source);
  if (!tracer.is_zero(tensor->shape[axis])) more = tracer.builder.concat({tracer.read(*tensor), more}, axis);
  const TensorRef made = tracer.make_stand_in(more, sources);
  tracer.reads.clear();
  return Operand::of(made);
}

Node* as_row(Builder& b, Node* value) {
  Shape shape = value->shape;
  shape.insert(shape.begin(), b.integer(1));
  return b.broadcast(value, shape);
}

Operand appended(Tracer& tracer, Operand stacked, const Operand& item) {
  Builder& b = tracer.builder;
  std::vector<Operand>& parts = stacked.items;
  if (stacked.text == kTuples) {
    for (size_t i = 0; i < parts.size(); ++i) parts[i] = appended(tracer, parts[i], item.items[i]);
  } else if (stacked.text == kPieces) {
    const int axis = axis_of(stacked);
    parts[1] = joined(tracer, parts[1], as_row(b, parts[0].tensor->shape[axis]), nullptr);
    parts[2] = joined(tracer, parts[2], as_row(b, item.tensor->shape[axis]), nullptr);
    parts[0] = joined(tracer, parts[0], tracer.read(*item.tensor), item.tensor, axis);
  } else {
    parts[0] = joined(tracer, parts[0], as_row(b, item.tensor ? tracer.read(*item.tensor) : item.number),
                      item.tensor);
  }
  return stacked;
}

Operand concatenated(Tracer& tracer, Operand stacked, const Operand& more) {
  require(stacked.text != kPieces, kNotForPieces);
  for (size_t i = 0; i < stacked.items.size(); ++i) {
    const Operand& its = more.items[i];
    stacked.items[i] = its.tensor ? joined(tracer, stacked.items[i], tracer.read(*its.tensor), its.tensor)
                                  : concatenated(tracer, stacked.items[i], its);
  }
  return stacked;
}

Operand stand_in_for(Tracer& tracer, const TensorRef& tensor) {
  return Operand::of(tracer.make_stand_in(tracer.read(*tensor), {&tensor, 1}));
}

Operand replaced(Tracer& tracer, Operand stacked, Node* place, const Operand& item) {
  require(stacked.text != kPieces, kNotForPieces);
  for (size_t i = 0; stacked.text == kTuples && i < stacked.items.size(); ++i)
    stacked.items[i] = replaced(tracer, stacked.items[i], place, item.items[i]);
  if (stacked.text == kTuples) return stacked;
  Builder& b = tracer.builder;
  std::vector<TensorRef> sources = {stacked.items[0].tensor};
  if (item.tensor) sources.push_back(item.tensor);
  IndexMap map = b.identity_map(sources[0]->rank());
  map[0].offset = place;
  Node* row = as_row(b, item.tensor ? tracer.read(*item.tensor) : item.number);
  Node* whole = tracer.read(*sources[0]);
  stacked.items[0] = Operand::of(tracer.make_stand_in(b.update(whole, row, map), sources));
  return stacked;
}

Operand zeros_of(Tracer& tracer, const Form& form) {
  Operand item = Operand::tuple({}, form.type);
  for (const Form& part : form.items) item.items.push_back(zeros_of(tracer, part));
  if (form.kind == Kind::Tuple) return item;
  Node* zero = tracer.builder.constant(form.element, 0);
  if (form.kind != Kind::Tensor) return Operand::of(zero);
  require(std::ranges::count(form.shape, nullptr) == 0, kNotForPieces);
  return Operand::of(tracer.make(tracer.builder.broadcast(zero, form.shape)));
}

/// From the one that counts most in a comparison.
void gather_number_columns(const Operand& stacked, std::vector<TensorRef>& found) {
  if (stacked.text == kTuples) {
    for (const Operand& part : stacked.items) gather_number_columns(part, found);
    return;
  }
  require(stacked.text == kNumbers && stacked.items[0].tensor->rank() == 1,
          "it compares items of a list that grows, which are not numbers");
  found.push_back(stacked.items[0].tensor);
}

Operand nested_numbers(Tracer& tracer, const TensorRef& tensor) {
  if (tensor->rank() == 0) return item_of(tracer, tensor);
  Operand list{.kind = Kind::List};
  for (int64_t i = 0, count = tracer.builder.fix(tensor->shape[0]); i < count; ++i)
    list.items.push_back(nested_numbers(tracer, select(tracer, tensor, 0, tracer.builder.integer(i))));
  return list;
}

}  // namespace

bool is_stacked(const Operand& content) {
  return content.text == kNumbers || content.text == kTensors || content.text == kPieces ||
         content.text == kTuples || content.text == kWindows;
}

bool have_one_form(const Operand& a, const Operand& b) {
  if (a.text != b.text || a.items.size() != b.items.size()) return false;
  return a.text != kTuples || std::ranges::equal(a.items, b.items, have_one_form);
}

Operand stack_list(Tracer& tracer, const Operand& content, std::span<const Operand> others) {
  require(tracer.is_whole, "the length of a list depends on the data");
  std::vector<Form> forms = forms_in(content);
  for (const Operand& other : others) std::ranges::copy(forms_in(other), std::back_inserter(forms));
  Form form = forms.at(0);
  for (const Form& each : forms) widen(tracer.builder, form, each);
  Operand stacked = empty_column(tracer, form);
  for (const Operand& item : content.items) stacked = appended(tracer, stacked, item);
  return stacked;
}

Operand list_of_rows(Tracer& tracer, const TensorRef& tensor, bool as_numbers) {
  if (!as_numbers) return column(kTensors, {stand_in_for(tracer, tensor)});
  Node* values = tracer.read(*detach(tracer, tensor));
  const Element element = tensor->element == Element::Bool ? Element::Bool
                          : is_float(tensor->element)      ? Element::Float64
                                                           : Element::Int64;
  return column(kNumbers, {Operand::of(tracer.make_stand_in(tracer.builder.cast(values, element), {}))});
}

Operand list_of_pieces(Tracer& tracer, const TensorRef& tensor, int axis, const TensorRef& lengths) {
  Builder& b = tracer.builder;
  require(lengths->rank() == 1 && lengths->element == Element::Int64, kUnknownForm);
  Node* counts = tracer.read(*lengths);
  Node* size = tensor->shape[axis];
  tracer.check(b.both(b.le(b.integer(0), counts), b.le(counts, size)), Status::BadSize);
  tracer.check(b.eq(b.reduce_all(Prim::Add, counts), size), Status::BadSize);
  const Operand starts = Operand::of(tracer.make_stand_in(b.sub(b.scan(Prim::Add, counts, 0), counts), {}));
  return column(kPieces,
                {stand_in_for(tracer, tensor), starts, Operand::of(lengths), Operand::of(b.integer(axis))});
}

Operand list_of_windows(Tracer& tracer, const TensorRef& tensor, int axis, Node* length) {
  Builder& b = tracer.builder;
  tracer.check(b.lt(b.integer(0), length), Status::BadValue);
  // An empty tensor is one piece.
  Node* count =
      b.add(b.div(b.max(b.sub(tensor->shape[axis], b.integer(1)), b.integer(0)), length), b.integer(1));
  return column(kWindows,
                {Operand::of(tensor), Operand::of(count), Operand::of(length), Operand::of(b.integer(axis))});
}

Node* length_of(const Operand& stacked) {
  if (stacked.text == kWindows) return stacked.items[1].number;
  if (stacked.text == kTuples) return length_of(stacked.items[0]);
  return stacked.items[stacked.text == kPieces ? 1 : 0].tensor->shape[0];
}

Operand item_at(Tracer& tracer, const Operand& stacked, const Operand& index) {
  const auto row = [&](size_t part) {
    return select(tracer, stacked.items[part].tensor, 0, integer_of(index));
  };
  if (stacked.text == kWindows) {
    Builder& b = tracer.builder;
    Node* start = b.mul(wrap_index(tracer, integer_of(index), length_of(stacked)), stacked.items[2].number);
    std::vector<Operand> slices(axis_of(stacked) + 1, {.kind = Kind::Slice, .items = {{}, {}, {}}});
    slices.back().items = {Operand::of(start), Operand::of(b.add(start, stacked.items[2].number)), {}};
    return get_item(tracer, stacked.items[0].tensor, Operand::tuple(std::move(slices)));
  }
  if (stacked.text == kNumbers) return nested_numbers(tracer, row(0));
  if (stacked.text == kTensors) return Operand::of(row(0));
  if (stacked.text == kPieces) {
    const TensorRef& whole = stacked.items[0].tensor;
    const int axis = axis_of(stacked);
    Node* length = tracer.settle(item_of(tracer, row(2)).number, bound_of(whole->shape[axis]));
    return Operand::of(narrow(tracer, whole, axis, item_of(tracer, row(1)).number, length));
  }
  Operand tuple = Operand::tuple({}, stacked.type);
  for (const Operand& part : stacked.items) tuple.items.push_back(item_at(tracer, part, index));
  return tuple;
}

Operand slice_of(Tracer& tracer, const Operand& stacked, const Operand& slice) {
  Builder& b = tracer.builder;
  if (stacked.text == kPieces && slice.items[0].kind == Kind::None && slice.items[2].kind == Kind::None) {
    Operand front = stacked;
    for (const int part : {1, 2}) front.items[part] = get_item(tracer, stacked.items[part].tensor, slice);
    const TensorRef& whole = stacked.items[0].tensor;
    Node* size = b.reduce_all(Prim::Add, tracer.read(*front.items[2].tensor));
    front.items[0] = Operand::of(narrow(tracer, whole, axis_of(stacked), b.integer(0),
                                        tracer.settle(size, bound_of(whole->shape[axis_of(stacked)]))));
    return front;
  }
  require(stacked.text != kPieces && stacked.text != kWindows, kNotForPieces);
  const bool reverses = slice.items[0].kind == Kind::None && slice.items[1].kind == Kind::None &&
                        slice.items[2].kind == Kind::Int && slice.items[2].number->equals(-1);
  Operand part = stacked;
  for (Operand& item : part.items) {
    if (!item.tensor) {
      item = slice_of(tracer, item, slice);
    } else if (reverses) {
      const Operand flipped = Operators{tracer}("flip", item, Operand::tuple({Operand::of(b.integer(0))}));
      item = Operand::of(tracer.make_stand_in(tracer.read(*flipped.tensor), {&item.tensor, 1}));
    } else {
      item = get_item(tracer, item.tensor, slice);
    }
  }
  return part;
}

Operand extended(Tracer& tracer, int cell, const Operand& stacked, const Operand& more) {
  Form form = form_of_column(stacked);
  for (const Form& each : forms_in(more)) {
    if (widen(tracer.builder, form, each)) throw ListGrows(cell, {stacked, more});
  }
  if (is_stacked(more)) return concatenated(tracer, stacked, more);
  Operand longer = stacked;
  for (const Operand& item : more.items) longer = appended(tracer, longer, item);
  return longer;
}

Operand with_item(Tracer& tracer, int cell, const Operand& stacked, const Operand& index,
                  const Operand& item) {
  Form form = form_of_column(stacked);
  if (widen(tracer.builder, form, form_of_item(item)))
    throw ListGrows(cell, {stacked, Operand::tuple({item})});
  return replaced(tracer, stacked, wrap_index(tracer, integer_of(index), length_of(stacked)), item);
}

Operand items_at(Tracer& tracer, const Operand& stacked, Node* places) {
  require(stacked.text != kPieces && stacked.text != kWindows, kNotForPieces);
  Operand chosen = stacked;
  for (Operand& item : chosen.items) {
    if (!item.tensor) {
      item = items_at(tracer, item, places);
      continue;
    }
    const TensorRef rows = item.tensor;
    const Operand taken = get_item(tracer, rows, Operand::of(tracer.make(places)));
    item = Operand::of(tracer.make_stand_in(tracer.read(*taken.tensor), {&rows, 1}));
  }
  return chosen;
}

Operand with_spare_item(Tracer& tracer, const Operand& stacked) {
  return appended(tracer, stacked, zeros_of(tracer, form_of_column(stacked)));
}

Node* matches_of(Tracer& tracer, const Operand& stacked, const Operand& item) {
  Builder& b = tracer.builder;
  if (stacked.text == kTuples) {
    require(item.kind == Kind::Tuple && item.items.size() == stacked.items.size(), kMixed);
    Node* all = b.boolean(true);
    for (size_t i = 0; i < item.items.size(); ++i)
      all = b.both(all, matches_of(tracer, stacked.items[i], item.items[i]));
    return all;
  }
  const TensorRef numbers = numbers_of(stacked);
  require(
      numbers && numbers->rank() == 1 && item.number != nullptr && item.number->element == numbers->element,
      kMixed);
  // Python would find a NaN that is the very same object.
  if (item.kind == Kind::Float) tracer.check(b.eq(item.number, item.number), Status::RarePath);
  return b.eq(tracer.read(*numbers), item.number);
}

Node* first_true(Builder& b, Node* matches) {
  return b.reduce_all(Prim::Min, b.where(matches, b.iota(matches->shape[0]), b.integer(INT64_MAX)));
}

Operand without_item(Tracer& tracer, const Operand& stacked, Node* place) {
  Builder& b = tracer.builder;
  Node* count = length_of(stacked);
  Node* places = b.iota(tracer.settle(b.sub(count, b.integer(1)), bound_of(count)));
  return items_at(tracer, stacked, b.add(places, b.cast(b.le(place, places), Element::Int64)));
}

Operand distinct_pairs(Tracer& tracer, const Operand& stacked) {
  const TensorRef numbers = numbers_of(stacked);
  require(numbers && numbers->rank() == 1 && numbers->element == Element::Int64,
          "it makes a set of other than ints");
  const Operand members = list_of_rows(tracer, Eager::call(tracer, "_unique2", numbers).item(0).tensor, true);
  return column(kTuples, {members, members});
}

Operand sorted_items(Tracer& tracer, const Operand& stacked) {
  Builder& b = tracer.builder;
  std::vector<TensorRef> keys;
  gather_number_columns(stacked, keys);
  Node* order = b.iota(length_of(stacked));
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    Node* values = b.gather(tracer.read(**key), order->shape, {order});
    // Where a NaN ends up depends on how Python goes about it.
    if (is_float(values->element)) tracer.check(b.eq(values, values), Status::RarePath);
    const Eager sorted =
        Eager::call(tracer, "sort", tracer.make(values), Named{"stable", operand_of(b, true)});
    order = b.gather(order, order->shape, {sorted.item(1).read()});
  }
  return items_at(tracer, stacked, order);
}

Operand padded_of(Tracer& tracer, const Operand& stacked, const Operand& fill) {
  if (stacked.text == kTensors) return stack_of(tracer, stacked, {});
  require(stacked.text == kPieces && axis_of(stacked) == 0, kNotForPieces);
  Builder& b = tracer.builder;
  tracer.check(b.lt(b.integer(0), length_of(stacked)), Status::BadSize);
  Node* whole = tracer.read(*stacked.items[0].tensor);
  Node* lengths = tracer.read(*stacked.items[2].tensor);
  Shape shape = whole->shape;
  shape[0] = tracer.settle(b.reduce_all(Prim::Max, lengths), bound_of(shape[0]));
  shape.insert(shape.begin(), length_of(stacked));
  Node* step = b.spread(b.iota(shape[1]), shape, {1});
  Node* is_inside = b.lt(step, b.spread(lengths, shape, {0}));
  Node* starts = b.spread(tracer.read(*stacked.items[1].tensor), shape, {0});
  Nodes indices = {b.where(is_inside, b.add(starts, step), b.integer(0))};
  for (int d = 2; d < std::ssize(shape); ++d) indices.push_back(b.spread(b.iota(shape[d]), shape, {d}));
  return Operand::of(tracer.make(
      b.where(is_inside, b.gather(whole, shape, indices), convert_number(tracer, fill, whole->element))));
}

Operand stack_of(Tracer& tracer, const Operand& stacked, const Operand& dim) {
  require(stacked.text == kTensors, stacked.text == kPieces ? kNotForPieces : kUnknownForm);
  Builder& b = tracer.builder;
  tracer.check(b.lt(b.integer(0), length_of(stacked)), Status::BadSize);
  const TensorRef& rows = stacked.items[0].tensor;
  const int axis = dim.kind == Kind::None ? 0 : wrap_axis(b.fix(integer_of(dim)), rows->rank());
  std::vector<int> axes = row_major_order(rows->rank());
  std::rotate(axes.begin(), axes.begin() + 1, axes.begin() + axis + 1);
  return Operand::of(tracer.make(tracer.read(*permute(tracer, rows, axes))));
}

Operand cat_of(Tracer& tracer, const Operand& stacked, const Operand& dim) {
  Builder& b = tracer.builder;
  require(stacked.text == kTensors || stacked.text == kPieces, kUnknownForm);
  const TensorRef& whole = stacked.items[0].tensor;
  const int rank = whole->rank() - (stacked.text == kTensors ? 1 : 0);
  const int axis = wrap_axis(dim.kind == Kind::None ? 0 : b.fix(integer_of(dim)), rank);
  if (stacked.text == kPieces) {
    require(axis == axis_of(stacked), kNotForPieces);
    tracer.check(b.lt(b.integer(0), length_of(stacked)), Status::BadSize);
    return Operand::of(tracer.make(tracer.read(*whole)));
  }
  Node* rows = tracer.read(*stack_of(tracer, stacked, Operand::of(b.integer(axis))).tensor);
  Shape shape = rows->shape;
  shape[axis + 1] = tracer.settle(b.mul(shape[axis], shape[axis + 1]));
  shape.erase(shape.begin() + axis);
  return Operand::of(tracer.make(b.reshape(rows, shape)));
}

TensorRef numbers_of(const Operand& stacked) {
  return stacked.text == kNumbers ? stacked.items[0].tensor : nullptr;
}

TensorRef table_of(Tracer& tracer, const Operand& stacked) {
  if (stacked.text == kNumbers) return numbers_of(stacked);
  require(stacked.text == kTuples, kUnknownForm);
  std::vector<Operand> columns;
  for (const Operand& part : stacked.items) {
    columns.push_back(Operand::of(table_of(tracer, part)));
    require(columns.back().tensor->element == columns[0].tensor->element, kMixed);
  }
  return Eager::call(tracer, "stack", columns, 1).tensor;
}

TensorRef tensors_of(const Operand& stacked) {
  return stacked.text == kTensors ? stacked.items[0].tensor : nullptr;
}

}  // namespace rushlight::lowering
