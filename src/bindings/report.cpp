#include "bindings/report.h"

#include "primitives/text.h"

namespace rushlight::bindings {
namespace {

namespace py = pybind11;
using namespace py::literals;
using runtime::jit::Report;

template <class... Fields>
py::object record(Fields&&... fields) {
  return py::module_::import("types").attr("SimpleNamespace")(std::forward<Fields>(fields)...);
}

py::object convert(const Report::Operation& operation) {
  return record("kind"_a = operation.kind, "place"_a = operation.place, "reason"_a = operation.reason);
}
py::object convert(const std::optional<Report::Operation>& operation) {
  return operation ? convert(*operation) : py::none();
}
py::object convert(const Report::Kernel& kernel);
py::object convert(const Report::Region& region);

template <class Item>
py::list convert(const std::vector<Item>& items) {
  py::list converted;
  for (const Item& item : items) converted.append(convert(item));
  return converted;
}

py::object convert(const Report::Kernel& kernel) {
  constexpr const char* kStates[] = {"compiling", "failed", "ready", "dropped", "interpreted"};
  const py::cpp_function text(
      [program = kernel.program] { return program != nullptr ? print(*program) : ""; });
  const py::cpp_function source([source = kernel.source] { return source != nullptr ? *source : ""; });
  return record("state"_a = kStates[static_cast<int>(kernel.state)], "reason"_a = kernel.reason,
                "pool_entries"_a = kernel.pool_entries, "has_fixed_sizes"_a = kernel.has_fixed_sizes,
                "is_from_cache"_a = kernel.is_from_cache, "packed_weights"_a = kernel.packed_weights,
                "runs"_a = kernel.runs, "slowdown"_a = kernel.slowdown, "failures"_a = kernel.failures,
                "appends_in_place"_a = kernel.appends_in_place, "copied_appends"_a = kernel.copied_appends,
                "last_failure"_a = convert(kernel.last_failure), "program"_a = text,
                "device"_a = kernel.device, "launches"_a = kernel.launches,
                "library_calls"_a = kernel.library_calls, "waits"_a = kernel.waits,
                "replays"_a = kernel.replays, "source"_a = source, "backwards"_a = convert(kernel.backwards));
}

py::object convert(const Report::Region& region) {
  return record("place"_a = region.place, "operators"_a = convert(region.operators),
                "has_loop"_a = region.has_loop, "has_branch"_a = region.has_branch,
                "obstacle"_a = convert(region.obstacle), "kernels"_a = convert(region.kernels));
}

}  // namespace

py::object report_to_python(const Report& report) {
  return record("disabled"_a = report.disabled, "mode"_a = report.mode, "vectors"_a = report.vectors,
                "regions"_a = convert(report.regions), "interpreted"_a = convert(report.interpreted));
}

}  // namespace rushlight::bindings
