cmake_minimum_required(VERSION 3.20)
project(host LANGUAGES C)

find_package(rushlight REQUIRED)
add_executable(host main.c)
target_link_libraries(host PRIVATE rushlight::rushlight)
