#include "frontend/control/spending.h"

#include "frontend/state/budget.h"
#include "frontend/state/locations.h"
#include "frontend/state/refusals.h"

namespace rushlight::frontend {
namespace {

constexpr int64_t kMostInPass = 2'500'000;
constexpr int64_t kMoreForModule = 10'000;
/// All passes together may take as much as this many of the longest.
constexpr int64_t kLongestPasses = 8;
constexpr size_t kMostRefusedStatements = 3;

constexpr const char* kReason =
    "compiling this takes too many steps or makes too much code, as its loops and calls are unrolled";
constexpr const char* kWayOut =
    "Loop over a tensor or a number that is passed in, or work the value out beforehand and pass it in";

/// Unwinds to the statement that is to blame.
struct Overspent {};
struct TrialEnded {};

int64_t allowance(const Budget& budget) { return kMostInPass + kMoreForModule * std::ssize(budget.modules); }

[[noreturn]] void give_up(Context& cx) {
  const ir::LocationRef location = current_location(cx);
  throw OutOfBudget(std::string(kReason) + ". " + kWayOut + "." +
                    (location ? "\n" + ir::format_traceback(*location) : ""));
}

}  // namespace

void spend_step(Context& cx) {
  Budget& budget = cx.budget;
  if (++budget.steps > budget.last_step) throw TrialEnded();
  const int64_t earlier = budget.spent_earlier();
  if (budget.patience > 0 && static_cast<double>(earlier + budget.spent()) >
                                 budget.patience * static_cast<double>(allowance(budget)))
    throw OutOfBudget("out of patience");
  if (earlier + budget.spent() > kLongestPasses * allowance(budget)) give_up(cx);
  if (budget.spent() > allowance(budget)) throw Overspent();
}

void for_at_most(Context& cx, int64_t steps, const Step& trial) {
  const Scoped last(cx.budget.last_step, cx.budget.steps + steps);
  try {
    trial();
  } catch (const TrialEnded&) {  // NOLINT(bugprone-empty-catch): what it has made so far is the answer.
  }
}

void within_budget(Context& cx, const Step& statement) {
  Budget& budget = cx.budget;
  if (!budget.refused.empty() && budget.refused.contains(site_key(cx))) refuse(cx, kReason, kWayOut);
  const int64_t before = budget.spent();
  const bool outermost = cx.frame->caller->code == nullptr;
  try {
    spend_step(cx);
    statement();
  } catch (const Overspent&) {
    // The innermost statement that took most of the budget, or else the one at which it ran out.
    const bool grew = 2 * (budget.spent() - before) > budget.spent() && !cx.frame->code->file->prelude;
    if (!grew && !outermost) throw;
    if (!grew || budget.refused.size() == kMostRefusedStatements) give_up(cx);
    budget.refused.insert(site_key(cx));
    throw Restart();
  }
}

}  // namespace rushlight::frontend
