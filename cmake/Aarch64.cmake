# The runtime again, for `tensorspool compile --target aarch64-linux-gnu`: a build of this project inside this one.
include(ExternalProject)
option(TENSORSPOOL_AARCH64 "Build the runtime for aarch64 too, without being asked for its target" OFF)
if(NOT TENSORSPOOL_AARCH64)
  set(on_request EXCLUDE_FROM_ALL ON)
endif()
ExternalProject_Add(runtime_aarch64 ${on_request}
  SOURCE_DIR "${PROJECT_SOURCE_DIR}" BINARY_DIR "${PROJECT_BINARY_DIR}/aarch64" BUILD_ALWAYS ON INSTALL_COMMAND ""
  USES_TERMINAL_BUILD ON
  CMAKE_ARGS -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
             "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
             -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu -DCMAKE_CXX_COMPILER_TARGET=aarch64-linux-gnu
             "-DTENSORSPOOL_PACKAGE_DIR=${TENSORSPOOL_PACKAGE_DIR}")
