#include "aot/planning/planner.h"

#include "aot/planning/messages.h"
#include "aot/planning/search.h"

namespace rushlight::aot {
namespace {

using lowering::Whole;
using primitives::Node;
using primitives::Prim;
using Means = Site::Means;

constexpr int kMostPhases = 48;
constexpr int kMostStarts = 64;
/// The variants after these get the code of one processor only.
constexpr size_t kMostFastVariants = 16;
/// Those that only say why a call fails, for each method and phase.
constexpr int kMostMessages = 12;

/// The slots that the methods may load or store, other than the constant ones.
Pieces state_in_use(const Model& model, std::span<const ir::Method* const> methods) {
  std::set<int> slots;
  std::set<std::string> seen;
  const std::function<void(const std::string&)> visit = [&](const std::string& function) {
    if (!seen.insert(function).second) return;
    ir::walk(*model.module->find_function(function)->body, [&](const ir::Node& node) {
      if (node.op == ir::Op::Load || node.op == ir::Op::Store)
        slots.insert(static_cast<int>(node.get("slot").integer));
      if (const ir::Literal* callee = node.find("callee")) visit(callee->text);
    });
  };
  for (const ir::Method* method : methods) visit(method->function);
  Pieces used;
  std::map<int, int> places;
  const std::function<int(int, const std::string&)> copy = [&](int from, const std::string& name) {
    const auto [known, is_new] = places.try_emplace(from, static_cast<int>(used.all.size()));
    const int place = known->second;
    if (!is_new) return place;
    used.all.push_back(model.state.all[from]);
    used.all[place].name = name;
    for (size_t i = 0; i < used.all[place].items.size(); ++i) {
      const int item = copy(used.all[place].items[i], name_of_item(used.all[place], i));
      used.all[place].items[i] = item;
    }
    return place;
  };
  for (const auto& [slot, root] : model.state.roots) {
    if (slots.contains(slot)) used.roots[slot] = copy(root, name_of_slot(*model.module, slot));
  }
  return used;
}

bool takes_other_paths(const Whole& whole) {
  return std::ranges::count(whole.sites, lowering::Site::Means::OtherPath, &lowering::Site::means) > 0;
}

class Planner {
 public:
  Planner(const Model& model, std::span<const Wanted> wanted, std::optional<int64_t> capacity)
      : model_(model),
        methods_(find_methods(*model.module, wanted)),
        first_state_(state_in_use(model, methods_)),
        phases_(first_state_),
        capacity_(capacity) {
    for (size_t i = 0; i < wanted.size(); ++i)
      arguments_.push_back(read_arguments(*methods_[i], wanted[i].inputs));
  }

  Plan run() {
    for (int start = 0; start < kMostStarts; ++start) {
      try {
        return plan();
      } catch (const Phases::StartAgain&) {
        phases_.start();
      }
    }
    throw Refusal("cannot build " + methods_[0]->name + ": the module's state keeps changing its form");
  }

 private:
  static std::vector<const ir::Method*> find_methods(const ir::Module& module,
                                                     std::span<const Wanted> wanted) {
    std::string names;
    for (const ir::Method& method : module.methods) names += (names.empty() ? "" : ", ") + method.name;
    std::vector<const ir::Method*> methods;
    for (const Wanted& one : wanted) {
      if (methods.emplace_back(module.find_method(one.method)) == nullptr)
        throw std::invalid_argument("there is no method '" + one.method + "'; there are: " + names);
    }
    if (methods.empty()) throw std::invalid_argument("a library needs a method");
    return methods;
  }

  Plan plan() {
    plan_ = {.capacity = capacity_};
    variables_.clear();
    weights_.clear();
    capacities_.clear();
    searches_.clear();
    for (int phase = 0; phase < phases_.count(); ++phase) {
      if (phase >= kMostPhases) refuse_phases();
      for (size_t i = 0; i < methods_.size(); ++i) {
        Paths& paths = searches_.emplace_back(
            Paths::Task{model_, *methods_[i], phases_, phase, capacities_, capacity_}, arguments_[i]);
        for (std::string& warning : search(paths, methods_[i]->name)) {
          if (std::ranges::count(plan_.warnings, warning) == 0) plan_.warnings.push_back(std::move(warning));
        }
      }
    }
    if (phases_.count() > 1) plan_.variables.push_back({.name = "the form of the state"});
    // These come first, so that they get their first values.
    for (size_t place = 0; place < first_state_.all.size(); ++place) {
      if (phases_[0].all[place].varies()) add_variable(first_state_.all[place], /*is_first=*/true);
    }
    for (size_t i = 0; i < methods_.size(); ++i) plan_.methods.push_back(method_of(i));
    plan_.capacity_count = static_cast<int>(used_capacities_.size());
    return std::move(plan_);
  }

