import io
import sys

import pytest

from derive.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder: (status, standard output, standard error)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("derive.cli.gc", type("gc", (), {"set_threshold": int, "freeze": int}))

    def command(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["derive", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return command
