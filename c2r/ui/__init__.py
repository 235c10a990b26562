"""The web page of `c2r ui`."""
