# The libraries that kernels call. They are linked statically, into the Python module and into each model's own
# library, so their archives lie beside the runtime's.
set(folder "${TENSORSPOOL_PACKAGE_DIR}/_lib")
file(MAKE_DIRECTORY "${folder}")
set(TENSORSPOOL_RUNTIME_LIBRARIES tensorspool_re2)

# Debian builds its archives for executables. Two changes make them fit in a shared library:
# - libpng and libjpeg expect `stderr` in their own binary, so kernels/image/Decoding.cpp gives them another.
# - ICU's locales and C++ classes, which no kernel reaches, would need static thread-local storage and ICU's data
#   file. Weak references do not pull them in.
set(changes_jpeg --redefine-sym=stderr=tensorspool_stderr)
set(changes_png ${changes_jpeg})
set(changes_icuuc --wildcard --weaken-symbol=uloc_getDefault_* --weaken-symbol=_Z*icu_*)
foreach(name IN ITEMS farmhash icuuc jpeg png z)
  find_library(TENSORSPOOL_ARCHIVE_${name} lib${name}.a REQUIRED)
  set(archive "${TENSORSPOOL_ARCHIVE_${name}}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${archive}")
  execute_process(COMMAND "${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy" ${changes_${name}} "${archive}" "lib${name}.a"
                  WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" COMMAND_ERROR_IS_FATAL ANY)
  file(COPY_FILE "${CMAKE_CURRENT_BINARY_DIR}/lib${name}.a" "${folder}/lib${name}.a" ONLY_IF_DIFFERENT)
  list(APPEND TENSORSPOOL_RUNTIME_LIBRARIES "${folder}/lib${name}.a")
endforeach()

# Its RE2 cannot be made to fit, as it has a thread-local variable. So that is built from Debian's source package.
set(TENSORSPOOL_RE2_SOURCE "${PROJECT_BINARY_DIR}/re2/re2-2022-06-01" CACHE PATH "RE2 2022-06-01; fetched if missing")
if(NOT EXISTS "${TENSORSPOOL_RE2_SOURCE}/re2/re2.h")
  set(download "${PROJECT_BINARY_DIR}/re2")
  file(MAKE_DIRECTORY "${download}/lists/partial")
  # From the mirror that this machine's apt uses.
  execute_process(COMMAND apt-get download --print-uris libre2-dev OUTPUT_VARIABLE address)
  if(NOT address MATCHES "'([^']+)/pool/")
    message(FATAL_ERROR "apt knows no mirror with RE2. Run `apt-get update`, or set TENSORSPOOL_RE2_SOURCE.")
  endif()
  file(WRITE "${download}/sources.list"
       "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${CMAKE_MATCH_1} bookworm main\n")
  foreach(command IN ITEMS "update" "source;--download-only;re2")
    execute_process(COMMAND apt-get -qq -o Acquire::Retries=3 -o Dir::Etc::SourceParts=-
                            -o "Dir::Etc::SourceList=${download}/sources.list" -o "Dir::Cache=${download}"
                            -o "Dir::State::Lists=${download}/lists" ${command}
                    WORKING_DIRECTORY "${download}" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  file(ARCHIVE_EXTRACT INPUT "${download}/re2_20220601+dfsg.orig.tar.xz" DESTINATION "${download}")
  file(REMOVE_RECURSE "${download}/lists" "${download}/pkgcache.bin" "${download}/srcpkgcache.bin")
endif()
set(sources bitstate compile dfa nfa onepass parse prog re2 regexp simplify stringpiece tostring ../util/rune
            ../util/strutil)
list(TRANSFORM sources REPLACE ".+" "${TENSORSPOOL_RE2_SOURCE}/re2/\\0.cc")
# That package lacks the generated tables of characters. They hold no code, so the archive's serve.
find_library(TENSORSPOOL_ARCHIVE_re2 libre2.a REQUIRED)
set(tables perl_groups.o unicode_casefold.o unicode_groups.o)
add_custom_command(OUTPUT ${tables} DEPENDS "${TENSORSPOOL_ARCHIVE_re2}"
                   COMMAND "${CMAKE_AR}" x "${TENSORSPOOL_ARCHIVE_re2}" ${tables})
add_library(tensorspool_re2 STATIC ${sources} ${tables})
target_include_directories(tensorspool_re2 PRIVATE "${TENSORSPOOL_RE2_SOURCE}")
target_compile_options(tensorspool_re2 PRIVATE -w)
set_target_properties(tensorspool_re2 PROPERTIES ARCHIVE_OUTPUT_DIRECTORY "${folder}")
