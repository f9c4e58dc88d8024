# Defines the target rushlight_torch. Torch's own CMake package is not used, because that of a CUDA
# build demands a CUDA toolkit, and only the CPU libraries are linked here.
if(NOT TORCH_ROOT)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/InspectTorch.cmake)
rushlight_inspect_torch(${TORCH_ROOT} torch)
if(torch_version STREQUAL "none" OR torch_version VERSION_LESS 2.11)
  message(FATAL_ERROR "rushlight needs libtorch 2.11 or newer, and ${TORCH_ROOT} holds version '${torch_version}'.")
endif()

add_library(rushlight_torch INTERFACE)
target_include_directories(rushlight_torch SYSTEM INTERFACE ${torch_includes})
target_link_libraries(rushlight_torch INTERFACE ${torch_folder}/libtorch_cpu.so ${torch_folder}/libc10.so)
# Conda's libtorch needs the C++ library beside it, which is newer than the system's.
target_link_directories(rushlight_torch INTERFACE ${torch_folder})
