#include "Recipes.h"

#include "Arithmetic.h"

namespace tensorspool::native {

namespace {

/// From this cost on, a few scalars are better gathered in a vector.
constexpr int kWorthAVector = 10;

Dims withoutOnes(const Dims& dims) {
  return llvm::filter_to_vector<4>(dims, [](Ir dim) { return known(dim) != 1; });
}

bool isSmall(Emitter& emitter, DType dtype, const Dims& dims) {
  return emitter.code.fitsRegisters(dtype, Array{.dims = dims}.shape());
}

/// Whether the view's elements follow one another in a row-major input.
bool keepsOrder(const Array& input, llvm::ArrayRef<ViewAxis> axes) {
  int expected = input.rank() - 1;
  bool partial = false;
  for (const ViewAxis& axis : llvm::reverse(axes)) {
    if (known(axis.dim) == 1)
      continue;
    while (expected >= 0 && known(input.dims[expected]) == 1)
      --expected;
    if (partial || axis.source < 0 || axis.source != expected || axis.step != 1)
      return false;
    partial = axis.dim != input.dims[expected--];
  }
  return true;
}

Array memoryView(Code& code, const Array& input, llvm::ArrayRef<ViewAxis> axes, const Dims& dims,
                 const Dims& origin) {
  Array result{
      .kind = Array::Memory, .dtype = input.dtype, .dims = dims, .cells = input.cells, .owner = input.owner};
  result.data = code.addressOf(input, {.at = origin});
  if (input.isContiguous() && keepsOrder(input, axes))
    return result;
  Dims strides = code.stridesOf(input);
  for (const ViewAxis& axis : axes)
    result.strides.push_back(axis.source < 0 ? code.index(0)
                                             : code.mul(strides[axis.source], code.index(axis.step)));
  // Rows of a strided array may be contiguous again.
  Dims packed = code.stridesOf({.dims = dims});
  if (llvm::all_of(llvm::seq(dims.size()), [&](size_t axis) {
        return known(dims[axis]) == 1 || result.strides[axis] == packed[axis];
      }))
    result.strides.clear();
  return result;
}

/// A vector of a large transposed matrix lies in as many cache lines as it has lanes. A copy goes square by
/// square, and costs less than that.
bool isLargeTranspose(Code& code, const Array& array) {
  return code.transposedAxis(array) && array.size().value_or(INT64_MAX) >= 4096 &&
         known(array.strides[array.innerAxis()]).value_or(INT64_MAX) >= 16 &&
         llvm::none_of(array.strides, [](Ir stride) { return known(stride) == 0; });
}

} // namespace

llvm::SmallVector<ViewAxis> axesOf(const Array& array) {
  llvm::SmallVector<ViewAxis> axes;
  for (auto [axis, dim] : llvm::enumerate(array.dims))
    axes.push_back({dim, static_cast<int>(axis)});
  return axes;
}

Array lazy(DType dtype, Dims dims, llvm::ArrayRef<Array> inputs, int cost,
           std::function<Ir(const Index&)> recipe) {
  Array array{.kind = Array::Lazy, .dtype = dtype, .dims = std::move(dims), .cost = cost};
  array.recipe = std::make_shared<std::function<Ir(const Index&)>>(std::move(recipe));
  for (const Array& input : inputs) {
    array.cost += input.cost;
    for (Cell cell : input.cells)
      if (!llvm::is_contained(array.cells, cell))
        array.cells.push_back(cell);
  }
  return array;
}

Array filled(DType dtype, Dims dims, Ir scalar) {
  Array array = lazy(dtype, std::move(dims), {}, 0, [scalar](const Index&) { return scalar; });
  array.takesFlat = true;
  return array;
}

Array counting(Code& code, DType dtype, Ir count) {
  Array array = lazy(dtype, {count}, {}, 0, [&code, dtype](const Index& at) {
    Ir offsets = code.ramp(code.typeOf(dtype), at.lanes, at.step);
    if (at.uniform)
      offsets = code.choose(at.uniform, llvm::Constant::getNullValue(offsets->getType()), offsets);
    return code.CreateAdd(code.spread(code.CreateTrunc(at.at[0], code.typeOf(dtype)), at.lanes), offsets);
  });
  array.takesFlat = true;
  return array;
}

Array addressable(Emitter& emitter, const Array& array) {
  if (array.kind != Array::Registers || array.size() == 1)
    return array;
  bool isOneNumber =
      !array.chunks.empty() && llvm::all_equal(array.chunks) && Code::lanesOf(array.chunks[0]) == 1;
  return isOneNumber && emitter.code.team ? filled(array.dtype, array.dims, array.chunks[0])
                                          : emitter.frame.contiguous(array);
}

Array reusable(Emitter& emitter, const Array& array) {
  return array.kind == Array::Lazy && array.cost > 0 ? emitter.frame.copyOf(array)
                                                     : addressable(emitter, array);
}

Array view(Emitter& emitter, const Array& from, llvm::ArrayRef<ViewAxis> axes, Dims origin) {
  Code& code = emitter.code;
  origin.resize(from.rank(), code.index(0));
  Dims dims = llvm::map_to_vector<4>(axes, [](const ViewAxis& axis) { return axis.dim; });
  bool inPlace = isSmall(emitter, from.dtype, dims) && llvm::all_of(origin, known);
  Array input = inPlace ? from : addressable(emitter, from);
  if (input.kind == Array::Memory)
    return memoryView(code, input, axes, dims, origin);
  if (input.kind == Array::Registers && input.size() == 1)
    return filled(input.dtype, dims, input.chunks[0]);
  return lazy(input.dtype, dims, input, 0,
              [&code, input, origin, axes = llvm::to_vector(axes)](const Index& at) {
                Index source = at;
                source.at = origin;
                for (auto [axis, coordinate] : llvm::zip(axes, at.at))
                  if (axis.source >= 0)
                    source.at[axis.source] =
                        code.add(origin[axis.source], code.mul(coordinate, code.index(axis.step)));
                if (!at.isVector() || axes[at.axis].source < 0)
                  return code.element(input, source.scalar());
                source.axis = axes[at.axis].source;
                source.step *= axes[at.axis].step;
                return code.element(input, source);
              });
}

Array sliceOf(Emitter& emitter, const Array& input, int axis, Ir begin, Ir count) {
  llvm::SmallVector<ViewAxis> axes = axesOf(input);
  axes[axis].dim = count;
  Dims origin(axis, emitter.code.index(0));
  origin.push_back(begin);
  return view(emitter, input, axes, origin);
}

Array rowOf(Emitter& emitter, const Array& input, int axis, Ir position) {
  llvm::SmallVector<ViewAxis> axes = axesOf(input);
  axes.erase(axes.begin() + axis);
  Dims origin(axis, emitter.code.index(0));
  origin.push_back(position);
  return view(emitter, input, axes, origin);
}

Array permuted(Emitter& emitter, const Array& input, llvm::ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return input;
  return view(emitter, input, llvm::map_to_vector(order, [&](int64_t axis) {
                return ViewAxis{input.dims[axis], static_cast<int>(axis)};
              }));
}

Array reshaped(Emitter& emitter, const Array& input, const Dims& dims) {
  if (dims == input.dims)
    return input;
  Array result = input;
  if (input.kind == Array::Registers && Array{.dims = dims}.size() == input.size()) {
    result.dims = dims;
    result.constant = {};
    return isSmall(emitter, input.dtype, dims) ? result : emitter.frame.copyOf(result);
  }
  if (!input.isContiguous() && withoutOnes(dims) == withoutOnes(input.dims)) {
    llvm::SmallVector<ViewAxis> axes;
    int source = 0;
    for (Ir dim : dims) {
      while (source < input.rank() && known(input.dims[source]) == 1)
        ++source;
      axes.push_back({dim, known(dim) == 1 ? -1 : source++});
    }
    return view(emitter, input, axes);
  }
  result = emitter.frame.contiguous(input);
  result.dims = dims;
  result.whole = false;
  result.constant = {};
  return result;
}

Array withUnitAxis(Emitter& emitter, const Array& input, int axis) {
  Dims dims = input.dims;
  dims.insert(dims.begin() + axis, emitter.code.index(1));
  return reshaped(emitter, input, dims);
}

Array broadcast(Emitter& emitter, const Array& from, const Dims& dims) {
  Code& code = emitter.code;
  int added = dims.size() - from.dims.size();
  llvm::SmallVector<ViewAxis> axes;
  Dims undecided;
  bool repeats = false;
  for (auto [axis, dim] : llvm::enumerate(dims)) {
    int source = static_cast<int>(axis) - added;
    bool absent = source < 0 || known(from.dims[source]) == 1;
    axes.push_back({dim, absent ? -1 : source});
    repeats |= absent && known(dim) != 1;
    bool unsure = !absent && !known(from.dims[source]) && !Code::same(from.dims[source], dim);
    undecided.push_back(unsure ? code.equal(from.dims[source], code.index(1)) : nullptr);
  }
  bool unsure = llvm::any_of(undecided, [](Ir isOne) { return isOne != nullptr; });
  if (!repeats && !unsure && known(sameDims(code, from.dims, dims)).value_or(0) != 0) {
    Array same = from;
    same.dims = dims;
    return same;
  }
  Array input = repeats && from.kind == Array::Lazy ? reusable(emitter, from) : from;
  if (!unsure)
    return view(emitter, input, axes);
  // Keep the input's own extent along those axes, and pick between element 0 and the coordinate at each read.
  for (auto [axis, isOne] : llvm::zip(axes, undecided))
    axis.dim = isOne ? input.dims[axis.source] : axis.dim;
  input = view(emitter, input, axes);
  return lazy(input.dtype, dims, input, 0, [&code, input, undecided](const Index& at) {
    Index source = at;
    for (auto [coordinate, isOne] : llvm::zip(source.at, undecided))
      coordinate = isOne ? code.choose(isOne, code.index(0), coordinate) : coordinate;
    if (at.isVector() && undecided[at.axis])
      source.uniform = at.uniform ? code.either(at.uniform, undecided[at.axis]) : undecided[at.axis];
    return code.element(input, source);
  });
}

Dims broadcastDims(Emitter& emitter, llvm::ArrayRef<Array> arrays) {
  Code& code = emitter.code;
  Ir one = code.index(1), fits = code.getTrue();
  Dims dims;
  for (const Array& array : arrays) {
    dims.insert(dims.begin(), std::max<int>(array.rank() - dims.size(), 0), one);
    for (auto [dim, other] : llvm::zip(llvm::reverse(dims), llvm::reverse(array.dims))) {
      Ir isOne = code.equal(dim, one), otherIsOne = code.equal(other, one);
      fits = code.both(fits, code.either(code.equal(dim, other), code.either(isOne, otherIsOne)));
      dim = known(other) ? code.choose(otherIsOne, dim, other) : code.choose(isOne, other, dim);
    }
  }
  emitter.check(fits);
  return dims;
}

Ir sameDims(Code& code, llvm::ArrayRef<Ir> a, llvm::ArrayRef<Ir> b) {
  Ir same = code.getInt1(a.size() == b.size());
  for (auto [mine, theirs] : llvm::zip(a, b))
    same = code.both(same, code.equal(mine, theirs));
  return same;
}

Array expecting(Emitter& emitter, Array array, const Dims& dims) {
  emitter.check(sameDims(emitter.code, dims, array.dims));
  array.dims = array.size() ? array.dims : dims;
  return array;
}

Array mapped(Emitter& emitter, DType dtype, const Dims& dims, llvm::ArrayRef<Array> from, int cost,
             Formula formula) {
  Code& code = emitter.code;
  std::vector<Array> inputs;
  for (const Array& given : from) {
    Array input = isLargeTranspose(code, given) ? emitter.frame.copyOf(given) : given;
    Array spread =
        input.size() == 1 ? filled(input.dtype, dims, code.scalar(input)) : broadcast(emitter, input, dims);
    inputs.push_back(isSmall(emitter, dtype, dims) ? spread : addressable(emitter, spread));
  }
  Array result =
      lazy(dtype, dims, inputs, cost, [&code, inputs, formula = std::move(formula)](const Index& at) {
        llvm::SmallVector<Ir, 3> values;
        int lanes = 1;
        for (auto [position, input] : llvm::enumerate(inputs)) {
          bool repeated = position > 0 && input.recipe && input.recipe == inputs[position - 1].recipe;
          values.push_back(repeated ? values.back() : code.element(input, at));
          lanes = std::max(lanes, Code::lanesOf(values.back()));
        }
        for (Ir& value : values)
          value = code.spread(value, lanes);
        return formula(values);
      });
  result.takesFlat = llvm::all_of(inputs, [](const Array& input) { return input.isFlat(); });
  int size = std::min<int64_t>(result.size().value_or(0), INT32_MAX), lanes = code.lanesFor(dtype);
  if (cost < kWorthAVector || size < 2 || !result.takesFlat || !isSmall(emitter, dtype, dims))
    return result;
  Array packed{.kind = Array::Registers, .dtype = dtype, .dims = dims};
  code.forElements({code.index(size)}, 0, lanes, true, [&](Index at) {
    at.flat = true;
    packed.chunks.push_back(code.spread(code.element(result, at), at.lanes));
  });
  return packed;
}

Array converted(Emitter& emitter, const Array& input, DType dtype) {
  if (input.dtype == dtype)
    return input;
  Arithmetic m{emitter.code, input.dtype};
  // Registers hold 16-bit numbers as floats already.
  return mapped(emitter, dtype, input.dims, input, widened(input.dtype) != dtype,
                [m, dtype](llvm::ArrayRef<Ir> x) { return m.convert(x[0], dtype); });
}

Array conjugated(Emitter& emitter, const Array& input) {
  if (!isComplex(input.dtype))
    return input;
  return mapped(
      emitter, input.dtype, input.dims, input, 1,
      [m = Arithmetic{emitter.code, input.dtype}](llvm::ArrayRef<Ir> x) { return m.conjugate(x[0]); });
}

} // namespace tensorspool::native
