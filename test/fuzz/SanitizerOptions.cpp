/// LLVM's allocators mark their memory only where they are instrumented, which the prebuilt libraries are
/// not.
extern "C" [[gnu::visibility("default")]] const char*
__asan_default_options() { // NOLINT(bugprone-reserved-identifier)
  return "allow_user_poisoning=0:allocator_may_return_null=1";
}
