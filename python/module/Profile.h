#pragma once

#include "Source.h"
#include "tensorspool/runtime/Stopwatch.h"

namespace tensorspool::python {

/// Adds the call that is made during its life to each profile that is open, if there is any.
class ProfiledCall {
public:
  /// A call of a saved model, whose generated code is timed as a whole.
  ProfiledCall();
  /// The first such call of a function compiles it again, with marks.
  ProfiledCall(const std::shared_ptr<const Source>& source, const runtime::Program& program);
  ProfiledCall(const ProfiledCall&) = delete;
  ~ProfiledCall();

private:
  std::shared_ptr<const Source> source_;
  std::optional<runtime::Stopwatch> watch_;
};

} // namespace tensorspool::python
