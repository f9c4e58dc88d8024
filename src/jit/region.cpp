#include "jit/region.h"

#include "jit/lowering.h"

namespace rushlight::runtime::jit {
namespace {

/// One operator alone runs as fast in the library, unless it is all that the function does.
constexpr int kLeastWork = 2;
constexpr int kMostRetreats = 8;

Region declined(Lowering& trial) {
  Region region = trial.describe();
  region.declined = true;
  for (Input& input : region.inputs) input.written = false;
  if (!trial.depends_on_sizes() || region.inputs.empty()) region.program = nullptr;
  return region;
}

}  // namespace

Positions::Positions(const ir::Function& function) {
  ir::walk(*function.body, [&](const ir::Node& node) {
    const int position = static_cast<int>(of.size());
    of[&node] = position;
    for (const ir::Value* input : node.inputs) last_use[input] = position;
    if (node.op == ir::Op::Store) stored_slots.insert(static_cast<int>(node.get("slot").integer));
  });
}

const ir::Node* first_node(const ir::Function& function) {
  return *std::ranges::find_if(function.body->nodes, [](const ir::Node* node) {
    return node->op != ir::Op::Constant && node->op != ir::Op::Undefined;
  });
}

Region discover_backward(const Request& request, const Region& forward) {
  Lowering lowering(request);
  lowering.run(forward.history.last_step);
  try {
    return lowering.finish_backward(forward);
  } catch (const primitives::Unsupported& error) {
    Region region = declined(lowering);
    region.reason = error.what();
    return region;
  }
}

Region discover(const Request& request) {
  // A trial finds the places where the region could end. It is then lowered again, up to one of them.
  Lowering trial(request);
  trial.run(std::nullopt);
  std::vector<Lowering::Ending> endings = trial.endings();
  const Region whole = trial.describe();
  const bool is_function = whole.obstacle == nullptr && whole.stop->op == ir::Op::Return &&
                           &request.head == first_node(*request.frame.code.function);
  const int least = is_function ? 1 : kLeastWork;
  // What follows the last work would only add guards, unless it leads to the end.
  while (whole.obstacle != nullptr && endings.size() > 1 &&
         endings[endings.size() - 2].operators == endings.back().operators)
    endings.pop_back();

  std::string failure;
  for (int retreat = 0; retreat < kMostRetreats && !endings.empty() && endings.back().work >= least;
       ++retreat) {
    try {
      const bool is_whole = whole.obstacle == nullptr && retreat == 0;
      std::optional<Lowering> again;
      if (!is_whole) again.emplace(request).run(endings.back().step);
      Region region = (is_whole ? trial : *again).finish();
      region.obstacle = failure.empty() ? whole.obstacle : region.stop;
      region.reason = failure.empty() ? whole.reason : failure;
      return region;
    } catch (const EndsSooner& error) {
      failure = error.what();
      if (endings.back().nodes > error.before) {
        while (endings.size() > 1 && endings.back().nodes > error.before) endings.pop_back();
        continue;
      }
    } catch (const primitives::Unsupported& error) {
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
    region.obstacle = region.stop = &request.head;
    region.operators.clear();
    region.reason = failure;
  }
  return region;
}

}  // namespace rushlight::runtime::jit