  [[noreturn]] void refuse_phases() const {
    const Pieces& last = phases_[phases_.count() - 1];
    const auto [piece, other] =
        std::ranges::mismatch(last.all, phases_[phases_.count() - 2].all, [](const Piece& a, const Piece& b) {
          return a.form.kind == b.form.kind && a.items.size() == b.items.size() && a.form.text == b.form.text;
        });
    throw Refusal("cannot build " + methods_[0]->name + ": " +
                  (piece != last.all.end() ? "'" + piece->name + "'" : "the module's state") +
                  " takes more than " + std::to_string(kMostPhases) + " forms from call to call");
  }

  int add_variable(const Piece& piece, bool is_first = false) {
    const lowering::ValueForm& form = piece.form;
    const Element element = form.kind == Kind::Tensor  ? form.tensor.element
                            : form.kind == Kind::Float ? Element::Float64
                            : form.kind == Kind::Bool  ? Element::Bool
                                                       : Element::Int64;
    const auto [known, is_new] = variables_.try_emplace(
        {piece.name, form.kind, element, form.tensor.sizes.size()}, static_cast<int>(plan_.variables.size()));
    if (!is_new) return known->second;
    Variable variable{piece.name, form.kind, element, is_first ? form.number : 0};
    for (const lowering::TensorForm::Size& size : form.tensor.sizes)
      variable.sizes.push_back(is_first ? size.example : 0);
    if (is_first && piece.weight >= 0) variable.bytes = model_.weights[piece.weight].bytes;
    plan_.variables.push_back(std::move(variable));
    return known->second;
  }

  int add_weight(int weight) {
    const auto [known, is_new] = weights_.try_emplace(weight, static_cast<int>(plan_.weights.size()));
    if (is_new) plan_.weights.push_back(model_.weights[weight]);
    return known->second;
  }

  int add_capacity(const ir::Node* node) {
    return used_capacities_.try_emplace(node, static_cast<int>(used_capacities_.size())).first->second;
  }

  std::vector<Binding> bindings_of(const Whole& whole, const Calls& calls, const Method& method) {
    std::set<int> read;
    for (const Node* node : whole.program->prologue.nodes) {
      if (const auto* input = node->find<primitives::payload::Input>()) read.insert(input->word);
      if (const auto* in = node->find<primitives::payload::InWord>()) read.insert(in->word);
    }
    std::vector<Binding> bindings;
    for (int place = 0; place < std::ssize(whole.inputs); ++place) {
      const lowering::Input& input = whole.inputs[place];
      const auto first = read.lower_bound(input.word);
      if (input.word < 0 || first == read.end() || *first > input.word + input.length) continue;
      const Piece* piece = calls.piece_of(whole.inputs, place);
      Binding binding{Binding::From::Generator, 0, input.word,
                      input.written && whole.outcome == Whole::Outcome::Returns};
      if (piece != nullptr && calls.is_argument(*piece)) {
        binding.from = Binding::From::Argument;
        binding.index = static_cast<int>(std::ranges::find(method.arguments, piece->name, &Argument::name) -
                                         method.arguments.begin());
      } else if (piece != nullptr) {
        binding.from = piece->weight >= 0 ? Binding::From::Weight : Binding::From::Variable;
        binding.index = piece->weight >= 0 ? add_weight(piece->weight) : add_variable(*piece);
      }
      bindings.push_back(binding);
    }
    for (const auto& [node, word] : by_word(whole.capacities)) {
      if (read.contains(word)) bindings.push_back({Binding::From::Capacity, add_capacity(node), word});
    }
    return bindings;
  }

  static std::vector<std::pair<const ir::Node*, int>> by_word(const std::map<const ir::Node*, int>& words) {
    std::vector<std::pair<const ir::Node*, int>> sorted(words.begin(), words.end());
    std::ranges::sort(sorted, {}, &std::pair<const ir::Node*, int>::second);
    return sorted;
  }

  /// A call that is sure to fail need compute nothing first.
  static void keep_only_failure(primitives::Program& program, kernel::Status status) {
    program.main.nodes.clear();
    primitives::Builder builder(program);
    builder.site = 1;
    builder.fail(status);
    remove_dead_code(program);
  }

