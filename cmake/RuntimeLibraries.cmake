# The libraries that kernels call. They are linked statically, into the Python module and into each model's own
# library, so their archives lie beside the runtime's.
include("${CMAKE_CURRENT_LIST_DIR}/DebianMirror.cmake")
set(folder "${TENSORSPOOL_ARCHIVE_DIR}")
file(MAKE_DIRECTORY "${folder}")
set(TENSORSPOOL_RUNTIME_LIBRARIES tensorspool_re2)

if(CMAKE_CROSSCOMPILING)
  set(packages "${PROJECT_BINARY_DIR}/packages")
  if(NOT EXISTS "${packages}/usr/include/zlib.h")
    tensorspool_download("${packages}" deb arm64 "The runtime for aarch64 is built on Debian 12."
                         download libfarmhash-dev libicu-dev libjpeg62-turbo-dev libpng-dev libre2-dev zlib1g-dev)
    file(GLOB archives "${packages}/*.deb")
    foreach(archive IN LISTS archives)
      execute_process(COMMAND dpkg-deb --extract "${archive}" "${packages}" COMMAND_ERROR_IS_FATAL ANY)
    endforeach()
  endif()
  include_directories(SYSTEM "${packages}/usr/include" "${packages}/usr/include/aarch64-linux-gnu")
  set(search PATHS "${packages}/usr/lib/aarch64-linux-gnu" NO_DEFAULT_PATH)
endif()

# Debian builds its archives for executables. Two changes make them fit in a shared library:
# - libpng and libjpeg expect `stderr` in their own binary, so kernels/image/Decoding.cpp gives them another.
# - ICU's locales and C++ classes, which no kernel reaches, would need static thread-local storage and ICU's data
#   file. Weak references do not pull them in.
set(changes_jpeg --redefine-sym=stderr=tensorspool_stderr)
set(changes_png ${changes_jpeg})
set(changes_icuuc --wildcard --weaken-symbol=uloc_getDefault_* --weaken-symbol=_Z*icu_*)
foreach(name IN ITEMS farmhash icuuc jpeg png z)
  find_library(TENSORSPOOL_ARCHIVE_${name} lib${name}.a REQUIRED ${search})
  set(archive "${TENSORSPOOL_ARCHIVE_${name}}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${archive}")
  execute_process(COMMAND llvm-objcopy-22 ${changes_${name}} "${archive}" "lib${name}.a"
                  WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" COMMAND_ERROR_IS_FATAL ANY)
  file(COPY_FILE "${CMAKE_CURRENT_BINARY_DIR}/lib${name}.a" "${folder}/lib${name}.a" ONLY_IF_DIFFERENT)
  list(APPEND TENSORSPOOL_RUNTIME_LIBRARIES "${folder}/lib${name}.a")
endforeach()

# Its RE2 cannot be made to fit, as it has a thread-local variable. So that is built from Debian's source package.
tensorspool_find_source(TENSORSPOOL_RE2_SOURCE re2 2022-06-01)
set(sources bitstate compile dfa nfa onepass parse prog re2 regexp simplify stringpiece tostring ../util/rune
            ../util/strutil)
list(TRANSFORM sources REPLACE ".+" "${TENSORSPOOL_RE2_SOURCE}/re2/\\0.cc")
set(tables perl_groups unicode_casefold unicode_groups)
if(EXISTS "${TENSORSPOOL_RE2_SOURCE}/re2/unicode_groups.cc")
  list(TRANSFORM tables REPLACE ".+" "${TENSORSPOOL_RE2_SOURCE}/re2/\\0.cc")
else()
  # That package lacks the generated tables of characters. They hold no code, so the archive's serve.
  list(TRANSFORM tables APPEND .o)
  find_library(TENSORSPOOL_ARCHIVE_re2 libre2.a REQUIRED ${search})
  add_custom_command(OUTPUT ${tables} DEPENDS "${TENSORSPOOL_ARCHIVE_re2}"
                     COMMAND "${CMAKE_AR}" x "${TENSORSPOOL_ARCHIVE_re2}" ${tables})
endif()
add_library(tensorspool_re2 STATIC ${sources} ${tables})
target_include_directories(tensorspool_re2 PRIVATE "${TENSORSPOOL_RE2_SOURCE}")
target_compile_options(tensorspool_re2 PRIVATE -w)
set_target_properties(tensorspool_re2 PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${folder}")
