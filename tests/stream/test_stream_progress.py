"""The progress bar."""

import os
import pty
import subprocess
import sys

SLOW = """
import sys, time, types, numpy as np, nthdim as nd
class Slow:
    shape, dtype, chunks, pause = (40, 20_000), np.dtype("f4"), (1, 20_000), 2.1
    def __getitem__(self, key):
        time.sleep(self.pause)
        self.pause = 0
        return np.ones(self.shape, self.dtype)[key]
if sys.argv[1] == "notebook":
    class Handle:
        display = update = print
    shell = types.SimpleNamespace(kernel=True)
    sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
    sys.modules["IPython.display"] = types.SimpleNamespace(DisplayHandle=Handle, HTML=repr)
with nd.options(memory="1MB", progress={"off": False, "on": True}.get(sys.argv[1])):
    assert float(nd.wrap(Slow()).sum()) == 800_000
"""


def test_slow_work_shows_a_bar_only_where_someone_watches():
    def start(setting, is_terminal):
        ours, theirs = pty.openpty() if is_terminal else os.pipe()
        process = subprocess.Popen(
            [sys.executable, "-c", SLOW, setting], stdout=theirs, stderr=theirs
        )
        return process, ours, theirs

    def output(process, ours, theirs):
        assert process.wait() == 0
        os.write(theirs, b"end")
        text = b""
        while not text.endswith(b"end"):
            text += os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return text.decode().removesuffix("end")

    cases = [("auto", True), ("on", False), ("notebook", False), ("auto", False), ("off", True)]
    terminal, forced, notebook, *silent = [
        output(*each) for each in [start(*case) for case in cases]
    ]
    for line in terminal, forced:
        assert "left, pass 1 of 1: load, sum" in line and line.endswith("\r\x1b[K")
    assert "<progress value=" in notebook and notebook.endswith("''\n")
    assert silent == ["", ""]
