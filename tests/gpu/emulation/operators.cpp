// The device's operators. Each first runs what its stream has queued, or joins the stream's capture.

#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "call.h"

namespace emulation {
namespace {

using torch::jit::Stack;

/// Whether a bad index is a failed assertion, as on CUDA, and not the CPU's exception.
bool asserts_indices = false;

bool is_named(const c10::FunctionSchema& schema, std::initializer_list<std::string_view> beginnings) {
  const std::string_view name = std::string_view(schema.name()).substr(std::strlen("aten::"));
  return std::ranges::any_of(beginnings,
                             [&](std::string_view beginning) { return name.starts_with(beginning); });
}

/// CUDA has these products, whose results may be wider than their factors, and the CPU has not.
void multiply_widely(const c10::FunctionSchema& schema, Stack& stack) {
  const Tensor out = schema.overload_name() == "dtype_out" ? torch::jit::pop(stack).toTensor() : Tensor();
  const auto [a, b, dtype] = std::tuple(stack[0].toTensor(), stack[1].toTensor(), stack[2].toScalarType());
  TORCH_CHECK(a.dtype() == b.dtype(), "input dtypes must be the same");
  TORCH_CHECK(dtype == a.scalar_type() || (dtype == at::kFloat && a.is_floating_point() && a.itemsize() == 2),
              "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs");
  const Tensor product =
      schema.name() == "aten::mm" ? a.to(dtype).mm(b.to(dtype)) : a.to(dtype).bmm(b.to(dtype));
  TORCH_CHECK(!out.defined() || (out.scalar_type() == dtype && out.sizes() == product.sizes()),
              "the out tensor must have the product's sizes, and out_dtype");
  stack = {out.defined() ? out.copy_(product) : product};
}

bool is_bad_index(const c10::FunctionSchema& schema, std::string_view message) {
  const auto says = [&](std::string_view words) { return message.find(words) != std::string_view::npos; };
  return is_named(schema, {"index", "_index", "gather", "scatter", "take", "put", "embedding", "nll_loss"}) &&
         (says("out of bounds") || says("out of range") || says("out of DATA bounds")) &&
         !says("Dimension out of");
}

/// The stack has only its arguments, and then only its results.
void call_cpu_kernel(const c10::OperatorHandle& handle, Stack& stack) {
  const c10::FunctionSchema& schema = handle.schema();
  if (schema.name() == "aten::_copy_from") {
    stack = {stack[1].toTensor().copy_(stack[0].toTensor())};
    return;
  }
  if (is_named(schema, {"mm", "bmm"}) && schema.overload_name().starts_with("dtype"))
    return multiply_widely(schema, stack);
  try {
    handle.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CPU), &stack);
  } catch (const c10::Error& error) {
    if (!asserts_indices || !is_bad_index(schema, error.msg())) throw;
    const auto held = lock();
    set_sticky_error(kAssert, schema.name() + ": " + error.msg());
    throw_unless_success(sticky_error());
  }
}

/// Whether the host would wait for it on CUDA.
bool waits(const c10::OperatorHandle& handle, const Stack& stack) {
  const c10::FunctionSchema& schema = handle.schema();
  if (schema.name() == "aten::_copy_from")
    return stack[1].toTensor().is_cpu() || (stack[0].toTensor().is_cpu() && !stack[2].toBool());
  if (schema.name() != "aten::index")
    return handle.hasTag(at::Tag::data_dependent_output) || handle.hasTag(at::Tag::dynamic_output_shape);
  return std::ranges::any_of(stack[1].toListRef(), [](const c10::IValue& index) {
    return index.isTensor() && index.toTensor().defined() && index.toTensor().scalar_type() == at::kBool;
  });
}

void check_memory(const std::vector<std::pair<int, Range>>& memory, const std::string& name) {
  for (const auto& [device, range] : memory) {
    if (!allocation_at(range.begin, device).holds(range.begin, range.end - range.begin))
      set_sticky_error(kIllegalAddress, name + " has a tensor outside the device's allocations");
  }
}

void adopt_results(Call& call, Stack& stack) {
  call.take_back();
  for (c10::IValue& value : stack)
    map_tensors(value, [&](const Tensor& result) { return call.adopt(result); });
}

