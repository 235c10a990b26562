"""Generate any length in constant memory: cut it into shots and windows, generate each, and join them."""
