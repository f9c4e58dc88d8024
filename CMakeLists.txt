cmake_minimum_required(VERSION 3.25)
project(rushlight VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
include_directories(src include)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/Torch.cmake)

# The IR and its passes need nothing of torch.
file(GLOB_RECURSE ir_sources CONFIGURE_DEPENDS src/ir/*.cpp src/passes/*.cpp)
add_library(rushlight_ir OBJECT ${ir_sources})

# The library that hosts link. It holds everything but the frontend and LLVM.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS
  src/primitives/*.cpp src/fusion/*.cpp src/runtime/*.cpp
  src/archive/*.cpp src/api/*.cpp)
add_library(rushlight SHARED ${library_sources})
target_link_libraries(rushlight PUBLIC rushlight_torch PRIVATE rushlight_ir ${CMAKE_DL_LIBS})

execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB_RECURSE extension_sources CONFIGURE_DEPENDS src/frontend/*.cpp src/bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${extension_sources})
target_link_libraries(_core PRIVATE rushlight ${TORCH_ROOT}/lib/libtorch_python.so)

add_subdirectory(src/codegen)
add_subdirectory(tools)
