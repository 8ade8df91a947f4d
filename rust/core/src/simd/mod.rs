//! Run-time dispatch on the instruction set, and a common trait for `f32` and `f64`.
//!
//! A leaf loop is a function generic over [`pulp::Simd`], marked
//! `#[pulp::with_simd(name = simd::arch())]` and `#[inline(always)]`. Its callers are not
//! generic over the SIMD level, which reduces compile time.

mod float;
mod int16;
mod level;
pub mod math;
pub mod semiring;

pub use float::Float;
pub use int16::{Int16Simd, WithInt16Simd, dispatch_int16, has_int16_simd};
pub use level::{Level, arch};

/// Prefetches the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            // SAFETY: SSE is part of x86-64, and a prefetch neither reads nor faults.
            unsafe { _mm_prefetch(address.cast(), _MM_HINT_T0) };
        }
        _ => {
            let _ = address;
        }
    }
}

/// Packs the sign bits of `masks`, whose length must be a multiple of 4 and at most 32. The
/// compiler does not emit `movmskps` for the scalar loop.
#[inline(always)]
pub fn pack_sign_bits(masks: &[i32]) -> u32 {
    let mut bits = 0;
    for (index, &chunk) in masks.as_chunks::<4>().0.iter().enumerate() {
        let chunk_bits = cfg_select! {
            target_arch = "x86_64" => {
                // SAFETY: every x86-64 processor has SSE.
                unsafe { std::arch::x86_64::_mm_movemask_ps(bytemuck::cast(chunk)) as u32 }
            }
            _ => (0..4).fold(0, |bits, lane| bits | u32::from(chunk[lane] < 0) << lane),
        };
        bits |= chunk_bits << (4 * index);
    }
    bits
}

/// Packs the most significant bit of each byte.
#[inline(always)]
pub fn pack_high_bits(bytes: &[u8; 64]) -> u64 {
    let pack_chunk = |&chunk: &[u8; 16]| -> u64 {
        cfg_select! {
            target_arch = "x86_64" => {
                // SAFETY: every x86-64 processor has SSE2.
                unsafe { std::arch::x86_64::_mm_movemask_epi8(bytemuck::cast(chunk)) as u64 }
            }
            _ => {
                let pack_half = |half: u64| {
                    (half & 0x8080_8080_8080_8080).wrapping_mul(0x2_0408_1020_4081) >> 56
                };
                let value = u128::from_le_bytes(chunk);
                pack_half(value as u64) | pack_half((value >> 64) as u64) << 8
            }
        }
    };
    bytes.as_chunks::<16>().0.iter().rev().fold(0, |bits, chunk| bits << 16 | pack_chunk(chunk))
}
