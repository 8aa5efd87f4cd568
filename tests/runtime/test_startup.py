import subprocess
import sys

CHECK = """
import gc, sys
from denoise.runtime.startup import preload_module
gc.collect()
frozen, collections = gc.get_freeze_count(), []
gc.callbacks.append(lambda phase, _: collections.append(phase))
preload_module("numpy")
assert "numpy" in sys.modules and not collections and gc.get_freeze_count() > frozen and gc.isenabled()
"""


def test_preloading_skips_collection_and_then_turns_it_on_again():
    subprocess.run([sys.executable, "-c", CHECK], check=True)
