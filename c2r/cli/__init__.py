"""The command line. Each module declares its commands, and checks their arguments before it imports torch.

- `main`: the entry point, and `fit`, `validate`, `test`, `predict`, `plan` and `check`, which LightningCLI parses
- `data`: `configs`, `prepare`, `inspect` and `export-pairs`
- `exports`: `combine`, `import-c2r` and `push`
- `generate`: `generate`, `ui` and `coarsen`. `jobs` lists the videos to generate, and `job_runner` generates them
- `evaluate`: `eval`
- `mini`: `demo` and `experiment`
"""
