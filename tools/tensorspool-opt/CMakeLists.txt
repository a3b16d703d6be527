add_executable(tensorspool-opt main.cpp)
target_link_libraries(tensorspool-opt PRIVATE tensorspool_opt)
add_dependencies(tensorspool-opt tensorspool_generated)
set_target_properties(tensorspool-opt PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${TENSORSPOOL_PACKAGE_DIR}/_bin")
