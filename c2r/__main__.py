"""`python -m c2r`, which is how torchrun starts it."""

from c2r.cli.main import main

raise SystemExit(main())
