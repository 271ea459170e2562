import numpy as np
import pytest

from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.starter_profile import StarterProfile
from recorder.sources.discovery import FoundSource
from tests.support.upstream import packb


@pytest.mark.parametrize(
    ("fields", "dtype"),
    [
        ({"q": [0, 1], "closed": True}, "float32"),
        ({"closed": [True, False]}, "bool"),
        ({"q": np.array([5, 6], np.int16)}, "int32"),
        ({"q": [123456789]}, "int64"),
        ({"q": [0.5], "encoder": 123456789}, "float64"),
    ],
)
def test_the_proposed_type_holds_what_was_sent(fields, dtype):
    probed = ProbedEndpoint(FoundSource("ipc://arm"))
    for tick in range(10):
        probed.add([packb(fields)], tick / 30)
    assert StarterProfile([probed]).profile()["features"]["observation.state"]["dtype"] == dtype
