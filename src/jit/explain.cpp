#include <sstream>

#include "ir/places.h"
#include "jit/variants.h"

namespace rushlight::runtime::jit {
namespace {

using Phase = Variant::Phase;

std::string place_of(const ir::Node& node) {
  return node.location != nullptr ? ir::describe_place(*node.location) : "(no source)";
}

std::string counted(int64_t count, const char* noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string describe(const Variant& variant) {
  if (!variant.job->done) return "being compiled";
  if (!variant.job->error.empty()) return "could not be compiled: " + variant.job->error;
  std::string text = "ran " + counted(variant.runs.get(), "time");
  if (variant.bails.get() > 0)
    text += ", gave " + counted(variant.bails.get(), "call") + " back to the interpreter";
  if (variant.phase == Phase::Declined || variant.phase == Phase::Retired) text += ", and was dropped";
  if (!variant.job->frozen_packs.empty())
    text += ", with " + counted(std::ssize(variant.job->frozen_packs), "weight") + " packed ahead";
  return variant.job->from_disk ? text + ", from the cache" : text;
}

void print_region(std::ostream& out, const Head& head, const std::vector<const Variant*>& variants) {
  const Region& region = variants.front()->region;
  out << "  from " << place_of(*head.node) << ", " << counted(std::ssize(region.operators), "operator");
  if (region.has_loop || region.has_branch)
    out << (region.has_loop ? ", with its loops" : ", with its branches");
  out << '\n';
  // An unrolled loop would repeat its lines.
  std::set<std::string> shown;
  std::string line;
  for (size_t i = 0; i < region.operators.size(); ++i) {
    const std::string place = place_of(*region.operators[i]);
    line += (line.empty() ? "    " + place + ": " : ", ") + std::string(region.operators[i]->kind());
    if (i + 1 < region.operators.size() && place == place_of(*region.operators[i + 1])) continue;
    if (shown.insert(line).second) out << line << '\n';
    line.clear();
  }
  if (region.obstacle != nullptr) {
    out << "    ends before " << region.obstacle->kind() << " at " << place_of(*region.obstacle) << ": "
        << region.reason << '\n';
  }
  for (const Variant* variant : variants) {
    out << "    " << (variant->is_specialised ? "kernel for fixed sizes: " : "general kernel: ")
        << describe(*variant) << '\n';
    for (const auto& backward : variant->backwards) {
      out << "      its backward pass"
          << (backward->job != nullptr ? ": " + describe(*backward)
                                       : " is interpreted: " + backward->region.reason)
          << '\n';
    }
  }
}

/// One line for each node that was interpreted, each once.
class Leftovers {
 public:
  void add(const ir::Node& node, const std::string& reason) {
    const std::string line = "  " + place_of(node) + ": " + std::string(node.kind()) + ": " + reason + "\n";
    if (seen_.insert(line).second) text_ += line;
  }

  void add(const Head& head, const Region& region) {
    const bool head_failed = region.stop == head.node;
    const std::string next =
        region.obstacle == nullptr ? "" : " before " + std::string(region.obstacle->kind());
    for (const ir::Node* node : region.operators) add(*node, "there is too little to fuse it with" + next);
    if (!head_failed || region.obstacle == nullptr) return;
    if (head.node->op == ir::Op::Loop) {
      add(*head.node, (region.obstacle == head.node ? ""
                                                    : std::string(region.obstacle->kind()) + " at " +
                                                          place_of(*region.obstacle) + ": ") +
                          region.reason);
    } else if (head.node->op == ir::Op::Operator ||
               std::ranges::count(region.inputs, Kind::Tensor, &Input::kind) > 0 ||
               region.environment.obstacle() != nullptr) {
      add(*head.node, region.reason);
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::set<std::string> seen_;
  std::string text_;
};

}  // namespace

std::vector<std::vector<const ir::Node*>> Tier::fused_regions() const {
  const auto lock = lock_tiers();
  std::vector<std::vector<const ir::Node*>> regions;
  for (const Head& head : state_->heads) {
    for (const auto& variant : std::span(head.variants).first(head.count)) {
      if (variant->phase == Phase::Compiling || variant->phase == Phase::Ready)
        regions.push_back(variant->region.operators);
    }
  }
  return regions;
}

std::string Tier::explain() const {
  if (!state_->disabled.empty()) return "Everything is interpreted: " + state_->disabled + ".\n";
  const auto lock = lock_tiers();
  std::ostringstream fused;
  Leftovers leftovers;
  for (const Head& head : state_->heads) {
    if (head.reached) leftovers.add(*head.node, "it has no decomposition");
    if (head.overflowed) leftovers.add(*head.node, "it is called in too many different ways");
    // Variants that fuse the same nodes are shown together.
    std::vector<std::vector<const Variant*>> alike;
    for (const auto& variant : std::span(head.variants).first(head.count)) {
      if (variant->job == nullptr) {
        if (!variant->is_specialised) leftovers.add(head, variant->region);
        continue;
      }
      const auto same = std::ranges::find_if(
          alike, [&](const auto& group) { return group[0]->region.operators == variant->region.operators; });
      (same != alike.end() ? *same : alike.emplace_back()).push_back(variant.get());
    }
    for (const auto& variants : alike) print_region(fused, head, variants);
  }
  const auto section = [](const std::string& title, const std::string& lines) {
    return title + (lines.empty() ? ": none\n" : ":\n" + lines);
  };
  return "Machine code is built in mode '" + std::string(name_of(state_->settings.mode)) + "', for " +
         std::string(name_of(state_->settings.target)) + " vectors.\n" +
         section("Fused regions", fused.str()) + section("Interpreted tensor operations", leftovers.text());
}

}  // namespace rushlight::runtime::jit
