# Files from Debian 12 that cannot be installed as packages, from the mirror that this machine's apt uses.
include_guard()

# Runs apt-get's `update` and then ARGN in `folder`, with lists of its own. `kind` is "deb" or "deb-src".
function(tensorspool_download folder kind architecture advice)
  cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
  if(NOT release STREQUAL "bookworm")
    message(FATAL_ERROR "${advice}")
  endif()
  execute_process(COMMAND apt-get download --print-uris libre2-dev OUTPUT_VARIABLE address)
  if(NOT address MATCHES "'([^']+)/pool/")
    message(FATAL_ERROR "apt knows no mirror of Debian. Run `apt-get update`.")
  endif()
  file(MAKE_DIRECTORY "${folder}/lists/partial")
  file(WRITE "${folder}/sources.list"
       "${kind} [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${CMAKE_MATCH_1} bookworm main\n")
  set(apt apt-get -qq -o Acquire::Retries=3 -o Dir::Etc::SourceParts=- -o "Dir::Etc::SourceList=${folder}/sources.list"
          -o "Dir::Cache=${folder}" -o "Dir::State::Lists=${folder}/lists" -o Dir::State::status=/dev/null
          -o APT::Architecture=${architecture} -o APT::Architectures=${architecture})
  execute_process(COMMAND ${apt} update COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${apt} ${ARGN} WORKING_DIRECTORY "${folder}" COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE_RECURSE "${folder}/lists" "${folder}/pkgcache.bin" "${folder}/srcpkgcache.bin")
endfunction()

# Sets `variable` to the source of a library. An environment variable of that name can say where it is already.
function(tensorspool_find_source variable package version)
  set(folder "${PROJECT_BINARY_DIR}/${package}")
  if(DEFINED ENV{${variable}})
    set(${variable} "$ENV{${variable}}" CACHE PATH "" FORCE)
  endif()
  set(${variable} "${folder}/${package}-${version}" CACHE PATH "The source of ${package} ${version}")
  if(NOT EXISTS "${${variable}}/LICENSE")
    tensorspool_download("${folder}" deb-src all
      "Unpack the source of ${package} ${version}, and name its folder in the environment variable ${variable}."
      source --download-only ${package})
    file(GLOB archive "${folder}/${package}_*.orig.tar.?z")
    file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${folder}")
  endif()
endfunction()
