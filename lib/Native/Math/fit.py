"""Fits the minimax polynomials of the vector maths, and prints Coefficients.h.

Run `python fit.py > Coefficients.h`, then `./dev format`.
"""

import functools

import mpmath as mp

mp.mp.dps = 50
GRID = 300
HALF_LN2 = mp.log(2) / 2 * 1.001
SQRT2 = mp.sqrt(2)


def minimax(row, low, high):
    """The c with the least largest |target - c . terms| on (low, high), where row(x) = (terms, target)."""
    points = [low + (high - low) * (1 - mp.cospi((i + mp.mpf(0.5)) / GRID)) / 2 for i in range(GRID)]
    rows = [row(x) for x in points]
    size = len(rows[0][0])
    nodes = [int((i + 0.5) * GRID / (size + 1)) for i in range(size + 1)]
    for _ in range(40):
        system = mp.matrix([[*rows[node][0], (-1) ** i] for i, node in enumerate(nodes)])
        *c, _ = mp.lu_solve(system, mp.matrix([rows[node][1] for node in nodes]))
        errors = [target - mp.fdot(c, terms) for terms, target in rows]
        peaks = [0]
        for i, error in enumerate(errors):
            if error * errors[peaks[-1]] < 0:
                peaks.append(i)
            elif abs(error) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        while len(peaks) > size + 1:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if peaks == nodes:
            return c, max(map(abs, errors))
        nodes = peaks
    raise RuntimeError("the exchange did not settle")


def polynomial(target, weight, low, high):
    return lambda size: minimax(
        lambda x: ([weight(x) * x**i for i in range(size)], weight(x) * target(x)), mp.mpf(low), mp.mpf(high)
    )


def in_square(target, weight, high):
    return polynomial(lambda s: target(mp.sqrt(s)), lambda s: weight(mp.sqrt(s)), 0, high**2)


def tanh_ratio(size):
    def row(s):
        ratio = mp.tanh(mp.sqrt(s) / 2) / mp.sqrt(s)
        powers = [s ** (i + 1) for i in range(size // 2)]
        return [*(-power for power in powers), *(power / ratio for power in powers)], 1 - 1 / (2 * ratio)

    return minimax(row, 0, HALF_LN2**2)


def twice_atanh(high):
    def exact(w):
        return 2 * mp.atanh(w / 2)

    return in_square(lambda w: (exact(w) - w) / w**3, lambda w: w**3 / exact(w), high)


def erf_tail(end):
    return polynomial(lambda u: mp.log(mp.erfc(u + 1)), lambda u: mp.erfc(u + 1), 0, end - 1)


def exp_tail(weight):
    return polynomial(lambda r: (mp.expm1(r) - r) / r**2, weight, -HALF_LN2, HALF_LN2)


def relative(function, low, high):
    cached = functools.cache(function)
    return polynomial(cached, lambda x: 1 / cached(x), low, high)


def erfc_scaled(end):
    def target(u):
        x = 3 * (1 + u) / (1 - u)
        return (x + 3) * mp.exp(x * x) * mp.erfc(x)

    return relative(target, -5 / 7, (end - 3) / (end + 3))


def erfinv_ratio(w):
    x = mp.sqrt(-mp.expm1(-w))
    logarithm = -w - mp.log1p(x)  # Of 1 - x.
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - logarithm, mp.sqrt(w) * 0.9) / x


def erfinv_tail(start, centre, end):
    def target(v):
        return erfinv_ratio(mp.exp(v + centre)) / mp.exp((v + centre) / 2)

    return relative(target, mp.log(start) - centre, mp.log(end) - centre)


def asymptotic(rest, weight):
    return in_square(lambda t: rest(1 / t), weight, 1 / mp.mpf(6.5))


# Each is weighted so that its error is the relative error of the function, in most of its range.
EXP = exp_tail(lambda r: abs(r) * (abs(r) + 0.01) / mp.exp(r))
EXPM1 = exp_tail(lambda r: abs(r) + 0.01)
LOG = polynomial(lambda f: (mp.log1p(f) - f) / f**2, lambda f: abs(f) + 0.01, 1 / SQRT2 - 1, SQRT2 - 1)
LOG_BY_ATANH = twice_atanh(2 * (SQRT2 - 1) / (SQRT2 + 1))
SOFTPLUS = twice_atanh(mp.mpf(2) / 3)
SIN = in_square(lambda r: (mp.sin(r) - r) / r**3, lambda r: r**3 / mp.sin(r), mp.pi / 4 * 1.001)
COS = in_square(lambda r: (mp.cos(r) - 1) / r**2, lambda r: r**2 / mp.cos(r), mp.pi / 4 * 1.001)
ERF = in_square(lambda x: mp.erf(x) / x - 1, lambda x: x / mp.erf(x), mp.mpf(1))
ATAN = relative(lambda u: (mp.atan(mp.sqrt(u + 0.5)) / mp.sqrt(u + 0.5) - 1) / (u + 0.5), -0.5, 0.5)
LGAMMA = relative(lambda u: mp.loggamma(2 + u) / u, -0.5, 0.5)
STIRLING = asymptotic(
    lambda x: x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2), lambda t: 0.03
)
DIGAMMA = asymptotic(lambda x: x * x * (mp.log(x) - mp.digamma(x) - 1 / (2 * x)), lambda t: 0.03)
ERFINV = relative(lambda u: erfinv_ratio(u + 3.125), -3.125, 3.125)

