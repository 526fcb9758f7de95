"""One adapter for each database engine. An engine that is unavailable skips its tests."""

import getpass
import json
import os
import shutil
import sqlite3
import uuid
from contextlib import closing, contextmanager

import pytest
from sqlglot import exp


class Database:
    """An adapter for a DB-API connection."""

    double_type = "DOUBLE"
    text_type = "TEXT"
    boolean_type = "BOOLEAN"
    integer_type = "BIGINT"
    table_options = ""

    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def quote_identifier(self, name):
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def fetch_rows(self, query, parameters=None):
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(query, *([parameters] if parameters else []))
            headings = [column[0] for column in cursor.description or ()]
            rows = cursor.fetchall() if headings else ()
            return [dict(zip(headings, row, strict=True)) for row in rows]

    def create_table(self, name, columns, types=None):
        """Create or replace a table. A column that is not in `types` has its values' type."""
        types = {heading: self.infer_type(cells) for heading, cells in columns.items()} | (
            types or {}
        )
        table = self.quote_identifier(name)
        schema = ", ".join(f"{self.quote_identifier(key)} {kind}" for key, kind in types.items())
        self.fetch_rows(f"DROP TABLE IF EXISTS {table}")
        self.fetch_rows(f"CREATE TABLE {table} ({schema}) {self.table_options}")
        rows = [
            ", ".join(map(self.format_literal, row)) for row in zip(*columns.values(), strict=True)
        ]
        if rows:
            self.fetch_rows(f"INSERT INTO {table} VALUES ({'), ('.join(rows)})")

    def infer_type(self, cells):
        types = {str: self.text_type, float: self.double_type, bool: self.boolean_type}
        present = {type(cell) for cell in cells}
        return next((name for kind, name in types.items() if kind in present), self.integer_type)

    def format_literal(self, value):
        if not isinstance(value, float):
            return exp.convert(value).sql(self.dialect)
        if self.dialect == "sqlite":
            return repr(value).replace("inf", "9e999").replace("nan", "NULL")
        if self.dialect == "mysql" and value - value != 0:
            pytest.skip("MySQL stores neither infinity nor NaN")
        return f"CAST('{value!r}' AS {self.double_type})"


class PostgresDatabase(Database):
    double_type = "DOUBLE PRECISION"


class ClickHouseDatabase(Database):
    double_type = "Nullable(Float64)"
    text_type = "Nullable(String)"
    boolean_type = "Nullable(Bool)"
    integer_type = "Nullable(Int64)"
    table_options = "ENGINE = Memory"

    def fetch_rows(self, query, parameters=None):
        output = self.connection.query(query, "JSONEachRow", params=parameters).bytes()
        return [json.loads(line) for line in output.splitlines()]


class SparkDatabase(Database):
    text_type = "STRING"

    def fetch_rows(self, query, parameters=None):
        return [row.asDict() for row in self.connection.sql(query, parameters).collect()]

    def create_table(self, name, columns, types=None):
        types = {key: self.infer_type(cells) for key, cells in columns.items()} | (types or {})
        rows = [
            ", ".join(
                f"CAST({self.format_literal(cell)} AS {kind})"
                for cell, kind in zip(row, types.values(), strict=True)
            )
            for row in list(zip(*columns.values(), strict=True)) or [[None] * len(types)]
        ]
        self.fetch_rows(
            f"CREATE OR REPLACE TEMPORARY VIEW {self.quote_identifier(name)} AS "
            f"SELECT * FROM VALUES ({'), ('.join(rows)}) "
            f"AS cells({', '.join(map(self.quote_identifier, types))}) "
            f"WHERE {all(columns.values())}"
        )


def get_socket(variable):
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set")


@contextmanager
def connect_duckdb():
    with pytest.importorskip("duckdb").connect(config={"threads": 1}) as connection:
        yield Database("duckdb", connection)


@contextmanager
def connect_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield Database("sqlite", connection)


@contextmanager
def connect_postgres():
    directory = get_socket("DERIVE_TEST_POSTGRES_SOCKET_DIRECTORY")
    import psycopg

    # The tables are temporary, so parallel test processes do not share them.
    options = "-c search_path=pg_temp -c statement_timeout=120s"
    with psycopg.connect(host=directory, user="postgres", options=options, autocommit=True) as link:
        yield PostgresDatabase("postgres", link)


@contextmanager
def connect_mysql():
    socket = get_socket("DERIVE_TEST_MYSQL_SOCKET")
    import pymysql

    with pymysql.connect(unix_socket=socket, user=getpass.getuser(), autocommit=True) as connection:
        database, name = Database("mysql", connection), f"derive_{uuid.uuid4().hex}"
        database.fetch_rows(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        database.fetch_rows(f"USE {name}")
        try:
            yield database
        finally:
            database.fetch_rows(f"DROP DATABASE {name}")


@contextmanager
def connect_clickhouse():
    with closing(pytest.importorskip("chdb.session").Session()) as session:
        yield ClickHouseDatabase("clickhouse", session)


@contextmanager
def connect_spark():
    builder = pytest.importorskip("pyspark.sql").SparkSession.builder
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.adaptive.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
    }
    with builder.master("local[1]").config(map=options).getOrCreate() as session:
        yield SparkDatabase("spark", session)


CONNECTORS = {
    "duckdb": connect_duckdb,
    "sqlite": connect_sqlite,
    "postgres": connect_postgres,
    "mysql": connect_mysql,
    "clickhouse": connect_clickhouse,
    "spark": connect_spark,
}
