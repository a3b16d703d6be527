tensorspool_library(tensorspool_xla tensorspool_decompose tensorspool_import tensorspool_transforms)
# For the importer's table of ops.
target_include_directories(tensorspool_xla PRIVATE "${PROJECT_SOURCE_DIR}/lib")
