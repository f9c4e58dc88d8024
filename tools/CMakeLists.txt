# It links the compiler, and nothing of the run time or of libtorch.
add_executable(rushlight-opt opt/main.cpp opt/options.cpp opt/stages.cpp)
target_link_libraries(rushlight-opt PRIVATE rushlight_lowering rushlight_cuda ${CMAKE_DL_LIBS})
# Where it finds the code generator.
set_target_properties(rushlight-opt PROPERTIES BUILD_RPATH ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

add_executable(rushlight-run run/main.cpp run/npy.cpp run/values.cpp)
target_compile_definitions(rushlight-run PRIVATE RUSHLIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(rushlight-run PRIVATE rushlight nlohmann_json::nlohmann_json)
