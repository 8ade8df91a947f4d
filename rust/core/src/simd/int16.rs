//! Multiply-add of 16-bit integers, which has twice the throughput of `f32` on x86.

use pulp::Simd;

/// A SIMD level with `i16` multiply-add. Each 32-bit lane contains a pair of `i16`.
pub trait Int16Simd: Simd {
    /// Computes the dot product of the pairs in each lane of `a` and `b`, as an `i32`.
    fn multiply_add_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s;

    /// Returns the sum over the lanes of each register.
    #[inline(always)]
    fn reduce_sums(self, registers: [Self::u32s; 4]) -> [i32; 4] {
        let mut sums = [0; 4];
        for (sum, register) in sums.iter_mut().zip(registers) {
            let lanes = bytemuck::cast_slice::<_, i32>(std::slice::from_ref(&register));
            *sum = lanes.iter().fold(0, |sum: i32, &lane| sum.wrapping_add(lane));
        }
        sums
    }
}

/// A kernel that requires [`Int16Simd`]. `run` must be `#[inline(always)]`.
pub trait WithInt16Simd {
    /// Runs the kernel.
    fn run<S: Int16Simd>(self, simd: S);
}

/// Returns whether the active SIMD level implements [`Int16Simd`].
pub fn has_int16_simd() -> bool {
    matches!(super::Level::current(), super::Level::Avx512 | super::Level::Avx2)
}

/// Runs `kernel` if the active SIMD level implements [`Int16Simd`], and returns whether it ran.
pub fn dispatch_int16(kernel: impl WithInt16Simd) -> bool {
    match super::arch() {
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V4(simd) => Simd::vectorize(simd, Adapter { simd, kernel }),
        #[cfg(target_arch = "x86_64")]
        pulp::Arch::V3(simd) => Simd::vectorize(simd, Adapter { simd, kernel }),
        _ => false,
    }
}

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
struct Adapter<S, K> {
    simd: S,
    kernel: K,
}

impl<S: Int16Simd, K: WithInt16Simd> pulp::WithSimd for Adapter<S, K> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<Dispatched: Simd>(self, _: Dispatched) -> bool {
        self.kernel.run(self.simd);
        true
    }
}

#[cfg(target_arch = "x86_64")]
impl Int16Simd for pulp::x86::V3 {
    #[inline(always)]
    fn multiply_add_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        bytemuck::cast(
            self.multiply_wrapping_add_adjacent_i16x16(bytemuck::cast(a), bytemuck::cast(b)),
        )
    }

    #[inline(always)]
    fn reduce_sums(self, registers: [Self::u32s; 4]) -> [i32; 4] {
        let [a, b, c, d] = bytemuck::cast(registers);
        let avx2 = self.avx2;
        let partial_sums =
            avx2._mm256_hadd_epi32(avx2._mm256_hadd_epi32(a, b), avx2._mm256_hadd_epi32(c, d));
        let [low, high] = bytemuck::cast(partial_sums);
        bytemuck::cast(self.sse2._mm_add_epi32(low, high))
    }
}

#[cfg(target_arch = "x86_64")]
impl Int16Simd for pulp::x86::V4 {
    #[inline(always)]
    fn multiply_add_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        bytemuck::cast(
            self.multiply_wrapping_add_adjacent_i16x32(bytemuck::cast(a), bytemuck::cast(b)),
        )
    }
}

/// Emulates 512-bit registers, so that tests cover that width on any processor.
#[cfg(test)]
impl Int16Simd for pulp::Scalar512b {
    fn multiply_add_pairs(self, a: Self::u32s, b: Self::u32s) -> Self::u32s {
        let [a, b] = [a, b].map(bytemuck::cast::<_, [[i16; 2]; 16]>);
        let multiply =
            |lane: usize, half: usize| i32::from(a[lane][half]) * i32::from(b[lane][half]);
        bytemuck::cast(std::array::from_fn::<_, 16, _>(|lane| {
            multiply(lane, 0) + multiply(lane, 1)
        }))
    }
}