TABLES = [
    ("Exp", "exp(r) = 1 + r + r^2 P(r), for |r| <= ln(2) / 2.", [(EXP, 5), (EXP, 10)]),
    ("Expm1", "expm1(r) = r + r^2 P(r), for |r| <= ln(2) / 2.", [(EXPM1, 5), (EXPM1, 11)]),
    (
        "TanhRatio",
        "tanh(r / 2) = r (1/2 + r^2 Q(r^2)) / (1 + r^2 P(r^2)), for |r| <= ln(2) / 2. P, then Q.",
        [(tanh_ratio, 2), (tanh_ratio, 4)],
    ),
    ("Log", "log(1 + f) = f + f^2 P(f), for 1 + f within a factor sqrt(2) of 1.", [(LOG, 8)]),
    (
        "LogByAtanh",
        "log(1 + f) = w + w^3 P(w^2), where w = 2f / (2 + f), on that range. The float one is for pow.",
        [(LOG_BY_ATANH, 4), (LOG_BY_ATANH, 7)],
    ),
    ("Softplus", "The same, for 0 <= f <= 1.", [(SOFTPLUS, 4), (SOFTPLUS, 10)]),
    ("Sin", "sin(r) = r + r^3 P(r^2), for |r| <= pi / 4.", [(SIN, 3), (SIN, 6)]),
    ("Cos", "cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.", [(COS, 4), (COS, 7)]),
    ("Erf", "erf(x) = x + x P(x^2), for |x| <= 1.", [(ERF, 7), (ERF, 12)]),
    ("ErfTail", "erf(1 + u) = 1 - exp(P(u)), until it rounds to 1.", [(erf_tail(4), 6), (erf_tail(6), 16)]),
    (
        "Erfc",
        "erfc(x) = exp(-x^2) P((x - 3) / (x + 3)) / (x + 3), from 1/2.",
        [(erfc_scaled(9.3), 9), (erfc_scaled(26.6), 21)],
    ),
    ("Atan", "atan(t) = t + t^3 P(t^2 - 1/2), for |t| <= 1.", [(ATAN, 9), (ATAN, 21)]),
    ("Lgamma", "lgamma(2 + u) = u P(u), for |u| <= 1/2.", [(LGAMMA, 9), (LGAMMA, 18)]),
    (
        "Stirling",
        "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, from 6.5.",
        [(STIRLING, 2), (STIRLING, 6)],
    ),
    ("Digamma", "digamma(x) = log(x) - 1 / 2x - P(1 / x^2) / x^2, from 6.5.", [(DIGAMMA, 2), (DIGAMMA, 7)]),
    (
        "Erfinv",
        "erfinv(x) = x P(w - 3.125), where w = -log(1 - x^2) is at most 6.25.",
        [(ERFINV, 11), (ERFINV, 25)],
    ),
    (
        "ErfinvTail",
        "erfinv(x) = x sqrt(w) P(log(w) - 2.5), for w up to 25.",
        [(erfinv_tail(6.25, 2.5, 25), 10), (erfinv_tail(6.25, 2.5, 25), 23)],
    ),
    (
        "ErfinvEnd",
        "Beyond that, the same in log(w) - 4.875.",
        [(erfinv_tail(25, 4.875, 88), 6), (erfinv_tail(25, 4.875, 710), 26)],
    ),
]


def split(value, bits, count):
    """Positive parts that sum to value. All but the last have so few bits that whole multiples are exact."""
    parts = []
    for _ in range(count - 1):
        unit = mp.mpf(2) ** (mp.frexp(value)[1] - bits)
        parts.append(mp.floor(value / unit) * unit)
        value -= parts[-1]
    return [*parts, value]


def show(name, values, remark=""):
    print(f"inline constexpr double k{name}[] = {{{', '.join(repr(float(v)) for v in values)}}};{remark}")


def main():
    print("// Written by fit.py. Coefficients start at the constant term.\n#pragma once\n")
    print("namespace tensorspool::native::math {")
    for name, meaning, fits in TABLES:
        print(f"\n// {meaning}")
        for kind, (fit, size) in zip(("Float", "Double"), fits, strict=False):
            values, error = fit(size)
            show(name + kind, values, f" // 2^{float(mp.log(error, 2)):.1f}")
    print("\n// Constants as sums of parts, whose whole multiples are exact even without fused multiply-add.")
    show("Ln2Float", split(mp.log(2), 16, 2))
    show("Ln2Double", split(mp.log(2), 42, 2))
    show("HalfPiFloat", split(mp.pi / 2, 12, 4))
    show("HalfPiDouble", split(mp.pi / 2, 29, 4))
    print("\n} // namespace tensorspool::native::math")


if __name__ == "__main__":
    main()
