import json
import re

import numpy as np
import pytest

from linucb import Bandit
from linucb.bandit.features.encoder import Encoder
from linucb.core.model.model import genesis_for
from linucb.core.model.updates import FORMAT, MAX_UPDATE_BYTES
from linucb.errors import Misuse
from linucb.settings.layout import Layout
from linucb.settings.loading import load_settings
from linucb.simulation.environment import Environment
from tests.support.memory import Loop

WEIGHTS = [[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]]
NAMED = {"age": {"type": "number", "min": 0, "max": 100}, "member": {"type": "boolean"}}


def reduction(**changes):
    usual = {"linucb_reduction": 1, "method": "components", "fitted_on": {"dimension": 3}}
    return usual | {"weights": WEIGHTS, "offsets": [0.5, 0.0]} | changes


def reduced(**changes):
    return {"dimension": 3, "reduction": reduction(**changes)}


def test_components_are_a_constant_and_a_matrix_product():
    layout = Layout(**reduced())
    X, findings = Encoder(layout)([[1, 2, 3], [1, 2]])
    assert X[0].tolist() == [1, 4.5, 7]
    assert layout.columns == ["(intercept)", "component 1", "component 2"]
    assert findings.refusals[1].message == "features has 2 values; expected a list of 3 numbers"
    assert layout == Layout(**layout.declared())
    assert Encoder(layout)([])[0].shape == (0, 3)


def test_named_features_are_encoded_and_then_reduced():
    layout = Layout(named=NAMED, reduction=reduction(fitted_on=Layout(named=NAMED).declared()))
    assert Encoder(layout)([{"age": 75, "member": False}])[0].tolist() == [[1, 0.5, 0]]
    assert not Encoder(layout)(Environment(layout).readers(5)[0])[1].refusals


@pytest.mark.parametrize("method", ["components", "clusters"])
def test_the_largest_features_stay_within_the_bounds_of_the_sums(method):
    X, _ = Encoder(Layout(**reduced(method=method)))([[1e6, -1e6, 1e6]])
    assert X.tolist() == [[1, 1e6, -1e6] if method == "components" else [1, 1, 0]]


def test_a_saved_model_needs_no_reduction_file(tmp_path):
    (file := tmp_path / "reduction.json").write_text(json.dumps(reduction()))
    loop = Loop(features={"dimension": 3, "reduction": str(file)})
    loop.train("a", features=[1, 2, 3])
    file.unlink()
    (tmp_path / "model").write_bytes(loop.snapshot())
    choices = Bandit.load(tmp_path / "model").recommend([[1, 2, 3]], candidates=["a"])
    length = 1 + 4.5**2 + 7**2
    assert choices.scores[0] == pytest.approx(length / (1 + length) + np.sqrt(length / (1 + length)))


def test_only_the_constant_carries_over_to_another_reduction():
    one, other = Layout(**reduced()), Layout(**reduced(offsets=[0.0, 0.0]))
    assert one.declared() != other.declared()
    assert one.shared_columns(other) == [(0, 0)]
    assert len(one.shared_columns(Layout(**one.declared()))) == 3


def test_the_largest_reduction_fits_the_first_update():
    numbers = {"weights": np.full((1000, 90), 0.1).tolist(), "offsets": [0.1] * 90}
    layout = Layout(dimension=1000, reduction=reduction(fitted_on={"dimension": 1000}, **numbers))
    assert len(FORMAT.encode(genesis_for(layout, 12))) <= MAX_UPDATE_BYTES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot read"),
        ("{", "not JSON"),
        ("[]", "a file that `linucb features fit` wrote"),
        (json.dumps(reduction(linucb_reduction=2)), "upgrade linucb-service"),
        (json.dumps(reduction(offsets=[0])), "as long as offsets"),
        (json.dumps(reduction(offsets=[0, float("nan")])), "offsets.1"),
        (json.dumps(reduction(fitted_on={"dimension": 4})), "fitted on {'dimension': 4}"),
    ],
)
def test_a_bad_reduction_file_is_misuse_that_names_the_cause(tmp_path, monkeypatch, text, cause):
    if text:
        (tmp_path / "reduction.json").write_text(text)
    monkeypatch.setenv("LINUCB_FEATURES__DIMENSION", "3")
    monkeypatch.setenv("LINUCB_FEATURES__REDUCTION", str(tmp_path / "reduction.json"))
    with pytest.raises(Misuse, match=f"^features.*{re.escape(cause)}"):
        load_settings(None)


def test_columns_that_were_encoded_earlier_are_reduced_once_or_refused():
    raw, context = Layout(named=NAMED), [{"age": 75, "member": False}]
    layout = Layout(named=NAMED, reduction=reduction(fitted_on=raw.declared()))
    for earlier in (raw, layout):
        X, _ = Encoder(layout.after(earlier.fingerprint))(Encoder(earlier)(context)[0])
        assert X.tolist() == [[1, 0.5, 0]]
    assert layout.after(Layout(**reduced()).fingerprint) is raw.after(layout.fingerprint) is None
