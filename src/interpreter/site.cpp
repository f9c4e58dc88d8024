#include "interpreter/site.h"

#include <c10/util/SmallVector.h>

#include <algorithm>

#include "aten/operator_call.h"
#include "interpreter/evaluate.h"
#include "interpreter/routines.h"
#include "values/attribute.h"
#include "values/error.h"
#include "values/host_function.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

using ir::Op;

template <class Run>
class SiteOf final : public Site {
 public:
  explicit SiteOf(Run run) : run_(std::move(run)) {}
  Value run(std::span<const Value* const> inputs) override {
    if constexpr (std::is_void_v<decltype(run_(Args{}))>) {
      run_(Args{inputs});
      return {};
    } else {
      return run_(Args{inputs});
    }
  }

 private:
  Run run_;
};

template <class Run>
std::unique_ptr<Site> site(Run run) {
  return std::make_unique<SiteOf<Run>>(std::move(run));
}

std::unique_ptr<Site> refusing_site(const std::string& reason) {
  return site([reason](const Args&) { throw Refusal(reason); });
}

/// A site for a node that takes `keywords` and `spread`.
template <class Call>
std::unique_ptr<Site> calling_site(const ir::Node& node, Call call) {
  std::vector<std::string> keywords = names_in(node, "keywords");
  const ir::Literal* positions = node.find("spread");
  if (positions == nullptr || positions->items.empty()) {
    return site(
        [call = std::move(call), keywords](const Args& in) { return call(Args{in.values, keywords}); });
  }
  std::vector<bool> spread(node.inputs.size());
  for (const ir::Literal& position : positions->items) spread.at(position.integer) = true;
  return site([call = std::move(call), keywords, spread](const Args& in) {
    c10::SmallVector<Value, 2> walked;
    c10::SmallVector<const Value*, 16> values;
    for (size_t index = 0; index < in.size(); ++index) {
      if (!spread[index]) {
        values.push_back(&in[index]);
        continue;
      }
      // A copy, since the call may change the list that is spread.
      walked.push_back(in[index].is(Kind::Tuple) ? in[index] : Value::of_tuple(items_of(in[index])));
      for (const Value& item : walked.back().as_sequence().items) values.push_back(&item);
    }
    return call(Args{{values.data(), values.size()}, keywords});
  });
}

std::unique_ptr<Site> operator_site(const ir::Node& node) {
  if (find_operator(node.operator_name) == nullptr) {
    return refusing_site("there is no operator " + node.operator_name + "; load the library that defines it");
  }
  return calling_site(node,
                      [call = std::make_unique<OperatorCall>(node)](const Args& in) { return (*call)(in); });
}

std::unique_ptr<Site> builtin_site(const ir::Node& node) {
  const std::string& name = node.get("name").text;
  const Routine* routine = find_builtin(name);
  if (routine == nullptr) return refusing_site("there is no built-in function " + name);
  return calling_site(node, [routine](const Args& in) { return call_routine(*routine, in); });
}

std::unique_ptr<Site> method_site(const ir::Node& node) {
  const std::string& name = node.get("name").text;
  return calling_site(node, [name, methods = find_methods(name)](const Args& in) {
    for (const Routine* method : methods) {
      if (applies_to(*method, in[0])) return call_routine(*method, in);
    }
    const Value bound = as_host_function(in[0]) != nullptr ? Attribute(name).get(in[0]) : Value();
    if (HostFunction* function = as_host_function(bound))
      return function->call_with_keywords({in.values.subspan(1), in.keywords});
    raise_no_attribute(in[0], name);
  });
}

Value make_dict(const Args& in, const ClassRef& type) {
  auto dict = c10::make_intrusive<Dict>();
  dict->type = type;
  for (size_t index = 0; index + 1 < in.size(); index += 2) dict->set(in[index], in[index + 1]);
  return Value::of_dict(std::move(dict));
}

Value make_set(const Args& in, const ClassRef& type) {
  auto members = c10::make_intrusive<Dict>();
  members->type = type;
  for (const Value* member : in.values) members->set(*member, {});
  return Value::of_set(std::move(members));
}

Value make_object(const Args& in, const ClassRef& type, const std::vector<std::string>& fields) {
  auto object = c10::make_intrusive<Object>();
  object->type = type;
  object->fields.reserve(fields.size());
  for (size_t index = 0; index < fields.size(); ++index) object->set(fields[index], in[index]);
  return Value::of_object(std::move(object));
}

ClassRef class_named_by(const ir::Module& module, const ir::Node& node) {
  const ir::Literal* name = node.find("class");
  if (name == nullptr) return nullptr;
  ClassRef type = module.find_class(name->text);
  if (type == nullptr) throw std::invalid_argument("the module has no class " + name->text);
  return type;
}

