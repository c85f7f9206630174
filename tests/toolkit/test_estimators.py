import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ermopt
from ermopt import FairClassifier, IAClassifier, ICClassifier

LOANS = ermopt.examples.loans(400).sample
DATA = LOANS.X.to_dict() | LOANS.groups.to_dict()
MOVES = {"income": "understate", "debt": "overstate"}


def excused(estimator):
    """What scikit-learn excuses its own threshold classifiers."""
    names = "check_classifiers_train", "check_sample_weight_equivalence_on_dense_data"
    return dict.fromkeys(
        names if hasattr(estimator, "predict_proba") else (), "its cut-off is tuned"
    )


@pytest.mark.filterwarnings("ignore:Taking")
@parametrize_with_checks(
    [
        ICClassifier(),
        IAClassifier(),
        FairClassifier(),
        FairClassifier(moves="understate", gamma=1),
        ICClassifier(smoothing=0),
    ],
    expected_failed_checks=excused,
)
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "estimator",
    [
        ICClassifier(MOVES),
        IAClassifier(MOVES, max_weight=3),
        FairClassifier(group="region"),
        FairClassifier(moves=MOVES, group="region"),
    ],
)
def test_frames_go_by_name_and_need_no_group(frame, estimator):
    y = np.where(LOANS.y, "approved", "denied")
    estimator.set_params(favourable="approved").fit(frame(DATA), y)
    predictions = estimator.predict(frame({"debt": DATA["debt"], "income": DATA["income"]}))
    assert (predictions == y).mean() == pytest.approx(estimator.score(frame(DATA), y))
    assert (predictions == y).mean() > 0.78
    assert ermopt.verify(estimator.problem_, estimator.solution_)
    assert (pickle.loads(pickle.dumps(estimator)).predict(frame(DATA)) == predictions).all()


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), ICClassifier(list(MOVES.values())))
    search = GridSearchCV(pipeline, {"icclassifier__smoothing": [0, 0.9]}, cv=2)
    assert search.fit(pd.DataFrame(DATA)[list(MOVES)], LOANS.y).best_score_ > 0.75


def test_without_smoothing_it_is_ic_erm():
    fitted = ICClassifier(MOVES, smoothing=0).fit(pd.DataFrame(DATA), LOANS.y)
    assert fitted.solution_.objective == ermopt.solve(ermopt.examples.loans(400)).objective


def test_ia_predicts_with_the_rule_and_scores_on_outcomes():
    X = pd.DataFrame({"node": ["x1", "x2"]})
    fitted = IAClassifier(ermopt.examples.three_points().reporting).fit(X, [0, 1])
    assert (fitted.predict(X).tolist(), fitted.score(X, [0, 1])) == ([0, 0], 1)


def test_the_fair_rule_meets_gamma_itself_or_says_what_it_could():
    fitted = FairClassifier(alpha=0, a=5, c=8, gamma=0.03).fit(LOANS.X, LOANS.y)
    assert ermopt.generalized_entropy(LOANS.y, fitted.predict(LOANS.X), 0, 5, 8) <= 0.03
    with pytest.raises(ermopt.InputError, match="raise gamma to"):
        FairClassifier(gamma=1e-5).fit(LOANS.X, LOANS.y)


def test_guessing_the_favourable_label_warns():
    with pytest.warns(UserWarning, match="'denied'"):
        ICClassifier().fit([[0], [1]], ["approved", "denied"])


def test_a_pipeline_that_encodes_text_can_be_the_learner():
    encode = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    fitted = FairClassifier(make_pipeline(encode, LogisticRegression()))
    assert fitted.fit(pd.DataFrame(DATA), LOANS.y).score(pd.DataFrame(DATA), LOANS.y) > 0.78


def test_an_array_needs_no_group_column_either():
    X = np.column_stack([np.arange(400) % 2, DATA["income"], DATA["debt"]])
    fitted = FairClassifier(group="x0").fit(X, LOANS.y)
    assert (fitted.predict(X[:, 1:]) == fitted.predict(X)).all()


