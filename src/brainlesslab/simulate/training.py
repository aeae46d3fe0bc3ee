"""Training trials: run on the intact network, to fit a readout and to rank units."""

from functools import cached_property
from typing import cast

import attrs
import numpy as np

from brainlesslab._core.blas import one_blas_thread
from brainlesslab._core.scheduler import Workers
from brainlesslab._core.types import Array, FloatArray, IntArray
from brainlesslab.analysis.decoding.labels import Labels, coded_labels, per_class
from brainlesslab.analysis.decoding.validated import ValidatedRidge
from brainlesslab.errors import DataError, listed
from brainlesslab.nodes.base import Network
from brainlesslab.protocol.cost import block_cost
from brainlesslab.protocol.decoder_spec import DEFAULT
from brainlesslab.simulate.batch import DIVERGED
from brainlesslab.simulate.cohort import Cohort
from brainlesslab.simulate.readout import Readout
from brainlesslab.simulate.sampling import Sampler, chunks
from brainlesslab.tasks.probe.task import ProbeTask


@attrs.frozen(eq=False, slots=False)
class Training:
    """The trials are run when they are first needed, with `room` bytes for each of `threads`."""

    cohort: Cohort
    network: Network
    room: int = 2**40
    threads: int = 1

    @cached_property
    def _sampler(self) -> Sampler:
        sampler = Sampler(self.cohort)
        cost = block_cost(self.cohort.target, len(self.cohort.world), "summary")
        most, groups = cost.chunk_trials(self.room), sampler.groups(self.network, ())
        jobs = [ids for group in groups for ids in chunks(group, most, self.threads)]
        list(Workers(self.threads).map(lambda ids: sampler.run(self.network, (), ids), jobs))
        sampler.fill_in_copies()
        return sampler

    @property
    def _task(self) -> ProbeTask:
        return cast(ProbeTask, self.cohort.target.task)

    def _features(self, point: str) -> FloatArray:
        reading = self._sampler.points[point]
        if not np.isfinite(reading.values).all():
            raise DataError(f"the activity of a training trial is not finite. {DIVERGED}")
        return np.asarray(reading.values / reading.ticks)

    def ranking(self, point: str) -> IntArray:
        """The units by their ANOVA F, the highest first. Equals come in random order."""
        from brainlesslab.analysis.data.dataset import Dataset
        from brainlesslab.analysis.sensitivity.maps import anova_f

        features = self._features(point)
        order = np.random.default_rng(self.cohort.world[0]).permutation(features.shape[1])
        with one_blas_thread():
            dataset = Dataset(
                features[:, order], self.cohort.trials.labels, kind=self._task.label_kind
            )
            return order[anova_f(dataset).ranking]

    def readout(self) -> Readout:
        """The audit's ridge: two thirds of the trials fit, and the rest choose the penalty."""
        task, answers = self._task, self.cohort.trials.labels
        fit, validation = np.split(np.arange(len(answers)), [_fit_rows(len(answers))])
        labels = training_labels(task, answers)
        decoder = ValidatedRidge(
            self._features(task.answer_point), labels, validation, DEFAULT.lambdas
        )
        targets = labels.targets(labels.coded[:, fit])
        with one_blas_thread():
            ridge, penalty, _ = decoder.predict(fit, validation, labels.coded).fit
            weights = ridge.weights(targets, penalty) / ridge.scale
        offsets = targets.mean(axis=1, keepdims=True)
        if labels.classes is not None:  # an effector for each, in the task's order
            own = labels.classes.searchsorted(task.classes)
            weights, offsets = per_class(weights)[own], per_class(offsets)[own]
        return Readout(weights, ridge.centre, offsets[:, 0])


def _fit_rows(trials: int) -> int:
    return round(2 * trials / 3)


def training_labels(task: ProbeTask, answers: Array) -> Labels:
    """The training trials' labels, if a readout can be fitted to them."""
    fit = answers[: _fit_rows(len(answers))]
    absent = set(task.classes) - set(fit.tolist()) if task.label_kind == "classes" else ()
    if absent or (fit == fit[0]).all():
        lack = (
            f"have no label {listed(sorted(absent))}" if absent else f"all have the label {fit[0]}"
        )
        raise DataError(
            f"the {len(fit)} trials that fit the readout {lack}. Give it more trials, or make the "
            "task's labels vary."
        )
    return coded_labels(answers, task.label_kind)
