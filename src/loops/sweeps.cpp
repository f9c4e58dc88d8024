#include "loops/sweeps.h"

#include "loops/notation.h"
#include "primitives/sweep.h"

namespace rushlight::loops {
namespace {

using notation::Value;
using notation::Variable;

/// Threads are woken only for many items, so a task counts as several, and runs with the first of them.
constexpr int64_t kItemsForTask = 8;

Value element_of(Elements& elements, const Node& node, const Index& index) {
  const Value value{elements.writer, elements.get(node, index)};
  elements.forget();
  return value;
}

/// The first row from `row` on whose key differs from the one before it, or else `end`.
Polynomial next_cut(Elements& elements, const Node& keys, const Polynomial& row, const Polynomial& end) {
  Writer& writer = elements.writer;
  const Variable place({writer, writer.first_lane(row)});
  const Value last{writer, writer.first_lane(end)};
  notation::repeat(writer, [&](const notation::GoOnIf& go_on_if) {
    const Value here = place;
    go_on_if((here > 0) & (here < last));
    go_on_if(element_of(elements, keys, {here.index()}) == element_of(elements, keys, {here.index() - 1}));
    place.add(1);
  });
  return place.get().index();
}

void address_private_buffers(Elements& elements, const schedule::Sweep& sweep) {
  Writer& writer = elements.writer;
  std::vector<Buffer>& buffers = writer.routine().buffers;
  buffers.push_back({.element = Element::UInt8, .place = Buffer::Place::Workspace, .count = 1});
  const Polynomial workspace =
      writer.name(writer.emit({.opcode = Opcode::Address, .word = std::ssize(buffers) - 1}));
  for (int buffer = sweep.first_buffer; buffer < sweep.end_buffer; ++buffer) {
    if (const auto offset = elements.private_offsets.find(buffer); offset != elements.private_offsets.end())
      buffers[buffer].address = writer.first_lane(workspace + offset->second);
  }
}

}  // namespace

void write_sweep(Elements& elements, const schedule::Sweep& sweep, const std::function<void()>& write_body) {
  Writer& writer = elements.writer;
  const primitives::SweepParts parts(*sweep.node);
  const Polynomial count = element_of(elements, *parts.count, {}).index();
  const Polynomial span = element_of(elements, *parts.span, {}).index();
  const auto write_task = [&](const Polynomial& task) {
    Polynomial begin = task * span;
    Polynomial end = writer.minimum(begin + span, count);
    if (parts.keys->rank() > 0) {
      begin = next_cut(elements, *parts.keys, begin, end);
      // A task whose rows have all gone to an earlier one takes no more.
      const Value takes_some =
          Value(writer, writer.first_lane(begin)) < Value(writer, writer.first_lane(end));
      const Value limit = where(takes_some, Value(writer, writer.first_lane(count)), 0);
      end = next_cut(elements, *parts.keys, end, limit.index());
    }
    writer.bind(parts.task->id, writer.first_lane(task));
    writer.loop(parts.first_row->id, {begin, end}, 1, static_cast<int>(parts.block->hint), [&] {
      const Polynomial rows = writer.minimum(end - parts.first_row->polynomial, parts.block->hint);
      writer.bind(parts.rows->id, writer.first_lane(rows));
      write_body();
    });
  };
  const Polynomial cost = writer.divide_up(span * std::max<int64_t>(sweep.cost, 1), kItemsForTask);
  writer.parallel(writer.divide_up(count, span) * kItemsForTask, cost, [&](const Writer::Range& items) {
    address_private_buffers(elements, sweep);
    writer.count({writer.divide_up(items.begin, kItemsForTask), writer.divide_up(items.end, kItemsForTask)},
                 write_task);
  });
}

void write_step(Elements& elements, const schedule::Bucket& bucket) {
  Writer& writer = elements.writer;
  const Node& keys = *bucket.node->operands[0];
  const Writer::Range rows{0, keys.shape[0]->polynomial};
  const Writer::Range buckets{0, element_of(elements, *bucket.node->operands[1], {}).index()};
  const schedule::Layout& layout = elements.layout_of(*bucket.node);
  const auto counter = [&](const Polynomial& key) {
    return Value(writer, writer.load(bucket.counters, key));
  };
  const auto advance = [&](const Polynomial& row) {
    const Polynomial key = element_of(elements, keys, {row}).index();
    const Value before = counter(key);
    writer.store(bucket.counters, key, (before + 1).id);
    return before;
  };

  writer.count(buckets,
               [&](const Polynomial& key) { writer.store(bucket.counters, key, writer.integer(0)); });
  writer.count(rows, advance);
  const Variable start({writer, writer.integer(0)});
  writer.count(buckets, [&](const Polynomial& key) {
    const Value count = counter(key);
    writer.store(bucket.counters, key, start.get().id);
    start.add(count);
  });
  writer.count(rows, [&](const Polynomial& row) {
    writer.store(layout.buffer, layout.offset_of({advance(row).index()}), writer.first_lane(row));
  });
}

}  // namespace rushlight::loops
