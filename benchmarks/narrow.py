"""The grid's calls in a process that is compiled for AVX2 only. It times each cell when it is asked to."""

import os
import pickle
import subprocess
import sys

from timing import seconds

SETTINGS = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2,+popcnt"}


class Narrow:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, __file__], env=os.environ | SETTINGS, **pipes)

    def ask(self, case, question):
        """The answer, and the seconds that it takes."""
        pickle.dump((case, question), self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)


if __name__ == "__main__":
    from peers import markova_calls

    while sys.stdin.buffer.peek(1):
        case, question = pickle.load(sys.stdin.buffer)
        call, read = markova_calls(case)[question]
        pickle.dump((read(call()), seconds(call)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
