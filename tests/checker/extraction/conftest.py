import pytest


@pytest.fixture
def write_files(tmp_path):
    """Write files below `tmp_path` by relative name, and return the path of the first."""

    def write(contents):
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / next(iter(contents))

    return write
