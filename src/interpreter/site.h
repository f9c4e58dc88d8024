#pragma once

#include <memory>
#include <string>
#include <vector>

#include "values/args.h"

namespace rushlight::runtime {

/// An operator or `py::` node with its names resolved, ready to run. Many threads may run one at once.
class Site {
 public:
  virtual ~Site() = default;
  /// Takes the node's inputs. Gives None for a node with no output, and a tuple for `py::unpack`.
  virtual Value run(std::span<const Value* const> inputs) = 0;
};

/// A node that names an operator or function that does not exist gives a site that refuses to run.
std::unique_ptr<Site> make_site(const ir::Module& module, const ir::Node& node);

}  // namespace rushlight::runtime
