// A few stateless random numbers, as a sampler draws at each step. They are runtime/kernels/random/Philox.h
// and Distributions.cpp over again, for sizes at which calling a kernel costs more than the numbers do.
#include "Arithmetic.h"
#include "Recipes.h"
#include "tensorspool/Native/VectorMath.h"
#include "tensorspool/runtime/Draws.h"

#include <numbers>

namespace tensorspool::native {

namespace {

constexpr int64_t kMostWords = 32;
constexpr int kCostOfBlock = 150;

/// Three 64-bit integers.
struct Generator {
  Ir key, counterLow, counterHigh;
};

Ir joined(Code& code, Ir low, Ir high) {
  return code.CreateOr(code.CreateZExt(low, code.getInt64Ty()),
                       code.CreateShl(code.CreateZExt(high, code.getInt64Ty()), 32));
}

Ir vectorOf(Code& code, llvm::ArrayRef<Ir> scalars) {
  Ir vector = code.spread(scalars[0], scalars.size());
  for (size_t lane = 1; lane < scalars.size(); ++lane)
    vector = code.CreateInsertElement(vector, scalars[lane], lane);
  return vector;
}

/// The words of the generator's next blocks. Each block has a lane, with a word in the low half of 64 bits.
llvm::SmallVector<Ir> wordsOf(Code& code, const Generator& generator, int blocks) {
  llvm::Type* type = code.typeOf(DType::UInt64, blocks);
  Ir offsets = code.ramp(code.getInt64Ty(), blocks);
  Ir low = code.CreateAdd(code.spread(generator.counterLow, blocks), offsets);
  Ir high = code.CreateAdd(code.spread(generator.counterHigh, blocks),
                           code.CreateZExt(code.CreateICmpULT(low, offsets), type));
  Ir x[4] = {low, code.CreateLShr(low, 32), high, code.CreateLShr(high, 32)};
  Ir keys[2] = {code.spread(generator.key, blocks), code.spread(code.CreateLShr(generator.key, 32), blocks)};
  auto times = [&](Ir word, uint64_t factor) {
    return code.CreateMul(code.CreateAnd(word, 0xffffffff), llvm::ConstantInt::get(type, factor));
  };
  for (uint64_t round = 0; round < 10; ++round) {
    auto mixed = [&](Ir product, Ir word, Ir key, uint64_t keyStep) {
      key = code.CreateAdd(key, llvm::ConstantInt::get(type, round * keyStep & 0xffffffff));
      return code.CreateXor(code.CreateLShr(product, 32), code.CreateXor(word, key));
    };
    Ir first = times(x[0], 0xD2511F53), second = times(x[2], 0xCD9E8D57);
    x[0] = mixed(second, std::exchange(x[1], second), keys[0], 0x9E3779B9);
    x[2] = mixed(first, std::exchange(x[3], first), keys[1], 0xBB67AE85);
  }
  llvm::SmallVector<Ir> words;
  for (int block = 0; block < blocks; ++block)
    for (Ir word : x)
      words.push_back(code.CreateTrunc(code.lanesAt(word, block, 1), code.getInt32Ty()));
  return words;
}

std::optional<Generator> fromSeed(Emitter& emitter, int operand) {
  Code& code = emitter.code;
  if (emitter.in(operand).shape() != runtime::Shape{2})
    return std::nullopt;
  Dims seed = *emitter.integersIn(operand);
  llvm::SmallVector<Ir> words = wordsOf(code, {code.index(0x02461e293ec8f720), seed[0], seed[1]}, 1);
  return Generator{joined(code, words[0], words[1]), code.index(0), joined(code, words[2], words[3])};
}

std::optional<Generator> fromKey(Emitter& emitter) {
  std::optional<Integers> algorithm = emitter.constantIn(3);
  if (emitter.in(1).shape() != runtime::Shape{1} || emitter.in(2).shape() != runtime::Shape{2} ||
      emitter.in(3).rank() != 0 ||
      (algorithm != Integers{runtime::kPhiloxAlgorithm} &&
       algorithm != Integers{runtime::kAutomaticAlgorithm}))
    return std::nullopt;
  Dims counter = *emitter.integersIn(2);
  return Generator{emitter.integersIn(1)->front(), counter[0], counter[1]};
}

bool keyAndCounter(Emitter& emitter) {
  std::optional<Generator> generator = fromSeed(emitter, 0);
  if (!generator)
    return false;
  auto define = [&](llvm::SmallVector<Ir> values, int result) {
    Dims dims{emitter.code.index(values.size())};
    return emitter.define({.kind = Array::Registers, .dtype = DType::UInt64, .dims = dims, .chunks = values},
                          result);
  };
  return define({generator->key}, 0) && define({generator->counterLow, generator->counterHigh}, 1);
}

/// Random bits as the fraction of a number in [1, 2), less one.
Ir uniformOf(Code& code, DType dtype, Ir bits) {
  llvm::Type* type = code.typeOf(dtype, Code::lanesOf(bits));
  Ir one = llvm::ConstantFP::get(type, 1);
  Ir fraction = code.CreateAnd(bits, (uint64_t{1} << (type->getFPMantissaWidth() - 1)) - 1);
  return code.CreateFSub(
      code.CreateBitCast(code.CreateOr(fraction, code.CreateBitCast(one, bits->getType())), type), one);
}

Ir mulAdd(const Arithmetic& m, Ir x, Ir y, Ir z) {
  return m.code.CreateIntrinsic(llvm::Intrinsic::fmuladd, {x->getType()}, {x, y, z});
}

/// By Horner's rule, from the highest power down.
Ir series(const Arithmetic& m, Ir x, llvm::ArrayRef<float> terms) {
  return llvm::accumulate(terms.drop_front(), m.number(x, terms[0]),
                          [&](Ir sum, float term) { return mulAdd(m, x, sum, m.number(x, term)); });
}

// These two give the bits of BoxMuller.cpp, so that a row draws the same numbers in a lane as in the whole
// batch.

Ir shortLogarithm(const Arithmetic& m, Ir x) {
  Code& code = m.code;
  Ir bits = code.CreateBitCast(x, code.typeOf(DType::Int32, Code::lanesOf(x))), one = m.number(x, 1);
  Ir least = code.CreateBitCast(m.number(x, std::numbers::sqrt2_v<float> / 2), bits->getType());
  Ir twos = code.CreateAShr(code.CreateSub(bits, least), 23);
  Ir mantissa = code.CreateBitCast(code.CreateSub(bits, code.CreateShl(twos, 23)), x->getType());
  Ir z = code.CreateFDiv(code.CreateFSub(mantissa, one), code.CreateFAdd(mantissa, one)),
     square = code.CreateFMul(z, z);
  Ir tail =
      code.CreateFMul(code.CreateFMul(z, square), series(m, square, {2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3}));
  return mulAdd(m, code.CreateSIToFP(twos, x->getType()), m.number(x, std::numbers::ln2_v<float>),
                mulAdd(m, m.number(x, 2), z, tail));
}

std::pair<Ir, Ir> shortSineAndCosine(const Arithmetic& m, Ir angle, Ir turns) {
  Code& code = m.code;
  Ir quarters =
         code.CreateFPToSI(series(m, turns, {4, 0.5}), code.typeOf(DType::Int32, Code::lanesOf(angle))),
     r = angle;
  for (float part : {0x1.921fp0F, 0x1.6a88p-17F, 0x1.0b4612p-34F})
    r = mulAdd(m, code.CreateSIToFP(quarters, r->getType()), m.number(r, -part), r);
  Ir square = code.CreateFMul(r, r);
  Ir sine = mulAdd(m, code.CreateFMul(r, square),
                   series(m, square, {1.F / 362880, -1.F / 5040, 1.F / 120, -1.F / 6}), r);
  Ir cosine = series(m, square, {1.F / 40320, -1.F / 720, 1.F / 24, -1.F / 2, 1});
  auto turned = [&](int more) {
    Ir count = code.CreateAdd(quarters, m.number(quarters, more));
    Ir value = m.select(code.CreateIsNotNull(code.CreateAnd(count, 1)), cosine, sine);
    return m.select(code.CreateIsNotNull(code.CreateAnd(count, 2)), m.negate(value), value);
  };
  return {turned(0), turned(1)};
}

/// The Box-Muller transform, on an even number of samples' bits.
llvm::SmallVector<Ir> normalsOf(Code& code, DType dtype, llvm::ArrayRef<Ir> bits) {
  Arithmetic m{code, dtype};
  llvm::SmallVector<Ir> halves[2];
  for (auto [position, value] : llvm::enumerate(bits))
    halves[position % 2].push_back(value);
  Ir first = uniformOf(code, dtype, vectorOf(code, halves[0])),
     second = uniformOf(code, dtype, vectorOf(code, halves[1]));
  first = m.maximum(first, m.number(first, 1e-7));
  Ir logarithm = dtype == DType::Float32 ? shortLogarithm(m, first) : math::log(code, first);
  Ir radius = m.intrinsic(llvm::Intrinsic::sqrt, code.CreateFMul(logarithm, m.number(first, -2)));
  Ir turns = m.convert(second, DType::Float64);
  Ir angle =
      code.CreateFPCast(code.CreateFMul(turns, m.number(turns, 2 * std::numbers::pi)), first->getType());
  auto [sines, cosines] = dtype == DType::Float32 ? shortSineAndCosine(m, angle, second)
                                                  : std::pair(math::sin(code, angle), math::cos(code, angle));
  sines = code.CreateFMul(sines, radius);
  cosines = code.CreateFMul(cosines, radius);
  llvm::SmallVector<Ir> samples;
  for (size_t pair = 0; pair < halves[0].size(); ++pair)
    samples.append({code.lanesAt(sines, pair, 1), code.lanesAt(cosines, pair, 1)});
  return samples;
}

/// How an op makes its numbers of the generator's words.
struct Sampler {
  int64_t wordsEach() const { return sizeOf(dtype) / 4; }
  /// Normal numbers come in pairs.
  int64_t together() const { return isNormal ? 2 : 1; }

