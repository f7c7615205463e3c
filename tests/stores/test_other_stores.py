"""One journey through each of the other stores, on an emulator that the test starts on loopback.

A store is skipped where its emulator is not installed; `docs/stores.md` says how to get them.
"""

import base64
import hmac
import json
import os
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from email.utils import formatdate

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from scripts.servers import _await_port, _free_port
from tests.cluster.harness import wait_for
from tests.stores.s3 import ACCESS_KEY, SECRET_KEY


@contextmanager
def emulator(command, port, folder, environment=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not on the PATH")
    with (folder / "emulator.log").open("w") as log:
        environment = {**os.environ, **(environment or {})}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        _await_port(process, port)
        yield
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def seaweedfs(tmp_path):
    """Unlike moto, it checks signatures."""
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = ["master", "volume", "filer", "s3"]
    ports = {f"{part}.{kind}": _free_port() for part in parts for kind in ["port", "port.grpc"]}
    command = ["weed", "server", "-ip=127.0.0.1", "-dir=.", "-s3", "-s3.config=s3.json"]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64"]
    command += ["-volume.max=32", *(f"-{key}={port}" for key, port in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = boto3.client("s3", "us-east-1", None, False, None, endpoint, ACCESS_KEY, SECRET_KEY)

    def create_bucket():
        with suppress(BotoCoreError, ClientError):
            return client.create_bucket(Bucket="test")

    with emulator(command, ports["s3.port"], tmp_path):
        wait_for(create_bucket, "a bucket", pause=0.5)
        yield "s3a://test", {"fs.s3a.endpoint": endpoint, "fs.s3a.multipart.size": "5m"}


@pytest.fixture
def azurite(tmp_path):
    port, key = _free_port(), base64.b64encode(SECRET_KEY.encode()).decode()
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command += ["--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence"]
    with emulator(command, port, tmp_path, {"AZURITE_ACCOUNTS": f"account:{key}"}):
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        lines = ["PUT", *[""] * 11, *map(":".join, headers.items()), "/account/account/test"]
        signed = "\n".join([*lines, "restype:container"]).encode()
        signature = base64.b64encode(hmac.digest(SECRET_KEY.encode(), signed, "sha256")).decode()
        headers["Authorization"] = f"SharedKey account:{signature}"
        url = f"http://127.0.0.1:{port}/account/test?restype=container"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(url, headers=headers, method="PUT")).close()
        settings = {"fs.azure.account.key": key, "fs.azure.abfs.endpoint": f"127.0.0.1:{port}"}
        yield "abfs://test@account.dfs.core.windows.net", settings


@pytest.fixture
def gcs(s3, bucket):
    """Google's XML API is S3's with other headers, so the S3 server stands in for it."""

    def translate(request):
        headers = request.environ
        headers["HTTP_AUTHORIZATION"] = "anyone"
        if headers.get("HTTP_X_GOOG_IF_GENERATION_MATCH") == "0":
            headers["HTTP_IF_NONE_MATCH"] = "*"
        if source := headers.get("HTTP_X_GOOG_COPY_SOURCE"):
            headers["HTTP_X_AMZ_COPY_SOURCE"] = urllib.parse.quote(urllib.parse.unquote(source))

    settings = {"fs.gs.auth.type": "UNAUTHENTICATED", "fs.gs.storage.root.url": s3.endpoint}
    with s3.watch(translate):
        yield bucket.replace("s3a:", "gs:"), settings


@pytest.mark.parametrize("store", ["seaweedfs", "azurite", "gcs"])
def test_a_store(spark, request, store):
    root, settings = request.getfixturevalue(store)
    for key, value in settings.items():
        spark.conf.set(key, value)
    path = f"{root}/some table"

    def writer(start, stop):
        return spark.range(start, stop).withColumn("k", F.col("id") % 3).write.partitionBy("k")

    def ids(frame):
        return sorted(row.id for row in frame.collect())

    writer(0, 6).parquet(path)
    with pytest.raises(PySparkException, match="PATH_ALREADY_EXISTS"):
        writer(0, 6).parquet(path)
    writer(6, 8).parquet(path, "append")
    writer(9, 10).option("partitionOverwriteMode", "dynamic").parquet(path, "overwrite")
    assert ids(spark.read.parquet(path)) == [1, 2, 4, 5, 7, 9]
    assert ids(spark.read.parquet(f"{path}/k=[01]")) == [1, 4, 7, 9]

    lines = spark.range(0, 50_000, 1, 1).selectExpr("lpad(string(id), 400, '0')")
    lines.write.mode("overwrite").text(path)
    total = spark.read.option("recursiveFileLookup", True).text(path).selectExpr("sum(int(value))")
    assert total.first()[0] == sum(range(50_000))

    spark.sql(f"CREATE DATABASE {store} LOCATION '{root}/db'")
    writer(0, 3).saveAsTable(f"{store}.t")
    spark.sql(f"ALTER TABLE {store}.t RENAME TO {store}.u")
    assert ids(spark.table(f"{store}.u")) == [0, 1, 2]
    spark.sql(f"DROP DATABASE {store} CASCADE")
    with pytest.raises(PySparkException, match="PATH_NOT_FOUND"):
        spark.read.parquet(f"{root}/db").collect()
