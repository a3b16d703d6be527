find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
tensorspool_library(tensorspool_proto tensorspool_runtime)
target_include_directories(tensorspool_proto SYSTEM PUBLIC "${PROTOZERO_INCLUDE_DIR}")
