add_executable(rushlight-opt rushlight-opt.cpp)
target_link_libraries(rushlight-opt PRIVATE rushlight_ir)
