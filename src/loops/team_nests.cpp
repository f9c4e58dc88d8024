#include <bit>

#include "loops/notation.h"
#include "loops/team_steps.h"
#include "loops/teams.h"
#include "schedule/teams.h"

namespace rushlight::loops {
namespace {

using Ids = std::vector<Id>;
using notation::Value;
using schedule::Statement;

Polynomial turns_of(const schedule::Loops& loops) { return schedule::count_of(loops.dimensions).exact; }

Prim combine_of(const Statement& folded) { return folded.stage->as<primitives::payload::Fold>().combine; }

class RunWriter {
 public:
  RunWriter(Elements& elements, const schedule::Run& run)
      : elements_(elements), writer_(elements.writer), run_(run) {
    for (const Statement& statement : run.statements) {
      if (statement.is_folded) folded_.push_back(&statement);
    }
  }

  const schedule::Fold::Blocks* blocks() const {
    return run_.fold && run_.fold->blocks ? &*run_.fold->blocks : nullptr;
  }
  /// What teams share out: the turns of the run's loops, for each block of its fold.
  Polynomial count() const { return turns_of(run_.loops) * (blocks() != nullptr ? blocks()->most : 1); }

  void write(const Team& team, const std::vector<Polynomial>& turns) {
    if (!run_.fold) return write_pointwise(turns);
    if (blocks() != nullptr) return write_block(team, turns[0]);
    bind_turn(writer_, run_.loops, turns[0]);
    if (folded_[0]->stage->prim == Prim::Scan) return write_scan(team);
    store_results(team, fold(team, {0, turns_of(run_.fold->loops)}));
  }

  /// Folds what the blocks of one turn have found.
  void join_blocks(const Team& team, const Polynomial& turn) {
    const Ids running = declare(/*is_wide=*/true);
    team.share({0, blocks()->most}, [&](const Polynomial& block) {
      for (size_t i = 0; i < running.size(); ++i) {
        writer_.accumulate(running[i], combine_of(*folded_[i]),
                           writer_.load(blocks()->partials[i], block * turns_of(run_.loops) + turn));
      }
    });
    bind_turn(writer_, run_.loops, turn);
    store_results(team, across(team, running));
  }

 private:
  /// Gives the stores that are still to be made. The elements that are folded go to `running`.
  std::vector<Instruction> compute_turn(const Ids& running = {}) {
    std::vector<Instruction> stores;
    for (size_t next = 0; const Statement& statement : run_.statements) {
      const Id value = elements_.of(statement);
      if (statement.is_folded) {
        take(running[next++], combine_of(statement), value);
        continue;
      }
      if (statement.is_stored)
        stores.emplace_back(writer_.access(Opcode::Store, statement.buffer, statement.offset))
            .operands.push_back(value);
      elements_.forward(statement.buffer, value);
    }
    elements_.forget();
    return stores;
  }

  void take(Id running, Prim combine, Id value) {
    const Instruction term = writer_.routine().instructions[value];
    if (combine != Prim::Add || term.opcode != Opcode::Apply || term.prim != Prim::Mul ||
        !is_float(term.element))
      return writer_.accumulate(running, combine, value);
    writer_.assign(running,
                   writer_.apply(Prim::MulAdd, {term.operands[0], term.operands[1], writer_.read(running)}));
  }

  void emit(const std::vector<Instruction>& stores) {
    for (const Instruction& store : stores) writer_.emit(store);
  }

  /// All the loads come before any store, which the compiler could not move them past.
  void write_pointwise(const std::vector<Polynomial>& turns) {
    std::vector<std::pair<Value, std::vector<Instruction>>> waiting;
    const auto number = [&](const Polynomial& value) { return Value(writer_, writer_.first_lane(value)); };
    for (const Polynomial& turn : turns) {
      const bool is_sure = turn == turns[0];
      const Value exists =
          is_sure ? Value(writer_, writer_.constant(Element::Bool, 1)) : number(turn) < number(count());
      // One past the end computes the first again, which no other thread writes meanwhile.
      bind_turn(writer_, run_.loops, is_sure ? turn : where(exists, number(turn), number(turns[0])).index());
      waiting.emplace_back(exists, compute_turn());
    }
    for (const auto& turn : waiting) notation::when(turn.first, [&] { emit(turn.second); });
  }

  void write_block(const Team& team, const Polynomial& item) {
    Polynomial block = item;
    bind_turn(writer_, run_.loops, writer_.take(block, turns_of(run_.loops)));
    const Polynomial terms = turns_of(run_.fold->loops);
    const Polynomial length = writer_.divide_up(terms, blocks()->most * team.size()) * team.size();
    const Ids results = fold(team, {block * length, writer_.minimum((block + 1) * length, terms)});
    team.alone([&] {
      for (size_t i = 0; i < results.size(); ++i) writer_.store(blocks()->partials[i], item, results[i]);
    });
  }

  /// A variable for each reduction. Only that of a stretch is not wide.
  Ids declare(bool is_wide) {
    Ids variables;
    for (const Statement* statement : folded_) {
      const Element element =
          is_wide ? running_type(*run_.fold, *statement->stage) : statement->stage->element;
      variables.push_back(writer_.declare(
          writer_.constant(element, primitives::identity_of(combine_of(*statement), element))));
    }
    return variables;
  }

  Ids across(const Team& team, Ids running) {
    for (size_t i = 0; i < running.size(); ++i)
      running[i] = team.fold(combine_of(*folded_[i]), writer_.read(running[i]));
    return running;
  }