/// Gives results with no values, and the work that will fill them.
Work capture_operator(const c10::OperatorHandle& handle, const std::string& name, Call& call, Stack& stack) {
  const Stack arguments = stack;
  std::vector<std::pair<Tensor, Tensor>> written;
  for (size_t i = 0; i < stack.size(); ++i) {
    // The schema of a copy does not say that it writes.
    if (is_written(handle.schema().arguments()[i]) || (name == "aten::_copy_from" && i == 1))
      map_tensors(stack[i],
                  [&](const Tensor& tensor) { return written.emplace_back(tensor, tensor.clone()).first; });
  }
  // Only the kernel knows its results' sizes.
  call_cpu_kernel(handle, stack);
  adopt_results(call, stack);
  for (const auto& [tensor, before] : written) {
    if (tensor.sizes() == before.sizes()) tensor.copy_(before);
  }
  Stack results = stack;
  Call filling;
  for (size_t i = 0; i < results.size(); ++i) filling.lend(handle.schema().returns()[i], results[i], true);
  return {"operator " + name, [=, memory = call.memory()] {
            check_memory(memory, name);
            if (sticky_error() != kSuccess) return;
            // It runs inside whichever call needs it done.
            const c10::impl::ForceDispatchKeyGuard plain(
                c10::default_included_set,
                c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView);
            Stack made = arguments;
            call_cpu_kernel(handle, made);
            for (size_t i = 0; i < results.size(); ++i) {
              if (results[i].isTensor() && results[i].toTensor().defined())
                results[i].toTensor().copy_(made[i].toTensor());
            }
          }};
}

void run_operator(const c10::OperatorHandle& handle, Stack& stack) {
  const c10::FunctionSchema& schema = handle.schema();
  const std::string name = c10::toString(schema.operator_name());
  const bool is_wait = waits(handle, stack);
  Call call;
  for (size_t i = 0; i < stack.size(); ++i)
    call.lend(schema.arguments()[i], stack[i], schema.name() == "aten::_copy_from");

  const bool is_view = !schema.returns().empty() && schema.returns()[0].alias_info() != nullptr &&
                       !is_written(schema.returns()[0]);
  const bool is_work = !is_view && schema.name() != "aten::resize_";
  for (const int device : is_view ? std::set<int>() : call.devices()) {
    const auto held = lock();
    if (current_context() == nullptr) current_context() = &context_of(0);
    Stream& stream = *current_stream(device);
    if (is_wait) throw_unless_success(stream.wait(name));
    if (stream.capture && is_work)
      return throw_unless_success(stream.submit(capture_operator(handle, name, call, stack)));
    stream.finish();
  }
  if (is_work) {
    const auto held = lock();
    check_memory(call.memory(), name);
    throw_unless_success(sticky_error());
    record("operator " + name);
  }
  call_cpu_kernel(handle, stack);
  adopt_results(call, stack);
}

void run_on_cpu(const c10::OperatorHandle& handle, Stack* stack) {
  const size_t count = handle.schema().arguments().size();
  Stack own = torch::jit::pop(*stack, count);
  run_operator(handle, own);
  stack->insert(stack->end(), own.begin(), own.end());
}

/// For what only rebinds a tensor's storage.
void run_in_place(const c10::OperatorHandle& handle, Stack* stack) {
  handle.redispatchBoxed(c10::DispatchKeySet(DispatchKey::CPU), stack);
}

/// Both `empty` and `empty_strided`, which leave the stream alone.
void make_empty(const c10::OperatorHandle& handle, Stack* stack) {
  const Stack given = torch::jit::pop(*stack, 6);
  const bool is_strided = handle.schema().name() == "aten::empty_strided";
  const c10::DeviceGuard guard(with_index(given[3 + is_strided].toDevice()));
  const at::ScalarType dtype = c10::dtype_or_default(given[1 + is_strided].toOptional<at::ScalarType>());
  const c10::DispatchKeySet keys(DispatchKey::PrivateUse1);
  const std::vector<int64_t> sizes = given[0].toIntVector();
  stack->emplace_back(Tensor(
      is_strided ? at::detail::empty_strided_generic(sizes, given[1].toIntVector(), &allocator(), keys, dtype)
                 : at::detail::empty_generic(sizes, &allocator(), keys, dtype,
                                             given[5].toOptional<at::MemoryFormat>())));
}

void record_stream(const c10::OperatorHandle& /*handle*/, Stack* stack) {
  const Stack given = torch::jit::pop(*stack, 2);
  c10::impl::getDeviceGuardImpl(c10::DeviceType::PrivateUse1)
      ->recordDataPtrOnStream(given[0].toTensor().storage().data_ptr(), given[1].toStream());
}

}  // namespace

EXPORTED void emulation_assert_indices() { asserts_indices = true; }

TORCH_LIBRARY(hostmem, library) {
  library.def("fault", [](const Tensor& tensor) {
    throw_unless_success(kAssert);
    return tensor;
  });
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  // Torch's own kernels for these would ask the device for operators that the CPU lacks.
  for (const char* name : {"convolution", "convolution_backward"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
  // And these would round otherwise than the CPU and CUDA do.
  for (const char* name : {"native_layer_norm", "native_group_norm"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
  // CUDA has one launch for this, where torch's own kernel has one for each tensor.
  library.impl("_foreach_copy_", torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
  for (const char* name : {"set_.source_Storage", "set_.source_Storage_storage_offset", "set_.source_Tensor"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_in_place>());
  for (const char* name : {"empty.memory_format", "empty_strided"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<make_empty>());
  library.impl("record_stream", torch::CppFunction::makeFromBoxedFunction<record_stream>());
}

}  // namespace emulation
