"""How much of the rank is proved? Draws both bounds at width 1,024 into proved-gap.png."""

import argparse

import seprank
from rnnscope.report.figures import new_figure, save_figure

LENGTHS = (20, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
SIZE = {"width": 1024, "dim": 1024}
DEPTHS = {"vocabulary": (1, 2, 4), "continuous": (1, 2, 4, 24)}
TITLES = {"vocabulary": "A vocabulary of 1,024 words", "continuous": "Any vectors of size 1,024"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", default="proved-gap.png", help="where to save the figure")
out = parser.parse_args().out

figure = new_figure(9, 4)
figure.suptitle("Width 1,024: the rank lies between each solid line and its dashed one")
print(f"log10 of the bounds at lengths {LENGTHS[0]} and {LENGTHS[-1]}")
for axes, (inputs, depths) in zip(figure.subplots(1, 2), DEPTHS.items(), strict=True):
    for index, depth in enumerate(depths):
        lower, upper = (
            [bound(**SIZE, depth=depth, length=length, inputs=inputs) for length in LENGTHS]
            for bound in (seprank.log10.lower_bound, seprank.log10.upper_bound)
        )
        colour = f"C{index}"
        axes.fill_between(LENGTHS, lower, upper, color=colour, alpha=0.15, linewidth=0)
        axes.loglog(LENGTHS, lower, color=colour, label=f"depth {depth}")
        axes.loglog(LENGTHS, upper, "--", color=colour)
        ends = (f"{lower[end]:>11,.1f} to {upper[end]:>11,.1f}" for end in (0, -1))
        print(f"{inputs}, depth {depth:>2}:", *ends)
    axes.set(title=TITLES[inputs], xlabel="sentence length", ylabel="log₁₀ of the rank")
    axes.set_xticks([20, 64, 256, 1024, 2048], ["20", "64", "256", "1,024", "2,048"])
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
save_figure(figure, out)
