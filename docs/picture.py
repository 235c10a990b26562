"""Make the README's picture: `python docs/picture.py` runs the demo on public-domain and CC0 photographs alone."""

from pathlib import Path

from c2r.cli.quiet import quiet_libraries

OUTPUT, PICTURE = Path("runs/picture"), Path(__file__).with_name("demo.png")
TRAINED = ["brick.png", "camera.png", "cell.png", "clock_motion.png", "coffee.png", "grass.png", "gravel.png"]
TRAINED += ["hubble_deep_field.jpg", "retina.jpg", "rocket.jpg"]
SHOWN = {"astronaut.png": "outlined-coarse", "chelsea.png": "flat-coarse"}
"""scikit-image's files. Those that are shown are held out."""


def main() -> None:
    """Train, unless that is done, and show the middle frame of each held-out clip."""
    from c2r import C2RPipeline
    from c2r.demo.comparison import compare
    from c2r.demo.run import Demo
    from c2r.experiments import samples
    from c2r.experiments.settings import stack
    from c2r.files import shipped
    from c2r.media.sheets import write_sheet
    from c2r.models.bridge import Coarsener
    from c2r.models.perceptual import Perceptual

    for name in [*TRAINED, *SHOWN]:
        samples.film(name, OUTPUT / "footage")
    demo = Demo(OUTPUT / "demo", OUTPUT / "footage", stack(shipped("configs/demo/full.yaml"), []))
    demo.splits = {"train": [Path(n).stem for n in TRAINED], "val": [], "test": [Path(n).stem for n in SHOWN]}
    demo.complete()

    models = C2RPipeline.from_pretrained(demo.output / "model"), Coarsener.load(demo.output / "bridge"), Perceptual()
    cells = []
    for scene in sorted(compare(demo.data / "held_out", *models)[0], key=lambda scene: scene.name):
        real, coarse, _, generated = scene.panels[SHOWN[f"{scene.name}.png"]]
        panels = {"coarse input": coarse, "generated from it": generated, "real, never trained on": real}
        cells += [(label, video[len(video) // 2].repeat(3, 0).repeat(3, 1)) for label, video in panels.items()]
    write_sheet(PICTURE, cells, columns=3)


if __name__ == "__main__":
    with quiet_libraries():
        main()
