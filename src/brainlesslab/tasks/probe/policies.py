"""Control policies for probe tasks, built from rules that read only the stimulus."""

from collections.abc import Callable, Mapping

import numpy as np

from brainlesslab._core.types import Array
from brainlesslab.tasks.base import Policy

Rule = Callable[[Array], Array]
"""Stimuli (trials, ticks, channels) to a leaning (trials, ticks): above 0 is left, below is right.

Any other kind of answer is given as effectors, (trials, ticks, effectors).
The leaning at a tick depends on no later tick.
"""


def pair(stimuli: Array, channel: int) -> Array:
    return np.asarray(stimuli[..., channel] - stimuli[..., channel + 1])


def latest(sides: Array) -> Array:
    """At each tick, the side most recently shown."""
    shown_at = np.where(sides != 0, np.arange(sides.shape[1]), 0)
    return np.take_along_axis(sides, np.maximum.accumulate(shown_at, axis=1), axis=1)


def first(sides: Array) -> Array:
    """At each tick, the first side shown so far."""
    return latest(np.where(np.cumsum(sides != 0, axis=1) == 1, sides, 0))


def effectors(leaning: Array) -> Array:
    if leaning.ndim == 3:
        return leaning
    return np.stack([leaning > 0, leaning < 0], axis=-1)


def _following(rule: Rule) -> Policy:
    def policy(inputs: Array, noise: Array, memory: dict[str, Array]) -> Array:
        memory["seen"] = np.concatenate([memory.get("seen", inputs[:, :0]), inputs], axis=1)
        return effectors(rule(memory["seen"])[:, -inputs.shape[1] :])

    return policy


def _without_memory(rule: Rule) -> Rule:
    def forgetful(stimuli: Array) -> Array:
        leaning = rule(stimuli.reshape(-1, 1, stimuli.shape[2]))
        return leaning.reshape(*stimuli.shape[:2], *leaning.shape[2:])

    return forgetful


def _random(inputs: Array, noise: Array, memory: dict[str, Array]) -> Array:
    """One coin per trial, so that no answer is a tie."""
    return effectors(np.broadcast_to(memory.setdefault("coin", noise[:, :1, 0]), inputs.shape[:2]))


def _random_among(kind: str, count: int) -> Policy:
    """One uniform class or angle per trial."""

    def policy(inputs: Array, noise: Array, memory: dict[str, Array]) -> Array:
        from scipy.special import ndtr

        uniform = ndtr(memory.setdefault("coin", noise[:, :1]).astype(float))
        angle = 2 * np.pi * uniform
        chosen = np.floor(uniform * count) == np.arange(count)
        own = (
            chosen if kind == "classes" else np.concatenate([np.cos(angle), np.sin(angle)], axis=2)
        )
        return np.broadcast_to(own, (*inputs.shape[:2], count))

    return policy


def from_rules(rules: Mapping[str, Rule], kind: str, count: int) -> dict[str, Policy]:
    """A task's own rules as policies, with those that every task with `count` effectors has."""
    rules, random = (
        dict(rules),
        {} if kind == "continuous" else {"random": _random_among(kind, count)},
    )
    if kind == "classes" and count == 2:
        rules["constant_left"] = lambda stimuli: np.ones(stimuli.shape[:2])
        rules["constant_right"] = lambda stimuli: -np.ones(stimuli.shape[:2])
        random["random"] = _random
    else:  # the first class, the angle 0 or the quantity 1
        rules["constant"] = lambda stimuli: np.tile(np.eye(count)[0], (*stimuli.shape[:2], 1))
    if "oracle" in rules:
        rules["memoryless"] = _without_memory(rules["oracle"])
    return {name: _following(rule) for name, rule in rules.items()} | random
