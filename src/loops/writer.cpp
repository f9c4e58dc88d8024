#include "loops/writer.h"

#include <algorithm>
#include <utility>

namespace rushlight::loops {

Id Writer::emit(Instruction instruction) { return body_.emplace_back(routine_.add(std::move(instruction))); }

Id Writer::nest(Instruction instruction, const std::function<void(Id)>& fill) {
  const Id id = emit(std::move(instruction));
  std::vector<Id> outer = std::exchange(body_, {});
  fill(id);
  routine_.instructions[id].body = std::exchange(body_, std::move(outer));
  return id;
}

void Writer::finish() { routine_.body.insert(routine_.body.end(), body_.begin(), body_.end()); }

Id Writer::constant(Element element, Word value) {
  const auto [place, is_new] =
      constants_.try_emplace({element, value}, static_cast<Id>(routine_.instructions.size()));
  if (is_new) {
    routine_.instructions.push_back({.opcode = Opcode::Constant, .element = element, .word = value});
    routine_.body.push_back(place->second);
  }
  return place->second;
}

std::optional<Word> Writer::value_of(Id id) const {
  const Instruction& instruction = routine_.instructions[id];
  const bool known = instruction.opcode == Opcode::Constant && instruction.element == Element::Int64;
  return known ? std::optional(instruction.word) : std::nullopt;
}

Id Writer::apply(Prim prim, std::vector<Id> operands) {
  const Element from = routine_.instructions[operands.back()].element;
  const Element to = info(prim).family == primitives::Family::Predicate ? Element::Bool : from;
  if (operands.size() == 2) {
    const auto a = value_of(operands[0]);
    const auto b = value_of(operands[1]);
    if (a && b) return constant(to, primitives::fold(prim, from, to, std::vector{*a, *b}));
    if (prim == Prim::Mul && (a == 0 || b == 0)) return integer(0);
    if ((prim == Prim::Mul && a == 1) || (prim == Prim::Add && a == 0)) return operands[1];
    if (((prim == Prim::Mul || prim == Prim::Div) && b == 1) || (prim == Prim::Add && b == 0))
      return operands[0];
    if (prim == Prim::Rem && b == 1) return integer(0);
  }
  int lanes = 1;
  for (Id operand : operands) lanes = std::max(lanes, routine_.instructions[operand].lanes);
  return emit({.opcode = Opcode::Apply,
               .element = to,
               .lanes = lanes,
               .prim = prim,
               .operands = std::move(operands)});
}

Id Writer::cast(Id value, Element element) {
  const Instruction& source = routine_.instructions[value];
  if (source.element == element) return value;
  return emit({.opcode = Opcode::Apply,
               .element = element,
               .lanes = source.lanes,
               .prim = Prim::Cast,
               .operands = {value}});
}

Id Writer::declare(Id initial, int lanes) {
  return emit({.opcode = Opcode::Declare,
               .element = routine_.instructions[initial].element,
               .lanes = lanes,
               .operands = {initial}});
}

Id Writer::read(Id variable) {
  const Instruction& declared = routine_.instructions[variable];
  return emit(
      {.opcode = Opcode::Read, .element = declared.element, .lanes = declared.lanes, .operands = {variable}});
}

void Writer::assign(Id variable, Id value) {
  const Instruction& declared = routine_.instructions[variable];
  emit({.opcode = Opcode::Assign,
        .element = declared.element,
        .lanes = declared.lanes,
        .operands = {variable, value}});
}

Id Writer::across(Prim combine, Id vector) {
  const Instruction& source = routine_.instructions[vector];
  if (source.lanes == 1) return vector;
  return emit({.opcode = Opcode::Across, .element = source.element, .prim = combine, .operands = {vector}});
}

void Writer::leave_unless(Id condition, kernel::Outcome outcome) {
  nest({.opcode = Opcode::When, .operands = {apply(Prim::Not, {condition})}}, [&](Id) { leave(outcome); });
}

Id Writer::call(kernel::Service service, std::vector<Id> arguments, kernel::Status failure) {
  const Id result =
      emit({.opcode = Opcode::Call, .word = static_cast<Word>(service), .operands = std::move(arguments)});
  leave_unless(apply(Prim::Ne, {result, integer(0)}), {failure});
  return result;
}

Polynomial Writer::name(Id value) {
  if (const auto known = value_of(value)) return *known;
  bind(next_name_, value);
  return Polynomial::variable(next_name_--);
}

Id Writer::first_lane(const Polynomial& polynomial) {
  if (const auto known = polynomial.constant()) return integer(*known);
  Id sum = integer(0);
  for (const auto& [monomial, factor] : polynomial.terms()) {
    Id term = integer(factor);
    // Sizes come last in a monomial and loop indices first. This way the sizes' product leaves the loop.
    for (auto variable = monomial.rbegin(); variable != monomial.rend(); ++variable) {
      term = apply(Prim::Mul, {term, bound(*variable)});
    }
    sum = apply(Prim::Add, {sum, term});
  }
  return sum;
}

Id Writer::every_lane(const Polynomial& polynomial) {
  if (lanes_ == 1 || !polynomial.mentions(lane_variable_)) return first_lane(polynomial);
  const Polynomial lane = name(emit({.opcode = Opcode::Lane, .lanes = lanes_}));
  return first_lane(polynomial + polynomial.coefficient(lane_variable_) * lane);
}

Polynomial Writer::combine(Prim prim, const Polynomial& a, const Polynomial& b) {
  return name(apply(prim, {first_lane(a), first_lane(b)}));
}

void Writer::follow_redirection(int& buffer, Polynomial& offset) const {
  const auto found = redirections_.find(buffer);
  if (found == redirections_.end()) return;
  buffer = found->second.first;
  offset = offset + found->second.second;
}

void Writer::redirect(int buffer, int host, const Polynomial& offset) {
  std::pair place(host, offset);
  follow_redirection(place.first, place.second);
  redirections_[buffer] = std::move(place);
}

Id Writer::address(int buffer, const Polynomial& offset) {
  Polynomial place = offset;
  follow_redirection(buffer, place);
  return first_lane(name(emit({.opcode = Opcode::Address, .word = buffer})) +
                    place * info(routine_.buffers[buffer].element).bytes);
}

Instruction Writer::access(Opcode opcode, int buffer, Polynomial offset) {
  follow_redirection(buffer, offset);
  const Id first = first_lane(offset);
  const Id stride = first_lane(lanes_ == 1 ? 0 : offset.coefficient(lane_variable_));
  const bool varies = value_of(stride) != 0 || routine_.instructions[first].lanes > 1;
  return {.opcode = opcode,
          .element = routine_.buffers[buffer].element,
          .lanes = varies ? lanes_ : 1,
          .word = buffer,
          .operands = {first, stride}};
}

Id Writer::load(int buffer, const Polynomial& offset) { return emit(access(Opcode::Load, buffer, offset)); }

void Writer::store(int buffer, const Polynomial& offset, Id value) {
  Instruction instruction = access(Opcode::Store, buffer, offset);
  instruction.operands.push_back(value);
  emit(std::move(instruction));
}

void Writer::loop(int variable, const Range& range, int lanes, int step, const std::function<void()>& fill) {
  Instruction instruction{.opcode = Opcode::For,
                          .lanes = lanes,
                          .word = step,
                          .operands = {first_lane(range.begin), first_lane(range.end)}};
  nest(std::move(instruction), [&](Id id) {
    // A For has the lanes of its loop, but its value is the first lane's index.
    bind(variable,
         lanes == 1 ? id : emit({.opcode = Opcode::Apply, .prim = Prim::Add, .operands = {id, integer(0)}}));
    if (lanes == 1) return fill();
    lanes_ = lanes;
    lane_variable_ = variable;
    fill();
    lanes_ = 1;
  });
}

void Writer::count(const Range& range, const std::function<void(const Polynomial&)>& fill, int step) {
  const std::optional<int64_t> turns = (range.end - range.begin).constant();
  if (turns == 1) return fill(range.begin);
  if (turns == 0) return;
  const int variable = next_name_--;
  loop(variable, range, 1, step, [&] { fill(Polynomial::variable(variable)); });
}

void Writer::when_less(const Polynomial& a, const Polynomial& b, const std::function<void()>& fill) {
  if (const std::optional<int64_t> gap = (b - a).constant()) return gap > 0 ? fill() : void();
  nest({.opcode = Opcode::When, .operands = {apply(Prim::Lt, {first_lane(a), first_lane(b)})}},
       [&](Id) { fill(); });
}

Polynomial Writer::take(Polynomial& number, const Polynomial& count) {
  if (count == 1) return 0;
  const Polynomial whole = std::exchange(number, combine(Prim::Div, number, count));
  return name(first_lane(whole - number * count));
}

void Writer::parallel(const Polynomial& count, const std::optional<Polynomial>& cost,
                      const std::function<void(const Range&)>& fill) {
  if (!cost || count == 1 || in_task_) return fill({0, count});
  const Polynomial grain = combine(Prim::Max, combine(Prim::Div, thread_cost_, *cost), 1);
  nest({.opcode = Opcode::Parallel, .operands = {first_lane(count), first_lane(grain)}}, [&](Id) {
    in_task_ = true;
    fill({name(emit({.opcode = Opcode::TaskBegin})), name(emit({.opcode = Opcode::TaskEnd}))});
    in_task_ = false;
  });
}

}  // namespace rushlight::loops
