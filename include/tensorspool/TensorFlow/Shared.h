#pragma once

#include "tensorspool/TensorFlow/Source.h"

#include <mutex>

namespace tensorspool::interop {

/// Makes a function of the source, unless one with this key is still in use. That is how the op in a graph
/// finds what Python has compiled.
template <class Function>
std::shared_ptr<Function> sharedByKey(const std::string& key, const Source& source) {
  static std::mutex mutex;
  static auto& live = *new std::map<std::string, std::weak_ptr<Function>>;
  std::unique_lock lock(mutex);
  std::erase_if(live, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Function> function = live[key].lock();
  if (!function) {
    lock.unlock();
    function = std::make_shared<Function>(source);
    lock.lock();
    live[key] = function;
  }
  return function;
}

} // namespace tensorspool::interop
