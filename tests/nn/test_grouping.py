import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

import qlassify as ql


@given(n=st.integers(1, 60), data=st.data())
def test_groupings_sum_the_right_columns(n, data):
    k, x = data.draw(st.integers(1, n)), torch.rand(2, 4, n, dtype=torch.float64)
    blocks = [block.sum(-1) for block in np.array_split(x.numpy(), k, axis=-1)]
    np.testing.assert_allclose(ql.LexGrouping(n, k)(x), np.stack(blocks, -1))
    np.testing.assert_allclose(
        ql.ModGrouping(n, k)(x), np.stack([x[..., i::k].sum(-1) for i in range(k)], -1)
    )


@pytest.mark.parametrize("grouping", [ql.LexGrouping, ql.ModGrouping])
def test_grouping_edges(grouping):
    assert grouping(35, 10)(torch.ones(35)).min() == 3
    assert grouping(35, 10)(torch.ones(0, 35)).shape == (0, 10)
    with pytest.raises(ql.InputError, match="from 1 to 3, but got 4"):
        grouping(3, 4)
    with pytest.raises(ql.InputError, match=r"takes 3 columns, but x has shape \(5,\)"):
        grouping(3, 2)(torch.ones(5))


def test_scale_is_learned_or_fixed():
    learned, fixed = ql.Scale(2), ql.Scale(2, [2, 3], learn=False)
    assert [len(list(module.parameters())) for module in (learned, fixed)] == [1, 0]
    assert fixed(learned(torch.ones(2))).tolist() == [2, 3]
