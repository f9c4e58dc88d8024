#include "primitives/spelling.h"
#include "primitives/sweep.h"
#include "primitives/text.h"
#include "schedule/schedule.h"

namespace rushlight::schedule {
namespace {

using primitives::join;
using Place = Buffer::Place;

std::string name_of_buffer(int buffer) { return "@" + std::to_string(buffer); }

class Printer {
 public:
  explicit Printer(const Schedule& schedule) : schedule_(schedule), names_(*schedule.program) {
    for (const auto& [id, layout] : schedule.layouts) holders_[layout.buffer].push_back(id);
    text_ = "schedule" + setting("vector_bytes", schedule.machine.vector_bytes) +
            setting("block_threads", schedule.machine.block_threads) + " {\n";
    for (int buffer = 0; buffer < std::ssize(schedule.buffers); ++buffer) print_buffer(buffer);
    print(schedule.steps);
    text_ += "}\n";
  }

  std::string take() { return std::move(text_); }

 private:
  void line(const std::string& text) { text_ += std::string(2 * depth_, ' ') + text + '\n'; }

  template <class Fill>
  void nested(const std::string& head, const Fill& fill) {
    line(head + " {");
    ++depth_;
    fill();
    --depth_;
    line("}");
  }

  std::string name(int variable) const {
    if (variable >= 0) return names_.of(&schedule_.program->nodes[variable]);
    if (variable == variables::kUnknown) return "?";
    if (variable <= variables::kSpace) return "d" + std::to_string(variables::kSpace - variable);
    return variable > variables::kFolded ? "i" + std::to_string(variables::kKept - variable)
                                         : "r" + std::to_string(variables::kFolded - variable);
  }

  std::string spell(const Polynomial& polynomial) const {
    std::string sum;
    for (const auto& [monomial, factor] : polynomial.terms()) {
      std::string term = factor != 1 || monomial.empty() ? std::to_string(factor) : "";
      for (int variable : monomial) term += (term.empty() ? "" : " * ") + name(variable);
      sum += (sum.empty() ? "" : " + ") + term;
    }
    return sum.empty() ? "0" : sum;
  }

  std::string spell(const Index& index) const {
    return "[" + join(index, [&](const Polynomial& item) { return spell(item); }) + "]";
  }

  std::string place_of(int number) const {
    const Buffer& buffer = schedule_.buffers[number];
    const std::string count = "[" + spell(buffer.count) + "] ";
    if (buffer.place == Place::Argument) return " at word " + std::to_string(buffer.word);
    if (buffer.place == Place::Output) return " output";
    if (buffer.place == Place::Inside)
      return " inside " + name_of_buffer(buffer.host) + " at " + spell(buffer.offset);
    if (buffer.place == Place::Workspace)
      return count + (schedule_.machine.is_gpu() ? "per block" : "per thread");
    if (buffer.place != Place::Arena && buffer.place != Place::Private)
      return count + (buffer.place == Place::Stack ? "on the stack" : "per task");
    const auto holds = [&](const std::vector<int>& slot) { return std::ranges::count(slot, number) > 0; };
    const auto& slots = buffer.place == Place::Arena ? schedule_.slots : schedule_.private_slots;
    return count + (buffer.place == Place::Arena ? "in slot " : "per thread in slot ") +
           std::to_string(std::ranges::find_if(slots, holds) - slots.begin());
  }

  void print_buffer(int number) {
    const Buffer& buffer = schedule_.buffers[number];
    if (buffer.place == Place::Nowhere) return;
    std::string text =
        "buffer " + name_of_buffer(number) + ": " + std::string(info(buffer.element).name) + place_of(number);
    if (const std::vector<int>& ids = holders_[number]; !ids.empty()) {
      text += " holds " + join(ids, [&](int id) { return name(id); }) +
              " strides=" + spell(schedule_.layouts.at(ids[0]).strides);
    }
    line(text);
  }

