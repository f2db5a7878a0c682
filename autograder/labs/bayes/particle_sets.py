"""Random particles for the hidden tests, with reference values for the terms of SVGD."""

from typing import NamedTuple

import numpy as np

from autograder.checks import Array


class ParticleSet(NamedTuple):
    """K particles and their `scores`, the log posterior's gradients. Both are (K, weights)."""

    particles: Array
    scores: Array

    @property
    def differences(self) -> Array:
        """The pairwise differences, (K, K, weights). Entry [i, j] is particle i minus j."""
        differences: Array = self.particles[:, None] - self.particles
        return differences

    @property
    def squared_distances(self) -> Array:
        squares: Array = np.einsum("ijw,ijw->ij", self.differences, self.differences)
        return squares

    @property
    def bandwidth(self) -> float:
        """The squared bandwidth, h^2."""
        return float(np.median(self.squared_distances) / np.log1p(len(self.particles)) / 2 + 1e-8)

    @property
    def kernel(self) -> Array:
        kernel: Array = np.exp(-0.5 * self.squared_distances / self.bandwidth)
        return kernel

    @property
    def attraction(self) -> Array:
        attraction: Array = np.einsum("ij,jw->iw", self.kernel, self.scores) / len(self.particles)
        return attraction

    @property
    def repulsion(self) -> Array:
        weighted_differences = self.kernel[..., None] * self.differences
        repulsion: Array = np.mean(weighted_differences, axis=1) / self.bandwidth
        return repulsion


def sample_particle_set(
    rng: np.random.Generator, shape: tuple[int, int], spacing: float
) -> ParticleSet:
    """Sample random scores, and particles whose coordinates are integer multiples of `spacing`.

    If `spacing` is a power of 2, the squared distances are exact in float32.
    """
    particles = rng.integers(-24, 25, shape) * spacing
    scores = rng.integers(-192, 193, shape) / 64
    return ParticleSet(particles, scores)
