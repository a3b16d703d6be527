// Random ops. Each is a distribution and one of three sources of its generator.
#include "../../tapes/Run.h"
#include "Distributions.h"
#include "Families.h"
#include "common/Copy.h"
#include "elementwise/Elementwise.h"
#include "variables/VariableInputs.h"

#include <random>

namespace tensorspool::runtime {
namespace {

// A source gives the generator of an op that uses `blocks` of it at most. Its `kInputs` inputs are together,
// from `first` on.

/// The op's own generator, which moves on with each run.
struct FromState {
  struct Position final : Object {
    Philox generator;
  };

  static constexpr int kInputs = 0;
  static Philox generator(KernelCall& call, int first, uint64_t blocks) {
    return drawOnce(call.site(), blocks, [&] { return advance(call, blocks); });
  }
  static Philox advance(KernelCall& call, uint64_t blocks) {
    std::lock_guard lock(call.state().mutex);
    if (!call.state().value) {
      uint64_t seed = call.attribute<int64_t>("seed"), seed2 = call.attribute<int64_t>("seed2");
      if (seed == 0 && seed2 == 0) {
        std::random_device device;
        std::uniform_int_distribution<uint64_t> any;
        seed = any(device);
        seed2 = any(device);
      }
      Ref<Position> start = make<Position>();
      start->generator = {seed, counterOf(0, seed2)};
      call.state().value = std::move(start);
    }
    Philox& generator = static_cast<Position&>(*call.state().value).generator;
    return std::exchange(generator, generator.skipped(blocks));
  }
};

/// A pair of integers, scrambled so that similar seeds give unrelated streams.
struct FromSeed {
  static constexpr int kInputs = 1;
  static Philox generator(KernelCall& call, int first, uint64_t blocks = 0) {
    const Tensor& seed = call.input(first);
    require(seed.rank() == 1 && seed.size() == 2, "seed must have shape [2], not ", seed.shape());
    Philox::Block mixed = Philox{0x02461e293ec8f720, counterOf(seed.integer(0), seed.integer(1))}.next();
    return {uint64_t{mixed[1]} << 32 | mixed[0], counterOf(0, uint64_t{mixed[3]} << 32 | mixed[2])};
  }
};

/// A key, a counter and the number of an algorithm.
struct FromKey {
  static constexpr int kInputs = 3;
  static Philox generator(KernelCall& call, int first, uint64_t blocks) {
    const Tensor &key = call.input(first), &counter = call.input(first + 1);
    int64_t algorithm = scalarIn(call.input(first + 2), "alg");
    require(key.rank() == 1 && key.size() == 1, "key must have shape [1], not ", key.shape());
    require(algorithm == kPhiloxAlgorithm || algorithm == kAutomaticAlgorithm,
            "Unsupported algorithm id: ", algorithm);
    require(counter.rank() == 1 && counter.size() >= 2,
            "counter must be a vector with length at least 2; got shape: ", counter.shape());
    return {static_cast<uint64_t>(key.integer()), counterOf(counter.integer(0), counter.integer(1))};
  }
};

template <class Source>
Philox generatorFor(KernelCall& call, const Tensor& samples) {
  return Source::generator(call, 1, samples.size() * kBlocksPerSample);
}

template <class Source, void (*Fill)(Tensor&, Philox)>
void sample(KernelCall& call) {
  Tensor& samples = call.output(0, shapeIn(call.input(0)));
  Fill(samples, generatorFor<Source>(call, samples));
}

template <class Source>
void sampleIntegers(KernelCall& call) {
  Tensor& samples = call.output(0, shapeIn(call.input(0)));
  int64_t low = scalarIn(call.input(1 + Source::kInputs), "minval");
  int64_t high = scalarIn(call.input(2 + Source::kInputs), "maxval");
  requireType(call.input(1 + Source::kInputs), samples.dtype(), "minval");
  requireType(call.input(2 + Source::kInputs), samples.dtype(), "maxval");
  require(low < high || samples.size() == 0, "Need minval < maxval, got ", low, " >= ", high);
  fillIntegers(samples, generatorFor<Source>(call, samples), low, high);
}

/// The shape that a stateless op is given already ends in that of its parameters.
template <class Source, void (*Fill)(Tensor&, Philox, const Tensor&)>
void sampleWithParameters(KernelCall& call) {
  const Tensor& parameters = call.input(1 + Source::kInputs);
  Shape shape = shapeIn(call.input(0));
  if (std::is_same_v<Source, FromState>)
    shape.append(parameters.shape());
  require(shape.rank() >= parameters.rank() &&
              shape.from(shape.rank() - parameters.rank()) == parameters.shape(),
          "Shape passed in must end with broadcasted shape.");
  Tensor& samples = call.output(0, shape);
  Fill(samples, generatorFor<Source>(call, samples), parameters);
}

template <class Source>
void multinomial(KernelCall& call) {
  const Tensor& logits = call.input(0);
  requireRank(logits, 2, "logits");
  int64_t count = scalarIn(call.input(1), "num_samples");
  require(count >= 0, "num_samples should be nonnegative, got ", count);
  require(logits.dim(1) > 0, "num_classes should be positive, got ", logits.dim(1));
  Tensor& samples = call.output(0, {logits.dim(0), count});
  uint64_t words = logits.dim(0) * ((count + 3) / 4 * 4) * 2;
  fillCategorical(samples, Source::generator(call, 2, words * kBlocksPerSample), logits);
}

template <class Source>
void shuffle(KernelCall& call) {
  const Tensor& rows = call.input(0);
  bool hasOneOrder = rows.size() <= 1 || rows.dim(0) <= 1;
  Philox generator = Source::generator(call, 1, hasOneOrder ? 0 : (rows.dim(0) + 2) / 4);
  call.setOutput(0, hasOneOrder ? call.take(0) : shuffled(rows, generator));
}

void algorithm(KernelCall& call) {
  call.setOutput(call.outputCount() - 1, integerScalar(DType::Int32, kPhiloxAlgorithm));
}

void giveKeyAndCounter(KernelCall& call, Philox generator) {
  *call.setOutput(0, Tensor(DType::UInt64, {1})).data<uint64_t>() = generator.key;
  auto* counter = call.setOutput(1, Tensor(DType::UInt64, {2})).data<uint64_t>();
  counter[0] = generator.counter;
  counter[1] = generator.counter >> 64;
}

void keyAndCounter(KernelCall& call) {
  giveKeyAndCounter(call, FromSeed::generator(call, 0));
  if (call.outputCount() > 2)
    algorithm(call);
}

/// Moves on the state of a tf.random.Generator, and returns it as it was.
Philox advance(const Tensor& handle, uint64_t samples) {
  if (Tensor before = drawnOnHost(handle, samples); before.hasValue())
    return generatorIn(before.data<uint64_t>());
  const Tensor& state = valueOfVariable(handle, DType::Int64);
  require(state.rank() == 1 && state.size() >= 3,
          "For the Philox algorithm, the state must be a vector of at least 3 elements; got shape ",
          state.shape());
  auto* words = valueToUpdate(handle, DType::Int64, state.shape()).data<uint64_t>();
  Philox before = generatorIn(words);
  skipSamples(words, samples);
  return before;
}

Philox advanceVariable(KernelCall& call, uint64_t samples) {
  int64_t algorithm = scalarIn(call.input(1), "alg");
  require(algorithm == kPhiloxAlgorithm || algorithm == kAutomaticAlgorithm,
          "Unsupported algorithm id: ", algorithm);
  return advance(call.input(0), samples);
}

Tensor stateOf(Philox generator) {
  int64_t words[] = {static_cast<int64_t>(generator.counter), static_cast<int64_t>(generator.counter >> 64),
                     static_cast<int64_t>(generator.key)};
  return integerVector(DType::Int64, words);
}

void skip(KernelCall& call) {
  if (scalarIn(call.input(1), "alg") == kThreeFryAlgorithm)
    fail(Code::Unimplemented, "Non-XLA devices don't support the ThreeFry algorithm.");
  Philox before = advanceVariable(call, scalarIn(call.input(2), "delta"));
  if (call.outputCount() > 0)
    call.setOutput(0, stateOf(before));
}

/// Samples that a loop has taken in advance, from an op's own generator or from a variable.
struct Reservation final : Object {
  Reservation(Philox first, uint64_t samples, SiteState* site, Tensor handle)
      : first(first), samples(samples), site(site), handle(std::move(handle)) {}

