"""The grid as a picture."""

from matplotlib.figure import Figure

TITLES = {"likelihood": "likelihood", "smoothing": "smoothing", "viterbi": "Viterbi", "em": "EM update"}
LABELS = {"gaussian": "Gaussian"}
COLOURS = {"symbols": "#0072B2", "gaussian": "#D55E00"}


def draw(ratios, path):
    """`ratios` maps (states, family, layout, question) to the lead over the faster peer."""
    figure, sizes = Figure((9, 3.2), layout="constrained"), sorted({cell[0] for cell in ratios})
    for axes, (question, title) in zip(figure.subplots(1, 4, sharey=True), TITLES.items(), strict=True):
        for family, colour in COLOURS.items():
            for layout, style in (("long", "o-"), ("many", "s--")):
                leads = [ratios[size, family, layout, question] for size in sizes]
                label = f"{LABELS.get(family, family)}, {'one long' if layout == 'long' else 'many short'}"
                axes.plot(list(map(str, sizes)), leads, style, color=colour, markersize=4, linewidth=1, label=label)
        axes.set(title=title, xlabel="states", yscale="log", ylim=(1, 80))
        axes.set_yticks([1, 2, 4, 10, 20, 40], ["1x", "2x", "4x", "10x", "20x", "40x"])
        axes.grid(axis="y", alpha=0.3)
        axes.minorticks_off()
    figure.axes[0].set_ylabel("lead over the faster peer")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    figure.savefig(path, dpi=100)
