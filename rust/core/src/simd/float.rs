//! A common trait for `f32` and `f64`, as scalars and as SIMD vectors.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;
use pulp::Simd;

use crate::runtime::memory::CACHE_LINE;

mod sealed {
    pub trait Sealed {}

    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

/// A floating-point type that kernels compute in.
///
/// It is sealed, because unsafe code relies on [`Self::PER_CACHE_LINE`], the size of
/// [`Self::Vector`] and the lengths that [`Self::as_vectors`] returns.
pub trait Float:
    sealed::Sealed
    + Pod
    + Debug
    + Send
    + Sync
    + PartialOrd
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// Adding this to a small number rounds it to an integer, stored in the low mantissa bits.
    const ROUNDING_BIAS: Self;
    /// The difference between 1 and the next representable value.
    const EPSILON: f64;
    /// The largest finite value.
    const MAX: f64;
    /// The smallest positive normal value.
    const MIN_POSITIVE: f64;
    /// The number of elements in a cache line.
    const PER_CACHE_LINE: usize = CACHE_LINE / size_of::<Self>();
    /// A vector of this type at the SIMD level `S`.
    type Vector<S: Simd>: Pod;

    /// Rounds `value` to the nearest representable value.
    fn from_f64(value: f64) -> Self;
    /// Returns whether the value is neither infinite nor NaN.
    fn is_finite(self) -> bool;
    /// Returns the absolute value.
    fn abs(self) -> Self;
    /// Returns the square root.
    fn sqrt(self) -> Self;
    /// Returns `2^n`, where `self` is `n + ROUNDING_BIAS`.
    fn exp2_from_biased(self) -> Self;
    /// Splits `values` into full vectors and a scalar remainder.
    fn as_vectors<S: Simd>(values: &[Self]) -> (&[Self::Vector<S>], &[Self]);
    /// Splits `values` into mutable full vectors and a scalar remainder.
    fn as_vectors_mut<S: Simd>(values: &mut [Self]) -> (&mut [Self::Vector<S>], &mut [Self]);
    /// Broadcasts the value to every lane.
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    /// Computes `a + b` in each lane.
    fn add_vectors<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Computes `a * b + c` in each lane, fused if the SIMD level has FMA.
    fn mul_add<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    /// Computes `a - b` in each lane.
    fn sub_vectors<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Computes the minimum in each lane.
    fn min<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Computes the maximum in each lane.
    fn max<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    /// Selects `if_true` in each lane where `a < b`, and `if_false` elsewhere.
    fn select_less_than<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        if_true: Self::Vector<S>,
        if_false: Self::Vector<S>,
    ) -> Self::Vector<S>;
    /// Returns the minimum over the lanes.
    fn reduce_min<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
    /// Returns the sum over the lanes.
    fn reduce_sum<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
}

macro_rules! impl_float {
    ($float:ty, $vector:ident, $split:ident, $split_mut:ident, $splat:ident, $add:ident,
     $mul_add:ident, $reduce_sum:ident, $sub:ident, $min:ident, $max:ident, $less_than:ident,
     $select:ident, $reduce_min:ident) => {
        impl Float for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const ROUNDING_BIAS: Self = 1.5 / <$float>::EPSILON;
            const EPSILON: f64 = <$float>::EPSILON as f64;
            const MAX: f64 = <$float>::MAX as f64;
            const MIN_POSITIVE: f64 = <$float>::MIN_POSITIVE as f64;
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn is_finite(self) -> bool {
                <$float>::is_finite(self)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                <$float>::abs(self)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                <$float>::sqrt(self)
            }
            #[inline(always)]
            fn exp2_from_biased(self) -> Self {
                let exponent = self.to_bits() << (<$float>::MANTISSA_DIGITS - 1);
                Self::from_bits(exponent.wrapping_add(Self::ONE.to_bits()))
            }
            #[inline(always)]
            fn as_vectors<S: Simd>(values: &[Self]) -> (&[S::$vector], &[Self]) {
                S::$split(values)
            }
            #[inline(always)]
            fn as_vectors_mut<S: Simd>(values: &mut [Self]) -> (&mut [S::$vector], &mut [Self]) {
                S::$split_mut(values)
            }
            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }
            #[inline(always)]
            fn add_vectors<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }
            #[inline(always)]
            fn mul_add<S: Simd>(
                simd: S,
                a: S::$vector,
                b: S::$vector,
                c: S::$vector,
            ) -> S::$vector {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn reduce_sum<S: Simd>(simd: S, vector: S::$vector) -> Self {
                simd.$reduce_sum(vector)
            }
            #[inline(always)]
            fn sub_vectors<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$sub(a, b)
            }
            #[inline(always)]
            fn min<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$min(a, b)
            }
            #[inline(always)]
            fn max<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$max(a, b)
            }
            #[inline(always)]
            fn select_less_than<S: Simd>(
                simd: S,
                a: S::$vector,
                b: S::$vector,
                if_true: S::$vector,
                if_false: S::$vector,
            ) -> S::$vector {
                simd.$select(simd.$less_than(a, b), if_true, if_false)
            }
            #[inline(always)]
            fn reduce_min<S: Simd>(simd: S, vector: S::$vector) -> Self {
                simd.$reduce_min(vector)
            }
        }
    };
}

#[rustfmt::skip]
impl_float!(f32, f32s, as_simd_f32s, as_mut_simd_f32s, splat_f32s, add_f32s, mul_add_e_f32s, reduce_sum_f32s,
    sub_f32s, min_f32s, max_f32s, less_than_f32s, select_f32s, reduce_min_f32s);
#[rustfmt::skip]
impl_float!(f64, f64s, as_simd_f64s, as_mut_simd_f64s, splat_f64s, add_f64s, mul_add_e_f64s, reduce_sum_f64s,
    sub_f64s, min_f64s, max_f64s, less_than_f64s, select_f64s, reduce_min_f64s);
