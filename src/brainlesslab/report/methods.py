"""A methods paragraph, written from what was really run."""

from collections.abc import Iterable, Mapping
from typing import Any

from brainlesslab.audit.audit import Audit
from brainlesslab.audit.findings import joined
from brainlesslab.audit.swaps import moment
from brainlesslab.errors import listed
from brainlesslab.protocol.frozen import spelt
from brainlesslab.protocol.plan import Plan
from brainlesslab.protocol.points import START, Window
from brainlesslab.protocol.specs import NETWORK, Intervention
from brainlesslab.protocol.units import Units
from brainlesslab.recording.result import Result

NODE_NAMES = {
    "sorn": "self-organising recurrent networks (Lazar, Pipa and Triesch, 2009)",
    "esn": "echo state networks (Jaeger, 2001)",
    "falandays": "homeostatic spiking reservoirs (Falandays and colleagues, 2024)",
}
VERB_MEANINGS = {
    "swap": "A swap replaced the signal with that of a donor trial, which had the same timing, "
    "another label and its own noise (Masse and colleagues, 2019). The score stayed against the "
    "trial's own label.",
    "reset": "A reset returned the signal to the block's starting value.",
    "lesion": "Lesioned units emitted 0.",
    "stimulate": "Stimulation added its strength to the units' drive.",
    "ping": "A ping added its strength to the named inputs, or else to all but go, before the gain "
    "(Wolff and colleagues, 2017).",
}
SCORINGS = {
    "accuracy": "Classes were scored by accuracy. Chance is the accuracy of always giving the fit "
    "trials' commonest label.",
    "r2": "A quantity was scored by R squared about the fit trials' mean, so chance is 0.",
    "cosine": "An angle was predicted through its cosine and sine, and scored by the mean cosine of "
    "the error. Chance is the score of always giving the fit trials' mean direction.",
}
NATIVE_SCORINGS = {
    "continuous": "For a quantity, the native score was R squared against the task's own variance.",
    "circular": "For an angle, the native score was the mean cosine of the answer's error.",
}


def methods(
    result: Result,
    audit: Audit | None,
    version: str,
    *,
    contrasts: bool,
    courses: bool,
    native_contrasts: bool = False,
) -> str:
    sentences = [f"Simulations were run with brainlesslab {version}.", *_simulation(result)]
    if audit is not None:
        sentences += _decoding(audit)
    if contrasts and audit:
        sentences.append(
            f"{'Accuracies' if audit.measure == 'accuracy' else 'Scores of one metric'} were "
            "compared by their paired block differences, with a two-sided sign-flip "
            f"test and Holm's correction over the {audit.family}."
        )
    if native_contrasts:
        sentences.append(
            "Native scores were compared by their paired block differences, with a two-sided "
            "sign-flip test and no correction."
        )
    if courses:
        sentences.append(
            "The same decoder was fitted at every tick, with p-values corrected over ticks by the "
            "maximum statistic, and was tested at every other tick (King and Dehaene, 2014)."
        )
    if result.plan.evaluation.blocks > 1:
        sentences.append(
            "Blocks were the units of inference. Intervals are Student's t at 95%, widened to allow "
            "for a fraction of one unseen block at the worst or the best score."
        )
        kinds = {target.label_kind for target in result.targets}
        if "continuous" in kinds or any(each.metric == "r2" for each in audit or ()):
            sentences.append(
                "R squared has no worst, so -1 stood in, or less if a block was below it."
            )
    return " ".join(sentences)


def _values(values: Iterable[Any]) -> str:
    def text(value: Any) -> str:
        is_list = isinstance(value, tuple) and len(value) > 1
        return f"[{', '.join(map(spelt, value))}]" if is_list else spelt(value)

    return listed(dict.fromkeys(map(text, values)), 50, " or ")