  std::string spell(const Loops& loops) const {
    const std::string text = join(loops.dimensions, [&](const Dimension& dimension) {
      return name(dimension.variable) + " < " + spell(dimension.extent) +
             (dimension.lanes > 1 ? " lanes=" + std::to_string(dimension.lanes) : "");
    });
    return "(" + text + ")" + (loops.threads ? " threads" : "") +
           (loops.team > 1 ? setting("team", loops.team) : "") +
           (loops.turns_at_once > 1 ? setting("at_once", loops.turns_at_once) : "");
  }

  static std::string spell(Reach reach) { return reach == Reach::Grid ? " grid" : ""; }

  void print(const Run& run) {
    std::string head = "for " + spell(run.loops);
    if (run.fold) {
      head += " fold " + spell(run.fold->loops);
      if (run.fold->stretch > 0) head += " widened";
      if (run.fold->blocks) head += run.fold->blocks->threaded_cost ? " blocks threads" : " blocks";
    }
    nested(head, [&] {
      for (const Statement& statement : run.statements) {
        const std::string value = names_.of(statement.value) + spell(statement.index);
        const std::string place = name_of_buffer(statement.buffer) + "[" + spell(statement.offset) + "]";
        const bool deposits = statement.stage != nullptr && statement.stage->prim == Prim::Deposit;
        const std::string verb = statement.is_folded ? "fold " : deposits ? "deposit " : "store ";
        line(statement.is_stored ? verb + value + " in " + place : "keep " + value);
      }
    });
  }

  void print(const Nest& nest) {
    nested("nest" + spell(nest.reach) + (nest.runs.size() > 1 ? " rows " + spell(nest.rows) : ""), [&] {
      for (const Run& run : nest.runs) print(run);
    });
  }

  /// Nothing for no loops.
  std::string spell(const std::string& role, const Dimensions& dimensions) const {
    return dimensions.empty() ? "" : " " + role + "=" + spell(Loops{dimensions});
  }
  /// Nothing for 0.
  static std::string setting(const std::string& name, int64_t value) {
    return value == 0 ? "" : " " + name + "=" + std::to_string(value);
  }
  static std::string tile(int64_t rows, int64_t columns) {
    return " tile=" + std::to_string(rows) + "x" + std::to_string(columns);
  }
  std::string head(const std::string& kind, const Node* node, const Epilogue& epilogue) const {
    return kind + " " + names_.of(node) +
           (epilogue.stage != node ? " then " + names_.of(epilogue.stage) : "") + " in " +
           name_of_buffer(epilogue.store.buffer);
  }

  void print(const Pack& pack) {
    line("pack " + name_of_buffer(pack.from.buffer) + " in " + name_of_buffer(pack.to.buffer) +
         setting("panel", pack.panel));
  }

  static std::string narrowness(const Decoding& decoding, const std::optional<Dots>& dots) {
    if (!dots) return decoding.steps.empty() ? "" : " widens";
    constexpr std::string_view kForms[] = {"pairs", "quads", "unsigned_quads", "bfloat16_pairs"};
    return " dots=" + std::string(kForms[static_cast<int>(dots->form)]) +
           (dots->nibble_variable ? " nibbles" : "") +
           setting("blocks", static_cast<int64_t>(dots->block_terms)) + (dots->unpacked ? " unpacks" : "") +
           (dots->in_digits ? " digits" : "");
  }

  void print(const Product& product) {
    line(head("product", product.node, product.epilogue) + " left=" + name_of_buffer(product.left.buffer) +
         " right=" + name_of_buffer(product.right.buffer) + spell("batch", product.batch) +
         spell("rows", product.rows) + spell("groups", product.groups) + spell("columns", {product.columns}) +
         spell("terms", product.terms) +
         tile(product.tile_rows, int64_t{product.panel} * product.tile_panels) +
         (product.lanes == Product::Lanes::AlongColumns ? " lanes=columns" : " lanes=terms") +
         narrowness(product.decoding, product.dots) + setting("block", product.block_tiles) +
         setting("chunk", product.chunk) + setting("prefetch", product.prefetch) +
         (product.threaded_cost ? " threads" : ""));
  }

