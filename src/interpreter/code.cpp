#include "interpreter/code.h"

#include <algorithm>

#include "interpreter/accelerator.h"
#include "interpreter/site.h"

namespace rushlight::runtime {
namespace {

using ir::Op;

/// The kinds that can keep much memory alive.
constexpr ir::Type kWorthReleasing = ir::kMutable | Kind::Tuple | Kind::Function;

const ir::Region* defining_region(const ir::Value& value) {
  return value.node != nullptr ? value.node->parent : value.region;
}

/// The last node of a value's own region that uses it, itself or through a node inside it.
struct LastUse {
  const ir::Node* node = nullptr;
  bool inside = false;
};

class Assembler {
 public:
  Assembler(const ir::Module& module, Code& code, Accelerator& accelerator)
      : module_(module), code_(code), accelerator_(accelerator) {}

  void run(const ir::Region& body) {
    assign_registers(body.parameters);
    ir::walk(body, [&](const ir::Node& node) { survey(node); });
    for (const auto& [value, use] : last_uses_) {
      const Operand operand = code_.operand_of(*value);
      if (operand < 0 || !value->type.may_be(kWorthReleasing)) continue;
      const bool at_entry = use.node->op == Op::Loop && !use.inside && value->node != use.node;
      (at_entry ? entry_releases_ : releases_)[use.node].push_back(operand);
    }
    assemble(body);
  }

 private:
  struct Handler {
    int32_t parameter = -1;
    /// The instructions that it covers.
    std::vector<size_t> covered;
  };

  void assign_registers(const std::vector<ir::Value*>& values) {
    for (const ir::Value* value : values) code_.operands[value] = code_.register_count++;
  }

  int32_t first_register(const std::vector<ir::Value*>& values) const {
    return values.empty() ? -1 : code_.operand_of(*values.front());
  }

  void survey(const ir::Node& node) {
    for (const ir::Value* input : node.inputs) {
      const ir::Node* user = &node;
      while (user->parent != defining_region(*input)) user = user->parent->owner;
      last_uses_[input] = {user, user != &node};
    }
    if (node.op == Op::Constant || node.op == Op::Undefined) {
      code_.operands[node.output()] = ~static_cast<Operand>(code_.constants.size());
      code_.constants.push_back(node.op == Op::Constant ? Value::of_literal(node.get("value")) : Value());
      return;
    }
    assign_registers(node.outputs);
    for (const ir::Value* output : node.outputs) last_uses_[output] = {&node, false};
    for (const ir::Region* region : node.regions) assign_registers(region->parameters);
  }

  int32_t pc() const { return static_cast<int32_t>(code_.instructions.size()); }

  std::span<const Operand> keep(std::vector<Operand> operands) {
    if (operands.empty()) return {};
    return code_.operand_lists.emplace_back(std::move(operands));
  }

  /// An instruction with the node's inputs as operands. The reference lasts until the next one is made.
  Instruction& emit(Opcode opcode, const ir::Node& node) {
    std::vector<Operand> operands;
    for (const ir::Value* input : node.inputs) operands.push_back(code_.operand_of(*input));
    if (handler_ != nullptr) handler_->covered.push_back(code_.instructions.size());
    return code_.instructions.emplace_back(Instruction{
        .opcode = opcode,
        .op = node.op,
        .output = first_register(node.outputs),
        .operands = keep(std::move(operands)),
        .releases = keep(node.regions.empty() ? releases_[&node] : entry_releases_[&node]),
        .node = &node,
    });
  }

  void emit_site(Opcode opcode, const ir::Node& node) {
    emit(opcode, node).site = code_.sites.emplace_back(make_site(module_, node)).get();
  }

  void assemble(const ir::Region& region) {
    for (const ir::Node* node : region.nodes) {
      code_.pcs[node] = pc();
      if (const int head = accelerator_.add_head(*code_.function, *node); head >= 0) {
        if (handler_ != nullptr) handler_->covered.push_back(code_.instructions.size());
        code_.instructions.push_back({.opcode = Opcode::Native, .immediate = head, .node = node});
      }
      if (node->regions.empty()) {
        assemble_simple(*node);
      } else {
        assemble_structure(*node);
      }
    }
  }

