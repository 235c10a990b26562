import shutil

import huggingface_hub
import numpy as np

from c2r import C2RPipeline
from c2r.cli.main import main
from tests import tiny


def test_a_push_is_private_and_loads_again_without_its_code(trained, tmp_path, hub):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    (model / "notes.txt").write_text("private")
    assert main(["push", str(model), "me/mini"]) == 0
    card = huggingface_hub.ModelCard(hub.files["README.md"].decode())
    assert hub.private and "notes.txt" not in hub.files and card.data.library_name == "c2r"
    assert "`dino`: see that model's own terms" in card.text and "`t5`" in card.text and str(trained) not in card.text

    hub.files["prior/vae/evil.py"] = b"raise SystemExit"
    video = tiny.panning_video(0, 5)
    fetched, own = (C2RPipeline.from_pretrained(name, device="cpu")(video, "a") for name in ("me/mini", model))
    assert np.array_equal(fetched.frames, own.frames) and fetched.record["model"] == "me/mini"
    assert not list((tmp_path / "cache").rglob("*.py"))


def test_nothing_becomes_public_by_accident(trained, hub, refused):
    hub.private = False
    assert "exists and is public" in refused("push", trained / "bridge", "me/mini")
    assert "give its id as --encoder" in refused("push", trained / "bridge", "me/mini", "--public")
    assert not hub.files
    assert main(["push", str(trained / "bridge"), "me/mini", "--public", "--encoder", "facebook/dinov2-small"]) == 0
    assert not any(str(trained).encode() in content for content in hub.files.values())
    assert b"`facebook/dinov2-small`: Apache-2.0" in hub.files["README.md"]
