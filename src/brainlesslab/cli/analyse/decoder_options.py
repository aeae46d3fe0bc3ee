"""The options that say how to decode."""

from typing import TYPE_CHECKING, Annotated, Any

from brainlesslab import checks
from brainlesslab.cli.analyse.inputs import option
from brainlesslab.errors import SpecError

if TYPE_CHECKING:
    from brainlesslab.analysis.data.dataset import Dataset

ESTIMATORS = ("tuned", "ridge", "lda", "svm", "logistic")

Estimator = Annotated[str | None, option("tuned (the default), ridge, lda, svm or logistic.")]
Penalty = Annotated[
    float | None, option("For ridge (which it implies), svm or logistic: 1/C; 1 by default.", "X")
]
Folds = Annotated[int | None, option("Folds; by default one per group, or 5.", "N")]
Scoring = Annotated[
    str | None,
    option(
        "balanced_accuracy, accuracy, auc or matthews; pooled_r2, r2 or r; cosine or explained."
    ),
]


def named_estimator(name: str | None, dataset: "Dataset", penalty: float | None) -> Any:
    """A linear estimator on standardised features; None for the default."""
    name = checks.choice("estimator", name or ("tuned" if penalty is None else "ridge"), ESTIMATORS)
    if name in ("tuned", "lda") and penalty is not None:
        raise SpecError(f"--estimator {name} chooses its own penalty. Leave out --penalty.")
    if name in ("lda", "logistic") and dataset.kind != "classes":
        raise SpecError(
            f"--estimator {name} needs classes, but the labels are {dataset.kind}. Choose tuned, "
            "ridge or svm, or pass --kind classes."
        )
    if name == "tuned":
        return None
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC, LinearSVR

    from brainlesslab.analysis.decoding.estimators import RidgeDecoder

    strength = 1.0 if penalty is None else checks.real("penalty", penalty, 1e-12)
    settings = {"C": 1 / strength, "max_iter": 10_000}
    if name == "ridge":
        return RidgeDecoder(strength)
    if name == "lda":
        equal = [1 / len(dataset.classes)] * len(dataset.classes)
        model = LinearDiscriminantAnalysis("lsqr", "auto", priors=equal)
    elif name == "logistic":
        model = LogisticRegression(class_weight="balanced", **settings)
    elif dataset.kind == "classes":
        model = LinearSVC(class_weight="balanced", **settings)
    elif dataset.kind == "circular":
        model = LinearSVR(**settings)
    else:
        model = LinearSVR(**settings)
        model = MultiOutputRegressor(model) if dataset.labels.ndim > 1 else model
        # Its cost and its penalised intercept are in the label's units.
        model = TransformedTargetRegressor(model, transformer=StandardScaler())
    return make_pipeline(StandardScaler(), model)
