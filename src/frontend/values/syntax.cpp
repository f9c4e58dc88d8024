#include "frontend/values/syntax.h"

#include <algorithm>
#include <unordered_map>

namespace rushlight::frontend {
namespace {

Tag tag_named(const std::string& name) {
  static const std::unordered_map<std::string, Tag> tags = {
#define X(name) {#name, Tag::name},
      RUSHLIGHT_SYNTAX_TAGS(X)
#undef X
  };
  const auto found = tags.find(name);
  return found == tags.end() ? Tag::Other : found->second;
}

bool is_comprehension(Tag tag) { return tag >= Tag::ListComp && tag <= Tag::GeneratorExp; }

bool holds(const Vals& names, const Val& name) {
  return std::ranges::any_of(names, [&](const Val& other) { return other.is(name); });
}

void add_once(Vals& names, const Val& name) {
  if (!holds(names, name)) names.push_back(name);
}

/// Reads one function, and works out the scope of each name in it.
class Reader {
 public:
  Reader(Code& code, std::string owner, Reader* outer)
      : code_(code), owner_(std::move(owner)), outer_(outer) {}

  void read_function(const Val& node) {
    read_parameters(node.attr("args"));
    const Val body = node.attr("body");
    if (PyList_Check(body.ptr())) {
      for (const py::handle statement : body) code_.body.push_back(read(borrow(statement.ptr())));
    } else {
      const Syntax* value = read(body);
      code_.body = {make(Tag::Return, *value, {{"value", {value}}})};
    }
    resolve_names();
  }

 private:
  Val identifier(const py::handle& name) const {
    const std::string text = text_of(name);
    const bool is_private = text.starts_with("__") && !text.ends_with("__") && !owner_.empty();
    return intern(is_private ? "_" + owner_ + text : text);
  }

  Val declare(const py::handle& parameter) {
    Val name = identifier(parameter.attr("arg"));
    add_once(code_.locals, name);
    return name;
  }

  void read_parameters(const Val& arguments) {
    const auto read_group = [&](const char* group) {
      for (const py::handle parameter : arguments.attr(group)) code_.parameters.push_back(declare(parameter));
      return code_.parameters.size();
    };
    code_.positional_only = read_group("posonlyargs");
    code_.positional = read_group("args");
    read_group("kwonlyargs");
    if (!arguments.attr("vararg").is_none()) code_.star = declare(arguments.attr("vararg"));
    if (!arguments.attr("kwarg").is_none()) code_.double_star = declare(arguments.attr("kwarg"));
  }

  Syntax* make(Tag tag, const Syntax& place, std::vector<Syntax::Field> fields) {
    Syntax& node = code_.nodes.emplace_back(place);
    node.tag = tag;
    node.code = nullptr;
    node.fields = std::move(fields);
    return &node;
  }

  const Syntax* make_name(const char* name, const Syntax& place) {
    add_once(code_.locals, intern(name));
    return make(Tag::Name, place, {{"id", {}, intern(name)}});
  }

  /// The statement `yield value`.
  Syntax* make_yield(const Syntax* value, const Syntax& place) {
    Syntax* yield = make(Tag::Yield, place, {{"value", {value}}});
    yield->first_yield = code_.yield_count++;
    yield->end_yield = code_.yield_count;
    return make(Tag::Expr, *yield, {{"value", {yield}}});
  }

  void read_comprehension(const Val& node, const Syntax& place) {
    code_.comprehension = true;
    code_.parameters = {intern(".0")};
    code_.positional = 1;
    const Syntax* first = make_name(".0", place);
    const Syntax* element =
        place.tag == Tag::DictComp
            ? make(Tag::Tuple, place, {{"elts", {read(node.attr("key")), read(node.attr("value"))}}})
            : read(node.attr("elt"));
    const Syntax* body = make_yield(element, place);
    const py::list clauses = node.attr("generators");
    for (size_t i = clauses.size(); i-- > 0;) {
      const py::list conditions = clauses[i].attr("ifs");
      for (size_t k = conditions.size(); k-- > 0;) {
        body = make(Tag::If, *body, {{"test", {read(conditions[k])}}, {"body", {body}}});
      }
      const Syntax* iterable = i == 0 ? first : read(clauses[i].attr("iter"));
      body = make(Tag::For, *body,
                  {{"target", {read(clauses[i].attr("target"))}}, {"iter", {iterable}}, {"body", {body}}});
    }
    code_.body = {body};
    resolve_names();
  }

