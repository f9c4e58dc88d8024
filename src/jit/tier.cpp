#include "jit/tier.h"

#include "jit/backward.h"
#include "jit/generator.h"
#include "jit/launch.h"
#include "values/reused.h"

namespace rushlight::runtime::jit {
namespace {

using Phase = Variant::Phase;
using Side = Contest::Side;

/// Sizes that a general kernel has seen this often get a kernel of their own.
constexpr int64_t kStableSightings = 4;
/// A variant that has failed this often, and in a quarter of its calls, wastes more than it saves.
constexpr int64_t kTooManyFailures = 4;

/// A function with so many heads takes longer to lower than to interpret.
constexpr int kManyHeads = 16;
/// A kernel looks for weights to give back after each of its first runs, and then once in so many.
constexpr int64_t kRunsBetweenReleases = 16;

/// While a frame waits for head n to be lowered, the stretch that it interprets ends at this less n, and
/// begins at the last head that it has passed. The interpreter then asks at every head.
constexpr int kAwaitsHead = -2;

/// Once the awaited region is known, others may begin after it, so that a long call gets kernels for its
/// loops. The first begins with a turn of a loop, since later calls will begin one there too.
bool is_left_to_interpreter(Tier::State& tier, int pc, Frame& frame) {
  Head& awaited = tier.heads[kAwaitsHead - frame.interpreted.second];
  const bool has_turned = pc <= std::exchange(frame.interpreted.first, pc);
  if (!has_turned) return true;
  const auto lock = lock_tiers();
  adopt_pending(awaited);
  if (awaited.is_pending) return true;
  frame.interpreted = {0, awaited.count > 0 ? awaited.variants[awaited.count - 1]->stop_pc : 0};
  return pc < frame.interpreted.second;
}

/// Lowers a head's region, and works out what its runs will need.
std::unique_ptr<Variant> make_variant(const lowering::Request& request, const Environment& environment,
                                      const FrameSignature& signature) {
  auto variant = std::make_unique<Variant>(lowering::lower(request), environment, signature);
  variant->is_specialised = request.fixes_sizes;
  if (variant->region.declined) {
    if (request.fixes_sizes) variant->phase = Phase::Retired;
    return variant;
  }
  const int pc = signature.code().pc_of(request.head);
  for (const Instruction& instruction :
       std::span(signature.code().instructions).subspan(pc, variant->stop_pc - pc)) {
    for (Operand dead : instruction.releases) {
      // What the region itself defines never reaches a register, unless it is handed on.
      const auto is_read = [&](const Input& input) { return input.in_register == dead; };
      if (std::ranges::any_of(variant->inputs, is_read)) variant->releases.push_back(dead);
    }
  }
  variant->writes_inputs = std::ranges::any_of(variant->inputs, &Input::stands_apart);
  variant->draws = std::ranges::any_of(variant->inputs, [](const Input& input) {
    return input.source.from == lowering::Source::From::Generator && input.is_usable_tensor();
  });
  return variant;
}

/// One arrival of the interpreter at a head.
class Visit {
 public:
  Visit(Tier::State& tier, int head, int pc, Frame& frame)
      : tier_(tier), head_(tier.heads[head]), number_(head), pc_(pc), frame_(frame) {}

  int run() {
    if (head_.is_pending.load(std::memory_order_relaxed)) {
      resume_compiling();
      const auto lock = lock_tiers();
      adopt_pending(head_);
    }
    for (bool is_fresh = false;; is_fresh = true) {
      const int count = head_.count.load(std::memory_order_acquire);
      const size_t known_counts = counts_.size();
      // The newest first, so that a specialised kernel comes before the general one that it came from.
      for (int i = count; i-- > 0;) {
        Variant& variant = *head_.variants[i];
        if (variant.phase == Phase::Compiling && variant.job->done) activate(variant);
        if (variant.phase != Phase::Ready) continue;
        if (const std::optional<int> next =
                variant.contest.is_open() ? try_in_contest(variant) : try_kernel(variant))
          return *next;
      }
      for (int i = count; i-- > 0;) {
        const Variant& variant = *head_.variants[i];
        if (variant.phase == Phase::Retired || !variant.suits(environment_) ||
            // One that was declined may have read nothing that tells one device from another.
            (variant.job == nullptr && !variant.where.would_be_chosen(frame_)) ||
            !matches(variant, frame_, found_, words_, counts_))
          continue;
        if (variant.phase == Phase::Compiling) resume_compiling();
        // One that is ready has only just become so.
        return interpret(variant);
      }
      const bool has_learnt = counts_.size() > known_counts || std::exchange(drops_counts_, false);
      if ((is_fresh && !has_learnt) || head_.overflowed || !add_variant(count, counts_)) {
        // Until its region is known, no other may begin in the function.
        if (head_.is_pending) frame_.interpreted = {pc_, kAwaitsHead - number_};
        return pc_ + 1;
      }
    }
  }

