// From LLVM IR to instructions, and into this process.
#pragma once

#include "tensorspool/runtime/Program.h"

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

namespace tensorspool::native {

class Machine {
public:
  /// LLVM's names. With neither it is this machine, and with a target alone it is any CPU of that kind.
  /// Throws runtime::Error for an unknown one.
  Machine(const std::string& cpu, const std::string& target);

  int vectorBytes() const;
  int vectorRegisters() const;
  /// Those of runtime::usableCpuFeatures() that the code is built with.
  std::vector<std::string> features() const;
  /// Differs between machines that get different instructions.
  std::string description() const;

  void prepare(llvm::Module& module) const;
  void optimize(llvm::Module& module);
  /// A relocatable object.
  std::string assemble(llvm::Module& module);

private:
  std::unique_ptr<llvm::TargetMachine> target_;
};

struct LoadedCode {
  std::shared_ptr<void> keepAlive;
  runtime::Program::Entry entry;
};

/// Links an object with the runtime in this process.
LoadedCode load(llvm::StringRef object, llvm::StringRef symbol);

} // namespace tensorspool::native
