#include "frontend/constructs/iteration.h"

#include <algorithm>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/class_attributes.h"
#include "frontend/constructs/containers.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/recursion.h"
#include "frontend/constructs/staging.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/constructs/variables.h"
#include "frontend/constructs/walks.h"
#include "frontend/control/branches.h"
#include "frontend/control/catching.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/emit.h"
#include "frontend/control/raising.h"
#include "frontend/control/unrolling.h"
#include "frontend/state/heap.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"
#include "frontend/state/settle.h"
#include "frontend/state/types.h"
#include "frontend/values/choices.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

Range bounds_of(const Val& range) {
  if (const Range* staged = as<Range>(range)) return *staged;
  Range bounds;
  bounds.start = range.attr("start");
  bounds.stop = range.attr("stop");
  bounds.step = range.attr("step");
  return bounds;
}

/// `len`, but for a range too long for it.
int64_t length_of_range(const Val& range) {
  const int64_t length = PyObject_Length(range.ptr());
  PyErr_Clear();
  return length < 0 ? INT64_MAX : length;
}

bool is_users(const Val& method) {
  return method && PyFunction_Check(method.ptr()) &&
         !known().source.attr("is_in_library")(method).cast<bool>();
}

/// What a cursor can walk: a range, an iterator, or something with a length and items.
Val source_of(Context& cx, const Val& iterable) {
  if (as<Generator>(iterable) != nullptr || is_range(iterable)) return iterable;
  if (needs_dispatch(iterable)) {
    return dispatch(cx, iterable, [&](const Val& one) {
      // All its items are taken at once, which only the user's own iterator could tell.
      if (iterates_in_users_code(one)) {
        refuse(cx, "this steps through an object whose class is known only at run time",
               "Loop over it with `for`, or make a list of it first");
      }
      return stage(cx, collect(cx, one), Lowering::Shallow);
    });
  }
  if (const Val method = python_method(cx, iterable, "__iter__")) {
    const Val iterator = call(cx, method, {{iterable}});
    if (as_choice(iterator) != nullptr &&
        std::ranges::all_of(options_of(iterator), [&](const Val& one) { return is_iterator(cx, one); }))
      return call_prelude(cx, "iterate", {iterator});
    return is_iterator(cx, iterator) ? iterator : source_of(cx, iterator);
  }
  if (kinds_of(iterable) == Kind::Object && python_method(cx, iterable, "__getitem__")) {
    return call_prelude(cx, "iterate_by_index", {iterable});
  }
  return builtin_sequence(cx, iterable);
}

Val advance(Context& cx, const Cursor& cursor, Label& done) {
  const Val source = read_variable(cx, cursor.source);
  if (as_choice(source) != nullptr)
    return dispatch_choice(cx, source, [&](const Val&) { return advance(cx, cursor, done); });
  const Val index = read_variable(cx, cursor.index);
  if (index.is_none() || as<Generator>(source) != nullptr) return next_item(cx, source, done);
  if (kinds_of(index).may_be(Kind::None)) {
    const Computation narrowed = [&] { return advance(cx, cursor, done); };
    return choose(cx, has_kind(cx, index, Kind::None), narrowed, narrowed);
  }

  Val step = py::int_(1);
  Val more;
  if (is_range(source)) {
    const Range range = bounds_of(source);
    step = range.step;
    more = choose(
        cx, compare(cx, ir::Op::Gt, step, py::int_(0)),
        [&] { return compare(cx, ir::Op::Lt, index, range.stop); },
        [&] { return compare(cx, ir::Op::Gt, index, range.stop); });
  } else {
    more = compare(cx, ir::Op::Lt, index, builtin_length(cx, source));
  }
  branch(cx, more, {}, [&] { cx.flow.jump(done); });
  if_alive(cx, {});
  Val item = is_range(source) ? index : get_builtin_item(cx, source, index);
  cx.flow.write(cursor.index, binary(cx, ir::Op::Add, index, step));
  return item;
}

void start_cursor(Context& cx, const Cursor& cursor, const Val& source) {
  cx.flow.write(cursor.source, source);
  cx.flow.write(cursor.index, is_range(source)          ? bounds_of(source).start
                              : is_iterator(cx, source) ? Val(py::none())
                                                        : py::int_(0));
}

void for_each_from(Context& cx, const Val& source, const ItemStep& body, const Frame* sink) {
  if (const Generator* generator = as<Generator>(source);
      generator != nullptr && can_run_in_place(cx, *generator)) {
    if (!run_recursively(cx, *generator, body, sink)) run_in_place(cx, *generator, body, sink);
    return;
  }
  const Cursor cursor{cx.flow.make_cell({}), cx.flow.make_cell({})};
  start_cursor(cx, cursor, source);
  run_cursor(cx, cursor, body);
  cursor.source->dead = cursor.index->dead = true;
}

