cmake_minimum_required(VERSION 3.25)
include(cmake/Toolchain.cmake)
project(tensorspool LANGUAGES C CXX)

option(TENSORSPOOL_TESTS "Build the C++ tests" OFF)
set(TENSORSPOOL_SANITIZE "" CACHE STRING "Sanitizers for all our code: address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers
                    -Wno-missing-designated-field-initializers -ffunction-sections -fdata-sections)
# The build id is part of each key in the cache of compiled code.
add_link_options(-fuse-ld=lld LINKER:--gc-sections,--build-id=fast)

# The compiler's own code is glue around MLIR and LLVM, where -O2 costs build time and gains nothing.
set(TENSORSPOOL_GLUE_OPTIMISATION -O1)
if(TENSORSPOOL_SANITIZE)
  # Optimising the instrumented kernels takes far longer than running them.
  set(TENSORSPOOL_GLUE_OPTIMISATION -O0)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG -gline-tables-only -fsanitize=${TENSORSPOOL_SANITIZE} -fno-sanitize=vptr \
                               -fno-sanitize-recover=all")
  # A shared runtime, since Python must load it before our module.
  add_link_options(-shared-libsan "LINKER:-rpath,/usr/lib/llvm-22/lib/clang/22/lib/linux")
endif()

# Binaries land inside the Python package, so that a checkout is importable as it stands.
# Building a wheel leaves the checkout alone.
if(SKBUILD)
  set(TENSORSPOOL_PACKAGE_DIR "${PROJECT_BINARY_DIR}/package" CACHE PATH "")
endif()
set(TENSORSPOOL_PACKAGE_DIR "${PROJECT_SOURCE_DIR}/python/tensorspool" CACHE PATH "Where binaries are put")

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp PATHS "${TENSORSPOOL_SOURCES}/protozero" REQUIRED)
if(NOT PROTOZERO_INCLUDE_DIR STREQUAL /usr/include)
  include_directories(SYSTEM "${PROTOZERO_INCLUDE_DIR}")
endif()

add_subdirectory(runtime)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

include(cmake/Aarch64.cmake)
include(cmake/Mlir.cmake)
add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(python)
if(TENSORSPOOL_TESTS)
  add_subdirectory(test)
endif()

if(SKBUILD)
  install(TARGETS tensorspool_python LIBRARY DESTINATION tensorspool)
  install(DIRECTORY "${TENSORSPOOL_PACKAGE_DIR}/_lib" DESTINATION tensorspool)
  install(TARGETS tensorspool-opt RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()
