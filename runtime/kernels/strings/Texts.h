// Reading and making tensors of strings.
#pragma once

#include "Families.h"
#include "common/Inputs.h"

namespace tensorspool::runtime {

/// The elements of a string tensor, which must outlive this.
class Texts {
public:
  explicit Texts(const Tensor& tensor) : elements_(tensor.elements<Object*>()) {
    requireType(tensor, DType::String, "The input");
  }
  int64_t size() const { return std::ssize(elements_); }
  std::string_view operator[](int64_t index) const {
    return elements_[index] ? std::string_view(static_cast<String*>(elements_[index])->text) : "";
  }

private:
  std::span<Object* const> elements_;
};

inline std::string_view scalarTextIn(const Tensor& tensor, std::string_view name) {
  requireRank(tensor, 0, name);
  return Texts(tensor)[0];
}

/// Of a tensor that was just made.
inline void setText(const Tensor& tensor, int64_t index, std::string text) {
  tensor.data<Object*>()[index] = make<String>(std::move(text)).leak();
}

template <class Range>
Tensor textVector(Range&& texts) {
  Tensor tensor(DType::String, {std::ssize(texts)});
  for (int64_t index = 0; auto&& text : texts)
    setText(tensor, index++, std::string(std::move(text)));
  return tensor;
}

/// Sets output 0 to `change(text)` for each text of input 0.
template <class Change>
void mapTexts(KernelCall& call, const Change& change) {
  Texts texts(call.input(0));
  const Tensor& result = call.output(0, call.input(0).shape());
  for (int64_t index = 0; index < texts.size(); ++index) {
    if constexpr (std::is_arithmetic_v<decltype(change(texts[0]))>)
      result.data<decltype(change(texts[0]))>()[index] = change(texts[index]);
    else
      setText(result, index, std::string(change(texts[index])));
  }
}

/// Checks the row splits of a ragged tensor with this many values.
inline std::vector<int64_t> rowSplitsIn(const Tensor& tensor, int64_t valueCount) {
  requireRank(tensor, 1, "The row splits");
  std::vector<int64_t> splits = tensor.integers();
  require(!splits.empty() && splits[0] == 0 && std::ranges::is_sorted(splits) && splits.back() == valueCount,
          "The row splits must rise from 0 to the number of values, ", valueCount);
  return splits;
}

} // namespace tensorspool::runtime
