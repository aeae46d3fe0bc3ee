"""A batch of trials as the controller of a closed-loop task.

A call from Python costs more than a small network's tick. So where both the network and the world
are kernels, a third kernel takes them in turn, and Python sees only whole spans.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from brainlesslab._core.kernels import Kernel, kernel, part
from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import CompiledStep, Learning, Network
from brainlesslab.nodes.wiring import Links
from brainlesslab.protocol.cost import span_ticks
from brainlesslab.simulate.batch import Batch, Span
from brainlesslab.tasks.base import World


class Agent:
    def __init__(self, batch: Batch, trace: Array | None = None) -> None:
        """`trace`, if given, is (trials, horizon, count) and receives the activity."""
        self.batch, self.trace = batch, trace
        self.readout = Links.of_dense(batch.network.readout)
        self.magnitudes = np.zeros((batch.trials, batch.count))  # |activity|, summed over ticks

    def __call__(self, stimuli: Array, /) -> FloatArray:
        stimuli, batch = np.asarray(stimuli), self.batch
        batch.check_stimuli(stimuli.shape)
        span = span_ticks(batch.count)
        if stimuli.shape[1] > span:
            starts = range(0, stimuli.shape[1], span)
            return np.concatenate([self(stimuli[:, at : at + span]) for at in starts], axis=1)
        activity = batch.advance(stimuli)
        if self.trace is not None and batch.tick <= self.trace.shape[1]:
            self.trace[:, batch.tick - stimuli.shape[1] : batch.tick] = activity
        activity = np.ascontiguousarray(activity, np.int8 if activity.dtype == np.int8 else float)
        effectors = np.empty((*stimuli.shape[:2], 2))
        _observe(activity, self.readout, self.magnitudes, effectors)
        return effectors

    def watch(self, stimuli: Array, /) -> None:
        span = span_ticks(self.batch.count)
        for start in range(0, stimuli.shape[1], span):
            self.batch.advance(stimuli[:, start : start + span])

    def inhabit(self, world: World, /) -> None:
        batch, ticks = self.batch, world.courses.shape[2]
        stimuli = np.empty((len(world.state), world.channels))
        batch.check_stimuli(stimuli[:, None].shape)
        if not _is_compiled(batch):
            for tick in range(ticks):
                world.look(world.state, stimuli)
                world.move(world.state, self(stimuli[:, None])[:, 0], tick, world.courses)
            return
        for span in batch.spans(ticks):
            step = span.network.compiled_step(batch.state, span.learning)
            assert step is not None
            self._compiled_span(step, world, span)

    def _compiled_span(self, step: CompiledStep, world: World, span: Span) -> None:
        trials, count = self.magnitudes.shape
        tick = Tick(
            np.empty((trials, world.channels)),
            np.empty((trials, 1, world.channels)),
            np.empty((trials, 1, span.noise.shape[2]), span.noise.dtype),
            np.empty((trials, 1, count), step.activity_type),
            np.empty((trials, 1, 2)),
        )
        gain, sources, added = span.routing
        loop = Loop(
            span.ticks.start,
            np.full(tick.stimuli.shape, gain, float),
            np.full(
                tick.stimuli.shape, range(world.channels) if sources is None else sources, np.uint32
            ),
            np.full(tick.stimuli.shape, 0 if added is None else added, float),
            span.noise,
            self.readout,
            self.magnitudes,
            tick.activity[:0] if self.trace is None else self.trace,
            world.state,
            world.courses,
        )
        kernels = (
            _by_address(step.kernel, *step.arguments, tick.inputs, tick.noise, tick.activity),
            _by_address(world.look, world.state, tick.stimuli),
            _by_address(world.move, world.state, tick.stimuli, 0, world.courses),
        )
        _close_loop(*kernels, step.arguments, loop, tick)


def _is_compiled(batch: Batch) -> bool:
    """A subclass that replaces `advance` alone has left behind the kernel that it inherits."""
    classes = map(vars, type(batch.network).__mro__)
    latest = next(own for own in classes if "advance" in own or "compiled_step" in own)
    perturbs = any(each.verb.perturbs for each in batch.interventions)
    return (
        "compiled_step" in latest
        and not (perturbs and type(batch.network).perturbed is Network.perturbed)
        and batch.network.compiled_step(batch.state, Learning()) is not None
    )


class Tick(NamedTuple):
    """Room for one tick's values, on their way round the loop."""

    stimuli: FloatArray
    inputs: FloatArray
    noise: Array
    activity: Array
    effectors: FloatArray


class Loop(NamedTuple):
    first_tick: int
    gain: FloatArray  # (trials, channels), as are the next two
    sources: Array
    added: FloatArray
    noise: Array
    readout: Links
    magnitudes: FloatArray
    trace: Array  # empty if not kept
    world: FloatArray
    courses: FloatArray


def _by_address(function: Any, *arguments: Any) -> Any:
    """A kernel as a function pointer. Passed as itself, it would defeat Numba's disk cache."""
    from numba.core.compiler_lock import global_compiler_lock

    dispatcher = function.dispatcher if isinstance(function, Kernel) else function
    # Typing reads a registry of Numba's, to which another thread's first `_pointer` would be adding.
    with global_compiler_lock:
        return _pointer(dispatcher, tuple(map(dispatcher.typeof_pyval, arguments)))


@cache
def _pointer(function: Any, types: tuple[Any, ...]) -> Any:
    import numba.experimental.function_type  # which lets a kernel take another by address

    function.compile(types)  # by a tuple, as a call does, or the disk cache would hold it twice
    return numba.types.CompileResultWAP(function.overloads[types])


@kernel
def _close_loop(
    step: Callable[..., None],
    look: Callable[..., None],
    move: Callable[..., None],
    arguments: tuple[Any, ...],
    loop: Loop,
    tick: Tick,
) -> None:
    everything = arguments + (tick.inputs, tick.noise, tick.activity)  # noqa: RUF005 (for Numba)
    effectors = tick.effectors.reshape(-1, 2)
    for n in range(loop.noise.shape[1]):
        look(loop.world, tick.stimuli)
        _present(tick.stimuli, loop, tick.inputs)
        _copy_tick(loop.noise, n, tick.noise, 0)
        step(*everything)
        _observe(tick.activity, loop.readout, loop.magnitudes, tick.effectors)
        _copy_tick(tick.activity, 0, loop.trace, loop.first_tick + n)
        move(loop.world, effectors, loop.first_tick + n, loop.courses)


@part
def _present(stimuli: FloatArray, loop: Loop, inputs: FloatArray) -> None:
    for trial in range(len(stimuli)):
        for c in range(stimuli.shape[1]):
            shown = loop.gain[trial, c] * stimuli[trial, loop.sources[trial, c]]
            inputs[trial, 0, c] = shown + loop.added[trial, c]


@part
def _copy_tick(source: Array, tick: int, destination: Array, place: int) -> None:
    for trial in range(len(destination)):
        for i in range(destination.shape[2]):
            destination[trial, place, i] = source[trial, tick, i]


@kernel
def _observe(
    activity: Array, readout: Links, magnitudes: FloatArray, effectors: FloatArray
) -> None:
    for trial in range(activity.shape[0]):
        for tick in range(activity.shape[1]):
            for i in range(activity.shape[2]):
                magnitudes[trial, i] += abs(activity[trial, tick, i])
            for effector in range(2):
                total = 0.0
                for link in range(readout.rows[effector], readout.rows[effector + 1]):
                    total += readout.weights[link] * activity[trial, tick, readout.columns[link]]
                effectors[trial, tick, effector] = total
