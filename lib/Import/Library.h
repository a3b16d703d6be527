#pragma once

#include "tensorspool/Proto/Message.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>

namespace tensorspool::importer {

/// What an op or a library function takes and gives: the parts of an OpDef that import needs.
struct OpSignature {
  /// One tensor, or a run of them.
  struct Argument {
    llvm::StringRef name;
    int64_t dataType = 0;
    llvm::StringRef typeAttribute; ///< Holds a type or a list of types. Empty where `dataType` is given.
    llvm::StringRef countAttribute;
    bool isReference = false;
  };
  struct Attribute {
    llvm::StringRef name;
    llvm::StringRef kind;                    ///< "int", "list(shape)"
    std::optional<std::string> defaultValue; ///< A serialized AttrValue.
  };

  bool takesList(const Argument& argument) const {
    return llvm::any_of(attributes, [&](const Attribute& attribute) {
      return attribute.name == argument.typeAttribute && attribute.kind == "list(type)";
    });
  }

  std::vector<Argument> inputs, outputs;
  std::vector<Attribute> attributes;
  bool stateful = false;
};

/// What a node's op can name: one of TensorFlow's ops, an op of the OpList, or a function of the graph.
class Library {
public:
  Library(proto::Message graphDef, proto::Message opList);

  /// Null for an unknown name.
  const OpSignature* signature(llvm::StringRef op);
  /// A FunctionDef, or null.
  const proto::Message* function(llvm::StringRef name) const;
  /// The function that TensorFlow runs on a CPU when this one is called. Libraries mark several as
  /// implementations of one interface, and those of a sampler draw different numbers.
  llvm::StringRef implementationOf(llvm::StringRef function) const;

private:
  llvm::StringMap<llvm::StringRef> cpuImplementations_; ///< By interface.
  llvm::StringMap<proto::Message> functions_, customOps_;
  llvm::StringMap<OpSignature> signatures_;
};

/// The library's functions that a NodeDef calls, or names in its attributes.
llvm::SmallVector<llvm::StringRef> functionsNamedBy(proto::Message node, const Library& library);

} // namespace tensorspool::importer
