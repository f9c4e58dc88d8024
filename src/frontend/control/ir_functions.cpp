#include "frontend/control/ir_functions.h"

#include <algorithm>

#include "frontend/control/branches.h"
#include "frontend/control/emit.h"
#include "frontend/control/lifetimes.h"
#include "frontend/state/promotion.h"
#include "frontend/state/refusals.h"
#include "frontend/state/roots.h"

namespace rushlight::frontend {

ir::Function add_function(ir::Module& module, const std::string& name) {
  std::string base = name;
  std::erase_if(base, [](char letter) { return letter == '<' || letter == '>'; });
  const bool taken = module.find_function(base) != nullptr;
  return module.functions.emplace_back(ir::Function{
      taken ? base + "." + std::to_string(module.functions.size()) : base, module.arena.make_region()});
}

Val add_parameter(Context& cx, const ir::Function& function, const Abstract& type) {
  return make_staged(cx.module.arena.add_parameter(function.body, type.kinds), type);
}

void build_function(Context& cx, const ir::Function& function, const Computation& body) {
  const Mark outside = cx.flow.mark();
  std::vector<Cell*> touched;
  std::vector<std::pair<Cell*, Val>> at_end;
  {
    const Scoped recording(cx.flow.touched, &touched);
    const Scoped handler(cx.handler, nullptr);
    const Scoped edge(cx.generator_edge, {});
    const Scoped start(cx.lifetimes.function_start, outside.time);
    const Scoped repeating(cx.repeating, cx.repeating + 1);
    cx.flow.continue_in(function.body);
    attempt([&] {
      Val result;
      {
        const RootScope scope(cx);
        result = body();
      }
      finalize_garbage(cx);
      at_end = cx.flow.writes_since(outside);
      emit_node(cx, ir::Op::Return, {as<Staged>(result)->value}, ir::kPure);
    });
  }
  cx.flow.undo(outside);
  cx.flow.continue_in(outside.region);
  // What it changes outside itself must be where every run of it can see.
  std::erase_if(touched, [&](const Cell* cell) {
    // A setting that it puts back is no change.
    const auto is_back = [&](const auto& write) {
      return write.first == cell && same_constant(write.second.ptr(), cell->value.ptr());
    };
    return cell->birth > outside.time || cell->role == Cell::Role::Fact ||
           (cell->birth == Cell::kBeforeCall && std::ranges::any_of(at_end, is_back));
  });
  if (touched.empty()) return;
  bool marked = false;
  for (Cell* cell : touched) marked |= promote(cx, cell);
  if (marked) throw Restart();
  refuse(cx, "a function that is called at run time advances a generator from outside it",
         "Put the generator's items in a list first");
}

}  // namespace rushlight::frontend
