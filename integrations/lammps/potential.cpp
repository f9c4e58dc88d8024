#include "potential.h"

#include <dlfcn.h>
#include <elf.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <locale>
#include <sstream>
#include <stdexcept>

namespace rushlight::lammps {
namespace {

Dl_info own_library() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(own_library), &info);
  return info;
}

/// It refuses what `dlopen` would crash on, or would call a missing file.
bool is_shared_library(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  Elf64_Ehdr header{};
  if (!file || (std::fread(&header, 1, sizeof header, file.get()) == 0 && std::ferror(file.get()))) {
    throw std::runtime_error(std::strerror(errno));
  }
  if (std::memcmp(header.e_ident, "!<arch>\n", 8) == 0) {
    throw std::runtime_error("it is a static library; rushlight.to_lammps writes a shared one");
  }
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return false;
  if (header.e_machine != static_cast<const Elf64_Ehdr*>(own_library().dli_fbase)->e_machine) {
    throw std::runtime_error("the library is for another processor");
  }
  // The table of sections comes last.
  std::fseek(file.get(), 0, SEEK_END);
  if (header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > static_cast<size_t>(std::ftell(file.get()))) {
    throw std::runtime_error("the library is truncated");
  }
  return true;
}

/// The library that runs .rush files lies beside this one.
std::string reader_of_files() {
  const std::string own = own_library().dli_fname;
  return own.substr(0, own.rfind('/') + 1) + "rushlight_files.so";
}

void* open_library(const std::string& path) {
  const bool is_standalone = is_shared_library(path);
  // dlopen would search the system's folders for a bare name.
  const std::string name = !is_standalone ? reader_of_files() : path[0] == '/' ? path : "./" + path;
  if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string reason = dlerror();
  if (is_standalone) throw std::runtime_error(reason);
  throw std::runtime_error(
      "it is not a shared library, and for .rush files the plug-in must be built with rushlight in "
      "CMAKE_PREFIX_PATH: " +
      reason);
}

const rushlight_potential_functions* functions_of(void* library) {
  const void* functions = dlsym(library, "rushlight_potential_v1");
  if (!functions) throw std::runtime_error("the library was not written by rushlight.to_lammps");
  return static_cast<const rushlight_potential_functions*>(functions);
}

Description parse_description(const std::string& text) {
  std::istringstream words(text);
  words.imbue(std::locale::classic());
  const auto next_is = [&](const char* key) {
    std::string word;
    return words >> word && word == key;
  };
  Description found;
  const bool is_whole = next_is("cutoff") && words >> found.cutoff && next_is("layers") &&
                        words >> found.layers && next_is("units") && words >> found.units &&
                        next_is("elements");
  for (std::string name; words >> name;) found.elements.push_back(name);
  if (!is_whole || found.cutoff <= 0 || found.layers < 1 || found.elements.empty()) {
    throw std::runtime_error("its description lacks a cutoff, layers, units or elements");
  }
  return found;
}

void parallel_for(void* /*pool*/, int count, void (*task)(void* closure, int i), void* closure) {
#ifdef _OPENMP
#pragma omp parallel for num_threads(count)
#endif
  for (int i = 0; i < count; ++i) task(closure, i);
}

}  // namespace

Potential::Potential(const std::string& path)
    : library_(open_library(path), dlclose),
      functions_(functions_of(library_.get())),
      instance_(functions_->create(), functions_->destroy) {
  if (!instance_) throw std::runtime_error("out of memory");
  const char* text = nullptr;
  if (const char* failure = functions_->open(instance_.get(), path.c_str(), &text)) {
    throw std::runtime_error(failure);
  }
  description_ = parse_description(text);
}

rushlight_energies Potential::compute(const rushlight_atoms& atoms, int threads) {
  const rushlight_threads pool{threads, threads > 1 ? parallel_for : nullptr, nullptr};
  rushlight_energies energies{};
  if (const char* failure = functions_->compute(instance_.get(), &atoms, &pool, &energies)) {
    throw std::runtime_error(failure);
  }
  return energies;
}

}  // namespace rushlight::lammps
