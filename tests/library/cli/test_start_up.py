"""The command answers before torch has loaded."""

import subprocess
import sys


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_help_answers_before_torch_is_imported():
    script = "import sys; sys.modules['torch'] = sys.modules['numpy'] = None\n"
    done = python(script + "from bayesncl_lite.cli import main; main(['--help'])")
    assert done.returncode == 0 and "audit" in done.stdout


def test_an_interruption_during_start_up_gets_one_line():
    done = python(
        "import sys\n"
        "class Interrupt:\n"
        "    def find_spec(self, name, *rest):\n"
        "        if name == 'torch': raise KeyboardInterrupt\n"
        "sys.meta_path.insert(0, Interrupt())\n"
        "from bayesncl_lite.cli import main; sys.exit(main(['train']))"
    )
    assert done.returncode == 130 and done.stderr.count("\n") == 1
