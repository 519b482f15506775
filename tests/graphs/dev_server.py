"""The real `langgraph dev`, on the `langgraph.json` of a folder."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.memory.parts import free_port

OFFLINE = {"LANGGRAPH_NO_VERSION_CHECK": "true", "LANGGRAPH_CLI_NO_ANALYTICS": "1"}


@contextmanager
def langgraph_dev(folder, **variables):
    port = free_port()
    program = Path(sys.executable).with_name("langgraph")
    command = [program, "dev", "--no-browser", "--no-reload", f"--port={port}"]
    with (folder / "server.log").open("w") as log:
        environment = {**os.environ, **OFFLINE, **variables}
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        wait_until_up(f"http://127.0.0.1:{port}", server, folder / "server.log")
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait(60)
    assert "BlockingError" not in (folder / "server.log").read_text()


def wait_until_up(url, server, log):
    for _ in range(600):
        assert server.poll() is None, log.read_text()
        try:
            httpx.get(f"{url}/ok").raise_for_status()
            return
        except httpx.HTTPError:
            time.sleep(0.3)
    pytest.fail(log.read_text())
