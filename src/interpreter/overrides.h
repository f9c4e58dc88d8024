#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include "values/args.h"

namespace rushlight::runtime {

/// What runs in place of the bodies of a program's opaque nodes, by their name. Many threads may use it.
class Overrides {
 public:
  /// Takes the node's inputs, then its settings as keywords.
  using Implementation = std::function<Value(const Args&)>;

  /// An empty one brings the body back. "@" and a callee's name stand for the nodes with that body, and
  /// count where their own name has none.
  void set(const std::string& name, Implementation implementation);
  void copy_from(const Overrides& other);
  bool empty() const;

  /// Null when `call`, which may be any `core::call`, runs its callee.
  std::shared_ptr<const Implementation> find(const ir::Node& call) const {
    return any_.load(std::memory_order_acquire) ? look_up(call) : nullptr;
  }

 private:
  std::shared_ptr<const Implementation> look_up(const ir::Node& call) const;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Implementation>> by_name_;
  std::atomic<bool> any_ = false;
};

/// Runs `implementation` on the inputs of `call`. Raises TypeError for a result that `body` could not give.
Value run_override(const Overrides::Implementation& implementation, const ir::Node& call,
                   const ir::Region& body, std::span<const Value> inputs);

/// Throws std::invalid_argument unless some opaque node of `module` has this name.
void require_opaque_name(const ir::Module& module, const std::string& name);

}  // namespace rushlight::runtime