  void read_inner(const Val& source, Syntax& node) {
    Code& inner = *code_.inner.emplace_back(std::make_unique<Code>());
    inner.file = code_.file;
    Reader reader(inner, owner_, this);
    if (is_comprehension(node.tag)) {
      inner.name = code_.name;
      node.fields.push_back({"iter", {read(source.attr("generators")[py::int_(0)].attr("iter"))}});
      reader.read_comprehension(source, node);
    } else {
      inner.name = node.tag == Tag::Lambda ? "<lambda>" : text_of(source.attr("name"));
      for (const char* name : {"defaults", "kw_defaults"}) read_field(source.attr("args"), name, node);
      if (node.tag == Tag::FunctionDef) {
        for (const char* name : {"name", "decorator_list"}) read_field(source, name, node);
      }
      reader.read_function(source);
    }
    node.code = &inner;
    for (const Val& name : inner.free) {
      code_.captured.insert(name.ptr());
      add_once(used_, name);
    }
  }

  void read_field(const Val& source, const std::string& name, Syntax& node) {
    const Val value = py::getattr(source, name.c_str(), py::none());
    const auto is_node = [](const py::handle& item) { return py::hasattr(item, "_fields"); };
    Syntax::Field field{name};
    if (name == "value" && (node.tag == Tag::Constant || node.tag == Tag::MatchSingleton)) {
      field.object = value;
    } else if (PyList_Check(value.ptr())) {
      py::list names;
      for (const py::handle item : value) {
        if (PyUnicode_Check(item.ptr())) {
          names.append(identifier(item));
        } else {
          field.nodes.push_back(item.is_none() ? nullptr : read(borrow(item.ptr())));
        }
      }
      field.object = names;
    } else if (is_node(value)) {
      field.nodes = {read(value)};
    } else if (!value.is_none()) {
      const bool mangled = PyUnicode_Check(value.ptr()) && name != "arg";
      field.object = mangled ? identifier(value) : value;
    }
    node.fields.push_back(std::move(field));
  }

  const Syntax* read(const Val& source) {
    Syntax& node = code_.nodes.emplace_back();
    node.class_name = name_of_type(type_of(source));
    node.tag = tag_named(node.class_name);
    if (py::hasattr(source, "lineno")) {
      node.line = source.attr("lineno").cast<int>();
      node.column = source.attr("col_offset").cast<int>();
      node.end_line = source.attr("end_lineno").cast<int>();
      node.end_column = source.attr("end_col_offset").cast<int>();
    }
    node.first_yield = code_.yield_count;
    if (node.tag == Tag::FunctionDef || node.tag == Tag::Lambda || is_comprehension(node.tag)) {
      read_inner(source, node);
    } else if (node.tag == Tag::ClassDef) {
      read_field(source, "name", node);
      node.fields.push_back({"inert", {}, known().source.attr("is_inert_class")(source)});
    } else if (node.tag == Tag::NamedExpr && code_.comprehension) {
      read_named_expression(source, node);
    } else {
      for (const py::handle name : source.attr("_fields")) {
        if (text_of(name) != "annotation") read_field(source, text_of(name), node);
      }
    }
    if (node.tag == Tag::Yield || node.tag == Tag::YieldFrom) ++code_.yield_count;
    node.end_yield = code_.yield_count;
    if (node.yields() && (node.tag == Tag::Try || node.tag == Tag::With)) code_.plain_yields = false;
    note_names(node);
    const bool delegates = node.tag == Tag::Expr && node.child("value")->tag == Tag::YieldFrom;
    return delegates ? expand_yield_from(*node.child("value")) : &node;
  }

