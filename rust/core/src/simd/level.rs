//! Detection and selection of the SIMD level.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use pulp::Arch;

use crate::{Error, Result};

/// An instruction set that kernels are compiled for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// x86-64-v4.
    Avx512,
    /// x86-64-v3, which includes FMA.
    Avx2,
    /// 64-bit Arm.
    Neon,
    /// The target's baseline.
    Scalar,
}

/// The levels in descending order of speed, which is also their declaration order.
const LEVELS: [Level; 4] = [Level::Avx512, Level::Avx2, Level::Neon, Level::Scalar];
/// An index into [`LEVELS`], or `u8::MAX` before the first use.
static ACTIVE_LEVEL: AtomicU8 = AtomicU8::new(u8::MAX);

impl Level {
    /// Returns the levels that this processor supports, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        LEVELS.into_iter().filter(|level| level.arch().is_some())
    }

    /// Returns the active level.
    #[inline]
    pub fn current() -> Self {
        LEVELS.get(usize::from(ACTIVE_LEVEL.load(Relaxed))).copied().unwrap_or_else(|| {
            let fastest = Self::available().next().unwrap_or(Self::Scalar);
            ACTIVE_LEVEL.store(fastest as u8, Relaxed);
            fastest
        })
    }

    /// Activates the level `name` process-wide.
    pub fn force(name: &str) -> Result<()> {
        let level = Self::available().find(|level| level.name().eq_ignore_ascii_case(name));
        let level = level.ok_or_else(|| {
            let names: Vec<_> = Self::available().map(Self::name).collect();
            let names = names.join(", ");
            Error::Invalid(format!("CLFAST_SIMD is {name:?}, but this processor runs only {names}"))
        })?;
        ACTIVE_LEVEL.store(level as u8, Relaxed);
        Ok(())
    }

    /// Returns the level's name in `CLFAST_SIMD`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Neon => "neon",
            Self::Scalar => "scalar",
        }
    }

    #[inline]
    pub(crate) fn arch(self) -> Option<Arch> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => pulp::x86::V4::try_new().map(Arch::V4),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => pulp::x86::V3::try_new().map(Arch::V3),
            #[cfg(target_arch = "aarch64")]
            Self::Neon => pulp::aarch64::Neon::try_new().map(Arch::Neon),
            Self::Scalar => Some(Arch::Scalar),
            _ => None,
        }
    }
}

/// Returns the dispatcher for the active level.
#[inline]
pub fn arch() -> Arch {
    Level::current().arch().unwrap_or(Arch::Scalar)
}
