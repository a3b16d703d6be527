#include "tensorspool/TensorFlow/Xla/Specialization.h"

#include "InferShapes.h"
#include "tensorspool/Driver/Notes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>

namespace tensorspool::interop {

using namespace runtime;

namespace {

using Bounds = decltype(xla::Guesses::bounds);

/// A line for each bound: its site's two numbers, and its size.
std::string noteOf(const Bounds& bounds) {
  std::ostringstream note;
  for (auto [site, bound] : bounds)
    note << site.first << ' ' << site.second << ' ' << bound << '\n';
  return note.str();
}

Bounds boundsIn(const std::string& note) {
  Bounds bounds;
  std::istringstream lines(note);
  xla::Site site;
  for (int64_t bound = 0; lines >> site.first >> site.second >> bound;)
    bounds[site] = bound;
  return bounds;
}

} // namespace

Specialization::Specialization(const Source& source, xla::Signature signature, bool wholeLoops, bool recalls)
    : wholeLoops(wholeLoops), bufferizer_(rewriting([&] {
        return xla::Bufferizer(source.import(*context_), std::move(signature), inferShapes);
      })) {
  xla::Guesses guesses{.capacity = source.capacity};
  if (recalls) {
    subject_ = "xla capacities 2 " + std::to_string(source.capacity.value_or(0)) + " " +
               llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bufferizer_.identity())));
    guesses.bounds = boundsIn(findNote(subject_).value_or(""));
  }
  latest_ = plan(guesses);
}

SharedPlan Specialization::plan(const xla::Guesses& guesses) {
  std::scoped_lock lock(mutex_);
  bool whole = wholeLoops;
  return plans_.findOr({guesses, whole}, [&] { return std::make_shared<Plan>(bufferizer_, guesses, whole); });
}

SharedPlan Specialization::latest() const {
  std::scoped_lock lock(mutex_);
  return latest_;
}

void Specialization::settleOn(const SharedPlan& plan) {
  std::scoped_lock lock(mutex_);
  if (std::exchange(latest_, plan)->guesses.bounds != plan->guesses.bounds && !subject_.empty())
    keepNote(subject_, noteOf(plan->guesses.bounds));
}

SharedPlan Specialization::roomier(int64_t least) try {
  // A larger bound may leave another size without a proof.
  for (xla::Guesses guesses = latest()->guesses;;) {
    SharedPlan made = plan(guesses);
    for (const xla::Question& question : made->program.questions)
      if (question.kind == xla::Check::Bound && question.guess.value_or(0) < least)
        guesses.bounds[question.site] = least;
    if (guesses == made->guesses)
      return made;
  }
} catch (const Error& error) {
  if (error.code != Code::ResourceExhausted)
    throw;
  return nullptr;
}

} // namespace tensorspool::interop
