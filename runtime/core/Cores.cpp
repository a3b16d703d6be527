#include "tensorspool/runtime/Cores.h"

#include <algorithm>
#include <fstream>
#include <sched.h>
#include <unistd.h>

namespace tensorspool::runtime {
namespace {

using std::filesystem::path;

/// Version 2 has both numbers in one file, and "max" for no limit. Version 1 has two files, and -1.
std::optional<double> quotaOf(const path& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

} // namespace

std::optional<double> cpuQuota(const path& root) {
  std::optional<double> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, name; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, name);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Any group above ours may set the limit, and a container sees its own group as the top.
    for (path group = path(name).relative_path();; group = group.parent_path()) {
      if (std::optional<double> quota = quotaOf(root / "sys/fs/cgroup" / controllers / group))
        least = std::min(*quota, least.value_or(*quota));
      if (group.empty())
        break;
    }
  }
  return least;
}

int allowedCores() {
  static const int cores = [] {
    cpu_set_t allowed;
    // Not of this thread, which may be a worker that keeps off its caller's core.
    return sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  }();
  return cores;
}

int usableCores() {
  static const int cores = std::clamp<double>(cpuQuota().value_or(allowedCores()), 1, allowedCores());
  return cores;
}

} // namespace tensorspool::runtime
