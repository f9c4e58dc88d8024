#include "frontend/state/examples.h"

#include <algorithm>
#include <optional>

#include "frontend/state/class_table.h"
#include "frontend/state/numpy_arrays.h"
#include "frontend/state/world.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {

Abstract type_of_example(Context& cx, const Val& example) {
  Knowledge& knowledge = cx.knowledge;
  const Val type = type_of(example);
  if (example.is(unbound())) return {Kind::Unbound};
  const Kind kind = kind_for(type);
  if (ir::kReal.may_be(kind)) return {ir::kReal};
  if (kind == Kind::Str) cx.words.insert(text_of(example));
  if (kind != Kind::Object && kind != Kind::Tuple && !is_container(example))
    return knowledge.from_outside(kind);

  if (std::optional<Abstract> array = type_of_array_example(cx, example)) return *array;
  const bool record = known().objects.attr("is_record")(example).cast<bool>();
  if (kind == Kind::Object && !record) {
    // The caller may pass any other object too, so no use may take it for one of these unchecked.
    Abstract choices = knowledge.from_outside(Kind::Object);
    for (const py::handle choice : known().objects.attr("alternatives_to")(example)) {
      choices.handles.push_back(borrow(choice.ptr()));
      note_reached(cx, choices.handles.back(), describe(choices.handles.back()));
      handle_name(cx, choices.handles.back());
    }
    return choices;
  }

  Abstract result = knowledge.from_outside(kind);
  if (is_custom(type)) {
    Site& site = knowledge.site(key_of(Topic::ExampleClass, type.ptr()), kind, type);
    class_name(cx, type);
    result = {kind, {&site}};
    knowledge.grow(site, site.element, knowledge.outside().element);
    knowledge.grow(site, site.key, knowledge.outside().element);
    site.from_outside = true;
    // So that `get_field` does not take these for absent.
    if (kind != Kind::Object && !find_in_type(type, intern("__getattr__"))) {
      for (const py::handle name : py::getattr(example, "__dict__", py::dict())) site.fields[text_of(name)];
    }
  }
  if (!cx.surveyed.emplace(example.ptr(), example).second) return result;
  Site& outside = knowledge.outside();
  for (const py::handle part : known().objects.attr("parts_of")(example)) {
    const Abstract inside = type_of_example(cx, borrow(part.ptr()));
    knowledge.grow(outside, outside.element, inside);
    knowledge.grow(outside, outside.key, inside);
  }
  for (Site* site : result.sites) knowledge.grow(*site, site->element, outside.element);
  return result;
}

bool may_be_deque(Context& cx, const Abstract& type) {
  // Any list from outside could be one, but asking would slow every loop over a list. The examples decide.
  const auto shown = [&] {
    return std::ranges::any_of(cx.surveyed,
                               [](const auto& example) { return has_type(example.second, known().deque); });
  };
  return std::ranges::any_of(type.only(Kind::List).sites, [&](const Site* site) {
    return site == &cx.knowledge.outside() ? shown() : site->type && derives(site->type, known().deque);
  });
}

}  // namespace rushlight::frontend
