"""Slips in changing or decoding a program are refused in words, and a false ray is found."""

from dataclasses import replace

import numpy as np
import pytest

import ermopt
from ermopt import InputError

PROGRAM = ermopt.examples.savings().program()
ONES = np.ones(len(PROGRAM.costs))


@pytest.mark.parametrize(
    ("rows", "limits"), [(["a"] * len(ONES), 1), ([ONES, [1]], 1), (ONES, "a"), ({0: 1}, 1)]
)
def test_rows_that_are_not_numbers(rows, limits):
    with pytest.raises(InputError, match="Give each row"):
        PROGRAM.with_rows(rows, limits)


@pytest.mark.parametrize("equal", ["no", 1, None, [True, False, True]])
def test_equal_that_is_not_true_or_false(equal):
    with pytest.raises(InputError, match="equal is"):
        PROGRAM.with_rows([ONES, ONES], 1, equal)


def test_equal_by_row():
    assert PROGRAM.with_rows([ONES, ONES], 1, [True, False]).equal[-2:].tolist() == [True, False]


def test_decoding_a_result_in_place_of_its_point():
    with pytest.raises(InputError, match=r"result\.x"):
        PROGRAM.decode(ermopt.solve(PROGRAM))


def test_a_bounded_result_cannot_hold_a_ray():
    result = ermopt.solve(PROGRAM)
    assert ermopt.verify(PROGRAM, result)
    assert not ermopt.verify(PROGRAM, replace(result, ray=ONES))
