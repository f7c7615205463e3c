"""A daily sales job: clean raw CSV and JSON exports, enrich them, and publish Parquet.

    favilla submit examples/shop_pipeline.py [--orders N] [--folder PATH]

It is plain PySpark, so `spark-submit` runs it too and prints the same.
"""

import argparse
import csv
import json
import random
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

CUSTOMERS = 2_000
PRICES = {"kettle": 39.90, "grinder": 74.50, "beans": 12.25, "filter": 4.10, "mug": 8.00}


def generate_exports(folder: Path, orders: int) -> None:
    """Writes exports with the usual dirt: repeats, stray spaces, mixed case and bad numbers."""
    rng = random.Random(7)
    with (folder / "customers.json").open("w") as file:
        for customer in range(CUSTOMERS):
            address = {"country": rng.choice(["DE", "FR", "IT", "it", "NL", None])}
            tags = rng.sample(["newsletter", "business", "student"], rng.randrange(3))
            print(json.dumps({"id": customer, "address": address, "tags": tags}), file=file)
    with (folder / "orders.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["order_id", "customer_id", "placed_at", "product", "quantity", "price"])
        for order in range(orders):
            product = rng.choice(list(PRICES))
            row = [
                order,
                rng.randrange(CUSTOMERS),
                datetime(2025, 1, 1) + timedelta(minutes=rng.randrange(90 * 24 * 60)),
                rng.choice([product, product.upper(), f" {product} "]),
                "n/a" if rng.random() < 0.02 else rng.randint(1, 4),
                PRICES[product],
            ]
            writer.writerows([row] * (2 if rng.random() < 0.03 else 1))


def clean_orders(raw: DataFrame) -> DataFrame:
    """One row for each order that has a usable quantity, with its revenue."""
    return (
        raw.dropDuplicates(["order_id"])
        .withColumn("product", F.lower(F.trim("product")))
        .withColumn("quantity", F.col("quantity").try_cast("int"))
        .where(F.col("quantity") > 0)
        .withColumn("revenue", F.col("price").cast("decimal(10,2)") * F.col("quantity"))
    )


def mark_repeat_orders(orders: DataFrame) -> DataFrame:
    """Adds the days since the customer's previous order, NULL on their first."""
    history = Window.partitionBy("customer_id").orderBy("placed_at", "order_id")
    previous = F.lag("placed_at").over(history)
    return orders.withColumn("days_since_last", F.datediff("placed_at", previous))


def publish(spark: SparkSession, folder: Path) -> None:
    raw = spark.read.csv(str(folder / "orders.csv"), header=True, inferSchema=True)
    customers = spark.read.json(str(folder / "customers.json")).select(
        F.col("id").alias("customer_id"),
        F.coalesce(F.upper("address.country"), F.lit("unknown")).alias("country"),
        "tags",
    )
    print(f"Read {raw.count()} order lines and {customers.count()} customers")
    (
        mark_repeat_orders(clean_orders(raw))
        .join(customers, "customer_id")
        .withColumn("month", F.date_format("placed_at", "yyyy-MM"))
        .write.mode("overwrite")
        .partitionBy("country")
        .parquet(str(folder / "sales"))
    )


def report(spark: SparkSession, folder: Path) -> None:
    sales = spark.read.parquet(str(folder / "sales"))
    print(f"Published {sales.count()} clean orders")
    sales.printSchema()

    print("Sales by country")
    sales.groupBy("country").agg(
        F.count("*").alias("orders"),
        F.count_distinct("customer_id").alias("customers"),
        F.sum("revenue").alias("revenue"),
        F.round(F.avg("days_since_last"), 2).alias("days_between_orders"),
    ).orderBy(F.desc("revenue")).show()

    print("Italian revenue by customer tag")
    tagged = sales.where(F.col("country") == "IT").withColumn("tag", F.explode("tags"))
    tagged.groupBy("tag").agg(F.sum("revenue").alias("revenue")).orderBy("tag").show()

    print("The two best products of each month")
    sales.createOrReplaceTempView("sales")
    spark.sql("""
        WITH ranked AS (
            SELECT month, product, sum(revenue) AS revenue,
                   rank() OVER (PARTITION BY month ORDER BY sum(revenue) DESC) AS place
            FROM sales
            GROUP BY month, product
        )
        SELECT * FROM ranked WHERE place <= 2 ORDER BY month, place
    """).show()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=50_000, help="how many to generate")
    parser.add_argument("--folder", type=Path, help="keep the data here")
    args = parser.parse_args()

    spark = (
        SparkSession.builder.appName("shop-pipeline")
        .config("spark.sql.session.timeZone", "UTC")
        .getOrCreate()
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.folder or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        generate_exports(folder, args.orders)
        publish(spark, folder)
        report(spark, folder)
    spark.stop()


if __name__ == "__main__":
    main()
