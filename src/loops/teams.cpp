#include "loops/teams.h"

#include <bit>
#include <limits>

#include "loops/notation.h"
#include "schedule/teams.h"

namespace rushlight::loops {
namespace {

using schedule::kWarp;

std::vector<Polynomial> turns_from(const Polynomial& first, int apart, int count) {
  std::vector<Polynomial> turns;
  for (int k = 0; k < count; ++k) turns.push_back(first + int64_t{k} * apart);
  return turns;
}

}  // namespace

void Team::launch(Writer& writer, const schedule::Machine& machine, schedule::Reach reach,
                  const Polynomial& count, int size, int at_once, const Turns& fill) {
  const int threads = threads_in_block(machine, reach);
  const int teams = threads / size;
  const int64_t span = int64_t{teams} * at_once;
  Instruction launch{.opcode = Opcode::Launch, .word = threads};
  if (reach == schedule::Reach::Grid)
    launch.operands = {writer.first_lane(writer.combine(Prim::Max, writer.divide_up(count, span), 1))};
  writer.nest(std::move(launch), [&](Id) {
    const Team block(writer, writer.name(writer.emit({.opcode = Opcode::ThreadNumber})), threads);
    if (reach == schedule::Reach::Block) return block.deal(count, size, at_once, fill);
    const std::pair<Team, Polynomial> own = block.part(size);
    const Polynomial first = writer.name(
        writer.first_lane(writer.name(writer.emit({.opcode = Opcode::BlockNumber})) * span + own.second));
    writer.when_less(first, count, [&] { fill(own.first, turns_from(first, teams, at_once)); });
  });
}

std::pair<Team, Polynomial> Team::part(int size) const {
  if (size == size_) return {*this, 0};
  if (size == 1) return {{*writer_, 0, 1}, rank_};
  return {{*writer_, writer_->combine(Prim::And, rank_, size - 1), size},
          writer_->combine(Prim::ShiftRight, rank_, std::countr_zero(static_cast<unsigned>(size)))};
}

void Team::deal(const Polynomial& count, int size, int at_once, const Turns& fill) const {
  const std::pair<Team, Polynomial> own = part(size);
  const int teams = size_ / size;
  const int span = teams * at_once;
  const auto take = [&](const Polynomial& first) { fill(own.first, turns_from(first, teams, at_once)); };
  const std::optional<int64_t> known = count.constant();
  // With a known number of rounds, the compiler may write them out.
  if (known && *known % span == 0) {
    writer_->count({0, *known / span}, [&](const Polynomial& round) {
      take(writer_->name(writer_->first_lane(round * span + own.second)));
    });
  } else if (known && *known < span) {
    writer_->when_less(own.second, count, [&] { take(own.second); });
  } else {
    writer_->count({own.second, count}, take, span);
  }
}

void Team::share(const Writer::Range& range, const std::function<void(const Polynomial&)>& fill) const {
  deal(range.end - range.begin, 1, 1,
       [&](const Team&, const std::vector<Polynomial>& turns) { fill(range.begin + turns[0]); });
}

void Team::alone(const std::function<void()>& fill) const { writer_->when_less(rank_, 1, fill); }

void Team::wait() const {
  if (size_ > 1) writer_->emit({.opcode = Opcode::Barrier, .word = size_});
}

Polynomial Team::number() const {
  return writer_->combine(Prim::ShiftRight, writer_->name(writer_->emit({.opcode = Opcode::ThreadNumber})),
                          std::countr_zero(static_cast<unsigned>(size_)));
}

Id Team::value_of(const Polynomial& rank, Id value) const {
  if (size_ == 1) return value;
  return writer_->emit({.opcode = Opcode::Shuffle,
                        .element = writer_->routine().instructions[value].element,
                        .word = size_,
                        .operands = {value, writer_->first_lane(rank)}});
}

Id Team::fold(Prim combine, Id value) const {
  if (size_ <= kWarp) {
    for (int distance = size_ / 2; distance > 0; distance /= 2)
      value = writer_->apply(combine, {value, value_of(writer_->combine(Prim::Xor, rank_, distance), value)});
    return value;
  }
  const std::pair<Team, Polynomial> warp = part(kWarp);
  const int warps = size_ / kWarp;
  std::vector<Buffer>& buffers = writer_->routine().buffers;
  const Buffer wanted{writer_->routine().instructions[value].element, Buffer::Place::PerTask, -1, warps};
  const auto shared = static_cast<int>(std::ranges::find(buffers, wanted) - buffers.begin());
  if (shared == std::ssize(buffers)) buffers.push_back(wanted);
  const Id of_warp = warp.first.fold(combine, value);
  warp.first.alone([&] { writer_->store(shared, warp.second, of_warp); });
  wait();
  const Team joining = part(warps).first;
  const Id of_another = writer_->load(shared, joining.rank_);
  // The next fold stores there again.
  wait();
  return joining.fold(combine, of_another);
}

void bind_turn(Writer& writer, const schedule::Loops& loops, const Polynomial& turn) {
  for (int variable : loops.merged) writer.bind(variable, writer.integer(0));
  const schedule::Dimensions& dimensions = loops.dimensions;
  if (dimensions.empty()) return;
  // A GPU divides far faster in 32 bits.
  const std::optional<int64_t> count = schedule::count_of(dimensions).exact.constant();
  const bool is_short = dimensions.size() > 1 && count && *count <= std::numeric_limits<int32_t>::max();
  const auto number = [&](const Polynomial& value) {
    return notation::Value(writer,
                           writer.cast(writer.first_lane(value), is_short ? Element::Int32 : Element::Int64));
  };
  notation::Value rest = number(turn);
  for (size_t d = dimensions.size(); d-- > 1;) {
    const notation::Value extent = number(dimensions[d].extent);
    const notation::Value whole = std::exchange(rest, rest / extent);
    writer.bind(dimensions[d].variable, writer.cast((whole - rest * extent).id, Element::Int64));
  }
  writer.bind(dimensions[0].variable, writer.cast(rest.id, Element::Int64));
}

}  // namespace rushlight::loops