  llvm::SmallVector<Ir> operator()(llvm::ArrayRef<Ir> words) const {
    llvm::SmallVector<Ir> samples;
    // The first word is a double's high half, but an integer's low half.
    int high = isFloating(dtype) ? 0 : 1;
    for (int64_t i = 0; i < std::ssize(words); i += wordsEach())
      samples.push_back(wordsEach() == 1 ? words[i] : joined(code, words[i + 1 - high], words[i + high]));
    if (isNormal)
      return normalsOf(code, dtype, samples);
    for (Ir& bits : samples)
      if (isFloating(dtype))
        bits = uniformOf(code, dtype, bits);
      else if (least)
        bits = code.CreateAdd(least, code.CreateURem(bits, code.CreateSub(limit, least)));
    return samples;
  }

  Code& code;
  DType dtype;
  bool isNormal;
  Ir least = nullptr, limit = nullptr;
};

/// On a GPU, the thread that needs a number works out the block that has it.
Array eachByItself(const Sampler& sampler, const Generator& generator, const Dims& dims, int cost) {
  Array samples = lazy(sampler.dtype, dims, {}, cost, [sampler, generator, dims](const Index& at) {
    Code& code = sampler.code;
    Ir position = at.at[0];
    for (size_t axis = 1; axis < at.at.size(); ++axis)
      position = code.add(code.mul(position, dims[axis]), at.at[axis]);
    Ir word = code.mul(position, code.index(sampler.wordsEach())), blocks = code.CreateLShr(word, 2);
    Ir low = code.CreateAdd(generator.counterLow, blocks);
    Ir high = code.CreateAdd(generator.counterHigh,
                             code.CreateZExt(code.CreateICmpULT(low, blocks), low->getType()));
    llvm::SmallVector<Ir> words = wordsOf(code, {generator.key, low, high}, 1);
    auto keepHalf = [&](llvm::SmallVector<Ir>& values, Ir index) {
      size_t half = values.size() / 2;
      for (size_t each = 0; each < half; ++each)
        values[each] = code.CreateSelect(code.CreateIsNull(code.CreateAnd(index, half)), values[each],
                                         values[half + each]);
      values.truncate(half);
    };
    while (std::ssize(words) > sampler.together() * sampler.wordsEach())
      keepHalf(words, word);
    llvm::SmallVector<Ir> drawn = sampler(words);
    if (drawn.size() > 1)
      keepHalf(drawn, position);
    return drawn[0];
  });
  samples.takesFlat = true;
  return samples;
}

bool sample(Emitter& emitter) {
  Code& code = emitter.code;
  llvm::StringRef name = tfName(emitter.op);
  Sampler sampler{code, dtypeOf(emitter.op->getResult(0)), name.contains("Normal")};
  bool hasRange = name.contains("UniformInt"), hasKey = name.ends_with("V2");
  std::optional<Integers> dims = emitter.constantIn(0);
  if (!dims || emitter.in(0).rank() != 1 || dims->size() > runtime::kMaxRank || sizeOf(sampler.dtype) < 4 ||
      !llvm::all_of(*dims, [](int64_t dim) { return dim > 0; }))
    return false;
  runtime::Shape shape(*dims);
  int64_t size = elementCount(shape);
  bool areFew =
      size > 0 && size <= kMostWords / sampler.wordsEach() && code.fitsRegisters(sampler.dtype, shape);
  int bounds = hasKey ? 4 : 2;
  if ((!areFew && (!code.team || size < 0)) ||
      (hasRange && emitter.in(bounds).rank() + emitter.in(bounds + 1).rank() != 0))
    return false;
  std::optional<Generator> generator = hasKey ? fromKey(emitter) : fromSeed(emitter, 1);
  if (!generator)
    return false;
  if (hasRange) {
    sampler.least = code.scalar(emitter.in(bounds));
    sampler.limit = code.scalar(emitter.in(bounds + 1));
    emitter.check(Arithmetic{code, sampler.dtype}.less(sampler.least, sampler.limit));
  }
  // A tile that picks a few of the numbers must not store them all first.
  bool arePicked = emitter.op->hasOneUse() && is(*emitter.op->user_begin(), Op::GatherV2);
  if (!areFew)
    return emitter.define(
        eachByItself(sampler, *generator, code.dimsOf(shape), arePicked ? 0 : kCostOfBlock));

  int64_t needed = llvm::alignTo(size, sampler.together()) * sampler.wordsEach();
  llvm::SmallVector<Ir> words = wordsOf(code, *generator, llvm::divideCeil(needed, 4));
  Array result{.kind = Array::Registers, .dtype = sampler.dtype, .dims = code.dimsOf(shape)};
  result.chunks = sampler(llvm::ArrayRef(words).take_front(needed));
  result.chunks.truncate(size);
  return emitter.define(result);
}

} // namespace

void addRandomForms(InlineForms& forms) {
  forms["StatelessRandomGetKeyCounter"] = keyAndCounter;
  for (std::string kind : {"Uniform", "UniformInt", "UniformFullInt", "Normal"})
    forms["StatelessRandom" + kind] = forms["StatelessRandom" + kind + "V2"] = sample;
}

} // namespace tensorspool::native
