cmake_minimum_required(VERSION 3.20)
project(host LANGUAGES CXX)

find_package(rushlight REQUIRED)
add_executable(host main.cpp)
target_link_libraries(host PRIVATE rushlight::rushlight)
