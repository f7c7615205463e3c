"""Nothing joins a cluster without its secret, and the secret stays in its file."""

import json
import secrets
import shutil
import socket
import ssl
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.cluster.harness import PATIENCE_SECONDS, wait_for


def refusal(daemon):
    assert daemon.popen.wait(PATIENCE_SECONDS) == 1
    return daemon.log()


def start_with_known_driver_port(cluster):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    return cluster.start(workers=1).start_application({"spark.driver.port": port}), port


def test_the_first_master_makes_a_private_secret(cluster):
    del cluster.environment["FAVILLA_SECRET_FILE"]
    path = cluster.folder / "config" / "favilla" / "cluster-secret"
    first = cluster.start(workers=1).master
    secret = path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and len(secret.strip()) == 64
    assert f"< {path}" in first.log()
    assert str(path) not in cluster.start_master().log() and path.read_text() == secret


@pytest.mark.parametrize(
    ("text", "mode", "named"),
    [
        (None, 0, "`favilla master` makes it"),
        ("x" * 64, 0o640, "chmod 600"),
        ("password\n", 0o600, "32 to 4096 bytes"),
    ],
)
def test_a_missing_exposed_or_short_secret_is_refused(cluster, text, mode, named):
    cluster.start_master()
    path = cluster.folder / "other"
    if text:
        path.write_text(text)
        path.chmod(mode)
    worker = cluster.spawn("worker", [cluster.url], {"spark.authenticate.secret.file": path})
    assert named in refusal(worker) and str(path) in worker.log()


@pytest.mark.parametrize(
    "words",
    [
        ["worker", "--work-dir", "work"],
        ["server", "--port", "0", "--master"],
        ["submit", "--kill", "driver-0", "--master"],
    ],
)
def test_another_secret_is_refused_by_name(cluster, words):
    master = cluster.start_master()
    cluster.secret_file.write_text(secrets.token_hex(32))
    assert "different cluster secret" in refusal(cluster.spawn(words[0], [*words[1:], cluster.url]))
    wait_for(lambda: "Refused a connection" in master.log(), "the master to log it")
    assert "Registered" not in master.log()


def test_an_executor_with_another_secret_is_refused(cluster):
    application, port = start_with_known_driver_port(cluster)
    home = {"root": str(cluster.folder), "application": "a", "host": "", "server": ""}
    launch = {
        "id": "1",
        "driver": f"127.0.0.1:{port}",
        "secret": list(secrets.token_hex(32).encode()),
        "cores": 1,
        "memory_bytes": 2**28,
        "bind": "127.0.0.1",
        "shuffle": home,
        "local_folders": [str(cluster.folder)],
    }
    command = [cluster.binary, "executor"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=cluster.folder, text=True, **pipes) as executor:
        print(json.dumps(launch), file=executor.stdin, flush=True)
        assert executor.wait(PATIENCE_SECONDS) == 1
        assert "different cluster secret" in executor.stderr.read()
    assert len(application.log.events("ExecutorAdded")) == 1


@pytest.mark.parametrize("certificate", [False, True])
def test_every_port_turns_away_a_client_without_the_secret(cluster, certificate):
    """Unlike our own processes, this client does not check the server, so the server must."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        if not shutil.which("openssl"):
            pytest.skip("needs openssl")
        pem = cluster.folder / "own.pem"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=cluster.favilla.invalid"
        subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True)
        context.load_cert_chain(pem)
    application, driver_port = start_with_known_driver_port(cluster)
    addresses = [cluster.url, cluster.workers[0].first_line()]
    for port in [driver_port, *(int(address.rpartition(":")[2]) for address in addresses)]:
        with (
            pytest.raises(ssl.SSLError, match="ALERT"),
            socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as plain,
            context.wrap_socket(plain) as secured,
        ):
            secured.recv(1)
    with application.session() as spark:
        assert spark.range(100).repartition(3).count() == 100


def test_the_secret_is_shown_nowhere(cluster):
    secret = cluster.secret_file.read_bytes()
    cluster.settings = {"spark.log.level": "TRACE"}
    application = cluster.start().start_application()
    with application.session() as spark:
        assert spark.range(100).repartition(3).count() == 100
        seen = [repr(spark.conf.getAll).encode()]
    for process in [*cluster.daemons, *cluster.executors()]:
        seen += [Path(f"/proc/{process.pid}", name).read_bytes() for name in ("cmdline", "environ")]
    application.driver.terminate()
    for path in cluster.folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            seen += [path.read_bytes()] if path != cluster.secret_file else []
    as_numbers = ",".join(map(str, secret)).encode()
    assert not any(secret in text or as_numbers in text.replace(b" ", b"") for text in seen)


def test_a_workers_folders_are_private(cluster):
    cluster.start(workers=1).start_application()
    worker = cluster.workers[0].folder
    patterns = ["work", "work/app-*", "work/app-*/0", "local/favilla-worker-*"]
    modes = [stat.S_IMODE(path.stat().st_mode) for it in patterns for path in worker.glob(it)]
    assert modes == [0o700] * len(patterns)
