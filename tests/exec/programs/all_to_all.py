"""Each MPI rank sends every other its own bytes, in small and large blocks, and checks theirs."""

from mpi4py import MPI

world = MPI.COMM_WORLD
for size in (8, 4000, 300_000):
    sent = b"".join(bytes([16 * world.rank + to]) * size for to in range(world.size))
    expected = b"".join(bytes([16 * sender + world.rank]) * size for sender in range(world.size))
    received = bytearray(len(sent))
    world.Alltoall(sent, received)
    assert received == expected
print("all-to-all passed", flush=True)
