#include "lowering/region.h"

#include "lowering/lowering.h"

namespace rushlight::lowering {
namespace {

/// One operator alone runs as fast in the library, unless it is all that the function does.
constexpr int kLeastWork = 2;
constexpr int kMostRetreats = 8;

Region declined(Lowering& trial) {
  Region region = trial.describe();
  region.declined = true;
  for (Input& input : region.inputs) {
    input.written = false;
    input.access = Input::Access::None;
  }
  if (!trial.depends_on_sizes() || region.inputs.empty()) region.program = nullptr;
  return region;
}

}  // namespace

Survey::Survey(const ir::Function& function) : function(function) {
  const auto define = [&](const std::vector<ir::Value*>& values) {
    for (const ir::Value* value : values) number.emplace(value, static_cast<int>(number.size()));
  };
  define(function.body->parameters);
  ir::walk(*function.body, [&](const ir::Node& node) {
    const int here = static_cast<int>(position.size());
    position[&node] = here;
    for (const ir::Value* input : node.inputs) last_use[input] = here;
    define(node.outputs);
    for (const ir::Region* region : node.regions) define(region->parameters);
    if (node.op == ir::Op::Store) stored_slots.insert(static_cast<int>(node.get("slot").integer));
  });
}

const ir::Node* first_node(const ir::Function& function) {
  return *std::ranges::find_if(function.body->nodes, [](const ir::Node* node) {
    return node->op != ir::Op::Constant && node->op != ir::Op::Undefined;
  });
}

Region lower_backward(const Request& request, const Region& forward) {
  Request same = request;
  same.equal_sizes = forward.history.equal_sizes;
  Lowering lowering(same);
  lowering.run(forward.history.last_step);
  try {
    return lowering.finish_backward(forward);
  } catch (const Unsupported& error) {
    Region region = declined(lowering);
    region.reason = error.what();
    return region;
  }
}

Region lower(const Request& request) {
  // A trial finds the places where the region could end. It is then lowered again, up to one of them.
  Lowering trial(request);
  trial.run(std::nullopt);
  std::vector<Lowering::Ending> endings = trial.endings();
  const Region whole = trial.describe();
  if (whole.obstacle != nullptr && trial.could_foresee() && !request.foresees) {
    Request again = request;
    again.foresees = true;
    return lower(again);
  }
  if (!trial.counts().empty() && request.counts.empty()) {
    // The library selects faster. To take a count pays where the rows that it selects are then summed.
    if (trial.counts().lead_to_sums()) return trial.finish_probe();
    Request again = request;
    again.takes_counts = false;
    return lower(again);
  }
  if (!request.fixes_sizes && request.equal_sizes.empty()) {
    Request again = request;
    again.equal_sizes = trial.equal_sizes();
    if (!again.equal_sizes.empty()) return lower(again);
  }
  const bool is_function = whole.obstacle == nullptr && whole.stop->op == ir::Op::Return &&
                           &request.head == first_node(request.survey.function);
  const int least = is_function ? 1 : kLeastWork;
  // What follows the last work would only add guards, unless it leads to the end.
  while (whole.obstacle != nullptr && endings.size() > 1 &&
         endings[endings.size() - 2].operators == endings.back().operators)
    endings.pop_back();

  std::string failure;
  Survey::Trials& trials = request.survey.trials[request.signature.modes.grad_enabled];
  for (int retreat = 0; retreat < kMostRetreats && !endings.empty() && endings.back().work >= least;
       ++retreat) {
    try {
      const bool is_whole = whole.obstacle == nullptr && retreat == 0;
      std::optional<Lowering> again;
      if (!is_whole) again.emplace(request).run(endings.back().step);
      Region region = (is_whole ? trial : *again).finish();
      region.obstacle = failure.empty() ? whole.obstacle : region.stop;
      region.reason = failure.empty() ? whole.reason : failure;
      trials.wasted_steps += trial.endings().back().step - endings.back().step;
      trials.longest_region = std::max<size_t>(trials.longest_region, endings.back().operators);
      return region;
    } catch (const EndsSooner& error) {
      failure = error.what();
      if (endings.back().nodes > error.before) {
        while (endings.size() > 1 && endings.back().nodes > error.before) endings.pop_back();
        continue;
      }
    } catch (const Unsupported& error) {
      failure = error.what();
    }
    const int operators = endings.back().operators;
    do {
      endings.pop_back();
    } while (endings.size() > 1 && (endings.back().operators == operators ||
                                    endings[endings.size() - 2].operators == endings.back().operators));
  }
  Region region = declined(trial);
  if (!failure.empty()) {
    // Only the head is given up, so that regions may begin inside what follows.
    trials.wasted_steps += trial.endings().back().step;
    region.obstacle = region.stop = &request.head;
    region.operators.clear();
    region.reason = failure;
  }
  return region;
}

}  // namespace rushlight::lowering
