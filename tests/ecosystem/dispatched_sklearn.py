"""Run by test_dispatching_libraries.py, with SCIPY_ARRAY_API=1."""

import numpy as np
import pytest
import sklearn
from sklearn import metrics, preprocessing
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from tests.ecosystem.comparison import W, Y, assert_value, assert_value_and_gradient, like

CLASSES = np.array([0, 1, 0, 1, 1, 0])


@pytest.fixture(autouse=True)
def dispatching():
    with sklearn.config_context(array_api_dispatch=True):
        yield


def ridge(x):
    return Ridge(solver="svd").fit(x, like(x, W))


USES = {
    "pca": lambda x: PCA(2, svd_solver="full").fit_transform(x),
    "pca by eigh": lambda x: PCA(2, svd_solver="covariance_eigh").fit(x).transform(x),
    "ridge": lambda x: ridge(x).predict(x),
    "standard scaler": lambda x: preprocessing.StandardScaler().fit_transform(x),
    "min-max scaler": lambda x: preprocessing.MinMaxScaler().fit_transform(x),
    "normalizer": lambda x: preprocessing.Normalizer().fit_transform(x),
    "polynomial": lambda x: preprocessing.PolynomialFeatures(2).fit_transform(x),
    "pipeline": lambda x: (
        make_pipeline(preprocessing.MaxAbsScaler(), Ridge(solver="svd"))
        .fit(x, like(x, W))
        .predict(x)
    ),
    "discriminant": lambda x: (
        LinearDiscriminantAnalysis().fit(x, like(x, CLASSES)).predict_proba(x)
    ),
    "naive bayes": lambda x: GaussianNB().fit(x, like(x, CLASSES)).predict_log_proba(x),
    "cosine": lambda x: metrics.pairwise.cosine_similarity(x, like(x, Y)),
    "rbf kernel": lambda x: metrics.pairwise.rbf_kernel(x, like(x, Y)),
    "split": lambda x: train_test_split(x, random_state=0)[0],
}


@pytest.mark.parametrize("name", USES)
def test_a_gradient_flows_through(name):
    assert_value_and_gradient(USES[name])


@pytest.mark.parametrize("score", [metrics.r2_score, metrics.mean_absolute_error])
def test_metrics_give_numbers(score):
    assert_value(lambda x: x * score(like(x, W), ridge(x).predict(x)))
