"""Each method on damaged Fashion-MNIST at equal CPU time, and `posterior`'s pictures.

python experiments/arrays.py [OVERRIDE...]
"""

from matplotlib.figure import Figure
from PIL import Image
from scripting import publish, run_sweep

if __name__ == "__main__":
    runs = [run for run in run_sweep("arrays") if "-posterior-" in run.folder.name]
    figure = Figure((9, 3.1 * len(runs)), dpi=110, layout="constrained")
    for axes, run in zip(figure.subplots(len(runs), squeeze=False).flat, runs, strict=True):
        axes.imshow(Image.open(run.folder / "figures" / "arrays.png"))
        axes.set_axis_off()
    publish(figure, "arrays")
