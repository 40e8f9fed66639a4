# A user's project, for installed.sh.
cmake_minimum_required(VERSION 3.17)
project(listing CXX)

find_package(mfut REQUIRED PATHS "${PACKAGE}" NO_DEFAULT_PATH)
add_executable(listing listing.cpp)
target_compile_features(listing PRIVATE cxx_std_17)
target_link_libraries(listing PRIVATE mfut::mfut)
