# A user's project that has no language but Fortran.
cmake_minimum_required(VERSION 3.17)
project(user Fortran)

find_package(mfut REQUIRED COMPONENTS fortran)
add_executable(unpack unpack.F90)
target_link_libraries(unpack PRIVATE mfut::fortran)
