#include "loops/launches/join.h"

#include <map>
#include <utility>

#include "loops/launches/footprint.h"
#include "loops/launches/residence.h"

namespace rushlight::loops {
namespace {

/// A longer kernel takes long to compile, and has more parameters than a launch can pass.
constexpr int kMostSteps = 64;

class Joiner {
 public:
  Joiner(Program& program, const std::set<int>& asserted_sites)
      : code_(program.kernel),
        residence_(program.kernel, asserted_sites),
        block_threads_(program.block_threads) {}

  void run() {
    Ids body = code_.routine().body;
    // One wait at the end then serves for all the yields.
    const auto is_yield = [&](Id id) { return code_[id].opcode == Opcode::Yield; };
    Ids yields;
    std::ranges::copy_if(body, std::back_inserter(yields), is_yield);
    std::erase_if(body, is_yield);
    body.insert(body.end() - 1, yields.begin(), yields.end());
    code_.routine().body = join(body);
  }

 private:
  /// The host's instructions go ahead of those of the GPU's that they do not need.
  struct Parts {
    Ids host;
    Ids waiting;
    int steps = 0;
  };

  Ids join(const Ids& body) {
    Parts parts;
    for (const Id id : body) {
      const Opcode opcode = code_[id].opcode;
      if (opcode == Opcode::Launch) {
        add_launch(parts, id);
        continue;
      }
      if (needs_waiting(parts, id)) flush(parts);
      if (residence_.is_resident(id)) {
        add_resident(parts, id);
      } else if (is_scalar_work(opcode)) {
        (residence_.is_gpus(id) ? parts.waiting : parts.host).push_back(id);
      } else {
        // Nothing that waits is needed for a failure.
        if (opcode != Opcode::Return || code_[id].word == 0) flush(parts);
        Ids inner = opcode == Opcode::For ? code_[id].body : join(Ids(code_[id].body));
        code_[id].body = std::move(inner);
        parts.host.push_back(id);
      }
    }
    if (parts.host.empty() || code_[parts.host.back()].opcode != Opcode::Return) flush(parts);
    return std::move(parts.host);
  }

  /// Whether the host needs a value of those that wait, for this or for its own part of what is inside.
  bool needs_waiting(const Parts& parts, Id id) const {
    const auto waits = [&](Id operand) { return std::ranges::count(parts.waiting, operand) > 0; };
    const auto needs = [&](Id inner) {
      return code_[inner].opcode != Opcode::Launch && needs_waiting(parts, inner);
    };
    return !residence_.is_gpus(id) &&
           (std::ranges::any_of(code_[id].operands, waits) || std::ranges::any_of(code_[id].body, needs));
  }

  void flush(Parts& parts) {
    if (parts.waiting.empty()) return;
    code_.append(
        parts.host,
        {.opcode = Opcode::Launch, .word = block_threads_, .body = std::exchange(parts.waiting, {})});
    parts.steps = 0;
  }

  void make_step(Id launch) {
    code_[launch].opcode = Opcode::Step;
    code_[launch].word = 0;
  }

  void add_launch(Parts& parts, Id launch) {
    if (is_single_block(code_[launch])) {
      make_step(launch);
      parts.waiting.push_back(launch);
      if (++parts.steps >= kMostSteps) flush(parts);
      return;
    }
    if (std::ranges::count(parts.waiting, code_[launch].operands[0]) > 0 ||
        !can_precede(parts.waiting, launch))
      flush(parts);
    Ids& body = code_[launch].body;
    body.insert(body.begin(), parts.waiting.begin(), parts.waiting.end());
    parts.waiting.clear();
    parts.host.push_back(launch);
  }

  /// Whether every thread of the launch may run these first, while others are further on.
  bool can_precede(const Ids& scalars, Id launch) const {
    Footprint before;
    for (const Id id : scalars) {
      const Opcode opcode = code_[id].opcode;
      if (opcode != Opcode::Apply && opcode != Opcode::Load && !residence_.is_assertion(code_[id]))
        return false;
      before.add(code_.routine(), id);
    }
    Footprint own;
    own.add(code_.routine(), launch);
    return !before.meets(own);
  }

  void add_resident(Parts& parts, Id structure) {
    const bool has_gpus_work = contains(code_.routine(), structure, [&](const Instruction& inner) {
      return inner.opcode == Opcode::Launch || residence_.is_gpus(static_cast<Id>(&inner - &code_[0]));
    });
    if (has_gpus_work) {
      Copies copies;
      const Id copy = copy_for_gpu(structure, copies, parts);
      parts.waiting.push_back(copy);
    }
    if (residence_.is_gpus(structure)) return;
    keep_hosts_part(structure);
    parts.host.push_back(structure);
  }

  using Copies = std::map<Id, Id>;

  /// The host's variables begin there with the values that they have now.
  Id operand_for_gpu(Id operand, Copies& copies, Parts& parts) {
    if (const auto found = copies.find(operand); found != copies.end()) return found->second;
    if (code_[operand].opcode != Opcode::Declare || residence_.is_gpus(operand)) return operand;
    const Element element = code_[operand].element;
    const Id now =
        code_.append(parts.host, {.opcode = Opcode::Read, .element = element, .operands = {operand}});
    return copies[operand] = code_.append(parts.waiting,
                                          {.opcode = Opcode::Declare, .element = element, .operands = {now}});
  }

  Id copy_for_gpu(Id id, Copies& copies, Parts& parts) {
    Instruction own = code_[id];
    const Ids body = std::exchange(own.body, {});
    const bool is_launch = own.opcode == Opcode::Launch;
    for (Id& operand : own.operands) operand = operand_for_gpu(operand, copies, parts);
    if (info(own.opcode).word == OpcodeInfo::Means::Block) own.word = copies.at(static_cast<Id>(own.word));
    // The host has come to any failure of its own first.
    if (own.opcode == Opcode::Return && !residence_.is_gpus(id) && !residence_.is_assertion(own))
      own.word = 0;
    const Id copy = copies[id] = code_.routine().add(std::move(own));
    if (is_launch) make_step(copy);
    Ids inner;
    for (const Id item : body) {
      if (!is_check(code_.routine(), code_[item]) || residence_.is_gpus(item))
        inner.push_back(copy_for_gpu(item, copies, parts));
    }
    code_[copy].body = std::move(inner);
    return copy;
  }

  void keep_hosts_part(Id structure) {
    Ids& body = code_[structure].body;
    std::erase_if(body, [&](Id id) { return code_[id].opcode == Opcode::Launch || residence_.is_gpus(id); });
    for (const Id id : body) keep_hosts_part(id);
  }

  Editor code_;
  const Residence residence_;
  const int block_threads_;
};

}  // namespace

void join_launches(Program& program, const std::set<int>& asserted_sites) {
  Joiner(program, asserted_sites).run();
}

}  // namespace rushlight::loops
