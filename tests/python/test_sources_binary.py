"""Seeded properties of ORC and Avro: any table comes back as it was, and damage is an error."""

import datetime as dt
import random
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from pyarrow import orc
from pyspark.errors import PySparkException

CODECS = {
    "orc": ["none", "zlib", "snappy", "lzo", "lz4", "zstd"],
    "avro": ["uncompressed", "deflate", "snappy", "bzip2", "xz", "zstandard"],
}
# Tiny parts give a few rows many chunks, row groups and stripes.
SMALL_PARTS = {"orc.compress.size": 700, "orc.row.index.stride": 101, "orc.stripe.size": 9000}
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def whole(rng, bits):
    used = rng.choice([1, 4, bits // 2, bits - 1])
    return rng.choice([rng.randrange(-(2**used), 2**used), -(2**used), 2**used - 1])


def decimal(precision, scale):
    def make(rng):
        limit = 10 ** rng.randint(1, precision)
        return Decimal(f"{rng.randrange(1 - limit, limit)}e-{scale}")

    return pa.decimal128(precision, scale), make


def text(rng):
    return "".join(rng.choices("ab é😀", k=rng.choice([0, 1, 2, 12, 13, 40])))


SCALARS = [
    (pa.bool_(), lambda rng: rng.random() < 0.5),
    (pa.int8(), lambda rng: whole(rng, 8)),
    (pa.int16(), lambda rng: whole(rng, 16)),
    (pa.int32(), lambda rng: whole(rng, 32)),
    (pa.int64(), lambda rng: whole(rng, 64)),
    (pa.float32(), lambda rng: whole(rng, 16) / 8),
    (pa.float64(), lambda rng: rng.uniform(-1e9, 1e9)),
    decimal(2, 2),
    decimal(18, 3),
    decimal(38, 10),
    (pa.string(), text),
    (pa.binary(), lambda rng: rng.randbytes(rng.choice([0, 3, 20]))),
    (pa.date32(), lambda rng: EPOCH.date() + dt.timedelta(rng.randint(-700_000, 700_000))),
    (
        pa.timestamp("us", "UTC"),
        lambda rng: EPOCH + dt.timedelta(1, 0, whole(rng, 32) * rng.choice([1, 1000, 10**6])),
    ),
]


def random_type(rng, depth):
    """An Arrow type, and a function that makes its values, some of them null or repeated."""
    kind = rng.choice(["scalar", "list", "map", "struct"]) if depth else "scalar"
    if kind == "scalar":
        arrow, make = rng.choice(SCALARS)
    elif kind == "struct":
        fields = {f"f{at}": random_type(rng, depth - 1) for at in range(rng.randint(1, 3))}
        arrow = pa.struct({name: field[0] for name, field in fields.items()})
        make = lambda rng: {name: field[1](rng) for name, field in fields.items()}  # noqa: E731
    else:
        inner, item = random_type(rng, depth - 1)
        arrow = pa.list_(inner) if kind == "list" else pa.map_(pa.string(), inner)

        def make(rng):
            items = [item(rng) for _ in range(rng.choice([0, 1, 3]))]
            return items if kind == "list" else [(f"k{at}", x) for at, x in enumerate(items)]

    nulls, repeats, last = rng.choice([0, 0.1, 0.9]), rng.choice([0, 0.95]), []

    def value(rng):
        if not last or rng.random() >= repeats:
            last[:] = [None if rng.random() < nulls else make(rng)]
        return last[0]

    return arrow, value


def random_table(seed, rows):
    rng = random.Random(seed)
    columns = {"id": pa.array(range(rows))}
    for at in range(8):
        arrow, value = random_type(rng, rng.choice([0, 0, 1, 3]))
        columns[f"c{at}"] = pa.array([value(rng) for _ in range(rows)], arrow)
    return pa.table(columns)


def save(spark, table, format, codec, folder):
    writer = spark.createDataFrame(table).coalesce(1).write.options(**SMALL_PARTS)
    writer.save(str(folder), format, compression=codec)
    return next(folder.glob(f"*.{format}"))


def assert_same(actual, expected):
    assert actual.cast(expected.schema).sort_by("id").to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("format", CODECS)
def test_any_table_comes_back(spark, tmp_path, format, seed):
    table = random_table(seed, 1200)
    file = save(spark, table, format, CODECS[format][seed], tmp_path / "out")
    spark.conf.set("spark.sql.files.maxPartitionBytes", file.stat().st_size // 5)
    read = spark.read.load(str(file), format)
    assert_same(read.toArrow(), table)
    assert read.count() == len(table)
    some = [3, 505, 606, 1100]
    assert_same(read.where(read.id.isin(some)).toArrow(), table.take(some))

    if format == "orc":
        assert_same(orc.read_table(file), table)
    else:
        with file.open("rb") as stream:
            assert_same(pa.Table.from_pylist(list(fastavro.reader(stream)), table.schema), table)


@pytest.mark.parametrize("version", ["0.11", "0.12"])
@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "lz4", "zstd"])
def test_any_orc_table_from_pyarrow(spark, tmp_path, version, codec):
    table = random_table(version + codec, 1200)
    # Spark takes pyarrow's oldest dates to be Julian.
    table = table.select([field.name for field in table.schema if "date32" not in str(field.type)])
    options = {"row_index_stride": 100, "dictionary_key_size_threshold": 0.5}
    orc.write_table(table, tmp_path / "t.orc", file_version=version, compression=codec, **options)
    # pyarrow spoils some deeply nested columns when it writes.
    own = orc.read_table(tmp_path / "t.orc").cast(table.schema)
    table = table.select([name for name in table.column_names if own[name] == table[name]])
    read = spark.read.orc(str(tmp_path / "t.orc")).select(table.column_names)
    assert_same(read.toArrow(), table)
    assert_same(read.where("id in (250, 1001)").toArrow(), table.take([250, 1001]))


def damage(rng, content):
    at = rng.choice([rng.randrange(len(content)), len(content) - rng.randint(1, 300)])
    huge_number = b"\xfe" + b"\xff" * rng.choice([3, 7]) + b"\x0f"
    patch = rng.choice([rng.randbytes(1), rng.randbytes(4), huge_number, bytes(8)])
    return content[:at] + patch + content[at + len(patch) :]


@pytest.mark.parametrize(
    ("format", "codec"),
    [
        ("orc", "none"),
        ("orc", "lzo"),
        ("orc", "zstd"),
        ("avro", "uncompressed"),
        ("avro", "snappy"),
    ],
)
def test_damage_is_an_error_that_names_the_file(spark, tmp_path, format, codec):
    rng = random.Random(codec)
    file = save(spark, random_table(codec, 250), format, codec, tmp_path / "out")
    content, reader = (
        file.read_bytes(),
        spark.read.schema(spark.read.load(str(file), format).schema),
    )
    failures = 0
    for attempt in range(40):
        broken = tmp_path / f"broken{attempt}"
        is_cut = attempt < 5
        broken.write_bytes(content[: -rng.randint(1, 900)] if is_cut else damage(rng, content))
        try:
            reader.load(str(broken), format).where("id % 120 != 5").toArrow()
            assert not is_cut
        except PySparkException as error:
            failures += 1
            assert broken.name in error.getMessage()
            # That is how a panic in a decoder would be reported.
            assert "its content is malformed" not in error.getMessage()
    assert failures > 10


@pytest.mark.parametrize("format", CODECS)
def test_tables_and_partitions(spark, tmp_path, format):
    name = f"{format}_sales"
    spark.sql(
        f"CREATE TABLE {name} (n INT, tags ARRAY<STRING>, day DATE) USING {format} "
        f"PARTITIONED BY (day) LOCATION '{tmp_path}'"
    )
    try:
        spark.sql(f"INSERT INTO {name} VALUES (1, array('a'), DATE'2024-05-06'), (2, NULL, NULL)")
        expected = [(1, ["a"], dt.date(2024, 5, 6)), (2, None, None)]
        assert sorted(spark.table(name).collect()) == expected
        assert sorted(spark.sql(f"SELECT * FROM {format}.`{tmp_path}`").collect()) == expected
    finally:
        spark.sql(f"DROP TABLE {name}")


@pytest.mark.parametrize("format", CODECS)
def test_no_rows_keep_their_schema_and_stray_bytes_survive(spark, tmp_path, format):
    df = spark.sql("SELECT cast(x'61ff' AS STRING) AS s")
    df.limit(0).write.save(str(tmp_path), format, "append")
    assert spark.read.load(str(tmp_path), format).columns == ["s"]
    df.write.save(str(tmp_path), format, "append")
    assert spark.read.load(str(tmp_path), format).selectExpr("hex(s)").collect() == [("61FF",)]


@pytest.mark.parametrize("format", CODECS)
def test_damaged_files_can_be_ignored(spark, tmp_path, format):
    spark.range(5).write.save(str(tmp_path), format, "append")
    (tmp_path / f"a.{format}").write_text("id\n7\n")
    with pytest.raises(PySparkException, match=rf"a\.{format}"):
        spark.read.load(str(tmp_path), format).collect()
    assert spark.read.load(str(tmp_path), format, ignoreCorruptFiles=True).count() == 5
