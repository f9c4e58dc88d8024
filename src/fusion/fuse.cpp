#include "fusion/fuse.h"

#include "fusion/group.h"
#include "fusion/products.h"
#include "fusion/scatter.h"

namespace rushlight::fusion {
namespace {

using primitives::Nodes;

/// Each look for an interrupt says when the next is due.
constexpr int64_t kTurnsBeforeFirstPoll = 4;

class Fuser {
 public:
  Fuser(const primitives::Program& program, Plan& plan)
      : program_(program),
        writer_(plan.loops),
        elements_(program, writer_),
        group_(elements_),
        products_(elements_, plan) {}

  void run() {
    writer_.in_prologue([&] { emit_prologue(); });
    emit_body(program_.main);
    leave(Status::Done);
    writer_.in_prologue([&] {
      elements_.memory.place();
      products_.pack_inputs();
    });
    writer_.finish();
  }

 private:
  void leave(Status status) { writer_.emit({.opcode = Opcode::Return, .word = static_cast<Word>(status)}); }

  void set_external(const Node& node, Id address) {
    Layout layout{.buffer = elements_.memory.add_external(node.element, address)};
    for (const Node* stride : node.strides) layout.strides.push_back(stride->polynomial);
    elements_.set_layout(node, std::move(layout));
  }

  void emit_prologue() {
    for (const Node* node : program_.prologue.nodes) {
      if (node->prim == Prim::Input) {
        set_external(*node, writer_.emit({.opcode = Opcode::Argument, .word = node->index}));
      } else if (node->prim == Prim::Argument) {
        writer_.bind(
            node->id,
            writer_.emit({.opcode = Opcode::Argument, .element = node->element, .word = node->index}));
      } else {
        writer_.bind(node->id, node->is_constant() ? writer_.constant(node->element, node->hint)
                                                   : elements_.compute(*node, {}));
      }
    }
    Id holds = writer_.constant(Element::Bool, 1);
    for (const Node* guard : program_.guards)
      holds = writer_.apply(Prim::And, {holds, writer_.bound(guard->id)});
    writer_.leave_unless(holds, Status::Mismatch);

    for (const Node* node : program_.main.nodes) {
      if (node->prim != Prim::Output) continue;
      std::vector<Id> arguments = {writer_.integer(node->index)};
      for_each_extent(*node, [&](const Node* extent) { arguments.push_back(writer_.bound(extent->id)); });
      set_external(*node, writer_.call(Service::Allocate, arguments));
    }
    turns_until_poll_ = writer_.declare(writer_.integer(kTurnsBeforeFirstPoll));
  }

  /// The one element of a value.
  Id single(const Node& node, bool computing = false) {
    for (const auto& [id, same_index] :
         computing ? elements_.stages.reads(node) : elements_.stages.reads_through(node)) {
      if (group_.will_write(elements_.layout_of(elements_.node(id)).buffer)) group_.flush();
    }
    const Index origin(node.rank());
    const Id value = computing ? elements_.compute(node, origin) : elements_.get(node, origin);
    elements_.forget();
    return value;
  }

  void emit_body(const primitives::Body& body) {
    for (const Node* node : body.nodes) {
      if (elements_.stages.home(*node) != Home::Inline) emit_node(*node);
    }
    group_.flush();
  }

  void emit_node(const Node& node) {
    switch (node.prim) {
      case Prim::MatMul:
        group_.flush();
        return products_.emit(node);
      case Prim::Check:
        return writer_.leave_unless(single(*node.operands[0]), Status::Bailed);
      case Prim::Bail:
        return leave(Status::Bailed);
      case Prim::Yield:
        writer_.emit({.opcode = Opcode::Yield,
                      .element = node.operands[0]->element,
                      .word = node.index,
                      .operands = {single(*node.operands[0])}});
        return;
      case Prim::When:
        group_.flush();
        writer_.nest({.opcode = Opcode::When, .operands = {single(*node.operands[0])}},
                     [&](Id) { emit_body(*node.body); });
        return;
      case Prim::Block:
      case Prim::Loop:
        return emit_block(node);
      case Prim::Exit:
      case Prim::Repeat:
        return emit_jump(node);
      default:
        break;
    }
    if (elements_.stages.home(node) == Home::Register && node.prim != Prim::Commit)
      return writer_.bind(node.id, single(node, true));
    for (Nest& nest : plan_stage(elements_, node)) group_.add(std::move(nest));
    if (node.prim != Prim::Scatter) return;
    group_.flush();
    emit_scatter(elements_, node);
  }

