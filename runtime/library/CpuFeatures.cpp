#include "tensorspool/runtime/CpuFeatures.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tensorspool::runtime {
namespace {

enum Register { Eax, Ebx, Ecx, Edx };
/// Bits of XCR0: the registers that the operating system must save.
constexpr unsigned kYmm = 0x6, kZmm = 0xe6;

/// Where CPUID reports a feature. `__builtin_cpu_supports` denies them all for a vendor that it does not
/// know.
struct Feature {
  std::string_view name;
  unsigned leaf, subleaf;
  Register where;
  int bit;
  unsigned savedState = 0;
};

constexpr Feature kFeatures[] = {{"sse3", 1, 0, Ecx, 0},
                                 {"ssse3", 1, 0, Ecx, 9},
                                 {"sse4.1", 1, 0, Ecx, 19},
                                 {"sse4.2", 1, 0, Ecx, 20},
                                 {"popcnt", 1, 0, Ecx, 23},
                                 {"movbe", 1, 0, Ecx, 22},
                                 {"avx", 1, 0, Ecx, 28, kYmm},
                                 {"fma", 1, 0, Ecx, 12, kYmm},
                                 {"f16c", 1, 0, Ecx, 29, kYmm},
                                 {"avx2", 7, 0, Ebx, 5, kYmm},
                                 {"bmi", 7, 0, Ebx, 3},
                                 {"bmi2", 7, 0, Ebx, 8},
                                 {"gfni", 7, 0, Ecx, 8},
                                 {"avxvnni", 7, 1, Eax, 4, kYmm},
                                 {"avx512f", 7, 0, Ebx, 16, kZmm},
                                 {"avx512dq", 7, 0, Ebx, 17, kZmm},
                                 {"avx512cd", 7, 0, Ebx, 28, kZmm},
                                 {"avx512bw", 7, 0, Ebx, 30, kZmm},
                                 {"avx512vl", 7, 0, Ebx, 31, kZmm},
                                 {"avx512vbmi", 7, 0, Ecx, 1, kZmm},
                                 {"avx512vbmi2", 7, 0, Ecx, 6, kZmm},
                                 {"avx512vnni", 7, 0, Ecx, 11, kZmm},
                                 {"avx512bitalg", 7, 0, Ecx, 12, kZmm},
                                 {"avx512vpopcntdq", 7, 0, Ecx, 14, kZmm},
                                 {"avx512fp16", 7, 0, Edx, 23, kZmm},
                                 {"avx512bf16", 7, 1, Eax, 5, kZmm},
                                 {"lzcnt", 0x80000001, 0, Ecx, 5}};

#ifdef __x86_64__
bool isReported(const Feature& feature) {
  unsigned values[4];
  return __get_cpuid_count(feature.leaf, feature.subleaf, &values[Eax], &values[Ebx], &values[Ecx],
                           &values[Edx]) &&
         (values[feature.where] >> feature.bit & 1);
}

unsigned savedState() {
  unsigned low = 0, high = 0;
  if (isReported({"osxsave", 1, 0, Ecx, 27}))
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}
#else
bool isReported(const Feature&) { return false; }
unsigned savedState() { return 0; }
#endif

} // namespace

std::vector<std::string_view> usableCpuFeatures() {
  std::vector<std::string_view> names;
  for (const Feature& feature : kFeatures)
    names.push_back(feature.name);
  return names;
}

bool hasCpuFeature(std::string_view name) {
  for (const Feature& feature : kFeatures)
    if (feature.name == name)
      return isReported(feature) && (savedState() & feature.savedState) == feature.savedState;
  return false;
}

} // namespace tensorspool::runtime
