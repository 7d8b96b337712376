"""A cluster's place and velocity in space, and the debris that would surround it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from starkin.astrometry.candidate import MEMBER, Candidate
from starkin.astrometry.physics.masses import CIRCULAR_KM_S
from starkin.astrometry.physics.velocities import radial_velocity
from starkin.astrometry.space.phases import across_covariances
from starkin.astrometry.tails.debris import debris_covariances
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS, PC_PER_KPC
from starkin.io.stars import Stars

REACH_PC = 250.0  # from the cluster, to which its debris is followed
_INSIDE_CHI2 = 7.2  # which holds 70% in six dimensions
_DISC_KM_S = 15.0  # by which clusters stray from circular orbits along the line of sight
_MOST_MEMBERS = 300  # from whose perspective the radial velocity is found


def _disc_radial_velocity(position_pc: Array) -> float:
    x, y, _ = position_pc / PC_PER_KPC + sphere.SUN
    circular = CIRCULAR_KM_S * np.array([y, -x, 0]) / np.hypot(x, y)
    return float((circular - sphere.SUN_VELOCITY) @ position_pc / np.linalg.norm(position_pc))


def _recession(found: Candidate, position_pc: Array, across: Array, outwards: Array) -> tuple[float, float]:
    """The radial velocity in km/s and its variance: as measured, or else from the disc's rotation and perspective.

    A member that is seen at an angle to the centre shows part of the radial velocity in its proper motion.
    """
    measured = radial_velocity(found).mean
    if measured.is_known:
        return measured.value, measured.error**2
    body = found.body
    stars = found.stars[found.probability >= MEMBER]
    stars = stars[np.argsort(stars["pmra_error"], kind="stable")[:_MOST_MEMBERS]]
    trust = body.depth**2 / (body.depth**2 + stars["parallax_error"] ** 2)
    distances = PC_MAS / (body.parallax + trust * np.nan_to_num(stars["parallax"] - body.parallax))
    axes = sphere.galactic_axes(stars["ra"], stars["dec"])[:, :2]
    offsets = sphere.KM_S_PC * distances[:, None] * np.column_stack([stars["pmra"], stars["pmdec"]]) - axes @ across
    variances = np.diagonal(across_covariances(stars, distances), axis1=1, axis2=2)
    variances = variances + (sphere.KM_S_PC * distances[:, None] * body.dispersion) ** 2
    levers = axes @ outwards
    levers -= levers.mean(axis=0) if len(stars) else 0  # so that an error in the mean motion has no effect
    information = (levers**2 / variances).sum() + _DISC_KM_S**-2
    pull = (levers * offsets / variances).sum() + _disc_radial_velocity(position_pc) / _DISC_KM_S**2
    return pull / information, 1 / information


class Sightlines(NamedTuple):
    """Stars as the debris sees them."""

    axes: Array  # (stars, 3, 3): east, north and outwards, along the Galactic axes
    distances: Array  # pc, from their parallaxes alone
    variances: Array  # of those
    motions: Array  # (stars, 2): km/s for each pc of distance

    def take(self, places: Array) -> Sightlines:
        return Sightlines(*(values.take(places, axis=0) for values in self))


class Prediction(NamedTuple):
    """For each Gaussian of the debris and each star, if the star belongs to it."""

    distances: Array  # pc
    offsets: Array  # (..., 2): of the velocity across the sky from the debris's there, km/s
    covariances: Array  # (..., 3, 3): of the velocity along the star's axes, before the errors of its motion
    radial_velocities: Array  # the debris's there


@dataclass(frozen=True)
class Debris:
    """Gaussians about a cluster, each written as a profile in space and a velocity that depends on position:

    N(d, S) · N(v - velocity - G d, C),    d = x - position
    """

    position: Array  # pc from the Sun, along the Galactic axes
    velocity: Array  # km/s
    precisions: Array  # S⁻¹: (Gaussians, 3, 3)
    gradients: Array  # G
    covariances: Array  # C

    @classmethod
    def of(cls, found: Candidate) -> Debris:
        """Its first Gaussian is the mean of all generations, and the rest are the generations."""
        body = found.body
        distance = PC_MAS / body.parallax
        outwards = sphere.GALACTIC @ body.centre
        across = sphere.KM_S_PC * distance * sphere.GALACTIC @ body.velocity
        recession, variance = _recession(found, distance * outwards, across, outwards)
        velocity = across + recession * outwards
        joint = debris_covariances(distance * outwards, velocity)
        joint = np.concatenate([joint.mean(axis=0, keepdims=True), joint])
        precisions = np.linalg.inv(joint[:, :3, :3])
        gradients = joint[:, 3:, :3] @ precisions
        covariances = joint[:, 3:, 3:] - gradients @ joint[:, :3, 3:] + variance * np.outer(outwards, outwards)
        return cls(distance * outwards, velocity, precisions, gradients, covariances)

    def holds(self, positions: Array, velocities: Array) -> Array:
        """Is each of these points (n, 3) in the body of some generation?"""
        offsets = positions - self.position
        differences = velocities - self.velocity - offsets @ self.gradients.mT
        in_space = np.vecdot(offsets, offsets @ self.precisions)
        in_velocity = np.vecdot(differences, differences @ np.linalg.inv(self.covariances))
        chi2 = (in_space + in_velocity)[1:].min(axis=0)
        return (chi2 < _INSIDE_CHI2) & (np.linalg.norm(offsets, axis=1) < REACH_PC)

    def sightlines(self, stars: Stars) -> Sightlines:
        """A star is as many of its errors from the cluster in distance as it is in parallax."""
        distances = PC_MAS / stars["parallax"].astype(float)
        errors = stars["parallax_error"] * distances * np.linalg.norm(self.position) / PC_MAS
        motions = sphere.KM_S_PC * np.column_stack([stars["pmra"], stars["pmdec"]])
        return Sightlines(sphere.galactic_axes(stars["ra"], stars["dec"]), distances, errors**2, motions)

    def _along_sight(self, seen: Sightlines) -> tuple[Array, Array, Array]:
        """Each Gaussian's profile at each star, and the mean and variance of the true distance of a member.

        Along a line of sight n the profile is a Gaussian in distance, which is convolved with the distance's error.
        """
        outwards = seen.axes[:, 2]
        pulls = self.precisions @ self.position
        products = outwards[:, :, None] * outwards[:, None]
        curvatures = np.tensordot(self.precisions, products, ((1, 2), (1, 2)))
        nearest = pulls @ outwards.T / curvatures
        widening = 1 + curvatures * seen.variances
        chi2 = (pulls @ self.position)[:, None] + curvatures * ((seen.distances - nearest) ** 2 / widening - nearest**2)
        return (
            np.exp(-chi2 / 2) / np.sqrt(widening),
            nearest + (seen.distances - nearest) / widening,
            seen.variances / widening,
        )

    def profiles(self, seen: Sightlines) -> Array:
        """(Gaussians, stars): 1 at the cluster, if distances are exact."""
        return self._along_sight(seen)[0]

    def mean_offsets(self, seen: Sightlines) -> Array:
        """`Prediction.offsets` of the first Gaussian alone, which is all that most stars need."""
        distances = replace(self, precisions=self.precisions[:1])._along_sight(seen)[1][0, :, None]
        means = self.velocity + (seen.axes[:, 2] * distances - self.position) @ self.gradients[0].T
        return distances * seen.motions - np.einsum("nab,nb->na", seen.axes[:, :2], means)

    def predict(self, seen: Sightlines) -> Prediction:
        _, distances, variances = self._along_sight(seen)
        flat_axes = seen.axes.reshape(-1, 3)
        shape = len(distances), len(seen.axes), 3
        at_sun = (self.velocity - self.gradients @ self.position) @ flat_axes.T
        for_each_pc = np.einsum("nab,jnb->jna", seen.axes, seen.axes[:, 2] @ self.gradients.mT)
        means = at_sun.reshape(shape) + distances[..., None] * for_each_pc
        # An error in the distance changes both the star's velocity and the one that is expected of it.
        by_distance = np.pad(seen.motions, ((0, 0), (0, 1))) - for_each_pc
        turned = (flat_axes @ self.covariances).reshape(*shape, 3) @ seen.axes.mT
        covariances = turned + variances[..., None, None] * by_distance[..., None] * by_distance[..., None, :]
        return Prediction(distances, distances[..., None] * seen.motions - means[..., :2], covariances, means[..., 2])
