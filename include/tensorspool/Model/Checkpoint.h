#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <functional>
#include <map>

namespace tensorspool {

/// Reads TensorFlow's tensor bundles: an index, and shards of data. Throws runtime::Error.
class Checkpoint {
public:
  /// Gives the content of the file whose name ends in this suffix, such as ".index". It stays valid.
  using Open = std::function<std::string_view(const std::string& suffix)>;
  explicit Checkpoint(Open open);

  std::vector<std::string> keys() const;
  /// `slice` is empty, or the whole shape and then "start,length" or "-" for each axis: "10 4 5,5:-".
  runtime::Tensor read(const std::string& key, std::string_view slice = {}) const;

private:
  std::string_view entry(const std::string& key, std::string_view name) const;
  runtime::Tensor readStored(std::string_view entry, std::string_view name) const;
  runtime::Tensor readParts(std::string_view entry, const std::string& name) const;

  Open open_;
  std::map<std::string, std::string_view> entries_;
  int64_t shardCount_ = 0;
};

} // namespace tensorspool
