#include "rewrites/components/split.h"

#include "rewrites/components/finite.h"
#include "rewrites/components/rules.h"
#include "rewrites/components/sizes.h"

namespace rushlight::primitives {
namespace components {
namespace {

// Past these the program is left as it was, so that compiling ends in seconds.
constexpr int64_t kMostCells = 1 << 18;
constexpr int64_t kMostCellsInProduct = 1 << 25;
constexpr size_t kMostNodesMade = 400'000;
/// In pointwise nodes. A sum or a product with loops of its own counts for many, and so does a slice of a
/// tensor that is whole, whose elements may be far apart.
constexpr int64_t kLongest = 80'000;
constexpr int64_t kLengthOfLoops = 30;
constexpr int64_t kLengthOfSlice = 8;

/// Goes through the program in order. A node is made piece by piece, or else stays, with its operands whole.
class Splitter {
 public:
  Splitter(Builder& b, Edits& edits, const Constants& constants, const Cuts& cuts)
      : program_(b.program()),
        edits_(edits),
        constants_(constants),
        cuts_(cuts),
        first_made_(program_.nodes.size()),
        algebra_(b),
        store_(algebra_, cuts),
        rules_(algebra_, store_) {}

  std::set<int> run(int finite_site) {
    rewrite(program_.main);
    check_finite(program_, reliances_, finite_site);
    require_short();
    return store_.assumed;
  }

 private:
  bool split(const Node& node) {
    if (node.prim == Prim::View) return store_.has(node) && !node.is_index();
    const auto found = cuts_.spaces.find(&node);
    if (found == cuts_.spaces.end() || constants_.has(node)) return false;
    const Cuts::Spaces& spaces = found->second;
    require(count_cells(spaces.own) <= kMostCells && program_.nodes.size() - first_made_ <= kMostNodesMade,
            kTooLong);
    for (const Space& inner : spaces.inner)
      require(count_cells(inner) <= (node.prim == Prim::Contract ? kMostCellsInProduct : kMostCells),
              kTooLong);
    std::optional<Pieces> pieces = rules_.make(node, spaces);
    if (pieces) store_.put(node, std::move(*pieces));
    return pieces.has_value();
  }

  /// Before the first of the effects that end a program, so that those do not come between parts of its work.
  void assemble_outputs(const Nodes& nodes) {
    for (const Node* node : std::views::reverse(nodes)) {
      if (node->prim != Prim::Output) continue;
      bool is_ready = true;
      for_each_extent(*node->operands[0], [&](const Node* extent) { is_ready &= extent->invariant; });
      if (is_ready) store_.whole(node->operands[0]);
    }
  }

  void end_stretch(Body& body, const Node* end) {
    if (algebra_.finite.empty()) return;
    Reliance& reliance = reliances_.emplace_back(Reliance{&body, end});
    for (const auto& [id, value] : std::exchange(algebra_.finite, {})) reliance.values.push_back(value);
  }

  /// The builder adds to the main body, so each body is made there and then moved.
  void rewrite(Body& body) {
    const Nodes given = body.nodes;
    const Nodes outer = program_.main.nodes;
    edits_.set(body, {});
    program_.main.nodes.clear();
    for (Node* node : given) {
      if (split(*node)) continue;
      if (node->prim == Prim::Yield || node->prim == Prim::Output) assemble_outputs(given);
      for (Node*& operand : node->operands) edits_.set(operand, store_.whole(operand));
      if (info(node->prim).family >= Family::Control && node->prim != Prim::Check) end_stretch(body, node);
      if (Body* inner = body_of(*node)) store_.in_body([&] { rewrite(*inner); });
      program_.main.nodes.push_back(node);
    }
    end_stretch(body, nullptr);
    if (&body == &program_.main) return;
    body.nodes = std::exchange(program_.main.nodes, outer);
    for (Node* node : body.nodes) node->parent = &body;
  }

  void require_short() const {
    const std::vector<bool> live = find_live(program_);
    int64_t length = 0;
    for (size_t id = first_made_; id < live.size(); ++id) {
      const Node& node = program_.nodes[id];
      if (!live[id]) continue;
      const bool is_slice = node.prim == Prim::View && std::cmp_less(node.operands[0]->id, first_made_);
      length += info(node.prim).family == Family::Whole ? kLengthOfLoops : is_slice ? kLengthOfSlice : 1;
    }
    require(length <= kLongest, kTooLong);
  }

  Program& program_;
  Edits& edits_;
  const Constants& constants_;
  const Cuts& cuts_;
  const size_t first_made_;
  Algebra algebra_;
  Store store_;
  Rules rules_;
  std::vector<Reliance> reliances_;
};

std::set<int> split(Program& program, const Circumstances& circumstances) {
  Builder b(program);
  Edits edits;
  const Nodes guessed = settle_sizes(b, edits, circumstances.may_guard);
  Constants constants(circumstances);
  const Cuts cuts = choose_cuts(b, constants);
  try {
    require(!cuts.spaces.empty(), "nothing is worth cutting");
    std::set<int> assumed = Splitter(b, edits, constants, cuts).run(circumstances.finite_site);
    for (Node* size : guessed) b.fix(size);
    // The sizes of an input may be newer than it.
    const Nodes prologue = std::exchange(program.prologue.nodes, {});
    for (const bool scalars : {true, false})
      std::ranges::copy_if(prologue, std::back_inserter(program.prologue.nodes),
                           [&](const Node* node) { return node->invariant == scalars; });
    return assumed;
  } catch (const Unsupported&) {
    edits.undo();
    return {};
  }
}

}  // namespace
}  // namespace components

std::set<int> split_into_components(Program& program, const Circumstances& circumstances) {
  bool may_gain = false;
  walk(program.main, [&](const Node& node) {
    may_gain |= node.prim == Prim::Contract || node.prim == Prim::Scatter ||
                (node.prim == Prim::Mul && node.rank() > 3);
  });
  if (!may_gain) return {};
  std::set<int> assumed = components::split(program, circumstances);
  remove_dead_code(program);
  return assumed;
}

}  // namespace rushlight::primitives
