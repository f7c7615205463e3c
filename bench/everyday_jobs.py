"""The jobs of the `everyday` suite, each in the DataFrame API and in SQL.

A job reads the views of `bench.everyday`, and gives the rows that are then written as Parquet.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

WIDE_COLUMNS = 200
KINDS = ["view", "click", "search", "cart", "buy", "refund"]
_CSV_SCHEMA = "id long, who long, kind string, time timestamp, amount decimal(9, 2), url string"
_ORDER = "id long, who struct<name: string, age: int>, items array<struct<sku: string, n: int>>"
_LOG_LINE = r'^(\S+) - \[([^]]+)\] "(\w+) (\S+)" (\d+) (\d+)$'
_CUTS = [100, 300, 500, 700, 900]
_RECENT = "PARTITION BY who ORDER BY time, id"
_MERGE = """MERGE INTO delta.`{table}` old
  USING (SELECT id * 7 id, who, 'changed' kind, time, amount, url FROM events WHERE id % 20 = 0) new
  ON old.id = new.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""

SQL = {
    "csv to parquet": "SELECT * FROM events_csv",
    "deduplicate": """SELECT id, who, kind, time, amount, url FROM (SELECT *, row_number()
        OVER (PARTITION BY who ORDER BY time DESC, id) n FROM events) WHERE n = 1""",
    "global sort": "SELECT * FROM events ORDER BY time, id",
    "parse logs": f"""SELECT regexp_extract(line, r'{_LOG_LINE}', 1) address,
        regexp_extract(line, r'{_LOG_LINE}', 4) path, int(regexp_extract(line, r'{_LOG_LINE}', 5))
        status FROM logs WHERE line RLIKE 'GET|POST'""",
    "clean strings": """SELECT id, initcap(trim(name)) name, regexp_replace(phone, '[^0-9]', '')
        phone, split(lower(email), '@')[1] domain FROM people""",
    "parse dates": """SELECT id, date_format(seen, 'yyyy-MM') month, datediff(seen, born) days,
        dayofweek(born) weekday FROM (SELECT id, to_timestamp(seen, 'dd/MM/yyyy HH:mm:ss') seen,
        to_date(born, 'MMM d, yyyy') born FROM people)""",
    "explode json": """SELECT item.sku, sum(item.n) n, max(who.age) age FROM orders_json
        LATERAL VIEW explode(items) AS item GROUP BY item.sku""",
    "pivot": f"""SELECT * FROM (SELECT who, kind, amount FROM events)
        PIVOT (sum(amount) FOR (kind) IN ({", ".join(f"'{kind}' {kind}" for kind in KINDS)}))""",
    "wide table": "SELECT {} FROM wide".format(
        ", ".join(f"coalesce(c{n}, 0) + 1 c{n}" for n in range(WIDE_COLUMNS))
    ),
    "sessions": f"""SELECT who, visit, count(*) n, sum(amount) amount FROM (SELECT *, sum(is_new)
        OVER ({_RECENT}) visit FROM (SELECT *, if(unix_seconds(time) - unix_seconds(lag(time)
        OVER ({_RECENT})) < 86400, 0, 1) is_new FROM events)) GROUP BY who, visit""",
    "enrich": """SELECT e.id, e.amount, p.email FROM events e LEFT JOIN people p ON e.who = p.id
        WHERE e.kind <> 'view'""",
    "distinct counts": """SELECT date(time) day, kind, count(DISTINCT who) people,
        count(DISTINCT url) pages FROM events GROUP BY 1, 2""",
    "collect sets": "SELECT who, sort_array(collect_set(kind)) kinds FROM events GROUP BY who",
    "count words": """SELECT word, count(*) n FROM logs LATERAL VIEW explode(split(line, ' '))
        AS word GROUP BY word""",
    "new rows": "SELECT who, url FROM events EXCEPT SELECT who, url FROM events WHERE id % 3 > 0",
    "udf": "SELECT id, initials(name) initials FROM people",
    "self-join count": """SELECT count(*) n FROM (SELECT id % 1000 k FROM events) a
        JOIN (SELECT id % 1000 k FROM events) b USING (k)""",
    "to pandas": "SELECT * FROM events WHERE id % 4 = 0",
    "cached reuse": """SELECT e.kind, e.amount, p.id % 100 area FROM events e
        JOIN people p ON e.who = p.id""",
    "delta merge": _MERGE,
}


def _initials() -> Callable[[str], str]:
    """A local function travels by value, so the workers need not import this module."""
    return lambda name: "".join(word[0] for word in name.split()).upper()


