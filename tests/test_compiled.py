import importlib

from brainlesslab import compiled

SOURCE = "from brainlesslab.compiled import kernel\n\n@kernel\ndef twice(x):\n    return 2 * x\n"


def test_a_kernel_is_cached_until_any_source_in_the_package_changes(tmp_path, monkeypatch):
    (tmp_path / "doubling.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("doubling")

    def loaded_from_disk():
        twice = importlib.reload(module).twice
        assert twice(2) == 4
        return bool(twice.stats.cache_hits)

    assert [loaded_from_disk(), loaded_from_disk()] == [False, True]
    monkeypatch.setattr(compiled, "_STAMP", b"after an upgrade")
    assert not loaded_from_disk()
