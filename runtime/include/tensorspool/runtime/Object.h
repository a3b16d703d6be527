#pragma once

#include "tensorspool/runtime/Memory.h"

#include <atomic>
#include <cstddef>
#include <string>
#include <utility>

namespace tensorspool::runtime {

/// Anything counted: a buffer, or an element of a string, variant or resource tensor.
class Object {
public:
  Object() = default;
  Object(const Object&) {}
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  static void* operator new(size_t bytes) { return allocate(bytes); }
  static void operator delete(void* block, size_t bytes) { deallocate(block, bytes); }

  void retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    if (isUnique() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1)
      delete this;
  }
  bool isUnique() const { return references_.load(std::memory_order_acquire) == 1; }

  /// The address of a pointer to this object, which is all the storage that a scalar tensor of it needs.
  Object** asElement() { return &self_; }

private:
  friend struct Layout;
  std::atomic<int64_t> references_ = 1;
  Object* self_ = this;
};

/// An owning pointer to an Object.
template <class T>
class Ref {
public:
  Ref() = default;
  /// Takes over a reference that the caller holds.
  static Ref adopt(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  /// Adds a reference.
  static Ref share(T* object) {
    if (object)
      object->retain();
    return adopt(object);
  }
  Ref(const Ref& other) : Ref(share(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  template <class U>
  Ref(Ref<U> other) : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_)
      object_->release();
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  T* leak() { return std::exchange(object_, nullptr); }

private:
  T* object_ = nullptr;
};

template <class T, class... Arguments>
Ref<T> make(Arguments&&... arguments) {
  return Ref<T>::adopt(new T(std::forward<Arguments>(arguments)...));
}

/// An element of a string tensor. A null element is the empty string.
struct String final : Object {
  explicit String(std::string text) : text(std::move(text)) {}
  const std::string text;
};

} // namespace tensorspool::runtime
