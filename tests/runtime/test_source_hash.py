import grimp
import pytest

from denoise.runtime import source_hash


@pytest.mark.parametrize("module", ["denoise.mergers.data.recorded_noise", "denoise.training.fit"])
def test_the_dependencies_include_all_that_import_linter_finds(module):
    graph = grimp.build_graph("denoise", cache_dir=None)
    expected = graph.find_upstream_modules(module)
    assert len(expected) > 10
    assert expected <= set(source_hash.find_dependencies(module))


def test_the_hash_follows_an_indirect_import_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(source_hash, "PACKAGE_PARENT", tmp_path)
    monkeypatch.setattr(source_hash, "_read_module", source_hash._read_module.__wrapped__)
    (tmp_path / "denoise").mkdir()

    def hash_after_writing(**sources):
        for name, source in sources.items():
            (tmp_path / f"denoise/{name}.py").write_text(source)
        return source_hash.hash_source("denoise.a")

    first = hash_after_writing(
        a="from denoise import (\n    b,\n)", b="def f():\n    from denoise.c import x", c="x = 1"
    )
    assert first == hash_after_writing(unrelated="x = 1") != hash_after_writing(c="x = 2")
