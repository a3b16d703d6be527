#pragma once

#include <algorithm>
#include <list>

namespace tensorspool::interop {

/// The values that were last used, latest first. It forgets the oldest when it holds too many.
template <class Key, class Value>
class Recent {
public:
  bool contains(const Key& key) const {
    return std::ranges::find(entries, key, &Entry::first) != entries.end();
  }

  template <class Make>
  Value findOr(const Key& key, Make make) {
    if (auto found = std::ranges::find(entries, key, &Entry::first); found != entries.end())
      entries.splice(entries.begin(), entries, found);
    else
      entries.emplace_front(key, make());
    if (entries.size() > kMostKept)
      entries.pop_back();
    return entries.front().second;
  }

  using Entry = std::pair<Key, Value>;
  std::list<Entry> entries;

private:
  static constexpr size_t kMostKept = 64;
};

} // namespace tensorspool::interop
