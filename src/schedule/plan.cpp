// Planning goes through the program once, in order. What is stored (stages.h) and which values share a buffer
// (coalesce.h) are settled beforehand. A stage's layout is chosen when it is reached, to suit what it reads.
// Its nests wait in a group for those that may share their loops, and a step that reads what they write
// flushes the group first. Temporaries are placed last, when their lifetimes are known.

#include "schedule/plan.h"

#include <functional>
#include <stdexcept>
#include <utility>

#include "primitives/sweep.h"
#include "schedule/attention.h"
#include "schedule/deposits.h"
#include "schedule/group.h"
#include "schedule/library_products.h"
#include "schedule/procedures.h"
#include "schedule/products.h"
#include "schedule/scatter.h"
#include "schedule/split_attention.h"
#include "schedule/winograd.h"

namespace rushlight::schedule {
namespace {

using primitives::Nodes;
using Steps = std::vector<Step>;

int64_t cost_of_row(const Node& sweep) {
  int64_t cost = 0;
  for (const Node* node : body_of(sweep)->nodes) {
    const auto* sum = node->find<primitives::payload::Contraction>();
    const Node& largest = node->prim == Prim::Deposit ? *node->operands[1] : *node;
    cost += count_hint(sum != nullptr ? sum->space : largest.shape) * info(node->prim).cost;
  }
  return divide_up(cost, primitives::SweepParts(sweep).block->hint);
}

bool needs_cpu(Prim prim) {
  return is_procedure(prim) || prim == Prim::Attend || prim == Prim::Bucket || prim == Prim::Sweep ||
         prim == Prim::Call;
}

class Planner {
 public:
  Planner(const primitives::Program& program, Schedule& schedule)
      : schedule_(schedule),
        values_(program, schedule),
        group_(values_, steps_),
        packs_(values_, schedule, steps_) {}

  void run() {
    const primitives::Program& program = *schedule_.program;
    for (const Node* node : program.prologue.nodes) {
      if (const auto* input = node->find<primitives::payload::Input>())
        values_.set_external(*node, {.place = Buffer::Place::Argument, .word = input->word});
    }
    for (const Node* node : program.main.nodes) {
      if (node->prim == Prim::Output)
        values_.set_external(*node, {.place = Buffer::Place::Output, .node = node});
    }
    walk(program.main,
         [&](const Node& node) { for_each_extent(node, [&](const Node* extent) { note_extent(*extent); }); });
    for (const Node* node : program.prologue.nodes) load_if_extent(*node);
    std::ranges::move(plan_body(program.main), std::back_inserter(steps_));
    // Which inputs are packed once, for all turns of their loops, is known only now.
    for (const Pack& pack : packs_.first_packs()) schedule_.steps.push_back({pack});
    std::ranges::move(steps_, std::back_inserter(schedule_.steps));
    values_.finish();
  }

 private:
  /// The steps that `fill` adds.
  Steps collect(const std::function<void()>& fill) {
    group_.flush();
    Steps outer = std::exchange(steps_, {});
    fill();
    group_.flush();
    return std::exchange(steps_, std::move(outer));
  }

  Steps plan_body(const primitives::Body& body) {
    return collect([&] {
      for (const Node* node : body.nodes) {
        if (values_.stages.home(*node) != Home::Inline) plan_node(*node);
        load_if_extent(*node);
      }
    });
  }

  /// A scalar step may come before the nests that wait, unless it reads what they write.
  void read_now(const Reads& reads) {
    for (const auto& [id, same_index] : reads) {
      if (group_.will_write(values_.layout_of(values_.node(id)).buffer)) group_.flush();
    }
    for (const auto& [id, same_index] : reads)
      values_.memory.touch(values_.layout_of(values_.node(id)).buffer);
  }

  void note_extent(const Node& extent) {
    for (const auto& [monomial, factor] : extent.polynomial.terms())
      in_extents_.insert(monomial.begin(), monomial.end());
  }

  /// A size or an offset may come from a tensor, as by `item`. Loops and indices need it in a register.
  void load_if_extent(const Node& node) {
    if (values_.stages.home(node) != Home::Memory || !in_extents_.contains(node.id)) return;
    read_now(values_.stages.reads_through(node));
    steps_.push_back({Scalar{&node}});
  }

  void plan_node(const Node& node) {
    if (values_.machine.is_gpu() && needs_cpu(node.prim))
      throw std::runtime_error("a GPU has no code for " + std::string(info(node.prim).name));
    if (node.prim == Prim::Sweep) return plan_sweep(node);
    if (node.prim == Prim::Call) return plan_call(node);
    if (info(node.prim).family == primitives::Family::Control) return plan_control(node);
    if (node.prim == Prim::Attend || values_.stages.chain_of(node) != nullptr) return plan_contraction(node);
    if (is_procedure(node.prim)) {
      group_.flush();
      return steps_.push_back({plan_procedure(values_, node)});
    }
    if (node.prim == Prim::Bucket) {
      group_.flush();
      return steps_.push_back({plan_bucket(values_, node)});
    }
    if (node.prim == Prim::Deposit && !is_done_in_rows(node)) {
      group_.flush();
      return steps_.push_back({plan_scatter(values_, node)});
    }
    if (values_.stages.home(node) == Home::Register && node.prim != Prim::Commit &&
        node.prim != Prim::Deposit) {
      read_now(values_.stages.reads(node));
      return steps_.push_back({Scalar{&node}});
    }
    // Its guests are written by now, though under other names.
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (values_.is_lodged(node, i)) group_.flush();
    }
    for (StageNest& nest : nests_of(values_, node)) group_.add(std::move(nest));
    if (node.prim != Prim::Scatter) return;
    group_.flush();
    steps_.push_back({plan_scatter(values_, node)});
  }

