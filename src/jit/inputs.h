#pragma once

#include <c10/util/SmallVector.h>

#include "interpreter/code.h"
#include "jit/environment.h"
#include "jit/region_device.h"
#include "jit/steady_slots.h"
#include "jit/weights.h"
#include "lowering/inputs.h"
#include "values/grown_tensor.h"

// A frame's values as a region's inputs: described to lowering once, and checked against that on each call.

namespace rushlight::runtime::jit {

using kernel::Word;

/// What else a value must have in common with the one that was lowered.
struct Likeness {
  const ir::Class* type = nullptr;
  /// That of the region, whether a tensor is there or not.
  c10::Device device = c10::kCPU;
  c10::DispatchKeySet keys;
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  bool requires_grad = false;
  /// The value itself, where that is what the region was lowered for: a str, a dtype, a frozen tensor. For a
  /// dict, a tuple of its keys.
  Value exact;
  /// Of a frozen tensor, unless it is a Weight.
  const void* frozen_data = nullptr;
  /// A tensor's sizes, and then its strides.
  std::vector<int64_t> layout;
};

struct Input : lowering::Input, Likeness {
  /// Its register, or -1 for a slot or an item.
  int in_register = -1;

  FrozenInput frozen_memory() const;
};

/// The signature of the values that a frame has. A backward pass has its cotangents in the registers after
/// the function's own.
class FrameSignature : public lowering::Signature {
 public:
  /// It reads the frame when it is asked.
  FrameSignature(const Frame& frame, const Environment& environment, const RegionDevice& device,
                 SlotChanges changes);

  lowering::ValueForm describe(const lowering::Source& source, std::span<const int> path) const override;
  bool keeps_sizes(int slot) const override { return !changes_.resized.contains(slot); }
  std::shared_ptr<const std::string> memory_of(const lowering::Source& source, int slot) const override;
  /// For a region that has been lowered for it.
  std::vector<Input> inputs_like(std::span<const lowering::Input> lowered) const;
  const Code& code() const { return code_; }
  const RegionDevice& device() const { return device_; }
  const SlotChanges& changes() const { return changes_; }

  /// What lowering for a snapshot throws where it would have to ask autograd, which only a caller's thread
  /// may.
  struct NeedsCaller {};
  /// Reads all that a region at the start of a method could ask for, so that it may outlive the frame.
  void take_snapshot(const ir::Module& module);

 private:
  /// A register, or the complement of a slot, and then the path to an item.
  using Place = std::vector<int>;

  Place place_of(const lowering::Source& source, std::span<const int> path) const;
  const Value& value_at(const Place& place) const;
  void remember(Place& place, const Value& value, bool is_frozen);

  const Code& code_;
  const Frame* frame_;
  const RegionDevice device_;
  std::map<Place, std::pair<lowering::ValueForm, Likeness>> snapshot_;
  SlotChanges changes_;
  /// Of the snapshot's slots that are not frozen.
  std::map<int, std::shared_ptr<const std::string>> memories_;
};

/// The value of each input in one call.
struct Found : c10::SmallVector<const Value*, 32> {
  /// Null unless the kernel is to read that input in its room.
  Room* room_at(size_t place) const { return place < rooms.size() ? rooms[place].get() : nullptr; }
  void clear() {
    SmallVector::clear();
    rooms.clear();
    unfilled.clear();
  }

  /// They are held, since another thread may fill a tensor while the kernel runs.
  std::vector<RoomRef> rooms;
  /// The places of the grown tensors that it cannot read there. They have no address yet.
  std::vector<size_t> unfilled;
};

/// Whether the frame's values are as `inputs` describe. If so they are in `found` and `words`.
bool gather(std::span<const Input> inputs, const Frame& frame, Found& found, Word* words);
/// Gives the `unfilled` tensors memory of their own, and puts their addresses in `words`.
void fill_grown(std::span<const Input> inputs, const Found& found, Word* words);
/// Adds the slots whose tensors in this frame are not as `inputs` have them.
void note_changes(std::span<const Input> inputs, const Frame& frame, SlotChanges& changes);
/// Whether a tensor that must stand apart shares memory with another.
bool has_overlap(std::span<const Input> inputs, const Found& found);

}  // namespace rushlight::runtime::jit