def encoded():
    encode = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    return make_pipeline(encode, LogisticRegression())


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("estimator", "columns"),
    [
        (GridSearchCV(encoded(), {"logisticregression__alpha": [1]}, cv=2), list(DATA)),
        (VotingClassifier([("a", LogisticRegression()), ("b", GaussianNB())]), list(MOVES)),
        (encoded(), list(DATA)),
        (VotingClassifier([("a", encoded())]), list(DATA)),
    ],
)
@pytest.mark.filterwarnings("ignore:The scoring")
@pytest.mark.slow
def test_a_learner_may_hold_other_estimators(estimator, columns, routing):
    X = pd.DataFrame(DATA)[columns]
    with config_context(enable_metadata_routing=routing):
        assert FairClassifier(estimator, random_state=None).fit(X, LOANS.y).score(X, LOANS.y) > 0.75


def test_weights_go_where_the_user_routed_them():
    with config_context(enable_metadata_routing=True):
        inner = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            LogisticRegression().set_fit_request(sample_weight=True),
        )
        fitted = FairClassifier(VotingClassifier([("a", inner)]), time_limit=60).fit(
            LOANS.X, LOANS.y
        )
    assert fitted.score(LOANS.X, LOANS.y) > 0.75


@pytest.mark.parametrize("time_limit", [None, 60])
@pytest.mark.slow
def test_a_learner_sees_the_frames_types(time_limit):
    X = pd.DataFrame(DATA).assign(zip=np.where(LOANS.y, "10", "20")).astype({"zip": "category"})
    by_type = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category"))
    )
    fitted = FairClassifier(make_pipeline(by_type, LogisticRegression()), time_limit=time_limit)
    assert fitted.fit(X, LOANS.y).score(X, LOANS.y) == 1
    assert fitted.score(X.to_dict("list"), LOANS.y) == 1


def learned(estimator, weights=None):
    problem = ermopt.FairERM(
        ermopt.Sample(LOANS.X, LOANS.y, weights), ermopt.Learner(estimator), gamma=0.2
    )
    return problem.hypotheses.fitted(LOANS.y, problem.sample.weights, seed=0)


@pytest.mark.parametrize("routing", [False, True])
def test_a_classifier_that_takes_no_weights_is_refused_wherever_it_is(routing):
    with config_context(enable_metadata_routing=routing):
        scaled = make_pipeline(StandardScaler(), KNeighborsClassifier())
        for estimator in (scaled, VotingClassifier([("a", scaled)]), GridSearchCV(scaled, {})):
            with pytest.raises(ermopt.InputError, match="KNeighborsClassifier takes no"):
                learned(estimator)


def test_adaboost_gets_the_weights_under_routing():
    boost, weights = AdaBoostClassifier(n_estimators=3), np.where(LOANS.y, 1000, 1)
    with config_context(enable_metadata_routing=True):
        for estimator in (boost, make_pipeline(StandardScaler(), boost)):
            assert learned(estimator, weights).predict(LOANS.X)[LOANS.y].all()


@pytest.mark.parametrize("weight", [1 / 400, 1, 5000])
def test_max_samples_is_a_share_of_the_rows(weight):
    rule = learned(RandomForestClassifier(1, max_samples=0.5), np.full(400, weight))
    assert len(rule.estimator.estimators_samples_[0]) == pytest.approx(200, abs=1)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_a_converted_estimator_prints_and_fits_again():
    stored = Path(__file__).with_name("stored") / "format1" / "learner.joblib"
    solution = ermopt.convert_pickle(stored)
    assert "LogisticRegression" in str(solution) + repr(solution.classifier.estimator)
    assert solution.classifier.estimator.alpha == 1
    assert ermopt.solve(solution.source).objective == pytest.approx(solution.objective, abs=0.01)
