#include <iomanip>
#include <set>
#include <sstream>

#include "jit/report.h"

namespace rushlight::runtime::jit {
namespace {

using State = Report::Kernel::State;

std::string counted(int64_t count, const char* noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string describe(const Report::Kernel& kernel) {
  if (kernel.state == State::Compiling) return "being compiled";
  if (kernel.state == State::Failed) return "could not be compiled: " + kernel.reason;
  std::string text = "ran " + counted(kernel.runs, "time");
  if (kernel.device != "cpu") text += " on " + kernel.device;
  if (kernel.device != "cpu" && kernel.runs > 0) {
    text += ", the last with " + std::to_string(kernel.launches) +
            (kernel.launches == 1 ? " launch, " : " launches, ") +
            counted(kernel.library_calls, "library call") + " and " + counted(kernel.waits, "wait");
  }
  if (kernel.replays > 0) text += ", " + counted(kernel.replays, "time") + " as a CUDA graph";
  if (kernel.failures > 0) text += ", gave " + counted(kernel.failures, "call") + " back to the interpreter";
  if (kernel.state == State::Dropped) text += ", and was dropped";
  if (kernel.slowdown > 0) {
    std::ostringstream ratio;
    ratio << std::fixed << std::setprecision(1) << kernel.slowdown;
    text += " for taking " + ratio.str() + " times as long as the general kernel";
  }
  if (kernel.appends_in_place > 0) {
    text += ", appended in place in " + std::to_string(kernel.appends_in_place) + " of " +
            counted(kernel.appends_in_place + kernel.copied_appends, "cat");
  }
  if (kernel.packed_weights > 0)
    text += ", with " + counted(kernel.packed_weights, "weight") + " packed ahead";
  return kernel.is_from_cache ? text + ", from the cache" : text;
}

void print_region(std::ostream& out, const Report::Region& region) {
  out << "  from " << region.place << ", " << counted(std::ssize(region.operators), "operator");
  if (region.has_loop || region.has_branch)
    out << (region.has_loop ? ", with its loops" : ", with its branches");
  out << '\n';
  // An unrolled loop would repeat its lines.
  std::set<std::string> shown;
  std::string line;
  for (size_t i = 0; i < region.operators.size(); ++i) {
    const std::string& place = region.operators[i].place;
    line += (line.empty() ? "    " + place + ": " : ", ") + region.operators[i].kind;
    if (i + 1 < region.operators.size() && place == region.operators[i + 1].place) continue;
    if (shown.insert(line).second) out << line << '\n';
    line.clear();
  }
  if (const auto& obstacle = region.obstacle)
    out << "    ends before " << obstacle->kind << " at " << obstacle->place << ": " << obstacle->reason
        << '\n';
  for (const Report::Kernel& kernel : region.kernels) {
    out << "    " << (kernel.has_fixed_sizes ? "kernel for fixed sizes: " : "general kernel: ")
        << describe(kernel) << '\n';
    for (const Report::Kernel& backward : kernel.backwards) {
      out << "      its backward pass"
          << (backward.state != State::Interpreted ? ": " + describe(backward)
                                                   : " is interpreted: " + backward.reason)
          << '\n';
    }
  }
}

std::string section(const std::string& title, const std::string& lines) {
  return title + (lines.empty() ? ": none\n" : ":\n" + lines);
}

}  // namespace

std::string explain(const Report& report) {
  if (!report.disabled.empty()) return "Everything is interpreted: " + report.disabled + ".\n";
  std::ostringstream fused;
  for (const Report::Region& region : report.regions) print_region(fused, region);
  std::string interpreted;
  for (const auto& [kind, place, reason] : report.interpreted)
    interpreted += "  " + place + ": " + kind + ": " + reason + "\n";
  return "Machine code is built in mode '" + report.mode + "', for " + report.vectors + " vectors.\n" +
         section("Fused regions", fused.str()) + section("Interpreted tensor operations", interpreted);
}

}  // namespace rushlight::runtime::jit