def _frames(spark: Any) -> dict[str, Callable[[], Any]]:
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    events, people, logs = map(spark.table, ["events", "people", "logs"])
    recent, line = Window.partitionBy("who").orderBy("time", "id"), F.col("line")
    newest = F.row_number().over(Window.partitionBy("who").orderBy(F.desc("time"), "id"))
    pause = F.unix_seconds("time") - F.unix_seconds(F.lag("time").over(recent))
    keys = events.select((F.col("id") % 1000).alias("k"))
    return {
        "csv to parquet": lambda: spark.table("events_csv"),
        "deduplicate": lambda: events.withColumn("n", newest).where("n = 1").drop("n"),
        "global sort": lambda: events.orderBy("time", "id"),
        "parse logs": lambda: logs.where(line.rlike("GET|POST")).select(
            F.regexp_extract(line, _LOG_LINE, 1).alias("address"),
            F.regexp_extract(line, _LOG_LINE, 4).alias("path"),
            F.regexp_extract(line, _LOG_LINE, 5).cast("int").alias("status"),
        ),
        "clean strings": lambda: people.select(
            "id",
            F.initcap(F.trim("name")).alias("name"),
            F.regexp_replace("phone", "[^0-9]", "").alias("phone"),
            F.split(F.lower("email"), "@")[1].alias("domain"),
        ),
        "parse dates": lambda: (
            people.withColumn("seen", F.to_timestamp("seen", "dd/MM/yyyy HH:mm:ss"))
            .withColumn("born", F.to_date("born", "MMM d, yyyy"))
            .select(
                "id",
                F.date_format("seen", "yyyy-MM").alias("month"),
                F.datediff("seen", "born").alias("days"),
                F.dayofweek("born").alias("weekday"),
            )
        ),
        "explode json": lambda: (
            spark.table("orders_json")
            .withColumn("item", F.explode("items"))
            .groupBy(F.col("item.sku").alias("sku"))
            .agg(F.sum("item.n").alias("n"), F.max("who.age").alias("age"))
        ),
        "pivot": lambda: events.groupBy("who").pivot("kind", KINDS).sum("amount"),
        "wide table": lambda: spark.table("wide").withColumns(
            {f"c{n}": F.coalesce(f"c{n}", F.lit(0)) + 1 for n in range(WIDE_COLUMNS)}
        ),
        "sessions": lambda: (
            events.withColumn("is_new", F.when(pause < 86400, 0).otherwise(1))
            .withColumn("visit", F.sum("is_new").over(recent))
            .groupBy("who", "visit")
            .agg(F.count("*").alias("n"), F.sum("amount").alias("amount"))
        ),
        "enrich": lambda: (
            events.where(events.kind != "view")
            .join(people, events.who == people.id, "left")
            .select(events.id, "amount", "email")
        ),
        "distinct counts": lambda: events.groupBy(F.to_date("time").alias("day"), "kind").agg(
            F.countDistinct("who").alias("people"), F.countDistinct("url").alias("pages")
        ),
        "collect sets": lambda: events.groupBy("who").agg(
            F.sort_array(F.collect_set("kind")).alias("kinds")
        ),
        "count words": lambda: (
            logs.select(F.explode(F.split(line, " ")).alias("word")).groupBy("word").count()
        ),
        "new rows": lambda: events.select("who", "url").subtract(
            events.where("id % 3 > 0").select("who", "url")
        ),
        "udf": lambda: people.select("id", F.udf(_initials())("name").alias("initials")),
        "self-join count": lambda: keys.join(keys, "k").agg(F.count("*").alias("n")),
        "to pandas": lambda: events.where(F.col("id") % 4 == 0),
        "cached reuse": lambda: events.join(people, events.who == people.id).select(
            "kind", "amount", (people.id % 100).alias("area")
        ),
    }


@dataclass(frozen=True)
class Job:
    name: str
    """Or `prepare`, which makes the views of the text files."""
    in_sql: bool
    inputs: str
    output: str


def run(spark: Any, job: Job) -> list[Any]:
    """Gives the values to compare, or nothing if they are in the output."""
    if job.name == "prepare":
        csv = spark.read.schema(_CSV_SCHEMA).csv(f"{job.inputs}/events_csv", header=True)
        csv.createOrReplaceTempView("events_csv")
        orders = spark.read.schema(_ORDER).json(f"{job.inputs}/orders_json")
        orders.createOrReplaceTempView("orders_json")
        spark.udf.register("initials", _initials())
        return []
    if job.name == "delta merge":
        spark.sql(_MERGE.format(table=job.output)).collect()
        return []
    rows = spark.sql(SQL[job.name]) if job.in_sql else _frames(spark)[job.name]()
    if job.name == "to pandas":
        local = rows.toPandas()
        return [len(local), int(local.who.sum())]
    if job.name == "cached reuse":
        rows.cache()
        totals = [rows.where(f"amount > {cut}").groupBy("kind").max("area") for cut in _CUTS]
        found = [sorted(map(list, total.collect())) for total in totals]
        rows.unpersist()
        return found
    rows.write.parquet(job.output)
    return []
