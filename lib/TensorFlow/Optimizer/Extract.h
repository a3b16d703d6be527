// A part as a program of its own.
#pragma once

#include "Job.h"

#include <protozero/pbf_writer.hpp>

namespace tensorspool::optimizer {

/// Writes a NodeDef. Each attribute is a serialized AttrValue.
struct NodeWriter {
  std::string name, op;
  std::vector<std::string> inputs;
  std::map<std::string, std::string, std::less<>> attributes;
  std::string_view device;

  NodeWriter& text(const char* attribute, std::string_view value);
  NodeWriter& type(const char* attribute, runtime::DType dtype);
  NodeWriter& types(const char* attribute, llvm::ArrayRef<runtime::DType> dtypes);
  std::string bytes() const;
};

/// Equal parts of two traces give equal bytes, whatever order TensorFlow has put their nodes in.
class Extract {
public:
  Extract(const Job& job, const Part& part);

  /// `elementsOf` says what a list that is fed holds.
  PartSource source(llvm::function_ref<std::vector<runtime::TensorType>(Port)> elementsOf) const;
  /// The type of the variable that a handle from outside stands for, if it is one.
  std::optional<runtime::TensorType> variableAt(Port handle) const;

  std::vector<Port> feeds, results;
  std::vector<int> awaited; ///< Nodes outside that must run first.

private:
  void findOrder(const Part& part);
  bool isInlined(int node) const;
  runtime::Shape shapeOf(Port port) const;
  NodeWriter copyOf(int node) const;

  const Job& job_;
  const Dataflow::Conditions* scope_;
  llvm::DenseSet<int> members_;
  std::vector<int> order_; ///< With the constants that are copied in.
  std::vector<int> targets_;
  llvm::DenseMap<int, std::string> names_;
  std::map<Port, int> feedNumbers_;
};

/// How a NodeDef names an input.
std::string inputName(llvm::StringRef node, int index);

} // namespace tensorspool::optimizer
