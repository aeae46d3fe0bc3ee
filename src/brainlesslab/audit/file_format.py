"""What the files of audits and time courses hold, whatever the classes call it today.

A change of layout raises its version, and the readers here go on reading every earlier one.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from brainlesslab._core.packing import Packed, pack, room_for
from brainlesslab._core.types import Array
from brainlesslab.audit.results import DecoderResult, Fitted
from brainlesslab.audit.time_course import TimeCourse
from brainlesslab.nodes.base import ACTIVITY
from brainlesslab.protocol.decoder_spec import DEFAULT, DecoderSpec
from brainlesslab.protocol.stored import plain
from brainlesslab.recording.events import feature_ids
from brainlesslab.recording.record import Record

AUDIT_VERSION = 2
TIME_COURSE_VERSION = 1

SETTINGS_KEYS = (
    *("points", "fit_trials", "validation_trials", "evaluation_trials", "lambdas"),
    *("permutations", "split_seed", "permutation_seed", "label"),
)
RESULT_KEYS = (
    *("target_id", "task", "block_id", "point", "accuracy", "balanced_accuracy"),
    *("native_accuracy", "constant_accuracy", "ceiling_accuracy", "corrected_p_value"),
    *("distinct_patterns", "seen_fraction", "classes", "silent_fractions", "saturated_fractions"),
    *("control_policy", "fit_trial_ids", "validation_trial_ids", "evaluation_trial_ids"),
    *("permutation_correct", "null_correct"),
)
KEYS_SINCE_2 = ("native_z", "wider_grid_accuracy", "shared_wiring", "synapses_kept")
ATTRIBUTES = {  # of the keys that were named when every label was a class
    "accuracy": "score",
    "native_accuracy": "native_score",
    "constant_accuracy": "chance",
    "ceiling_accuracy": "ceiling",
    "wider_grid_accuracy": "wider_grid_score",
    "permutation_correct": "permutation_totals",
    "null_correct": "null_totals",
}
FITTED_KEYS = (
    *("weights", "intercept", "centre", "scale", "regularisation", "validation_accuracies"),
    "predictions",
)
COURSE_ARRAYS = ("ticks", "score", "p_values", "generalisation", "seen_fraction", "ceiling")
COURSE_KEYS = ("metric", "chance", "classes", "control_policy")


def stored_settings(spec: DecoderSpec) -> dict[str, Any]:
    added = [
        key for key in ("signals", "targets", "kind") if getattr(spec, key) != getattr(DEFAULT, key)
    ]
    fields = _stored(spec, (*SETTINGS_KEYS, *added)) | {"points": plain(spec.points)}
    return {key: value for key, value in fields.items() if value is not None}


def stored_result(result: DecoderResult) -> dict[str, Any]:
    """All but its feature IDs, which only count them."""
    unusual = ["signal"] * (result.signal != ACTIVITY) + ["metric"] * (result.metric != "accuracy")
    fields = _stored(result, (*RESULT_KEYS, *KEYS_SINCE_2, *unusual))
    return fields | {"fitted": _stored(result.fitted, FITTED_KEYS)}


def stored_course(course: TimeCourse) -> dict[str, Any]:
    return _stored(course, (*COURSE_ARRAYS, *COURSE_KEYS))


def _stored(source: object, keys: Iterable[str]) -> dict[str, Any]:
    fields = {key: getattr(source, ATTRIBUTES.get(key, key)) for key in keys}
    return {
        key: pack(value, constants=False) if isinstance(value, np.ndarray) else value
        for key, value in fields.items()
    }


def read_settings(stored: Mapping[str, Any]) -> DecoderSpec:
    return DecoderSpec(
        points=stored["points"],
        signals=stored.get("signals", DEFAULT.signals),
        targets=stored.get("targets", DEFAULT.targets),
        fit_trials=stored["fit_trials"],
        validation_trials=stored["validation_trials"],
        evaluation_trials=stored["evaluation_trials"],
        lambdas=stored["lambdas"],
        permutations=stored["permutations"],
        split_seed=stored["split_seed"],
        permutation_seed=stored["permutation_seed"],
        label=stored.get("label"),
        kind=stored.get("kind"),
    )


def read_course(head: Mapping[str, Any], stored: Mapping[str, Any], file_bytes: int) -> TimeCourse:
    packed = {key: Packed(**stored[key]) for key in COURSE_ARRAYS if stored[key] is not None}
    if sum(array.nbytes for array in packed.values()) > room_for(file_bytes):
        raise ValueError("it claims more data than a file of its size can hold")
    [ticks] = packed["ticks"].shape
    shapes: dict[str, tuple[int, ...]] = {"ticks": (ticks,), "ceiling": (ticks,)}
    shapes |= dict.fromkeys(("score", "p_values", "seen_fraction"), (head["blocks"], ticks))
    if head["matrices"]:
        shapes["generalisation"] = (head["matrices"], ticks, ticks)
    if {key: array.shape for key, array in packed.items()} != shapes:
        raise ValueError("its arrays do not have its blocks and ticks")
    arrays: dict[str, Any] = {key: array.unpacked() for key, array in packed.items()}
    return TimeCourse(
        target_id=head["target_id"],
        settings=head["settings"],
        align=head["align"],
        generalisation=arrays.pop("generalisation", None),
        **arrays,
        **{key: stored[key] for key in COURSE_KEYS},
    )


class ResultReader:
    """Reads one file's results, whose arrays may unpack to `room` bytes in all."""

    def __init__(self, record: Record, room: int) -> None:
        self._record, self._room = record, room
        self._latest: dict[str, tuple[Any, Array]] = {}

    def __call__(self, stored: Mapping[str, Any]) -> DecoderResult:
        fitted = self._fitted(stored["fitted"])
        count = self._record.target(stored["target_id"]).count
        signal = stored.get("signal", ACTIVITY)
        if signal == ACTIVITY and len(fitted.weights) != count:
            raise ValueError("its weights do not match the record's units")
        return DecoderResult(
            target_id=stored["target_id"],
            task=stored["task"],
            block_id=stored["block_id"],
            point=stored["point"],
            signal=signal,
            metric=stored.get("metric", "accuracy"),
            score=stored["accuracy"],
            balanced_accuracy=stored["balanced_accuracy"],
            native_score=stored["native_accuracy"],
            chance=stored["constant_accuracy"],
            ceiling=stored["ceiling_accuracy"],
            corrected_p_value=stored["corrected_p_value"],
            distinct_patterns=stored["distinct_patterns"],
            seen_fraction=stored["seen_fraction"],
            classes=stored["classes"],
            silent_fractions=stored["silent_fractions"],
            saturated_fractions=stored["saturated_fractions"],
            control_policy=stored["control_policy"],
            feature_ids=feature_ids(signal, len(fitted.weights)),
            fit_trial_ids=self._array(stored, "fit_trial_ids"),
            validation_trial_ids=self._array(stored, "validation_trial_ids"),
            evaluation_trial_ids=self._array(stored, "evaluation_trial_ids"),
            permutation_totals=self._array(stored, "permutation_correct"),
            null_totals=self._array(stored, "null_correct"),
            fitted=fitted,
            **{ATTRIBUTES.get(key, key): stored.get(key) for key in KEYS_SINCE_2},
        )

    def _fitted(self, stored: Mapping[str, Any]) -> Fitted:
        weights = self._array(stored, "weights")
        return Fitted(
            weights=weights,
            intercept=stored["intercept"]
            if weights.ndim == 1
            else self._array(stored, "intercept"),
            centre=self._array(stored, "centre"),
            scale=self._array(stored, "scale"),
            regularisation=stored["regularisation"],
            validation_accuracies=self._array(stored, "validation_accuracies"),
            predictions=self._array(stored, "predictions"),
        )

    def _array(self, stored: Mapping[str, Any], key: str) -> Array:
        """A block's points share their trial IDs, as they did before they were stored."""
        if key not in self._latest or self._latest[key][0] != stored[key]:
            packed = Packed(**stored[key])
            self._room -= packed.nbytes
            if self._room < 0:
                raise ValueError("it claims more data than a file of its size can hold")
            self._latest[key] = stored[key], packed.unpacked()
        return self._latest[key][1]
