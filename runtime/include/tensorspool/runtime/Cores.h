#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace tensorspool::runtime {

/// How many cores' time the control groups of this process allow, as a container's CPU limit sets it. `root`
/// stands for "/".
std::optional<double> cpuQuota(const std::filesystem::path& root = "/");

/// The cores that this process may run on.
int allowedCores();
/// No more of those than its quota pays for in full.
int usableCores();
/// The number of threads as TensorFlow counts it, with no regard to a quota.
int nominalThreadCount();

/// How often this thread has had work that was worth sharing among threads.
int64_t forkCount();

} // namespace tensorspool::runtime