def _described(settings: list[dict[str, Any]], noun: str) -> dict[str, str]:
    """For each kind of node or task, the values that each of its settings took."""
    kinds: dict[str, list[dict[str, Any]]] = {}
    for own in settings:
        kinds.setdefault(own[noun], []).append(own)
    return {
        kind: "; ".join(
            f"{key.removeprefix(noun + '.')} {_values(own[key] for own in group)}"
            for key in group[0]
            if key.startswith(f"{noun}.")
        )
        or "no settings"
        for kind, group in kinds.items()
    }


def _simulation(result: Result) -> list[str]:
    plan = result.plan
    settings = {name: plan.settings(name) for name in plan.targets}
    everyone, evaluation = list(settings.values()), plan.evaluation
    networks = [own for own in everyone if own["controller"] == NETWORK]
    sentences = [
        f"The task was {kind} ({text})." for kind, text in _described(everyone, "task").items()
    ]
    for kind, text in _described(networks, "node").items():
        own = [each for each in networks if each["node"] == kind]
        sentences.append(
            f"The controllers were {NODE_NAMES.get(kind, f'{kind} networks')} of "
            f"{_values(each['count'] for each in own)} units, with input gain "
            f"{_values(each['input_gain'] for each in own)} ({text})."
        )
    if policies := [own["controller"] for own in everyone if own["controller"] != NETWORK]:
        sentences.append(
            f"The control policies {listed(dict.fromkeys(policies), 50)} saw only the stimulus."
        )
    for count, names in _targets_by(settings, "development_trials", networks_only=True).items():
        sentences.append(
            f"In {names}, each network first ran {count:,} unrecorded trials with no reset."
        )
    for count, names in _targets_by(settings, "readout.trials").items():
        sentences.append(
            f"In {names}, the answer came from a ridge readout of the response's activity. It was "
            f"trained on {count:,} further trials of the intact network (two thirds to fit, one third "
            "to choose the penalty), and then fixed."
        )
    preceding = _targets_by(settings, "preceding_trials", networks_only=True)
    for count, names in preceding.items():
        sentences.append(
            f"In {names}, each recorded trial followed {count:,} unrecorded "
            f"trial{'s' * (count > 1)} of its own, with no reset between them."
        )
    for interventions, names in _targets_by(settings, "interventions").items():
        done = " and ".join(map(_intervention, interventions))
        sentences.append(f"In {names}, every recorded trial had {done}.")
    kinds = {target.label_kind for target in result.targets}
    sentences += [text for kind, text in NATIVE_SCORINGS.items() if kind in kinds]
    sentences += _verb_meanings(plan)
    if evaluation.warmup:
        sentences.append(f"The first {evaluation.warmup:,} ticks of each trial were not scored.")
    many = len(settings) > 1
    blocks = f"{evaluation.blocks:,} block{'s' * (evaluation.blocks > 1)}"
    trials = f"{evaluation.trials_per_block:,} trial{'s' * (evaluation.trials_per_block > 1)}"
    sentences.append(
        f"{f'Each of the {len(settings)} targets' if many else 'The run'} had {blocks} of "
        f"{trials} (root seed {evaluation.root_seed}), with a full reset "
        + (
            "before each trial, or before those that preceded it."
            if preceding
            else "between trials."
        )
    )
    sentences += _wiring(result)
    if many:
        sentences.append(
            "Targets shared their random draws block by block, and differed in "
            f"{listed(plan.differences(), 50) or 'name alone'}; the protocol gives each one's values."
        )
    return sentences


def _wiring(result: Result) -> list[str]:
    """From the recorded wirings, since a node may draw nothing from the seed that it is given."""
    scope = result.plan.evaluation.construction_scope
    networks = [name for name, target in result.plan.targets.items() if target.has_network]
    if not networks or (result.plan.evaluation.blocks == 1 and scope != "trial"):
        return []
    shared = [f'"{name}"' for name in networks if result.shares_wiring(name)]
    repeats = "blocks shared one wiring, so they are repeats and not independent networks."
    if len(shared) == len(networks) or scope == "evaluation":
        return [f"All {repeats}"]
    own = f"Each {scope} had its own wiring"
    return [f"{own}, except in {listed(shared, 50)}, where all {repeats}" if shared else f"{own}."]