  /// In a comprehension, `:=` binds in the function around it.
  void read_named_expression(const Val& source, Syntax& node) {
    for (const char* name : {"target", "value"}) read_field(source, name, node);
    const Val name = node.child("target")->object("id");
    Reader* reader = this;
    for (; reader->code_.comprehension; reader = reader->outer_) reader->nonlocals_.insert(name.ptr());
    add_once(reader->code_.locals, name);
  }

  const Syntax* expand_yield_from(const Syntax& node) {
    code_.delegates = true;
    const Syntax* item = make_name(".item", node);
    const Syntax* yield = make(Tag::Expr, node, {{"value", {make(Tag::Yield, node, {{"value", {item}}})}}});
    return make(Tag::For, node, {{"target", {item}}, {"iter", {node.child("value")}}, {"body", {yield}}});
  }

  void note_names(const Syntax& node) {
    switch (node.tag) {
      case Tag::Name: {
        const Tag use = node.child("ctx")->tag;
        add_once(used_, node.object("id"));
        if (use == Tag::Store || use == Tag::Del) add_once(code_.locals, node.object("id"));
        break;
      }
      case Tag::Global:
      case Tag::Nonlocal:
        for (const py::handle name : node.object("names")) {
          (node.tag == Tag::Global ? code_.globals : nonlocals_).insert(name.ptr());
        }
        break;
      case Tag::Import:
      case Tag::ImportFrom:
        for (const Syntax* alias : node.children("names")) {
          const std::string bound = text_of(alias->object(alias->object("asname") ? "asname" : "name"));
          add_once(code_.locals, intern(bound.substr(0, bound.find('.'))));
        }
        break;
      case Tag::ClassDef:
      case Tag::FunctionDef:
      case Tag::ExceptHandler:
      case Tag::MatchAs:
      case Tag::MatchStar:
      case Tag::MatchMapping:
        if (const Val name = node.object(node.tag == Tag::MatchMapping ? "rest" : "name"))
          add_once(code_.locals, name);
        break;
      default:
        break;
    }
  }

  void resolve_names() {
    std::erase_if(code_.locals, [&](const Val& name) {
      return nonlocals_.contains(name.ptr()) || code_.globals.contains(name.ptr());
    });
    for (const Val& name : used_) {
      if (!holds(code_.locals, name) && !code_.globals.contains(name.ptr())) code_.free.push_back(name);
    }
  }

  Code& code_;
  /// The enclosing class, without leading underscores, for private names.
  std::string owner_;
  Reader* outer_;
  Vals used_;
  NameSet nonlocals_;
};

}  // namespace

const Nodes& Syntax::children(std::string_view name) const {
  static const Nodes none;
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? none : found->nodes;
}

const Syntax* Syntax::child(std::string_view name) const {
  const Nodes& nodes = children(name);
  return nodes.empty() ? nullptr : nodes.front();
}

Val Syntax::object(std::string_view name) const {
  const auto found = std::ranges::find(fields, name, &Field::name);
  return found == fields.end() ? Val() : found->object;
}

const Code& code_of(const Val& function) {
  // Each entry keeps its code object, so that the address is never reused.
  static auto& cache = *new std::unordered_map<PyObject*, std::pair<Val, std::unique_ptr<Code>>>();
  const Val object = borrow(PyFunction_GET_CODE(function.ptr()));
  if (const auto found = cache.find(object.ptr()); found != cache.end()) return *found->second.second;

  const Val definition = known().source.attr("definition_of")(function);
  auto code = std::make_unique<Code>();
  code->name = text_of(object.attr("co_name"));
  code->file = std::make_shared<SourceFile>(SourceFile{.path = text_of(object.attr("co_filename")),
                                                       .lines = definition.attr("lines"),
                                                       .library = definition.attr("library").cast<bool>(),
                                                       .prelude = definition.attr("prelude").cast<bool>()});
  Reader(*code, text_of(definition.attr("owner")), nullptr).read_function(definition.attr("node"));
  return *cache.try_emplace(object.ptr(), object, std::move(code)).first->second.second;
}

}  // namespace rushlight::frontend
