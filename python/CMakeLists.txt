find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS module/*.cpp)
set(linkage NB_STATIC)
if(SKBUILD)
  # The part of nanobind that depends on Python's version comes from a package, so that one wheel serves them all.
  set(linkage BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(tensorspool_python ${linkage} NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
                    NB_DOMAIN tensorspool ${sources})
set_target_properties(tensorspool_python PROPERTIES OUTPUT_NAME _core
                      LIBRARY_OUTPUT_DIRECTORY "${TENSORSPOOL_PACKAGE_DIR}")
target_include_directories(tensorspool_python PRIVATE module)
target_link_libraries(tensorspool_python PRIVATE tensorspool_model tensorspool_tensorflow)
# TensorFlow exports its own LLVM and MLIR, so nothing of ours may be bound across libraries.
target_link_options(tensorspool_python PRIVATE LINKER:-Bsymbolic)
add_dependencies(tensorspool_python tensorspool_generated)
