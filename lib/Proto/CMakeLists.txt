include("${PROJECT_SOURCE_DIR}/cmake/Protobuf.cmake")
tensorspool_library(tensorspool_proto tensorspool_runtime)
target_link_libraries(tensorspool_proto PRIVATE tensorspool_protobuf)
