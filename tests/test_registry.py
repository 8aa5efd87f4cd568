import importlib
import json
import sys

import pytest

from denoise import registry
from denoise.errors import DenoiseError

PLUGIN = """
from torch import nn
import denoise

@denoise.register("{kind}")
class Mine(nn.Identity):
    def __init__(self, width: int = 1):
        super().__init__()
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_KINDS", {})
    monkeypatch.setattr(registry, "_LOADERS", [])
    before = set(sys.modules)

    def write(name, kind="mine"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(PLUGIN.format(kind=kind))
        return path

    yield write
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


@pytest.mark.parametrize("imported_first", [False, True])
def test_a_plugin_and_its_import_are_one_module(plugin, tmp_path, monkeypatch, imported_first):
    path = plugin("my_things.py")
    if imported_first:
        monkeypatch.syspath_prepend(tmp_path)
        first = importlib.import_module("my_things").Mine
    registry.load_plugins([path, path])
    assert importlib.import_module("my_things").Mine is registry.get_class("mine")
    assert not imported_first or registry.get_class("mine") is first


def test_a_plugin_may_also_be_imported_as_part_of_a_package(plugin, tmp_path, monkeypatch):
    registry.load_plugins([plugin("my_package/things.py")])
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("my_package.things").Mine is registry.get_class("mine")


def test_plugins_hide_no_other_module(plugin):
    registry.load_plugins([plugin("a/json.py", "one"), plugin("b/json.py", "two"), plugin("x-1.py", "three")])
    assert sys.modules["json"] is json
    assert len({registry.get_class(kind) for kind in ("one", "two", "three")}) == 3


def test_two_files_cannot_claim_one_kind(plugin):
    with pytest.raises(DenoiseError, match="already belongs"):
        registry.load_plugins([plugin("one_file.py"), plugin("other_file.py")])


def test_users_annotations_are_not_enforced(plugin):
    registry.load_plugins([plugin("loose.py")])
    assert registry.build({"kind": "mine", "width": 0.5}).spec["width"] == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"widht": 3}, "does not take the setting `widht`. Its settings are width, levels, network, lr"),
        ({"width": 2.5}, "`width` = 2.5; it must be an integer"),
        ({"lr": "fast"}, "`lr` = 'fast'; it must be a number"),
    ],
)
def test_an_invalid_setting_is_named(settings, message):
    with pytest.raises(DenoiseError, match=message):
        registry.build({"kind": "unet2d"} | settings)
