#include "frontend/control/forms.h"

#include <algorithm>
#include <optional>

#include "frontend/state/fresh.h"
#include "frontend/state/numpy_numbers.h"
#include "frontend/state/plain_nodes.h"
#include "frontend/state/records.h"
#include "frontend/state/simple.h"
#include "frontend/state/world.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"
#include "frontend/values/parts.h"

namespace rushlight::frontend {
namespace {

Val pending(Cell* cell, Vals culprits) {
  Pending token;
  token.cell = cell;
  token.culprits = std::move(culprits);
  return wrap(std::move(token));
}

Val hole_for(Abstract type) {
  Hole hole;
  hole.type = std::move(type);
  return wrap(std::move(hole));
}

/// Equal for the values that merge part by part.
std::pair<PyObject*, size_t> layout_of(const Val& value) {
  if (PyMethod_Check(value.ptr())) return {PyMethod_GET_FUNCTION(value.ptr()), 0};
  return {class_of(value).ptr(), PyTuple_Check(value.ptr()) ? py::len(value) + 1 : 0};
}

bool same_layout(const Val& a, const Val& b) {
  return components_of(a) && components_of(b) && layout_of(a) == layout_of(b);
}

/// Every absent value has one tag, and every simple one another. Objects and layouts get the rest in turn.
constexpr int64_t kAbsentTag = 0, kSimpleTag = 1, kFirstObjectTag = 2;

/// Staged::Options with one tag merge. A tag means the same throughout a pass, so a merge hands selectors on
/// as they are.
int64_t tag_of(Context& cx, const Val& value) {
  if (value.is(unbound())) return kAbsentTag;
  if (is_simple(cx, value)) return kSimpleTag;
  const auto key = components_of(value) ? layout_of(value) : std::pair(value.ptr(), SIZE_MAX);
  return cx.tags.try_emplace(key, kFirstObjectTag + std::ssize(cx.tags), value).first->second.first;
}

Staged::Options as_options(Context& cx, const Val& value) {
  const Staged* choice = as_choice(value);
  return choice != nullptr ? choice->options : Staged::Options{{tag_of(cx, value), value}};
}

/// A list, a set or an array is as good at run time, where one copy of the code serves for all.
bool is_worth_choosing(Context& cx, const Val& value) {
  if (PyTuple_Check(value.ptr())) {
    return std::ranges::any_of(items_of_tuple(value),
                               [&](const Val& item) { return is_worth_choosing(cx, item); });
  }
  const bool listed = is_container(value) && !PyDict_Check(value.ptr()) && !is_custom(type_of(value));
  return !listed && !is_array_class(type_of(value)) && !is_simple(cx, value) && as<Pending>(value) == nullptr;
}

class Widening {
 public:
  Widening(Context& cx, uint64_t loop_start) : cx_(cx), loop_start_(loop_start) {}

  Val value(const Val& form, const Val& value) {
    const bool same =
        same_constant(form.ptr(), value.ptr()) && numpy_class(cx_, form).is(numpy_class(cx_, value));
    if (same || as<Pending>(form) != nullptr) return form;
    if (const Pending* lost = as<Pending>(value); lost != nullptr && lost->carried != nullptr) return value;
    if (as_choice(form) != nullptr || as_choice(value) != nullptr) return choice(form, value);
    const bool simple = is_simple(cx_, form) && is_simple(cx_, value);
    if (same_layout(form, value) && (!simple || PyTuple_Check(form.ptr()))) {
      const Val others = components_of(value);
      size_t next = 0;
      return map_parts(form, [&](const Val& part) { return this->value(part, others[py::int_(next++)]); });
    }
    const Staged* first = as<Staged>(form);
    const Staged* second = as<Staged>(value);
    if (first != nullptr && second != nullptr && first->value == second->value) {
      Abstract type = first->type;
      return type.include(second->type) ? make_staged(first->value, std::move(type)) : form;
    }
    if (!simple) {
      const bool chosen = is_worth_choosing(cx_, form) || is_worth_choosing(cx_, value);
      return chosen ? choice(form, value) : pending(nullptr, {form, value});
    }
    Abstract type = type_of_simple(cx_, form);
    const bool grew = type.include(type_of_simple(cx_, value));
    return grew || as<Hole>(form) == nullptr ? hole_for(std::move(type)) : form;
  }

  /// As `lasting_form`, with what cannot get past as a Pending.
  Val first(const Val& value) {
    const Val form = lasting_form(value);
    return form ? form : pending(nullptr, {value});
  }

  /// For the items of a dict, where an absent one is an option of its own, so that a constant stays one.
  Val entries(const Val& form, const Val& content) {
    size_t next = 0;
    return map_parts(form, [&](const Val& part) {
      const Val other = content[py::int_(next++)];
      return part.is(unbound()) != other.is(unbound()) && as<Pending>(part) == nullptr ? choice(part, other)
                                                                                       : value(part, other);
    });
  }

 private:
  Val choice(const Val& form, const Val& value) {
    const Staged* first = as_choice(form);
    const Staged* second = as_choice(value);
    if (as<Pending>(value) != nullptr) return pending(nullptr, {form, value});
    const bool same_selector = first != nullptr && second != nullptr && first->value == second->value;
    bool changed = first == nullptr || (first->value != nullptr && !same_selector);
    Staged::Options options = as_options(cx_, form);
    for (const auto& [tag, option] : as_options(cx_, value)) {
      const auto found = std::ranges::find(options, tag, &Staged::Option::tag);
      const Val wider = found != options.end() ? this->value(found->value, option) : lasting_form(option);
      if (!wider) return pending(nullptr, {form, value});
      changed |= found == options.end() || !wider.is(found->value);
      (found != options.end() ? *found : options.emplace_back(tag)).value = wider;
    }
    if (options.size() > kMostOptions) return pending(nullptr, {form, value});
    return changed ? make_choice(same_selector ? first->value : nullptr, std::move(options)) : form;
  }

