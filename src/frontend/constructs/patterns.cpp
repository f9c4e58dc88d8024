#include "frontend/constructs/patterns.h"

#include <algorithm>

#include "frontend/constructs/attributes.h"
#include "frontend/constructs/calls.h"
#include "frontend/constructs/expressions.h"
#include "frontend/constructs/items.h"
#include "frontend/constructs/iteration.h"
#include "frontend/constructs/names.h"
#include "frontend/constructs/operators.h"
#include "frontend/constructs/statements.h"
#include "frontend/constructs/type_tests.h"
#include "frontend/control/branches.h"

namespace rushlight::frontend {
namespace {

/// Matches one pattern. The path goes on where it fits, and jumps to `failed` where it does not.
class Matcher {
 public:
  Matcher(Context& cx, Label& failed) : cx_(cx), failed_(failed) {}

  void require(const Val& condition) {
    branch(cx_, condition, {}, [&] { cx_.flow.jump(failed_); });
    if_alive(cx_, {});
  }

  void match(const Syntax& pattern, const Val& given) {
    const Scoped at(cx_.frame->node, &pattern);
    const Val subject = if_alive(cx_, given);
    switch (pattern.tag) {
      case Tag::MatchValue:
        return require(truth(cx_, compare(cx_, ir::Op::Eq, subject, evaluate(cx_, *pattern.child("value")))));
      case Tag::MatchSingleton:
        return require(identical(cx_, subject, pattern.object("value")));
      case Tag::MatchSequence:
        return match_sequence(pattern.children("patterns"), subject);
      case Tag::MatchMapping:
        return match_mapping(pattern, subject);
      case Tag::MatchClass:
        return match_class(pattern, subject);
      case Tag::MatchOr:
        return match_any(pattern.children("patterns"), subject);
      default:
        if (const Syntax* inner = pattern.child("pattern")) match(*inner, subject);
        if (const Val name = pattern.object("name")) store_name(cx_, name, subject);
    }
  }

 private:
  void match_sequence(const Nodes& parts, const Val& subject) {
    require(call_prelude(cx_, "is_sequence", {subject}));
    const auto star = std::ranges::find(parts, Tag::MatchStar, &Syntax::tag);
    const bool open = star != parts.end();
    const Val length = length_of(cx_, if_alive(cx_, subject));
    require(compare(cx_, open ? ir::Op::Ge : ir::Op::Eq, length, py::int_(parts.size() - (open ? 1 : 0))));
    const Vals items = unpack(cx_, if_alive(cx_, subject), parts.size(),
                              open ? static_cast<int>(star - parts.begin()) : kNoStar);
    for (size_t i = 0; i < parts.size(); ++i) match(*parts[i], items[i]);
  }

  void match_mapping(const Syntax& pattern, const Val& subject) {
    require(call_prelude(cx_, "is_mapping", {subject}));
    Vals keys;
    for (const Syntax* key : pattern.children("keys")) {
      keys.push_back(evaluate(cx_, *key));
      require(contains(cx_, if_alive(cx_, subject), keys.back()));
      match(*pattern.children("patterns")[keys.size() - 1],
            get_item(cx_, if_alive(cx_, subject), keys.back()));
    }
    if (const Val rest = pattern.object("rest"))
      store_name(cx_, rest, call_prelude(cx_, "without_keys", {subject, tuple_from(keys)}));
  }

  void match_class(const Syntax& pattern, const Val& subject) {
    const Val type = evaluate(cx_, *pattern.child("cls"));
    require(is_instance(cx_, subject, type));
    Nodes parts = pattern.children("patterns");
    const Val positional = get_attribute_or(cx_, type, intern("__match_args__"), [] { return py::tuple(); });
    // A built-in class, as in `int(n)`, matches its one pattern against the whole subject.
    if (parts.size() == 1 && py::len(positional) == 0) return match(*parts[0], subject);
    Vals names;
    for (size_t i = 0; i < parts.size(); ++i) names.push_back(get_item(cx_, positional, py::int_(i)));
    for (const py::handle name : pattern.object("kwd_attrs")) names.push_back(borrow(name.ptr()));
    parts.insert(parts.end(), pattern.children("kwd_patterns").begin(),
                 pattern.children("kwd_patterns").end());
    for (size_t i = 0; i < parts.size(); ++i) {
      match(*parts[i], get_attribute_or(cx_, if_alive(cx_, subject), names[i], [&]() -> Val {
        cx_.flow.jump(failed_);
        throw PathEnded();
      }));
    }
  }

  void match_any(const Nodes& choices, const Val& subject) {
    with_label(cx_, [&](Label& matched) {
      for (const Syntax* choice : choices) {
        with_label(cx_, [&](Label& next) {
          Matcher(cx_, next).match(*choice, subject);
          cx_.flow.jump(matched);
        });
        if_alive(cx_, {});
      }
      cx_.flow.jump(failed_);
    });
    if_alive(cx_, {});
  }

  Context& cx_;
  Label& failed_;
};

}  // namespace

void execute_match(Context& cx, const Syntax& statement) {
  const Nodes& cases = statement.children("cases");
  for (const Syntax* one : cases) {
    if (resumes_in(*cx.frame, one->children("body"))) return execute(cx, one->children("body"));
  }
  const Val subject = evaluate(cx, *statement.child("subject"));
  with_label(cx, [&](Label& after) {
    for (const Syntax* one : cases) {
      with_label(cx, [&](Label& next) {
        Matcher matcher(cx, next);
        matcher.match(*one->child("pattern"), subject);
        if (const Syntax* guard = one->child("guard")) matcher.require(evaluate_condition(cx, *guard));
        execute(cx, one->children("body"));
        if (cx.flow.alive()) cx.flow.jump(after);
      });
      if (!cx.flow.alive()) return;
    }
  });
}

}  // namespace rushlight::frontend
