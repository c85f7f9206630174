"""A budget that cannot be read is refused in words."""

import pytest

from ermopt import Budget, InputError


@pytest.mark.parametrize("amount", [10**400, {"column": None}, {"column": [1]}], ids=range(3))
def test_an_amount_that_is_no_float_or_name(amount):
    with pytest.raises(InputError, match="The budget's amount"):
        Budget(amount)


def test_a_price_that_no_float_holds():
    with pytest.raises(InputError, match="price of 'a'"):
        Budget(1, prices={"a": 10**400})
