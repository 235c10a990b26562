"""`python -m c2r`, which is how torchrun starts it."""

from c2r.cli.startup import run

run()
