"""`c2r generate`, `ui` and `coarsen`: their options, and the jobs that those describe."""
