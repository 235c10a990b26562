"""The paper's networks: the encoder, the pixel decoders, the bridge and the adapters."""
