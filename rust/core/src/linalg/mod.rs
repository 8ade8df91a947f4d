//! Matrix products, reductions and factorizations.
//!
//! The product kernels differ in the layout of their operands and the precision of their
//! accumulators. `X` is a dense or sparse data matrix, `x` is one of its rows, and `A`, `B` and `W`
//! are dense matrices.
//!
//! | Product | Case | Kernel | Accumulator |
//! | --- | --- | --- | --- |
//! | `x · w` | One or a few vectors `w`, inside a SIMD kernel | [`vector`] | Input type |
//! | `x · w` | One vector, full precision | [`vector_f64`] | `f64` |
//! | `x W` | Sparse `x`; a row of `W` is one cache line, updated in place | [`multi_output`] | Input type |
//! | `x W` | Any number of outputs; `W` is not padded | [`WeightMatrix`] | `f64` or type of `W` |
//! | `X W + b` | Prediction; selects a kernel by shape | [`apply_affine`] | `f64` |
//! | `X W`, `Xᵀ W` | Iterative solvers; `X` is centered implicitly | [`design_matrix`] | Type of `W`, `f64` across blocks |
//! | `A B` | General case; `A` may be gathered or transposed | [`gemm`] | Input type |
//! | `A B` | `A` has many zeros, as after a ReLU | [`gemm_skip_zeros`] | Input type |
//! | `A Bᵀ` | `B` changes too often to be packed | [`gemm_nt`] | Input type |
//! | `X Yᵀ` | The dense or sparse `Y` is packed once and reused | [`packed_rows`] | Caller's choice |
//! | `A Bᵀ` | Distance bounds from `i16` approximations | [`quantized`] | `i32`, exact |
//! | `XᵀX`, `X Xᵀ` | Symmetric result | [`gram`] | Caller's choice, `f64` across blocks |

mod affine;
mod centered_product;
pub mod design_matrix;
pub mod factorization;
pub mod gemm;
pub mod gemm_nt;
pub mod gemm_skip_zeros;
pub mod gram;
pub mod interleaved;
pub mod moments;
pub mod multi_output;
pub mod packed_rows;
pub mod quantized;
mod row_matmul;
mod softmax;
mod strided;
mod transpose;
pub mod underflow;
pub mod vector;
pub mod vector_f64;

pub use affine::apply_affine;
pub use row_matmul::{MIN_LOW_PRECISION_OUTPUTS, WeightMatrix};
pub use softmax::{argmax_with_probability, softmax};
pub use strided::StridedRows;
pub(crate) use transpose::write_columns;
