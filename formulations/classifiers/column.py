"""A candidate whose decisions are a column of the table."""

from dataclasses import dataclass

from ermopt.formulations.classifiers.classifier import Classifier
from ermopt.formulations.classifiers.sql.dialects import Dialect
from ermopt.formulations.classifiers.sql.scales import Flags
from ermopt.formulations.stored.schema import TEXT, stored
from ermopt.instances.arrays import Array
from ermopt.instances.tables.table import Table

CANDIDATE = "a candidate must accept (1) or refuse (0) each row"


@stored("column_rule", name=TEXT)
@dataclass(frozen=True)
class ColumnRule(Classifier):
    """Repeats the decision in a column."""

    name: str

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def _predict(self, table: Table) -> Array:
        return table[self.name].binary(CANDIDATE)

    def _sql(self, dialect: Dialect) -> str:
        return f"{Flags(dialect, self.name, ()).value} = 1"

    def __str__(self) -> str:
        return f"candidate {self.name!r}"
