#include "ir/places.h"
#include "jit/variants.h"

namespace rushlight::runtime::jit {
namespace {

using Phase = Variant::Phase;
using State = Report::Kernel::State;

std::string place_of(const ir::Node& node) {
  return node.location != nullptr ? ir::describe_place(*node.location) : "(no source)";
}

Report::Operation operation(const ir::Node& node, std::string reason = {}) {
  return {std::string(node.kind()), place_of(node), std::move(reason)};
}

Report::Kernel report_kernel(const Variant& variant) {
  if (variant.job == nullptr)
    return {
        .state = State::Interpreted, .reason = variant.region.reason, .device = variant.where.device.str()};
  Report::Kernel kernel{.device = variant.where.device.str(),
                        .has_fixed_sizes = variant.is_specialised,
                        .runs = variant.runs.get(),
                        .slowdown = variant.contest.slowdown(),
                        .pool_entries = variant.pool_entries.get(),
                        .appends_in_place = variant.appends_in_place.get(),
                        .copied_appends = variant.copied_appends.get(),
                        .failures = variant.failures.get(),
                        .program = variant.region.program};
  if (const Job& job = *variant.job; job.done) {
    const bool is_dropped = variant.phase == Phase::Declined || variant.phase == Phase::Retired;
    kernel.state = !job.error.empty() ? State::Failed : is_dropped ? State::Dropped : State::Ready;
    kernel.reason = job.error;
    kernel.is_from_cache = job.from_disk;
    kernel.packed_weights = job.pack_count;
    if (const std::shared_ptr<GpuKernel>& built = job.gpu_kernel) {
      kernel.launches = built->launches;
      kernel.library_calls = built->library_calls;
      kernel.waits = built->waits;
      kernel.replays = built->replays;
      kernel.source = {built, &built->source()};
    }
  }
  if (const auto [status, site] = kernel::Outcome::of(static_cast<int32_t>(variant.last_failure.get()));
      site > 0)
    kernel.last_failure = operation(*variant.region.sites[site - 1], std::string(name_of(status)));
  for (const auto& backward : variant.backwards) kernel.backwards.push_back(report_kernel(*backward));
  return kernel;
}

Report::Region report_region(const Head& head, const std::vector<const Variant*>& variants) {
  const lowering::Region& first = variants.front()->region;
  Report::Region region{
      .place = place_of(*head.node), .has_loop = first.has_loop, .has_branch = first.has_branch};
  for (const ir::Node* node : first.operators) region.operators.push_back(operation(*node));
  if (first.obstacle != nullptr) region.obstacle = operation(*first.obstacle, first.reason);
  for (const Variant* variant : variants) region.kernels.push_back(report_kernel(*variant));
  return region;
}

/// A report does not wait for the background to come to a head. The caller holds `lock_tiers`.
void finish_lowering(Head& head) {
  if (head.pending == nullptr) return;
  head.pending->job->lower_once();
  adopt_pending(head);
}

/// To put a tensor in a dict or a list is no work on it.
bool works_on_tensor(const ir::Node& head, const lowering::Region& region) {
  return std::ranges::any_of(region.inputs, [&](const lowering::Input& input) {
    return input.kind == Kind::Tensor && (head.op != ir::Op::SetItem || input.source.value == head.inputs[0]);
  });
}

/// The nodes that were interpreted, each line and reason once.
class Leftovers {
 public:
  explicit Leftovers(std::vector<Report::Operation>& listed) : listed_(listed) {}

  void add(const ir::Node& node, std::string reason) {
    Report::Operation one = operation(node, std::move(reason));
    if (seen_.insert({one.kind, one.place, one.reason}).second) listed_.push_back(std::move(one));
  }

  void add(const Head& head, const Variant& variant) {
    const lowering::Region& region = variant.region;
    const std::string next =
        region.obstacle == nullptr ? "" : " before " + std::string(region.obstacle->kind());
    for (const ir::Node* node : region.operators) add(*node, "there is too little to fuse it with" + next);
    if (region.stop != head.node || region.obstacle == nullptr) return;
    if (head.node->op == ir::Op::Loop) {
      const std::string inner =
          std::string(region.obstacle->kind()) + " at " + place_of(*region.obstacle) + ": ";
      add(*head.node, (region.obstacle == head.node ? "" : inner) + region.reason);
    } else if (head.node->op == ir::Op::Operator || works_on_tensor(*head.node, region) ||
               variant.environment.obstacle(variant.where.device) != nullptr) {
      add(*head.node, region.reason);
    }
  }

 private:
  std::vector<Report::Operation>& listed_;
  std::set<std::array<std::string, 3>> seen_;
};

}  // namespace

std::vector<std::vector<const ir::Node*>> Tier::fused_regions() const {
  const auto lock = lock_tiers();
  std::vector<std::vector<const ir::Node*>> regions;
  for (Head& head : state_->heads) {
    finish_lowering(head);
    for (const auto& variant : std::span(head.variants).first(head.count)) {
      if (variant->phase == Phase::Compiling || variant->phase == Phase::Ready)
        regions.push_back(variant->region.operators);
    }
  }
  return regions;
}

Report Tier::report() const {
  Report report{state_->disabled, std::string(name_of(state_->settings.mode)),
                std::string(name_of(state_->settings.vectors))};
  const auto lock = lock_tiers();
  Leftovers leftovers(report.interpreted);
  bool has_met_gpu = false;
  for (Head& head : state_->heads) {
    finish_lowering(head);
    if (head.reached) leftovers.add(*head.node, "it has no decomposition");
    if (head.overflowed) leftovers.add(*head.node, "it is called in too many different ways");
    // Variants that fuse the same nodes are shown together.
    std::vector<std::vector<const Variant*>> alike;
    for (const auto& variant : std::span(head.variants).first(head.count)) {
      has_met_gpu |= variant->is_on_gpu();
      if (variant->region.is_probe && variant->phase == Phase::Retired) continue;
      if (variant->job == nullptr) {
        if (!variant->is_specialised) leftovers.add(head, *variant);
        continue;
      }
      const auto same = std::ranges::find_if(
          alike, [&](const auto& group) { return group[0]->region.operators == variant->region.operators; });
      (same != alike.end() ? *same : alike.emplace_back()).push_back(variant.get());
    }
    for (const auto& variants : alike) report.regions.push_back(report_region(head, variants));
  }
  if (report.disabled.empty() && !has_met_gpu) report.disabled = missing_compiler();
  return report;
}

}  // namespace rushlight::runtime::jit
