find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp)
add_executable(runtime_tests ${sources})
target_link_libraries(runtime_tests PRIVATE tensorspool_runtime GTest::gtest_main)

file(GLOB sources CONFIGURE_DEPENDS tensorflow/*.cpp)
add_executable(tensorflow_tests ${sources})
target_link_libraries(tensorflow_tests PRIVATE tensorspool_tensorflow GTest::gtest_main)

add_subdirectory(math)

option(TENSORSPOOL_FUZZ "Build the libFuzzer targets" OFF)
if(TENSORSPOOL_FUZZ)
  add_subdirectory(fuzz)
endif()

# Never built. It tells clang-tidy how the fuzz targets compile.
add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL fuzz/FuzzCache.cpp fuzz/FuzzCheckpoint.cpp fuzz/FuzzGraph.cpp
            fuzz/FuzzKernels.cpp fuzz/FuzzModel.cpp fuzz/SanitizerOptions.cpp)
target_include_directories(fuzz_sources PRIVATE ../runtime/kernels)
target_link_libraries(fuzz_sources PRIVATE tensorspool_import)
