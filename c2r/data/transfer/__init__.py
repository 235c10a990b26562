"""How frames travel from a loader's workers to the device: as YUV, in shared memory."""
