find_package(Eigen3 REQUIRED NO_MODULE)
find_package(Threads REQUIRED)
set(TENSORSPOOL_ARCHIVE_DIR "${TENSORSPOOL_PACKAGE_DIR}/_lib")
if(CMAKE_CROSSCOMPILING)
  string(APPEND TENSORSPOOL_ARCHIVE_DIR "/${CMAKE_CXX_COMPILER_TARGET}")
endif()
include("${PROJECT_SOURCE_DIR}/cmake/RuntimeLibraries.cmake")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tensorspool_runtime STATIC ${sources})
target_include_directories(tensorspool_runtime PUBLIC include PRIVATE kernels)
target_link_libraries(tensorspool_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS}
                      PRIVATE Eigen3::Eigen ${TENSORSPOOL_RUNTIME_LIBRARIES})
target_compile_options(tensorspool_runtime PRIVATE -fno-math-errno -fwrapv)
target_link_options(tensorspool_runtime INTERFACE LINKER:--wrap=stderr) # See kernels/image/Stderr.cpp.
set_source_files_properties(kernels/strings/Regex.cpp kernels/strings/Hashing.cpp PROPERTIES
                            COMPILE_OPTIONS "-isystem${TENSORSPOOL_SOURCES}/re2;-isystem${TENSORSPOOL_SOURCES}/farmhash")

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_source_files_properties(gemm/Avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(gemm/Avx512.cpp PROPERTIES COMPILE_OPTIONS "-march=x86-64-v4;-mprefer-vector-width=512")
  set_source_files_properties(gemm/Avx512Pairs.cpp PROPERTIES
                              COMPILE_OPTIONS "-march=x86-64-v4;-mavx512bf16;-mprefer-vector-width=512")
else()
  # As on x86-64, only matrix products fuse a multiplication with an addition.
  target_compile_options(tensorspool_runtime PRIVATE -ffp-contract=off -fsigned-char)
  set_source_files_properties(gemm/Baseline.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=on)
endif()

# What `tensorspool compile` makes a model's library from.
set_target_properties(tensorspool_runtime PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${TENSORSPOOL_ARCHIVE_DIR}")
foreach(part IN ITEMS exports.c.in model.h.in tables.cpp.in types.h)
  configure_file(library/${part} "${TENSORSPOOL_PACKAGE_DIR}/_lib/${part}" COPYONLY)
endforeach()
