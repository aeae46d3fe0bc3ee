"""A node and two tasks as a user would write them, with only the public names."""

import attrs
import numpy as np

import brainlesslab as bl


@attrs.frozen
class Hebbian(bl.Node):
    """Rate units whose recurrent weights follow Hebb's rule."""

    kind = "hebbian"
    eta: float = 0.01
    noise_sd: float = 0.05

    def build(self, count, channels, rng):
        w = rng.normal(0, count**-0.5, (count, count))
        readout = rng.normal(0, 1 / count, (2, count))
        return HebbianNetwork(self, w, rng.normal(size=(count, channels)), readout)


@attrs.define
class HebbianNetwork(bl.Network):
    node: Hebbian
    w: np.ndarray
    w_input: np.ndarray
    readout: np.ndarray

    @property
    def noise_units(self):
        return len(self.w)

    def start(self, trials):
        return {"w": np.tile(self.w, (trials, 1, 1)), "r": np.zeros((trials, len(self.w), 1))}

    def advance(self, state, inputs, noise, learning):
        activity = np.empty((*inputs.shape[:2], len(self.w)))
        for tick in range(inputs.shape[1]):
            drive = state["w"] @ state["r"] + self.w_input @ inputs[:, tick, :, None]
            r = np.tanh(drive + self.node.noise_sd * noise[:, tick, :, None])
            if learning.weights:
                state["w"] += self.node.eta * r * state["r"].mT
            state["r"], activity[:, tick] = r, r[..., 0]
        return activity

    def read(self, state, signal):
        return state[{"activity": "r", "weights": "w"}[signal]].reshape(len(state["r"]), -1)

    def write(self, state, signal, values):
        name = {"activity": "r", "weights": "w"}[signal]
        state[name] = values.reshape(state[name].shape)

    def learned(self, state):
        return attrs.evolve(self, w=state["w"][0])


@attrs.frozen(kw_only=True)
class Brighter(bl.ProbeTask):
    """Say which of two lights was brighter."""

    kind = "brighter"
    channel_names = ("left", "right", "go")
    draws = 2

    @property
    def horizon(self):
        return 6 + self.response_ticks

    def trials(self, uniforms):
        stimuli = np.zeros((len(uniforms), self.horizon, 3))
        stimuli[:, :4, :2] = uniforms[:, None]
        labels = np.where(uniforms[:, 0] > uniforms[:, 1], 1, 2)
        return self.with_go(stimuli, labels, 4, 6, left_is_bright=uniforms[:, 0] > 0.5)


@attrs.frozen
class Centring(bl.ClosedLoopTask):
    """Push a point to the middle of a line."""

    kind = "centring"
    channel_names = ("left", "right")
    horizon = 20
    draws = 1

    def play(self, uniforms, respond):
        position, path = 2 * uniforms[:, 0] - 1, []
        for _ in range(self.horizon):
            seen = np.stack([-position, position], axis=1).clip(0)
            left, right = respond(seen[:, None])[:, 0].T
            position = np.clip(position + 0.2 * (right - left), -1, 1)
            path.append(position)
        path = np.stack(path, axis=1)
        return {"score": 1 - abs(path).mean(axis=1), "end": position, "position": path}
