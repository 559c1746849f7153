// Copies between arrays that have their neighbours along different axes. A block turns one square in
// shared memory, so that both its reads and its writes are coalesced.

KERNEL {
    __shared__ Word square[TILE][TILE + 1];
    const auto read = a.read.axes[0], written = a.written.axes[0];
    const u32 wide = (read.len + TILE - 1) / TILE, high = (written.len + TILE - 1) / TILE;
    const u64 left = u64(blockIdx.x % wide) * TILE, top = u64(blockIdx.x / wide % high) * TILE;
    i64 at[2] = {};
    a.planes.advance(blockIdx.x / wide / high, at);
    const int near = threadIdx.x % TILE;

    UNROLL for (int step = 0; step < TILE; step += THREADS / TILE) {
        const int far = step + threadIdx.x / TILE;
        if (left + near < read.len && top + far < written.len) {
            square[far][near] =
                a.x[at[0] + i64(left + near) * read.stride[0] + i64(top + far) * written.stride[0]];
        }
    }
    __syncthreads();
    UNROLL for (int step = 0; step < TILE; step += THREADS / TILE) {
        const int far = step + threadIdx.x / TILE;
        if (left + far < read.len && top + near < written.len) {
            a.out[at[1] + i64(left + far) * read.stride[1] + i64(top + near) * written.stride[1]] =
                square[near][far];
        }
    }
}
