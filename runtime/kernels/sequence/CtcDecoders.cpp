// The likeliest label sequences that frames of logits spell.
#include "Frames.h"

#include <deque>

namespace tensorspool::runtime {
namespace {

using Labels = std::vector<int64_t>;

/// Makes a sparse tensor of one sequence for each example, as path `path` of the `paths` that the op gives.
void setPath(KernelCall& call, int path, int paths, std::span<const Labels> sequences) {
  std::vector<int64_t> indices, values;
  int64_t longest = 0;
  for (int64_t example = 0; example < std::ssize(sequences); ++example) {
    const Labels& labels = sequences[example];
    for (int64_t place = 0; place < std::ssize(labels); ++place)
      indices.insert(indices.end(), {example, place});
    values.insert(values.end(), labels.begin(), labels.end());
    longest = std::max(longest, std::ssize(labels));
  }
  call.setOutput(path, Tensor::ofIntegers(DType::Int64, {std::ssize(values), 2}, indices));
  call.setOutput(paths + path, integerVector(DType::Int64, values));
  call.setOutput(2 * paths + path, integerVector(DType::Int64, Shape{std::ssize(sequences), longest}.dims()));
}

void greedyDecoder(KernelCall& call) {
  const Tensor& logits = call.input(0);
  Frames frames(logits, call.input(1), Code::FailedPrecondition);
  int64_t blank = call.attribute<int64_t>("blank_index");
  require(blank >= -frames.classes && blank < frames.classes, "blank_index expected to be between ",
          -frames.classes, " and ", frames.classes - 1, " but was ", blank);
  blank += blank < 0 ? frames.classes : 0;
  bool merge = call.attribute<bool>("merge_repeated");
  std::vector<Labels> sequences(frames.batch);
  Tensor& costs = call.setOutput(3, Tensor::zeros(logits.dtype(), {frames.batch, 1}));
  dispatch<kFloats>(logits.dtype(), [&]<class T>() {
    parallelFor(frames.batch, 2 * frames.time * frames.classes, [&](int64_t begin, int64_t end) {
      for (int64_t example = begin; example < end; ++example)
        for (int64_t frame = 0, previous = -1; frame < frames.lengths[example]; ++frame) {
          const T* row = logits.data<T>() + frames.offsetOf(frame, example);
          int64_t best = std::max_element(row, row + frames.classes) - row;
          costs.data<T>()[example] -= row[best];
          if (best != blank && !(merge && best == previous))
            sequences[example].push_back(best);
          previous = best;
        }
    });
  });
  setPath(call, 0, 1, sequences);
}

template <class T>
constexpr T kImpossible = -std::numeric_limits<T>::infinity();

/// The correction is in single precision, as in TensorFlow, so that close beams rank alike.
template <class T>
T logOfSum(T a, T b) {
  if (a == kImpossible<T> || b == kImpossible<T>)
    return a == kImpossible<T> ? b : a;
  return (a > b ? a : b) + std::log1p(std::exp(static_cast<float>(a > b ? b - a : a - b)));
}

/// A label sequence, as a node of the tree of those that have been in the beam.
template <class T>
struct Prefix {
  /// Logarithms of the probability of its paths: all, and by what they end in.
  struct Score {
    T total = kImpossible<T>, blank = kImpossible<T>, label = kImpossible<T>;
  };

  bool isInBeam() const { return now.total != kImpossible<T>; }
  /// The score of the paths that `next` may follow as a new label.
  T scoreBefore(int64_t next) const { return next == label ? before.blank : before.total; }

  Prefix* parent = nullptr;
  int64_t label = -1;
  Prefix *firstChild = nullptr, *nextSibling = nullptr;
  Score before, now;
};

/// The best prefixes so far. They move as in TensorFlow's collection, which decides among equal scores: a
/// list until one has to go, and a heap from then on.
template <class T>
class Beam {
public:
  explicit Beam(size_t width) : width_(width) {}

  const std::vector<Prefix<T>*>& items() const { return items_; }
  bool isFull() const { return items_.size() == width_; }
  Prefix<T>& worst() {
    if (!std::exchange(worstIsFirst_, true))
      std::iter_swap(items_.begin(), std::max_element(items_.begin(), items_.end(), isBetter));
    return *items_.front();
  }

  void add(Prefix<T>* prefix) {
    if (isHeap_) {
      if (!isBetter(prefix, items_.front()))
        return;
      std::pop_heap(items_.begin(), items_.end(), isBetter);
      items_.back() = prefix;
      return std::push_heap(items_.begin(), items_.end(), isBetter);
    }
    items_.push_back(prefix);
    if (items_.size() > width_) {
      std::make_heap(items_.begin(), items_.end(), isBetter);
      std::pop_heap(items_.begin(), items_.end(), isBetter);
      items_.pop_back();
      isHeap_ = worstIsFirst_ = true;
    }
  }

  /// Empties the beam.
  std::vector<Prefix<T>*> takeBestFirst() {
    isHeap_ ? std::sort_heap(items_.begin(), items_.end(), isBetter)
            : std::sort(items_.begin(), items_.end(), isBetter);
    isHeap_ = worstIsFirst_ = false;
    return std::exchange(items_, {});
  }

private:
  static bool isBetter(const Prefix<T>* a, const Prefix<T>* b) { return a->now.total > b->now.total; }

