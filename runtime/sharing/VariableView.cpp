#include "SameBits.h"
#include "tensorspool/runtime/SharedVariables.h"
#include "variables/VariableInputs.h"

namespace tensorspool::runtime {
namespace {

/// Reading this much of a variable, or updating this much and sending it, takes as long as one op of the
/// host's.
constexpr int64_t kReadBytesPerOp = 64 << 10, kUpdatedBytesPerOp = 16 << 10;
/// Larger variables are never copied for the sake of speed.
constexpr int64_t kMostReadBytes = 256 << 20, kMostScatteredBytes = 16 << 20, kMostAddedBytes = 1 << 20;
/// The updates of a call that go to the host at once, whatever they are.
constexpr int64_t kPromptUpdates = 2;
/// A loop that has drawn this often will probably draw as much again.
constexpr int64_t kDrawsBeforeGuessing = 1024;
constexpr uint64_t kMostSpareSamples = uint64_t{1} << 40;

} // namespace

VariableView::VariableView(SharedVariables& all, HostVariable variable, const Shape& declared,
                           VariableHabits& habits)
    : all_(all), variable_(std::move(variable)), declared_(declared), habits_(habits) {
  local_->view = this;
}

void VariableView::begin() { all_.begin(*this); }

void VariableView::fetch() {
  sendBlindUpdate();
  all_.fetch(*this);
}

void VariableView::sendBlindUpdate() {
  if (!onlyOp_ || isLoaded_)
    return;
  use_.isReadFirst = true;
  all_.sendUpdates();
}

bool VariableView::adopt(Tensor value) {
  local_->value = std::move(value);
  isLoaded_ = true;
  Tensor old = std::exchange(putAside_, {});
  return old.hasValue() && !holdsObjects(old.dtype()) && !areSame(old, local_->value);
}

void VariableView::forget() {
  local_->value = {};
  isLoaded_ = false;
  use_.partReads = 0;
}

Shape VariableView::shape() const {
  if (local_->value.hasValue())
    return local_->value.shape();
  return declared_.isFull() ? declared_ : variable_.shape();
}

bool VariableView::readOnHost(KernelCall& call) {
  sendBlindUpdate();
  if (isLoaded_) {
    use_.isReadFirst |= use_.updates == 0 && local_->value.bytes() <= kReadBytesPerOp;
    return false;
  }
  // Where even the size is unknown, asking for it costs as much as the op.
  int64_t size = declared_.isFull() ? bytes() : kMostReadBytes;
  if (size <= kReadBytesPerOp) {
    load();
    return false;
  }
  if (size <= kMostReadBytes && use_.partReads * kReadBytesPerOp >= size) {
    fetch();
    return false;
  }
  if (size <= kMostReadBytes && use_.updates == 0 && !habits_.readsCopy) {
    // The host's own gather would make every later read of the variable a copy.
    fetch();
    habits_.readsCopy = local_->value.size() > 0 && variable_.read().data() != local_->value.data();
    return false;
  }
  ++use_.partReads;
  all_.forward(call);
  return true;
}

bool VariableView::canWaitForOthers(const KernelCall& call, Change change) const {
  return all_.hostUpdateCount_ >= kPromptUpdates && use_.updates == 0 && unsent_ == Unsent::Nothing &&
         isData() && (change == Change::Add || change == Change::Replace) && call.inputCount() == 2 &&
         call.input(1).dtype() == variable_.dtype && call.input(1).shape() == declared_ &&
         (change == Change::Replace || bytes() <= kReadBytesPerOp);
}

bool VariableView::isBetterLocal(Change change) const {
  if (unsent_ == Unsent::Value)
    return true;
  if ((use_.updates == 0 && !onlyOp_) || change == Change::Other)
    return false;
  if (change == Change::Replace)
    return true;
  if (unsent_ == (change == Change::ReplacePart ? Unsent::Elements : Unsent::Increments))
    return true;
  Shape whole = shape();
  int64_t size = whole.size() * sizeOf(variable_.dtype);
  if (!HostVariable::takesDifferences(variable_.dtype, whole) ||
      (variable_.dtype == DType::Bool && change != Change::ReplacePart))
    return false;
  return change == Change::Add ? size <= kMostAddedBytes
                               : size <= kMostScatteredBytes && use_.updates * kUpdatedBytesPerOp >= size;
}

void VariableView::startLocalUpdate(Change change) {
  Unsent kind = change == Change::Replace || unsent_ == Unsent::Value ? Unsent::Value
                : change == Change::ReplacePart                       ? Unsent::Elements
                                                                      : Unsent::Increments;
  lastUpdate_ = ++all_.updateCount_;
  if (std::exchange(onlyOp_, nullptr)) {
    onlyOperand_ = {};
    use_.updates = 1;
  }
  if (kind == unsent_)
    return;
  if (unsent_ == Unsent::SpareSamples)
    send();
  else if (unsent_ != Unsent::Nothing && kind != Unsent::Value)
    all_.sendUpdates();
  if (kind != Unsent::Value) {
    load();
    if (!local_->value.hasValue())
      return; // The kernel raises the error.
  }
  beforeUnsent_ = kind == Unsent::Value ? Tensor() : local_->value;
  if (std::exchange(unsent_, kind) == Unsent::Nothing) {
    all_.unsent_.push_back(this);
    all_.hasUnsentFlags_ |= !isData();
  }
  isLoaded_ = true;
}

void VariableView::leaveToHost() {
  bool mayOvertake = isData() && unsent_ == Unsent::Nothing && !all_.hasUnsentFlags_;
  if (!mayOvertake)
    all_.sendUpdates();
  ++all_.updateCount_;
  ++all_.hostUpdateCount_;
  send();
  forget(); // The host updates in place only what nobody else refers to.
  putAside_ = {};
  ++use_.updates;
}

bool VariableView::updateOnHost(KernelCall& call, Change change, int count) {
  auto viewAt = [&](int input) { return viewOf(call.input(input)); };
  if (canWaitForOthers(call, change)) {
    if (change == Change::Add && !isLoaded_ && !habits_.isReadFirst) {
      lastUpdate_ = ++all_.updateCount_;
      unsent_ = Unsent::Increments;
      all_.unsent_.push_back(this);
      onlyOperand_ = call.input(1);
      onlyOp_ = &call.site().origin.op;
      return true;
    }
    startLocalUpdate(change);
    if (unsent_ != Unsent::Nothing && (change == Change::Replace || local_->value.shape() == declared_)) {
      onlyOperand_ = call.input(1);
      onlyOp_ = &call.site().origin.op;
    }
    return false;
  }
  bool isLocal = isBetterLocal(change);
  for (int input = 1; isLocal && input < count; ++input)
    isLocal = viewAt(input) && viewAt(input)->isBetterLocal(change);
  if (isLocal) {
    for (int input = 0; input < count; ++input)
      viewAt(input)->sendBlindUpdate();
    if (count > 1 &&
        std::ranges::any_of(all_.unsent_, [](auto* view) { return view->unsent_ == Unsent::Elements; }))
      all_.sendUpdates(); // Or starting on one variable could send another that has just been started.
    startLocalUpdate(change);
    for (int input = 1; input < count; ++input)
      viewAt(input)->startLocalUpdate(change);
    return false;
  }
  for (int input = 0; input < count; ++input)
    if (VariableView* view = viewAt(input))
      view->leaveToHost();
  all_.forward(call);
  if (change == Change::Replace)
    adopt(call.take(1));
  return true;
}

Tensor VariableView::drawOnHost(uint64_t samples) {
  uint64_t drawn = std::exchange(use_.samples, use_.samples + samples);
  ++use_.draws;
  if (unsent_ == Unsent::Value)
    return {};
  if (unsent_ == Unsent::SpareSamples && samples <= spareSamples_) {
    spareSamples_ -= samples;
    return {};
  }
  leaveToHost();
  uint64_t usual = habits_.samples;
  uint64_t expected = usual > drawn ? usual - drawn : use_.draws > kDrawsBeforeGuessing ? drawn : 0;
  if (expected <= samples || expected > kMostSpareSamples || declared_ != Shape{3})
    return variable_.skip(samples);
  adopt(variable_.skip(expected));
  unsent_ = Unsent::SpareSamples;
  spareSamples_ = expected - samples;
  return {};
}

void VariableView::returnToHost(const Tensor& position, uint64_t samples) {
  use_.samples -= std::min(use_.samples, samples);
  leaveToHost();
  variable_.unskip(position, samples);
}

void VariableView::send() {
  switch (std::exchange(unsent_, Unsent::Nothing)) {
  case Unsent::Nothing:
    return;
  case Unsent::Value:
    if (local_->value.hasValue()) // Unless the assignment failed.
      variable_.assign(local_->value);
    break;
  case Unsent::Elements:
    variable_.assignDifference(std::exchange(beforeUnsent_, {}), local_->value);
    break;
  case Unsent::Increments:
    variable_.addDifference(std::exchange(beforeUnsent_, {}), local_->value);
    break;
  case Unsent::SpareSamples:
    if (spareSamples_ > 0)
      variable_.unskip(local_->value, spareSamples_);
    break;
  }
  use_.updates = 1; // Sending a large variable has to be earned again.
}

bool VariableView::stillHolds(const Tensor& value) {
  Tensor& seen = local_->value;
  if (!isLoaded_ || (seen.hasValue() && seen.data() == value.data() && seen.shape() == value.shape()))
    return true;
  if (!areSame(seen, value))
    return false;
  if (value.owner()) // Next time the addresses tell.
    seen = value;
  return true;
}

} // namespace tensorspool::runtime
