"""Runs object_storage/cases.py in a network namespace that has only loopback.

A cloud client that lacks credentials asks a metadata address for some. There, no mistake can reach one.
"""

import subprocess
import sys

import pytest
from helpers import ROOT, need_module, program, unavailable

FOLDER = ROOT / "tests/object_storage"


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("cases", ["s3 and killed", "s3 and not killed", "not s3"])
def test_in_a_namespace(cases, request, tmp_path):
    for name in ("obstore", "moto", "boto3"):
        need_module(name)
    if not (FOLDER / "node_modules/azurite").exists():
        unavailable("Azurite (npm install --prefix tests/object_storage)")
    inside = [program("unshare"), "--net", "--map-root-user", "sh", "-c", '"$0" link set lo up && exec "$@"']
    inside.append(program("ip"))
    if subprocess.run([*inside, "true"]).returncode:
        unavailable("support for network namespaces")
    options = [
        "-q",
        "-k",
        cases,
        f"--kills={request.config.getoption('kills')}",
        f"--basetemp={tmp_path}/inner",
    ]
    command = [*inside, sys.executable, "-m", "pytest", FOLDER / "cases.py", "-pno:cacheprovider", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
