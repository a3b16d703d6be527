# The code under test is compiled again here, with coverage and sanitizers.
set(flags -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr -fno-sanitize-recover=all -gline-tables-only)
file(GLOB sources CONFIGURE_DEPENDS ../../lib/Import/*.cpp ../../lib/Model/*.cpp ../../lib/Proto/*.cpp)
add_library(fuzzed_code STATIC ${sources} ../../lib/Driver/CodeCache.cpp)
target_compile_options(fuzzed_code PUBLIC ${flags})
# Most of a run is spent in MLIR, so optimising would only lengthen the build.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
# The symbols of archives are hidden, so the sanitizers come as a shared library, which must be the first.
set(runtimes "${LLVM_LIBRARY_DIR}/clang/22/lib/linux")
target_link_options(fuzzed_code PUBLIC -fsanitize=address,undefined -shared-libsan "LINKER:-rpath,${runtimes}")
target_link_libraries(fuzzed_code PUBLIC tensorspool_driver tensorspool_protobuf isal)
# No mutation would get past the checksums.
target_compile_definitions(fuzzed_code PRIVATE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
add_dependencies(fuzzed_code tensorspool_generated)

foreach(subject IN ITEMS Graph Model Checkpoint Cache)
  string(TOLOWER fuzz_${subject} target)
  add_executable(${target} Fuzz${subject}.cpp SanitizerOptions.cpp)
  target_link_libraries(${target} PRIVATE "${runtimes}/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a" fuzzed_code)
endforeach()

set(kernels examples/Examples examples/Parsing strings/Conversion strings/Numbers strings/Splitting strings/Unicode
            tables/LookupTable tables/Tables)
list(TRANSFORM kernels REPLACE ".+" "../../runtime/kernels/\\0.cpp")
add_executable(fuzz_kernels FuzzKernels.cpp ${kernels})
target_include_directories(fuzz_kernels PRIVATE ../../runtime/kernels)
target_compile_options(fuzz_kernels PRIVATE ${flags} -O1 -fwrapv)
target_link_options(fuzz_kernels PRIVATE -fsanitize=address,undefined,fuzzer)
target_link_libraries(fuzz_kernels PRIVATE tensorspool_runtime)
