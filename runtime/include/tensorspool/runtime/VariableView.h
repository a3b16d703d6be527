// What one call has seen of a variable that others use too, and what it has yet to tell them.
//
// An op of the host's costs microseconds. So a call's first update of a variable is the host's own op, and a
// loop's further ones change a local value, which is sent on later in a way that keeps others' updates.
// Where a call updates many variables, as an optimizer does, its first updates wait too, and go together.
#pragma once

#include "tensorspool/runtime/HostVariable.h"
#include "tensorspool/runtime/Program.h"
#include "tensorspool/runtime/Variable.h"

namespace tensorspool::runtime {

class SharedVariables;

/// What an update does to a variable's value.
enum class Change {
  Replace,
  ReplacePart,
  Add,
  AddToPart,
  Other, ///< No difference of two values can stand for it, as for a minimum.
};

/// How a program used a variable last time. It decides only what is fast.
struct VariableHabits {
  std::atomic<bool> isReadFirst = false;
  /// After a sparse op of its own on a variable, TensorFlow copies it for each whole read.
  std::atomic<bool> readsCopy = false;
  /// Taken from a generator, where there were many draws.
  std::atomic<uint64_t> samples = 0;
  /// A hash of the variables whose updates were sent along with its own.
  std::atomic<size_t> companions = 0;
};

class VariableView {
public:
  VariableView(SharedVariables& all, HostVariable variable, const Shape& declared, VariableHabits& habits);
  VariableView(const VariableView&) = delete;
  ~VariableView() { local_->view = nullptr; }

  // For kernels. Each starts with begin(). A method that returns true has had the host run the whole op.

  void begin();
  SharedVariables& all() const { return all_; }
  /// Makes the local value the variable's.
  void load() {
    use_.isReadFirst |= use_.updates == 0;
    if (!isLoaded_)
      fetch();
  }
  Shape shape() const;
  /// For an op that needs only a part of the value. If false, it is loaded.
  bool readOnHost(KernelCall& call);
  /// For an op whose first `count` inputs are variables. If false, they are loaded unless they are replaced.
  bool updateOnHost(KernelCall& call, Change change, int count);
  /// Returns the state that a generator had before. If it has no value, the kernel draws from the local one,
  /// which nobody else will.
  Tensor drawOnHost(uint64_t samples);
  /// Takes back the last `samples` of a draw, which start at `position`, unless others have drawn since.
  void returnToHost(const Tensor& position, uint64_t samples);

private:
  friend class SharedVariables;
  enum class Unsent { Nothing, Value, Elements, Increments, SpareSamples };

  /// Since the last op of the host's that may have used variables.
  struct Use {
    bool isReadFirst = false;
    int64_t ops = 0;
    int64_t updates = 0;
    int64_t partReads = 0; ///< Left to the host since the last update.
    int64_t draws = 0;
    uint64_t samples = 0;
  };

  int64_t bytes() const { return shape().size() * sizeOf(variable_.dtype); }
  void fetch();
  /// Returns whether the value differs from the one that was put aside.
  bool adopt(Tensor value);
  void forget();
  /// Not a flag or a counter, so that nobody counts on the order of its updates and those of other data.
  bool isData() const { return declared_.rank() > 0 && isFloating(variable_.dtype); }
  bool canWaitForOthers(const KernelCall& call, Change change) const;
  /// Before any use of a value to which an amount is yet to be added, and that was never read.
  void sendBlindUpdate();
  bool isBetterLocal(Change change) const;
  void startLocalUpdate(Change change);
  /// Before an update by the host's own op.
  void leaveToHost();
  void send();
  /// Whether a value that was read earlier is still the variable's, as far as this call has seen.
  bool stillHolds(const Tensor& value);

  SharedVariables& all_;
  HostVariable variable_;
  Shape declared_;
  VariableHabits& habits_;
  Ref<Variable> local_ = make<Variable>();
  uint64_t identity_ = 0;
  bool mayBeWritten_ = false;

  bool isLoaded_ = false;
  Use use_;
  Unsent unsent_ = Unsent::Nothing;
  Tensor beforeUnsent_;
  /// Where a single update is unsent, its op and its value.
  const std::string* onlyOp_ = nullptr;
  Tensor onlyOperand_;
  int64_t lastUpdate_ = 0; ///< Its place among the call's updates.
  uint64_t spareSamples_ = 0;
  Tensor putAside_; ///< A small value that was forgotten only because time had passed.
};

} // namespace tensorspool::runtime
