"""The fixed grid: each cell's time beside the faster peer's, once their answers agree."""

import itertools
import statistics

import chart
import numpy as np
from narrow import Narrow
from peers import dynamax_calls, hmmlearn_calls, make_case, markova_calls
from timing import dgemm_rate, seconds

QUESTIONS = ("likelihood", "smoothing", "viterbi", "em")
STATES = (3, 8, 16, 64, 256)
SHORT = 50
PRODUCTS = {"likelihood": 1, "smoothing": 2, "viterbi": 1, "em": 3}  # of a vector and the matrix, for each step


def check(case, question, ours, theirs, peer):
    if question == "viterbi":  # tied paths may differ, so they are compared by their probability
        lengths = [case.data.shape[1]] * len(case.data)
        ours, theirs = (case.model.log_probability(case.data.ravel(), path, lengths=lengths) for path in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-8, err_msg=f"{peer} disagrees on {question}")


def cells(states, rng, narrow):
    for size, family, layout in itertools.product(states, ("symbols", "gaussian"), ("long", "many")):
        steps = 100_000 if size <= 100 else 10_000
        case = make_case(size, family, *((1, steps) if layout == "long" else (steps // SHORT, SHORT)), rng)
        libraries = {"markova": markova_calls(case), "hmmlearn": hmmlearn_calls(case), "dynamax": dynamax_calls(case)}
        for question in QUESTIONS:
            calls = {name: entries[question] for name, entries in libraries.items()}
            answers = {name: read(call()) for name, (call, read) in calls.items()}
            for peer in ("hmmlearn", "dynamax"):
                check(case, question, answers["markova"], answers[peer], peer)
            answer, narrow_time = narrow.ask(case, question)  # first, so that nothing is timed while it starts up
            times = {name: seconds(call) for name, (call, _) in calls.items()} | {"avx2": narrow_time}
            np.testing.assert_allclose(answer, answers["markova"], rtol=1e-12, atol=1e-12, err_msg="AVX2 disagrees")
            yield (size, family, layout, question), {name: time / steps for name, time in times.items()}


def run(options):
    print("Nanoseconds a step. The ratio is to the faster peer.")
    print("Under 4x, the last column is the share of the DGEMM rate that the matrix products alone come to.\n")
    print("states  family    layout  question      markova   hmmlearn    dynamax       avx2   ratio")
    ratios, narrow, narrow_ratios = {}, Narrow(), []
    for cell, times in cells(options.states, np.random.default_rng(0), narrow):
        ratios[cell] = min(times["hmmlearn"], times["dynamax"]) / times["markova"]
        narrow_ratios.append(ratios[cell] * times["markova"] / times["avx2"])
        figures = " ".join(f"{1e9 * time:10.1f}" for time in times.values())
        rate = 2 * cell[0] ** 2 * PRODUCTS[cell[3]] / times["markova"]
        share = f"{rate / dgemm_rate():5.0%}" if ratios[cell] < 4 else ""
        print("{:6}  {:8}  {:6}  {:10}".format(*cell), figures, f"{ratios[cell]:7.1f}", share, flush=True)
    print("\nGeometric means\nstates " + "".join(f"{question:>12}" for question in QUESTIONS))
    for size in options.states:
        groups = ([r for cell, r in ratios.items() if (cell[0], cell[3]) == (size, q)] for q in QUESTIONS)
        print(f"{size:6} " + "".join(f"{statistics.geometric_mean(group):12.1f}" for group in groups))
    worst = min(ratios, key=ratios.get)
    print(
        f"\nAll {len(ratios)} cells: {statistics.geometric_mean(ratios.values()):.1f}x. "
        f"Least: {ratios[worst]:.1f}x, at {worst}.\n"
        f"Compiled for AVX2 only: {statistics.geometric_mean(narrow_ratios):.1f}x."
    )
    narrow.process.communicate()
    if options.chart:
        chart.draw(ratios, options.chart)
