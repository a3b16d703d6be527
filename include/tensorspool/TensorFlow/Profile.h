#pragma once

#include "tensorspool/TensorFlow/Source.h"
#include "tensorspool/runtime/Stopwatch.h"

namespace tensorspool::interop {

/// Gathers the compiled calls of all threads while it is open.
class Profile {
public:
  struct Totals {
    int64_t calls = 0;
    /// Nanoseconds and copies, by kind, op, node and function.
    std::map<std::tuple<int, std::string, std::string, std::string>, std::pair<int64_t, int64_t>> laps;
  };
  /// Saved models have no source.
  using Functions = std::map<std::shared_ptr<const Source>, Totals>;

  Profile() = default;
  Profile(const Profile&) = delete;
  ~Profile() { setOpen(false); }

  void setOpen(bool isOpen);
  Functions functions() const;

private:
  friend class ProfiledCall;
  Functions functions_;
};

/// Adds the call that is made during its life to each profile that is open, if there is any.
class ProfiledCall {
public:
  /// A call of a saved model. `withMarks` gives the program that it is going to run, and its code with marks.
  explicit ProfiledCall(
      llvm::function_ref<std::pair<const runtime::Program*, runtime::Program::Entry>()> withMarks);
  /// The first such call of a function compiles it again, with marks.
  ProfiledCall(const std::shared_ptr<const Source>& source, const runtime::Program& program);
  ProfiledCall(const ProfiledCall&) = delete;
  ~ProfiledCall();

private:
  std::shared_ptr<const Source> source_;
  std::optional<runtime::Stopwatch> watch_;
};

} // namespace tensorspool::interop