  /// The form in which an option that only this edge has gets past the merge. Null where it cannot.
  Val lasting_form(const Val& option) {
    if (loop_start_ == 0 || literal_of(option) || as<Pending>(option) != nullptr) return option;
    if (as_choice(option) == nullptr && !components_of(option)) {
      if (as<Staged>(option) != nullptr) return hole_for(type_of_simple(cx_, option));
      return is_older(option) ? option : Val();
    }
    bool lost = false;
    const Val form = map_parts(option, [&](const Val& part) {
      const Val inner = lasting_form(part);
      lost |= !inner;
      return inner ? inner : part;
    });
    return lost ? Val() : as_choice(form) != nullptr ? make_choice(nullptr, as_choice(form)->options) : form;
  }

  bool is_older(const Val& object) {
    const std::optional<uint64_t> birth = birth_of(cx_, object);
    return birth ? *birth <= loop_start_ : is_simple(cx_, object) || is_lasting(cx_, object);
  }

  Context& cx_;
  uint64_t loop_start_;
};

/// Whether two contents differ only in values that a hole can stand for.
bool same_keys(const Val& container, const Val& a, const Val& b) {
  if (!same_layout(a, b)) return false;
  if (kinds_of(container) == Kind::List) return true;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(a.ptr()); i += PyDict_Check(container.ptr()) ? 2 : 1) {
    if (!same_constant(PyTuple_GET_ITEM(a.ptr(), i), PyTuple_GET_ITEM(b.ptr(), i))) return false;
  }
  return true;
}

bool holds_dict(const Cell* cell) {
  return cell != nullptr && cell->role == Cell::Role::Content && PyDict_Check(cell->container.ptr());
}

void extract_parts(Context& cx, const Val& form, const Val& value, Inputs& parts) {
  const auto absent = [&] { return floating(cx, ir::Op::Undefined, {}, {}); };
  if (as<Hole>(form) != nullptr) {
    parts.push_back(value ? lower_simple(cx, value) : absent());
  } else if (const Staged* choice = as_choice(form)) {
    const Staged::Options given = value ? as_options(cx, value) : Staged::Options();
    if (choice->value == nullptr) {
      parts.push_back(!value                        ? absent()
                      : as_choice(value) != nullptr ? as_choice(value)->value
                                                    : constant(cx, ir::Literal::of_int(given[0].tag)));
    }
    for (const auto& [tag, option] : choice->options) {
      const auto found = std::ranges::find(given, tag, &Staged::Option::tag);
      extract_parts(cx, option, found != given.end() ? found->value : Val(), parts);
    }
  } else if (const Val components = components_of(form)) {
    const Val others = value ? components_of(value) : Val();
    for (size_t i = 0; i < py::len(components); ++i)
      extract_parts(cx, components[py::int_(i)], others ? Val(others[py::int_(i)]) : Val(), parts);
  }
}

}  // namespace

Val widen(Context& cx, Cell* cell, const Val& form, const Val& value, uint64_t loop_start) {
  Widening widening(cx, loop_start);
  if (cell == nullptr || cell->role != Cell::Role::Content || as<Pending>(form) != nullptr)
    return widening.value(form, value);
  if (same_keys(cell->container, form, value))
    return holds_dict(cell) ? widening.entries(form, value) : widening.value(form, value);
  const bool dicts = holds_dict(cell) && PyTuple_Check(form.ptr()) && PyTuple_Check(value.ptr());
  const Val all = dicts ? with_keys_of(*cell, form, value) : Val();
  return all ? widening.entries(all, in_order_of(all, value)) : pending(cell, {});
}

Val first_form(Context& cx, Cell* cell, const Val& value, uint64_t loop_start) {
  Widening widening(cx, loop_start);
  if (cell->role != Cell::Role::Content || !PyTuple_Check(value.ptr())) return widening.first(value);
  const Val form = map_parts(value, [&](const Val& part) { return widening.first(part); });
  return same_keys(cell->container, form, value) ? form : pending(cell, {});
}

Val fill(Context& cx, const Val& form, const std::function<ir::Value*(ir::Type)>& make_value) {
  if (const Hole* hole = as<Hole>(form)) return make_staged(make_value(hole->type.kinds), hole->type);
  const bool selects = as_choice(form) != nullptr && as_choice(form)->value == nullptr;
  ir::Value* selector = selects ? make_value(Kind::Int) : nullptr;
  Val filled = map_parts(form, [&](const Val& part) { return fill(cx, part, make_value); });
  return selects ? cx.choices[selector] = make_choice(selector, as_choice(filled)->options) : filled;
}

void extract(Context& cx, const Cell* cell, const Val& form, const Val& value, Inputs& parts) {
  const bool entries = holds_dict(cell) && cell->may_lack_keys && value && PyTuple_Check(form.ptr());
  extract_parts(cx, form, entries ? in_order_of(form, value) : value, parts);
}

}  // namespace rushlight::frontend
