"""The viewport looks, and looks that a recipe defines."""

import numpy as np
import pytest

from c2r.cli.main import main
from c2r.data.shards import read_index
from c2r.media.frames import decode_png, encode_png
from c2r.mini.world.scene import Scene, Shot
from c2r.mini.world.tracing import FIRST_SHAPE, GROUND
from c2r.prepare.editors.alignment import AlignmentFilter, measure
from c2r.prepare.looks.catalogue import DEFAULT_LOOKS, FACETED_LOOKS, LOOKS, VIEWPORT_LOOKS
from c2r.prepare.looks.depth_maps import guess_disparity, sharpened
from c2r.prepare.looks.surface import Surface
from tests import tiny

OWN_LOOKS = """
import numpy as np

def darker(frame, by=2):
    frame //= by
    return frame

def floats(frame):
    return frame / 255

class Fog:
    def __init__(self, level: int = 9):
        self.level = level

    def __call__(self, frame, disparity):
        return np.full_like(frame, self.level * (disparity.shape == frame.shape[:2]))
"""


def still(number, size=(192, 128)):
    shot = Shot(Scene.numbered("train", number), size, 1)
    return shot.finished()[0], 1 / shot.geometry.depth_map()[0], shot.geometry.surfaces[0, ::2, ::2]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/cat.png").write_bytes(encode_png(tiny.photograph("chelsea")))
    return tmp_path / "in"


def images_of(folder):
    [sample] = tiny.samples_of(folder)["train"]
    return {name.split(".")[-2]: decode_png(content) for name, content in sample.items() if name.endswith(".png")}


@pytest.mark.parametrize("name", VIEWPORT_LOOKS)
def test_a_viewport_look_depends_on_neither_the_colours_nor_the_unit_of_depth(name):
    frame, disparity, _ = still(3)
    twin = LOOKS[name](frame, disparity)
    assert np.array_equal(twin, LOOKS[name](255 - frame, disparity / 1024)) and twin.std() > 10
    assert (np.ptp(twin, axis=-1).max() > 0) == (name == "object-colours")
    for flat in (0 * disparity, 0 * disparity + 1):
        assert LOOKS[name](frame, flat).shape == frame.shape


def test_the_normals_of_a_plane_are_recovered():
    rng, grid = np.random.default_rng(0), Surface(np.ones((40, 60), np.float32), 0)
    for a, b in rng.uniform(-0.9, 0.9, (5, 2)).astype(np.float32):
        normals = Surface(a * grid.x + b * grid.y + 1, 0).normals
        assert np.allclose(normals, -np.array([a, b, 1]) / np.sqrt(a * a + b * b + 1), atol=0.01)


def test_shapes_are_parted_from_the_ground_that_they_stand_on():
    for number in range(3, 6):
        _, disparity, surfaces = still(number)
        labels = Surface(disparity, 0.025).objects()
        is_ground = labels == np.bincount(labels[surfaces == GROUND]).argmax()
        assert is_ground[surfaces == GROUND].mean() > 0.9 and is_ground[surfaces >= FIRST_SHAPE].mean() < 0.1


def test_a_soft_silhouette_becomes_a_step_and_a_floor_stays_as_it_is():
    ramp = np.interp(np.arange(300), [149, 152], [0.2, 1]).astype(np.float32)[None].repeat(300, 0)
    floor = np.linspace(0, 1, 300, dtype=np.float32)[:, None].repeat(300, 1)
    assert len(np.unique(ramp)) == 4 and len(np.unique(sharpened(ramp))) == 2
    assert np.array_equal(sharpened(floor), floor)


def test_guessed_depth_stands_a_shape_in_front_of_what_is_around_it():
    frame = np.full((64, 96, 3), 200, np.uint8)
    frame[20:50, 30:60] = (200, 30, 30)
    disparity = guess_disparity(frame)
    assert disparity[25, 45] > 1.5 * disparity[25, 10] and np.isfinite(guess_disparity(0 * frame)).all()


@pytest.mark.parametrize("name", [*VIEWPORT_LOOKS, *FACETED_LOOKS])
def test_the_alignment_filter_keeps_looks_drawn_from_depth_and_rejects_another_scenes(name):
    (real, disparity, _), (other, _, _), limits = still(3, (96, 64)), still(5, (96, 64)), AlignmentFilter()
    twin = LOOKS[name](real, disparity)
    assert limits.fault(measure(real, twin)) is None and limits.fault(measure(other, twin))


def test_the_default_recipe_needs_no_download_at_mini_scale(photos, tmp_path):
    assert main(tiny.prepare("pairs", photos, "out", "depth_model=guess")) == 0
    assert read_index(tmp_path / "out", "pairs")["looks"] == list(DEFAULT_LOOKS)
    assert len({image.tobytes() for image in images_of(tmp_path / "out").values()}) == 1 + len(DEFAULT_LOOKS)


def test_a_recipe_sets_parameters_and_names_the_users_own_looks(photos, tmp_path, refused):
    (tmp_path / "own_looks.py").write_text(OWN_LOOKS)
    styles = "styles={two: {look: flat-coarse, num_shades: 2, saturation: 0}, fog: {look: own_looks.Fog}}"
    settings = [styles, "looks=[own_looks.darker, two, fog]", "depth_model=guess"]
    assert main(arguments := tiny.prepare("pairs-filters", photos, "out", *settings)) == 0
    images = images_of(tmp_path / "out")
    assert np.array_equal(images["darker"], images["real"] // 2) and images["real"].max() > 128
    assert len(np.unique(images["two"][..., 0])) == 2 and (images["fog"] == 9).all()

    (tmp_path / "own_looks.py").write_text(OWN_LOOKS + "# edited")
    assert "from other settings" in refused(*arguments)
    for fault, settings in {
        "no setting `shades`": ["styles.flat-coarse.shades=2"],
        "`num_shades` does not fit": ["styles.flat-coarse.num_shades=0"],
        "no setting `bye`": ["looks=[own_looks.darker]", "styles.darker.bye=3"],
        "give one of clay": ["styles.mine.look=cley"],
        "Cannot import the look own_looks.lighter": ["looks=[own_looks.lighter]"],
        "returned float64": ["looks=[own_looks.floats]"],
    }.items():
        assert fault in refused(*tiny.prepare("pairs-filters", photos, "refused", *settings))
