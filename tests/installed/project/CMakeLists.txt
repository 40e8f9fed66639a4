# A user's project. Its folders `shared` and `static` each import mfut in that form.
cmake_minimum_required(VERSION 3.17)
project(user C CXX)

foreach(kind IN LISTS KINDS)
  add_subdirectory(programs ${kind})
endforeach()

if(rpc IN_LIST PARTS)
  set(mfut_DIR "${PACKAGE}")
  add_subdirectory("${DOCUMENTED}" documented)
endif()

# What must not be found, though the package is there.
function(expect_refusal)
  find_package(mfut ${ARGN} QUIET PATHS "${PACKAGE}" NO_DEFAULT_PATH)
  if(mfut_FOUND OR NOT mfut_CONSIDERED_VERSIONS)
    message(SEND_ERROR "find_package(mfut ${ARGN}) should consider this copy, and refuse it")
  endif()
endfunction()
expect_refusal(COMPONENTS novel)
expect_refusal(999)
expect_refusal(0.0.1 EXACT)
