// Random ops. XLA's versions give other numbers than TensorFlow's kernels do for the same seed, so
// these spell out the kernels' generator, Philox-4x32-10, and their ways of turning its words into numbers.
#include "Step.h"
#include "tensorspool/runtime/Draws.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <numbers>

using namespace mlir;

namespace tensorspool::xla {
namespace {

class Philox {
public:
  /// Tensors of uint64 that each hold 32 bits.
  using Words = std::array<Value, 4>;

  explicit Philox(Builder& b) : b(b), wide_(b.getIntegerType(64, /*isSigned=*/false)) {}

  /// The key and the counter for a seed of two integers.
  std::pair<Value, Value> scramble(Value seed) {
    seed = widen(seed);
    Words mixed = block(number(0x02461e293ec8f720), part(seed, 0), part(seed, 1));
    return {b.reshape(joined(mixed[0], mixed[1]), {1}),
            b.shaped("Pack", {2}, wide_, {number(0), joined(mixed[2], mixed[3])})};
  }

  /// At least `count` groups of `width` consecutive words, as a vector for each place in a group.
  SmallVector<Value> stream(Value key, Value counter, int64_t count, int width) {
    int64_t blocks = std::max<int64_t>(llvm::divideCeil(count * width, 4), 1);
    Value start = part(counter, 0),
          low = apply("AddV2", start, b.convert(b.valueOf(b.iota(blocks), {blocks}), wide_));
    Value carry = b.convert(b.elementwise("Less", b.getI1Type(), {low, start}), wide_);
    Words words = block(part(key, 0), low, apply("AddV2", part(counter, 1), carry));
    SmallVector<Value> places;
    for (int place = 0; place < width; ++place) {
      SmallVector<Value> columns;
      for (int word = place; word < 4; word += width)
        columns.push_back(words[word]);
      places.push_back(interleave(columns));
    }
    return places;
  }

  Value interleave(ArrayRef<Value> vectors) {
    return b.reshape(b.columns(vectors), {dimsOf(vectors[0])[0] * std::ssize(vectors)});
  }

  /// In [0, 1), from the low bits of one word, or of two for a double.
  Value uniform(ArrayRef<Value> words, FloatType type) {
    int bits = type.getFPMantissaWidth() - 1;
    Value mantissa = apply("BitwiseAnd", words.size() == 2 ? joined(words[1], words[0]) : words[0],
                           number((uint64_t{1} << bits) - 1));
    return apply("Mul", b.convert(b.convert(mantissa, bits > 31 ? b.getI64Type() : b.getI32Type()), type),
                 b.number(std::ldexp(1.0, -bits), type));
  }

  /// Box and Muller's transform, which makes two numbers of two.
  Value normal(ArrayRef<Value> words, FloatType type) {
    size_t half = words.size() / 2;
    Value radius = apply("Maximum", uniform(words.take_front(half), type), b.number(1e-7, type));
    radius = b.apply("Sqrt", apply("Mul", b.apply("Log", radius), b.number(-2, type)));
    Value angle = apply("Mul", uniform(words.drop_front(half), type), b.number(2 * std::numbers::pi, type));
    return interleave(
        {apply("Mul", b.apply("Sin", angle), radius), apply("Mul", b.apply("Cos", angle), radius)});
  }

  Value apply(StringRef name, Value x, Value y) { return b.apply(name, {x, y}); }
  Value joined(Value low, Value high) {
    return apply("BitwiseOr", low, apply("LeftShift", high, number(32)));
  }
  Value widen(Value integer) { return b.convert(b.convert(integer, b.getI64Type()), wide_); }

private:
  Value number(uint64_t bits) {
    return b.constant(DenseElementsAttr::get(RankedTensorType::get({}, wide_), bits));
  }
  Value part(Value vector, int index) { return b.element(vector, b.vector({index})); }
  Value lowHalf(Value x) { return apply("BitwiseAnd", x, number(UINT32_MAX)); }
  Value highHalf(Value x) { return apply("RightShift", x, number(32)); }

  Words block(Value key, Value low, Value high) {
    Words words{lowHalf(low), highHalf(low), lowHalf(high), highHalf(high)};
    for (uint64_t round = 0; round < 10; ++round) {
      Value first = apply("Mul", words[0], number(0xD2511F53)),
            second = apply("Mul", words[2], number(0xCD9E8D57));
      auto mix = [&](Value product, Value word, Value half, uint64_t step) {
        return apply("BitwiseXor", apply("BitwiseXor", highHalf(product), word),
                     lowHalf(apply("AddV2", half, number(round * step))));
      };
      words = {mix(second, words[1], key, 0x9E3779B9), lowHalf(second),
               mix(first, words[3], highHalf(key), 0xBB67AE85), lowHalf(first)};
    }
    return words;
  }

