"""Sequential Monte Carlo over the order in which the chain makes its observations.

Particles start with all the counts and use them up. After each stage, every run resamples its own
particles by their weight times their outlook. A draw of the measure follows one particle's
ancestry, and fills in the waits and the jumps that the particle left out.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import gammaln

from msb_jax._core.fusion import on_cpu
from msb_jax._core.lanes import for_device
from msb_jax.inference.msb import bridges, levels, visits
from msb_jax.inference.msb.estimates import NUM_RUNS, Estimate, log_mean, resample
from msb_jax.inference.msb.guide import Guide, Ray, outlook
from msb_jax.inference.msb.particles import STEPS, Particles, new_stream
from msb_jax.inference.msb.plan import DRAWS_AT_ONCE, PARTICLES_AT_ONCE, Plan
from msb_jax.inference.workers import devices, map_blocks

_ANYWHERE = 0.25


class SequentialMonteCarlo(Plan):
    name = "monte_carlo"
    is_reliable = True

    def run(self, rng: np.random.Generator, effort: int, num_draws: int) -> Estimate:
        with jax.enable_x64(True):
            tables = _Tables.of(self)
            log_weights, history = _filter(rng, self, tables, effort * PARTICLES_AT_ONCE)
        chosen = resample(rng, log_weights.ravel(), num_draws)
        width = min(for_device(DRAWS_AT_ONCE), max(num_draws, DRAWS_AT_ONCE))
        blocks = np.pad(chosen, (0, -num_draws % width), mode="edge").reshape(-1, width)
        draws = map_blocks(partial(_draw, self, tables, history), rng, list(blocks))
        return Estimate(
            log_mean(log_weights),
            np.reshape(draws, (-1, self.prior.num_states))[:num_draws],
            chosen // log_weights.shape[1],
        )


class _Tables(NamedTuple):
    edges: Any
    ray: Ray
    resolvents: list[jax.Array]  # R_m from the switching level down past 0, STEPS to an array

    @staticmethod
    def of(plan: Plan) -> "_Tables":
        resolvents = []
        for top in range(plan.switch, -1, -STEPS):
            table = np.zeros((STEPS, *plan.prior.identity.shape))
            table[:top] = plan.prior.resolvent(np.arange(top, 0, -1)[:STEPS])
            resolvents.append(jax.device_put(table))
        ray = Ray.up_to(plan.prior, plan.total)
        return _Tables(jax.device_put(plan.prior.edges), ray, resolvents)


class _Stage(NamedTuple):
    top: int
    floor: int
    parents: np.ndarray  # (particles,) their places in the stage before
    records: Sequence[Any]  # for each block, of (steps, lanes): Visits, or the observed states

    def record_of(self, places: np.ndarray) -> Any:
        """For particles in order. The record of a block that took fewer steps ends in zeros."""
        block, lane = np.divmod(places, len(self.parents) // len(self.records))
        used = np.unique(block)

        def join(*parts: np.ndarray) -> np.ndarray:
            joined = np.zeros((max(map(len, parts)), len(places)), parts[0].dtype)
            for index, part in zip(used, parts, strict=True):
                joined[: len(part), block == index] = part[:, lane[block == index]]
            return joined

        return jax.tree.map(join, *(self.records[index] for index in used))


class _History(NamedTuple):
    stages: list[_Stage]
    first_state: np.ndarray  # of each particle, as the stages by visits leave it


def _filter(
    rng: np.random.Generator, plan: Plan, tables: _Tables, num_particles: int
) -> tuple[np.ndarray, _History]:
    """Weights by run, whose mean estimates E[nu^k], and the moves that led to them."""
    particles = _start(rng, plan, num_particles)
    log_scale = np.full(NUM_RUNS, gammaln(plan.counts + 1).sum() - gammaln(plan.total + 1))
    parents, history = np.arange(num_particles), _History([], particles.state)
    guides = (Guide.at(plan.prior, max(plan.total, 1)),) * 2
    for top, floor in plan.stages():
        guides = guides[1], Guide.at(plan.prior, max(floor, 1))
        blocks = parents.reshape(_num_blocks(num_particles), -1)
        move = partial(_move, plan, tables, top, floor, guides, particles)
        moved, records = zip(*map_blocks(move, rng, list(blocks)), strict=True)
        particles, ahead = jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *moved)
        history.stages.append(_Stage(top, floor, parents, records))
        if floor == plan.switch:
            history = history._replace(first_state=particles.state)
        if floor:
            by_run = _by_run(particles.log_weight + ahead)
            log_scale += log_mean(by_run)
            picks = [resample(rng, log_weights, len(log_weights)) for log_weights in by_run]
            parents = (picks + np.arange(0, num_particles, by_run.shape[1])[:, None]).ravel()
            particles = particles._replace(log_weight=-ahead)
    return _by_run(particles.log_weight) + log_scale[:, None], history


def _num_blocks(num_particles: int) -> int:
    """As many as suit a CPU's cache, or one for each accelerator."""
    most = num_particles // PARTICLES_AT_ONCE
    return most if on_cpu() else math.gcd(most, len(devices()) or 1)


