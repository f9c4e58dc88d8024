#include "interpreter/overrides.h"

#include <algorithm>
#include <stdexcept>

#include "ir/opaque.h"
#include "values/error.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

/// The code after the node trusts the kinds of a tuple's items too.
bool could_be(const Value& result, const ir::Value& returned) {
  if (!result.is(returned.type)) return false;
  if (returned.node == nullptr || returned.node->op != ir::Op::MakeTuple) return true;
  return std::ranges::equal(result.as_sequence().items, returned.node->inputs,
                            [](const Value& item, const ir::Value* part) { return could_be(item, *part); });
}

template <class Items, class Describe>
std::string describe_tuple(const Items& items, const Describe& describe) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + describe(item);
  return "(" + text + ")";
}

std::string describe_returned(const ir::Value* value) {
  const bool is_tuple = value->node != nullptr && value->node->op == ir::Op::MakeTuple;
  return is_tuple ? describe_tuple(value->node->inputs, describe_returned) : value->type.str();
}

std::string describe_result(const Value& value) {
  return value.is(Kind::Tuple) ? describe_tuple(value.as_sequence().items, describe_result)
                               : type_name(value);
}

}  // namespace

void Overrides::set(const std::string& name, Implementation implementation) {
  // The old one dies after the lock is released, as it may need the host's own lock.
  auto held = implementation ? std::make_shared<const Implementation>(std::move(implementation)) : nullptr;
  const std::scoped_lock lock(mutex_);
  by_name_[name].swap(held);
  any_ = true;
}

void Overrides::copy_from(const Overrides& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  by_name_ = other.by_name_;
  any_ = !by_name_.empty();
}

std::shared_ptr<const Overrides::Implementation> Overrides::look_up(const ir::Node& call) const {
  if (!ir::is_opaque(call)) return nullptr;
  const std::scoped_lock lock(mutex_);
  for (const std::string& key : {call.get("opaque").text, "@" + call.get("callee").text}) {
    if (const auto found = by_name_.find(key); found != by_name_.end() && found->second != nullptr)
      return found->second;
  }
  return nullptr;
}

bool Overrides::empty() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(by_name_, [](const auto& entry) { return entry.second == nullptr; });
}

Value run_override(const Overrides::Implementation& implementation, const ir::Node& call,
                   const ir::Region& body, std::span<const Value> inputs) {
  std::vector<const Value*> borrowed;
  for (const Value& input : inputs.subspan(ir::OpaqueInputs(call).captures.size()))
    borrowed.push_back(&input);
  Value result = implementation({borrowed, names_in(call, "keywords")});

  bool fits = false;
  std::string expected;
  ir::walk(body, [&](const ir::Node& node) {
    if (node.op != ir::Op::Return || fits) return;
    fits = could_be(result, *node.inputs[0]);
    if (!fits) expected += (expected.empty() ? "" : " or ") + describe_returned(node.inputs[0]);
  });
  if (fits) return result;
  raise("TypeError", "the override of " + call.get("opaque").text + " returned " + describe_result(result) +
                         ", but the code was compiled for " + (expected.empty() ? "no result" : expected));
}

void require_opaque_name(const ir::Module& module, const std::string& name) {
  const std::vector<std::string> names = ir::opaque_names(module);
  if (std::ranges::count(names, name) > 0) return;
  std::string known;
  for (const std::string& other : names) known += (known.empty() ? "" : ", ") + other;
  throw std::invalid_argument("there is no opaque node named '" + name + "' to override; " +
                              (known.empty() ? "the program has none" : "the program has " + known));
}

}  // namespace rushlight::runtime
