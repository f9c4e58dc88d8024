# The partial evaluator, in layers. Each is a subfolder, which includes only the layers before it. The one way
# up is state/language.h.

# Every file here includes pybind11 and none includes torch, so one precompiled header serves all.
add_library(rushlight_frontend_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
target_precompile_headers(rushlight_frontend_headers PRIVATE <pybind11/pybind11.h> <algorithm> <deque> <map> <set>)
set(targets rushlight_frontend_headers)

foreach(layer values state control constructs driver)
  set(target rushlight_frontend_${layer})
  file(GLOB sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${layer_beneath})
  target_precompile_headers(${target} REUSE_FROM rushlight_frontend_headers)
  list(APPEND targets ${target})
  set(layer_beneath ${target})
endforeach()
add_library(rushlight_frontend ALIAS rushlight_frontend_driver)

foreach(target ${targets})
  target_link_libraries(${target} PRIVATE pybind11::module)
  # The evaluator's time goes to CPython, so more optimisation would only slow the build.
  target_compile_options(${target} PRIVATE -O1 ${without_timestamp})
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET hidden)
endforeach()
