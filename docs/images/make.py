"""Run the code blocks of plots.md and tutorial.md, and store the figures that they save.

Usage: python docs/images/make.py
"""

import contextlib
import re
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

IMAGE_DIRECTORY = Path(__file__).resolve().parent
PAGES = [IMAGE_DIRECTORY.parent / "plots.md", IMAGE_DIRECTORY.parent / "tutorial.md"]

matplotlib.use("agg")
matplotlib.rcParams["savefig.dpi"] = 120

with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
    Path("examples").symlink_to(IMAGE_DIRECTORY.parent.parent / "examples")
    for page in PAGES:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        exec(compile("\n".join(blocks), page.name, "exec"), {})
    for figure_path in sorted(Path().glob("*.png")):
        # A 256-colour palette reduces the file size to a third.
        with Image.open(figure_path) as image:
            quantized = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
            quantized.save(IMAGE_DIRECTORY / figure_path.name, optimize=True)
        print("Wrote", IMAGE_DIRECTORY / figure_path.name)