 private:
  /// No region is to begin inside this one meanwhile.
  int interpret(const Variant& variant) {
    frame_.interpreted = {pc_, variant.stop_pc};
    return pc_ + 1;
  }

  /// Until it is known to be no slower, a kernel for fixed sizes may leave a call to the general one.
  std::optional<int> try_in_contest(Variant& fixed) {
    Contest& contest = fixed.contest;
    const Side side = contest.next();
    if (side == Side::General &&
        (fixed.environment != environment_ || !matches(fixed, frame_, found_, words_, counts_)))
      return std::nullopt;
    int64_t nanoseconds = 0;
    std::optional<int> next;
    if (side == Side::General && contest.general().phase == Phase::Ready)
      next = try_kernel(contest.general(), &nanoseconds);
    if (side == Side::General && !next) contest.close();
    if (!next) next = try_kernel(fixed, &nanoseconds);
    if (contest.record(side, nanoseconds)) fixed.phase = Phase::Retired;
    return next;
  }

  /// With `nanoseconds`, a run that comes to its end is timed.
  std::optional<int> try_kernel(Variant& variant, int64_t* nanoseconds = nullptr) {
    if (variant.draws && is_generator_contended()) {
      variant.phase = Phase::Retired;
      return std::nullopt;
    }
    words_.resize_for_overwrite(variant.job->word_count);
    if (!variant.suits(environment_) || !gather(variant.inputs, frame_, found_, words_.data()))
      return std::nullopt;
    guess_counts(variant, counts_, words_);
    if (variant.writes_inputs && has_overlap(variant.inputs, found_)) return std::nullopt;
    // A kernel for fixed sizes would copy what this one appends to, and serve for one length.
    const bool may_specialise = !variant.is_specialised && !variant.region.is_probe &&
                                variant.appends_in_place.get() == 0 && nanoseconds == nullptr &&
                                head_.specialised < Head::kMostSpecialised;
    Variant::Sighting* sighting = may_specialise ? note_sizes(variant) : nullptr;
    std::optional<Stopwatch> watch;
    if (nanoseconds != nullptr || sighting != nullptr)
      watch.emplace(variant.is_specialised ? Side::Fixed : Side::General);
    kernel::Outcome outcome;
    do {
      outcome = launch(variant, found_, words_.data(), frame_, [&](std::span<const Value> made) {
        record_history(tier_, head_, variant, frame_, found_, made);
      });
    } while (outcome.status == kernel::Status::RarePath && take_true_count(variant));
    if (variant.region.is_probe) return leave_probe(variant, outcome.status);
    if (outcome.status == kernel::Status::Mismatch) return std::nullopt;
    if (outcome.status != kernel::Status::Done) {
      variant.last_failure.set(outcome.code());
      if (variant.failures.add() >= kTooManyFailures && 3 * variant.failures.get() > variant.runs.get())
        retire(variant, outcome.status);
      return interpret(variant);
    }
    const int64_t time = watch ? watch->nanoseconds() : 0;
    if (nanoseconds != nullptr) *nanoseconds = time;
    if (sighting != nullptr && time > 0 &&
        (sighting->best_time.get() == 0 || time < sighting->best_time.get()))
      sighting->best_time.set(time);
    for (size_t i = 0; const int word : variant.region.count_words) variant.counts[i++].set(words_[word]);
    const int64_t runs = variant.runs.add();
    if ((runs < kRunsBetweenReleases || runs % kRunsBetweenReleases == 0) &&
        variant.job->weights.has_releasable())
      release_weights(variant);
    for (Operand dead : variant.releases) frame_.registers[dead] = Value();
    return variant.stop_pc;
  }

