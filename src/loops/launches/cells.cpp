#include "loops/launches/cells.h"

#include <map>
#include <utility>

#include "schedule/memory_plan.h"

namespace rushlight::loops {
namespace {

using schedule::MemoryPlan;

/// The owner of what stands in no Launch, and that of a buffer which no single run of a kernel has to itself.
constexpr Id kHost = -1;
constexpr Word kCellBytes = 8;
/// A kernel may have 48 KB. The rest is for its folds, and for padding.
constexpr int64_t kMostSharedBytes = 44 << 10;

class Cells {
 public:
  Cells(Routine& routine, const std::set<int>& asserted_sites)
      : code_(routine),
        asserted_sites_(asserted_sites),
        owners_(routine.instructions.size(), kHost),
        start_(routine.add({})) {}

  void run() {
    Routine& routine = code_.routine();
    survey(routine.body, kHost, /*repeats=*/false);
    Ids body = rewrite(Ids(routine.body), kHost);
    const auto scratch = std::ranges::find_if(body, [&](Id id) {
      return code_[id].opcode == Opcode::Call &&
             code_[id].word == static_cast<Word>(kernel::Service::Scratch);
    });
    const Id call = *scratch;
    const Id planned = code_[call].operands[0];
    code_[start_] = {.opcode = Opcode::Apply, .prim = Prim::Add, .operands = {call, planned}};
    Ids after = {call, start_};
    const Word extra = place_stack_buffers(after, MemoryPlan::aligned(cell_count_ * kCellBytes));
    Ids added;
    const Id bytes = code_.apply(added, Prim::Add, planned, code_.integer(extra));
    code_[call].operands[0] = bytes;
    added.insert(added.end(), after.begin(), after.end());
    body.insert(body.erase(scratch), added.begin(), added.end());
    routine.body = std::move(body);
    code_.finish();
  }

 private:
  void survey(const Ids& body, Id owner, bool repeats) {
    const Routine& routine = code_.routine();
    for (const Id id : body) {
      const Instruction& instruction = code_[id];
      owners_[id] = owner;
      for (const Id operand : instruction.operands) {
        if (owners_[operand] != kHost && owners_[operand] != owner && !cells_.contains(operand))
          cells_[operand] = cell_count_++;
      }
      if (info(instruction.opcode).word == OpcodeInfo::Means::Buffer) {
        // What a turn of the host's loop leaves there may be for the next.
        const bool is_alone = owner != kHost && !repeats && is_single_block(code_[owner]);
        Id& user = users_.try_emplace(instruction.word, owner).first->second;
        if (!is_alone || user != owner) user = kHost;
        if (const Buffer& buffer = routine.buffers[instruction.word];
            buffer.place == Buffer::Place::Workspace)
          shared_bytes_[owner] =
              std::max(shared_bytes_[owner], buffer.offset + buffer.count * info(buffer.element).bytes);
      }
      const bool is_hosts_loop =
          owner == kHost && instruction.opcode == Opcode::Block && has_jump(routine, id, Opcode::Repeat);
      survey(instruction.body, instruction.opcode == Opcode::Launch ? id : owner, repeats || is_hosts_loop);
    }
  }

  Instruction access(Opcode opcode, Element element, Word cell) {
    std::vector<Buffer>& buffers = code_.routine().buffers;
    const auto [found, is_new] = buffers_.try_emplace(element, std::ssize(buffers));
    if (is_new) buffers.push_back({element, Buffer::Place::Address, start_});
    return {.opcode = opcode,
            .element = element,
            .word = found->second,
            .operands = {code_.integer(cell * kCellBytes / info(element).bytes), code_.integer(0)}};
  }

  /// Every thread has the value, and the first stores it.
  void store(Ids& body, Word cell, Id value) {
    const Id step = code_.append(body, {.opcode = Opcode::Step});
    Ids inside;
    const Id thread = code_.append(inside, {.opcode = Opcode::ThreadNumber});
    const Id block = code_.append(inside, {.opcode = Opcode::BlockNumber});
    const Id is_first =
        code_.apply(inside, Prim::Eq, code_.apply(inside, Prim::Or, thread, block), code_.integer(0));
    Instruction put = access(Opcode::Store, code_[value].element, cell);
    put.operands.push_back(value);
    const Id stored = code_.routine().add(std::move(put));
    code_.append(inside, {.opcode = Opcode::When, .operands = {is_first}, .body = {stored}});
    code_[step].body = std::move(inside);
  }