[[noreturn]] void raise_wrong_count(Context& cx, size_t expected, size_t got, bool star) {
  const std::string wanted = (star ? "at least " : "") + std::to_string(expected);
  raise_error(cx, PyExc_ValueError,
              got > expected
                  ? "too many values to unpack (expected " + wanted + ")"
                  : "not enough values to unpack (expected " + wanted + ", got " + std::to_string(got) + ")");
}

Vals unpack_staged(Context& cx, const Staged& sequence, size_t count, int star) {
  Attributes attributes;
  if (star >= 0) attributes.emplace_back("star", ir::Literal::of_int(star));
  ir::Node* node = emit_node(cx, ir::Op::Unpack, {sequence.value}, ir::kComputes, std::move(attributes));
  std::vector<Abstract> types;
  for (int i = 0; i < static_cast<int>(count); ++i) {
    const int index = star >= 0 && i > star ? i - static_cast<int>(count) : i;
    types.push_back(i == star ? container_of(cx, Kind::List, elements_of(cx, sequence.type))
                    : sequence.type.kinds.is(Kind::Tuple) ? items_of(cx, sequence.type, index)
                                                          : elements_of(cx, sequence.type));
    cx.module.arena.add_output(node, types.back().kinds);
  }
  Vals items;
  for (size_t i = 0; i < count; ++i) {
    if (types[i].kinds.never()) unreachable(cx);
    items.push_back(settle(cx, make_staged(node->outputs[i], types[i])));
  }
  return items;
}

}  // namespace

void open_cursor(Context& cx, const Cursor& cursor, const Val& iterable) {
  if (as_choice(iterable) != nullptr)
    return for_option(cx, iterable, [&](const Val& one) { open_cursor(cx, cursor, one); });
  start_cursor(cx, cursor, source_of(cx, walk_of_container(cx, iterable)));
}

void run_cursor(Context& cx, const Cursor& cursor, const ItemStep& body) {
  const RootScope scope(cx);
  cx.lifetimes.roots.push_back({.cell = cursor.source});
  const Turn turn = [&](Label& done) {
    Val item;
    {
      const RootScope advancing(cx);
      item = advance(cx, cursor, done);
    }
    const RootScope inside(cx);
    body(item);
  };
  const Val source = read_variable(cx, cursor.source);
  const Val index = read_variable(cx, cursor.index);
  if (index.is_none()) return loop_over_iterator(cx, turn);
  with_label(cx, [&](Label& done) {
    const Staged* staged = as<Staged>(source);
    if ((staged != nullptr && !known_length(staged->type)) || as<Range>(source) != nullptr ||
        as<Staged>(index) != nullptr) {
      stage_turns(cx, done, turn);
    } else if (PyRange_Check(source.ptr())) {
      loop_over_range(cx, done, turn, length_of_range(source));
    } else if (PyList_Check(source.ptr())) {
      loop_over_list(cx, done, turn, PyList_GET_SIZE(source.ptr()));
    } else {
      unroll(cx, done, turn, {});
    }
  });
}

void for_each(Context& cx, const Val& iterable, const ItemStep& body, const Frame* sink) {
  if (as_choice(iterable) != nullptr || (needs_dispatch(iterable) && iterates_in_users_code(iterable))) {
    attempt([&] {
      dispatch(cx, iterable, [&](const Val& one) {
        for_each(cx, one, body, sink);
        return Val();
      });
    });
    return;
  }
  const RootScope scope(cx);
  const Mark start = cx.flow.mark();
  const Val source = hold(cx, source_of(cx, walk_of_container(cx, iterable)));
  for_each_from(cx, source, body, sink);
  end_walk(cx, source, start);
}

bool is_iterator(Context& cx, const Val& value) {
  return as<Generator>(value) != nullptr || python_method(cx, value, "__next__");
}

bool iterates_in_users_code(const Val& iterable) {
  const auto of_class = [](const Val& type) {
    const Val method = type ? find_in_type(type, intern("__iter__")) : Val();
    return is_users(method || !type ? method : find_in_type(type, intern("__getitem__")));
  };
  if (as_choice(iterable) != nullptr)
    return std::ranges::any_of(options_of(iterable), iterates_in_users_code);
  const Staged* staged = as<Staged>(iterable);
  if (staged == nullptr) return of_class(class_of(iterable));
  return std::ranges::any_of(staged->type.sites, [&](const Site* site) { return of_class(site->type); }) ||
         std::ranges::any_of(staged->type.handles, [&](const Val& one) { return of_class(type_of(one)); });
}

