#pragma once

#include "tensorspool/runtime/Tensor.h"

#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tensorspool::runtime {

/// The name of a function in the graph's library.
struct FunctionName {
  std::string name;
};

/// One of TensorFlow's attribute values.
struct Attribute {
  using List = std::vector<Attribute>;
  std::variant<int64_t, float, bool, std::string, DType, Shape, Tensor, FunctionName, List> value;
};

/// The attributes of one op. The importer fills in defaults, so a kernel may count on every one of them.
class Attributes {
public:
  using Entry = std::pair<std::string, Attribute>;

  void set(std::string name, Attribute value) { entries_.emplace_back(std::move(name), std::move(value)); }
  const std::vector<Entry>& entries() const { return entries_; }

  /// Null where the attribute is absent or not a T.
  template <class T>
  const T* find(std::string_view name) const {
    for (const auto& [key, attribute] : entries_)
      if (key == name)
        return std::get_if<T>(&attribute.value);
    return nullptr;
  }
  template <class T>
  const T& get(std::string_view name) const {
    const T* value = find<T>(name);
    require(value != nullptr, "The attribute '", name, "' is missing or of the wrong type");
    return *value;
  }
  template <class T>
  T getOr(std::string_view name, T otherwise) const {
    const T* value = find<T>(name);
    return value ? *value : otherwise;
  }
  template <class T>
  std::vector<T> list(std::string_view name) const {
    std::vector<T> items;
    for (const Attribute& item : get<Attribute::List>(name)) {
      require(std::holds_alternative<T>(item.value), "The attribute '", name, "' is of the wrong type");
      items.push_back(std::get<T>(item.value));
    }
    return items;
  }

private:
  std::vector<Entry> entries_;
};

} // namespace tensorspool::runtime
