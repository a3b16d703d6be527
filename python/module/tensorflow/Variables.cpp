#include "Variables.h"

#include <condition_variable>
#include <pthread.h>
#include <unordered_set>

namespace tensorspool::python {

using namespace runtime;

namespace {

/// Every copy of a variable's handle shares one buffer.
const void* identityOf(const TF_Tensor* handle) { return TF_TensorData(handle); }

bool isInitialised(TF_Tensor* handle) {
  return *fromTensorFlow(EagerOp("VarIsInitializedOp").input(handle).result()).data<bool>();
}

struct Locks {
  std::mutex mutex;
  std::condition_variable released;
  std::unordered_set<const void*> held;
};

/// A forked child has none of the threads that held locks.
Locks& locks() {
  static Locks* const current = [] {
    pthread_atfork(nullptr, nullptr, [] { new (&locks()) Locks; });
    return new Locks;
  }();
  return *current;
}

} // namespace

Variables::~Variables() {
  if (locked_.empty())
    return;
  std::scoped_lock guard(locks().mutex);
  for (const void* identity : locked_)
    locks().held.erase(identity);
  locks().released.notify_all();
}

Tensor Variables::add(Owned<TF_Tensor> handle, DType dtype, bool mayBeWritten) {
  auto cell = std::ranges::find(cells_, identityOf(handle.get()),
                                [](const Cell& cell) { return identityOf(cell.handle->tensor.get()); });
  if (cell == cells_.end())
    cell = cells_.insert(cell, {make<Variable>(), make<HeldTensor>(std::move(handle)), dtype, false});
  cell->mayBeWritten |= mayBeWritten;
  return Tensor::ofObject(DType::Resource, cell->variable);
}

void Variables::lock(const std::atomic<bool>& interrupt) {
  std::vector<const void*> wanted;
  for (const Cell& cell : cells_)
    if (cell.mayBeWritten)
      wanted.push_back(identityOf(cell.handle->tensor.get()));
  if (wanted.empty())
    return;
  std::unique_lock guard(locks().mutex);
  while (std::ranges::any_of(wanted, [](const void* identity) { return locks().held.contains(identity); })) {
    if (interrupt)
      fail(Code::Cancelled, "Interrupted while waiting for another call that updates the same variable");
    locks().released.wait_for(guard, std::chrono::milliseconds(50));
  }
  locked_ = std::move(wanted);
  locks().held.insert(locked_.begin(), locked_.end());
}

void Variables::loadTogether(bool* copiedFromDevice) {
  EagerOp op("_ReadVariablesOp");
  std::vector<DType> dtypes;
  for (const Cell& cell : cells_) {
    op.input(cell.handle->tensor.get());
    dtypes.push_back(cell.dtype);
  }
  TFE_OpSetAttrInt(op.get(), "N", std::ssize(dtypes));
  TFE_OpSetAttrTypeList(op.get(), "dtypes", dtypes.data(), std::ssize(dtypes));
  auto values = op.run(std::ssize(dtypes), copiedFromDevice);
  for (size_t index = 0; index < cells_.size(); ++index) {
    // This op gives an empty vector for an uninitialised variable.
    bool hasValue =
        shapeOf(values[index].get()) != Shape{0} || isInitialised(cells_[index].handle->tensor.get());
    cells_[index].variable->value = hasValue ? fromTensorFlow(std::move(values[index])) : Tensor();
  }
}

void Variables::load(bool* copiedFromDevice) {
  if (cells_.empty())
    return;
  try {
    loadTogether(copiedFromDevice);
  } catch (const Error&) { // One does not exist, or they are on several devices.
    for (const Cell& cell : cells_) {
      TF_Tensor* handle = cell.handle->tensor.get();
      EagerOp read("ReadVariableOp");
      read.input(handle).type("dtype", cell.dtype);
      cell.variable->value =
          isInitialised(handle) ? fromTensorFlow(std::move(read.run(1, copiedFromDevice)[0])) : Tensor();
    }
  }
}

void Variables::store() {
  for (const Cell& cell : cells_) {
    if (!std::exchange(cell.variable->written, false))
      continue;
    TF_Tensor* handle = cell.handle->tensor.get();
    if (cell.variable->value.hasValue())
      EagerOp("AssignVariableOp").input(handle).input(toTensorFlow(cell.variable->value)).run(0);
    else
      EagerOp("DestroyResourceOp").input(handle).run(0);
  }
}

const HeldTensor* Variables::handleOf(const Tensor& tensor) const {
  if (tensor.dtype() != DType::Resource || tensor.rank() != 0)
    return nullptr;
  const auto* held = tensor.object<HeldTensor>();
  for (const Cell& cell : cells_)
    if (tensor.object() == cell.variable.get() ||
        (held && identityOf(held->tensor.get()) == identityOf(cell.handle->tensor.get())))
      return cell.handle.get();
  return nullptr;
}

Tensor Variables::withoutCell(Tensor tensor) const {
  if (const HeldTensor* handle = handleOf(tensor))
    return Tensor::ofObject(DType::Resource, Ref<HeldTensor>::share(const_cast<HeldTensor*>(handle)));
  return tensor;
}

} // namespace tensorspool::python
