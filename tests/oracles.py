"""Slow, plain statements of what the fast code must compute."""

import numpy as np


def dense_sorn(net, node, stimulus, noise=None, freeze_weights=np.inf, freeze_thresholds=np.inf):
    """One trial from the dense equations: the raster, and the final W_EE and thresholds."""
    w, threshold = net.w_ee.copy(), net.threshold_e.copy()
    x, y, raster = np.zeros(len(threshold)), np.zeros(len(net.threshold_i)), []
    for tick, u in enumerate(np.asarray(stimulus, dtype=float)):
        drive = w @ x - net.w_ei @ y + net.w_input @ u - threshold
        if node["noise_sd"]:
            drive += node["noise_sd"] * noise[tick].astype(float)
        new = (drive >= 0).astype(float)
        seen = new if node["inhibition"] == "immediate" else x
        y = (net.w_ie @ seen - net.threshold_i >= 0).astype(float)
        if tick < freeze_weights:
            changed = w + node["eta_stdp"] * (np.outer(new, x) - np.outer(x, new))
            w = np.where((w > 0) & (changed > 0), changed, 0)
            if node["normalise"]:
                totals = w.sum(axis=1, keepdims=True)
                w = w / np.where(totals > 0, totals, 1)
        if tick < freeze_thresholds:
            threshold = threshold + node["eta_ip"] * (new - node["target_rate"])
        x = new
        raster.append(np.concatenate([x, y]))
    return np.array(raster), w, threshold


def ridge_loop(x, labels, fit, validation, evaluation, lambdas=(1e-4, 1e-2, 1, 100)):
    """The chosen penalty, its weights and intercept, validation accuracies and predictions."""
    from sklearn.linear_model import Ridge

    constant = (x[fit] == x[fit][0]).all(axis=0)
    centre = np.where(constant, x[fit][0], x[fit].mean(axis=0))
    z = (x - centre) / np.where(constant, 1, x[fit].std(axis=0))
    models = [Ridge(alpha=a, solver="svd").fit(z[fit], 3.0 - 2 * labels[fit]) for a in lambdas]

    def predict(model, rows):
        return np.where(model.predict(z[rows]) >= -1e-9, 1, 2)

    accuracies = [(predict(model, validation) == labels[validation]).mean() for model in models]
    best = min(range(len(lambdas)), key=lambda i: (-accuracies[i], lambdas[i]))
    model = models[best]
    return lambdas[best], model.coef_, model.intercept_, accuracies, predict(model, evaluation)
