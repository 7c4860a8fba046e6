import subprocess
import sys

import pytest

FIGURES = """
0 0.50000 0.30000 0.20000
1 0.40000 0.27000 0.33000 0.26800 0.35400 0.37800
2 0.44000 0.27300 0.28700 0.26520 0.37460 0.36020
3 0.42400 0.27270 0.30330 0.26668 0.36654 0.36678
4 0.43040 0.27273 0.29687 0.26605 0.36975 0.36420
5 0.42784 0.27273 0.29943 0.26631 0.36847 0.36523
6 0.42886 0.27273 0.29841 0.26620 0.36898 0.36482
7 0.42845 0.27273 0.29882 0.26625 0.36877 0.36498
8 0.42862 0.27273 0.29865 0.26623 0.36885 0.36492
9 0.42855 0.27273 0.29872 0.26624 0.36882 0.36494
10 0.42858 0.27273 0.29869 0.26623 0.36883 0.36493

0.27 x 0.2 x 0.2 x 0.6 x 0.3 x 0.1

3.70271e-08 1 1 1 0 2 0 1 0 1 1
3.08559e-08 1 1 1 0 2 0 1 0 2 1
2.87988e-08 1 1 1 0 2 0 1 2 1 1
2.77703e-08 1 0 1 0 2 0 1 0 1 1
2.31419e-08 1 0 1 0 2 0 1 0 2 1
2.26277e-08 2 1 1 0 2 0 1 0 1 1
2.15991e-08 1 0 1 0 2 0 1 2 1 1
2.05706e-08 1 1 1 0 2 0 2 0 1 1
1.88564e-08 2 1 1 0 2 0 1 0 2 1
1.85135e-08 1 1 1 0 2 0 1 0 1 0

59,049

4.73132432584e-06

4.7534e-06
"""


def demo(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "markova", "demo", *arguments], capture_output=True, text=True, check=False
    )


def test_every_figure_of_the_dow_example():
    shown = " ".join(demo().stdout.split())
    for block in FIGURES.split("\n\n"):
        assert " ".join(block.split()) in shown
    assert shown.count("3.70271e-08 1 1 1 0 2 0 1 0 1 1") == 2  # by brute force, and by Viterbi
    assert shown.count("10 0.22550 0.59044 0.18405") == 2  # by summing paths, and by forward-backward


@pytest.mark.parametrize(
    ("seen", "text"), [("coffee,oj,tea", "3^3 = 27"), ("Tea, 0", "3^2 = 9"), ("oj," * 900, "too many")], ids=range(3)
)
def test_other_drinks(seen, text):
    assert text in " ".join(demo("--seen", seen).stdout.split())


def test_a_wrong_drink_gets_one_message():
    done = demo("--seen", "tea,cofee")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "Drink 2" in done.stderr