def _intervention(each: Intervention) -> str:
    # An empty setting, such as a ping's channels, stands for its default. No units are no units.
    given = {key: value for key, value in each.settings.items() if value != () or key == "units"}
    text = ", ".join(f"{key} {_values([value])}" for key, value in given.items())
    when = f"{'from' if getattr(each.definition, 'lasts', True) else 'at'} {moment(each.tick)}"
    until = "" if each.until is None else f" until {moment(each.until)}"
    return f"{each.verb}{text and f' ({text})'} {when}{until}"


def _verb_meanings(plan: Plan) -> list[str]:
    done = [(each, target) for target in plan.targets.values() for each in target.interventions]
    sentences = [VERB_MEANINGS[each.verb] for each, _ in done if each.verb in VERB_MEANINGS]
    sentences += [
        f"Decoded units had the highest ANOVA F at {units.point} on {target.training_trials:,} "
        "training trials of the intact network, none of them recorded."
        for each, target in done
        for units in each.settings.values()
        if isinstance(units, Units) and units.choice == "decoded"
    ]
    return list(dict.fromkeys(sentences))


def _targets_by(
    settings: Mapping[str, Mapping[str, Any]], key: str, networks_only: bool = False
) -> dict[Any, str]:
    """The targets that have each value of a setting that is off by default."""
    names: dict[Any, list[str]] = {}
    for name, own in settings.items():
        if own[key] and (own["controller"] == NETWORK or not networks_only):
            names.setdefault(own[key], []).append(f'"{name}"')
    return {
        value: "every target" if len(own) == len(settings) else listed(own)
        for value, own in names.items()
    }


def _window(window: Window) -> str:
    anchor = "the trial's start" if window.anchor == START else window.anchor
    return (
        f"The window {window} held the ticks from {window.start} until {window.stop}, counted from "
        f"{anchor}: activity was averaged over them, and any other signal was read at the last."
    )


def _decoding(audit: Audit) -> list[str]:
    spec = audit.settings
    label = "the correct answer" if spec.decodes_answer else spec.label
    source = f"the {joined(spec.signals)}" + ", one at a time" * (len(spec.signals) > 1)
    chosen = listed((f'"{name}"' for name in audit.target_ids), 50)
    sentences = [
        f"At {listed(spec.points, 50)}, a linear ridge decoder predicted {label} from {source}"
        + f", in {chosen}" * bool(spec.targets)
        + ".",
        *(_window(point) for point in spec.points if isinstance(point, Window)),
        f"Each block's trials were split once (seed {spec.split_seed}) into {spec.fit_trials:,} for "
        f"fitting and standardising, {spec.validation_trials:,} for choosing the penalty (from "
        f"{listed(map(spelt, spec.lambdas), 50)}) and {spec.evaluation_trials:,} for evaluation.",
        *(SCORINGS[metric] for metric in dict.fromkeys(each.metric for each in audit)),
    ]
    if any(len(each.classes) > 2 for each in audit):
        sentences.append("With more than two classes, each had an output, and the highest won.")
    if any(result.ceiling is not None for result in audit):
        sentences.append("The ceiling is what an ideal observer of the inputs so far can expect.")
    if spec.permutations:
        sentences.append(
            f"Each block, and each target's mean over blocks, was tested against "
            f"{spec.permutations:,} shuffles of the labels within each split (seed "
            f"{spec.permutation_seed}), with the fit and the choice of penalty repeated every time, "
            f"and corrected over the {audit.family} by the maximum statistic (Nichols and Holmes, "
            "2002)."
        )
    return sentences
