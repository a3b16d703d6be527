#pragma once

#include "tensorspool/TensorFlow/RepeatedStrings.h"
#include "tensorspool/TensorFlow/Source.h"
#include "tensorspool/runtime/VariableView.h"

#include <deque>

namespace tensorspool::interop {

/// A traced function as native code, which takes TensorFlow's tensors. Needs no GIL.
class CompiledFunction {
public:
  explicit CompiledFunction(Source source);
  /// The same code, whose random ops start again from their seeds, as those of a new kernel of TensorFlow's
  /// do.
  std::shared_ptr<CompiledFunction> restarted() const;

  const Source& source() const { return *first_->source; }
  const CompileReport& report() const { return first_->executable->report; }

  /// Sets `*copiedFromDevice` if a variable lives on an accelerator. An eager call has `handles` of its
  /// inputs. Where an input is null, the argument is in `onGpu` instead.
  std::vector<runtime::Tensor> call(std::vector<Owned<TF_Tensor>> inputs, const std::atomic<bool>& interrupt,
                                    bool* copiedFromDevice = nullptr,
                                    std::span<TFE_TensorHandle* const> handles = {},
                                    std::span<const runtime::Tensor> onGpu = {}) const;

private:
  /// Code that counts on what its feeds say of their shapes and their lists' elements.
  struct Build {
    std::shared_ptr<const Source> source;
    std::shared_ptr<const Executable> executable;
    runtime::Program program = executable->program.restarted();
  };
  static Build compile(Source source);
  explicit CompiledFunction(Build build);
  /// Compiles again, counting on less, if an argument is not as expected or `hints` doubts more.
  const Build& buildFor(std::span<const runtime::Tensor> arguments, Doubted hints) const;
  /// That, or the same for just the shapes of these arguments, where that gains. See kMostExactShapes.
  const Build& exactBuildFor(std::span<const runtime::Tensor> arguments, Doubted hints) const;
  /// Its random ops go on where those of the first build are.
  Build compileAgain(Source source) const;

  const Build* first_;
  int64_t instance_;
  /// One of these for each argument.
  std::unique_ptr<runtime::VariableHabits[]> habits_;
  std::unique_ptr<RepeatedStrings[]> strings_;
  mutable std::atomic<const Build*> latest_;
  mutable std::mutex mutex_;
  mutable std::deque<Build> builds_;
  /// Each with the one that it was made from.
  mutable std::deque<std::pair<const Build*, Build>> exactBuilds_;
};

} // namespace tensorspool::interop
