# SPDX-License-Identifier: GPL-3.0-or-later
"""Write `model`, an untrained c2r model that takes stills, and `vace` into a folder. It runs on c2r's Python."""

import sys
from pathlib import Path

from tests import conftest, tiny
from tests.generation.published import write_vace

folder = Path(sys.argv[1])
tiny.write_dino(folder / "dino")
tiny.write_wan(folder / "wan")
conftest.stills_model.__wrapped__(folder).rename(folder / "model")
write_vace(folder / "vace", folder / "wan")
