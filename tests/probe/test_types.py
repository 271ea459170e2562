from types import SimpleNamespace

import numpy as np
import pytest

from recorder.probe.starter_profile import StarterProfile
from recorder.probe.topics import ProbedTopic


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
    topic = ProbedTopic("", "msgpack")
    for tick in range(10):
        topic.add(fields, tick / 30)
    probed = SimpleNamespace(endpoint="ipc://arm", description=None, topics={"": topic})
    assert StarterProfile([probed]).profile()["features"]["observation.state"]["dtype"] == dtype