  Ids fold(const Team& team, const Writer::Range& range) {
    const schedule::Fold& plan = *run_.fold;
    const Ids running = declare(/*is_wide=*/true);
    const auto fold_range = [&](const Writer::Range& part, const Ids& into) {
      team.share(part, [&](const Polynomial& turn) {
        bind_turn(writer_, plan.loops, turn);
        emit(compute_turn(into));
      });
    };
    if (plan.stretch > 0) {
      const int length = static_cast<int>(plan.stretch) * team.size();
      const auto fold_stretch = [&](const Polynomial& start) {
        const Ids parts = declare(/*is_wide=*/false);
        fold_range({start, writer_.minimum(start + length, range.end)}, parts);
        for (size_t i = 0; i < parts.size(); ++i) {
          writer_.accumulate(running[i], combine_of(*folded_[i]),
                             writer_.cast(writer_.read(parts[i]), running_type(plan, *folded_[i]->stage)));
        }
      };
      writer_.count(range, fold_stretch, length);
    } else if (blocks() == nullptr && plan.loops.dimensions.back().hint >= team.size()) {
      for (int variable : plan.loops.merged) writer_.bind(variable, writer_.integer(0));
      fold_nested(team, plan.loops.dimensions, running);
    } else {
      fold_range(range, running);
    }
    return across(team, running);
  }

  /// With the team along the last loop, no turn needs a division.
  void fold_nested(const Team& team, std::span<const schedule::Dimension> loops, const Ids& running) {
    const auto turn = [&](const Polynomial& index) {
      writer_.bind(loops[0].variable, writer_.first_lane(index));
      if (loops.size() > 1) return fold_nested(team, loops.subspan(1), running);
      emit(compute_turn(running));
    };
    if (loops.size() > 1) return writer_.count({0, loops[0].extent}, turn);
    team.share({0, loops[0].extent}, turn);
  }

  void store_results(const Team& team, const Ids& results) {
    team.alone([&] {
      for (size_t i = 0; i < results.size(); ++i)
        writer_.store(folded_[i]->buffer, folded_[i]->offset,
                      writer_.cast(results[i], folded_[i]->stage->element));
    });
  }

  /// The team takes as many elements as it has threads, doubles the reach of each until it has all before it,
  /// and carries the last on.
  void write_scan(const Team& team) {
    const Statement& statement = *folded_[0];
    const Prim combine = combine_of(statement);
    const Element element = statement.stage->element;
    const Element total = element == Element::Float32 ? Element::Float64 : element;
    const Value identity(writer_, writer_.constant(total, primitives::identity_of(combine, total)));
    const notation::Variable carried(identity);
    const Polynomial length = turns_of(run_.fold->loops);
    const auto scan_from = [&](const Polynomial& start) {
      const Polynomial turn = start + team.rank();
      bind_turn(writer_, run_.fold->loops, turn);
      const notation::Variable given(identity);
      writer_.when_less(turn, length, [&] {
        given.set({writer_, elements_.of(statement)});
        elements_.forget();
      });
      Value value = given;
      for (int reach = 1; reach < team.size(); reach *= 2) {
        const Value earlier(writer_,
                            team.value_of(writer_.combine(Prim::Max, team.rank() - reach, 0), value.id));
        value = where(Value(writer_, writer_.first_lane(team.rank())) < reach, value,
                      apply(combine, earlier, value));
      }
      value = apply(combine, carried, value);
      writer_.when_less(turn, length, [&] {
        writer_.store(statement.buffer, statement.offset, writer_.cast(value.id, element));
      });
      carried.set({writer_, team.value_of(team.size() - 1, value.id)});
    };
    writer_.count({0, length}, scan_from, team.size());
  }

  Elements& elements_;
  Writer& writer_;
  const schedule::Run& run_;
  std::vector<const Statement*> folded_;
};

/// A buffer in the workspace has a row for each team of the block.
void take_own_rows(Elements& elements, const schedule::Nest& nest, const Team& team) {
  const int teams = threads_in_block(elements.schedule.machine, nest.reach) / team.size();
  for (const schedule::Run& run : nest.runs) {
    for (const Statement& statement : run.statements) {
      const Buffer& buffer = elements.writer.routine().buffers[statement.buffer];
      if (buffer.place == Buffer::Place::Workspace)
        elements.writer.redirect(statement.buffer, statement.buffer, team.number() * (buffer.count / teams));
    }
  }
}

void write_rows(Elements& elements, const schedule::Nest& nest) {
  const auto write_row = [&](const Team& team, const std::vector<Polynomial>& turns) {
    bind_turn(elements.writer, nest.rows, turns[0]);
    take_own_rows(elements, nest, team);
    for (const schedule::Run& run : nest.runs) {
      RunWriter writer(elements, run);
      team.deal(writer.count(), run.loops.team, 1, std::bind_front(&RunWriter::write, &writer));
      team.wait();
    }
  };
  Team::launch(elements.writer, elements.schedule.machine, nest.reach, turns_of(nest.rows), nest.rows.team, 1,
               write_row);
}

}  // namespace

void write_launches(Elements& elements, const schedule::Nest& nest) {
  if (nest.runs.size() > 1) return write_rows(elements, nest);
  const schedule::Machine& machine = elements.schedule.machine;
  const schedule::Loops& loops = nest.runs[0].loops;
  RunWriter writer(elements, nest.runs[0]);
  Team::launch(elements.writer, machine, nest.reach, writer.count(), loops.team, loops.turns_at_once,
               std::bind_front(&RunWriter::write, &writer));
  if (const schedule::Fold::Blocks* blocks = writer.blocks()) {
    const auto size = static_cast<int>(std::bit_floor(std::min<uint64_t>(blocks->most, schedule::kWarp)));
    Team::launch(
        elements.writer, machine, blocks->joining, turns_of(loops), size, 1,
        [&](const Team& team, const std::vector<Polynomial>& turns) { writer.join_blocks(team, turns[0]); });
  }
}

}  // namespace rushlight::loops
