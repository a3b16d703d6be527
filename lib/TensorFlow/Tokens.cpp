#include "Tokens.h"

#include "tensorspool/TensorFlow/Values.h"

#include <mutex>
#include <random>
#include <unordered_map>

namespace tensorspool::interop {

using namespace runtime;

namespace {

struct Ledger {
  /// Tells tickets from users' tensors, and from the tickets of other processes.
  const uint64_t mark = uint64_t{std::random_device()()} << 32 | std::random_device()();
  std::mutex mutex;
  std::unordered_map<uint64_t, const Tensor*> values;
  uint64_t issued = 0;
};

/// Never destroyed, as TensorFlow may hold tickets until the process ends.
Ledger& ledger() {
  static auto* const one = new Ledger;
  return *one;
}

struct Ticket final : Object {
  explicit Ticket(Tensor value) : value(std::move(value)) {
    std::scoped_lock lock(ledger().mutex);
    numbers[1] = ++ledger().issued;
    ledger().values.emplace(numbers[1], &this->value);
  }
  ~Ticket() override {
    std::scoped_lock lock(ledger().mutex);
    ledger().values.erase(numbers[1]);
  }

  Tensor value;
  /// Aligned, or TensorFlow would copy them and let go of the ticket.
  alignas(kAlignment) uint64_t numbers[2] = {ledger().mark};
};

} // namespace

Owned<TF_Tensor> newToken(const Tensor& value) {
  Ref<Ticket> owner = make<Ticket>(value);
  Tensor ticket(DType::UInt64, {2}, owner, owner->numbers);
  EagerOp op("OptionalFromValue");
  DType dtype = ticket.dtype();
  TFE_OpSetAttrTypeList(op.get(), "Toutput_types", &dtype, 1);
  return op.onCpu().input(toTensorFlow(ticket)).result();
}

bool isTicket(const Tensor& tensor) {
  return tensor.dtype() == DType::UInt64 && tensor.shape() == Shape{2} &&
         tensor.data<uint64_t>()[0] == ledger().mark;
}

Tensor redeem(const Tensor& ticket) {
  std::scoped_lock lock(ledger().mutex);
  auto found = ledger().values.find(ticket.data<uint64_t>()[1]);
  if (found == ledger().values.end())
    fail(Code::FailedPrecondition, "What a compiled function kept for its gradient has been freed");
  return *found->second;
}

} // namespace tensorspool::interop