std::unique_ptr<Site> container_site(const ir::Node& node, const ClassRef& type) {
  switch (node.op) {
    case Op::MakeTuple:
      return site([type](const Args& in) { return Value::of_tuple(in.copy(), type); });
    case Op::MakeList:
      return site([type](const Args& in) { return Value::of_list(in.copy(), type); });
    case Op::MakeDict:
      return site([type](const Args& in) { return make_dict(in, type); });
    case Op::MakeSet:
      return site([type](const Args& in) { return make_set(in, type); });
    case Op::MakeSlice:
      return site([](const Args& in) { return Value::of_slice(in[0], in[1], in[2]); });
    case Op::MakeObject:
      return site([type, fields = names_in(node, "fields")](const Args& in) {
        return make_object(in, type, fields);
      });
    default:
      return site([handle = make_handle(type)](const Args&) { return handle; });
  }
}

std::unique_ptr<Site> attribute_site(const ir::Node& node) {
  const Attribute attribute(node.get("name").text);
  if (node.op == Op::GetAttr) return site([attribute](const Args& in) { return attribute.get(in[0]); });
  if (node.op == Op::SetAttr) return site([attribute](const Args& in) { attribute.set(in[0], in[1]); });
  return site([attribute](const Args& in) { return Value::of_bool(attribute.is_on(in[0])); });
}

}  // namespace

std::unique_ptr<Site> make_site(const ir::Module& module, const ir::Node& node) {
  const Op op = node.op;
  if (ir::is_binary_arithmetic(op)) {
    return site(
        [op, inplace = node.flag("inplace")](const Args& in) { return binary(op, in[0], in[1], inplace); });
  }
  if (ir::is_comparison(op)) return site([op](const Args& in) { return compare(op, in[0], in[1]); });
  if (op >= Op::MakeTuple && op <= Op::Handle) return container_site(node, class_named_by(module, node));
  switch (op) {
    case Op::Constant:
      return site([value = Value::of_literal(node.get("value"))](const Args&) { return value; });
    case Op::Operator:
      return operator_site(node);
    case Op::Builtin:
      return builtin_site(node);
    case Op::Method:
      return method_site(node);
    case Op::Neg:
    case Op::Pos:
    case Op::Invert:
      return site([op](const Args& in) { return unary(op, in[0]); });
    case Op::Is:
      return site([](const Args& in) { return Value::of_bool(in[0].same_as(in[1])); });
    case Op::Contains:
      return site([](const Args& in) { return Value::of_bool(contains(in[0], in[1])); });
    case Op::Truth:
      return site([](const Args& in) { return Value::of_bool(truth(in[0])); });
    case Op::Not:
      return site([](const Args& in) { return Value::of_bool(!truth(in[0])); });
    case Op::IsKind:
      return site([type = ir::Type::parse(node.get("type").text).value()](const Args& in) {
        return Value::of_bool(in[0].is(type));
      });
    case Op::IsClass:
      return site([names = names_in(node, "classes")](const Args& in) {
        const ir::Class* type = class_of(in[0]);
        return Value::of_bool(
            std::ranges::any_of(names, [&](const auto& name) { return derives_from(type, name); }));
      });
    case Op::Len:
      return site([](const Args& in) { return Value::of_int(length(in[0])); });
    case Op::GetItem:
      return site([](const Args& in) { return get_item(in[0], in[1]); });
    case Op::SetItem:
      return site([](const Args& in) { set_item(in[0], in[1], in[2]); });
    case Op::DelItem:
      return site([](const Args& in) { delete_item(in[0], in[1]); });
    case Op::Iterate:
      return site([](const Args& in) { return iterate(in[0]); });
    case Op::Unpack:
      return site([count = node.outputs.size(),
                   star = node.find("star") != nullptr ? node.get("star").integer : -1](const Args& in) {
        return unpack(in[0], count, star);
      });
    case Op::GetAttr:
    case Op::SetAttr:
    case Op::HasAttr:
      return attribute_site(node);
    default:
      throw std::invalid_argument(std::string(node.kind()) + " cannot run outside its function");
  }
}

std::vector<Value> evaluate(const ir::Module& module, const ir::Node& node, std::span<const Value> inputs) {
  std::vector<const Value*> borrowed;
  for (const Value& input : inputs) borrowed.push_back(&input);
  try {
    Value result = make_site(module, node)->run(borrowed);
    if (node.op == Op::Unpack) return result.as_sequence().items;
    if (node.outputs.empty()) return {};
    return {std::move(result)};
  } catch (...) {
    rethrow_at(node.location);
  }
}

}  // namespace rushlight::runtime
