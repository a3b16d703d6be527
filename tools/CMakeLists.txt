# The command-line tools.
add_subdirectory(tensorspool-opt)