  Builder& b;
  Type wide_;
};

Value seedIn(Step& at, size_t operand) {
  Item seed = at.pinShape(at.in(operand));
  at.check(seed.bounds == Dims{2}, "seed must have shape [2]");
  return seed.data;
}

Outcome keyAndCounter(Step& at) {
  auto [key, counter] = Philox(at.b).scramble(seedIn(at, 0));
  Items results{Item::tensor(key), Item::tensor(counter),
                Item::tensor(at.b.scalar(runtime::kPhiloxAlgorithm))};
  results.resize(at.op->getNumResults());
  return results;
}

Value integers(Step& at, Philox& philox, ArrayRef<Value> words) {
  Value bits = words.size() == 2 ? philox.joined(words[0], words[1]) : words[0];
  if (tfName(at.op).contains("FullInt"))
    return bits;
  Value least = at.in(at.operands.size() - 2).data, most = at.in(at.operands.size() - 1).data;
  Value range = philox.apply("Sub", philox.widen(most), philox.widen(least));
  return philox.apply("AddV2", philox.widen(least), philox.apply("FloorMod", bits, range));
}

Dims shapeToDraw(Step& at) {
  Dims dims = at.pinned(0);
  at.check(llvm::all_of(dims, [](int64_t dim) { return dim >= 0; }), "A dimension is negative");
  if (tfName(at.op).contains("UniformInt") && !llvm::is_contained(dims, 0))
    at.check(at.b.test("Less", {at.in(at.operands.size() - 2).data, at.in(at.operands.size() - 1).data}),
             "Need minval < maxval");
  return dims;
}

Outcome sample(Step& at, Value key, Value counter, ArrayRef<int64_t> dims) {
  Builder& b = at.b;
  Philox philox(b);
  StringRef name = tfName(at.op);
  Type dtype = at.resultType();
  int64_t count = typeOf(b.blank(dims, dtype)).getNumElements();
  int width = dtype.getIntOrFloatBitWidth() == 64 ? 2 : 1;
  Value numbers;
  if (name.contains("Normal"))
    numbers = philox.normal(philox.stream(key, counter, (count + 1) / 2, 2 * width),
                            width == 2 ? b.getF64Type() : b.getF32Type());
  else if (auto real = dyn_cast<FloatType>(dtype))
    numbers = philox.uniform(philox.stream(key, counter, count, width), real);
  else
    numbers = integers(at, philox, philox.stream(key, counter, count, width));
  return give(Item::tensor(b.reshape(b.convert(b.fit(numbers, 0, count), dtype), dims)));
}

Outcome draw(Step& at) {
  Builder& b = at.b;
  Philox philox(b);
  StringRef name = tfName(at.op);
  Value key, counter;
  if (!name.ends_with("V2")) {
    std::tie(key, counter) = philox.scramble(seedIn(at, 1));
  } else if (int64_t algorithm = at.pin(at.scalar(3)); algorithm == runtime::kThreeFryAlgorithm) {
    return {}; // Only XLA has this generator.
  } else {
    at.check(algorithm == runtime::kPhiloxAlgorithm || algorithm == runtime::kAutomaticAlgorithm,
             "Unsupported algorithm id: {}", algorithm);
    key = at.pinShape(at.in(1)).data, counter = at.pinShape(at.in(2)).data;
    at.check(dimsOf(key) == Dims{1} && at.in(2).rank() == 1 && dimsOf(counter)[0] >= 2,
             "The key must have shape [1], and the counter shape [2]");
  }
  return sample(at, key, counter, shapeToDraw(at));
}

/// A part of the program's last argument.
Value seedAt(Step& at, int64_t index) {
  Rewrite& rewrite = at.rewrite;
  if (!rewrite.seeds)
    rewrite.seeds = at.op->getParentOfType<func::FuncOp>().front().addArgument(
        RankedTensorType::get({static_cast<int64_t>(rewrite.streamCount) + 1}, at.b.getI64Type()),
        at.b.getLoc());
  return at.b.element(rewrite.seeds, at.b.vector({index}));
}

/// Adds to a counter, and gives what it was.
Value advance(Step& at, const Twine& name, int64_t amount) {
  Value before = at.counter(name);
  at.setCounter(name, at.b.add(before, at.b.wide(amount)));
  return before;
}

/// The key and the counter from which TensorFlow's kernel would draw so many numbers. Nothing for an op
/// without a seed of its own.
std::optional<std::pair<Value, Value>> placeInStream(Step& at, int64_t count) {
  Builder& b = at.b;
  Philox philox(b);
  int64_t stream = intAttribute(at.op, "_stream", -1);
  if (stream < 0)
    return std::nullopt;
  Value position = b.add(seedAt(at, stream + 1),
                         advance(at, "stream " + Twine(stream), count * runtime::kBlocksPerSample));
  return std::pair(
      philox.widen(b.reshape(b.wide(intAttribute(at.op, "seed")), {1})),
      philox.widen(b.shaped("Pack", {2}, b.getI64Type(), {position, b.wide(intAttribute(at.op, "seed2"))})));
}

/// The seed of a stateless op that stands for this one. It comes from the op's stream, or else from the
/// call's seed, its site, and how often that has drawn. Either way, a rerun draws the same.
Value nextSeed(Step& at, int64_t count) {
  Builder& b = at.b;
  if (auto place = placeInStream(at, count))
    return b.convert(b.fit(Philox(b).stream(place->first, place->second, 2, 1)[0], 0, 2), b.getI32Type());
  Value bits = seedAt(at, 0);
  return b.convert(b.shaped("Pack", {2}, b.getI64Type(),
                            {b.add(b.apply("RightShift", {bits, b.wide(32)}), b.wide(at.site())),
                             b.add(bits, advance(at, "draws " + Twine(at.site()), 1))}),
                   b.getI32Type());
}

Outcome drawWithState(Step& at) {
  Builder& b = at.b;
  StringRef name = tfName(at.op);
  Dims dims = shapeToDraw(at);
  if (auto place = name.starts_with("Random") ? placeInStream(at, llvm::product_of(dims)) : std::nullopt)
    return sample(at, place->first, place->second, dims);
  SmallVector<Value> operands{b.vector(dims), nextSeed(at, llvm::product_of(dims))};
  if (name == "RandomUniformInt")
    operands.append({at.in(1).data, at.in(2).data});
  return give(
      Item::tensor(b.shaped(("Stateless" + (name == "RandomStandardNormal" ? "RandomNormal" : name)).str(),
                            dims, at.resultType(), operands)));
}

Outcome drawClasses(Step& at) {
  Item logits = at.pinShape(at.in(0));
  int64_t samples = at.pin(at.count(at.scalar(1), "num_samples should be nonnegative, got {}"));
  at.check(logits.rank() == 2, "logits should be a matrix");
  return give(Item::tensor(
      at.b.shaped("StatelessMultinomial", {logits.bounds[0], samples}, at.resultType(),
                  {logits.data, at.b.scalar(samples), nextSeed(at, logits.bounds[0] * samples)})));
}

/// Each parameter is one for all, or one for each row.
Outcome drawTruncated(Step& at) {
  Builder& b = at.b;
  Dims dims = shapeToDraw(at);
  at.check(!dims.empty(), "Shape tensor must not be empty");
  SmallVector<Value> parameters;
  for (size_t index = 1; index < at.operands.size(); ++index) {
    Value given = at.flattened(index).data;
    Dims column(dims.size(), 1);
    column[0] = dimsOf(given)[0];
    at.check(at.in(index).rank() <= 1 && (column[0] == 1 || column[0] == dims[0]),
             "Each parameter must have length 1 or shape[0]");
    parameters.push_back(b.broadcast(b.reshape(given, column), dims));
  }
  at.check(b.test("Greater", {parameters[1], b.number(0, at.resultType())}) &&
               b.test("Less", {parameters[2], parameters[3]}),
           "Invalid parameters");
  parameters.insert(parameters.begin(), {b.vector(dims), nextSeed(at, llvm::product_of(dims))});
  return give(
      Item::tensor(b.shaped("StatelessParameterizedTruncatedNormal", dims, at.resultType(), parameters)));
}

/// Sorts the rows by random keys, of which padding gets the least.
Outcome shuffle(Step& at) {
  Builder& b = at.b;
  const Item& rows = at.in(0);
  int64_t count = rows.rank() > 0 ? rows.bounds[0] : 0;
  if (count < 2)
    return give(rows);
  Philox philox(b);
  auto [key, counter] = philox.scramble(nextSeed(at, count));
  SmallVector<Value> words = philox.stream(key, counter, count, 2);
  Value keys = b.fit(b.convert(philox.joined(words[0], words[1]), b.getI64Type()), 0, count);
  keys = b.choose(b.below(rows.numbers[0], count), keys, b.wide(INT64_MIN));
  Operation* sort = b.op("TopKV2", {keys.getType(), RankedTensorType::get({count}, b.getI32Type())},
                         {keys, b.scalar(count)});
  return give(
      Item::tensor(b.take(rows.data, 0, Int(&b, sort->getResult(1), 0, count - 1), {count}), rows.numbers));
}

} // namespace

void addRandomRules(Rules& rules) {
  for (const char* name : {"StatelessRandomUniform", "StatelessRandomUniformInt",
                           "StatelessRandomUniformFullInt", "StatelessRandomNormal"})
    rules[name] = rules[std::string(name) + "V2"] = draw;
  for (const char* name : {"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"})
    rules[name] = drawWithState;
  rules["Multinomial"] = drawClasses;
  rules["ParameterizedTruncatedNormal"] = drawTruncated;
  rules["RandomShuffle"] = shuffle;
  rules["StatelessRandomGetKeyCounter"] = rules["StatelessRandomGetKeyCounterAlg"] = keyAndCounter;
  rules["StatelessRandomGetAlg"] = [](Step& at) {
    return give(Item::tensor(at.b.scalar(runtime::kPhiloxAlgorithm)));
  };
  for (const char* name :
       {"StatelessTruncatedNormal", "StatelessTruncatedNormalV2", "StatelessParameterizedTruncatedNormal",
        "StatelessMultinomial", "StatelessShuffle", "StatelessRandomGammaV2", "StatelessRandomGammaV3",
        "StochasticCastToInt"})
    rules[name] = [](Step&) -> Outcome {
      refuse("XLA would generate other random numbers from its seed than TensorFlow does");
    };
}

} // namespace tensorspool::xla
