"""Training trials: run on the intact network, to fit a readout and to rank units."""

from functools import cached_property
from typing import cast

import attrs
import numpy as np

from brainlesslab._core.blas import one_blas_thread
from brainlesslab._core.scheduler import Workers
from brainlesslab._core.types import FloatArray, IntArray
from brainlesslab.analysis.decoding.labels import coded_labels, per_class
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

    def _features(self, point: str) -> FloatArray:
        _, start, stop, totals = self._sampler.points[point]
        if not np.isfinite(totals).all():
            raise DataError(f"the activity of a training trial is not finite. {DIVERGED}")
        return np.asarray(totals / (stop[0] - start[0]))

    def ranking(self, point: str) -> IntArray:
        """The units by their ANOVA F, the highest first. Equals come in random order."""
        from brainlesslab.analysis.data.dataset import Dataset
        from brainlesslab.analysis.sensitivity.maps import anova_f

        features = self._features(point)
        order = np.random.default_rng(self.cohort.world[0]).permutation(features.shape[1])
        with one_blas_thread():
            dataset = Dataset(features[:, order], self.cohort.trials.labels, kind="classes")
            return order[anova_f(dataset).ranking]

    def readout(self) -> Readout:
        """The audit's ridge: two thirds of the trials fit, and the rest choose the penalty."""
        task, answers = cast(ProbeTask, self.cohort.target.task), self.cohort.trials.labels
        fit, validation = np.split(np.arange(len(answers)), [round(2 * len(answers) / 3)])
        if absent := set(task.classes) - set(answers[fit].tolist()):
            raise DataError(
                f"the {len(fit)} trials that fit the readout have no label {listed(absent)}. Give "
                "it more trials."
            )
        labels = coded_labels(answers, "classes")
        decoder = ValidatedRidge(
            self._features(task.answer_point), labels, validation, DEFAULT.lambdas
        )
        targets = labels.targets(labels.coded[:, fit])
        with one_blas_thread():
            ridge, penalty, _ = decoder.predict(fit, validation, labels.coded).fit
            weights = ridge.weights(targets, penalty) / ridge.scale
        own = np.searchsorted(np.unique(answers), task.classes)  # an effector for each class
        offsets = per_class(targets.mean(axis=1, keepdims=True))[own, 0]
        return Readout(per_class(weights)[own], ridge.centre, offsets)