  std::vector<int64_t> counts_in(const Variant& variant) const {
    std::vector<int64_t> counts;
    for (const int word : variant.region.count_words) counts.push_back(words_[word]);
    return counts;
  }

  /// Whether the kernel has given the call back for a wrong count, and can be called with the right one. No
  /// kernel takes an empty tensor.
  bool take_true_count(const Variant& variant) {
    const std::vector<int>& places = variant.region.count_words;
    const auto wrong =
        std::ranges::find_if(places, [&](int word) { return words_[word] != words_[word + 1]; });
    if (wrong == places.end() || words_[*wrong + 1] <= 0) return false;
    words_[*wrong] = words_[*wrong + 1];
    counts_ = counts_in(variant);
    counts_.resize(wrong - places.begin() + 1);
    return true;
  }

  /// The next variant is lowered for the counts that the probe has found, or else takes none.
  std::optional<int> leave_probe(Variant& probe, kernel::Status status) {
    if (status == kernel::Status::Mismatch && counts_.empty()) return std::nullopt;
    const auto lock = lock_tiers();
    probe.phase = Phase::Retired;
    if (status == kernel::Status::Done) counts_ = counts_in(probe);
    drops_counts_ = status > kernel::Status::Mismatch;
    if (drops_counts_) head_.takes_counts = false;
    return std::nullopt;
  }

  void release_weights(Variant& variant) const {
    // Weights that the interpreter keeps bringing back had better stay.
    constexpr int64_t kMostReleases = 4;
    if (variant.releases_of_weights.add() > kMostReleases) return;
    if (tier_.settings.mode == Mode::Always) return variant.job->weights.release();
    compile_later(variant.job);
  }

  /// Asks for a kernel for these sizes once they are stable. Gives their sighting if this run is to be timed.
  Variant::Sighting* note_sizes(Variant& variant) {
    if (variant.region.symbolic_words.empty()) return nullptr;
    uint64_t hash = 0;
    for (int word : variant.region.symbolic_words)
      hash = (hash ^ (hash >> 29) ^ words_[word]) * 0x9e3779b97f4a7c15U;
    Variant::Sighting& sighting = variant.sightings[(hash >> 32) % variant.sightings.size()];
    if (sighting.hash.get() != static_cast<int64_t>(hash)) {
      sighting.hash.set(static_cast<int64_t>(hash));
      sighting.count.set(0);
      sighting.best_time.set(0);
    }
    // A sighting while another variant is pending would be lost.
    const int64_t count = head_.is_pending ? 0 : sighting.count.add();
    if (count == kStableSightings)
      add_variant(head_.count, counts_in(variant), {&variant, sighting.best_time.get()});
    return count > 1 && count < kStableSightings ? &sighting : nullptr;
  }

  void retire(Variant& variant, kernel::Status cause) {
    const auto lock = lock_tiers();
    if (cause == kernel::Status::Imprecise) {
      tier_.shuns_winograd = true;
      variant.phase = Phase::Retired;
      return;
    }
    if (!variant.region.count_words.empty()) {
      head_.takes_counts = false;
      variant.phase = Phase::Retired;
      return;
    }
    const bool has_control = variant.region.has_loop || variant.region.has_branch;
    if (has_control) head_.takes_control = false;
    variant.phase = has_control ? Phase::Retired : Phase::Declined;
  }

