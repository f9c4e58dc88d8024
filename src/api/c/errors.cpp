#include <filesystem>
#include <new>

#include "api/c/handles.h"

struct rushlight_error {  // NOLINT(readability-identifier-naming)
  std::string type;
  std::string message;
};

namespace rushlight::c {
namespace {

/// For when no other can be made. Its strings are short enough to need no heap.
rushlight_error out_of_memory{"MemoryError", "out of memory"};

rushlight_error describe_current() {
  try {
    throw;
  } catch (const ArchiveError& error) {
    return {"ArchiveError", error.what()};
  } catch (const ProgramError& error) {
    return {error.type(), error.what()};
  } catch (const Cancelled& error) {
    return {"Cancelled", error.what()};
  } catch (const std::filesystem::filesystem_error& error) {
    return {"OSError", error.path1().string() + ": " + error.code().message()};
  } catch (const std::invalid_argument& error) {
    return {"ValueError", error.what()};
  } catch (const std::out_of_range& error) {
    return {"IndexError", error.what()};
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  } catch (const c10::Error& error) {
    return {"RuntimeError", error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {"RuntimeError", error.what()};
  } catch (...) {
    return {"RuntimeError", "a library threw an exception of an unknown class"};
  }
}

}  // namespace

rushlight_error* current_error() noexcept {
  try {
    return new rushlight_error(describe_current());
  } catch (...) {
    return &out_of_memory;
  }
}

void expect(const rushlight_value* value, bool (*fits)(const c10::IValue&), const char* wanted) {
  if (fits(required(value, "value")->held)) return;
  throw ProgramError("TypeError", std::string("expected ") + wanted + ", but got " + value->held.tagKind());
}

}  // namespace rushlight::c

const char* rushlight_error_message(const rushlight_error* error) {
  return error != nullptr ? error->message.c_str() : "";
}

const char* rushlight_error_type(const rushlight_error* error) {
  return error != nullptr ? error->type.c_str() : "";
}

void rushlight_error_free(rushlight_error* error) {
  if (error != &rushlight::c::out_of_memory) delete error;
}
