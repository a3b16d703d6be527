# The libraries that kernels call. They are linked statically, into the Python module and into each model's own
# library, so their archives lie beside the runtime's.
file(MAKE_DIRECTORY "${TENSORSPOOL_ARCHIVE_DIR}")

set(re2 "${TENSORSPOOL_SOURCES}/re2")
file(GLOB sources "${re2}/re2/*.cc" "${re2}/util/rune.cc" "${re2}/util/strutil.cc")
add_library(tensorspool_re2 STATIC ${sources})
target_include_directories(tensorspool_re2 PRIVATE "${re2}")
add_library(tensorspool_farmhash STATIC "${TENSORSPOOL_SOURCES}/farmhash/farmhash.cc")
set(TENSORSPOOL_RUNTIME_LIBRARIES tensorspool_re2 tensorspool_farmhash)
set_target_properties(${TENSORSPOOL_RUNTIME_LIBRARIES} PROPERTIES COMPILE_FLAGS -w
                      ARCHIVE_OUTPUT_DIRECTORY "${TENSORSPOOL_ARCHIVE_DIR}")

if(CMAKE_CROSSCOMPILING)
  set(packages "${TENSORSPOOL_DEPENDENCIES}/aarch64")
  if(NOT EXISTS "${packages}")
    message(FATAL_ERROR "The libraries for aarch64 are missing. Run ${PROJECT_SOURCE_DIR}/tools/dependencies.sh aarch64")
  endif()
  include_directories(SYSTEM "${packages}/usr/include" "${packages}/usr/include/aarch64-linux-gnu")
  set(search PATHS "${packages}/usr/lib/aarch64-linux-gnu" NO_DEFAULT_PATH)
endif()
foreach(name IN ITEMS jpeg png z)
  find_library(TENSORSPOOL_ARCHIVE_${name} lib${name}.a REQUIRED ${search})
  configure_file("${TENSORSPOOL_ARCHIVE_${name}}" "${TENSORSPOOL_ARCHIVE_DIR}/lib${name}.a" COPYONLY)
  list(APPEND TENSORSPOOL_RUNTIME_LIBRARIES "${TENSORSPOOL_ARCHIVE_DIR}/lib${name}.a")
endforeach()
