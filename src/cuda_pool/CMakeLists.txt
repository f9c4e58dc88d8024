# It is built only where torch has CUDA, and a toolkit's headers are at hand that torch's compile with.
if(NOT EXISTS ${torch_folder}/libc10_cuda.so)
  return()
endif()
find_path(CUDA_HEADERS crt/host_defines.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADERS AND NOT DEFINED CUDA_POOL_COMPILES)
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  try_compile(CUDA_POOL_COMPILES SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/pool.cpp
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/src;${torch_includes};${CUDA_HEADERS}")
endif()
if(NOT CUDA_POOL_COMPILES)
  message(STATUS "Without CUDA's headers, rushlight will leave regions with large products out of CUDA graphs.")
  return()
endif()

add_library(rushlight_cuda_pool MODULE pool.cpp)
target_include_directories(rushlight_cuda_pool SYSTEM PRIVATE ${torch_includes} ${CUDA_HEADERS})
target_link_libraries(rushlight_cuda_pool PRIVATE ${torch_folder}/libc10_cuda.so ${torch_folder}/libc10.so)
