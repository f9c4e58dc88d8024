cmake_minimum_required(VERSION 3.20)
project(host LANGUAGES Fortran)

find_package(rushlight REQUIRED)
add_executable(host rushlight.f90 main.f90)
target_link_libraries(host PRIVATE rushlight::rushlight)
