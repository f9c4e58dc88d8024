// rushlight/potential.h, over a .rush file.

#include <ATen/Parallel.h>

#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include "rushlight/c_api.h"
#include "rushlight/potential.h"

namespace {

template <auto kFree>
struct Freeing {
  void operator()(auto* object) const { kFree(object); }
};
using Value = std::unique_ptr<rushlight_value, Freeing<rushlight_value_free>>;
using Module = std::unique_ptr<rushlight_module, Freeing<rushlight_module_free>>;

constexpr DLDataType kInt64{kDLInt, 64, 1}, kFloat64{kDLFloat, 64, 1}, kBool{kDLBool, 8, 1};

void check(rushlight_error* raw) {
  const std::unique_ptr<rushlight_error, Freeing<rushlight_error_free>> error(raw);
  if (error) throw std::runtime_error(rushlight_error_message(raw));
}

/// What a function of the C interface writes to its last argument.
template <typename Result, typename... Arguments>
Result result_of(auto function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

Value value_of(auto function, auto... arguments) {
  return Value(result_of<rushlight_value*>(function, arguments...));
}

std::string text_of(const Value& value) {
  return result_of<const char*>(rushlight_as_string, value.get(), nullptr);
}

DLTensor array_of(const void* data, DLDataType dtype, std::vector<int64_t>& shape) {
  return {
      const_cast<void*>(data), {kDLCPU, 0}, static_cast<int>(shape.size()), dtype, shape.data(), nullptr, 0};
}

Value tensor_of(const void* data, DLDataType dtype, std::vector<int64_t> shape) {
  const DLTensor array = array_of(data, dtype, shape);
  return value_of(rushlight_tensor, &array);
}

std::string description_of(const Module& module) {
  const Value files = value_of(rushlight_extra_files, module.get());
  for (size_t i = 0, count = result_of<size_t>(rushlight_length, files.get()); i < count; ++i) {
    if (text_of(value_of(rushlight_key, files.get(), i)) == "potential") {
      return text_of(value_of(rushlight_item, files.get(), i));
    }
  }
  throw std::runtime_error(
      "the file was not written by rushlight.to_lammps, so it has no cutoff or elements");
}

void copy_item(const Value& tuple, size_t item, std::vector<double>& to, std::vector<int64_t> shape) try {
  to.resize(shape.size() == 1 ? shape[0] : shape[0] * shape[1]);
  const DLTensor array = array_of(to.data(), kFloat64, shape);
  check(rushlight_copy_to(value_of(rushlight_item, tuple.get(), item).get(), &array));
} catch (const std::runtime_error& error) {
  throw std::runtime_error(std::string("it does not give energies and their gradient: ") + error.what());
}

}  // namespace

struct rushlight_potential {  // NOLINT(readability-identifier-naming)
  Module module;
  std::string description, failure;
  std::vector<double> energies, gradient;
};

namespace {

const char* failure_of(rushlight_potential* potential, auto work) try {
  work();
  return nullptr;
} catch (const std::exception& error) {
  potential->failure = error.what();
  return potential->failure.c_str();
}

rushlight_potential* create() { return new (std::nothrow) rushlight_potential; }

const char* open_file(rushlight_potential* potential, const char* path, const char** description) {
  return failure_of(potential, [&] {
    potential->module.reset(result_of<rushlight_module*>(rushlight_load, path, "cpu"));
    potential->description = description_of(potential->module);
    *description = potential->description.c_str();
  });
}

const char* compute(rushlight_potential* potential, const rushlight_atoms* atoms,
                    const rushlight_threads* threads, rushlight_energies* energies) {
  return failure_of(potential, [&] {
    // By itself, libtorch would take every core on each rank.
    if (at::get_num_threads() != threads->count) at::set_num_threads(threads->count);
    const Value species = tensor_of(atoms->species, kInt64, {atoms->count});
    const Value edge_index = tensor_of(atoms->edge_index, kInt64, {2, atoms->edges});
    const Value vectors = tensor_of(atoms->vectors, kFloat64, {atoms->edges, 3});
    const Value counted = tensor_of(atoms->counted, kBool, {atoms->count});
    rushlight_value* const arguments[] = {species.get(), edge_index.get(), vectors.get(), counted.get()};
    const Value result = value_of(rushlight_call, potential->module.get(), "forward", arguments, nullptr,
                                  std::size(arguments));
    copy_item(result, 0, potential->energies, {atoms->count});
    copy_item(result, 1, potential->gradient, {atoms->edges, 3});
    *energies = {potential->energies.data(), potential->gradient.data()};
  });
}

void destroy(rushlight_potential* potential) { delete potential; }

}  // namespace

const rushlight_potential_functions rushlight_potential_v1 = {create, open_file, compute, destroy};
