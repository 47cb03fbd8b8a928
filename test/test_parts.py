import json

import numpy as np

from ctx_verifier.evidence.calibration import Calibration
from ctx_verifier.parts import pack, unpack


def test_nested_parts_survive_json_with_their_arrays_set_aside():
    curves, arrays = np.arange(6, dtype=np.float32).reshape(2, 3), {}
    state = (Calibration(np.float32(-1), 2.0, curves), None, ("a", np.int64(3)), -curves)
    text = json.dumps(pack(state, arrays))
    part, nothing, pair, other = unpack(json.loads(text), arrays)
    assert (type(part), part.low, part.high, nothing, pair) == (Calibration, -1, 2, None, ("a", 3))
    assert part.log_odds is curves
    np.testing.assert_array_equal(other, -curves)
