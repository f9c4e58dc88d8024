#pragma once

#include <deque>
#include <memory>
#include <string_view>

#include "frontend/values/python.h"

namespace rushlight::frontend {

// clang-format off
#define RUSHLIGHT_SYNTAX_TAGS(X) \
  X(FunctionDef) X(Return) X(Delete) X(Assign) X(AugAssign) X(AnnAssign) X(For) X(While) X(If) X(With) \
  X(Match) X(Raise) X(Try) X(Assert) X(Import) X(ImportFrom) X(Global) X(Nonlocal) X(Expr) X(Pass) \
  X(ClassDef) X(Break) X(Continue) X(BoolOp) X(NamedExpr) X(BinOp) X(UnaryOp) X(Lambda) X(IfExp) X(Dict) X(Set) \
  X(ListComp) X(SetComp) X(DictComp) X(GeneratorExp) X(Yield) X(YieldFrom) X(Compare) X(Call) \
  X(FormattedValue) X(JoinedStr) X(Constant) X(Attribute) X(Subscript) X(Starred) X(Name) X(List) \
  X(Tuple) X(Slice) X(Store) X(Del) X(And) X(Or) X(Add) X(Sub) X(Mult) X(MatMult) X(Div) X(Mod) X(Pow) \
  X(LShift) X(RShift) X(BitOr) X(BitXor) X(BitAnd) X(FloorDiv) X(Invert) X(Not) X(UAdd) X(USub) X(Eq) \
  X(NotEq) X(Lt) X(LtE) X(Gt) X(GtE) X(Is) X(IsNot) X(In) X(NotIn) X(ExceptHandler) X(MatchValue) \
  X(MatchSingleton) X(MatchSequence) X(MatchMapping) X(MatchClass) X(MatchStar) X(MatchAs) X(MatchOr)
// clang-format on

/// The classes of Python's `ast` module that the evaluator tells apart.
enum class Tag : uint8_t {
#define X(name) name,
  RUSHLIGHT_SYNTAX_TAGS(X)
#undef X
      Other
};

struct Code;
struct Syntax;
using Nodes = std::vector<const Syntax*>;

/// A node of Python's `ast`, with the same field names. Identifiers are interned and mangled.
struct Syntax {
  struct Field {
    std::string name;
    Nodes nodes;
    /// An identifier, a constant or a list of identifiers.
    Val object;
  };

  Tag tag = Tag::Other;
  std::string class_name;
  int line = 0, column = 0, end_line = 0, end_column = 0;
  /// The function's yields are numbered in order, and those in this range stand under this node.
  int first_yield = 0, end_yield = 0;
  /// For a def, a lambda or a comprehension, which is a generator function of its first iterable.
  const Code* code = nullptr;
  std::vector<Field> fields;

  const Nodes& children(std::string_view name) const;
  /// Null when absent.
  const Syntax* child(std::string_view name) const;
  /// Null when absent. A Python None counts as absent, except as a constant's value.
  Val object(std::string_view name) const;
  bool yields() const { return end_yield > first_yield; }
  bool holds_yield(int number) const { return number >= first_yield && number < end_yield; }
};

struct SourceFile {
  std::string path;
  py::list lines;
  bool library = false;
  /// The prelude stands in for built-ins, so messages leave it out.
  bool prelude = false;
};

struct Code {
  std::string name;
  std::shared_ptr<const SourceFile> file;
  /// The positional parameters, then the keyword-only ones.
  Vals parameters;
  size_t positional_only = 0, positional = 0;
  Val star, double_star;
  Nodes body;
  bool comprehension = false;

  /// In order of appearance, the parameters first.
  Vals locals;
  NameSet globals;
  /// The locals that an inner function names.
  NameSet captured;
  /// The names that it, or an inner function, takes from outside.
  Vals free;

  int yield_count = 0;
  /// No yield stands in a `try` or `with`, so a loop over the generator may run inside it.
  bool plain_yields = true;
  /// It has a `yield from`.
  bool delegates = false;

  std::deque<Syntax> nodes;
  std::vector<std::unique_ptr<Code>> inner;
};

/// The code of a Python function, read once for each code object. Throws what _frontend/source.py raises.
const Code& code_of(const Val& function);

}  // namespace rushlight::frontend
