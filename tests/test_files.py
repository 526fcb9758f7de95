import pytest

from derive import DeriveError, files

TEXT = "Soit $θ ≥ 0$ : la vraisemblance est maximale à $θ̂ = x̄$.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_unicode_encoding_is_read(encoding):
    assert files.decode(TEXT.encode(encoding)) == TEXT


@pytest.mark.parametrize("text", [r"$\\frac{a}{b}$", "θ̂=x̄±σ²", "x;é\n1;2"])
def test_short_runs_of_signs_are_not_taken_for_another_encoding(text):
    assert files.decode(text.encode()) == text


@pytest.mark.parametrize(
    ("text", "encoding"), [("côte ± 2µ", "cp1252"), ("Москва", "cp1251"), ("東京", "shift_jis")]
)
def test_legacy_encoding_must_be_selected(text, encoding):
    data = f"x\n{text}".encode(encoding)
    with files.use_encoding(encoding):
        assert files.decode(data) == f"x\n{text}"
    with files.use_encoding(None), pytest.raises(DeriveError, match=r"(?s)line 2 .*--encoding"):
        files.decode(data)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_overrides_selected_encoding(encoding):
    with files.use_encoding("cp1251"):
        assert files.decode(TEXT.encode(encoding)) == TEXT


@pytest.mark.parametrize("encoding", ["cp9999", "base64"])
def test_unknown_encoding_is_rejected(encoding):
    with pytest.raises(DeriveError, match="unknown text encoding"), files.use_encoding(encoding):
        pass


def test_binary_large_and_missing_files_are_refused(tmp_path):
    with pytest.raises(DeriveError, match="not a text file"):
        files.decode(bytes(range(256)) * 8)
    (tmp_path / "a").write_text("eleven byte")
    with pytest.raises(DeriveError, match="limit of 10 bytes"):
        files.read_text(tmp_path / "a", limit=10)
    with pytest.raises(DeriveError, match="no such file"):
        files.read_text(tmp_path / "b")


def test_writing_creates_directories_and_keeps_links(tmp_path):
    target = files.write_whole(tmp_path / "new/a.txt", "old")
    (tmp_path / "link").symlink_to(target)
    files.write_whole(tmp_path / "link", TEXT)
    assert target.read_text("utf-8") == TEXT


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    target = files.write_whole(tmp_path / "a.txt", "old")

    def write_half(path, data):
        path.write_text("ne")
        raise KeyboardInterrupt

    monkeypatch.setattr(type(target), "write_bytes", write_half)
    with pytest.raises(KeyboardInterrupt):
        files.write_whole(target, "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]
