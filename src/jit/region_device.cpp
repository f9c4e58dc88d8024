#include "jit/region_device.h"

#include <ATen/core/Tensor.h>

#include <unordered_set>

#include "jit/gpu/platform.h"
#include "lowering/region.h"
#include "operators/table.h"
#include "values/names.h"

namespace rushlight::runtime::jit {
namespace {

using MaybeDevice = std::optional<c10::Device>;

/// How far to look for a tensor.
constexpr size_t kMostNodes = 512;
constexpr int kDeepestItem = 3;

/// That of a tensor, or of the first in a container, or a device itself.
MaybeDevice device_in(const Value& value, int depth = 0) {
  if (value.is(Kind::Tensor)) return value.as_unread_tensor().device();
  if (value.is(Kind::Device)) return value.as_device();
  if (depth == kDeepestItem) return std::nullopt;
  MaybeDevice found;
  if (value.is(Kind::Tuple | Kind::List)) {
    const auto& items = value.as_sequence().items;
    for (size_t i = 0; !found && i < std::min(items.size(), lowering::kLongestSequence); ++i)
      found = device_in(items[i], depth + 1);
  } else if (value.is(Kind::Dict) && value.as_dict().size() <= lowering::kLargestDict) {
    for (const auto& entry : value.as_dict().items())
      found = found ? found : device_in(entry.second, depth + 1);
  }
  return found;
}

const Value* value_at(const Frame& frame, int place) {
  return place >= 0 ? &frame.registers[place] : frame.state.empty() ? nullptr : &frame.state[~place];
}

/// Goes through the nodes that a region would, until one says where it works.
class Search {
 public:
  Search(const Frame& frame, const Environment& environment) : frame_(frame), environment_(environment) {}

  /// True once there is no more to look for.
  bool visit(const ir::Node& node) {
    if (passed_.size() == kMostNodes) return true;
    passed_.insert(&node);
    for (const ir::Value* input : node.inputs) look_at(*input);
    if (!device && node.op == ir::Op::Operator &&
        operators::row_of(node).placement == operators::Placement::Default)
      device = device_of_factory(node);
    return device || std::ranges::any_of(node.regions, [&](const ir::Region* region) {
             return std::ranges::any_of(region->nodes, [&](const ir::Node* inner) { return visit(*inner); });
           });
  }

  MaybeDevice device;
  std::optional<std::pair<int, c10::Device>> witness;

 private:
  bool is_computed_later(const ir::Value& value) const {
    return passed_.contains(value.node != nullptr ? value.node : value.region->owner);
  }

  void look_at(const ir::Value& input) {
    // A GPU's operator may take a number or an index from the CPU.
    if (device && !device->is_cpu()) return;
    const bool is_later = is_computed_later(input);
    if (is_later && (input.node == nullptr || input.node->op != ir::Op::Load)) return;
    const int place =
        is_later ? ~static_cast<int>(input.node->get("slot").integer) : frame_.code.operand_of(input);
    if (place < 0 && !is_later) return;
    const Value* value = value_at(frame_, place);
    if (const MaybeDevice found = value != nullptr ? device_in(*value) : std::nullopt) {
      device = found;
      witness.emplace(place, *found);
    }
  }

  MaybeDevice device_of_factory(const ir::Node& node) const {
    const std::vector<std::string> keywords = ir::names_in(node, "keywords");
    const auto keyword = std::ranges::find(keywords, "device");
    if (keyword == keywords.end()) return environment_.default_device;
    const ir::Value& given = *node.inputs[node.inputs.size() - (keywords.end() - keyword)];
    if (frame_.code.operand_of(given) >= 0 && is_computed_later(given)) return std::nullopt;
    const Value& value = frame_.read(given);
    if (!value.is(Kind::Device | Kind::Str)) return environment_.default_device;
    try {
      return to_device(value);
    } catch (const c10::Error&) {
      // The interpreter raises it, if it comes there.
      return c10::kCPU;
    }
  }

  const Frame& frame_;
  const Environment& environment_;
  std::unordered_set<const ir::Node*> passed_;
};

}  // namespace

RegionDevice RegionDevice::choose(const ir::Node& head, const Frame& frame, const Environment& environment) {
  Search search(frame, environment);
  // A loop with no tensors is the CPU's, whatever follows it.
  bool is_over = search.visit(head) || head.op == ir::Op::Loop;
  for (const ir::Node* node = &head; node != nullptr && node->op != ir::Op::Loop;
       node = node->parent->owner) {
    const std::vector<ir::Node*>& nodes = node->parent->nodes;
    for (auto next = std::ranges::find(nodes, node) + 1; !is_over && next != nodes.end(); ++next)
      is_over = search.visit(**next);
  }
  RegionDevice chosen{.fuses_on_gpus = true, .witness = search.witness};
  // The factory may be in a branch that is never taken, and must not be what initialises CUDA.
  if (!search.device || !gpu::is_gpu(search.device->type()) || !gpu::is_initialized(search.device->type()))
    return chosen;
  const c10::Device current = gpu::current_device(search.device->type());
  chosen.device = search.device->has_index() ? *search.device : current;
  chosen.is_current = chosen.device == current;
  return chosen;
}

bool RegionDevice::would_be_chosen(const Frame& frame) const {
  if (!witness) return true;
  const Value* value = value_at(frame, witness->first);
  return value != nullptr && device_in(*value).value_or(c10::kCPU) == witness->second;
}

}  // namespace rushlight::runtime::jit