  void emit_block(const Node& node) {
    for (const Nodes* receivers : {&node.parameters, &node.results}) {
      for (const Node* receiver : *receivers) {
        if (receiver->is_single())
          variables_[receiver] = writer_.declare(writer_.constant(receiver->element, 0));
      }
    }
    pass(node.operands, node.parameters);
    const int start = elements_.memory.tick();
    writer_.nest({.opcode = Opcode::Block}, [&](Id id) {
      blocks_[&node] = id;
      receive(node.parameters);
      emit_body(*node.body);
    });
    if (node.prim == Prim::Loop) elements_.memory.close_loop(start);
    receive(node.results);
  }

  void emit_jump(const Node& node) {
    const bool repeats = node.prim == Prim::Repeat;
    pass(node.operands, repeats ? node.target->parameters : node.target->results);
    if (repeats) {
      writer_.accumulate(turns_until_poll_, Prim::Add, writer_.integer(-1));
      const Id is_due = writer_.apply(Prim::Eq, {writer_.read(turns_until_poll_), writer_.integer(0)});
      writer_.nest({.opcode = Opcode::When, .operands = {is_due}},
                   [&](Id) { writer_.assign(turns_until_poll_, writer_.call(Service::Poll, {})); });
    }
    writer_.emit({.opcode = repeats ? Opcode::Repeat : Opcode::Exit, .word = blocks_.at(node.target)});
  }

  void receive(const Nodes& receivers) {
    for (const Node* receiver : receivers) {
      if (receiver->is_single()) writer_.bind(receiver->id, writer_.read(variables_.at(receiver)));
    }
  }

  /// Gives the values to the receivers, all at once.
  void pass(const Nodes& values, const Nodes& receivers) {
    group_.flush();
    std::vector<std::pair<const Node*, const Node*>> moves;
    for (size_t i = 0; i < values.size(); ++i) {
      if (receivers[i]->is_single()) {
        writer_.assign(variables_.at(receivers[i]), single(*values[i]));
      } else if (values[i]->rank() > 0 && !elements_.share_buffer(*values[i], *receivers[i])) {
        moves.emplace_back(values[i], receivers[i]);
      } else {
        // Even with nothing written to it, the buffer is in use from here on.
        elements_.memory.touch(elements_.layout_of(*receivers[i]).buffer);
      }
    }
    // A value that another move overwrites is read from a spare copy meanwhile.
    std::map<int, std::pair<const Node*, Layout>> displaced;
    for (const auto& [value, unused] : moves) {
      const auto overwrites = [&](const auto& move) { return elements_.share_buffer(*move.second, *value); };
      if (displaced.contains(value->id) || std::ranges::none_of(moves, overwrites)) continue;
      const Layout& spare =
          displaced.try_emplace(value->id, value, elements_.new_layout(*value)).first->second.second;
      copy(*value, spare);
    }
    for (const auto& [value, receiver] : moves) {
      const Layout destination = elements_.layout_of(*receiver);
      const auto spare = displaced.find(value->id);
      if (spare != displaced.end()) std::swap(elements_.layout_of(*value), spare->second.second);
      copy(*value, destination);
      if (spare != displaced.end()) std::swap(elements_.layout_of(*value), spare->second.second);
    }
  }

  void copy(const Node& value, const Layout& destination) {
    group_.add(plan_copy(elements_, value, destination));
    group_.flush();
  }

  const primitives::Program& program_;
  Writer writer_;
  Elements elements_;
  Group group_;
  Products products_;
  std::map<const Node*, Id> variables_;
  std::map<const Node*, Id> blocks_;
  Id turns_until_poll_ = 0;
};

}  // namespace

Plan fuse(const primitives::Program& program, int word_count, Target target) {
  Plan plan{.loops = {.target = target}, .word_count = word_count};
  Fuser(program, plan).run();
  return plan;
}

}  // namespace rushlight::fusion
