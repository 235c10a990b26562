"""The parts of an output: sound tracks, and the files of an image sequence."""
