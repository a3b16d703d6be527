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
    loop = [](void* to, const void* from, int64_t count) {
      for (int64_t index = 0; index < count; ++index)
        static_cast<T*>(to)[index] =
            updated<How>(static_cast<T*>(to)[index], static_cast<const T*>(from)[index]);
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
