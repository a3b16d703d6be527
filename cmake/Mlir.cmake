# MLIR and LLVM, linked statically and with hidden symbols: TensorFlow carries copies of its own.
# MLIR lies beside LLVM. Its own package file would ask for the shared library too.
find_package(LLVM CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)
if(NOT LLVM_VERSION_MAJOR EQUAL 22 OR NOT EXISTS "${LLVM_LIBRARY_DIR}/libMLIRIR.a")
  message(FATAL_ERROR "tensorspool needs MLIR 22. ${TENSORSPOOL_ADVICE}")
endif()

# The exported targets would pull in the shared libLLVM, so name the archives. The linker takes only what is used.
file(GLOB archives "${LLVM_LIBRARY_DIR}/libMLIR*.a" "${LLVM_LIBRARY_DIR}/libLLVM*.a")
list(FILTER archives EXCLUDE REGEX "Test|CAPI|TableGen|Tblgen|Fuzz|Exegesis|AMDGPU[A-CE-Z]")
add_library(tensorspool_mlir INTERFACE)
target_include_directories(tensorspool_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} "${PROJECT_BINARY_DIR}/include")
target_include_directories(tensorspool_mlir INTERFACE "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(tensorspool_mlir INTERFACE LLVM_BUILD_STATIC)
target_link_libraries(tensorspool_mlir INTERFACE ${archives} z zstd ${CMAKE_DL_LIBS})
target_link_options(tensorspool_mlir INTERFACE LINKER:--exclude-libs,ALL)
target_compile_options(tensorspool_mlir INTERFACE ${TENSORSPOOL_GLUE_OPTIMISATION})

# A precompiled header made of system headers alone. Unlike CMake's own it names no path in the checkout, so
# ccache can share what is compiled with it between checkouts.
set(precompiled
  mlir/Dialect/Arith/IR/Arith.h mlir/Dialect/Func/IR/FuncOps.h mlir/Dialect/SCF/IR/SCF.h mlir/IR/Builders.h
  mlir/IR/BuiltinOps.h mlir/IR/DialectImplementation.h mlir/IR/IRMapping.h mlir/IR/Matchers.h
  mlir/IR/PatternMatch.h mlir/IR/TypeUtilities.h mlir/Pass/Pass.h mlir/Pass/PassManager.h llvm/ADT/StringMap.h
  llvm/ADT/StringSet.h llvm/ADT/TypeSwitch.h llvm/IR/IRBuilder.h llvm/IR/Module.h llvm/Support/FormatVariadic.h)
list(TRANSFORM precompiled PREPEND "--include=${LLVM_INCLUDE_DIR}/")
set(TENSORSPOOL_PCH "${PROJECT_BINARY_DIR}/mlir.pch")
separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE}")
add_custom_command(OUTPUT "${TENSORSPOOL_PCH}" DEPENDS "${LLVM_INCLUDE_DIR}/llvm/Config/llvm-config.h"
  COMMAND ${CMAKE_CXX_COMPILER} ${flags} ${TENSORSPOOL_GLUE_OPTIMISATION} -std=c++20 -fPIC -w
          -fvisibility=hidden -fvisibility-inlines-hidden
          -DLLVM_BUILD_STATIC -isystem "${LLVM_INCLUDE_DIR}" -Xclang -fno-pch-timestamp -fpch-instantiate-templates
          ${precompiled} -c -x c++-header "${LLVM_INCLUDE_DIR}/llvm/Config/llvm-config.h" -o "${TENSORSPOOL_PCH}")

add_custom_target(tensorspool_generated DEPENDS "${TENSORSPOOL_PCH}")

# Runs mlir-tblgen on include/<source>, and writes include/<output> in the build folder.
function(tensorspool_tablegen source output)
  set(input "${PROJECT_SOURCE_DIR}/include/${source}")
  set(result "${PROJECT_BINARY_DIR}/include/${output}")
  cmake_path(GET result PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  list(TRANSFORM LLVM_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  cmake_path(GET input FILENAME name)
  cmake_path(GET input PARENT_PATH from)
  file(GLOB included "${from}/*.td")
  add_custom_command(OUTPUT "${result}" DEPENDS ${included} WORKING_DIRECTORY "${from}"
    COMMAND "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" ${ARGN} ${includes} "${name}" -o "${result}")
  string(MAKE_C_IDENTIFIER "${output}" target)
  add_custom_target(${target} DEPENDS "${result}")
  add_dependencies(tensorspool_generated ${target})
endfunction()

function(tensorspool_use_precompiled_header target)
  target_compile_options(${target} PRIVATE "SHELL:-include-pch \"${TENSORSPOOL_PCH}\"")
  add_dependencies(${target} tensorspool_generated)
endfunction()

# A library of the compiler, made of the sources under the current folder and linked to the libraries named.
function(tensorspool_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PRIVATE .)
  target_link_libraries(${name} PUBLIC ${ARGN} tensorspool_mlir)
  tensorspool_use_precompiled_header(${name})
endfunction()