  void assemble_structure(const ir::Node& node) {
    if (node.op == Op::If) {
      const int32_t branch = pc();
      emit(Opcode::Branch, node);
      assemble(*node.regions[0]);
      code_.instructions[branch].target = pc();
      assemble(*node.regions[1]);
    } else if (node.op == Op::Try) {
      assemble_try(node);
    } else {
      if (node.op == Op::Loop) {
        Instruction& enter = emit(Opcode::Jump, node);
        enter.output = first_register(node.regions[0]->parameters);
        enter.target = pc();
      }
      assemble(*node.regions[0]);
    }
    for (const int32_t exit : exits_[&node]) code_.instructions[exit].target = pc();
    if (!releases_[&node].empty()) {
      code_.instructions.push_back({.op = node.op, .releases = keep(releases_[&node]), .node = &node});
    }
  }

  void assemble_try(const ir::Node& node) {
    Handler handler{.parameter = first_register(node.regions[1]->parameters)};
    Handler* const outer = std::exchange(handler_, &handler);
    assemble(*node.regions[0]);
    handler_ = outer;
    for (const size_t index : handler.covered) {
      code_.instructions[index].handler = pc();
      code_.instructions[index].handler_register = handler.parameter;
    }
    assemble(*node.regions[1]);
  }

  void assemble_repeat(const ir::Node& node) {
    const ir::Region& body = *node.target->regions[0];
    const int32_t first = first_register(body.parameters);
    const int32_t end = first + static_cast<int32_t>(body.parameters.size());
    std::erase_if(releases_[&node], [&](Operand released) { return released >= first && released < end; });
    Instruction& repeat = emit(Opcode::Repeat, node);
    repeat.output = first;
    repeat.target = code_.pc_of(*body.nodes.front());
    for (int32_t written = first; const Operand operand : repeat.operands) {
      if (operand >= first && operand < written) repeat.immediate = 1;
      ++written;
    }
  }

  int32_t callee_index(const ir::Node& node) const {
    return static_cast<int32_t>(module_.find_function(node.get("callee").text) - module_.functions.data());
  }

  void assemble_simple(const ir::Node& node) {
    switch (node.op) {
      case Op::Constant:
      case Op::Undefined:
        return;
      case Op::Exit:
        exits_[node.target].push_back(pc());
        emit(Opcode::Jump, node).output = first_register(node.target->outputs);
        return;
      case Op::Repeat:
        return assemble_repeat(node);
      case Op::Call:
      case Op::Closure:
        emit(node.op == Op::Call ? Opcode::Call : Opcode::Closure, node).immediate = callee_index(node);
        return;
      case Op::Load:
      case Op::Store:
        emit(node.op == Op::Load ? Opcode::Load : Opcode::Store, node).immediate =
            static_cast<int32_t>(node.get("slot").integer);
        return;
      case Op::IsKind:
        emit(Opcode::IsKind, node).immediate =
            static_cast<int32_t>(ir::Type::parse(node.get("type").text).value().bits());
        return;
      case Op::Unpack:
        return emit_site(Opcode::Unpack, node);
      default:
        break;
    }
    constexpr std::pair<Op, Opcode> kDirect[] = {
        {Op::Return, Opcode::Return}, {Op::Raise, Opcode::Raise}, {Op::Refuse, Opcode::Refuse},
        {Op::Apply, Opcode::Apply},   {Op::Not, Opcode::Not},     {Op::Truth, Opcode::Truth},
        {Op::Is, Opcode::Is},
    };
    for (const auto& [op, opcode] : kDirect) {
      if (op != node.op) continue;
      emit(opcode, node);
      return;
    }
    emit_site(ir::is_binary_arithmetic(node.op) || ir::is_comparison(node.op) ? Opcode::Binary : Opcode::Run,
              node);
  }

  const ir::Module& module_;
  Code& code_;
  Accelerator& accelerator_;
  Handler* handler_ = nullptr;
  std::unordered_map<const ir::Value*, LastUse> last_uses_;
  /// What dies when a node is done, and what dies as soon as a loop has taken its initial values.
  std::unordered_map<const ir::Node*, std::vector<Operand>> releases_;
  std::unordered_map<const ir::Node*, std::vector<Operand>> entry_releases_;
  /// The jumps that wait for the end of a node.
  std::unordered_map<const ir::Node*, std::vector<int32_t>> exits_;
};

}  // namespace

Code::Code(const ir::Module& module, const ir::Function& function, Accelerator& accelerator)
    : function(&function) {
  Assembler(module, *this, accelerator).run(*function.body);
}

Code::~Code() = default;

}  // namespace rushlight::runtime
