// Where a wanted element or quantile lies among sorted keys, and its value. The formulas are the CPU's.

// In the order of `QuantileMethod`. With `NTH`, `a.q` holds a rank.
enum Method {
    INVERTED_CDF, AVERAGED_INVERTED_CDF, CLOSEST_OBSERVATION, INTERPOLATED_INVERTED_CDF, HAZEN, WEIBULL,
    LINEAR, MEDIAN_UNBIASED, NORMAL_UNBIASED, LOWER, HIGHER, MIDPOINT, NEAREST, NTH,
};

// A rank, or -1 if the result is missing, and how far towards the next rank the result lies.
struct Position { i64 rank; f64 weight; };

INLINE f64 fractional_rank(i64 method, f64 q, f64 n) {
    const f64 scaled = n * q, linear = (n - 1) * q;
    const auto plotted = [&](f64 alpha, f64 beta) { return scaled + (alpha + q * (1 - alpha - beta)) - 1; };
    switch (method) {
        case INVERTED_CDF: return ceil(scaled) - 1;
        case AVERAGED_INVERTED_CDF: return (ceil(scaled) + floor(scaled) - 1) / 2;
        case CLOSEST_OBSERVATION: return rint(scaled) - 1;
        case INTERPOLATED_INVERTED_CDF: return plotted(0, 1);
        case HAZEN: return plotted(0.5, 0.5);
        case WEIBULL: return plotted(0, 0);
        case MEDIAN_UNBIASED: return plotted(1.0 / 3, 1.0 / 3);
        case NORMAL_UNBIASED: return plotted(3.0 / 8, 3.0 / 8);
        case LOWER: return floor(linear);
        case HIGHER: return ceil(linear);
        case MIDPOINT: return (floor(linear) + ceil(linear)) / 2;
        case NEAREST: return rint(linear);
        default: return linear;
    }
}

// Result `which` of a lane in which `present` elements are not missing.
INLINE Position locate(const Args& a, u32 which, i64 present) {
    const f64 q = a.q[which];
    if (a.method == NTH) return {i64(q) < present ? i64(q) : -1, 0};
    if (present == 0 || (present < a.len && !a.skips_missing)) return {-1, 0};
    const f64 rank = larger(0.0, lesser(fractional_rank(a.method, q, present), f64(present - 1)));
    return {i64(rank), rank - floor(rank)};
}

INLINE f64 between(f64 lower, f64 upper, f64 weight, bool is_median) {
    const f64 gap = upper - lower, limit = 0x1.fffffffffffffp1022;
    if (weight == 0 || lower == upper) return lower;
    if (is_median) {
        return fabs(lower) <= limit && fabs(upper) <= limit ? (lower + upper) / 2 : lower / 2 + upper / 2;
    }
    if (gap - gap != 0) return lower * (1 - weight) + upper * weight;
    return weight < 0.5 ? lower + gap * weight : upper - gap * (1 - weight);
}

// The mean of two integers, rounded down.
template <class Int> INLINE Int floor_mean(Int x, Int y) { return (x & y) + ((x ^ y) >> 1); }

// The mean of two integers, rounded once.
template <class Int> INLINE f64 exact_mean(Int x, Int y) {
    const Int mean = floor_mean(x, y), odd = (x ^ y) & 1;
    return fabs(f64(mean)) < 0x1p61 ? f64(2 * mean + odd) / 2 : f64(mean | odd);
}

INLINE i64 between_times(i64 lower, i64 upper, f64 weight, bool is_median) {
    const u64 gap = u64(upper) - u64(lower);
    const i64 mean = floor_mean(lower, upper);
    if (is_median) return mean + (mean < 0 ? i64(gap & 1) : 0);
    const u64 step = lesser(u64(f64(gap) * (weight < 0.5 ? weight : 1 - weight)), gap);
    return weight < 0.5 ? u64(lower) + step : u64(upper) - step;
}

template <class Element> INLINE Out blend(Element lower, Element upper, f64 weight, bool is_median) {
    if constexpr (is<Element, ticks>) {
        return Element{between_times(lower.count, upper.count, weight, is_median)};
    } else if constexpr (!is_float<Out>) {
        return lower;
    } else {
        if constexpr (is<Element, i64> || is<Element, u64>) {
            if (weight == 0.5) return exact_mean(lower, upper);
        }
        return convert<Out>(between(convert<f64>(lower), convert<f64>(upper), weight, is_median));
    }
}

// Writes one result. `key_at(0)` is the key at its rank, and `key_at(1)` the next.
template <class KeyAt>
INLINE void deliver(const Args& a, i64 lane, u32 which, Position position, KeyAt key_at) {
    Out result = is_float<Out> ? quiet_nan<Out>() : from_bits<Out>(SIGN<Out>);
    if (position.rank >= 0) {
        const T lower = element_of(key_at(0), a.descending);
        const T upper = element_of(key_at(position.weight > 0), a.descending);
        result = blend(lower, upper, position.weight, a.is_median);
    }
    a.out[which * a.count + lane] = result;
}

// Writes one result of a lane whose keys are sorted.
template <class Index, class KeyAt>
INLINE void deliver_from_sorted(const Args& a, i64 lane, u32 which, KeyAt key_at) {
    const Position position = locate(a, which, a.len > 0 ? count_present(Index(a.len), key_at) : 0);
    deliver(a, lane, which, position, [&](int next) { return key_at(Index(position.rank + next)); });
}