  void plan_contraction(const Node& stage) {
    const auto waits = [&](const auto& read) {
      return group_.will_write(values_.layout_of(values_.node(read.first)).buffer);
    };
    // In a sweep it goes ahead of the nests that it does not need, and so parts none of them.
    if (!is_swept(stage) || !values_.owns_buffer(stage) ||
        std::ranges::any_of(values_.stages.reads(stage), waits))
      group_.flush();
    values_.memory.tick();
    if (values_.machine.is_gpu()) {
      steps_.push_back({plan_library_product(values_, stage)});
    } else if (stage.prim == Prim::Attend && has_few_rows(stage)) {
      steps_.push_back({plan_split_attention(values_, stage)});
    } else if (stage.prim == Prim::Attend) {
      Attention attention = plan_attention(values_, packs_, stage);
      steps_.push_back({std::move(attention)});
    } else {
      const Contraction contraction(values_, *values_.stages.chain_of(stage));
      const LaneChoice choice = choose_lanes(values_, packs_, contraction);
      if (std::optional<Winograd> winograd = plan_winograd(values_, packs_, contraction, choice)) {
        steps_.push_back({*std::move(winograd)});
      } else {
        Product product = plan_product(values_, packs_, contraction, choice);
        steps_.push_back({std::move(product)});
      }
    }
    values_.touch(stage);
    read_now(values_.stages.reads(stage));
    values_.memory.tick();
  }

  void plan_control(const Node& node) {
    group_.flush();
    Control control{&node};
    if (node.prim == Prim::When) read_now(values_.stages.reads(node));
    if (const Nodes* receivers = receivers_of(node))
      control.copies = collect([&] { pass(node.operands, *receivers); });
    if (const primitives::Body* body = body_of(node)) {
      const int start = values_.memory.tick();
      control.body = plan_body(*body);
      if (node.prim == Prim::Loop) values_.memory.close_loop(start);
    }
    steps_.push_back({std::move(control)});
  }

  void plan_call(const Node& node) {
    group_.flush();
    Call call{&node};
    for (const Node* operand : node.operands) {
      const Layout dense = operand->is_single() ? Layout() : values_.new_layout(*operand);
      if (!operand->is_single()) copy(*operand, dense, std::nullopt);
      call.buffers.push_back(dense.buffer);
    }
    read_now(values_.stages.reads(node));
    for (const int buffer : call.buffers) {
      if (buffer >= 0) values_.memory.touch(buffer);
    }
    steps_.push_back({std::move(call)});
  }

  void plan_sweep(const Node& node) {
    const primitives::SweepParts parts(node);
    group_.flush();
    for (size_t i = 0; i < parts.results.size(); ++i) {
      const Layout& layout = values_.layout_of(*parts.results[i]);
      if (parts.initial[i]->rank() > 0)
        group_.add(copying_nest(values_, *parts.initial[i], layout, std::nullopt));
    }
    group_.flush();
    const auto touch_all = [&] {
      for (const Node* value : {parts.count, parts.span, parts.keys}) values_.touch(*value);
      for (const Node* result : parts.results) values_.touch(*result);
    };
    values_.memory.tick();
    touch_all();
    Sweep sweep{
        .node = &node, .cost = cost_of_row(node), .first_buffer = static_cast<int>(schedule_.buffers.size())};
    values_.memory.open_sweep();
    sweep.body = plan_body(*body_of(node));
    touch_all();
    values_.memory.close_sweep();
    values_.memory.tick();
    sweep.end_buffer = static_cast<int>(schedule_.buffers.size());
    for (const Pack& pack : packs_.take_sweep_packs()) steps_.push_back({pack});
    steps_.push_back({std::move(sweep)});
  }

  /// Gives the values to the receivers, all at once.
  void pass(const Nodes& values, const Nodes& receivers) {
    std::vector<std::pair<const Node*, const Node*>> moves;
    for (size_t i = 0; i < values.size(); ++i) {
      if (receivers[i]->is_single()) {
        read_now(values_.stages.reads_through(*values[i]));
      } else if (values[i]->rank() > 0 && !values_.share_buffer(*values[i], *receivers[i])) {
        moves.emplace_back(values[i], receivers[i]);
      } else {
        // The value is there already, or is a scalar that stands for a tensor which is never read. Even with
        // nothing written to it, the buffer is in use from here on.
        values_.memory.touch(values_.layout_of(*receivers[i]).buffer);
      }
    }
    // A value that another move overwrites is read from a spare copy meanwhile.
    std::map<int, Layout> spares;
    for (const auto& [value, unused] : moves) {
      const auto overwrites = [&](const auto& move) { return values_.share_buffer(*move.second, *value); };
      if (spares.contains(value->id) || std::ranges::none_of(moves, overwrites)) continue;
      copy(*value, spares[value->id] = values_.new_layout(*value), std::nullopt);
    }
    for (const auto& [value, receiver] : moves) {
      const auto spare = spares.find(value->id);
      copy(*value, Layout(values_.layout_of(*receiver)),
           spare != spares.end() ? std::optional(spare->second) : std::nullopt);
    }
  }

  void copy(const Node& value, const Layout& destination, const std::optional<Layout>& source) {
    group_.add(copying_nest(values_, value, destination, source));
    group_.flush();
  }

  Schedule& schedule_;
  /// Of the body that is being planned.
  Steps steps_;
  Values values_;
  Group group_;
  Packs packs_;
  /// The ids of the scalars that sizes, offsets and steps are made of.
  std::set<int> in_extents_;
};

}  // namespace

Schedule plan(const primitives::Program& program, const Machine& machine) {
  Schedule schedule{.program = &program, .machine = machine, .word_count = program.word_count};
  Planner(program, schedule).run();
  return schedule;
}

}  // namespace rushlight::schedule
