"""Finding footage, choosing stretches of it, and reading and captioning them."""
