"""Ordinary PySpark unit tests. Run them with `pytest --favilla examples`."""

from datetime import datetime
from decimal import Decimal

import pytest
from pyspark.sql import SparkSession
from shop_pipeline import clean_orders, mark_repeat_orders


@pytest.fixture(scope="module")
def spark():
    session = SparkSession.builder.master("local[2]").getOrCreate()
    yield session
    session.stop()


def test_cleaning_drops_repeats_and_bad_quantities(spark):
    raw = spark.createDataFrame(
        [(1, " MUG ", "2", 8.0), (1, " MUG ", "2", 8.0), (2, "beans", "n/a", 12.25)],
        "order_id int, product string, quantity string, price double",
    )
    assert clean_orders(raw).select("product", "revenue").collect() == [("mug", Decimal(16))]


def test_gaps_are_measured_for_each_customer(spark):
    orders = spark.createDataFrame(
        [(1, 7, datetime(2025, 1, 1)), (2, 8, datetime(2025, 1, 2)), (3, 7, datetime(2025, 1, 5))],
        "order_id int, customer_id int, placed_at timestamp",
    )
    rows = mark_repeat_orders(orders).orderBy("order_id").collect()
    assert [row.days_since_last for row in rows] == [None, None, 4]
