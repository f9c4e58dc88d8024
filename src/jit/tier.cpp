#include "jit/tier.h"

#include "jit/backward.h"
#include "jit/launch.h"

namespace rushlight::runtime::jit {
namespace {

using Phase = Variant::Phase;

/// Sizes that a general kernel has seen this often get a kernel of their own.
constexpr int64_t kStableSightings = 4;
/// A variant that has failed this often, and in a quarter of its calls, wastes more than it saves.
constexpr int64_t kTooManyFailures = 4;

/// One arrival of the interpreter at a head.
class Visit {
 public:
  Visit(Tier::State& tier, Head& head, int pc, Frame& frame)
      : tier_(tier), head_(head), pc_(pc), frame_(frame) {}

  int run() {
    for (bool is_fresh = false;; is_fresh = true) {
      const int count = head_.count.load(std::memory_order_acquire);
      // The newest first, so that a specialised kernel comes before the general one that it came from.
      for (int i = count; i-- > 0;) {
        Variant& variant = *head_.variants[i];
        if (variant.phase == Phase::Compiling && variant.job->done) activate(tier_, variant);
        if (variant.phase != Phase::Ready) continue;
        if (const std::optional<int> next = try_kernel(variant)) return *next;
      }
      for (int i = count; i-- > 0;) {
        const Variant& variant = *head_.variants[i];
        if (variant.phase == Phase::Retired || variant.environment != environment_ ||
            !matches(variant, frame_, found_, words_))
          continue;
        if (variant.phase == Phase::Compiling) resume_compiling();
        // One that is ready has only just become so.
        return interpret(variant);
      }
      if (is_fresh || head_.overflowed || !add_variant(count, false)) return pc_ + 1;
    }
  }

 private:
  /// No region is to begin inside this one meanwhile.
  int interpret(const Variant& variant) {
    frame_.interpreted = {pc_, variant.stop_pc};
    return pc_ + 1;
  }

  std::optional<int> try_kernel(Variant& variant) {
    words_.resize_for_overwrite(variant.job->word_count);
    if (variant.environment != environment_ || !gather(variant.inputs, frame_, found_, words_.data()))
      return std::nullopt;
    if (variant.writes_inputs && has_overlap(variant.inputs, found_)) return std::nullopt;
    if (!variant.is_specialised && head_.specialised < Head::kMostSpecialised && has_stable_sizes(variant))
      add_variant(head_.count, true);
    const kernel::Outcome outcome = launch(
        variant, found_, words_.data(), frame_,
        [&](std::span<const Value> made) { record_history(tier_, head_, variant, frame_, found_, made); });
    if (outcome.status == kernel::Status::Mismatch) return std::nullopt;
    if (outcome.status != kernel::Status::Done) {
      variant.last_failure.set(outcome.code());
      if (variant.failures.add() >= kTooManyFailures && 3 * variant.failures.get() > variant.runs.get())
        retire(variant);
      return interpret(variant);
    }
    variant.runs.add();
    for (Operand dead : variant.releases) frame_.registers[dead] = Value();
    return variant.stop_pc;
  }

  bool has_stable_sizes(Variant& variant) const {
    if (variant.region.symbolic_words.empty()) return false;
    uint64_t hash = 0;
    for (int word : variant.region.symbolic_words)
      hash = (hash ^ (hash >> 29) ^ words_[word]) * 0x9e3779b97f4a7c15U;
    Variant::Sighting& sighting = variant.sightings[(hash >> 32) % variant.sightings.size()];
    if (sighting.hash.get() != static_cast<int64_t>(hash)) {
      sighting.hash.set(static_cast<int64_t>(hash));
      sighting.count.set(0);
    }
    return sighting.count.add() == kStableSightings;
  }

  void retire(Variant& variant) {
    const auto lock = lock_tiers();
    const bool has_control = variant.region.has_loop || variant.region.has_branch;
    if (has_control) head_.takes_control = false;
    variant.phase = has_control ? Phase::Retired : Phase::Declined;
  }

  /// `seen` is how many variants the caller has tried. False if there can be no other.
  bool add_variant(int seen, bool specialised) {
    std::unique_lock lock = lock_tiers();
    if (head_.count != seen) return true;
    const auto variants = std::span(head_.variants).first(seen);
    const auto declined = std::ranges::count_if(
        variants, [](const auto& each) { return each->region.declined && !each->is_specialised; });
    if (specialised
            ? head_.specialised == Head::kMostSpecialised
            : declined == Head::kMostDeclined || seen - head_.specialised - declined == Head::kMostGeneral) {
      if (!specialised) head_.overflowed = true;
      return false;
    }
    lowering::Survey& survey = tier_.surveys.try_emplace(head_.function, *head_.function).first->second;
    const FrameSignature signature(frame_, environment_);
    auto variant = std::make_unique<Variant>(
        lowering::lower({tier_.module, survey, *head_.node, signature, specialised, head_.takes_control}),
        environment_, frame_);
    variant->is_specialised = specialised;
    if (specialised) ++head_.specialised;
    if (!variant->region.declined) {
      prepare(*variant);
    } else if (specialised) {
      variant->phase = Phase::Retired;
    }
    // Sized once, before any reader can see an element.
    if (head_.variants.empty())
      head_.variants.resize(Head::kMostGeneral + Head::kMostSpecialised + Head::kMostDeclined);
    head_.variants[seen] = std::move(variant);
    head_.count.store(seen + 1, std::memory_order_release);
    return true;
  }

  void prepare(Variant& variant) {
    for (const Instruction& instruction :
         std::span(frame_.code.instructions).subspan(pc_, variant.stop_pc - pc_)) {
      for (Operand dead : instruction.releases) {
        // What the region itself defines never reaches a register, unless it is handed on.
        const auto is_read = [&](const Input& input) { return input.in_register == dead; };
        if (std::ranges::any_of(variant.inputs, is_read)) variant.releases.push_back(dead);
      }
    }
    variant.writes_inputs = std::ranges::any_of(variant.inputs, &Input::stands_apart);
    start_compiling(tier_, variant);
  }

  Tier::State& tier_;
  Head& head_;
  const int pc_;
  Frame& frame_;
  const Environment environment_ = Environment::current();
  Found found_;
  Words words_;
};

}  // namespace

Tier::Tier(const ir::Module& module) : state_(new State{module, Settings::from_environment()}) {
  state_->disabled = state_->settings.mode == Mode::Off ? "RUSHLIGHT_NATIVE is off" : missing_compiler();
}

Tier::~Tier() = default;

int Tier::add_head(const ir::Function& function, const ir::Node& node) {
  const bool is_entry = &node == lowering::first_node(function) && lowering::may_lower(node) &&
                        !ir::is_terminator(node.op) &&
                        std::ranges::count(state_->module.methods, function.name, &ir::Method::function) > 0;
  const bool is_head =
      is_entry || node.op == ir::Op::Loop || node.op == ir::Op::Closure || lowering::may_use_tensors(node);
  if (!is_head || !state_->disabled.empty()) return -1;
  Head& head = state_->heads.emplace_back();
  head.function = &function;
  head.node = &node;
  head.may_lower = lowering::may_lower(node);
  return static_cast<int>(state_->heads.size()) - 1;
}

int Tier::enter(int head, int pc, Frame& frame) {
  Head& entered = state_->heads[head];
  if (entered.may_lower) return Visit(*state_, entered, pc, frame).run();
  if (!entered.reached.load(std::memory_order_relaxed)) entered.reached = true;
  return pc + 1;
}

}  // namespace rushlight::runtime::jit
