#include <ranges>
#include <span>
#include <unordered_map>

#include "ir/opaque.h"
#include "ir/spelling.h"
#include "ir/text.h"

namespace rushlight::ir {
namespace {

std::string spell_name(const std::string& name) { return is_identifier(name) ? name : quote(name); }

std::string spell_names(const std::vector<std::string>& names) {
  Literal tuple = Literal::of(Kind::Tuple);
  for (const std::string& name : names) tuple.items.push_back(Literal::of_str(name));
  return tuple.str();
}

std::string spell_effects(Effects effects) {
  std::string text;
  for (size_t bit = 0; bit < kEffectNames.size(); ++bit) {
    if ((effects >> bit & 1) != 0) text.append(text.empty() ? "" : "|").append(kEffectNames[bit]);
  }
  return text.empty() ? "pure" : text;
}

template <class Items, class Spell>
std::string join(const Items& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return text;
}

class Printer {
 public:
  explicit Printer(bool with_locations) : with_locations_(with_locations) {}

  std::string module(const Module& module) {
    std::string head;
    for (const auto& type : module.classes) head += declare(*type);
    for (size_t index = 0; index < module.slots.size(); ++index) {
      const Slot& slot = module.slots[index];
      head += "slot " + std::to_string(index) + " " + quote(slot.name) + ": " + slot.type.str() +
              (slot.constant ? " constant\n" : "\n");
    }
    for (const Method& method : module.methods) head += declare(method);
    for (const Function& function : module.functions) define(function);
    head += location_table_;
    return head.empty() && !code_.empty() ? code_.substr(1) : head + code_;
  }

  std::string excerpt(const Module& module, const Function& function, const Annotate& annotate) {
    slots_ = module.slots;
    annotate_ = &annotate;
    define(function);
    return code_.substr(1);
  }

 private:
  static std::string declare(const Class& type) {
    std::string text =
        "class " + quote(type.name) + " " + std::string(kFormNames[static_cast<int>(type.form)]);
    if (!type.bases.empty()) text += " bases " + spell_names(type.bases);
    if (!type.fields.empty()) text += " fields " + spell_names(type.fields);
    if (type.value.kind != Kind::None) text += " value " + type.value.str();
    return text + "\n";
  }

  static std::string declare(const Method& method) {
    const std::string parameters = join(method.parameters, [](const Parameter& parameter) {
      std::string text = spell_name(parameter.name) + ": " + parameter.type.str();
      if (parameter.default_value) text += " = " + parameter.default_value->str();
      if (parameter.passing != Parameter::Passing::Either)
        text.append(" ").append(kPassingNames[static_cast<int>(parameter.passing)]);
      return text;
    });
    return "method " + spell_name(method.name) + "(" + parameters + ") = @" + spell_name(method.function) +
           "\n";
  }

  void define(const Function& function) {
    names_ = {};
    hint_counts_ = {};
    labels_ = {};
    code_ +=
        "\nfunction @" + spell_name(function.name) + "(" + definitions(function.body->parameters) + ") {\n";
    for (const Node* inner : function.body->nodes) node(*inner, 1);
    code_ += "}\n";
  }

  const std::string& name(const Value* value) {
    const auto [entry, fresh] = names_.try_emplace(value);
    if (!fresh) return entry->second;
    const int count = hint_counts_[value->name]++;
    if (value->name.empty()) return entry->second = "%" + std::to_string(count);
    return entry->second = "%" + spell_name(value->name) + (count == 0 ? "" : "." + std::to_string(count));
  }

  std::string definitions(const std::vector<Value*>& values) {
    return join(values, [&](const Value* value) {
      if (const std::string note = annotate_ != nullptr ? (*annotate_)(*value) : ""; !note.empty())
        return name(value) + ": " + note;
      return value->type == implied_type(*value) ? name(value) : name(value) + ": " + value->type.str();
    });
  }

  std::string label(const Node* node) {
    const std::string_view kind = node->kind();
    const size_t number = labels_.try_emplace(node, labels_.size()).first->second;
    return " ^" + std::string(kind.substr(kind.find("::") + 2)) + std::to_string(number);
  }

  std::string uses(std::span<Value* const> values) {
    return "(" + join(values, [&](const Value* value) { return name(value); }) + ")";
  }

