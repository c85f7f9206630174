"""The databases that a rule's SQL is run on. Each loads a data frame with its natural types."""

import os
import sqlite3
from datetime import date, datetime

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

ZONE = "America/St_Johns"  # off UTC by hours and a half, with summer time
TYPES = {name: name for name in ("boolean", "double", "date", "timestamp", "text")}
TYPES |= {"integer": "bigint", "decimal": "decimal(20, 6)"}


def setting(name):
    """Return where a server is. Without it skip, or in CI fail."""
    if found := os.environ.get(name):
        return found
    missing = pytest.fail if os.environ.get("ERMOPT_REQUIRE_SERVERS") else pytest.skip
    return missing(f"{name} is not set; see docs/development.md")


def arrow(frame):
    """Number the rows. A frame's NaN becomes NULL, unless it is an Arrow table already."""
    table = pa.table(frame) if isinstance(frame, pd.DataFrame) else frame
    table = table.select([name for name in table.column_names if name != "__index_level_0__"])
    return table.append_column("row_no", pa.array(range(len(table))))


def kind_of(field):
    kinds = {
        "boolean": pa.types.is_boolean,
        "integer": pa.types.is_integer,
        "double": pa.types.is_floating,
        "decimal": pa.types.is_decimal,
        "date": pa.types.is_date,
        "zoned": lambda kind: pa.types.is_timestamp(kind) and kind.tz,
        "timestamp": pa.types.is_timestamp,
    }
    return next((name for name, test in kinds.items() if test(field.type)), "text")


class Engine:
    """A table called t, in a database that speaks DB-API."""

    quote, parameter, types = '"', "?", None

    def load(self, frame):
        table = arrow(frame)
        names = (
            self.quote + n.replace(self.quote, 2 * self.quote) + self.quote
            for n in table.column_names
        )
        types = (self.types[kind_of(field)] for field in table.schema)
        columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, types, strict=True))
        cursor = self.connection.cursor()
        cursor.execute("DROP TABLE IF EXISTS t")
        cursor.execute(f"CREATE TEMPORARY TABLE t ({columns})")
        rows = zip(*([self.cell(c) for c in column.to_pylist()] for column in table), strict=True)
        marks = ", ".join([self.parameter] * table.num_columns)
        cursor.executemany(f"INSERT INTO t VALUES ({marks})", list(rows))

    def cell(self, value):
        return value

    def fetch(self, query):
        cursor = self.connection.cursor()
        cursor.execute(query)
        return cursor.fetchall()

    def select(self, *expressions):
        """Return a column of floats for each expression."""
        rows = self.fetch(f"SELECT {', '.join(expressions)} FROM t ORDER BY row_no")
        return np.array(rows, float).T

    def close(self):
        self.connection.close()


class SQLite(Engine):
    name, error = "sqlite", sqlite3.Error
    types = dict.fromkeys(["boolean", "integer"], "INTEGER") | {"double": "REAL"}
    types |= dict.fromkeys(["decimal", "date", "zoned", "timestamp", "text"], "TEXT")

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")

    def cell(self, value):
        if isinstance(value, datetime):
            return value.isoformat("T" if value.tzinfo else " ")
        return value if isinstance(value, int | float | str | None) else str(value)


class DuckDB(Engine):
    name, error = "duckdb", duckdb.Error

    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1, "memory_limit": "1GB"})
        self.connection.execute(f"SET TimeZone = '{ZONE}'")

    def load(self, frame):
        self.connection.register("t", arrow(frame))

    def fetch(self, query):
        return self.connection.execute(query).fetchall()


class Postgres(Engine):
    name, parameter = "postgres", "%s"
    types = TYPES | {"double": "float8", "zoned": "timestamptz"}

    def __init__(self):
        address = setting("ERMOPT_POSTGRES")
        import psycopg

        self.connection, self.error = psycopg.connect(address, autocommit=True), psycopg.Error
        # With only its own temporary tables in sight, it can drop nobody else's.
        self.connection.execute(
            f"SET TimeZone = '{ZONE}'; SET search_path = pg_temp; SET jit = off"
        )


class MySQL(Engine):
    name, quote, parameter = "mysql", "`", "%s"
    types = TYPES | dict.fromkeys(["zoned", "timestamp"], "datetime(6)")

    def __init__(self):
        socket = setting("ERMOPT_MYSQL")
        import pymysql

        self.connection, self.error = (
            pymysql.connect(unix_socket=socket, user="root"),
            pymysql.Error,
        )
        self.fetch("CREATE DATABASE IF NOT EXISTS ermopt_tests CHARACTER SET utf8mb4")
        self.fetch("USE ermopt_tests")
        self.fetch("SET time_zone = '-03:30'")

    def cell(self, value):
        if isinstance(value, date):
            return str(value).removesuffix("+00:00")
        return None if value != value else value  # it has no NaN


class Spark(Engine):
    name = "spark"

    def __init__(self):
        setting("ERMOPT_SPARK")
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        settings = {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.sql.session.timeZone": ZONE,
            "spark.sql.shuffle.partitions": 1,
            "spark.sql.timestampType": "TIMESTAMP_LTZ",
        }
        self.session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        self.error = PySparkException

    def load(self, frame):
        from pyspark.sql.pandas.types import from_arrow_schema

        table = arrow(frame)
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        self.session.createDataFrame(table, schema).createOrReplaceTempView("t")

    def fetch(self, query):
        return [tuple(row) for row in self.session.sql(query).collect()]

    def close(self):
        self.session.stop()