def _by_run(log_weights: np.ndarray) -> np.ndarray:
    """A particle that can reach none of its counts has a weight of NaN, which stands for zero."""
    by_run = np.where(np.isfinite(log_weights), log_weights, -np.inf).reshape(NUM_RUNS, -1)
    if np.isneginf(by_run).all(1).any():
        raise ValueError(
            "The counts lie in states so far apart, at these rates, that their probability "
            "underflows. Raise the rates."
        )
    return by_run


def _start(rng: np.random.Generator, plan: Plan, num_particles: int) -> Any:
    """Particles whose first states lean towards the counts.

    For a share of them, any counted state is as likely as another to be observed first. The chain
    may well begin among a few remote counts, as it then crosses the empty states between only once.
    """
    law = proposal = plan.prior.law
    if plan.total:
        counted = plan.counts > 0
        first = (1 - _ANYWHERE) * plan.counts / plan.total + _ANYWHERE * counted / counted.sum()
        proposal = law * (plan.prior.resolvent(plan.total) @ (first / law))
    state = rng.choice(len(law), num_particles, p=proposal).astype(np.int32)
    left = np.repeat(plan.counts[:, None], num_particles, axis=1)
    return Particles(left, state, np.log(law[state] / proposal[state]))


def _move(
    plan: Plan,
    tables: _Tables,
    top: int,
    floor: int,
    guides: tuple[Guide, Guide],
    population: Particles,
    rng: np.random.Generator,
    parents: np.ndarray,
) -> Any:
    """Take the children of a block through one stage: the particles, their outlook and record."""
    particles = jax.tree.map(lambda values: np.take(values, parents, axis=-1), population)
    records: list[Any] = []
    if top > plan.switch:
        for _ in plan.calls(STEPS):
            particles, record, steps, done = visits.visit(
                new_stream(rng), particles, guides[0], tables.edges, float(floor)
            )
            records.append(visits.Visits(*(np.asarray(part)[: int(steps)] for part in record)))
            if done:
                break
    else:
        first, last = plan.switch - top, plan.switch - floor
        for part in range(first // STEPS, (last - 1) // STEPS + 1):
            start, stop = np.clip([first - part * STEPS, last - part * STEPS], 0, STEPS).tolist()
            particles, record = levels.observe(
                new_stream(rng), particles, guides[0], tables.resolvents[part], start, stop
            )
            records.append(np.asarray(record)[start:stop])
    ahead = outlook(particles, float(max(floor, 1)), guides[1], tables.ray)
    record = jax.tree.map(lambda *parts: np.concatenate(parts), *records)
    return jax.device_get((particles, ahead)), record


def _draw(
    plan: Plan, tables: _Tables, history: _History, rng: np.random.Generator, places: np.ndarray
) -> np.ndarray:
    """One measure (lanes, d) for each of the final particles at these places."""
    by_visits, observed = [], np.zeros((len(tables.resolvents) * STEPS, len(places)), np.int16)
    state = history.first_state[places]
    for stage in reversed(history.stages):
        record, top, floor = stage.record_of(places), stage.top, stage.floor
        if top > plan.switch:
            by_visits.append((record, top, floor))
        else:
            observed[plan.switch - top : plan.switch - floor] = record
        places = stage.parents[places]
        if top == plan.switch:
            state = history.first_state[places]

    masses, rest = np.zeros((plan.prior.num_states, len(places))), np.ones(len(places))
    for record, top, floor in reversed(by_visits):
        placed, rest = visits.place_mass(rng, record, top, floor, plan.prior.exits, rest)
        masses += placed
    paths: Any = bridges.Paths(masses, rest, state, np.full(len(places), plan.switch, np.int32))
    for part, resolvents in enumerate(tables.resolvents):
        goals, top = observed[part * STEPS :][:STEPS], np.int32(plan.switch - part * STEPS)
        for _ in plan.calls(STEPS * bridges.ROUNDS):
            paths, done = bridges.bridge(
                new_stream(rng), paths, tables.edges, resolvents, goals, top, np.exp(-plan.duration)
            )
            if done:
                break
    masses, rest, state, _ = jax.device_get(paths)
    return masses.T + rest[:, None] * plan.prior.resolvent(1)[state]
