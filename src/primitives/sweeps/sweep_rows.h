#pragma once

#include "primitives/program.h"

// A potential, a graph network or a loss at many points does the same work on each of many rows, such as
// edges, and then sums over them. Taken one operator at a time, each tensor with a row for each edge goes out
// to memory and back. This pass puts that work in sweeps instead, whose tensors have only a block of rows.
//
// 1. stretch.h:   a stretch of the program that has no control, and what must come before what in it.
// 2. axes.h:      the dimensions there that go together. Each such *axis* is tried, the one with most work
// first.
// 3. roles.h:     what each node does with the rows, and how many passes over them must end before it can
// start.
// 4. passes.h:    which sums each pass makes, and whether it pays. recompute.h says what one stores for the
// next.
// 5. write.h:     each pass as a Sweep, in the order of cluster.h.
//
// The old nodes stay, and only the uses of the sums change. What no sweep has taken is so computed as before.

namespace rushlight::primitives {

void sweep_rows(Program& program);

}  // namespace rushlight::primitives
