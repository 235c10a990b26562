# SPDX-License-Identifier: GPL-3.0-or-later
"""The `bpy` package has no program, so this takes the part of Blender's command line that the add-on uses."""

import argparse
import runpy

import bpy

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--background", action="store_true", required=True)
parser.add_argument("--enable-autoexec", action="store_true")
parser.add_argument("--disable-autoexec", action="store_false", dest="enable_autoexec")
parser.add_argument("--python-exit-code")
parser.add_argument("--python")
parser.add_argument("file")
parser.add_argument("request")
options = parser.parse_args()
bpy.ops.wm.open_mainfile(filepath=options.file, use_scripts=options.enable_autoexec)
runpy.run_path(options.python, run_name="__main__")
