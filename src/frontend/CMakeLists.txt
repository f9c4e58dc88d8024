# Every file here includes pybind11 and none includes torch, so one precompiled header serves all.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(rushlight_frontend OBJECT ${sources})
target_link_libraries(rushlight_frontend PRIVATE pybind11::module)
target_precompile_headers(rushlight_frontend PRIVATE <pybind11/pybind11.h> <algorithm> <deque> <map> <set>)
# The evaluator's time goes to CPython, so more optimisation would only slow the build.
target_compile_options(rushlight_frontend PRIVATE -O1 ${without_timestamp})
set_target_properties(rushlight_frontend PROPERTIES CXX_VISIBILITY_PRESET hidden)
