# Finds what tools/dependencies.sh has installed. Configuring installs and downloads nothing.
set(TENSORSPOOL_DEPENDENCIES "$ENV{TENSORSPOOL_DEPENDENCIES}")
if(NOT TENSORSPOOL_DEPENDENCIES)
  set(TENSORSPOOL_DEPENDENCIES "$ENV{HOME}/.local/share/tensorspool-build")
endif()
set(TENSORSPOOL_SOURCES "${TENSORSPOOL_DEPENDENCIES}/sources")
set(TENSORSPOOL_ADVICE "Run tools/dependencies.sh from a checkout of tensorspool, and then try again.")
if(NOT EXISTS "${TENSORSPOOL_SOURCES}")
  message(FATAL_ERROR "The libraries that tensorspool is built with are missing. ${TENSORSPOOL_ADVICE}")
endif()

# conda-forge's, where the system has no toolchain of its own.
set(toolchain "${TENSORSPOOL_DEPENDENCIES}/toolchain")
if(EXISTS "${toolchain}")
  list(PREPEND CMAKE_PREFIX_PATH "${toolchain}")
  include_directories(SYSTEM "${toolchain}/include")
  add_link_options("-L${toolchain}/lib" "LINKER:-rpath,${toolchain}/lib")
endif()

# Chooses the compiler before project() does. Under pip, CXX is merely the one that Python was built with.
if(NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(CMAKE_C_COMPILER clang-22)
  find_program(CMAKE_CXX_COMPILER clang++-22)
  if(NOT CMAKE_CXX_COMPILER)
    message(FATAL_ERROR "tensorspool needs Clang 22. ${TENSORSPOOL_ADVICE}")
  endif()
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "")
endif()

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let checkouts in different folders share cache entries.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()
