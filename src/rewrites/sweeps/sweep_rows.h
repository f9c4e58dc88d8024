#pragma once

#include "primitives/program.h"

// A potential, a graph network or a loss at many points does the same work on each of many rows, such as
// edges, and then sums over them. Taken one operator at a time, each tensor with a row for each edge goes out
// to memory and back. This pass puts that work in sweeps instead, whose tensors have only a block of rows.
//
// 1. stretch.h     A stretch of the program that has no control, and what must come before what in it.
// 2. axes.h        The dimensions there that go together. Each such *axis* is tried in turn.
// 3. roles.h       What each node does with the rows, and how many passes over them must end before it.
// 4. split_sums.h  Parts the sums whose terms belong to several passes.
// 5. passes.h      Which sums each pass makes. recompute.h says what it stores, and blocks.h if it pays.
// 6. write.h       Each pass as a Sweep, in the order of cluster.h.
//
// The old nodes stay, and only the uses of the sums change. What no sweep has taken is so computed as before.

namespace rushlight::primitives {

void sweep_rows(Program& program);

}  // namespace rushlight::primitives