  Philox first;
  uint64_t samples;
  SiteState* site;
  Tensor handle;
  bool isReturned = false;
};

void give(KernelCall& call, Ref<Reservation> reservation) {
  giveKeyAndCounter(call, reservation->first);
  call.setOutput(2, Tensor::ofObject(DType::Variant, std::move(reservation)));
}

void reserveDraws(KernelCall& call) {
  uint64_t samples = call.input(0).integer();
  give(call, make<Reservation>(FromState::generator(call, 0, samples * kBlocksPerSample), samples,
                               &call.state(), Tensor()));
}

void reserveFromVariable(KernelCall& call) {
  uint64_t samples = call.input(1).integer();
  give(call, make<Reservation>(advance(call.input(0), samples), samples, nullptr, call.input(0)));
}

void returnDraws(KernelCall& call) {
  auto& held = static_cast<Reservation&>(*firstObjectIn(call.input(0)));
  uint64_t used = call.input(1).integer();
  if (std::exchange(held.isReturned, true))
    return;
  Philox next = held.first.skipped(used * kBlocksPerSample);
  if (held.site) {
    std::lock_guard lock(held.site->mutex);
    Philox& generator = static_cast<FromState::Position&>(*held.site->value).generator;
    if (generator.counter == held.first.skipped(held.samples * kBlocksPerSample).counter)
      generator = next;
  } else if (VariableView* view = viewOf(held.handle)) {
    view->begin();
    view->returnToHost(stateOf(next), held.samples - used);
  } else { // Nobody else sees a call's own variable.
    valueToUpdate(held.handle, DType::Int64, {3}) = stateOf(next);
  }
}

/// The last `Count` inputs, broadcast to one shape, which that of the samples must end in.
template <size_t Count>
std::array<Tensor, Count> broadcastParameters(const KernelCall& call, const Shape& samples) {
  int first = call.inputCount() - static_cast<int>(Count);
  Shape shape;
  for (int index = first; index < call.inputCount(); ++index) {
    std::optional<Shape> common = commonShape(shape, call.input(index).shape());
    require(common.has_value(), "The parameters must have compatible batch dimensions: ", shape, " vs. ",
            call.input(index).shape());
    shape = *common;
  }
  require(samples.rank() >= shape.rank() && samples.from(samples.rank() - shape.rank()) == shape,
          "Shape passed in must end with broadcasted shape.");
  std::array<Tensor, Count> parameters;
  for (Tensor& parameter : parameters) {
    const Tensor& given = call.input(first++);
    parameter =
        given.shape() == shape ? given : selected(given, shape, *broadcastStrides(given.shape(), shape));
  }
  return parameters;
}

void statelessBinomial(KernelCall& call) {
  Tensor& samples = call.output(0, shapeIn(call.input(0)));
  auto [counts, chances] = broadcastParameters<2>(call, samples.shape());
  fillBinomial(samples, FromSeed::generator(call, 1), counts, chances);
}

void statefulBinomial(KernelCall& call) {
  Tensor& samples = call.output(0, shapeIn(call.input(2)));
  auto [counts, chances] = broadcastParameters<2>(call, samples.shape());
  uint64_t each = sizeOfAxes(samples.shape(), 0, samples.rank() - counts.rank());
  fillBinomial(samples, advanceVariable(call, counts.size() * 50 * (each + 3)), counts, chances);
}

void statelessBoundedNormal(KernelCall& call) {
  Tensor& samples = call.output(0, shapeIn(call.input(0)));
  fillBoundedNormal(samples, FromSeed::generator(call, 1), broadcastParameters<4>(call, samples.shape()));
}

void statefulBoundedNormal(KernelCall& call) {
  constexpr int64_t kSharedRun = 100;
  Tensor& samples = call.output(0, shapeIn(call.input(0)));
  require(samples.rank() > 0, "Shape tensor must not be empty");
  BoundedNormals parameters{call.input(1), call.input(2), call.input(3), call.input(4)};
  for (const Tensor& parameter : parameters)
    require(
        parameter.rank() <= 1 && (parameter.size() == 1 || parameter.size() == samples.dim(0)),
        "Each parameter should be a scalar, or have length 1 or shape[0], got shape: ", parameter.shape());
  bool shared = parameters[0].size() == 1 && parameters[1].size() == 1 && parameters[2].rank() == 0 &&
                parameters[3].rank() == 0;
  int64_t length = shared ? kSharedRun : sizeFromAxis(samples.shape(), 1);
  int64_t runs = shared ? (samples.size() + length - 1) / length : samples.dim(0);
  fillBoundedNormalRuns(samples, FromState::generator(call, 1, runs * kMostProposals / 2 * (length + 3)),
                        parameters, length);
}

bool samplesFloats(const Attributes& attributes) {
  return contains(kFloats, attributes.getOr("dtype", DType::Float32));
}

} // namespace

KernelTable randomKernels() {
  static constexpr Kernel kTable[] = {
      {"RandomUniform", sample<FromState, fillUniform>},
      {"StatelessRandomUniform", sample<FromSeed, fillUniform>},
      {"StatelessRandomUniformV2", sample<FromKey, fillUniform>},
      {"RandomUniformInt", sampleIntegers<FromState>},
      {"StatelessRandomUniformInt", sampleIntegers<FromSeed>},
      {"StatelessRandomUniformIntV2", sampleIntegers<FromKey>},
      {"StatelessRandomUniformFullInt", sample<FromSeed, fillBits>},
      {"StatelessRandomUniformFullIntV2", sample<FromKey, fillBits>},
      {"RandomStandardNormal", sample<FromState, fillNormal>},
      {"StatelessRandomNormal", sample<FromSeed, fillNormal>},
      {"StatelessRandomNormalV2", sample<FromKey, fillNormal>},
      {"TruncatedNormal", sample<FromState, fillTruncatedNormal>},
      {"StatelessTruncatedNormal", sample<FromSeed, fillTruncatedNormal>},
      {"StatelessTruncatedNormalV2", sample<FromKey, fillTruncatedNormal>},
      {"RandomGamma", sampleWithParameters<FromState, fillGamma>},
      {"StatelessRandomGammaV2", sampleWithParameters<FromSeed, fillGamma>},
      {"StatelessRandomGammaV3", sampleWithParameters<FromKey, fillGamma>},
      {"RandomPoissonV2", sampleWithParameters<FromState, fillPoisson>},
      {"StatelessRandomPoisson", sampleWithParameters<FromSeed, fillPoisson>},
      {"StatelessRandomBinomial", statelessBinomial},
      {"StatefulRandomBinomial", onVariable<statefulBinomial>},
      {"ParameterizedTruncatedNormal", statefulBoundedNormal, samplesFloats},
      {"StatelessParameterizedTruncatedNormal", statelessBoundedNormal, samplesFloats},
      {"Multinomial", multinomial<FromState>},
      {"StatelessMultinomial", multinomial<FromSeed>},
      {"RandomShuffle", shuffle<FromState>},
      {"StatelessShuffle", shuffle<FromKey>},
      {"StatelessRandomGetAlg", algorithm},
      {"StatelessRandomGetKeyCounter", keyAndCounter},
      {"StatelessRandomGetKeyCounterAlg", keyAndCounter},
      {"_ReserveDraws", reserveDraws},
      {"_ReserveFromVariable", onVariable<reserveFromVariable>},
      {"_ReturnDraws", returnDraws},
      {"RngSkip", onVariable<skip>},
      {"RngReadAndSkip", onVariable<skip>},
  };
  return kTable;
}

} // namespace tensorspool::runtime
