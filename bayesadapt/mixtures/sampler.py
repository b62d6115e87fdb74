r"""A Markov chain on the mixing law and σ that never allocates observations to atoms.

F is a normalised gamma process with atoms (g, z). Those below δ are replaced by their mean, a
"dust" of mass Mδ, and T is the total mass. With q = Σ g φ_σ(· - z) + dust, the target is

.. math::
    \bigl(e^{-nT}\textstyle\prod_i q(X_i)\bigr)^\beta\; T^{a-M}e^{-aT}\prod_j M\,G(z_j)/g_j
    \;\pi(t), \qquad \log\sigma = \text{centre} + \text{half range}\cdot\sin t.

Under the prior T is Gamma(a, a) and independent of F, so its part in the evidence is known.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from bayesadapt.mixtures.binning import CELL_NODES
from bayesadapt.numerics.compiled import kernel, summing_kernel

ANCHOR = 10.0
"""a - M, which holds T near one."""
MAX_ATOMS = 512
_ROOT_2PI = float(np.sqrt(2 * np.pi))
_JUMPS, _WALL = 20, 3.0
_CANCELLED = 1e-4
# Kicks and drifts repeat in threes. B = 1/3 is leapfrog; a little more cuts the energy's error.
_B = 0.37
_A = _B / (6 * _B - 1)
_KICKS, _DRIFTS = (3 - 6 * _B, 3 * _B, 3 * _B), (3 * _A, 3 - 6 * _A, 3 * _A)
# Rows of the table, of the work space (then one row per atom), and of the phase space.
_NODES, _COUNTS, _DUST = range(3)
_Q, _PROPOSED, _RATIO, _KERNELS = range(4)
_Y, _Y_MOMENTUM, _Z_MOMENTUM, _COUNT, _PULL = range(5)


class Target(NamedTuple):
    """The numbers that define the target, beside a table of nodes, counts and dust.

    The table and q take a cell as the unit of length, and the middle of the cells as the origin, so
    that single precision can hold them.
    """

    n: float
    mass: float
    base_scale: float
    smallest: float
    centre: float
    half_range: float
    cosine_power: float
    """π(t) ∝ |cos t| to this power."""
    low: float
    high: float
    cell_width: float
    reach: float
    """Kernels are cut at this many σ."""


Space = tuple[Target, np.ndarray, np.ndarray, np.ndarray]
"""The target, its table, the work space, and the atoms as rows g and z."""
Single = tuple[np.ndarray, np.ndarray]
"""The table and a work space in single precision."""
Random = np.random.Generator
_intrinsic: Any = extending.intrinsic  # its stub makes callers pass the typing context


class _Lanes(types.Type):
    """A value at each node of a cell, as one SIMD vector.

    A kernel covers some four cells: too short a loop for the compiler's own vectoriser to pay.
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@extending.register_model(_Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, CELL_NODES))


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), CELL_NODES)(order))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of a cell, from the arguments (array, row, cell)."""
    kind, (array, row, cell) = signature.args[0], arguments[:3]
    indices = [row, builder.mul(cell, cell.type(CELL_NODES))]
    array = context.make_array(kind)(context, builder, array)
    first = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(first, context.get_value_type(_Lanes(kind.dtype)).as_pointer())


@_intrinsic
def _load(typing_context: Any, array: Any, row: Any, cell: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Lanes(array.dtype)(array, types.intp, types.intp), generate


@_intrinsic
def _store(typing_context: Any, array: Any, row: Any, cell: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, types.intp, _Lanes(array.dtype)), generate


@_intrinsic
def _sum(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, half = arguments[0], CELL_NODES
        while half := half // 2:
            partners = _shuffle(builder, vector, [i ^ half for i in range(CELL_NODES)])
            vector = builder.fadd(vector, partners)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return lanes.dtype(lanes), generate


def _define(operation: Callable, instruction: Callable) -> None:
    """Let the operation take lanes, and as its second operand also a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (lanes, kind), (first, second) = signature.args, arguments
        if kind != lanes:
            number = context.cast(builder, second, kind, lanes.dtype)
            second = builder.insert_element(first, number, ir.IntType(32)(0))
            second = _shuffle(builder, second, [0] * CELL_NODES)
        return instruction(builder, first, second)

    extending.type_callable(operation)(lambda _: lambda a, b: a if isinstance(a, _Lanes) else None)
    for kind in (_Lanes, types.Number):
        extending.lower_builtin(operation, _Lanes, kind)(generate)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@kernel
