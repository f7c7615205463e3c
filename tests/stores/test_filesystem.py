"""The calls of Hadoop's FileSystem, on the disk and on S3."""

import json
from base64 import b64decode, b64encode

import pytest
from pyspark.errors import PySparkException
from pyspark.sql.connect import proto


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path, bucket):
    return f"file:{tmp_path}" if request.param == "disk" else f"{bucket}/root"


@pytest.fixture
def call(spark, root):
    def call(op, path, **more):
        command = proto.Command()
        command.extension.type_url = "favilla/filesystem"
        command.extension.value = json.dumps({"op": op, "path": f"{root}/{path}", **more}).encode()
        return json.loads(spark.client.execute_command(command)[0].iloc[0, 0])

    for path in ["d/a", "d/e/b"]:
        call("write", path, content=b64encode(b"\0\xff").decode())
    return call


def names(statuses, root):
    return [status["path"].removeprefix(f"{root}/") for status in statuses]


def test_status_list_glob_and_read(call, root):
    assert call("status", "none") is call("list", "none") is None
    assert call("status", "d")["is_folder"]
    assert call("status", "d/a")["bytes"] == 2
    assert names(call("list", "d"), root) == ["d/a", "d/e"]
    assert names(call("list", "d", recursive=True), root) == ["d/a", "d/e/b"]
    assert names(call("glob", "*/e/?"), root) == ["d/e/b"]
    assert call("glob", "x*") == []
    assert b64decode(call("read", "d/a")) == b"\0\xff"
    with pytest.raises(PySparkException, match="PATH_ALREADY_EXISTS"):
        call("write", "d/a", content="")
    assert call("write", "d/a", content="", overwrite=True)
    assert call("read", "d/a") == ""


def test_rename_and_delete(call, root):
    assert call("mkdirs", "d/e")
    assert not call("rename", "none", to=f"{root}/x")
    assert not call("rename", "d/a", to=f"{root}/d/e/b")
    assert not call("rename", "d", to=f"{root}/d/e")
    assert call("rename", "d/a", to=f"{root}/d/e")
    assert call("rename", "d", to=f"{root}/x/y")
    assert names(call("list", "", recursive=True), root) == ["x/y/e/a", "x/y/e/b"]
    with pytest.raises(PySparkException, match="not empty"):
        call("delete", "x")
    assert call("delete", "x/y/e/a")
    assert call("delete", "x", recursive=True)
    assert not call("delete", "x", recursive=True)
