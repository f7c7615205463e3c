"""Jobs whose full runs a rehearsal must predict. Arguments: the job's name, a folder, its rows."""

import sys

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F


def prepare(spark, folder, rows):
    def noise(salt, below):
        return F.pmod(F.xxhash64("id", F.lit(salt)), F.lit(below))

    customers = rows // 4
    spark.range(0, rows, 1, 8).select(
        "id",
        F.floor(F.col("id") / 4).alias("basket"),
        noise(1, customers).alias("customer"),
        F.when(noise(2, 10) < 7, 0).otherwise(noise(3, customers)).alias("hot"),
        noise(4, 5000).alias("shop"),
        F.md5(F.col("id").cast("string")).alias("note"),
    ).write.parquet(f"{folder}/sales")
    people = spark.range(0, customers, 1, 4)
    name = F.sha1(F.col("id").cast("string")).alias("name")
    people.select(F.col("id").alias("key"), name).write.parquet(f"{folder}/people")


def ranked(sales, key):
    return sales.withColumn("n", F.row_number().over(Window.partitionBy(key).orderBy("note")))


def staged(sales, folder):
    sales.where("shop < 2500").write.mode("overwrite").parquet(f"{folder}/staged")
    return ranked(sales.sparkSession.read.parquet(f"{folder}/staged"), "hot")


JOBS = {
    "repartition": lambda s, p, _: s.repartition(16, "customer"),
    "skewed repartition": lambda s, p, _: s.repartition(16, "hot"),
    "window": lambda s, p, _: ranked(s, "customer"),
    "skewed window": lambda s, p, _: ranked(s, "hot"),
    "join": lambda s, p, _: s.join(p.hint("merge"), s.customer == p.key),
    "skewed join": lambda s, p, _: s.join(p.hint("merge"), s.hot == p.key, "full"),
    "free join": lambda s, p, _: s.join(p, s.customer == p.key, "left"),
    "few groups": lambda s, p, _: s.groupBy("shop").agg(F.sum("id"), F.max("note")),
    "many groups": lambda s, p, _: s.groupBy("customer").agg(F.max("note")),
    "clustered groups": lambda s, p, _: s.groupBy("basket").agg(F.max("note")),
    "skewed groups": lambda s, p, _: s.groupBy("hot").agg(F.max("note")),
    "distinct": lambda s, p, _: s.select("note", "shop").distinct(),
    "sort": lambda s, p, _: s.orderBy("note"),
    "cached": lambda s, p, _: ranked(s.where("shop < 2500").cache(), "customer"),
    "staged": lambda s, p, folder: staged(s, folder),
}

if __name__ == "__main__":
    name, folder, rows = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    if name == "prepare":
        prepare(spark, folder, int(rows))
    else:
        tables = [spark.read.parquet(f"{folder}/{table}") for table in ("sales", "people")]
        JOBS[name](*tables, folder).write.mode("overwrite").parquet(f"{folder}/out")
