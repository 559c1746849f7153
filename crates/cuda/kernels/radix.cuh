// A pass of a least-significant-digit radix sort of contiguous lanes.
//
// Each block has one part of one lane. It counts its digits, a scan turns the counts of all parts into
// offsets, and it then moves its elements there. The elements move as they are, so their bits survive.

constexpr int DIGITS = 256, TILE = THREADS * ITEMS;
static_assert(DIGITS == THREADS, "each thread looks after one digit");

INLINE u32 digit_of(const Args& a, T x) { return key_of(x, a.descending) >> u32(a.shift) & (DIGITS - 1); }

struct Part {
    i64 lane, number, begin, end;

    INLINE Part(const Args& a)
        : lane(blockIdx.x / u32(a.parts)), number(blockIdx.x % u32(a.parts)), begin(number * a.part),
          end(lesser(begin + a.part, a.len)) {}

    // The count, and later the offset, of this thread's digit.
    INLINE u64& counter(const Args& a) const {
        return a.counts[(lane * DIGITS + threadIdx.x) * a.parts + number];
    }
};
