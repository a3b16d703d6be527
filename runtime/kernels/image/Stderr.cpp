// A system's archives of libpng and libjpeg may be built for executables, and then expect `stderr` in their
// own binary. Whatever links the runtime passes --wrap=stderr, which gives them this one.
#include <cstdio>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" {
[[gnu::visibility("default")]] extern FILE* __real_stderr;
FILE* __wrap_stderr;
}

[[gnu::constructor(101)]] static void findStderr() { __wrap_stderr = __real_stderr; }
// NOLINTEND(bugprone-reserved-identifier)