  void show_opaque(const Node& node) {
    const OpaqueInputs inputs(node);
    const std::vector<Literal>& keywords = node.get("keywords").items;
    const std::string settings = join(keywords, [&](const Literal& keyword) {
      const Value* value = inputs.settings[&keyword - keywords.data()];
      const bool constant = value->node != nullptr && value->node->op == Op::Constant;
      return spell_name(keyword.text) + "=" + (constant ? value->node->get("value").str() : name(value));
    });
    code_ += printable(shown_kind(node)) + (settings.empty() ? "" : "[" + settings + "]");
    code_ += uses({inputs.arguments.data(), inputs.arguments.size() + inputs.state.size()});
    const std::string path = node.location ? node.location->module_path : "";
    code_ += path.empty() ? "\n" : "  // " + printable(path) + "\n";
  }

  void show_assumption(const Node& node) {
    code_ += shown_kind(node) + "[is=" + Literal::of_bool(assumed_truth(node)).str() + "]" +
             uses(node.inputs) + "\n";
  }

  void node(const Node& node, size_t depth) {
    code_.append(2 * depth, ' ');
    if (!node.outputs.empty()) code_ += definitions(node.outputs) + " = ";
    if (annotate_ != nullptr && is_opaque(node)) return show_opaque(node);
    if (annotate_ != nullptr && is_assumption(node)) return show_assumption(node);
    code_ += node.kind();
    if (!node.attributes.empty()) {
      code_ += "[" +
               join(node.attributes,
                    [](const auto& pair) { return spell_name(pair.first) + "=" + pair.second.str(); }) +
               "]";
    }
    if (!node.inputs.empty()) code_ += uses(node.inputs);
    if (node.target != nullptr) code_ += label(node.target);
    if (!node.regions.empty()) code_ += label(&node);
    if (node.effects != info(node.op).effects) code_ += " !" + spell_effects(node.effects);
    if (with_locations_ && node.location) code_ += " #" + std::to_string(location_number(*node.location));
    for (const Region* region : node.regions) {
      code_ += region->parameters.empty() ? " {\n" : " { (" + definitions(region->parameters) + ")\n";
      for (const Node* inner : region->nodes) this->node(*inner, depth + 1);
      code_.append(2 * depth, ' ') += '}';
    }
    if (!slots_.empty() && (node.op == Op::Load || node.op == Op::Store))
      code_ += "  // " + printable(slots_[node.get("slot").integer].name);
    code_ += '\n';
  }

  /// Equal locations share an entry, and a caller's comes first.
  size_t location_number(const Location& innermost) {
    std::vector<const Location*> unseen;
    for (const Location* frame = &innermost; frame != nullptr && !locations_.contains(frame);
         frame = frame->caller.get()) {
      unseen.push_back(frame);
    }
    for (const Location* frame : std::views::reverse(unseen)) {
      std::string text = quote(frame->file);
      for (const int number : {frame->line, frame->column, frame->end_column})
        text += " " + std::to_string(number);
      text += " " + quote(frame->function) + " " + quote(frame->text);
      if (!frame->module_path.empty()) text += " in " + quote(frame->module_path);
      if (frame->library) text += " library";
      if (frame->caller) text += " from #" + std::to_string(locations_.at(frame->caller.get()));
      const auto [entry, fresh] = location_texts_.try_emplace(text, location_texts_.size());
      if (fresh) location_table_ += "location #" + std::to_string(entry->second) + " " + text + "\n";
      locations_[frame] = entry->second;
    }
    return locations_.at(&innermost);
  }

  bool with_locations_;
  /// For comments, where no table of slots is printed.
  std::span<const Slot> slots_;
  /// Null unless the text is only for reading.
  const Annotate* annotate_ = nullptr;
  std::string code_;
  std::string location_table_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<std::string, int> hint_counts_;
  std::unordered_map<const Node*, size_t> labels_;
  std::unordered_map<const Location*, size_t> locations_;
  std::unordered_map<std::string, size_t> location_texts_;
};

}  // namespace

Type implied_type(const Value& value) {
  const Node* node = value.node;
  if (node == nullptr) return Type::any();
  if (node->op == Op::Undefined) return {};
  const Literal* literal = node->op == Op::Constant ? node->find("value") : nullptr;
  return literal != nullptr ? Type(literal->kind) : Type::any();
}

std::string print(const Module& module, bool with_locations) {
  return Printer(with_locations).module(module);
}

std::string print(const Module& module, const Function& function, const Annotate& annotate) {
  return Printer(false).excerpt(module, function, annotate);
}

}  // namespace rushlight::ir
