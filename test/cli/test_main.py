import subprocess
import sys

import pytest

from ctx_verifier.cli.main import COMMANDS
from support.commands import refuse

HELP = """
import sys
from ctx_verifier.cli.main import main
try:
    main(sys.argv[1:])
finally:
    heavy = {"numpy", "scipy", "cv2", "rclpy", "rosbags", "mcap"}
    print(*heavy & set(sys.modules), end="", file=sys.stderr)
"""


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_loads_nothing_heavy(command):
    words = [sys.executable, "-c", HELP, *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f"usage: ctx-verifier {command}")
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "COMMAND"),
        ("verfy", "invalid choice"),
        ("verify a.txt", "-o/--output"),
        ("verify a.txt -o b.txt --image-size 1920", "WIDTHxHEIGHT"),
        ("verify a.txt -o b.txt --fps 0", "above 0"),
        ("verify a.txt -o b.txt --fps nan", "above 0"),
        ("verify a.txt -o b.txt --sequences ,", "0,3,4"),
        ("verify a.txt -o b.txt --max-recall-loss 5", "max_recall_loss"),
        ("verify a.txt -o b.txt", "a.txt: no such file"),
        ("verify a.txt -o b.txt --model m.npz", "m.npz"),
        ("train a.txt b.txt -o m.npz --config c.yaml", "c.yaml: No such file"),
        ("evaluate a.txt b.txt --no-history", "--model"),
    ],
)
def test_a_bad_command_gets_one_line(capsys, monkeypatch, tmp_path, words, message):
    monkeypatch.chdir(tmp_path)
    assert message in refuse(capsys, *words.split())
    assert not list(tmp_path.iterdir())
