#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "aten/signature.h"

namespace rushlight::runtime {

/// One place that calls an operator. It remembers which overload each mix of forms picked.
/// Many threads may call one at once.
class OperatorCall {
 public:
  /// The operator exists.
  explicit OperatorCall(std::string name, Spelling spelling = {});
  explicit OperatorCall(const ir::Node& node);
  OperatorCall(const OperatorCall&) = delete;
  OperatorCall& operator=(const OperatorCall&) = delete;
  ~OperatorCall();

  Value operator()(const Args& arguments);

 private:
  struct Choice {
    std::vector<Form> forms;
    Binding binding;
    Choice* next = nullptr;
  };

  Value call(const Binding& binding, const Args& arguments) const;
  /// Passes `device` unless the call has one.
  Value call_on(c10::Device device, Binding binding, const Args& arguments) const;
  const Binding& binding_for(const Args& arguments);
  [[noreturn]] void raise_no_match(const Args& arguments) const;

  std::string name_;
  Spelling spelling_;
  std::span<const Signature> signatures_;
  bool from_torch_api_;
  bool follows_default_device_;
  std::atomic<Choice*> choices_ = nullptr;
};

}  // namespace rushlight::runtime