  void print(const LibraryProduct& product) {
    line("library_product " + names_.of(product.node) + " in " + name_of_buffer(product.result.buffer) +
         " left=" + name_of_buffer(product.factors[0].buffer) +
         " right=" + name_of_buffer(product.factors[1].buffer) + spell("space", product.dimensions) +
         setting("windows", std::ssize(product.windows)));
  }

  void print(const Winograd& plan) {
    line(head("winograd", plan.node, plan.epilogue) + spell("batch", plan.batch) +
         spell("image", {plan.height, plan.width}) + spell("channels", {plan.channels}) +
         spell("columns", {plan.columns}) + tile(plan.tile_rows, plan.tile_columns) +
         setting("block", plan.block_patches) + setting("chunk", plan.chunk) +
         (plan.shares_filters ? " shares=filters" : " shares=patches") +
         narrowness(plan.decoding, std::nullopt));
  }

  void print(const Attention& plan) {
    line("attention " + names_.of(plan.node) + " in " + name_of_buffer(plan.store.buffer) +
         spell("batch", plan.batch) + spell("rows", {plan.rows}) + spell("keys", {plan.keys}) +
         (plan.scores ? spell("terms", {plan.scores->depth}) : "") + tile(plan.block_rows, plan.block_keys));
  }

  void print(const SplitAttention& plan) {
    line("split_attention " + names_.of(plan.node) + " in " + name_of_buffer(plan.store.buffer) +
         spell("batch", plan.batch) + spell("rows", plan.rows) + spell("keys", {plan.keys}) +
         (plan.scores ? spell("terms", {plan.scores->depth}) +
                            " keys_in=" + name_of_buffer(plan.scores->keys.at.buffer)
                      : "") +
         " values_in=" + name_of_buffer(plan.values.at.buffer) + tile(plan.tile_rows, plan.piece_keys));
  }

  void print(const Scatter& scatter) {
    const Node* result = scatter.node->prim == Prim::Deposit ? scatter.node->operands[0] : scatter.node;
    line("scatter " + names_.of(result) + spell(scatter.reach) + " for " + spell(scatter.loops) +
         (scatter.claims ? " claims " + spell(scatter.claimants) : ""));
  }

  void print(const Bucket& bucket) { line("bucket " + names_.of(bucket.node)); }

  void print(const Sweep& sweep) {
    const primitives::SweepParts parts(*sweep.node);
    nested("sweep rows=" + names_.of(parts.count) + " block=" + names_.of(parts.block) +
               (parts.keys->rank() > 0 ? " keys=" + names_.of(parts.keys) : ""),
           [&] { print(sweep.body); });
  }

  void print(const Procedure& procedure) {
    line(std::string(info(procedure.node->prim).name) + " " + names_.of(procedure.node) + " for " +
         spell(procedure.batch) + (procedure.lanes > 1 ? setting("lanes", procedure.lanes) : ""));
  }

  void print(const Scalar& scalar) {
    line(has_value(*scalar.node) ? "scalar " + names_.of(scalar.node)
                                 : std::string(info(scalar.node->prim).name));
  }

  void print(const Call& call) { line("call " + names_.of(call.node)); }

  void print(const Control& control) {
    print(control.copies);
    const std::string head(info(control.node->prim).name);
    if (control.body.empty()) return line(head);
    nested(head, [&] { print(control.body); });
  }

  void print(const std::vector<Step>& steps) {
    for (const Step& step : steps) std::visit([this](const auto& work) { this->print(work); }, step.work);
  }

  const Schedule& schedule_;
  const primitives::Names names_;
  /// The ids of the values in each buffer.
  std::map<int, std::vector<int>> holders_;
  size_t depth_ = 1;
  std::string text_;
};

}  // namespace

std::string print(const Schedule& schedule) { return Printer(schedule).take(); }

}  // namespace rushlight::schedule
