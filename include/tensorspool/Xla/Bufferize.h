// Rewrites a program into one that XLA compiles as it stands: every shape is static, nothing is stateful, and
// every failure is a number in its first result.
//
// What cannot be known before a run is guessed, and the program checks the guess. A *bound* is a guess at how
// large a list or a dimension gets. A *pin* is a guess at the exact value of a size, for an op that has no
// rule for padded tensors. The caller learns from a failed guess, rewrites, and runs again.
#pragma once

#include "tensorspool/runtime/Program.h"

#include <functional>
#include <map>
#include <mlir/IR/BuiltinOps.h>

namespace tensorspool::xla {

inline constexpr int64_t kLargestBuffer = int64_t{2} << 30;

/// An op of the prepared program, and which of its questions.
using Site = std::pair<int, int>;

struct Guesses {
  std::map<Site, int64_t> bounds;
  /// In the order learnt. Each may depend on those before it.
  std::vector<std::pair<Site, int64_t>> pins;
  /// The first guess at the capacity of a list, in place of our own.
  std::optional<int64_t> capacity;
  bool operator==(const Guesses&) const = default;
};

/// The first number of a run's header. It is 0, or tells of the first failure, and is then negative if a
/// guess was at fault. `decode_status` of _exported.py reads it too.
struct Status {
  /// The word for a reported number of 0. Another is added to it, and stays out of the check's half.
  static int64_t wordFor(int64_t check) { return ((check + 1) << 32) - int64_t{INT32_MIN}; }
  int64_t check() const { return (std::abs(word) >> 32) - 1; }
  int64_t reported() const { return std::abs(word) - wordFor(check()); }
  int64_t word;
};

/// A way in which a run can fail.
struct Check {
  enum Kind { Error, Refusal, Bound, Pin } kind = Error;
  runtime::Code code = runtime::Code::InvalidArgument;
  std::string message; ///< `{}` stands for the number that the run reports.
  runtime::Origin origin;
  Site site;
  runtime::Error error(Status status) const;
};

/// A guess that a run reports on, whether or not it is the first to fail.
struct Question {
  Check::Kind kind;
  Site site;
  std::optional<int64_t> guess;
};
/// Added to the number that a pin meets, so that 0 can say that the run met none.
inline constexpr int64_t kPinOffset = int64_t{1} << 32;

/// An argument of the original program, as one call gives it.
struct Argument {
  enum Kind {
    Tensor,
    Variable,
    Alias,   ///< The same variable as an earlier argument.
    List,    ///< Of tensors.
    Sealed,  ///< A sealed result of another program.
    Foreign, ///< Anything else. An op that uses it is refused.
  } kind = Tensor;
  /// Static. For a list, that of its rows; unranked where no slot is set.
  runtime::TensorType type;
  /// Of a list: its declared element shape, and whether all its slots are set and of the rows' shape.
  runtime::Shape declared = runtime::Shape::unranked();
  bool dense = true;
  /// Of a list, its `max_num_elements`; of an alias, the earlier argument.
  int64_t number = -1;
  /// Of a sealed value. A padded tensor has two numbers for each axis: which of the call's sizes is its own,
  /// or -1 if it has no padding, and the least that this size can be.
  std::vector<int64_t> layout;
  auto fields() const { return std::tie(kind, type.dtype, type.shape, declared, dense, number, layout); }
  bool operator==(const Argument& other) const { return fields() == other.fields(); }
};

struct Result {
  /// The last three change a variable, and each can say all that the one before can.
  enum Kind { Tensor, List, Sealed, Handle, Increment, Patch, Variable } kind = Tensor;
  runtime::DType dtype = runtime::DType::Invalid;
  /// How many outputs, and how many numbers of the header, hold it.
  int outputs = 0, numbers = 0;
  /// The argument that a handle is, or that a variable's new value belongs to.
  int argument = -1;
  std::vector<int64_t> layout; ///< Of a sealed value.
  /// Whether its variable is the state of a tf.random.Generator that the program draws from.
  bool isGenerator = false;
  bool changesVariable() const { return kind >= Increment; }
};

/// `@main` of the module takes the arguments. A variable is its value. A padded tensor is followed by those
/// of its int32 sizes that no earlier one has. A list is its int32 length, then, unless it has no set slot,
/// its rows and a table. A sealed value is the outputs that held it. An alias and a foreign value are
/// nothing. If the program `draws`, an int64 vector comes last: a seed, then the position of each stream.
///
/// It returns an int64 header, then the outputs of each result. The header is the status, the results'
/// numbers, an answer to each question, and how far each stream has moved. After a wrong guess the run
/// goes on for a while, only to give the answers: 0, a size that passed a bound, or what a pin met. After an
/// Error, the variables' results hold the updates that came before it, and the other results are nonsense.
///
/// - A tensor is one output. Unless it is static, its numbers are the sizes to cut it to.
/// - A list is its rows and a table, or no output if it has no set slot. Its numbers are its length, its
///   `max_num_elements`, and the rank and dimensions of its declared shape. Row i of a table is 1 if slot i
///   is set, and then its sizes.
/// - A sealed value is any variant, in outputs that only its layout explains.
/// - An increment is a tensor to add to the variable, and perhaps a second one to add after it. Then its
///   number is 0 if the second changes nothing.
/// - A patch is the variable's new value, and where that differs from the old one.
struct Bufferized {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<Check> checks;
  std::vector<Result> results;
  std::vector<Question> questions;
  bool draws = false;
  /// A name for each random op that has a seed of its own, which is the same for any arguments.
  std::vector<std::string> streams;
  const Check& failedCheck(Status status) const { return checks.at(status.check()); }
};

/// Gives the shapes of the results of a GraphDef's one function, for an op that our own analysis lacks.
using ShapeOracle = std::function<std::vector<runtime::Shape>(const std::string& graphDef,
                                                              const std::vector<runtime::Shape>& arguments)>;

struct Signature {
  std::vector<Argument> arguments;
  /// The results that only another program of ours reads, such as the lists that a gradient needs.
  std::vector<bool> sealed;
};

/// A program made ready for any number of rewrites.
class Bufferizer {
public:
  /// Takes a module of the tf dialect. Like bufferize(), throws runtime::Error, with the code Unimplemented
  /// for a program that XLA cannot express.
  Bufferizer(mlir::OwningOpRef<mlir::ModuleOp> module, Signature signature, ShapeOracle oracle = {});
  Bufferized bufferize(const Guesses& guesses) const;
  /// Equal, in any process, for programs that ask the same questions.
  std::string identity() const;

private:
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  Signature signature_;
  ShapeOracle oracle_;
  std::vector<std::string> streams_;
};

/// One call's way from the guesses that it inherits to some that hold.
class Search {
public:
  explicit Search(Guesses guesses) : guesses_(std::move(guesses)) {}
  const Guesses& guesses() const { return guesses_; }
  /// Improves the guesses after a run that failed. Throws the run's error if no guess was at fault.
  void learn(const Bufferized& program, llvm::ArrayRef<int64_t> header);
  /// Forgets what the last run reported after its first failure, which may be nonsense. False if it had none.
  bool retreat();

private:
  Guesses guesses_;
  std::optional<Guesses> certain_;
  std::vector<Site> learnt_;
};

} // namespace tensorspool::xla
