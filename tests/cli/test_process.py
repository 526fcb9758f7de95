"""What only a real process shows: its imports, and its pipes."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

import derive


def restore_sigint():  # A job in the background inherits an order to ignore it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        (["--help"], {"sympy", "numpy", "rich"}),
        (["mle", "x ~ Normal(mu, v)"], {"numpy", "scipy", "rich", "ziamath", "polars"}),
        (["fit", "x ~ Normal(mu, v)", "-"], {"scipy", "rich", "ziamath", "fastexcel"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "derive", *arguments]
    run = subprocess.run(command, input="1 2 4", capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in imported and not imported & unneeded


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "derive", "families"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (0, b"")


def test_a_refusal_keeps_its_status_when_nobody_reads_it():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([sys.executable, "-m", "derive", "mle", "absent.txt"], stderr=writer)
    os.close(writer)
    assert run.returncode == 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_ctrl_c_ends_a_wait_for_data(tmp_path):
    os.mkfifo(pipe := tmp_path / "data")
    command = [sys.executable, "-m", "derive", "fit", "x ~ Poisson(r)", pipe]

    child = subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore_sigint)
    with child, pipe.open("w"):  # Opening waits until the child has done so too.
        time.sleep(0.1)
        child.send_signal(signal.SIGINT)
        assert (child.wait(10), child.stderr.read().strip()) == (130, b"")


def course(directory, lines):
    for week in range(4):
        rows = (f"$$(a + {k})^2 = a^2 + {2 * k}a + {k * k}$$" for k in range(1, lines))
        slip = f"$$g = (a - {week + 1})^2 = a^2 + {2 * week + 2}a + {(week + 1) ** 2}$$"
        (directory / f"week{week}.md").write_text("\n".join([*rows, slip]), "utf-8")
    return [sys.executable, "-m", "derive", "check", directory, "--format", "json"]


def test_a_course_checked_on_many_cores_has_the_report_of_one(tmp_path):
    run = subprocess.run(course(tmp_path, 130), capture_output=True, encoding="utf-8")
    assert (run.returncode, run.stderr) == (1, "")
    assert json.loads(run.stdout) == json.loads(derive.check(tmp_path).render("json"))
    assert json.loads(run.stdout)["counts"]["wrong"] == 4


@pytest.mark.skipif(not hasattr(os, "killpg"), reason="there are no process groups here")
def test_ctrl_c_ends_the_check_of_a_course_and_its_workers(tmp_path):
    command = course(tmp_path, 8000)
    options = {"stderr": subprocess.PIPE, "preexec_fn": restore_sigint, "process_group": 0}
    with subprocess.Popen(command, **options) as child:
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(2)
        while child.poll() is None:
            os.killpg(child.pid, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                child.wait(3)
        assert (child.returncode, child.stderr.read().strip()) == (130, b"")
