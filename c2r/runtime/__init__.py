"""Running networks: devices, precision, memory, sharding, compiling, and loading pretrained weights."""
