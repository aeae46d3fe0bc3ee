"""The closed-loop control policies. Each fills in effectors (trials, ticks, 2) from its input."""

import math

import numpy as np

from brainlesslab.analysis.arrays import Array, FloatArray
from brainlesslab.compiled import kernel, part
from brainlesslab.tasks import pong, tracking
from brainlesslab.tasks.reversal_adaptation import CHOSEN, CORRECT, CUE, FEEDBACK

FAINTEST = 1e-3  # the total reading below which the tracking oracle has lost sight


@part
def _steer(effectors: FloatArray, amount: float) -> None:
    effectors[0], effectors[1] = max(0.0, amount), max(0.0, -amount)


@kernel
def flail(memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray) -> None:
    """Steer by an amount uniform on -1 to 1. Rounding it hides how C libraries differ in erf."""
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            amount = np.float32(math.erf(noise[trial, tick, 0] / math.sqrt(2)))
            _steer(effectors[trial, tick], float(amount))


@kernel
def face_stimulus(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Turn to the mean bearing of the sensors' readings, or at full speed if they see nothing."""
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            total = moment = 0.0
            for sensor in range(len(tracking.BEARINGS)):
                total += inputs[trial, tick, sensor]
                moment += inputs[trial, tick, sensor] * tracking.BEARINGS[sensor]
            turn = moment / total / tracking.TURN if total > FAINTEST else 1.0
            _steer(effectors[trial, tick], min(max(turn, -1.0), 1.0))


@kernel
def follow_ball(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Move to the side on which the ball is seen, at twice its speed."""
    for trial in range(inputs.shape[0]):
        for tick in range(inputs.shape[1]):
            bearing = 0.0
            for sensor in range(len(pong.BEARINGS)):
                bearing += inputs[trial, tick, sensor] * pong.BEARINGS[sensor]
            _steer(
                effectors[trial, tick], np.sign(bearing) * 2 * pong.BALL_SPEED / pong.PADDLE_SPEED
            )


@kernel
def follow_feedback(
    memory: FloatArray, inputs: FloatArray, noise: Array, effectors: FloatArray
) -> None:
    """Follow the rule that the latest feedback implies, and until there is any, the cue's side."""
    for trial in range(inputs.shape[0]):
        cue, crossed = memory[trial, 0], memory[trial, 1]
        for tick in range(inputs.shape[1]):
            seen = inputs[trial, tick]
            cue = seen[CUE] - seen[CUE + 1] or cue  # 1 is left and -1 is right
            if seen[FEEDBACK]:
                crossed = (seen[CHOSEN] - seen[CHOSEN + 1] == cue) != bool(seen[CORRECT])
            _steer(effectors[trial, tick], -cue if crossed else cue)
        memory[trial, 0], memory[trial, 1] = cue, crossed
