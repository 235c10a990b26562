"""How a global batch is divided among devices and passes."""

from c2r.errors import UserError


def accumulation(global_batch_size: int | None, batch_size: int, world_size: int, configured: int) -> int:
    """Return the batches that each device takes in an optimiser step. `configured` is the trainer's own figure."""
    if batch_size < 1 or (global_batch_size is not None and global_batch_size < 1):
        raise UserError("A batch needs at least one sample; raise `data.batch_size` or `data.global_batch_size`.")
    if global_batch_size is None:
        return configured
    at_once = batch_size * world_size
    count, rest = divmod(global_batch_size, at_once)
    if rest:
        nearest = " or ".join(str(n * at_once) for n in (count, count + 1) if n)
        raise UserError(
            f"`data.global_batch_size` is {global_batch_size}, which {world_size} devices with `data.batch_size` "
            f"{batch_size} cannot share evenly; make it {nearest}, or change the devices or `data.batch_size`."
        )
    if configured not in (1, count):
        raise UserError("Accumulation follows from `data.global_batch_size`; unset `trainer.accumulate_grad_batches`.")
    return count