  Variant variant_of(const Lowered& one, const Calls& calls, int phase, const Method& method) {
    const Whole& whole = one.whole;
    Variant variant{.program = whole.program, .only_fails = !one.returns()};
    if (phases_.count() > 1) variant.conditions = {{0, phase}};
    if (one.is_refused()) {
      keep_only_failure(*whole.program, kernel::Status::RarePath);
      variant.sites = {
          {.message = message_at(whole.obstacle, "the library has no code for this call: " + whole.reason)}};
    } else if (!one.returns() && !takes_other_paths(whole) &&
               whole.program->main.nodes.back()->prim == Prim::Fail) {
      const lowering::Site& site =
          whole.sites[whole.program->main.nodes.back()->as<kernel::Outcome>().site - 1];
      keep_only_failure(*whole.program, site.status);
      variant.sites = {{.message = message_for(site)}};
    } else {
      for (const lowering::Site& site : whole.sites) {
        const bool wants_room = site.means == lowering::Site::Means::OutOfRoom;
        const Means means = wants_room                                       ? Means::OutOfRoom
                            : site.means == lowering::Site::Means::OtherPath ? Means::OtherPath
                                                                             : Means::Error;
        variant.sites.push_back({means, wants_room ? add_capacity(site.node) : 0, message_for(site)});
      }
    }
    variant.bindings = bindings_of(whole, calls, method);
    if (!one.returns()) return variant;
    variant.is_rare = is_empty(calls, one.example);
    variant.results = one.handed.results;
    variant.nesting = one.handed.nesting;
    for (const auto& [place, made] : one.handed.stores)
      variant.stores.emplace_back(add_variable(one.handed.state.all[place]), made);
    if (one.handed.next_phase) variant.stores.emplace_back(0, *one.handed.next_phase);
    return variant;
  }

  Method method_of(size_t number) {
    Method method{methods_[number]->name};
    for (const Piece& piece : arguments_[number].all) {
      if (piece.varies() || piece.form.is_callable()) method.arguments.push_back({piece.name, piece.form});
    }
    for (int phase = 0; phase < phases_.count(); ++phase) {
      const Paths& paths = searches_[phase * methods_.size() + number];
      // A variant that only has guards must not keep a call from one that has code.
      const auto rank_of = [](const Lowered* one) {
        return one->is_refused()                                                        ? 3
               : !one->returns() && !takes_other_paths(one->whole) && !one->is_cautious ? 2
               : one->is_cautious                                                       ? 1
                                                                                        : 0;
      };
      std::vector<const Lowered*> order;
      for (int rank = 0; order.size() < paths.made.size(); ++rank) {
        for (const Lowered& one : paths.made) {
          if (rank_of(&one) == rank) order.push_back(&one);
        }
      }
      std::map<std::string, int> messages;
      for (size_t fast = 0; const Lowered* one : order) {
        if (one->is_refused() && (one->is_cautious || one->whole.reason == lowering::kTooLarge)) continue;
        Variant variant = variant_of(*one, paths.calls, phase, method);
        if (rank_of(one) >= 2 &&
            (++messages[variant.sites.back().message] > kMostMessages / 2 || messages.size() > kMostMessages))
          continue;
        variant.is_rare |= one->returns() && ++fast > kMostFastVariants;
        method.variants.push_back(std::move(variant));
      }
    }
    if (std::ranges::all_of(method.variants, &Variant::only_fails)) refuse_method(number);
    return method;
  }

  [[noreturn]] void refuse_method(size_t number) const {
    const Paths& paths = searches_[number];
    const Lowered& first = paths.made.front();
    const lowering::Site& site = first.whole.sites.back();
    throw Refusal(refusal_at(methods_[number]->name, site.node,
                             "every call with these inputs would fail" +
                                 describe(paths.calls, first.example) + ": " + cause_of(site)));
  }

  const Model& model_;
  const std::vector<const ir::Method*> methods_;
  const Pieces first_state_;
  Phases phases_;
  const std::optional<int64_t> capacity_;
  std::vector<Pieces> arguments_;

  Plan plan_;
  /// For each phase, and in that for each method.
  std::deque<Paths> searches_;
  std::vector<const ir::Node*> capacities_;
  // The places in the plan.
  std::map<std::tuple<std::string, Kind, Element, size_t>, int> variables_;
  std::map<int, int> weights_;
  std::map<const ir::Node*, int> used_capacities_;
};

}  // namespace

Plan plan_library(const Model& model, std::span<const Wanted> wanted, std::optional<int64_t> capacity) {
  if (capacity && *capacity < 2) throw std::invalid_argument("a capacity must be at least 2");
  return Planner(model, wanted, capacity).run();
}

}  // namespace rushlight::aot
