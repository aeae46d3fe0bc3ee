"""The spectral radius of a sparse matrix, with the same bits on every processor.

LAPACK's rounding depends on the processor, and it takes a second at 1,000 units. ARPACK can settle
on the wrong eigenvalue, because a random matrix has many of nearly the largest modulus. So eight
vectors are multiplied by the matrix until they span its leading eigenvectors (subspace iteration),
and the radius is read from the matrix's projection onto them.
"""

import math

import numpy as np

from brainlesslab._core.kernels import kernel, part
from brainlesslab._core.types import FloatArray
from brainlesslab.nodes.base import WIDTH
from brainlesslab.nodes.lanes import load, side_by_side, spread, store
from brainlesslab.nodes.links_kernel import received
from brainlesslab.nodes.wiring import Links

FEW_UNITS = 2 * WIDTH  # up to here the whole matrix is as quick as a projection
PRODUCTS = 48  # between estimates; even, so that the two arrays end in their own places
MOST_ESTIMATES = 5000
AGREEMENT = 1e-12
SQUARINGS = 56


def spectral_radius(links: Links) -> float:
    units = len(links.rows) - 1
    if units > FEW_UNITS:
        basis, image = side_by_side(np.zeros(units), 2 * WIDTH)
        basis[:] = np.random.default_rng(0).random(basis.shape) - 0.5
        projection, previous = np.empty((WIDTH, WIDTH)), math.inf
        for _ in range(MOST_ESTIMATES):
            _iterate(links, basis, image, projection)
            estimate = _dense_radius(projection)
            if abs(estimate - previous) <= AGREEMENT * estimate:
                if _is_eigenvalue(basis, image):
                    return estimate
                break
            previous = estimate
    # The iteration fails if over eight eigenvalues tie, as those of a lone long cycle do.
    return _dense_radius(links.dense())


def _is_eigenvalue(basis: FloatArray, image: FloatArray) -> bool:
    """Whether the projection's leading eigenvalue is the matrix's too. It is, or is far from it."""
    values, vectors = np.linalg.eig(basis.T @ image)
    leading = np.abs(values).argmax()
    residual = (image - values[leading] * basis) @ vectors[:, leading]
    return bool(np.linalg.norm(residual) <= 1e-6 * abs(values[leading]))


def _dense_radius(matrix: FloatArray) -> float:
    return _gelfand(matrix, np.empty_like(matrix), np.empty(SQUARINGS))


@kernel
def _gelfand(power: FloatArray, square: FloatArray, sizes: FloatArray) -> float:
    """The limit of |A^k|^(1/k), by repeated squaring. `power` starts as A, and is overwritten."""
    n = len(power)
    for step in range(SQUARINGS):
        size = 0.0
        for i in range(n):
            for j in range(n):
                size += abs(power[i, j])
                square[i, j] = 0
        if size == 0:
            return 0.0
        sizes[step] = size
        for i in range(n):
            for k in range(n):
                factor = power[i, k] / (size * size)
                for j in range(n):
                    square[i, j] += factor * power[k, j]
        power, square = square, power
    radius = 1.0
    for step in range(SQUARINGS - 1, -1, -1):
        radius = sizes[step] * math.sqrt(radius)
    return radius


@kernel
def _iterate(links: Links, basis: FloatArray, image: FloatArray, projection: FloatArray) -> None:
    """Multiply `basis` by A^PRODUCTS and make it orthonormal. `image` is then A times it."""
    for product in range(PRODUCTS + 1):
        if product == PRODUCTS:
            _orthonormalise(basis, projection)
        for i in range(len(basis)):
            store(image, i, received(links, i, basis))
        basis, image = image, basis
    for k in range(WIDTH):
        _overlaps(image, k, basis, projection)


@part
def _overlaps(vectors: FloatArray, k: int, others: FloatArray, products: FloatArray) -> None:
    """products[k] = vectors[:, k] @ others."""
    total = spread(0)
    for i in range(len(vectors)):
        total = total + vectors[i, k] * load(others, i)
    store(products, k, total)


@part
def _orthonormalise(basis: FloatArray, products: FloatArray) -> None:
    """Gram and Schmidt, twice over. A vector that the second pass still shrinks was only rounding."""
    for sweep in range(2):
        for k in range(WIDTH):
            _overlaps(basis, k, basis, products)
            square = products[k, k]
            kept = square > (0.25 if sweep else 0.0)
            for j in range(WIDTH):
                products[k, j] = products[k, j] / square if kept and j > k else 0.0
            scale = 1 / math.sqrt(square) if kept else 0.0
            for i in range(len(basis)):
                own = basis[i, k]
                store(basis, i, load(basis, i) - own * load(products, k))
                basis[i, k] = own * scale