  /// `seen` is how many variants the caller has tried. With a rival, it is for fixed sizes. False if there
  /// can be no other.
  bool add_variant(int seen, const std::vector<int64_t>& counts, std::pair<Variant*, int64_t> rival = {}) {
    const bool specialised = rival.first != nullptr;
    std::unique_lock lock = lock_tiers();
    if (head_.count != seen) return true;
    if (head_.pending != nullptr) return false;
    const auto variants = std::span(head_.variants).first(seen);
    const auto declined = std::ranges::count_if(variants, [](const auto& each) {
      return (each->region.declined || each->region.is_probe) && !each->is_specialised;
    });
    if (specialised
            ? head_.specialised == Head::kMostSpecialised
            : declined == Head::kMostDeclined || seen - head_.specialised - declined == Head::kMostGeneral) {
      if (!specialised) head_.overflowed = true;
      return false;
    }
    head_.rival = rival;
    for (const auto& each : variants) note_changes(each->inputs, frame_, tier_.slot_changes);
    const RegionDevice where = tier_.settings.fuses_on_gpus
                                   ? RegionDevice::choose(*head_.node, frame_, environment_)
                                   : RegionDevice();
    if (head_.lowers_later) {
      lower_later(specialised, where, counts);
      return false;
    }
    const FrameSignature signature(frame_, environment_, where, tier_.slot_changes);
    std::unique_ptr<Variant> variant = make_variant({.module = tier_.module,
                                                     .survey = tier_.survey_of(*head_.function),
                                                     .head = *head_.node,
                                                     .signature = signature,
                                                     .fixes_sizes = specialised,
                                                     .takes_control = head_.takes_control,
                                                     .takes_counts = head_.takes_counts,
                                                     .counts = counts},
                                                    environment_, signature);
    if (!variant->region.declined) start_compiling(tier_, *variant);
    publish(head_, std::move(variant));
    return true;
  }

  void lower_later(bool specialised, const RegionDevice& where, const std::vector<int64_t>& counts) {
    head_.pending = std::make_unique<Pending>(Pending{
        {frame_, environment_, where, tier_.slot_changes}, specialised, new_job(tier_, where.device)});
    Pending& pending = *head_.pending;
    pending.signature.take_snapshot(tier_.module);
    pending.job->lower = [&pending, &module = tier_.module, &head = head_, environment = environment_,
                          takes_control = head_.takes_control, takes_counts = head_.takes_counts, counts] {
      // The tier's own survey needs its lock.
      lowering::Survey survey(*head.function);
      try {
        pending.variant = make_variant({.module = module,
                                        .survey = survey,
                                        .head = *head.node,
                                        .signature = pending.signature,
                                        .fixes_sizes = pending.is_specialised,
                                        .takes_control = takes_control,
                                        .takes_counts = takes_counts,
                                        .counts = counts},
                                       environment, pending.signature);
      } catch (const FrameSignature::NeedsCaller&) {
        return;
      }
      if (!pending.variant->region.declined) assign_job(*pending.variant, pending.job);
    };
    head_.is_pending = true;
    compile_later(pending.job);
  }

  Tier::State& tier_;
  Head& head_;
  const int number_;
  const int pc_;
  Frame& frame_;
  const Environment environment_ = Environment::current();
  Reused<Found> found_{head_.is_long};
  Reused<Words> words_{head_.is_long};
  /// The first counts of this call, as far as kernels have told them.
  std::vector<int64_t> counts_;
  bool drops_counts_ = false;
};

}  // namespace

Tier::Tier(const ir::Module& module) : state_(new State{module, Settings::from_environment()}) {
  const Settings& settings = state_->settings;
  // A GPU needs no LLVM.
  state_->disabled = settings.mode == Mode::Off ? "RUSHLIGHT_NATIVE is off"
                     : settings.fuses_on_gpus   ? ""
                                                : missing_compiler();
  if (settings.fuses_on_gpus) stop_compiling_before_exit();
}

Tier::~Tier() {
  for (Head& head : state_->heads) {
    if (head.pending == nullptr) continue;
    const std::scoped_lock lock(head.pending->job->lowering);
    head.pending->job->lower = nullptr;
  }
}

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
  int later_heads = 0;
  if (is_entry)
    ir::walk(*function.body,
             [&](const ir::Node& each) { later_heads += lowering::may_use_tensors(each) ? 1 : 0; });
  head.is_long = later_heads >= kManyHeads;
  head.lowers_later = head.is_long && state_->settings.mode == Mode::Background;
  return static_cast<int>(state_->heads.size()) - 1;
}

int Tier::enter(int head, int pc, Frame& frame) {
  if (frame.interpreted.second <= kAwaitsHead && is_left_to_interpreter(*state_, pc, frame)) return pc + 1;
  Head& entered = state_->heads[head];
  if (entered.may_lower) return Visit(*state_, head, pc, frame).run();
  if (!entered.reached.load(std::memory_order_relaxed)) entered.reached = true;
  return pc + 1;
}

}  // namespace rushlight::runtime::jit
