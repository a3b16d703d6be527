#pragma once

#include <string_view>
#include <vector>

namespace tensorspool::runtime {

/// The extensions of x86-64 that generated code may use, under LLVM's names. The compiler turns all others
/// off, so that a library which checks for these meets no instruction that its CPU lacks.
std::vector<std::string_view> usableCpuFeatures();

/// Whether this CPU and its operating system run the instructions of one of those.
bool hasCpuFeature(std::string_view name);

} // namespace tensorspool::runtime