  Ids rewrite(const Ids& body, Id owner) {
    Ids made;
    for (const Id id : body) {
      const Opcode opcode = code_[id].opcode;
      // A receiver's variable is assigned before it is read, so its first value counts for nothing.
      if (opcode == Opcode::Declare && cells_.contains(id)) continue;
      load_operands(id, owner, owner == kHost ? made : entry_);
      const bool uses_cell =
          (opcode == Opcode::Read || opcode == Opcode::Assign) && cells_.contains(code_[id].operands[0]);
      if (uses_cell && opcode == Opcode::Assign) {
        store(made, cells_.at(code_[id].operands[0]), code_[id].operands[1]);
        continue;
      }
      if (uses_cell) {
        Instruction load = access(Opcode::Load, code_[id].element, cells_.at(code_[id].operands[0]));
        code_[id] = std::move(load);
      }
      if (opcode == Opcode::Launch) {
        rewrite_launch(made, id);
        continue;
      }
      if (opcode == Opcode::Return && owner != kHost) report_failure(made, id);
      Ids inner = rewrite(Ids(code_[id].body), owner);
      code_[id].body = std::move(inner);
      made.push_back(id);
      if (cells_.contains(id)) store(made, cells_.at(id), id);
    }
    return made;
  }

  /// A kernel loads those of earlier ones once, at its start.
  void load_operands(Id user, Id owner, Ids& body) {
    for (size_t i = 0; i < code_[user].operands.size(); ++i) {
      const Id operand = code_[user].operands[i];
      if (!cells_.contains(operand) || owners_[operand] == owner || code_[operand].opcode == Opcode::Declare)
        continue;
      if (owner == kHost || !loaded_.contains(operand))
        loaded_[operand] =
            code_.append(body, access(Opcode::Load, code_[operand].element, cells_.at(operand)));
      code_[user].operands[i] = loaded_.at(operand);
    }
  }

  void report_failure(Ids& body, Id leaving) {
    const Word code = code_[leaving].word;
    if (code == 0 || asserted_sites_.contains(kernel::Outcome::of(static_cast<int32_t>(code)).site)) return;
    if (outcome_cell_ < 0) outcome_cell_ = cell_count_++;
    failures_.insert(code);
    store(body, outcome_cell_, code_.integer(code));
    code_[leaving].word = 0;
  }

  void rewrite_launch(Ids& body, Id launch) {
    loaded_.clear();
    const Ids inner = rewrite(Ids(code_[launch].body), launch);
    if (!failures_.empty()) store(entry_, outcome_cell_, code_.integer(0));
    entry_.insert(entry_.end(), inner.begin(), inner.end());
    code_[launch].body = std::exchange(entry_, {});
    body.push_back(launch);
    if (failures_.empty()) return;
    const Id outcome = code_.append(body, access(Opcode::Load, Element::Int64, outcome_cell_));
    for (const Word code : std::exchange(failures_, {})) {
      const Id has_failed = code_.apply(body, Prim::Eq, outcome, code_.integer(code));
      const Id leave = code_.routine().add({.opcode = Opcode::Return, .word = code});
      code_.append(body, {.opcode = Opcode::When, .operands = {has_failed}, .body = {leave}});
    }
  }

  /// From `offset` bytes after the first cell on. Gives where they end.
  Word place_stack_buffers(Ids& addresses, Word offset) {
    for (const auto& [number, user] : users_) {
      const Buffer buffer = code_.routine().buffers[number];
      if (buffer.place != Buffer::Place::Stack) continue;
      const int64_t bytes = MemoryPlan::aligned((buffer.count + 4) * info(buffer.element).bytes);
      if (user != kHost && shared_bytes_[user] + bytes <= kMostSharedBytes) {
        shared_bytes_[user] += bytes;
        continue;
      }
      const Id address = code_.apply(addresses, Prim::Add, start_, code_.integer(offset));
      code_.routine().buffers[number] = {buffer.element, Buffer::Place::Address, address};
      offset += bytes;
    }
    return offset;
  }

  Editor code_;
  const std::set<int>& asserted_sites_;
  /// The Launch that each instruction stands in, and the one that uses each buffer.
  Ids owners_;
  std::map<Word, Id> users_;
  std::map<Id, int64_t> shared_bytes_;
  /// The address of the first cell.
  const Id start_;
  std::map<Id, Word> cells_;
  Word cell_count_ = 0;
  Word outcome_cell_ = -1;
  /// The cells as elements of each type.
  std::map<Element, Word> buffers_;

  // Of the Launch that is being rewritten.
  Ids entry_;
  std::map<Id, Id> loaded_;
  std::set<Word> failures_;
};

}  // namespace

void pass_through_cells(Routine& routine, const std::set<int>& asserted_sites) {
  Cells(routine, asserted_sites).run();
}

}  // namespace rushlight::loops
