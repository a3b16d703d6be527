#include "Update.h"

#include "common/Dispatch.h"

namespace tensorspool::runtime {
namespace {

template <Update How, class T>
T updated(T old, T value) {
  if constexpr (How == Update::Add)
    return static_cast<T>(old + value);
  else if constexpr (How == Update::Subtract)
    return static_cast<T>(old - value);
  else if constexpr (How == Update::Multiply)
    return static_cast<T>(old * value);
  else if constexpr (How == Update::Min)
    return value < old ? value : old;
  else if constexpr (How == Update::Max)
    return old < value ? value : old;
  else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>)
    return static_cast<T>(value == -1 ? -old : old / value); // The least integer over -1 would trap.
  else
    return static_cast<T>(old / value);
}

template <Update How, TypeSet Types>
RowUpdate::Loop loopFor(DType dtype) {
  RowUpdate::Loop loop = nullptr;
  dispatch<Types>(dtype, [&]<class T>() {
    loop = [](void* target, std::span<const int64_t> rows, const void* values, int64_t length) {
      auto* to = static_cast<T*>(target);
      const auto* from = static_cast<const T*>(values);
      if (length == 1)
        for (int64_t row : rows)
          to[row] = updated<How>(to[row], *from++);
      else
        for (int64_t row : rows)
          for (int64_t index = row * length; index < (row + 1) * length; ++index)
            to[index] = updated<How>(to[index], *from++);
    };
  });
  return loop;
}

RowUpdate::Loop loopFor(Update update, DType dtype) {
  using enum Update;
  switch (update) {
  case Assign:
    return nullptr;
  case Add:
    return loopFor<Add, kNumbers | kHalves | kBool>(dtype);
  case Subtract:
    return loopFor<Subtract, kNumbers | kHalves | kBool>(dtype);
  case Multiply:
    return loopFor<Multiply, kNumbers | kHalves>(dtype);
  case Divide:
    return loopFor<Divide, kNumbers | kHalves>(dtype);
  case Min:
    return loopFor<Min, kReals | kHalves | kBool>(dtype);
  case Max:
    return loopFor<Max, kReals | kHalves | kBool>(dtype);
  }
  return nullptr;
}

} // namespace

RowUpdate::RowUpdate(Update update, DType dtype, int64_t length)
    : copy_(dtype, length), length_(length), loop_(loopFor(update, dtype)) {}

} // namespace tensorspool::runtime