def _log(x: float) -> float:
    """log x to rounding error, for finite x > 10⁻³⁰⁰. Unlike libm's, it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between √½ and √2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s, series = (mantissa - 1) / (mantissa + 1), 2 / 19
    for k in range(17, 0, -2):
        series = series * (s * s) + 2 / k
    return s * series + np.int32(exponent) * np.log(2.0)


@kernel
def _sigma(target: Target, angle: float) -> float:
    return np.exp(target.centre + target.half_range * np.sin(angle))


@kernel
def _place(target: Target, z: float) -> float:
    return (z - (target.low + target.high) / 2) * (1 / target.cell_width)


@kernel
def _window(space: Space, left: float, right: float, sigma: float) -> range:
    """The cells that kernels between two points reach."""
    target, cells = space[0], float(space[1].shape[1] // CELL_NODES)
    reach = target.reach * sigma / target.cell_width
    first = _place(target, left) + (cells / 2 - reach)
    last = _place(target, right) + (cells / 2 + reach + 1)
    first, last = first if first > 0 else 0.0, last if last > 0 else 0.0
    return range(int(first if first < cells else cells), int(last if last < cells else cells))


@kernel
def _add_atom(space: Space, row: int, j: int, g: float, z: float, sigma: float) -> None:
    """Add an atom's term of q to a row, and keep it as the j-th.

    e^-x is a polynomial's 64th power, and constant beyond x = 64. Its relative error is
    x⁵/(2·10⁹), which the final importance weights remove.
    """
    target, table, work, _ = space
    sharpness, place = target.cell_width / sigma, _place(target, z)
    for cell in _window(space, z, z, sigma):
        offset = _load(table, _NODES, cell) - place
        r = min(offset * offset * (sharpness**2 / 128), 1.0)
        term = (((r * (1 / 24) - 1 / 6) * r + 1 / 2) * r - 1) * r + 1
        for _ in range(6):
            term = term * term
        term = term * (g * (sharpness / _ROOT_2PI))
        _store(work, _KERNELS + j, cell, term)
        _store(work, row, cell, _load(work, row, cell) + term)


@kernel
def _tabulate(space: Space, size: int, sigma: float, row: int) -> None:
    """Fill in a row with q, and keep each atom's term of it."""
    _, table, work, atoms = space
    for cell in range(table.shape[1] // CELL_NODES):
        _store(work, row, cell, _load(table, _DUST, cell))
    for j in range(size):
        _add_atom(space, row, j, atoms[0, j], atoms[1, j], sigma)


@summing_kernel
def _total(space: Space, size: int) -> float:
    target, _, _, atoms = space
    total = target.mass * target.smallest
    for j in range(size):
        total += atoms[0, j]
    return total


@summing_kernel
def _log_likelihood(space: Space, total: float) -> float:
    target, table, work, _ = space
    value = -target.n * (total + np.log(target.cell_width))
    for b in range(table.shape[1]):
        value += table[_COUNTS, b] * _log(work[_Q, b])
    return value


@summing_kernel
def _gain(space: Space, window: range) -> tuple[float, int]:
    """Σ count · log(proposed / q), and the number of nodes that lose nearly all of q."""
    _, table, work, _ = space
    gain, cancelled = 0.0, 0
    for b in range(np.uint64(window.start * CELL_NODES), np.uint64(window.stop * CELL_NODES)):
        ratio = work[_PROPOSED, b] / work[_Q, b]
        gain += table[_COUNTS, b] * _log(ratio)
        cancelled += ratio < _CANCELLED
    return gain, cancelled


@kernel
def _log_total_prior(target: Target, total: float) -> float:
    return ANCHOR * np.log(total) - (target.mass + ANCHOR) * total


@kernel
def _log_base(target: Target, z: float) -> float:
    return -0.5 * (z / target.base_scale) ** 2


@kernel
def _birth_odds(target: Target, size: int, z: float, sigma: float) -> float:
    """The log ratio, without the likelihood, for one more atom than ``size``."""
    base = np.exp(_log_base(target, z)) / (_ROOT_2PI * target.base_scale)
    flat = (target.low - sigma <= z <= target.high + sigma) / (target.high - target.low + 2 * sigma)
    return np.log(-target.mass * np.log(target.smallest) / (size + 1) * 2 / (1 + flat / base))


@kernel
def _split_scale(target: Target, power: float, g: float, share: float, sigma: float) -> float:
    """About how far apart the parts of an atom can lie before the data notice."""
    spread = 1.5 * sigma / np.sqrt(np.sqrt((power * target.n + 1) * g) * share * (1 - share))
    return min(target.base_scale, spread)


@kernel
def _split_odds(
    target: Target, size: int, share: float, z: float, gap: float, scale: float
) -> float:
    """The log ratio, without the likelihood, for splitting one of ``size`` atoms."""
    parts = _log_base(target, z - (1 - share) * gap) + _log_base(target, z + share * gap)
    factor = target.mass * size * scale / (2 * (size + 1) * share * (1 - share) * target.base_scale)
    return np.log(factor) + parts - _log_base(target, z) + 0.5 * (gap / scale) ** 2


@kernel
def _neighbour(atoms: np.ndarray, size: int, z: float, other_than: int) -> int:
    """The next atom to the right of z, or -1."""
    found, nearest = -1, np.inf
    for j in range(size):
        place = atoms[1, j] if (z < atoms[1, j]) & (j != other_than) else np.inf
        found, nearest = j if place < nearest else found, min(nearest, place)
    return found


@kernel
def _swap(atoms: np.ndarray, size: int, i: int, k: int, born: tuple) -> int:
    """Remove atoms i and k unless they are -1, add those with a mass, and return the size."""
    for j in (max(i, k), min(i, k)):
        if j >= 0:
            size -= 1
            atoms[0, j], atoms[1, j] = atoms[0, size], atoms[1, size]
    for g, z in born:
        if g > 0:
            atoms[0, size], atoms[1, size] = g, z
            size += 1
    return size


@kernel
def _jumps(space: Space, size: int, sigma: float, power: float, rng: Random) -> int:
    """Births, deaths, splits, merges and nudges, each of which swaps up to two atoms."""
    target, table, work, atoms = space
    total, information = _total(space, size), power * target.n + 1
    for _ in range(_JUMPS):
        kind, i, k = rng.random(), int(rng.random() * size), -1
        g, z, g1, z1, g2, z2 = atoms[0, i], atoms[1, i], 0.0, 0.0, 0.0, 0.0
        if kind < 0.2:
            i, g1 = -1, target.smallest ** rng.random()
            if kind < 0.1:
                z1 = target.base_scale * rng.standard_normal()
            else:
                z1 = rng.uniform(target.low - sigma, target.high + sigma)
            odds = _birth_odds(target, size, z1, sigma)
        elif kind < 0.4:
            if g > 1 or size == 1:
                continue
            odds = -_birth_odds(target, size - 1, z, sigma)
        elif kind < 0.6:
            share = 1 - rng.random()
            scale = _split_scale(target, power, g, share, sigma)
            gap = scale * abs(rng.standard_normal())
            g1, z1, g2, z2 = share * g, z - (1 - share) * gap, (1 - share) * g, z + share * gap
            between = _neighbour(atoms, size, z1, i)
            if min(g1, g2) < target.smallest or (between >= 0 and atoms[1, between] < z2):
                continue
            odds = _split_odds(target, size, share, z, gap, scale)
        elif kind < 0.8:
            k = _neighbour(atoms, size, z, i)
            if k < 0:
                continue
            g1, gap = g + atoms[0, k], atoms[1, k] - z
            z1, scale = z + (1 - g / g1) * gap, _split_scale(target, power, g1, g / g1, sigma)
            odds = -_split_odds(target, size - 1, g / g1, z1, gap, scale)
        else:
            g1 = g * np.exp(rng.standard_normal())
            if g1 < target.smallest or information * min(g, g1) > 10 * _WALL:
                continue
            z1 = z + sigma * rng.standard_normal()
            odds = _log_base(target, z1) - _log_base(target, z)
        if size + 2 > MAX_ATOMS and (i < 0 or g2 > 0):
            continue

        swapped = (g1, z1), (g2, z2), (-g * (i >= 0), z), (-atoms[0, k] * (k >= 0), atoms[1, k])
        left, right, added = np.inf, -np.inf, 0.0
        for g, z in swapped:
            if g != 0:
                left, right, added = min(left, z), max(right, z), added + g
        window = _window(space, left, right, sigma)
        for cell in window:
            _store(work, _PROPOSED, cell, _load(work, _Q, cell))
        for g, z in swapped:
            if g != 0:
                _add_atom(space, _PROPOSED, 0, g, z, sigma)
        gain, cancelled = _gain(space, window)
        if cancelled:  # what the subtraction left may be rounding error, so add up the rest
            trial = atoms[:, : size + 1].copy()
            count = _swap(trial, size, i, k, swapped[:2])
            _tabulate((target, table, work, trial), count, sigma, _PROPOSED)
            gain, _ = _gain(space, window)
        odds += _log_total_prior(target, total + added) - _log_total_prior(target, total)
        if odds + power * (gain - target.n * added) + rng.standard_exponential() > 0:
            size, total = _swap(atoms, size, i, k, swapped[:2]), total + added
            for cell in window:
                _store(work, _Q, cell, _load(work, _PROPOSED, cell))
    return size


@kernel
def _kick(
    space: Space, size: int, phase: np.ndarray, sigma: float, power: float, wall: float, time: float
) -> float:
    """Let the forces act on the moving atoms' momenta; return the impulse on log σ."""
    target, table, work, atoms = space
    total, sharpness = _total(space, size), target.cell_width / sigma
    _tabulate(space, size, sigma, _Q)
    for cell in range(table.shape[1] // CELL_NODES):  # the dust can underflow
        _store(work, _RATIO, cell, _load(table, _COUNTS, cell) / (_load(work, _Q, cell) + 1e-30))
    torque = zero = _load(table, _COUNTS, 0) * 0
    for j in range(size):
        z, count, pull, stretch = atoms[1, j], zero, zero, zero
        for cell in _window(space, z, z, sigma):
            part = _load(work, _KERNELS + j, cell) * _load(work, _RATIO, cell)
            offset = _load(table, _NODES, cell) - _place(target, z)
            count, pull = count + part, pull + part * offset
            stretch = stretch + part * offset * offset
        if j < phase.shape[1]:
            phase[_COUNT, j], phase[_PULL, j] = _sum(count), _sum(pull)
        torque = torque + (stretch * sharpness**2 - count)
    for j in range(phase.shape[1]):
        u = phase[_Y, j] ** 2 / 4
        excess = power * phase[_COUNT, j] - u + ANCHOR / total * atoms[0, j] + 3 * wall / (u + wall)
        force = power * sharpness / sigma * phase[_PULL, j] - atoms[1, j] * target.base_scale**-2
        phase[_Y_MOMENTUM, j] += time * (2 * excess - 1) / phase[_Y, j]
        phase[_Z_MOMENTUM, j] += time * force
    return time * power * _sum(torque)


@summing_kernel
def _flow(target: Target, atoms: np.ndarray, phase: np.ndarray, sigma: float, time: float) -> float:
    """The exact flow of the z's, whose inertia depends on y and σ; return the impulse on log σ."""
    inverse, base, impulse = sigma**-2, target.base_scale**-2, 0.0
    for j in range(phase.shape[1]):
        y, momentum = phase[_Y, j], phase[_Z_MOMENTUM, j]
        lightness = 1 / (base + y * y / 4 * inverse)
        atoms[1, j] += time * momentum * lightness
        push = time / 4 * (momentum**2 * lightness - 1) * lightness * y * inverse
        phase[_Y_MOMENTUM, j] += push
        impulse -= push * y
    return impulse


@summing_kernel
def _energy(
    space: Space, size: int, phase: np.ndarray, angle: float, power: float, wall: float
) -> float:
    """The Hamiltonian of the tabulated state, without the kinetic energy of t."""
    target, inverse = space[0], _sigma(space[0], angle) ** -2
    total = _total(space, size)
    value = -power * _log_likelihood(space, total) - _log_total_prior(target, total)
    for j in range(phase.shape[1]):
        u = phase[_Y, j] ** 2 / 4
        inertia = target.base_scale**-2 + u * inverse
        value += _log(u * inertia * (1 + wall / u) ** 6) / 2 - _log_base(target, space[3][1, j])
        value += (phase[_Y_MOMENTUM, j] ** 2 + phase[_Z_MOMENTUM, j] ** 2 / inertia) / 2
    return value - target.cosine_power * np.log(abs(np.cos(angle)))


@kernel
def _plan(target: Target, size: int, power: float, rng: Random) -> tuple[int, float, float]:
    """A path's steps, their size, and its wall.

    Short paths renew the energy and move light atoms. Long ones cross the posterior, which takes
    some √n steps; a higher wall keeps out the light atoms, which would force small steps on them.
    """
    data = power * target.n
    wall = _WALL * (data + 1) / (data + 30)
    # Paths are longer where steps are cheap: with few atoms, or when few steps cross anyway.
    longest = np.sqrt(data) * min(1.0, 250 / size**2 + 20 / np.sqrt(data + 1))
    # Annealing gains more from many sweeps; passing between modes of σ, from long paths.
    cycles = int(rng.random() * longest * (0.15 if power < 1 else 0.4))
    if cycles and rng.random() < 0.3:
        return 3 * (cycles + 1), rng.uniform(0.85, 1.2), 4 * wall
    return 3, rng.uniform(0.35, 0.9), wall


@kernel
def _trajectory(
    space: Space, single: Single, size: int, angle: float, power: float, rng: Random
) -> float:
    """A Hamiltonian move on y = 2√u, z and t, where u is an atom's expected count; NaN if refused.

    The complete-data information is the metric, so one step size suits every n. An atom moves
    with probability (1 + wall/u)⁻³, which leaves out the light ones and turns the others back
    before they vanish. Any forces keep the target, so only the energy needs double precision.
    It starts from the tabulated q, and leaves that of the path's end.
    """
    target, table, work, atoms = space
    data, sigma = power * target.n, _sigma(target, angle)
    steps, step, wall = _plan(target, size, power, rng)
    rate, moving = data + target.mass + ANCHOR, 0
    for j in range(size):
        if rng.random() < (1 + wall / (rate * atoms[0, j])) ** -3:
            for row in range(2):
                atoms[row, j], atoms[row, moving] = atoms[row, moving], atoms[row, j]
            moving += 1
    trial, phase = atoms[:, :size].copy(), np.empty((5, moving))
    for j in range(moving):
        u = rate * trial[0, j]
        phase[_Y, j], phase[_Y_MOMENTUM, j] = 2 * np.sqrt(u), rng.standard_normal()
        phase[_Z_MOMENTUM, j] = rng.normal(0, np.sqrt(target.base_scale**-2 + u / sigma**2))
    inertia = 2 * data * target.half_range**2 + 4 * target.cosine_power + 4
    spin = rng.normal(0, np.sqrt(inertia))
    space, rough = (target, table, work, trial), (target, single[0], single[1], trial)
    energy = _energy(space, size, phase, angle, power, wall) + spin**2 / (2 * inertia)
    for done in range(steps + 1):
        kick = step * _KICKS[done % 3] * (1 if 0 < done < steps else 0.5)
        before, after = step * _DRIFTS[(done - 1) % 3], step * _DRIFTS[done % 3]
        sigma, cosine = _sigma(target, angle), np.cos(angle)
        impulse = _flow(target, trial, phase, sigma, before / 2) if done else 0.0
        impulse += _kick(rough, size, phase, sigma, power, wall, kick)
        impulse += _flow(target, trial, phase, sigma, after / 2) if done < steps else 0.0
        spin += impulse * target.half_range * cosine
        spin -= kick * target.cosine_power * np.sin(angle) / cosine
        if done < steps:
            for j in range(moving):
                phase[_Y, j] += after * phase[_Y_MOMENTUM, j]
                trial[0, j] = phase[_Y, j] ** 2 * (0.25 / rate)
            angle += after * spin / inertia
    _tabulate(space, size, sigma, _Q)
    energy -= _energy(space, size, phase, angle, power, wall) + spin**2 / (2 * inertia)
    if not (energy + rng.standard_exponential() > 0 and trial[0].min() >= target.smallest):
        return np.nan
    for j in range(moving):
        atoms[0, j], atoms[1, j] = trial[0, j], trial[1, j]
    return angle


@kernel
def sweep(
    target: Target,
    table: np.ndarray,
    start: np.ndarray,
    angle: float,
    powers: np.ndarray,
    rng: Random,
) -> tuple[np.ndarray, float, np.ndarray]:
    """One sweep per power; return the atoms, t, and rows of log likelihood, σ, acceptance, size."""
    size, atoms, trace = start.shape[1], np.zeros((2, MAX_ATOMS)), np.empty((4, len(powers)))
    work = np.empty((_KERNELS + MAX_ATOMS, table.shape[1]))
    for j in range(size):
        atoms[0, j], atoms[1, j] = start[0, j], start[1, j]
    space = target, table, work, atoms
    single = table.astype(np.float32), np.empty(work.shape, np.float32)
    sigma = _sigma(target, angle)
    _tabulate(space, size, sigma, _Q)
    for i, power in enumerate(powers):
        size = _jumps(space, size, sigma, power, rng)
        moved = _trajectory(space, single, size, angle, power, rng)
        if np.isnan(moved):
            _tabulate(space, size, sigma, _Q)
        else:
            angle, sigma = moved, _sigma(target, moved)
        trace[0, i], trace[1, i] = _log_likelihood(space, _total(space, size)), sigma
        trace[2, i], trace[3, i] = not np.isnan(moved), size
    return atoms[:, :size].copy(), angle, trace
