#pragma once

#include <optional>
#include <unordered_map>

#include "autodiff/laplacian.h"

// A Hessian is often typed as the derivative of a gradient: whole, as by `jacrev(grad(f))`, or in a loop, one
// column at a time. This remembers what each gradient is of. Such a derivative then gets the summaries by
// which a use of only its diagonal, or only of the sum of that, never computes the rest.

namespace rushlight::autodiff {

class Gradients {
 public:
  explicit Gradients(Builder& b) : b_(b) {}

  void note(const Node* gradient, Objective objective);
  /// What a gradient is of, or null for any other node.
  const Objective* objective_of(const Node* gradient) const;

  // These mean what the sweeps of their names do, for one variable. `batch` is as in SecondOrder.
  Node* jacobian(Node* output, Node* variable, bool keeps_graph, int batch);
  Node* pull_back(const Seeds& cotangents, Node* variable, bool keeps_graph, int batch);
  Node* push_forward(Node* variable, Node* tangent, Node* output, int batch);

  /// How many columns of Hessians have been asked for.
  int columns() const { return columns_; }

 private:
  /// A gradient, as a function of a variable that its objective's is or stands for.
  struct Field {
    Node* gradient;
    Node* variable;
    Objective objective;
    /// The variable ends with its transform, so that any other of the same value will do as well.
    bool is_temporary = false;
  };

  std::optional<Field> field_of(Node* gradient, Node* variable) const;
  /// The Hessian times a vector, which `sweep` computes.
  Node* product(const Field& field, Node* vector, SecondOrder options, const std::function<Node*()>& sweep);
  Node* column(const Field& field, Node* unit, const std::vector<int64_t>& place, const SecondOrder& options,
               const std::function<Node*()>& sweep);
  /// Made once for all the columns of one Hessian.
  Node* shared(std::vector<int> key, const std::function<Node*()>& make);

  Builder& b_;
  std::unordered_map<const Node*, Objective> objectives_;
  std::map<std::vector<int>, Node*> shared_;
  int columns_ = 0;
};

}  // namespace rushlight::autodiff
