cmake_minimum_required(VERSION 3.21)
# The ROCm 5.2 of Debian 12 knows no newer data-centre GPU.
set(CMAKE_HIP_ARCHITECTURES gfx90a)
# Debian's HIP package would add -isystem /usr/include, which hides math.h from CMake's check of the compiler.
set(CMAKE_HIP_IMPLICIT_INCLUDE_DIRECTORIES /usr/include)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_HIP_IMPLICIT_INCLUDE_DIRECTORIES)
project(minimal_test LANGUAGES HIP)
set(CMAKE_HIP_STANDARD 17)

add_executable(minimal_test minimal_test.hip)
target_include_directories(minimal_test PRIVATE ../include)
target_compile_options(minimal_test PRIVATE -O0)
