//! Compiles a plain loop once for each instruction set.

/// A function of `(Level, arguments...)` that runs `$body` compiled for that level.
///
/// x86 older than AVX2 shares the baseline copy, which keeps the build short.
macro_rules! multiversion {
    (|$($argument:ident: $type:ty),*| $(-> $result:ty)? $body:block) => {{
        #[inline(always)]
        fn portable($($argument: $type),*) $(-> $result)? $body
        fearless_simd::kernel!(
            fn avx512(_simd: Avx512, $($argument: $type),*) $(-> $result)? { portable($($argument),*) }
        );
        fearless_simd::kernel!(
            fn avx2(_simd: Avx2, $($argument: $type),*) $(-> $result)? { portable($($argument),*) }
        );
        fn dispatch(level: fearless_simd::Level, $($argument: $type),*) $(-> $result)? {
            match level {
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::Avx512(simd) => avx512(simd, $($argument),*),
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::Avx2(simd) => avx2(simd, $($argument),*),
                _ => portable($($argument),*),
            }
        }
        dispatch as fn(fearless_simd::Level, $($type),*) $(-> $result)?
    }};
}
