#include "frontend/constructs/expressions.h"

#include <algorithm>
#include <memory>
#include <string_view>

#include "frontend/constructs/allocation.h"
#include "frontend/constructs/attribute_names.h"
#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/containers.h"
#include "frontend/constructs/formatting.h"
#include "frontend/constructs/functions.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/keywords.h"
#include "frontend/constructs/names.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/staging.h"
#include "frontend/control/branches.h"
#include "frontend/control/dispatch.h"
#include "frontend/control/lifetimes.h"
#include "frontend/control/spending.h"
#include "frontend/state/locations.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"
#include "frontend/state/settle.h"
#include "frontend/values/keys.h"
#include "frontend/values/kinds.h"

namespace rushlight::frontend {
namespace {

using ir::Op;

/// The value of a `def`, a `lambda` or a comprehension's function.
Val make_closure(Context& cx, const Syntax& node) {
  const Code& code = *node.code;
  Closure closure;
  closure.code = &code;
  closure.birth = cx.flow.mark().time;
  closure.outermost = cx.frame->outermost;
  closure.site = &cx.knowledge.site(site_key(cx, &code), Kind::Object, borrow(&PyFunction_Type));
  closure.defaults = py::dict();
  const Nodes& defaults = node.children("defaults");
  for (size_t i = 0; i < defaults.size(); ++i) {
    closure.defaults[code.parameters[code.positional - defaults.size() + i]] = evaluate(cx, *defaults[i]);
  }
  const Nodes& keyword_defaults = node.children("kw_defaults");
  for (size_t i = 0; i < keyword_defaults.size(); ++i) {
    if (keyword_defaults[i] != nullptr)
      closure.defaults[code.parameters[code.positional + i]] = evaluate(cx, *keyword_defaults[i]);
  }
  for (const Val& name : code.free) {
    const auto variable = cx.frame->variables.find(name.ptr());
    if (variable != cx.frame->variables.end()) closure.free.insert(*variable);
  }
  return wrap(std::move(closure));
}

Val field(Context& cx, const Syntax& node, std::string_view name) {
  const Syntax* child = node.child(name);
  return child != nullptr ? evaluate(cx, *child) : py::none();
}

/// Appends the items of `*iterable`, as a Spread if their number is unknown. That is read when it is used, so
/// it is a copy where `may_change` before then.
void append_starred(Context& cx, Vals& items, const Val& iterable, bool may_change) {
  const Val sequence = hold(cx, collect(cx, iterable));
  if (as<Staged>(sequence) == nullptr) {
    for (const Val& item : items_of_tuple(sequence)) items.push_back(settle(cx, item));
    return;
  }
  const bool copies = may_change && kinds_of(sequence).may_be(ir::kMutable);
  items.push_back(spread(copies ? convert_sequence(cx, sequence, Kind::Tuple) : sequence));
}

bool may_run_code(const Syntax* node) {
  if (node->tag == Tag::Attribute || node->tag == Tag::UnaryOp || node->class_name == "keyword")
    return may_run_code(node->child(node->tag == Tag::UnaryOp ? "operand" : "value"));
  return node->tag != Tag::Constant && node->tag != Tag::Name;
}

/// The items of a display or a call. `then` is evaluated after them, before they are used.
Vals evaluate_items(Context& cx, const Nodes& nodes, const Nodes& then = {}) {
  Vals items;
  for (auto node = nodes.begin(); node != nodes.end(); ++node) {
    if ((*node)->tag != Tag::Starred) {
      items.push_back(evaluate(cx, **node));
      continue;
    }
    append_starred(
        cx, items, field(cx, **node, "value"),
        std::any_of(node + 1, nodes.end(), may_run_code) || std::ranges::any_of(then, may_run_code));
  }
  return items;
}

Arguments evaluate_arguments(Context& cx, const Syntax& node) {
  const Nodes& positional = node.children("args");
  // CPython unpacks a starred argument that stands alone only after it has evaluated the keywords.
  const bool alone = positional.size() == 1 && positional[0]->tag == Tag::Starred;
  const Val starred = alone ? field(cx, *positional[0], "value") : Val();
  Arguments arguments{alone ? Vals() : evaluate_items(cx, positional, node.children("keywords"))};
  for (const Syntax* keyword : node.children("keywords")) {
    const Val value = field(cx, *keyword, "value");
    if (const Val name = keyword->object("arg")) {
      arguments.keywords.emplace_back(name, value);
    } else {
      append_keywords(cx, arguments.keywords, value);
    }
  }
  if (alone) append_starred(cx, arguments.positional, starred, false);
  return arguments;
}

/// Whether the expression is `getattr(object, name)`.
bool is_getattr(Context& cx, const Syntax& node) {
  if (node.tag != Tag::Call || !node.children("keywords").empty()) return false;
  const Syntax& function = *node.child("func");
  const Nodes& arguments = node.children("args");
  return function.tag == Tag::Name && function.object("id").is(intern("getattr")) && arguments.size() == 2 &&
         std::ranges::count(arguments, Tag::Starred, &Syntax::tag) == 0 &&
         load_name(cx, function.object("id")).is(known().builtins.attr("getattr"));
}

Val evaluate_call(Context& cx, const Syntax& node) {
  const Syntax& function = *node.child("func");
  // Which method it is may take a branch, and the call must stand inside that.
  const auto call_attribute = [&](const Val& object, const Val& name) {
    if (as<Staged>(object) != nullptr) return call_method(cx, object, name, evaluate_arguments(cx, node));
    const Val callee = get_attribute(cx, object, name);
    return call(cx, callee, evaluate_arguments(cx, node));
  };
  if (function.tag == Tag::Attribute)
    return call_attribute(field(cx, function, "value"), function.object("attr"));
  if (is_getattr(cx, function)) {
    const Syntax& owner = *function.children("args").front();
    const Syntax& attribute = *function.children("args").back();
    const Val object = evaluate(cx, owner);
    return with_name(cx, object, evaluate(cx, attribute),
                     [&](const Val& name) { return call_attribute(object, name); });
  }
  const Val callee = evaluate(cx, function);
  return call(cx, callee, evaluate_arguments(cx, node));
}

Val evaluate_dict(Context& cx, const Syntax& node) {
  const Nodes& keys = node.children("keys");
  const Nodes& values = node.children("values");
  const auto plain = static_cast<size_t>(std::ranges::find(keys, nullptr) - keys.begin());
  Vals flat;
  for (size_t i = 0; i < plain; ++i) {
    flat.push_back(evaluate(cx, *keys[i]));
    flat.push_back(evaluate(cx, *values[i]));
  }
  Val dict = make_dict(cx, flat);
  hold(cx, dict);
  for (size_t i = plain; i < keys.size(); ++i) {
    if (keys[i] == nullptr) {
      call_prelude(cx, "update_dict", {dict, evaluate(cx, *values[i])});
    } else {
      const Val key = evaluate(cx, *keys[i]);
      set_item(cx, dict, key, evaluate(cx, *values[i]));
    }
  }
  return dict;
}

Val evaluate_comprehension(Context& cx, const Syntax& node) {
  Val iterable = field(cx, node, "iter");
  // A generator expression asks for its iterator at once.
  if (node.tag == Tag::GeneratorExp && iterates_in_users_code(iterable) && !needs_dispatch(iterable))
    iterable = call_prelude(cx, "opened", {{iterable}});
  Val generator = inline_function(cx, make_closure(cx, node), {{iterable}});
  if (node.tag == Tag::GeneratorExp) return generator;
  as<Generator>(generator)->stop = Generator::Stop::PassesOn;
  if (node.tag == Tag::SetComp) return convert_sequence(cx, generator, Kind::Set);
  Val result = node.tag == Tag::ListComp ? allocate(cx, py::list()) : make_dict(cx, {});
  hold(cx, result);
  for_each(cx, generator, [&](const Val& item) {
    if (node.tag == Tag::ListComp) return append_to(cx, result, item);
    const auto [key, value] = unpacked<2>(item);
    set_item(cx, result, key, value);
  });
  return result;
}

Val compare_pair(Context& cx, Tag tag, const Val& left, const Val& right) {
  if (tag == Tag::Is || tag == Tag::IsNot)
    return tag == Tag::Is ? identical(cx, left, right) : negate(cx, identical(cx, left, right));
  if (tag == Tag::In || tag == Tag::NotIn)
    return tag == Tag::In ? contains(cx, right, left) : negate(cx, contains(cx, right, left));
  return compare(cx, operation_for(tag), left, right);
}

/// The comparisons of a chain from number `i` on.
Val compare_from(Context& cx, const Syntax& node, size_t i, const Val& left) {
  const Nodes& operators = node.children("ops");
  const Val right = evaluate(cx, *node.children("comparators")[i]);
  Val result = compare_pair(cx, operators[i]->tag, left, right);
  if (i + 1 == operators.size()) return result;
  return choose(
      cx, truth(cx, result), [&] { return compare_from(cx, node, i + 1, right); },
      [&] { return settle(cx, result); });
}

Val connect_from(Context& cx, const Syntax& node, size_t i) {
  const Nodes& operands = node.children("values");
  Val value = evaluate(cx, *operands[i]);
  if (i + 1 == operands.size()) return value;
  const Computation keep = [&] { return settle(cx, value); };
  const Computation go_on = [&] { return connect_from(cx, node, i + 1); };
  const bool both = node.child("op")->tag == Tag::And;
  return choose(cx, truth(cx, value), both ? go_on : keep, both ? keep : go_on);
}

/// As `connect_from`, for its truth alone. Where every operand was evaluated, all their facts hold.
Val connect_conditions_from(Context& cx, const Syntax& node, size_t i) {
  const Nodes& operands = node.children("values");
  Val first = evaluate_condition(cx, *operands[i]);
  if (i + 1 == operands.size()) return first;
  const bool both = node.child("op")->tag == Tag::And;
  Val rest;
  const Computation keep = [&] { return py::bool_(!both); };
  const Computation go_on = [&] { return rest = connect_conditions_from(cx, node, i + 1); };
  Val result = choose(cx, first, both ? go_on : keep, both ? keep : go_on);
  Staged* merged = as<Staged>(result);
  if (merged == nullptr || result.is(rest)) return result;
  for (const Val& operand : {first, rest}) {
    const Staged* staged = as<Staged>(operand);
    if (staged == nullptr) continue;
    std::vector<Staged::Fact>& facts = merged->implied_by(both);
    facts.insert(facts.end(), staged->implied_by(both).begin(), staged->implied_by(both).end());
    facts.push_back({staged->value, py::bool_(both)});
  }
  return result;
}

Val evaluate_formatted(Context& cx, const Syntax& node) {
  Val value = field(cx, node, "value");
  const Val specification = node.child("format_spec") != nullptr ? field(cx, node, "format_spec") : py::str();
  const int conversion = node.object("conversion").cast<int>();
  if (conversion == 'a') value = call(cx, known().builtins.attr("ascii"), {{value}});
  if (conversion == 'r' || conversion == 's') value = to_text(cx, conversion == 'r' ? "repr" : "str", value);
  return to_text(cx, "format", value, specification);
}

Val evaluate_joined(Context& cx, const Syntax& node) {
  Val text;
  for (const Syntax* part : node.children("values")) {
    const Val piece = evaluate(cx, *part);
    text = text ? binary(cx, Op::Add, text, piece) : piece;
  }
  return text ? text : py::str();
}

Val evaluate_unary(Context& cx, const Syntax& node) {
  const Tag tag = node.child("op")->tag;
  if (tag == Tag::Not) return negate(cx, evaluate_condition(cx, *node.child("operand")));
  return unary(cx,
               tag == Tag::USub   ? Op::Neg
               : tag == Tag::UAdd ? Op::Pos
                                  : Op::Invert,
               field(cx, node, "operand"));
}

Val evaluate_node(Context& cx, const Syntax& node) {
  switch (node.tag) {
    case Tag::Constant:
      return node.object("value");
    case Tag::Name:
      return load_name(cx, node.object("id"));
    case Tag::Attribute:
      return get_attribute(cx, field(cx, node, "value"), node.object("attr"));
    case Tag::Call:
      return evaluate_call(cx, node);
    case Tag::Subscript: {
      const Val container = field(cx, node, "value");
      return get_item(cx, container, field(cx, node, "slice"));
    }
    case Tag::Slice: {
      const Val start = field(cx, node, "lower");
      const Val stop = field(cx, node, "upper");
      const Val step = field(cx, node, "step");
      return checked(PySlice_New(start.ptr(), stop.ptr(), step.ptr()));
    }
    case Tag::BinOp: {
      const Val left = field(cx, node, "left");
      return binary(cx, operation_for(node.child("op")->tag), left, field(cx, node, "right"));
    }
    case Tag::UnaryOp:
      return evaluate_unary(cx, node);
    case Tag::BoolOp:
      return connect_from(cx, node, 0);
    case Tag::Compare:
      return compare_from(cx, node, 0, field(cx, node, "left"));
    case Tag::IfExp:
      return choose(
          cx, evaluate_condition(cx, *node.child("test")), [&] { return field(cx, node, "body"); },
          [&] { return field(cx, node, "orelse"); });
    case Tag::Tuple:
      return join_items(cx, evaluate_items(cx, node.children("elts")));
    case Tag::List:
    case Tag::Set:
      return convert_sequence(cx, join_items(cx, evaluate_items(cx, node.children("elts"))),
                              node.tag == Tag::List ? Kind::List : Kind::Set);
    case Tag::Dict:
      return evaluate_dict(cx, node);
    case Tag::ListComp:
    case Tag::SetComp:
    case Tag::DictComp:
    case Tag::GeneratorExp:
      return evaluate_comprehension(cx, node);
    case Tag::Lambda:
      return make_nested_function(cx, node);
    case Tag::JoinedStr:
      return evaluate_joined(cx, node);
    case Tag::FormattedValue:
      return evaluate_formatted(cx, node);
    case Tag::NamedExpr: {
      Val value = field(cx, node, "value");
      store_name(cx, node.child("target")->object("id"), value);
      return value;
    }
    case Tag::Yield:
    case Tag::YieldFrom:
      refuse(cx, "this `yield` stands inside an expression",
             "Write it as a statement, or as `name = yield value`");
    default:
      refuse(cx, "Python's `" + node.class_name + "` expression cannot be compiled",
             "Move it out of the compiled code");
  }
}

}  // namespace

Op operation_for(Tag tag) {
  constexpr std::pair<Tag, Op> kOperations[] = {{Tag::Add, Op::Add},
                                                {Tag::Sub, Op::Sub},
                                                {Tag::Mult, Op::Mul},
                                                {Tag::MatMult, Op::MatMul},
                                                {Tag::Div, Op::TrueDiv},
                                                {Tag::Mod, Op::Mod},
                                                {Tag::Pow, Op::Pow},
                                                {Tag::LShift, Op::LShift},
                                                {Tag::RShift, Op::RShift},
                                                {Tag::BitOr, Op::BitOr},
                                                {Tag::BitXor, Op::BitXor},
                                                {Tag::BitAnd, Op::BitAnd},
                                                {Tag::FloorDiv, Op::FloorDiv},
                                                {Tag::Eq, Op::Eq},
                                                {Tag::NotEq, Op::Ne},
                                                {Tag::Lt, Op::Lt},
                                                {Tag::LtE, Op::Le},
                                                {Tag::Gt, Op::Gt},
                                                {Tag::GtE, Op::Ge}};
  return std::ranges::find(kOperations, tag, &std::pair<Tag, Op>::first)->second;
}

Val make_nested_function(Context& cx, const Syntax& node) {
  const Val function = make_closure(cx, node);
  Closure& closure = *as<Closure>(function);
  closure.attributes = std::make_shared<Variables>();
  return cx.knowledge.knows(key_of(Topic::MergedClosure, closure.site))
             ? stage(cx, function, Lowering::Escape)
             : function;
}

Val evaluate(Context& cx, const Syntax& expression) {
  const Scoped at(cx.frame->node, &expression);
  spend_step(cx);
  Val value;
  {
    const RootScope operands(cx);
    value = if_alive(cx, evaluate_node(cx, expression));
  }
  hold(cx, value);
  if (expression.tag != Tag::Name && expression.tag != Tag::Constant) finalize_garbage(cx);
  return value;
}

Val evaluate_condition(Context& cx, const Syntax& expression) {
  const Scoped at(cx.frame->node, &expression);
  const RootScope scope(cx);
  return expression.tag == Tag::BoolOp ? connect_conditions_from(cx, expression, 0)
                                       : truth(cx, evaluate(cx, expression));
}

}  // namespace rushlight::frontend
