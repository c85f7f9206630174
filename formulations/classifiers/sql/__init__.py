"""A rule as one plain SQL expression: CASE, comparisons and sums, and no subquery or alias.

`layout` joins and indents text. `dialects` spells names and numbers for each engine, `scales`
compares a column's amounts or times, and `readers` turns a test on a feature's values into SQL.
"""

SMALLEST = 5e-324  # as an edge, it parts zero from the numbers above it
