#include "aot/names.h"

#include <algorithm>

namespace rushlight::aot {
namespace {

constexpr std::string_view kReserved =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t"
    " class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum explicit export extern false float for friend"
    " goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private"
    " protected public register reinterpret_cast requires restrict return short signed sizeof static"
    " static_assert static_cast struct switch template this thread_local throw true try typedef typeid"
    " typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " int32_t int64_t uint16_t uint8_t size_t"
    // Macros of the C library, of compilers, of <windows.h> and of Qt.
    " I L_tmpnam P_tmpdir complex environ errno imaginary math_errhandling noreturn sched_priority st_atime"
    " st_ctime st_mtime stderr stdin stdout i386 linux unix cdecl far hyper interface near pascal small emit"
    " foreach forever signals slots ";

constexpr std::string_view kSystemHeaders =
    " alloca assert complex ctype direct endian errno fcntl features fenv float inttypes io limits locale "
    "malloc"
    " math memory poll process pthread regex sched search semaphore setjmp signal stdarg stdbool stddef "
    "stdint"
    " stdio stdlib string strings threads time unistd wchar wctype windows ";

bool is_listed(std::string_view list, std::string_view name) {
  return list.find(" " + std::string(name) + " ") != std::string_view::npos;
}

bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

std::string numbered(const std::string& name, int number) {
  return number == 1 ? name : name + "_" + std::to_string(number);
}

}  // namespace

std::string identifier(std::string_view text, std::string_view fallback) {
  std::string name;
  for (const char letter : text) {
    if (is_lower(letter) || is_upper(letter) || is_digit(letter)) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return name.empty() || is_digit(name[0]) ? std::string(fallback) + name : name;
}

bool is_reserved(std::string_view name) { return is_listed(kReserved, name); }

bool is_system_header(std::string_view name) { return is_listed(kSystemHeaders, name); }

std::string Names::add(std::string_view text, std::string_view fallback) {
  std::string stem = identifier(text, fallback);
  // Any word in capitals may be a macro.
  if (stem.size() > 1 && std::ranges::none_of(stem, is_lower)) {
    for (char& letter : stem) letter = is_upper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  if (is_reserved(stem)) stem += "_value";
  for (int number = 1;; ++number) {
    if (taken_.insert(numbered(stem, number)).second) return numbered(stem, number);
  }
}

std::string Names::add_with_suffix(std::string_view text, std::string_view fallback,
                                   std::string_view suffix) {
  const std::string stem = identifier(text, fallback);
  for (int number = 1;; ++number) {
    std::string name = numbered(stem, number);
    if (taken_.contains(name) || !taken_.insert(name + std::string(suffix)).second) continue;
    taken_.insert(name);
    return name;
  }
}

}  // namespace rushlight::aot
