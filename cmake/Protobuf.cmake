# What protobuf's reader of the text format needs. TensorFlow exports a copy of its own, so ours must be static and
# hidden, and Debian's archive does not fit in a shared library.
include("${CMAKE_CURRENT_LIST_DIR}/DebianMirror.cmake")
tensorspool_find_source(TENSORSPOOL_PROTOBUF_SOURCE protobuf 3.21.12)

# Most of the time would go to headers, so all but the two files whose names clash are compiled as one.
set(together
  any any_lite arena arenastring descriptor descriptor.pb descriptor_database extension_set
  generated_message_reflection generated_message_util implicit_weak_message io/coded_stream io/strtod io/tokenizer
  io/zero_copy_stream io/zero_copy_stream_impl io/zero_copy_stream_impl_lite map map_field message message_lite
  parse_context reflection_ops repeated_field repeated_ptr_field stubs/common stubs/int128 stubs/status
  stubs/stringpiece stubs/stringprintf stubs/structurally_valid stubs/strutil stubs/substitute text_format
  unknown_field_set wire_format wire_format_lite)
list(TRANSFORM together REPLACE ".+" "#include <google/protobuf/\\0.cc>\n")
string(JOIN "" together ${together})
file(CONFIGURE OUTPUT protobuf.cc CONTENT "${together}")

set(folder "${TENSORSPOOL_PROTOBUF_SOURCE}/src")
add_library(tensorspool_protobuf STATIC "${CMAKE_CURRENT_BINARY_DIR}/protobuf.cc"
            "${folder}/google/protobuf/dynamic_message.cc" "${folder}/google/protobuf/extension_set_heavy.cc")
target_include_directories(tensorspool_protobuf SYSTEM PUBLIC "${folder}")
target_compile_options(tensorspool_protobuf PRIVATE -w ${TENSORSPOOL_GLUE_OPTIMISATION})
