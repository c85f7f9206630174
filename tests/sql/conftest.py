from functools import cache

import pytest

import engines

SERVER = [pytest.mark.server, pytest.mark.xdist_group("server")]
SPARK = [pytest.mark.spark, pytest.mark.xdist_group("spark")]


@pytest.fixture(scope="session")
def connect():
    opened = []

    @cache
    def connected(kind):
        opened.append(kind())
        return opened[-1]

    yield connected
    for each in opened:
        each.close()


@pytest.fixture(
    params=[
        pytest.param((engines.SQLite, None), id="sqlite-plain"),
        pytest.param((engines.SQLite, "sqlite"), id="sqlite"),
        pytest.param((engines.DuckDB, None), id="duckdb-plain"),
        pytest.param((engines.DuckDB, "duckdb"), id="duckdb"),
        pytest.param((engines.Postgres, None), id="postgres-plain", marks=SERVER),
        pytest.param((engines.Postgres, "postgres"), id="postgres", marks=SERVER),
        pytest.param((engines.MySQL, "mysql"), id="mysql", marks=SERVER),
        pytest.param((engines.Spark, "spark"), id="spark", marks=SPARK),
    ]
)
def database(request, connect):
    """An engine, whose `dialect` is its own or None."""
    kind, dialect = request.param
    engine = connect(kind)
    engine.dialect = dialect
    return engine
