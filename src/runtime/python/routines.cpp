#include "runtime/python/routines.h"

#include <algorithm>
#include <map>

#include "ir/container_attributes.h"
#include "runtime/cycles.h"
#include "runtime/error.h"
#include "runtime/host_function.h"
#include "runtime/library.h"
#include "runtime/python/python.h"

namespace rushlight::runtime {
namespace {

template <class Entry>
using Index = std::multimap<std::string_view, Entry>;

template <class Entry>
Index<Entry> index_by_name(std::initializer_list<std::vector<Entry>> tables) {
  Index<Entry> index;
  for (const std::vector<Entry>& table : tables) {
    for (const Entry& entry : table) index.emplace(entry.name, entry);
  }
  return index;
}

template <class Entry>
std::vector<const Entry*> named(const Index<Entry>& index, std::string_view name) {
  std::vector<const Entry*> entries;
  for (auto [entry, end] = index.equal_range(name); entry != end; ++entry) entries.push_back(&entry->second);
  return entries;
}

template <int kIndex>
Value slice_part(const Value& slice) {
  return slice.as_sequence().items[kIndex];
}

Value get_attributes(const Value& container) {
  const Value& attributes = *attributes_in(container);
  if (attributes.is(Kind::Object)) return attributes;
  throw Refusal("the code reads an attribute of this " + type_name(container) +
                ", which has come with its items alone");
}

void set_attributes(const Value& container, const Value& attributes) {
  if (!attributes.is(Kind::Object)) raise("TypeError", "the attributes of a container must be an object");
  if (container.is(Kind::List)) {
    note_store(container.as_sequence(), attributes);
  } else {
    note_store(container.as_dict(), attributes);
  }
  *attributes_in(container) = attributes;
}

std::vector<Property> core_properties() {
  return {
      {ir::kAttributesField, Kind::List | Kind::Dict | Kind::Set, Kind::Object, get_attributes,
       set_attributes},
      {"start", Kind::Slice, ir::Type::any(), slice_part<0>},
      {"stop", Kind::Slice, ir::Type::any(), slice_part<1>},
      {"step", Kind::Slice, ir::Type::any(), slice_part<2>},
      {"real", ir::kIntegral, Kind::Int, [](const Value& x) { return Value::of_int(x.as_int()); }},
      {"imag", ir::kIntegral, Kind::Int, [](const Value&) { return Value::of_int(0); }},
      {"numerator", ir::kIntegral, Kind::Int, [](const Value& x) { return Value::of_int(x.as_int()); }},
      {"denominator", ir::kIntegral, Kind::Int, [](const Value&) { return Value::of_int(1); }},
      {"real", Kind::Float, Kind::Float, [](const Value& x) { return x; }},
      {"imag", Kind::Float, Kind::Float, [](const Value&) { return Value::of_float(0); }},
      {"real", Kind::Complex, Kind::Float,
       [](const Value& x) { return Value::of_float(x.as_complex().real()); }},
      {"imag", Kind::Complex, Kind::Float,
       [](const Value& x) { return Value::of_float(x.as_complex().imag()); }},
      {"maxlen", Kind::List, Kind::None | Kind::Int,
       [](const Value& x) {
         if (!is_deque(x)) raise_no_attribute(x, "maxlen");
         return x.as_sequence().max_length < 0 ? Value() : Value::of_int(x.as_sequence().max_length);
       }},
  };
}

std::vector<const Property*> find_properties(std::string_view name) {
  static const auto index = index_by_name({core_properties(), torch_properties()});
  return named(index, name);
}

bool takes_keyword(const Routine& routine, const std::string& keyword) {
  if (routine.keywords == "*") return true;
  return (" " + std::string(routine.keywords) + " ").find(" " + keyword + " ") != std::string::npos;
}

CallSummary summarize(const Routine& routine, const CallShape& call) {
  CallSummary summary{.result = routine.result};
  summary.effects = routine.effects | ir::kRaises;
  if (routine.refine != nullptr && !call.spread &&
      call.arguments.size() >= static_cast<size_t>(routine.fewest)) {
    routine.refine(call, summary);
  }
  const auto can_change = [](ir::Type type) { return type.may_be(ir::kMutable | Kind::Tuple | Kind::Slice); };
  if (std::ranges::any_of(call.arguments, can_change)) summary.effects |= ir::kReads;
  if (summary.result.may_be(ir::kMutable)) summary.effects |= ir::kAllocates;
  return summary;
}

}  // namespace

std::vector<Routine> methods_of(ir::Type receiver, std::vector<Routine> routines,
                                std::string_view receiver_class) {
  for (Routine& routine : routines) {
    routine.receiver = receiver;
    routine.receiver_class = receiver_class;
  }
  return routines;
}

const Routine* find_builtin(std::string_view name) {
  static const auto index =
      index_by_name({core_builtins(), math_builtins(), torch_builtins(), tape_builtins(), callback_builtins(),
                     transform_builtins(), row_builtins(), clock_builtins(), array_builtins()});
  const auto found = index.find(name);
  return found == index.end() ? nullptr : &found->second;
}

std::vector<const Routine*> find_methods(std::string_view name) {
  static const auto index =
      index_by_name({number_methods(), str_methods(), list_methods(), dict_methods(), set_methods()});
  return named(index, name);
}

bool applies_to(const Routine& method, const Value& receiver) {
  return receiver.is(method.receiver) &&
         (method.receiver_class.empty() || derives_from(class_of(receiver), method.receiver_class));
}

Value call_routine(const Routine& routine, const Args& arguments) {
  const auto count = static_cast<int>(arguments.positional());
  if (count < routine.fewest && !arguments.keywords.empty() && !routine.keywords.empty()) {
    // Python may well take it by name.
    throw Refusal("compiled code takes the first arguments of " + std::string(routine.name) +
                  "() by position");
  }
  if (count < routine.fewest || (routine.most >= 0 && count > routine.most)) {
    const int own = routine.receiver.never() ? 0 : 1;
    const std::string limit = count < routine.fewest ? "at least " + std::to_string(routine.fewest - own)
                                                     : "at most " + std::to_string(routine.most - own);
    raise("TypeError", std::string(routine.name) + "() takes " + limit + " positional arguments (" +
                           std::to_string(count - own) + " given)");
  }
  for (const std::string& keyword : arguments.keywords) {
    if (takes_keyword(routine, keyword)) continue;
    raise("TypeError",
          "'" + keyword + "' is an invalid keyword argument for " + std::string(routine.name) + "()");
  }
  return routine.run(arguments);
}

Attribute::Attribute(std::string name) : name_(std::move(name)), properties_(find_properties(name_)) {}

const Value* Attribute::field_of(const Value& receiver) const {
  if (receiver.is(Kind::Object)) return receiver.as_object().find(name_);
  const ir::Class* type = class_of(receiver);
  if (type == nullptr || !receiver.is(Kind::Tuple)) return nullptr;
  const std::vector<Value>& items = receiver.as_sequence().items;
  const size_t index = std::ranges::find(type->fields, name_) - type->fields.begin();
  return index < std::min(type->fields.size(), items.size()) ? &items[index] : nullptr;
}

const Property* Attribute::property_of(const Value& receiver) const {
  for (const Property* property : properties_) {
    if (receiver.is(property->receiver)) return property;
  }
  return nullptr;
}

Value Attribute::get(const Value& receiver) const {
  if (const Property* property = property_of(receiver)) return property->get(receiver);
  if (const Value* field = field_of(receiver)) return *field;
  if (HostFunction* function = as_host_function(receiver)) {
    if (std::optional<Value> found = function->attribute(name_)) return *found;
  }
  const ir::Class* type = class_of(receiver);
  if (type != nullptr && type->form == ir::Class::Form::Enum && name_ == "value")
    return value_of_member(receiver);
  raise_no_attribute(receiver, name_);
}

void Attribute::set(const Value& receiver, const Value& value) const {
  const Property* property = property_of(receiver);
  if (property != nullptr && property->set != nullptr) return property->set(receiver, value);
  if (property != nullptr || (!receiver.is(Kind::Object) && field_of(receiver) != nullptr)) {
    raise("AttributeError",
          "attribute '" + name_ + "' of '" + type_name(receiver) + "' objects is not writable");
  }
  const ir::Class* type = class_of(receiver);
  if (type == nullptr && !receiver.is(Kind::Tensor | Kind::Function)) raise_no_attribute(receiver, name_);
  if (!receiver.is(Kind::Object) || type->form == ir::Class::Form::Handle ||
      type->form == ir::Class::Form::Enum) {
    throw Refusal("compiled code cannot set attribute '" + name_ + "' on this " + type_name(receiver));
  }
  if (value.is(Kind::Unbound) && field_of(receiver) == nullptr) raise_no_attribute(receiver, name_);
  receiver.as_object().set(name_, value);
}

bool Attribute::is_on(const Value& receiver) const {
  if (HostFunction* function = as_host_function(receiver)) return function->attribute(name_).has_value();
  if (name_ == "maxlen" && receiver.is(Kind::List)) return is_deque(receiver);
  const ir::Class* type = class_of(receiver);
  if (type != nullptr && type->form == ir::Class::Form::Enum && name_ == "value") return true;
  return property_of(receiver) != nullptr || field_of(receiver) != nullptr;
}

std::optional<CallSummary> summarize_builtin(std::string_view name, const CallShape& call) {
  const Routine* routine = find_builtin(name);
  if (routine == nullptr) return std::nullopt;
  return summarize(*routine, call);
}

std::optional<CallSummary> summarize_method(std::string_view name, const CallShape& call) {
  std::optional<CallSummary> all;
  for (const Routine* method : find_methods(name)) {
    if (call.arguments.empty() || !call.arguments[0].may_be(method->receiver)) continue;
    const CallSummary one = summarize(*method, call);
    if (!all) {
      all = one;
      continue;
    }
    all->result = all->result | one.result;
    all->element = all->element | one.element;
    all->effects |= one.effects;
    if (all->items != one.items) all->items.clear();
  }
  return all;
}

std::optional<CallSummary> summarize_attribute(std::string_view name, ir::Type receiver) {
  CallSummary summary{.effects = ir::kPure};
  ir::Type covered;
  for (const Property* property : find_properties(name)) {
    if (!receiver.may_be(property->receiver)) continue;
    summary.result = summary.result | property->result;
    covered = covered | property->receiver;
  }
  if (covered.never()) return std::nullopt;
  if (name == "shape") summary.element = Kind::Int;
  if (receiver.may_be(ir::kMutable)) summary.effects |= ir::kReads;
  if (!receiver.within(covered) || receiver.may_be(Kind::List)) summary.effects |= ir::kRaises;
  if (summary.result.may_be(Kind::Tensor) && receiver.may_be(Kind::Tensor)) summary.effects |= ir::kComputes;
  return summary;
}

}  // namespace rushlight::runtime
