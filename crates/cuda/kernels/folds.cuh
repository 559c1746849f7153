// The reductions. Each is a state of at most `STATE_WORDS` words that starts as `{}`.
//
// `push` takes an element and its index, which only grows; `merge` takes another state; and `finish`
// gives the result. A reduction may push to a state of another type, which `open` gives and which converts.

// Sums or products of integers.
template <class T, bool PRODUCT> struct Wrapping {
    u64 stored;  // A product is stored less one, so that it too starts as zero.

    INLINE void push(T x, i64) { merge({u64(widen(x)) - PRODUCT}); }
    INLINE void merge(Wrapping other) { stored += other.stored + (PRODUCT ? stored * other.stored : 0); }
    INLINE u64 finish(const Args&) const { return stored + PRODUCT; }
};

// The elements that are not zero or, with `ALL`, whether there are no others.
template <class T, bool ALL> struct Count {
    i64 count;

    INLINE void push(T x, i64) { count += widen(convert<boolean>(x)) != ALL; }
    INLINE void merge(Count other) { count += other.count; }
    INLINE i64 finish(const Args&) const { return ALL ? count == 0 : count; }
};

// Sums in double precision. Wider elements than float32 keep the rounding error of each addition.
template <class T, bool MEAN> struct Sum {
    f64 sum, error;
    i64 count;

    INLINE void add(f64 x) {
        const f64 next = sum + x, added = next - sum;
        if (sizeof(T) == 8) error += (sum - (next - added)) + (x - added);
        sum = next;
    }
    INLINE void push(T x, i64) { add(convert<f64>(x)), count++; }
    INLINE void merge(Sum other) { add(other.sum), error += other.error, count += other.count; }
    INLINE f64 finish(const Args&) const {
        const f64 total = f::isfinite(error) ? sum + error : sum;
        return MEAN ? total / f64(count) : total;
    }
};

template <class T, bool> struct Product {
    f64 product;
    i64 count;

    INLINE void push(T x, i64) { merge({convert<f64>(x), 1}); }
    INLINE void merge(Product other) {
        if (other.count > 0) product = count > 0 ? product * other.product : other.product;
        count += other.count;
    }
    INLINE f64 finish(const Args&) const { return count > 0 ? product : 1.0; }
};

// Variances. A thread sums the distances from its first element, which needs no division and does not
// cancel. That converts to a mean and the squared deviations from it, for Chan's formula.
template <class T, bool ROOT> struct Spread {
    f64 count, mean, squares;

    struct Open {
        f64 count, first, sum, squares;

        INLINE void push(T element, i64) {
            const f64 x = convert<f64>(element);
            if (count == 0) first = x;
            count += 1, sum += x - first, squares += (x - first) * (x - first);
        }
        INLINE operator Spread() const {
            const f64 shift = count > 0 ? sum / count : 0.0, excess = shift * sum;
            return {count, first + shift, squares < excess ? 0.0 : squares - excess};
        }
    };

    INLINE void merge(Spread other) {
        if (count == 0) {
            *this = other;
        } else if (other.count > 0) {
            const f64 gap = other.mean - mean, shift = gap * (other.count / (count + other.count));
            *this = {count + other.count, mean + shift, squares + other.squares + gap * shift * count};
        }
    }
    INLINE f64 finish(const Args& a) const {
        const f64 variance = count > a.correction ? squares / (count - a.correction) : quiet_nan<f64>();
        return ROOT ? f::sqrt(variance) : variance;
    }
};

// A key that is larger the better an element is. NaN is the best, and no float has the key zero.
template <bool LEAST, class T> INLINE Register<T> merit(T x) {
    Register<T> bits = is<T, boolean> ? widen(convert<boolean>(x)) : bits_of(x);
    if (is_float<T> && f::magnitude(x) > INFINITE<T>) return ONES<T>;
    if (is_float<T> || is_signed<T>) bits ^= is_float<T> && f::signbit(x) ? ONES<T> : SIGN<T>;
    return LEAST ? bits ^ ONES<T> : bits;
}

template <class T, bool LEAST> struct Extreme {
    Register<T> best;

    INLINE void push(T x, i64) { merge({merit<LEAST>(x)}); }
    INLINE void merge(Extreme other) { best = larger(best, other.best); }
    INLINE T finish(const Args&) const {
        if (is_float<T> && (best == 0 || best == ONES<T>)) return quiet_nan<T>();
        Register<T> bits = LEAST ? best ^ ONES<T> : best;
        if (is_float<T> || is_signed<T>) bits ^= is_float<T> && bits < SIGN<T> ? ONES<T> : SIGN<T>;
        return from_bits<T>(bits);
    }
};

// The first place of the best element. Here the two zeros tie.
template <class T, bool LEAST> struct Place {
    Register<T> best;
    i64 ordinal;  // The place from 1, or 0 before any element.

    INLINE void push(T x, i64 index) {
        const Register<T> key = merit<LEAST>(is_float<T> && f::magnitude(x) == 0 ? T{} : x);
        if (key > best || ordinal == 0) best = key, ordinal = index + 1;
    }
    INLINE void merge(Place other) {
        const bool wins = other.best > best || (other.best == best && other.ordinal < ordinal);
        if (ordinal == 0 || (other.ordinal != 0 && wins)) *this = other;
    }
    INLINE i64 finish(const Args& a) const {
        if (ordinal == 0) *a.empty = 1;
        return ordinal - 1;
    }
};

template <class Fold> INLINE Fold open(Fold fold) { return fold; }
template <class T, bool ROOT> INLINE auto open(Spread<T, ROOT>) { return typename Spread<T, ROOT>::Open{}; }
