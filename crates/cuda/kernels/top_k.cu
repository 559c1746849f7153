// Takes the first `k` elements of long lanes, given the key of the last. They come out unsorted: those
// before that key, and then the earliest that have it, each group in its original order.
//
// It reads only the elements that were marked. A first run counts each part, and a second `writes`.

KERNEL {
    const i64 lane = blockIdx.x / u32(a.parts), words = (a.len + WARP - 1) / WARP;
    const u32 part = blockIdx.x % u32(a.parts);
    const T* const x = a.x + a.starts.offset(lane);
    const Key last = searches_of(a, lane, 0)->low;
    const bool marks_suffice = last <= bands_of(a, lane)->high;
    u64* const counts = a.counts + 2 * lane * a.parts;

    u64 next_before = 0, next_tied = 0;
    if (a.writes) {
        u64 before = 0, tied = 0;
        for (u32 other = threadIdx.x; other < a.parts; other += THREADS) {
            before += other < part ? counts[2 * other] : 0;
            tied += counts[2 * other] + (other < part ? counts[2 * other + 1] : 0);
        }
        block_scan(before, next_before), block_scan(tied, next_tied);
    }
    const i64 end = lesser((part + 1) * a.part, words);
    for (i64 tile = part * a.part; tile < end; tile += THREADS) {
        const i64 word = tile + threadIdx.x, first = word * WARP;
        u32 marks = 0, before = 0, tied = 0, total;
        if (word < end) {
            const u32 all = (1ull << lesser<i64>(a.len - first, WARP)) - 1;
            marks = marks_suffice ? a.marks[lane * words + word] : all;
        }
        for (; marks; marks &= marks - 1) {
            const Key key = key_of(x[first + __ffs(marks) - 1], a.descending);
            before |= key < last ? marks & -marks : 0;
            tied |= key == last ? marks & -marks : 0;
        }
        const u32 earlier = block_scan<u32>(__popc(before) | __popc(tied) << 16, total);
        const auto write = [&](u32 taken, u64 at) {
            for (; taken && at < a.k; taken &= taken - 1, at++) {
                const i64 place = first + __ffs(taken) - 1;
                a.values[lane * a.k + at] = x[place], a.places[lane * a.k + at] = place;
            }
        };
        if (a.writes) {
            write(before, next_before + (earlier & 0xffff));
            write(tied, next_tied + (earlier >> 16));
        }
        next_before += total & 0xffff, next_tied += total >> 16;
    }
    if (!a.writes && threadIdx.x == 0) counts[2 * part] = next_before, counts[2 * part + 1] = next_tied;
}
