add_executable(rushlight-opt opt/main.cpp)
target_link_libraries(rushlight-opt PRIVATE rushlight_passes)

add_executable(rushlight-run run/main.cpp run/npy.cpp run/values.cpp)
target_compile_definitions(rushlight-run PRIVATE RUSHLIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(rushlight-run PRIVATE rushlight nlohmann_json::nlohmann_json)
