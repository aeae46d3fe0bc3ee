"""Each node's dense equations, one trial and one tick at a time, with its signals by name."""

import numpy as np


class Dense:
    def __init__(self, net):
        self.net, self.node, self.signals = net, net.node, self.starting(net)

    def step(self, u, z, silenced=False, drive=0.0, learn_weights=True):
        count = len(self.signals["activity"])
        noise = getattr(self.node, "noise_sd", 0) and self.node.noise_sd * z.astype(float)
        alive = ~np.broadcast_to(silenced, count)
        self.signals = self.following(u, noise, alive, np.broadcast_to(drive, count), learn_weights)


class DenseSorn(Dense):
    def starting(self, net):
        silent = np.zeros(net.readout.shape[1])
        return {"activity": silent, "thresholds": net.threshold_e, "weights": net.synapses.weights}

    def following(self, u, noise, alive, drive, learn_weights):
        net, node, threshold = self.net, self.node, self.signals["thresholds"]
        n, links = len(threshold), (net.synapses.receivers, net.synapses.senders)
        x, y, w = *np.split(self.signals["activity"], [n]), np.zeros((n, n))
        w[links] = self.signals["weights"]
        field = w @ x - net.w_ei @ y + net.w_input @ u + noise + drive[:n]
        new = 1.0 * ((field >= threshold) & alive[:n])
        seen = new if node.inhibition == "immediate" else x
        y = (net.w_ie @ seen + drive[n:] >= net.threshold_i) & alive[n:]
        if learn_weights:
            changed = w + node.eta_stdp * (np.outer(new, x) - np.outer(x, new))
            w = np.where((w > 0) & (changed > 0), changed, 0)
            w /= np.where(w.any(axis=1), w.sum(axis=1), 1)[:, None] if node.normalise else 1
        threshold = threshold + node.eta_ip * (new - node.target_rate)
        return {"activity": np.append(new, y), "thresholds": threshold, "weights": w[links]}


class DenseFalandays(Dense):
    def starting(self, net):
        silent = np.zeros(net.count)
        held = {"thresholds": net.targets, "weights": net.links.weights}
        return {"activity": silent, "activations": silent, **held}

    def following(self, u, noise, alive, drive, learn_weights):
        net, node, (p, a, targets, weights) = self.net, self.node, self.signals.values()
        linked, w = net.w != 0, np.zeros((net.count, net.count))
        w[linked] = weights
        a = (1 - node.leak) * a + net.w_input @ u + w @ p + drive
        spike = 1.0 * ((a >= 2 * targets) & alive)
        a = a - 2 * targets * spike
        error, heard = a - targets, linked * p
        if learn_weights:
            w -= node.eta_weight * heard * (error / np.maximum(heard.sum(axis=1), 1))[:, None]
        targets = np.maximum(node.target_min, targets + node.eta_target * error)
        return {"activity": spike, "activations": a, "thresholds": targets, "weights": w[linked]}


class DenseEsn(Dense):
    def starting(self, net):
        return {"activity": np.zeros(net.count)}

    def following(self, u, noise, alive, drive, learn_weights):
        r, leak = self.signals["activity"], self.node.leak
        field = self.net.w @ r + self.net.w_input @ u + noise + drive
        return {"activity": alive * ((1 - leak) * r + leak * np.tanh(field))}


DENSE = {"sorn": DenseSorn, "falandays": DenseFalandays, "esn": DenseEsn}
