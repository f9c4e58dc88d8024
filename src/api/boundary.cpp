#include "api/boundary.h"

#include <algorithm>

#include "api/arguments.h"
#include "aten/ivalue.h"
#include "values/error.h"
#include "values/host_function.h"
#include "values/recursion.h"

namespace rushlight {
namespace {

using runtime::Args;
using runtime::Value;

std::string builtin_base(const ir::Class& type) {
  const auto is_builtin = [](const std::string& name) {
    return name.find('.') == std::string::npos && runtime::builtin_exception(name) != nullptr;
  };
  if (is_builtin(type.name)) return type.name;
  const auto base = std::ranges::find_if(type.bases, is_builtin);
  return base != type.bases.end() ? *base : "Exception";
}

class HostCallable final : public runtime::HostFunction {
 public:
  explicit HostCallable(Callable function) : function_(std::move(function)) {}

  Value call(std::span<const Value> arguments) override {
    std::vector<const Value*> borrowed;
    borrowed.reserve(arguments.size());
    for (const Value& argument : arguments) borrowed.push_back(&argument);
    return call_with_keywords(Args{borrowed});
  }

  Value call_with_keywords(const Args& arguments) override { return api::call_host(function_, arguments); }

  std::optional<Value> attribute(std::string_view name) override {
    if (name != "forward" && name != "__call__") return std::nullopt;
    return Value::of_function(c10::intrusive_ptr<HostCallable>::reclaim_copy(this));
  }

  bool map_elements(const Args& /*tensors*/) override { return false; }

 private:
  Callable function_;
};

}  // namespace

void api::throw_to_host() {
  try {
    throw;
  } catch (const runtime::PythonError& error) {
    throw ProgramError(builtin_base(error.type()), error.what());
  } catch (const runtime::ContractError& error) {
    throw ProgramError("TypeError", std::string("TypeError: ") + error.what());
  } catch (const runtime::Refusal& error) {
    throw ProgramError(
        "RuntimeError",
        std::string("this call breaks an assumption made when the code was compiled: ") + error.what());
  } catch (const runtime::Interrupted& error) {
    throw Cancelled(error.what());
  }
}

Value api::call_host(const Callable& function, const Args& arguments) {
  const runtime::RecursionGuard guard;
  std::vector<c10::IValue> inputs;
  inputs.reserve(arguments.positional());
  for (size_t index = 0; index < arguments.positional(); ++index)
    inputs.push_back(runtime::to_ivalue(arguments[index]));
  Kwargs kwargs;
  for (const std::string& keyword : arguments.keywords)
    kwargs[keyword] = runtime::to_ivalue(*arguments.keyword(keyword));
  try {
    return runtime::from_ivalue(function(inputs, kwargs));
  } catch (const ProgramError& error) {
    std::string_view message = error.what();
    if (message.starts_with(error.type() + ": ")) message.remove_prefix(error.type().size() + 2);
    runtime::raise(runtime::builtin_exception(error.type()) ? error.type() : "RuntimeError",
                   std::string(message));
  } catch (const Cancelled& error) {
    throw runtime::Interrupted(error.what());
  }
}

c10::IValue callable(Callable function) {
  if (!function) throw std::invalid_argument("callable() was given an empty function");
  return runtime::to_ivalue(Value::of_function(c10::make_intrusive<HostCallable>(std::move(function))));
}

c10::IValue call(const c10::IValue& function, const std::vector<c10::IValue>& inputs) {
  try {
    const Value callee = runtime::from_ivalue(function);
    if (!callee.is(ir::Kind::Function)) runtime::raise("TypeError", function.tagKind() + " is not callable");
    api::Arguments converter;
    std::vector<Value> arguments;
    arguments.reserve(inputs.size());
    for (const c10::IValue& input : inputs) arguments.push_back(converter.convert(input, ir::Type::any()));
    return converter.finish([&] { return callee.as_function().call(arguments); });
  } catch (const runtime::Error&) {
    api::throw_to_host();
  }
}

void detail::require_inputs(size_t count, const std::vector<c10::IValue>& inputs, const Kwargs& kwargs) {
  if (!kwargs.empty())
    throw ProgramError("TypeError",
                       "the C++ function takes no keyword, but got '" + kwargs.begin()->first + "'");
  if (inputs.size() != count) {
    throw ProgramError("TypeError", "the C++ function takes " + std::to_string(count) + " arguments but " +
                                        std::to_string(inputs.size()) + " were given");
  }
}

void detail::reject_input(size_t index, const c10::IValue& input) {
  throw ProgramError("TypeError", "the C++ function cannot take a " + input.tagKind() + " as argument " +
                                      std::to_string(index + 1));
}

}  // namespace rushlight
