// Elements of type `T` as unsigned keys in their order. Elements that tie have the same key.

using Key = Register<T>;

constexpr bool CAN_MISS = is_float<T> || is<T, ticks>;
// The key of NaN and NaT, in either direction.
constexpr Key MISSING = ONES<T>;
constexpr Key LAST_PRESENT = MISSING - CAN_MISS;
// No key is above this.
constexpr Key PADDING = ~Key(0);

INLINE Key key_of(T x, bool descending) {
    Key bits = is<T, boolean> ? (bits_of(x) != 0) * ONES<T> : bits_of(x);
    if (is_float<T>) {
        // Negated if descending, and with one zero. For float32 that is a single instruction.
        const Key magnitude = bits & ~SIGN<T>;
        const f32 single = fmaf(from_bits<f32>(bits), descending ? -1 : 1, 0);
        const bool is_nan = is<T, f32> ? single != single : magnitude > INFINITE<T>;
        bits = is<T, f32> ? bits_of(single) : magnitude == 0 ? 0 : bits ^ (descending ? SIGN<T> : 0);
        return is_nan ? MISSING : (bits ^ (SIGN<T> | (0 - bits / SIGN<T>))) & ONES<T>;
    }
    if (is<T, ticks>) return (descending ? 0 - bits : bits) + SIGN<T> - 1;
    return bits ^ (is_signed<T> ? SIGN<T> : 0) ^ (descending ? ONES<T> : 0);
}

// An element with this key.
INLINE T element_of(Key key, bool descending) {
    if (is_float<T>) {
        const Key bits = key ^ (key < SIGN<T> ? ONES<T> : SIGN<T>);
        return from_bits<T>(descending && bits != 0 ? bits ^ SIGN<T> : bits);
    }
    if (is<T, boolean>) return from_bits<T>((key != 0) != descending);
    if (is<T, ticks>) return from_bits<T>(descending ? SIGN<T> - 1 - key : key + 1 - SIGN<T>);
    return from_bits<T>(key ^ (is_signed<T> ? SIGN<T> : 0) ^ (descending ? ONES<T> : 0));
}

// How many of `len` sorted keys are below `bound`.
template <class Index, class KeyAt> INLINE Index count_below(Key bound, Index len, KeyAt key_at) {
    Index count = 0;
    while (len > 0) {
        const Index half = len / 2;
        const bool is_below = key_at(count + half) < bound;
        count += is_below ? half + 1 : 0;
        len = is_below ? len - half - 1 : half;
    }
    return count;
}

// How many of `len` sorted keys are not missing.
template <class Index, class KeyAt> INLINE Index count_present(Index len, KeyAt key_at) {
    return CAN_MISS && key_at(len - 1) >= MISSING ? count_below(MISSING, len, key_at) : len;
}
