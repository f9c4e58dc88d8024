#include "aot/names.h"
#include "aot/texts.h"

namespace rushlight::aot {
namespace {

constexpr std::string_view kLibrary =
    R"(# add_subdirectory(THIS_FOLDER), and then target_link_libraries(YOURS PRIVATE @NAME@).
cmake_minimum_required(VERSION 3.15)
project(@NAME@ LANGUAGES C)

add_library(@NAME@ STATIC IMPORTED GLOBAL)
set_target_properties(@NAME@ PROPERTIES IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/lib@NAME@.a")
)";

constexpr std::string_view kFolder =
    R"(target_include_directories(@NAME@ INTERFACE "${CMAKE_CURRENT_LIST_DIR}")
)";
constexpr std::string_view kQuotedFolder =
    R"(# The system has a <@NAME@.h> too, so only #include "@NAME@.h" finds this one.
target_compile_options(@NAME@ INTERFACE "-iquote${CMAKE_CURRENT_LIST_DIR}")
)";

constexpr std::string_view kMaths = R"(if(UNIX)
  target_link_libraries(@NAME@ INTERFACE -lm)
endif()
)";
constexpr std::string_view kStack = R"(# The linker's default stack is too small.
target_link_options(@NAME@ INTERFACE "LINKER:-z,stack-size=1048576")
)";

constexpr std::string_view kHost = R"(
# The host is built only when asked for, or when this folder is the whole project.
add_executable(@NAME@_run @NAME@_run.c)
target_link_libraries(@NAME@_run PRIVATE @NAME@)
find_package(Threads QUIET)
if(Threads_FOUND)
  target_link_libraries(@NAME@_run PRIVATE Threads::Threads)
endif()
if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  set_target_properties(@NAME@_run PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
)";

}  // namespace

std::string write_cmake(const Description& library) {
  std::string text(kLibrary);
  text += is_system_header(library.interface.name) ? kQuotedFolder : kFolder;
  text += library.target.triple.starts_with("wasm32") ? kStack : kMaths;
  return library.interface.fill(text.append(kHost));
}

}  // namespace rushlight::aot
