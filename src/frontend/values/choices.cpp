#include "frontend/values/choices.h"

#include "frontend/values/kinds.h"

namespace rushlight::frontend {

const Staged* as_choice(const Val& value) {
  const Staged* staged = as<Staged>(value);
  return staged != nullptr && !staged->options.empty() ? staged : nullptr;
}

Val make_choice(ir::Value* selector, Staged::Options options) {
  if (options.size() == 1 && selector != nullptr) return options[0].value;
  Staged choice;
  choice.value = selector;
  for (const Staged::Option& option : options) {
    // What was lost where paths met may be anything but absent.
    const bool lost = as<Pending>(option.value) != nullptr;
    choice.type.kinds =
        choice.type.kinds | (lost ? ir::Type::any().without(Kind::Unbound) : kinds_of(option.value));
  }
  choice.options = std::move(options);
  return wrap(std::move(choice));
}

Vals options_of(const Val& value) {
  const Staged* choice = as_choice(value);
  if (choice == nullptr) return {value};
  Vals values;
  for (const Staged::Option& option : choice->options) values.push_back(option.value);
  return values;
}

}  // namespace rushlight::frontend
