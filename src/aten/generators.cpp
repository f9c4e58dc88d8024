#include "aten/generators.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

#include "aten/modes.h"
#include "values/error.h"
#include "values/names.h"
#include "values/python.h"

namespace rushlight::runtime {
namespace {

struct GeneratorObject final : Object {
  at::Generator generator;
};

template <class Action>
Value locked(const Value& value, const Action& action) {
  at::Generator* generator = generator_in(value);
  if (generator == nullptr) raise("TypeError", "expected a torch.Generator, but got " + type_name(value));
  const std::scoped_lock lock(generator->mutex());
  return action(*generator);
}

Value of_seed(uint64_t seed) {
  if (seed > INT64_MAX) raise_int_overflow();
  return Value::of_int(static_cast<int64_t>(seed));
}

Value manual_seed(const Args& in) {
  if (!in[1].is(Kind::Int)) raise("RuntimeError", "manual_seed expected a long, but got " + type_name(in[1]));
  return locked(in[0], [&](at::Generator& generator) {
    generator.set_current_seed(static_cast<uint64_t>(in[1].as_int()));
    return Value();
  });
}

Value seed(const Args& in) {
  return locked(in[0], [](at::Generator& generator) { return of_seed(generator.seed()); });
}

Value initial_seed(const Args& in) {
  return locked(in[0], [](at::Generator& generator) { return of_seed(generator.current_seed()); });
}

Value clone(const Args& in) {
  return locked(in[0], [](at::Generator& generator) { return of_generator(generator.clone()); });
}

}  // namespace

Value of_generator(at::Generator generator) {
  static const ClassRef type = std::make_shared<const ir::Class>(ir::Class{.name = "torch._C.Generator"});
  auto object = c10::make_intrusive<GeneratorObject>();
  object->type = type;
  object->set("device", Value::of_device(generator.device()));
  object->generator = std::move(generator);
  return Value::of_object(std::move(object));
}

at::Generator* generator_in(const Value& value) {
  auto* object = value.is(Kind::Object) ? dynamic_cast<GeneratorObject*>(&value.as_object()) : nullptr;
  return object != nullptr ? &object->generator : nullptr;
}

at::Generator new_generator(c10::Device device) {
  if (device.is_cpu()) return at::make_generator<at::CPUGeneratorImpl>();
  return at::globalContext().getAcceleratorHooksInterface(device.type()).getNewGenerator(device.index());
}

bool is_default_generator(const at::Generator& generator) {
  return generator == at::globalContext().defaultGenerator(generator.device());
}

Value copy_of_generator(const Value& generator) {
  return locked(generator, [&](at::Generator& original) {
    return is_default_generator(original) ? generator : of_generator(original.clone());
  });
}

Value generator_state(const Value& generator) {
  return locked(generator, [](at::Generator& held) { return Value::of_tensor(held.get_state()); });
}

void set_generator_state(const Value& generator, const Value& state) {
  if (!state.is(Kind::Tensor)) raise("TypeError", "expected a torch.ByteTensor, but got " + type_name(state));
  locked(generator, [&](at::Generator& held) {
    held.set_state(state.as_tensor());
    return Value();
  });
}

std::vector<Routine> generator_builtins() {
  using ir::kReads;
  using ir::kWrites;
  return {
      {"generator.new", 1, 1, Kind::Object,
       [](const Args& in) { return of_generator(new_generator(ready_device(in[0]))); }},
      {"generator.clone_state", 1, 1, Kind::Object, clone},
      {"generator.manual_seed", 2, 2, Kind::None, manual_seed, kWrites},
      {"generator.seed", 1, 1, Kind::Int, seed, kWrites},
      {"generator.initial_seed", 1, 1, Kind::Int, initial_seed, kReads},
      {"generator.get_state", 1, 1, Kind::Tensor, [](const Args& in) { return generator_state(in[0]); }},
      {"generator.set_state", 2, 2, Kind::None,
       [](const Args& in) {
         set_generator_state(in[0], in[1]);
         return Value();
       },
       kWrites},
  };
}

}  // namespace rushlight::runtime
