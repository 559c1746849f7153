// What the kernels that select from long lanes hand to each other.
//
// A sample gives a band of keys that should hold a result. One pass counts what is below the band and
// collects what is inside. Radix selection then narrows the range to one key. It reads the collection,
// or the lane itself if the band missed or overflowed, so the result is exact whatever the sample was.

// One for each result of each lane. Only a lane's first counts the missing elements.
struct Band { u64 low, high, below, inside, missing; };

// The search for the key at `rank` among those from `low` to `high`, in `len` keys of the collection or
// elements of the lane. Each band has two: for the result's rank and for the next.
struct Search { u64 low, high, rank, len, is_collected; };

static_assert(sizeof(Band) == 8 * STATE_WORDS && sizeof(Search) == 8 * STATE_WORDS);

INLINE Band* bands_of(const Args& a, i64 lane) {
    return reinterpret_cast<Band*>(a.bands) + lane * a.asked;
}

INLINE Search* searches_of(const Args& a, i64 lane, u32 which) {
    return reinterpret_cast<Search*>(a.searches) + 2 * (lane * a.asked + which);
}
