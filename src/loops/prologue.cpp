#include "loops/prologue.h"

#include <set>

namespace rushlight::loops {
namespace {

namespace payload = primitives::payload;
using kernel::Service;
using kernel::Status;
using Place = schedule::Buffer::Place;

constexpr int64_t kAlignment = 64;
/// A network has such a guard for each size and stride of each weight. From this many on, they go in a table.
constexpr size_t kFewestInTable = 128;

void write_invariants(Elements& elements) {
  Writer& writer = elements.writer;
  for (const Node* node : elements.schedule.program->prologue.nodes) {
    if (node->prim == Prim::Argument) {
      writer.bind(node->id, writer.argument(node->as<payload::InWord>().word, node->element));
    } else if (node->prim != Prim::Input) {
      writer.bind(node->id, node->is_constant() ? writer.constant(node->element, node->hint)
                                                : elements.compute(*node, {}));
    }
  }
}

bool fixes_word(const Node* guard) {
  return guard->prim == Prim::Eq && guard->operands[0]->prim == Prim::Argument &&
         guard->operands[0]->is_index() && guard->operands[1]->is_constant();
}

/// Whether each word has its value, for a table of such pairs.
Id test_table(Writer& writer, const std::vector<Word>& pairs) {
  std::vector<Buffer>& buffers = writer.routine().buffers;
  const int table = static_cast<int>(buffers.size());
  buffers.push_back({.element = Element::Int64, .place = Buffer::Place::Table, .table = pairs});
  const Id holds = writer.declare(writer.constant(Element::Bool, 1));
  const Polynomial pair = Polynomial::variable(schedule::variables::kKept);
  writer.loop(schedule::variables::kKept, {0, std::ssize(pairs)}, 1, 2, [&] {
    const Id given = writer.emit({.opcode = Opcode::Argument, .operands = {writer.load(table, pair)}});
    writer.accumulate(holds, Prim::And, writer.apply(Prim::Eq, {given, writer.load(table, pair + 1)}));
  });
  return writer.read(holds);
}

void write_guards(Writer& writer, primitives::Nodes guards) {
  std::vector<Word> pairs;
  for (const Node* guard : guards) {
    if (fixes_word(guard))
      pairs.insert(pairs.end(), {guard->operands[0]->as<payload::InWord>().word, guard->operands[1]->hint});
  }
  Id holds = writer.constant(Element::Bool, 1);
  if (pairs.size() >= 2 * kFewestInTable) {
    std::erase_if(guards, fixes_word);
    holds = test_table(writer, pairs);
  }
  for (const Node* guard : guards) holds = writer.apply(Prim::And, {holds, writer.bound(guard->id)});
  writer.leave_unless(holds, {Status::Mismatch});
}

Id allocate_output(Writer& writer, const Node& output) {
  std::vector<Id> arguments = {writer.integer(output.as<payload::Output>().number)};
  for_each_extent(output, [&](const Node* extent) { arguments.push_back(writer.bound(extent->id)); });
  return writer.call(Service::Allocate, arguments, Status::OutOfMemory);
}

/// Where each slot begins, and then where the last ends. Each is as large as the largest buffer that it
/// holds.
std::vector<Polynomial> offsets_of(Writer& writer, const schedule::Schedule& plan,
                                   const std::vector<std::vector<int>>& slots, int64_t start) {
  std::vector<Polynomial> offsets = {start};
  for (const std::vector<int>& slot : slots) {
    std::set<Polynomial> sizes;
    for (int buffer : slot)
      sizes.insert(plan.buffers[buffer].count * info(plan.buffers[buffer].element).bytes);
    Polynomial bytes;
    for (const Polynomial& size : sizes) bytes = writer.combine(Prim::Max, bytes, size);
    offsets.push_back(
        writer.name(writer.first_lane(offsets.back() + writer.divide_up(bytes, kAlignment) * kAlignment)));
  }
  return offsets;
}

void allocate_arena(Elements& elements) {
  Writer& writer = elements.writer;
  const schedule::Schedule& plan = elements.schedule;
  const std::vector<Polynomial> offsets = offsets_of(writer, plan, plan.slots, 0);
  const std::vector<Polynomial> private_offsets =
      offsets_of(writer, plan, plan.private_slots, plan.workspace_bytes);
  const Polynomial arena = writer.name(writer.call(
      Service::Scratch, {writer.first_lane(offsets.back()), writer.first_lane(private_offsets.back())},
      Status::OutOfMemory));
  for (size_t i = 0; i < plan.slots.size(); ++i) {
    const Id address = writer.first_lane(arena + offsets[i]);
    for (int buffer : plan.slots[i]) writer.routine().buffers[buffer].address = address;
  }
  for (size_t i = 0; i < plan.private_slots.size(); ++i) {
    for (int buffer : plan.private_slots[i]) elements.private_offsets[buffer] = private_offsets[i];
  }
}

Buffer::Place place_of(Place place) {
  if (place == Place::Stack) return Buffer::Place::Stack;
  if (place == Place::PerTask) return Buffer::Place::PerTask;
  if (place == Place::Workspace) return Buffer::Place::Workspace;
  return place == Place::Nowhere ? Buffer::Place::Nowhere : Buffer::Place::Address;
}

}  // namespace

void write_prologue(Elements& elements) {
  Writer& writer = elements.writer;
  const schedule::Schedule& plan = elements.schedule;
  std::vector<Buffer>& buffers = writer.routine().buffers;
  for (const schedule::Buffer& planned : plan.buffers) {
    Buffer& buffer = buffers.emplace_back(Buffer{planned.element, place_of(planned.place)});
    if (planned.place == Place::Argument) buffer.address = writer.argument(planned.word, Element::Int64);
    if (planned.place == Place::Stack || planned.place == Place::PerTask || planned.place == Place::Workspace)
      buffer.count = planned.count.constant().value();
    if (planned.place == Place::Workspace) buffer.offset = planned.offset.constant().value();
  }
  write_invariants(elements);
  write_guards(writer, plan.program->guards);
  for (size_t number = 0; number < plan.buffers.size(); ++number) {
    if (plan.buffers[number].place == Place::Output)
      buffers[number].address = allocate_output(writer, *plan.buffers[number].node);
  }
  // What passes between a GPU's kernels is put at the end of the arena later.
  if (!plan.slots.empty() || !plan.private_slots.empty() || plan.workspace_bytes > 0 || plan.machine.is_gpu())
    allocate_arena(elements);
  // A host comes before its guests.
  for (size_t number = 0; number < plan.buffers.size(); ++number) {
    const schedule::Buffer& guest = plan.buffers[number];
    if (guest.place != Place::Inside) continue;
    if (plan.machine.is_gpu()) {
      // The host may be in shared memory, which has no address out here.
      writer.redirect(static_cast<int>(number), guest.host, guest.offset);
      continue;
    }
    buffers[number].address = writer.first_lane(writer.name(buffers[guest.host].address) +
                                                guest.offset * info(guest.element).bytes);
  }
}

}  // namespace rushlight::loops