  size_t width_;
  std::vector<Prefix<T>*> items_;
  bool isHeap_ = false, worstIsFirst_ = false;
};

/// Prefix beam search. The blank is the last class.
template <class T>
class Search {
public:
  Search(int64_t width, int64_t classes) : beam_(width), children_(classes - 1) {
    beam_.add(&prefixes_.emplace_back(Prefix<T>{.now = {.total = 0, .blank = 0}}));
  }

  void step(const T* logits) {
    auto blank = std::ssize(children_);
    T top = *std::max_element(logits, logits + blank + 1), sum = 0;
    for (int64_t label = 0; label <= blank; ++label)
      sum += std::exp(logits[label] - top);
    T norm = top + std::log(sum);

    std::vector<Prefix<T>*> held = beam_.takeBestFirst();
    for (Prefix<T>* prefix : held)
      prefix->before = prefix->now;
    for (Prefix<T>* prefix : held) {
      auto& now = prefix->now;
      if (prefix->parent) {
        if (prefix->parent->isInBeam())
          now.label = logOfSum(now.label, prefix->parent->scoreBefore(prefix->label));
        now.label += logits[prefix->label] - norm;
      }
      now.blank = prefix->before.total + logits[blank] - norm;
      now.total = logOfSum(now.blank, now.label);
      beam_.add(prefix);
    }
    for (Prefix<T>* prefix : held)
      if (wouldEnter(prefix->before.total))
        extend(*prefix, logits, norm);
  }

  std::vector<Prefix<T>*> best(int64_t count) const {
    require(count <= std::ssize(beam_.items()), "Less leaves in the beam search than requested.");
    Beam<T> chosen(count);
    for (Prefix<T>* prefix : beam_.items())
      chosen.add(prefix);
    return chosen.takeBestFirst();
  }

private:
  bool wouldEnter(T score) {
    return score > kImpossible<T> && (!beam_.isFull() || score > beam_.worst().now.total);
  }

  void extend(Prefix<T>& prefix, const T* logits, T norm) {
    for (Prefix<T>* child = prefix.firstChild; child; child = child->nextSibling)
      children_[child->label] = child;
    for (int64_t label = 0; label < std::ssize(children_); ++label) {
      Prefix<T>* child = std::exchange(children_[label], nullptr);
      if (child && child->isInBeam())
        continue;
      T score = logits[label] - norm + prefix.scoreBefore(label);
      if (!wouldEnter(score)) {
        if (child)
          child->before = child->now = {};
        continue;
      }
      if (!child)
        child = prefix.firstChild = &prefixes_.emplace_back(
            Prefix<T>{.parent = &prefix, .label = label, .nextSibling = prefix.firstChild});
      child->now = {.total = score, .label = score};
      if (beam_.isFull())
        beam_.worst().now = {};
      beam_.add(child);
    }
  }

  Beam<T> beam_;
  std::deque<Prefix<T>> prefixes_;
  std::vector<Prefix<T>*> children_; ///< By label, of the prefix that is being extended.
};

void beamSearchDecoder(KernelCall& call) {
  const Tensor& logits = call.input(0);
  Frames frames(logits, call.input(1), Code::FailedPrecondition);
  int64_t width = call.attribute<int64_t>("beam_width"), paths = call.attribute<int64_t>("top_paths");
  require(paths > 0 && paths <= width, "requested more paths than the beam width.");
  bool merge = call.attribute<bool>("merge_repeated");
  std::vector<Labels> sequences(paths * frames.batch);
  Tensor& scores = call.output(3 * paths, {frames.batch, paths});
  dispatch<kFloats>(logits.dtype(), [&]<class T>() {
    parallelFor(frames.batch, frames.time * std::min<int64_t>(width, 1000) * (100 + 4 * frames.classes),
                [&](int64_t begin, int64_t end) {
                  for (int64_t example = begin; example < end; ++example) {
                    Search<T> search(width, frames.classes);
                    for (int64_t frame = 0; frame < frames.lengths[example]; ++frame)
                      search.step(logits.data<T>() + frames.offsetOf(frame, example));
                    for (int64_t path = 0; const Prefix<T>* prefix : search.best(paths)) {
                      numbers<T>(scores)[example * paths + path] = prefix->now.total;
                      Labels& labels = sequences[path++ * frames.batch + example];
                      for (; prefix->parent; prefix = prefix->parent)
                        if (!merge || labels.empty() || labels.back() != prefix->label)
                          labels.push_back(prefix->label);
                      std::ranges::reverse(labels);
                    }
                  }
                });
  });
  for (int path = 0; path < paths; ++path)
    setPath(call, path, paths, std::span(sequences).subspan(path * frames.batch, frames.batch));
}

} // namespace

KernelTable ctcDecoderKernels() {
  static constexpr Kernel kTable[] = {{"CTCGreedyDecoder", greedyDecoder},
                                      {"CTCBeamSearchDecoder", beamSearchDecoder}};
  return kTable;
}

} // namespace tensorspool::runtime
