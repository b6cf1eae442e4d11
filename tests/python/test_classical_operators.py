"""The numeric operators of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from peer import check_against_peer, node_model

import blocq

X = np.float32([[1, -2, 3], [0, 0, 0], [-4, -1, -2], [2, 5, 1]])
WEIGHTS = [0.5, -1.0, 0.25, 1.0, 0.5, -0.75]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC"]


def model_of(op, *inputs, **attributes):
    outputs = ("label", "y") if op == "LinearClassifier" else ("y",)
    data, feeds = node_model(op, inputs, outputs, fed=range(len(inputs)), domain="ai.onnx.ml", **attributes)
    model = onnx.load_from_string(data)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    return model.SerializeToString(), feeds


def check(op, *inputs, **attributes):
    check_against_peer(*model_of(op, *inputs, **attributes))


@pytest.fixture(params=["float32", "float64", "int64", "row"])
def x(request):
    return X[0] if request.param == "row" else X.astype(request.param)


def test_scaler(x):
    check("Scaler", x, offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0])
    check("Scaler", x, offset=[1.0], scale=[0.5])


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(x, norm):
    check("Normalizer", x, norm=norm)


def test_binarizer():
    check("Binarizer", X)
    check("Binarizer", X[0], threshold=1.0)


def test_imputer():
    holes = np.where(X == 0, np.nan, X)
    check("Imputer", holes, imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=np.nan)
    check("Imputer", holes, imputed_value_floats=[7.0], replaced_value_float=1.0)
    check("Imputer", X.astype(np.int64), imputed_value_int64s=[7, 8, 9], replaced_value_int64=-2)


def test_array_feature_extractor(x):
    for indices in ([2, 0], [[1], [1]], 1):
        check("ArrayFeatureExtractor", x, np.int64(indices))
    check("ArrayFeatureExtractor", np.stack([x, x]), np.int64([1]))


def test_feature_vectorizer(x):
    check("FeatureVectorizer", x, -x, x, inputdimensions=[3, 2, 5])


def test_one_hot_encoder(x):
    check("OneHotEncoder", x, cats_int64s=[3, 0, -2])
    check("OneHotEncoder", x, cats_int64s=list(range(-4, 6)), zeros=0)
    model, feeds = model_of("OneHotEncoder", x, cats_int64s=[3, 0, -2], zeros=0)
    with pytest.raises(blocq.Error, match="OneHotEncoder.*out of range"):
        blocq.Session(model).run(None, feeds)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_regressor(transform):
    for x in (X, X[0]):
        check("LinearRegressor", x, coefficients=WEIGHTS[:3], intercepts=[0.5], post_transform=transform)
        check("LinearRegressor", x, coefficients=WEIGHTS, targets=2, post_transform=transform)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("scores", [1, 2])
def test_linear_classifier(x, scores, transform):
    attributes = {"coefficients": WEIGHTS[: 3 * scores], "intercepts": [0.0, 0.25][:scores]}
    check("LinearClassifier", x, classlabels_ints=[7, 3], post_transform=transform, **attributes)


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("LinearClassifier", {"coefficients": WEIGHTS, "classlabels_strings": ["a", "b"]}, "has strings"),
        ("LinearRegressor", {"coefficients": WEIGHTS, "targets": 4}, "do not divide"),
        ("LinearRegressor", {"coefficients": WEIGHTS[:3], "post_transform": "PROBIT"}, "PROBIT"),
        ("FeatureVectorizer", {"inputdimensions": [3, 3]}, "a width for each input"),
    ],
)
def test_refusals(op, attributes, message):
    with pytest.raises(blocq.Error, match=message):
        blocq.Session(model_of(op, X, **attributes)[0])
