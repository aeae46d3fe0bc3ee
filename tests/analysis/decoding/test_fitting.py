import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.feature_selection import RFECV
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeClassifierCV, SGDRegressor
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brainlesslab import SpecError, analysis
from brainlesslab.analysis import Dataset, PatternModel, cross_decode, run_global
from brainlesslab.analysis.decoding.decoders import EstimatorDecoder

ROWS = np.arange(60)
LABELS, GROUPS = ROWS % 3, ROWS // 12
X = np.random.default_rng(0).normal(size=(60, 8)) + LABELS[:, None] * (np.arange(8) < 3)
DATASET = Dataset(X, LABELS, GROUPS, kind="classes", coordinates=np.arange(8))
CONTINUOUS = Dataset(X[:, 1:], X[:, 0], GROUPS)


@pytest.mark.parametrize(
    "model", [PatternModel(), PatternModel(sparse=[0.1, 0.6], signed_smooth=1)]
)
def test_a_pattern_model_gets_the_same_groups_and_graph_in_every_analysis(model):
    expected = run_global(model, DATASET).ledger.prediction
    assert (cross_decode(DATASET, model).predictions == expected).all()
    curve = analysis.accuracy_by_units(DATASET, [4, 8], estimator=model, repeats=0)
    assert curve.best[1] == pytest.approx(np.mean(expected == LABELS))


@pytest.mark.parametrize("role", ["groups", "episodes"])
def test_inner_tuning_keeps_groups_or_else_episodes_whole(role):
    dataset = Dataset(X, ROWS // 4 % 3, kind="classes", **{role: ROWS // 4})
    fitter = EstimatorDecoder.of(dataset, make_pipeline(StandardScaler(), PatternModel()), 0)
    expected = PatternModel().fit(StandardScaler().fit_transform(X), dataset.labels, ROWS // 4)
    np.testing.assert_allclose(fitter.fit(ROWS)[-1].losses_, expected.losses_)


def test_a_search_inside_a_pipeline_receives_the_groups():
    search = GridSearchCV(RidgeClassifier(), {"alpha": [1, 1e4]}, cv=GroupKFold(2))
    model, train = make_pipeline(StandardScaler(), search), GROUPS > 0
    found = cross_decode(DATASET, model, cv=[(train, ~train)]).predictions
    model.fit(X[train], LABELS[train], gridsearchcv__groups=GROUPS[train])
    assert (found == model.predict(X[~train])).all()


def test_an_estimator_whose_splitter_takes_no_groups_is_given_none():
    model = RidgeClassifierCV([1], cv=KFold(2))
    expected = cross_val_predict(model, X, LABELS, groups=GROUPS, cv=LeaveOneGroupOut())
    assert (run_global(model, DATASET).ledger.prediction == expected).all()


def test_rescalings_seed_an_estimator_and_adapt_our_own():
    def mse(estimator, **options):
        return analysis.compare_scalings({"a": CONTINUOUS}, estimator, **options).mse

    assert (mse(SGDRegressor()) == mse(SGDRegressor())).all()
    assert (mse(SGDRegressor()) != mse(SGDRegressor(), seed=1)).any()
    expected = mse(make_pipeline(StandardScaler(), Ridge()))
    np.testing.assert_allclose(mse(analysis.RidgeDecoder()), expected)


def test_scikit_learn_stratifies_the_folds_of_a_pattern_model():
    order = np.argsort(LABELS)
    assert cross_val_score(PatternModel(1), X[order], LABELS[order], cv=3).min() > 0.5


def test_selection_for_a_regressor_works_outside_our_analyses():
    model = analysis.select_features(estimator=Ridge(), k=2).fit(X[:, 1:], X[:, 0])
    assert model[0].get_support(indices=True).tolist() == [0, 1]


def test_a_sensitivity_with_folds_of_its_own_can_select_within_one_training_group():
    model = analysis.select_features(analysis.across_splits(analysis.anova_f), k=3)
    assert cross_decode(Dataset(X, LABELS, ROWS // 30, kind="classes"), model).accuracy > 0.5


@pytest.mark.parametrize("model", [PatternModel(), RidgeClassifier()])
def test_a_class_that_a_training_fold_lacks_is_never_predicted_there(model):
    dataset = Dataset(X, np.where(ROWS < 4, 9, LABELS), GROUPS, kind="classes")
    with pytest.warns(UserWarning, match="4 tested rows count as errors.*: 9"):
        result = analysis.run_regional(model, dataset, {"all": range(8)}, return_predictions=True)
    ledger = result.ledgers["all"]
    assert (ledger.scores[:12, -1] == (0 if ledger.probabilistic else -np.inf)).all()
    assert np.isfinite(result.metrics["auc"]).all()


BOOST = AdaBoostClassifier(n_estimators=2, random_state=0)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (make_pipeline(RFECV(RidgeClassifier(), cv=GroupKFold(2)), BOOST), "AdaBoost"),
        (StackingClassifier([("ridge", RidgeClassifier())], cv=GroupKFold(2)), "Stacking"),
    ],
)
def test_the_step_that_keeps_groups_from_a_splitter_is_named(model, name):
    with pytest.raises(SpecError, match=f"^{name}Classifier blocks .* reach the GroupKFold"):
        cross_decode(DATASET, model)


@pytest.mark.parametrize(
    ("model", "given"),
    [
        (StackingClassifier([("tuned", analysis.TunedDecoder())], cv=2), {}),
        (GridSearchCV(BOOST, {"n_estimators": [1, 2]}, cv=GroupKFold(2)), {"groups": GROUPS[12:]}),
    ],
)
def test_estimators_that_need_no_routing_are_fitted_without_it(model, given):
    found = cross_decode(DATASET, model, cv=[(ROWS[12:], ROWS[:12])]).predictions
    assert (found == model.fit(X[12:], LABELS[12:], **given).predict(X[:12])).all()