Val next_item(Context& cx, const Val& iterator, Label& exhausted) {
  if (const Generator* generator = as<Generator>(iterator)) return resume(cx, *generator, exhausted);
  if (needs_dispatch(iterator))
    return dispatch(cx, iterator, [&](const Val& one) { return next_item(cx, one, exhausted); });
  const Val method = python_method(cx, iterator, "__next__");
  if (!method) {
    const Val type = class_of(iterator);
    if (token_of(iterator) == nullptr && PyIter_Check(iterator.ptr()) != 0) {
      refuse(cx, "this advances an iterator that was made outside the compiled code",
             "Keep its items in a list, and an index into it");
    }
    raise_error(cx, PyExc_TypeError,
                "'" + (type ? name_of_type(type) : "this") + "' object is not an iterator");
  }
  return if_alive(
      cx, with_label(cx, [&](Label& found) {
        const Val exception = if_alive(
            cx, catch_exception(cx, [&] { cx.flow.jump(found, call(cx, method, {{iterator}})); }, false));
        branch(
            cx, is_instance(cx, exception, borrow(PyExc_StopIteration)), [&] { cx.flow.jump(exhausted); },
            [&] { raise_value(cx, exception); });
      }));
}

Val collect(Context& cx, const Val& iterable, std::optional<size_t> most) {
  if (as_choice(iterable) != nullptr) {
    const Val items = dispatch_choice(cx, iterable, [&](const Val& one) { return collect(cx, one, most); });
    return as_choice(items) != nullptr ? stage(cx, items, Lowering::Shallow) : items;
  }
  if (const Val items = items_of_view(cx, iterable)) return collect(cx, items);
  const bool by_class = needs_dispatch(iterable) && iterates_in_users_code(iterable);
  const Val source = by_class ? iterable : source_of(cx, iterable);
  if (PyTuple_Check(source.ptr())) return tuple_from(items_of_tuple(source));
  if (PyList_Check(source.ptr())) return content(cx, source);
  if (PyRange_Check(source.ptr()) && length_of_range(source) <= kMostTurns) return py::tuple(source);
  if (const Staged* staged = as<Staged>(source); staged != nullptr && !by_class && !is_iterator(cx, source)) {
    const std::optional<size_t> length = known_length(staged->type);
    return length ? tuple_from(unpack_staged(cx, *staged, *length, kNoStar)) : source;
  }
  static const char detail = 0;
  const Val items = hold(cx, allocate(cx, py::list(), &detail));
  with_label(cx, [&](Label& full) {
    const ItemStep take = [&](const Val& item) {
      append_to(cx, items, item);
      if (!most) return;
      branch(cx, compare(cx, ir::Op::Eq, builtin_length(cx, items), py::int_(*most)),
             [&] { cx.flow.jump(full); });
    };
    (by_class ? for_each : for_each_from)(cx, hold(cx, source), take, nullptr);
  });
  if_alive(cx, {});
  return as<Staged>(items) != nullptr ? items : content(cx, items);
}

Vals unpack(Context& cx, const Val& given, size_t count, int star) {
  const auto around_star = [&](const Val& one) {
    const Val items = collect(cx, call_prelude(cx, "items_around_star", {Vals{one, py::int_(star)}}));
    return needs_dispatch(given) ? stage(cx, items, Lowering::Shallow) : items;
  };
  const Val iterable = star >= 0 && iterates_in_users_code(given) ? dispatch(cx, given, around_star) : given;
  const Val sequence =
      as<Staged>(iterable) != nullptr && !needs_dispatch(iterable) && kinds_of(iterable) != Kind::Object
          ? iterable
          : collect(cx, iterable, star < 0 ? std::optional(count + 1) : std::nullopt);
  if (const Staged* staged = as<Staged>(sequence)) return unpack_staged(cx, *staged, count, star);
  Vals items = items_of_tuple(sequence);
  if (star < 0) {
    if (items.size() != count) raise_wrong_count(cx, count, items.size(), false);
    return items;
  }
  if (items.size() + 1 < count) raise_wrong_count(cx, count - 1, items.size(), true);
  const auto first = items.begin() + star;
  const auto last = first + static_cast<ptrdiff_t>(items.size() + 1 - count);
  const Val rest = allocate(cx, py::list(tuple_from({first, last})));
  items.insert(items.erase(first, last), rest);
  return items;
}

}  // namespace rushlight::frontend
