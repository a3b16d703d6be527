# protobuf, for its reader of the text format. TensorFlow exports a copy of its own, so ours is static and hidden.
set(folder "${TENSORSPOOL_SOURCES}/protobuf")
file(GLOB sources RELATIVE "${folder}" "${folder}/google/protobuf/*.cc" "${folder}/google/protobuf/io/*.cc"
     "${folder}/google/protobuf/stubs/*.cc")
list(FILTER sources EXCLUDE REGEX "test")
list(TRANSFORM sources PREPEND "${folder}/")
add_library(tensorspool_protobuf STATIC ${sources})
target_include_directories(tensorspool_protobuf SYSTEM PUBLIC "${folder}")
target_compile_options(tensorspool_protobuf PRIVATE -w ${TENSORSPOOL_GLUE_OPTIMISATION})
