"""Where the specification is silent, ambiguous or stricter than ONNX Runtime, Blocq does as that does."""

import itertools

import numpy as np
import pytest
from graphs import Checked, build, floats
from helpers import assert_matches, parse_model
from peer import check_against_peer, node_model, run_peer

import blocq


def outputs_of(model, feeds):
    return [blocq.Session(model, offload=offload).run(None, feeds)[0] for offload in (True, False)]


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize("padding", [{}, {"auto_pad": "VALID"}, {"pads": [0, 1, 0, 0]}], ids=str)
@pytest.mark.parametrize(
    ("op", "attributes"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {})],
)
def test_pools_whose_window_juts_out(op, attributes, padding, ceil_mode):
    for width, kernel, stride in itertools.product([1, 2, 3, 7], [2, 3, 4], [1, 2, 3]):
        window = {"kernel_shape": [2, kernel], "strides": [1, stride], "ceil_mode": ceil_mode, **padding}
        model, feeds = node_model(op, [floats(1, 3, 3, width)], declared=False, **window, **attributes)
        if width + ("pads" in padding) - kernel > -2 * stride:
            check_against_peer(model, feeds)
        else:
            with pytest.raises(blocq.Error, match="the window spans"):
                blocq.Session(model).run(None, feeds)


def test_a_conv_whose_window_juts_out_is_still_refused():
    model, feeds = node_model("Conv", [floats(1, 1, 2, 2), floats(1, 1, 3, 3)], strides=[2, 2])
    with pytest.raises(blocq.Error, match="the window spans"):
        blocq.Session(model).run(None, feeds)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_nan_anywhere_in_a_window_is_its_maximum(dtype):
    x = floats(1, 70, 4, 4).astype(dtype)
    for channel in range(0, 70, 3):
        x[0, channel].flat[channel % 16] = np.nan
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    expected = x.reshape(1, 70, 2, 2, 2, 2).max((3, 5))
    for y in outputs_of(*node_model("MaxPool", [x], **window)):
        np.testing.assert_array_equal(y, expected)
    for y in outputs_of(*node_model("GlobalMaxPool", [x])):
        np.testing.assert_array_equal(y, x.max((2, 3), keepdims=True))
    model, feeds = node_model("MaxPool", [x], ("y", "where"), **window)
    np.testing.assert_array_equal(x.flat[blocq.Session(model).run(None, feeds)[1]], expected)


@pytest.mark.parametrize("scale", [0.5, 1.5])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["align_corners", "tf_crop_and_resize"])
def test_resize_to_a_fractional_length(coordinates, mode, scale):
    feeds = {"x": floats(1, 2, 7, 7)}
    constants = {"k": np.float32([1, 1, scale, scale]), "roi": np.float32([0, 0, 0.1, 0, 1, 1, 0.8, 0.9])}

    def model(opset, extra=""):
        attributes = f'mode = "{mode}", coordinate_transformation_mode = "{coordinates}"{extra}'
        return build(f"y = Resize<{attributes}>(x, roi, k)", feeds, opset=opset, **constants)

    (expected,) = run_peer(model(19), feeds)
    for y in outputs_of(model(18), feeds) + outputs_of(model(19, ", as_onnxruntime = 1"), feeds):
        assert_matches(y, expected)


@pytest.mark.parametrize("shape", [(2, 3, 7, 7), (1, 1, 4, 5), (1, 2, 5, 4), (1, 1, 4, 4)], ids=str)
def test_unpooling_to_the_pools_input_shape(shape):
    window = "<kernel_shape = [2, 2], strides = [2, 2]>"
    Checked(f"p, i = MaxPool{window}(x)  s = Shape(x)  y = MaxUnpool{window}(p, i, s)", {"x": floats(*shape)})


def test_indices_that_fit_their_windows_only_in_the_natural_shape():
    inputs = [np.float32([[[[1, 2], [3, 4]]]]), np.int64([[[[5, 7], [13, 15]]]]), np.int64([1, 1, 5, 5])]
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    model, feeds = node_model("MaxUnpool", inputs, **window)
    assert np.flatnonzero(outputs_of(model, feeds)[0]).tolist() == [6, 8, 16, 18]
    forced, _ = node_model("MaxUnpool", inputs, as_onnxruntime=1, **window)
    assert_matches(outputs_of(forced, feeds)[0], run_peer(model, feeds)[0])


def test_a_scalar_input_takes_a_vector_of_one_element():
    model = parse_model("g (float[3] x, float k) => (float[3] y) { y = Mul(x, k) }")
    feeds = {"x": floats(3), "k": floats(1)}
    check_against_peer(model, feeds)
    session = blocq.Session(model)
    assert session.compare(feeds)["within_contract"]
    assert not session.explain({"k": [1]})["shapes_assumed"]
    with pytest.raises(blocq.Error, match=r"input 'k': expected float32 \[\], got float32 \[3\]"):
        session.run(None, {**feeds, "k": floats(3)})


class Foreign:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_a_feed_may_offer_only_dlpack():
    session = blocq.Session(parse_model("g (float[3, 2] x) => (float[3, 2] y) { y = Neg(x) }"))
    x = floats(2, 3).T
    assert_matches(session.run(None, {"x": Foreign(x)})[0], -x)
    with pytest.raises(blocq.Error, match=r"expected float32 .* got float64"):
        session.run(None, {"x": Foreign(x.astype(np.float64))})
